//! Reads the parts of Claude Code's `settings.json` and `.mcp.json` that qport honours.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::file::{File, SourceError};
use super::layer::Layer;
use crate::hooks::{Hook, HookEvent, Matcher};
use crate::mcp::ServerConfig;

/// What follows the program's path in qport's own hook for Claude Code.
pub const HOOK_ARGUMENTS: &str = " hook pre-tool-use";

/// Whether a hook's command is qport's own.
pub fn is_own_hook(command: &str) -> bool {
    command.ends_with(HOOK_ARGUMENTS) && command.contains("qport")
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    permissions: Permissions,
    hooks: BTreeMap<String, Vec<Group>>,
    disable_all_hooks: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    default_mode: Option<String>,
}

#[derive(Deserialize)]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Definition>,
}

#[derive(Deserialize)]
struct Definition {
    command: Option<String>,
    timeout: Option<f64>,
}

pub(super) fn settings(file: &File) -> Result<Layer, SourceError> {
    let Settings { permissions, hooks, disable_all_hooks } =
        serde_json::from_str(&file.text).map_err(|error| file.invalid(error))?;
    let mut layer = Layer { disables_hooks: disable_all_hooks, ..Layer::of(file) };
    let mut skip = |what: String| layer.warnings.push(format!("{}: {what}", file.name));

    for (key, texts) in
        [("allowed_tools", permissions.allow), ("asked_tools", permissions.ask), ("disallowed_tools", permissions.deny)]
    {
        for text in texts {
            if let Err(error) = layer.values.set(key, json!([text])) {
                skip(format!("skipped: {error}"));
            }
        }
    }
    if let Some(mode) = permissions.default_mode
        && layer.values.set("permission_mode", json!(mode)).is_err()
    {
        skip(format!("qport has no permission mode {mode:?}"));
    }

    for (name, groups) in hooks {
        let Ok(event) = name.parse::<HookEvent>() else {
            skip(format!("the api backend runs no {name} hooks"));
            continue;
        };
        for Group { matcher, hooks } in groups {
            let matcher = Matcher::parse(matcher.unwrap_or_default()).map_err(|error| file.invalid(error))?;
            for Definition { command, timeout } in hooks {
                match command {
                    // qport's Bash tool trims by itself.
                    Some(command) if is_own_hook(&command) => {}
                    Some(command) => {
                        let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                        let (matcher, source, is_from_project) =
                            (matcher.clone(), file.name.clone(), file.is_from_project);
                        layer.hooks.push(Hook { event, matcher, command, timeout, source, is_from_project });
                    }
                    None => skip(format!("the api backend runs only those {name} hooks that are commands")),
                }
            }
        }
    }
    Ok(layer)
}

pub(super) fn servers(file: &File) -> Result<Layer, SourceError> {
    #[derive(Deserialize)]
    struct Servers {
        #[serde(default, rename = "mcpServers")]
        servers: BTreeMap<String, ServerConfig>,
    }
    let Servers { servers } = serde_json::from_str(&file.text).map_err(|error| file.invalid(error))?;
    Ok(Layer { servers: servers.into_iter().collect(), ..Layer::of(file) })
}
