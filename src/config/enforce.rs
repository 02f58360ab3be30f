//! Applies the guards to the settings as they finally stand, flags and fields included.

use super::claude_variables;
use super::settings::Config;
use crate::policy::hooks::Hook;
use crate::policy::permission::PermissionMode;
use crate::policy::sandbox::{Sandbox, SandboxSettings};
use crate::record::store::Store;
use crate::session::models::Effort;
use crate::system::process::SCRUB;
use crate::tools::mcp::ServerConfig;
use crate::workspace::Workspace;
use crate::{Error, Result, Warning, WarningKind};

/// The settings without what a guard forbids. Each change adds a warning.
pub(crate) fn within_guards(mut config: Config) -> Config {
    claude_variables::apply(&mut config);
    let sends_prompts = config.capabilities().has_model;
    let guards = &mut config.guards;
    if !sends_prompts {
        guards.untrusted_destination = None;
    }
    if let Some(key) = guards.limits_history.as_ref().filter(|_| !config.is_store_temporary) {
        guards.refusals.push(format!(
            "{key} limits what is kept of sessions, and qport keeps them until you delete them; run the turn without session persistence"
        ));
    }
    let guards = &config.guards;
    let mut warnings = Vec::new();
    if let Some(file) =
        guards.bypass_disabled_in.as_ref().filter(|_| config.permission_mode == PermissionMode::BypassPermissions)
    {
        warnings.push(format!("{file} disables bypassPermissions, so the mode is default"));
        config.permission_mode = PermissionMode::Default;
    }
    if let Some(managed) = guards.only_allow_rules.as_ref().filter(|managed| config.allowed_tools != **managed) {
        warnings.push("the managed settings admit only their own allow rules".to_owned());
        config.allowed_tools.retain(|rule| managed.contains(rule));
    }
    // Left to itself, a model may work as hard as `high`.
    if let Some(max) = guards.max_effort.filter(|max| config.effort.unwrap_or(Effort::High) > *max) {
        warnings.extend(config.effort.replace(max).map(|_| format!("the settings limit the effort to {max}")));
    }
    config.hooks.extend(config.host_hooks.iter().cloned().map(Hook::of_host));
    for server in &config.host_servers {
        let name = server.name.clone();
        let server = ServerConfig::Host(server.clone());
        if guards.servers.admit(&name, &server) {
            config.servers.retain(|(other, _)| *other != name);
            config.servers.push((name, server));
        } else {
            warnings.push(format!("the settings do not allow the MCP server {name}"));
        }
    }
    if let Some(known) = &mut config.load_warnings {
        known.extend(Warning::all(WarningKind::Settings, warnings));
    }
    config
}

/// The sandbox that the settings ask for. It is an error if it cannot be had.
pub(crate) fn sandbox_of(config: &Config, workspace: &Workspace, store: &Store) -> Result<Option<Sandbox>> {
    if !config.sandbox {
        return Ok(None);
    }
    if let Some(key) = config.guards.sandbox.limits_hosts.as_ref().filter(|_| config.sandbox_network) {
        return Err(Error::forbidden(format!(
            "the sandbox has all of the network or none, so it cannot enforce {key}; turn sandbox_network off"
        )));
    }
    let settings = SandboxSettings {
        has_network: config.sandbox_network,
        writable: [&config.sandbox_write[..], &config.additional_directories].concat(),
        read_only: config.sandbox_read_only.clone(),
        hidden: config.sandbox_hide.iter().chain(&config.remote_key_file).cloned().collect(),
        unset_variables: config.guards.sandbox.unset_variables.clone(),
    };
    match Sandbox::new(settings, workspace, vec![store.directory().to_owned(), store.vault()]) {
        Err(error) if config.guards.sandbox.is_for_scrubbing => {
            Err(Error::forbidden(format!("{SCRUB} is set, so {error}")))
        }
        sandbox => sandbox.map(Some),
    }
}
