//! `qport hook`: trimming for Claude Code.

use std::path::PathBuf;

use qport::io::{decode, replace_file};
use qport::trim::{HOOK_ARGUMENTS, is_own_hook, prefix_runners};
use serde_json::{Value, json};

use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::settings::Global;
use crate::cli::{input, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Answer a PreToolUse event from standard input
    PreToolUse,
    /// Add the hook to Claude Code's settings
    Install(Place),
    /// Take the hook out again
    Uninstall(Place),
}

#[derive(Debug, clap::Args)]
struct Place {
    /// Edit this file, not the user's settings.json
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let program = std::env::current_exe()?.display().to_string();
        let program = shlex::try_quote(&program).unwrap_or_default();
        match self.action {
            Action::PreToolUse => {
                terminal::print_json(&answer(&input::read_stdin().unwrap_or_default(), &program))?;
                Ok(Exit::Done)
            }
            Action::Install(place) => place.edit(Some(format!("{program}{HOOK_ARGUMENTS}")), global),
            Action::Uninstall(place) => place.edit(None, global),
        }
    }
}

/// The call with its runners wrapped, or `{}` to leave it alone. A failure here must never block a call.
fn answer(event: &str, program: &str) -> Value {
    let event: Value = qport::io::parse_json(event).unwrap_or_else(|error| {
        terminal::warn(&format!("the hook's input is not JSON: {error}"));
        Value::Null
    });
    let mut input = event["tool_input"].clone();
    let command =
        input["command"].as_str().filter(|_| event["tool_name"] == "Bash" && input["run_in_background"] != true);
    let Some(wrapped) = command.and_then(|command| prefix_runners(command, &format!("{program} trim --"))) else {
        return json!({});
    };
    input["command"] = wrapped.into();
    json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": input}})
}

impl Place {
    fn path(self, global: &Global) -> Result<PathBuf, Failure> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let of_user = || {
            Some(
                variable("CLAUDE_CONFIG_DIR")
                    .or_else(|| Some(variable("HOME")?.join(".claude")))?
                    .join("settings.json"),
            )
        };
        let path = self.settings.map(|path| global.config().working_dir.join(path)).or_else(of_user);
        let path = path.ok_or_else(|| Failure::usage("there is no home folder; name the file with --settings"))?;
        // Settings are often a link into a folder of dotfiles.
        Ok(path.canonicalize().unwrap_or(path))
    }

    /// Leaves `command` as qport's only hook in the file, or none.
    fn edit(self, command: Option<String>, global: &Global) -> Outcome {
        let path = self.path(global)?;
        let unusable = |cause: &dyn std::fmt::Display| {
            Failure::usage(format!("cannot edit {}: {cause}; it is unchanged", path.display()))
        };
        let bytes = path.exists().then(|| qport::io::read_regular(&path, 16 << 20)).transpose();
        let bytes = bytes.map_err(|error| unusable(&error))?.unwrap_or_default();
        let text = decode(&bytes);
        let before: Value = if text.trim().is_empty() {
            json!({})
        } else {
            serde_json::from_str(&text).map_err(|error| unusable(&error))?
        };

        let is_installed = command.is_some();
        let after = with_hook(before.clone(), command).ok_or_else(|| unusable(&"its hooks have an unknown shape"))?;
        if after != before {
            replace_file(&path, format!("{after:#}\n").as_bytes(), 0o600).map_err(|error| unusable(&error))?;
        }
        let state = match (is_installed, after != before) {
            (true, true) => "is now in",
            (true, false) => "was already in",
            (false, true) => "is no longer in",
            (false, false) => "was not in",
        };
        let path = path.display().to_string();
        let report = json!({"path": path, "installed": is_installed, "changed": after != before});
        global.report(&report, &format!("The hook {state} {path}."))
    }
}

fn with_hook(mut settings: Value, command: Option<String>) -> Option<Value> {
    let is_ours = |hook: &Value| hook["command"].as_str().is_some_and(is_own_hook);
    let all = settings["hooks"]["PreToolUse"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|group| group["hooks"].as_array())
        .flatten();
    if all.filter(|hook| is_ours(hook)).map(|hook| hook["command"].as_str()).eq(command.as_deref().map(Some)) {
        return Some(settings);
    }
    let events = settings.as_object_mut()?.entry("hooks").or_insert(json!({})).as_object_mut()?;
    let groups = events.entry("PreToolUse").or_insert(json!([])).as_array_mut()?;
    groups.retain_mut(|group| {
        let Some(hooks) = group.get_mut("hooks").and_then(Value::as_array_mut).filter(|hooks| !hooks.is_empty()) else {
            return true;
        };
        hooks.retain(|hook| !is_ours(hook));
        !hooks.is_empty()
    });
    groups
        .extend(command.map(|command| json!({"matcher": "Bash", "hooks": [{"type": "command", "command": command}]})));
    if groups.is_empty() {
        events.shift_remove("PreToolUse");
    }
    if events.is_empty() {
        settings.as_object_mut()?.shift_remove("hooks");
    }
    Some(settings)
}
