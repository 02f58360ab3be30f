//! Subagents from the `agents` folders of the user and the project.

use std::fmt::Display;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::custom::{claude_folders, commands_in};
use crate::error::Input;
use crate::policy::hooks::{Hook, HookEvent, parse_hooks};
use crate::policy::permission::{PermissionMode, Rule};
use crate::system::text::{FrontMatter, one_line};
use crate::workspace::{Workspace, read_text};
use crate::{Error, Result};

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

/// The user's agents, then the project's. It is an error if what restricts one cannot be understood.
pub(crate) fn agents(workspace: &Workspace) -> Result<Vec<AgentDefinition>> {
    let mut agents = Vec::new();
    for (folder, boundary) in claude_folders(workspace).filter(|_| !workspace.customisation.skips_agents) {
        for (name, path) in commands_in(&folder.join("agents")) {
            // An agent that cannot be read cannot be called either.
            let Ok(text) = workspace.guarded.check_link(&path).and_then(|()| read_text(&path, boundary)) else {
                continue;
            };
            // A file without front matter, such as a README, is about the agents.
            if FrontMatter::split(&text).0.is_empty() {
                continue;
            }
            agents.push(definition(name, &text, &path, boundary.is_some(), workspace)?);
        }
    }
    Ok(agents)
}

fn definition(
    file_name: String,
    text: &str,
    path: &Path,
    is_from_project: bool,
    workspace: &Workspace,
) -> Result<AgentDefinition> {
    let (front, body) = FrontMatter::split(text);
    let keys = Keys { source: workspace.name_of(path), front };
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
