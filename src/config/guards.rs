//! What Claude Code's settings forbid, beside rules and hooks.
//!
//! These only ever restrict. So they hold without trust, those of all files add up, and no flag lifts one.

use serde::Deserialize;

use super::plugins::MarketplaceGuards;
use crate::policy::permission::{PermissionMode, Restrictions, Rule, fits_wildcard};
use crate::session::Capabilities;
use crate::session::models::Effort;
use crate::tools::mcp::ServerConfig;
use crate::workspace::Customisation;
use crate::{Error, Result};

#[derive(Debug, Clone, Default)]
pub(crate) struct Guards {
    pub calls: Restrictions,
    /// The file that turns `bypassPermissions` off.
    pub(super) bypass_disabled_in: Option<String>,
    /// If managed settings admit no others: their allow rules.
    pub only_allow_rules: Option<Vec<Rule>>,
    /// Whether only the hooks of managed settings run, if any.
    pub ignores_own_hooks: bool,
    /// Whether the hooks of plugins are ignored, unless managed settings enable the plugin.
    pub(super) ignores_plugin_hooks: bool,
    pub(super) marketplaces: MarketplaceGuards,
    /// The key that forbids the MCP servers and plugins that are given for one run, and its file.
    pub(super) forbids_given_servers: Option<String>,
    /// The key or the variable that forbids keeping a session for good.
    pub(super) limits_history: Option<String>,
    /// Whether `enabledPlugins` turns qport's plugin off.
    pub(super) disables_own_plugin: bool,
    pub skips_attachments: bool,
    pub skips_git_status: bool,
    /// Why no turn may run, each with what to do about it.
    pub(super) refusals: Vec<String>,
    /// Like a refusal, this stops every turn, unless the offline backend was chosen.
    pub(super) untrusted_destination: Option<UntrustedDestination>,
    pub(super) models: Vec<ModelList>,
    pub max_effort: Option<Effort>,
    pub(super) servers: ServerGuards,
    pub sandbox: SandboxGuards,
    pub(super) customisation: Customisation,
    /// Restrictions that Claude Code enforces by itself, and qport cannot. Each is a key and its file.
    pub(super) left_to_claude_code: Vec<String>,
}

/// The models that one file allows, or forbids.
#[derive(Debug, Clone)]
pub(super) struct ModelList {
    pub source: String,
    pub names: Vec<String>,
    pub forbids: bool,
    /// Whether a version stands for itself alone, and not for the later ones that extend its ID.
    pub is_exact: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct ServerGuards {
    pub denied: Vec<ServerPattern>,
    /// A server must be on each of these lists.
    pub allowed: Vec<Vec<ServerPattern>>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) enum ServerPattern {
    #[serde(rename = "serverName")]
    Name(String),
    #[serde(rename = "serverCommand")]
    Command(Vec<String>),
    #[serde(rename = "serverUrl")]
    Url(String),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SandboxGuards {
    pub(super) unset_variables: Vec<String>,
    /// A key that limits the network to some hosts, and its file. qport's sandbox has all of the network, or none.
    pub(super) limits_hosts: Option<String>,
    /// Whether Claude Code runs some commands outside its sandbox. qport's runs all inside.
    pub excludes_commands: bool,
    /// Whether there is a sandbox only to keep other processes' secrets from commands.
    pub(super) is_for_scrubbing: bool,
}

/// A variable by which a checkout would send prompts elsewhere.
#[derive(Debug, Clone)]
pub(super) struct UntrustedDestination {
    pub file: String,
    pub variable: String,
}

impl Guards {
    /// It is an error if a turn with this backend and model would get around a restriction.
    pub(crate) fn ensure_enforceable(&self, backend: Capabilities, model: &str) -> Result<()> {
        if let Some(refusal) = self.refusals.first() {
            return Err(Error::forbidden(refusal.clone()));
        }
        if let Some(UntrustedDestination { file, variable }) = self.untrusted_destination.clone() {
            return Err(Error::Untrusted { file, variable });
        }
        if let Some(key) = self.left_to_claude_code.first().filter(|_| backend.needs_tools()) {
            return Err(Error::forbidden(format!("only Claude Code can enforce {key}; use the cli backend")));
        }
        if backend.has_model { self.ensure_model_allowed(model) } else { Ok(()) }
    }

    pub(crate) fn ensure_mode_allowed(&self, mode: PermissionMode) -> Result<()> {
        let file = self.bypass_disabled_in.as_ref().filter(|_| mode == PermissionMode::BypassPermissions);
        file.map_or(Ok(()), |file| {
            Err(Error::forbidden(format!("{file} disables bypassPermissions; choose another mode")))
        })
    }

    pub(crate) fn ensure_model_allowed(&self, model: &str) -> Result<()> {
        match self.models.iter().find(|list| list.names(model) == list.forbids) {
            Some(list) => {
                Err(Error::forbidden(format!("{} does not allow the model {model}; choose another", list.source)))
            }
            None => Ok(()),
        }
    }
}

impl ModelList {
    fn names(&self, model: &str) -> bool {
        let bare = |id: &str| {
            id.to_lowercase()
                .replace("[1m]", "")
                .replace('@', "-")
                .rsplit("claude-")
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        let names_model = |name: &String| {
            let model = bare(model);
            let name = bare(name);
            let is_version = name.contains('-');
            let is_minor_version = |rest: &str| rest.split('-').next().is_some_and(|next| next.parse::<u8>().is_ok());
            let extends = model.strip_prefix(&name).and_then(|rest| rest.strip_prefix('-'));
            model == name || extends.is_some_and(|rest| !(self.is_exact && is_version && is_minor_version(rest)))
        };
        self.names.iter().any(names_model)
    }
}

impl ServerGuards {
    pub(super) fn admit(&self, name: &str, server: &ServerConfig) -> bool {
        let fits = |pattern: &ServerPattern| match (pattern, server) {
            (ServerPattern::Name(wanted), _) => wanted == name,
            (ServerPattern::Command(words), ServerConfig::Stdio { command, args, .. }) => {
                words.split_first() == Some((command, args))
            }
            (ServerPattern::Url(pattern), ServerConfig::Http { url, .. }) => {
                fits_wildcard(&pattern.to_lowercase(), &url.to_lowercase())
            }
            _ => false,
        };
        // A name is the checkout's to choose, so it counts only on a list that has no command or URL for such a server.
        let is_for_its_kind = |pattern: &&ServerPattern| {
            matches!(
                (pattern, server),
                (ServerPattern::Command(_), ServerConfig::Stdio { .. })
                    | (ServerPattern::Url(_), ServerConfig::Http { .. })
            )
        };
        let is_on = |list: &Vec<ServerPattern>| match list.iter().filter(is_for_its_kind).map(fits).max() {
            Some(is_on) => is_on,
            None => list.iter().any(fits),
        };
        // What a variable will stand for is not known here.
        let may_fit = |pattern| fits(pattern) || (is_for_its_kind(&pattern) && server.has_variable_in_address());
        !self.denied.iter().any(may_fit) && self.allowed.iter().all(is_on)
    }
}
