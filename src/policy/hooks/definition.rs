//! Reads the `hooks` of a settings file or of a subagent.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::event::HookEvent;
use super::hook::{Action, Hook};
use super::matcher::Matcher;
use crate::policy::permission::Rule;

/// What follows the program's path in qport's own hook for Claude Code.
pub const HOOK_ARGUMENTS: &str = " hook pre-tool-use";

/// Whether a hook's command is qport's own.
pub fn is_own_hook(command: &str) -> bool {
    command.ends_with(HOOK_ARGUMENTS) && command.contains("qport")
}

#[derive(Deserialize)]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Definition {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    #[serde(rename = "if")]
    condition: Option<Rule>,
    shell: Option<String>,
    timeout: Option<f64>,
    on_failure: Option<String>,
    #[serde(rename = "async")]
    is_async: Option<bool>,
    async_rewake: Option<bool>,
}

/// What a file's `hooks` hold.
#[derive(Debug, Default)]
pub(crate) struct Defined {
    pub hooks: Vec<Hook>,
    /// The events that qport does not have.
    pub unknown_events: Vec<String>,
    pub warnings: Vec<String>,
}

impl Defined {
    /// All that the user is to be told of the file `source`.
    pub(crate) fn all_warnings(&self, source: &str) -> Vec<String> {
        let unknown = self.unknown_events.iter().map(|event| format!("the api backend runs no {event} hooks"));
        unknown.chain(self.warnings.clone()).map(|warning| format!("{source}: {warning}")).collect()
    }
}

/// It is an error if a hook for a known event cannot be understood, since it may be a guard.
pub(crate) fn parse_hooks(hooks: Value, source: &str, is_from_project: bool) -> serde_json::Result<Defined> {
    let mut defined = Defined::default();
    for (name, groups) in serde_json::from_value::<BTreeMap<String, Value>>(hooks)? {
        let Ok(event) = name.parse::<HookEvent>() else {
            defined.unknown_events.push(name);
            continue;
        };
        for Group { matcher, hooks } in serde_json::from_value::<Vec<Group>>(groups)? {
            let matcher = Matcher::parse(matcher.unwrap_or_default());
            if !matcher.is_valid() {
                let effect = if event.guards_an_action() { "always run, and allow nothing" } else { "never run" };
                defined
                    .warnings
                    .push(format!("the matcher {:?} is no regular expression, so its hooks {effect}", matcher.text));
            }
            for definition in hooks {
                let parsed = Definition::deserialize(&definition)?;
                let action = parsed.action()?;
                // qport's Bash tool trims by itself.
                if !matches!(&action, Action::Shell(command) if is_own_hook(command)) {
                    defined.hooks.push(Hook {
                        event,
                        matcher: matcher.clone(),
                        condition: parsed.condition,
                        action,
                        timeout: parsed
                            .timeout
                            .filter(|seconds| *seconds > 0.0)
                            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
                        blocks_on_failure: parsed
                            .on_failure
                            .is_some_and(|effect| !effect.eq_ignore_ascii_case("continue")),
                        is_async: parsed.is_async == Some(true) || parsed.async_rewake == Some(true),
                        definition,
                        source: source.to_owned(),
                        is_from_project,
                        agent: None,
                        is_given: false,
                        is_trusted: true,
                        variables: BTreeMap::new(),
                    });
                }
            }
        }
    }
    Ok(defined)
}

impl Definition {
    fn action(&self) -> serde_json::Result<Action> {
        let other = |name: &Option<String>, usual: &str| name.clone().filter(|name| !name.eq_ignore_ascii_case(usual));
        if let Some(kind) =
            other(&self.kind, "command").or_else(|| other(&self.shell, "bash").filter(|_| self.args.is_none()))
        {
            return Ok(Action::Unsupported(kind));
        }
        let command = self.command.clone().ok_or_else(|| serde::de::Error::missing_field("command"))?;
        Ok(match &self.args {
            Some(args) => Action::Program(command, args.clone()),
            None => Action::Shell(command),
        })
    }
}
