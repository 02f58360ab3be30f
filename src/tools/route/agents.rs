//! The definitions of subagents.

use std::collections::HashSet;
use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::sources::sources;
use crate::error::Input;
use crate::policy::hooks::{Hook, HookEvent, parse_hooks};
use crate::policy::permission::{PermissionMode, Rule};
use crate::system::text::{FrontMatter, one_line};
use crate::workspace::{Component, Workspace};
use crate::{Error, Result};

const BUILT_IN: [&str; 2] = [include_str!("templates/explore.md"), include_str!("templates/plan.md")];

#[derive(Debug)]
pub(crate) struct AgentDefinition {
    pub name: String,
    pub is_from_project: bool,
    pub description: String,
    pub model: Option<String>,
    pub limits: AgentLimits,
    pub max_turns: Option<u32>,
    /// They are in effect only once the settings have taken them in, which for a project's needs trust.
    pub hooks: Vec<Hook>,
    /// About the hooks that will not run.
    pub warnings: Vec<String>,
    pub instructions: String,
}

/// What a definition takes away from its agent. It allows nothing.
#[derive(Debug, Clone, Default)]
pub(crate) struct AgentLimits {
    pub tools: Option<Vec<Rule>>,
    pub disallowed: Vec<Rule>,
    pub mode: Option<PermissionMode>,
}

/// The built-in agents, then the plugins', the user's and the project's.
///
/// It is an error if the restrictions on one of the user's or the project's agents cannot be understood.
pub(crate) fn agents(workspace: &Workspace) -> Result<Vec<AgentDefinition>> {
    agents_with_faults(workspace, &mut Vec::new())
}

/// The same. A plugin's agent that cannot be understood is left out, and `faults` says why.
pub(crate) fn agents_with_faults(workspace: &Workspace, faults: &mut Vec<String>) -> Result<Vec<AgentDefinition>> {
    let built_in = BUILT_IN.map(|text| definition(String::new(), text, "qport".to_owned(), false));
    let mut agents = built_in.into_iter().collect::<Result<Vec<_>>>()?;
    let sources = sources(workspace, &[Component::Agents]);
    for source in sources.into_iter().filter(|_| !workspace.customisation.skips_agents) {
        // An agent that cannot be read cannot be called either. A file without front matter, such as a README, is none.
        let Some(text) = source.read(workspace).ok().filter(|text| !FrontMatter::split(text).0.is_empty()) else {
            continue;
        };
        let agent = definition(source.name.clone(), &text, workspace.name_of(&source.path), source.boundary.is_some());
        match (agent, source.plugin) {
            (agent, None) => agents.push(agent?),
            (Ok(agent), Some(plugin)) => {
                let name = if agent.name == source.name { agent.name } else { plugin.qualified(agent.name) };
                // Claude Code runs no hook of a plugin's agent.
                agents.push(AgentDefinition { name, hooks: Vec::new(), warnings: Vec::new(), ..agent });
            }
            (Err(error), Some(_)) => faults.push(error.to_string()),
        }
    }
    let mut names = HashSet::new();
    agents.reverse();
    agents.retain(|agent| names.insert(agent.name.clone()));
    agents.reverse();
    Ok(agents)
}

fn definition(file_name: String, text: &str, source: String, is_from_project: bool) -> Result<AgentDefinition> {
    let (front, body) = FrontMatter::split(text);
    let keys = Keys { source, front };
    let name = keys.parsed("name").ok().flatten().or_else(|| keys.front.text("name")).unwrap_or(file_name);
    let defined = keys.parsed("hooks")?.map(|hooks| parse_hooks(hooks, &keys.source, is_from_project)).transpose();
    let defined = defined.map_err(|error| keys.invalid("hooks", error))?.unwrap_or_default();
    let warnings = defined.all_warnings(&keys.source);
    let mut hooks = defined.hooks;
    for hook in &mut hooks {
        hook.agent = Some(name.clone());
        hook.event = if hook.event == HookEvent::Stop { HookEvent::SubagentStop } else { hook.event };
    }
    let mode = keys.parsed::<String>("permissionMode")?.filter(|mode| !mode.eq_ignore_ascii_case("auto"));
    let mode = mode.map(|mode| serde_json::from_value(mode.to_lowercase().into())).transpose();
    let mut limits = AgentLimits {
        tools: keys.rules("tools")?.filter(|rules| !rules.iter().any(|rule| rule.to_string() == "*")),
        disallowed: keys.rules("disallowedTools")?.unwrap_or_default(),
        mode: mode.map_err(|error| keys.invalid("permissionMode", error))?,
    };
    // qport cannot give an agent a work tree of its own, so such an agent only reads this one.
    if keys.front.text("isolation").is_some() {
        limits.mode = Some(PermissionMode::Plan);
    }
    Ok(AgentDefinition {
        description: one_line(&keys.front.text("description").unwrap_or_default(), 300),
        model: keys.front.word("model"),
        max_turns: keys.parsed("maxTurns")?,
        instructions: body.to_owned(),
        name,
        is_from_project,
        limits,
        hooks,
        warnings,
    })
}

/// The front matter of one file.
struct Keys<'a> {
    source: String,
    front: FrontMatter<'a>,
}

impl Keys<'_> {
    fn invalid(&self, key: &str, cause: impl Display) -> Error {
        Error::invalid(Input::Setting, format!("cannot use {}: `{key}`: {cause}; correct it", self.source))
    }

    fn parsed<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.front.value(key).map_err(|error| self.invalid(key, error))?;
        value.map(serde_json::from_value).transpose().map_err(|error| self.invalid(key, error))
    }

    /// A list of rules, or one text with commas.
    fn rules(&self, key: &str) -> Result<Option<Vec<Rule>>> {
        let texts = match self.parsed::<Value>(key) {
            Ok(None) => return Ok(None),
            Ok(Some(Value::String(text))) => vec![text],
            Ok(Some(list)) => serde_json::from_value(list).map_err(|error| self.invalid(key, error))?,
            // `*` and `Bash(git log: *)` are no YAML, but plain enough.
            Err(error) => vec![self.front.text(key).filter(|text| !text.contains(['\n', '['])).ok_or(error)?],
        };
        Rule::parse_list(&texts.join(",")).map(Some).map_err(|error| self.invalid(key, error))
    }
}
