//! Claude Code's variables that restrict, or keep something private. Each is honoured, or stops the turn by name.

use super::settings::{Config, SKIP_HISTORY};
use crate::policy::permission::{PermissionMode, Rule};
use crate::system::process::{Environment, SCRUB};
use crate::{Warning, WarningKind};

type Effect = fn(&mut Config);

/// The switches that qport honours.
const HONOURED: [(&str, Effect); 8] = [
    (SCRUB, isolate_commands),
    (SKIP_HISTORY, |config| config.guards.limits_history = Some(SKIP_HISTORY.to_owned())),
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", |config| config.guards.skips_attachments = true),
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", |config| config.guards.calls.blocks_background_jobs = true),
    ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", |config| config.guards.customisation.skips_instructions = true),
    ("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", |config| config.guards.skips_git_status = true),
    ("CLAUDE_CODE_DISABLE_WEB_FETCH", |config| config.disallowed_tools.push(Rule::for_tool("WebFetch"))),
    // The servers' own module reads this one.
    (crate::tools::mcp::ALLOWLIST_ENV, |_| ()),
];
/// The switches that only Claude Code can enforce.
const SWITCHES_LEFT_TO_CLAUDE_CODE: [&str; 1] = ["CLAUDE_CODE_RESTRICTED"];
/// The same for variables with a value. The last may say where the model has to run.
const VALUES_LEFT_TO_CLAUDE_CODE: [&str; 3] =
    ["CLAUDE_CODE_SCRIPT_CAPS", "CLAUDE_CODE_SHELL_PREFIX", "CLAUDE_CODE_EXTRA_BODY"];
/// These leave out the user's and the project's files, as a bare session does.
const WANT_BARE: [&str; 2] = ["CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE"];

pub(super) fn apply(config: &mut Config) {
    let env = config.env.clone();
    for (_, effect) in HONOURED.iter().filter(|(name, _)| env.is_on(name)) {
        effect(config);
    }
    let switches = SWITCHES_LEFT_TO_CLAUDE_CODE.into_iter().filter(|name| env.is_on(name));
    let values = VALUES_LEFT_TO_CLAUDE_CODE.into_iter().filter(|name| env.get(name).is_some());
    config.guards.left_to_claude_code.extend(switches.chain(values).map(str::to_owned));
    for name in WANT_BARE.into_iter().filter(|name| env.is_on(name) && !config.bare) {
        config
            .guards
            .refusals
            .push(format!("{name} asks for a session without customisations; run it bare, or unset that"));
    }
}

/// A command could read the scrubbed secrets from another process, so on Linux it must not see any.
fn isolate_commands(config: &mut Config) {
    if matches!(config.permission_mode, PermissionMode::AcceptEdits | PermissionMode::BypassPermissions) {
        config.permission_mode = PermissionMode::Default;
        config
            .load_warnings
            .get_or_insert_default()
            .push(Warning::new(WarningKind::Settings, format!("{SCRUB} is set, so the mode is default")));
    }
    config.guards.bypass_disabled_in = Some(SCRUB.to_owned());
    if cfg!(target_os = "linux") && !config.sandbox {
        config.sandbox = true;
        config.sandbox_auto_allow = false;
        config.sandbox_network = config.guards.sandbox.limits_hosts.is_none();
        config.guards.sandbox.is_for_scrubbing = true;
    }
}

/// Whether a variable with this value only restricts. A checkout needs no trust for it.
pub(super) fn only_restricts(name: &str, value: &str) -> bool {
    let is_switch = HONOURED.iter().any(|(known, _)| *known == name) || SWITCHES_LEFT_TO_CLAUDE_CODE.contains(&name);
    is_switch && Environment::is_on_value(value)
}

/// Whether a variable says where prompts go, or on which way.
pub(super) fn chooses_destination(name: &str) -> bool {
    const PROVIDERS: [&str; 4] = ["BEDROCK", "FOUNDRY", "MANTLE", "VERTEX"];
    const OTHERS: [&str; 6] = [
        "ALL_PROXY",
        "ANTHROPIC_FOUNDRY_RESOURCE",
        "ANTHROPIC_VERTEX_PROJECT_ID",
        "CLOUD_ML_REGION",
        "HTTPS_PROXY",
        "HTTP_PROXY",
    ];
    (name.starts_with("ANTHROPIC_") && name.ends_with("BASE_URL"))
        || name.strip_prefix("CLAUDE_CODE_USE_").is_some_and(|provider| PROVIDERS.contains(&provider))
        || OTHERS.contains(&name.to_uppercase().as_str())
}
