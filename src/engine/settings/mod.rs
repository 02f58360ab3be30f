//! Settings from files and the environment, and the trust that a checkout's share of them needs.

mod claude;
mod defaults;
mod trust;

use std::path::{Path, PathBuf};

pub use claude::{HOOK_ARGUMENTS, is_own_hook};
use serde::Serialize;

use self::defaults::Defaults;
use super::Config;
use crate::hooks::Hook;
use crate::mcp::ServerConfig;
use crate::workspace::{Workspace, read_text};
use crate::{Error, Result};

/// What settings files add to a session, beyond plain values.
#[derive(Debug, Clone, Default)]
pub(crate) struct Extensions {
    pub hooks: Vec<Hook>,
    pub servers: Vec<(String, ServerConfig)>,
    /// The model for a session that has none yet.
    pub default_model: Option<String>,
    /// For the next turn to report.
    pub warnings: Vec<String>,
    is_loaded: bool,
}

/// A setting's value, and where it came from.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// Its key in the TOML files.
    pub name: String,
    /// Its value; `null` if it has none.
    pub value: serde_json::Value,
    /// A file, a variable, or `default`.
    pub source: String,
}

/// What [`Config::load_settings`] found.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct LoadedSettings {
    /// Every setting, as it now stands.
    #[doc(hidden)]
    pub values: Vec<Setting>,
    /// What the checkout asks for that needs the user's trust, one thing each.
    pub requests: Vec<String>,
    /// Whether the user has trusted all of them. Those that are new or changed have no effect.
    pub is_trusted: bool,
    /// What was skipped, and why.
    pub warnings: Vec<String>,
}

/// A settings file that exists.
struct File {
    name: String,
    text: String,
    is_from_project: bool,
}

impl File {
    fn read(path: Option<PathBuf>, workspace: &Workspace, is_from_project: bool) -> Result<Option<Self>> {
        let Some(path) = path.filter(|path| path.exists() && !workspace.is_bare) else { return Ok(None) };
        let name = workspace.name_of(&path);
        let text =
            read_text(&path, is_from_project.then(|| workspace.root())).map_err(|error| invalid(&name, &error))?;
        Ok((!text.is_empty()).then_some(Self { name, text, is_from_project }))
    }
}

/// A broken file stops everything, since it may hold a rule that forbids.
fn invalid(source: &str, cause: &dyn std::fmt::Display) -> Error {
    Error::Invalid(format!(
        "cannot use {source}: {}; correct it, or ignore all settings files with --bare",
        cause.to_string().trim()
    ))
}

fn user_folder(workspace: &Workspace) -> Option<PathBuf> {
    let env = &workspace.env;
    let base =
        env.get("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(Path::new(env.get("HOME")?).join(".config")));
    base.filter(|base| base.is_absolute()).map(|base| base.join("qport"))
}

impl Config {
    /// Applies the user's and the project's settings files, then `QPORT_*` variables.
    ///
    /// Call it once, before setting the fields that should win. A checkout's hooks, servers and wider
    /// permissions take effect only once [`Self::trust`] has recorded them.
    pub fn load_settings(&mut self) -> Result<LoadedSettings> {
        if self.extensions.is_loaded {
            // Rules and hooks add up, so those that were withdrawn since would stay.
            return Err(Error::Invalid("the settings are loaded already; load them into a new Config".to_owned()));
        }
        let (workspace, _) = self.locate()?;
        let of_user = |path| File::read(path, &workspace, false);
        let of_project = |name| File::read(Some(workspace.root().join(name)), &workspace, true);
        let claude_dir = workspace.env.claude_dir();
        // In the home folder, the project's file is the user's.
        let is_home =
            claude_dir.as_ref().is_some_and(|folder| workspace.resolve(folder) == workspace.root().join(".claude"));
        let shared = of_project(".claude/settings.json")?.filter(|_| !is_home);

        let mut layers = Vec::new();
        for file in [
            of_user(claude_dir.map(|folder| folder.join("settings.json")))?,
            shared,
            of_project(".claude/settings.local.json")?,
        ]
        .iter()
        .flatten()
        {
            layers.push(claude::settings(file)?);
        }
        layers.extend(of_project(".mcp.json")?.as_ref().map(claude::servers).transpose()?);
        for file in
            [of_user(user_folder(&workspace).map(|folder| folder.join("config.toml")))?, of_project(".qport.toml")?]
                .iter()
                .flatten()
        {
            layers.push(Layer { defaults: Defaults::parse(file)?, ..Layer::of(file) });
        }
        layers.extend(Defaults::from_env(&workspace.env)?.into_iter().map(|(source, defaults)| Layer {
            source,
            defaults,
            ..Layer::default()
        }));

        // What a project's limits are measured against is what the user would have without it.
        let mut own = Defaults::of(self);
        layers.iter().filter(|layer| !layer.is_from_project).for_each(|layer| own.merge(&layer.defaults));
        let requests: Vec<_> =
            layers.iter().filter(|layer| layer.is_from_project).flat_map(|layer| layer.requests(&own)).collect();
        let trusted = if requests.is_empty() { Vec::new() } else { trust::recorded(&workspace) };
        let is_trusted = requests.iter().all(|request| trusted.contains(request));

        let (mut merged, mut sources, mut warnings) = (Defaults::of(self), Vec::new(), Vec::new());
        let mut disables_hooks = false;
        for mut layer in layers {
            if layer.is_from_project {
                layer.keep_trusted(&trusted, &own);
            }
            disables_hooks |= layer.disables_hooks;
            merged.merge(&layer.defaults);
            sources.extend(layer.defaults.keys().into_iter().map(|key| (key, layer.source.clone())));
            self.extensions.hooks.extend(layer.hooks);
            self.extensions.servers.extend(layer.servers);
            warnings.extend(layer.warnings);
        }
        self.extensions.hooks.retain(|_| !disables_hooks);
        if !is_trusted {
            warnings.push("this checkout has hooks, servers or wider permissions that are ignored until you have seen them with `qport trust`".to_owned());
        }
        let values = merged.describe(&sources);
        merged.apply_to(self);
        self.extensions.is_loaded = true;
        self.extensions.warnings.clone_from(&warnings);
        Ok(LoadedSettings { values, requests, is_trusted, warnings })
    }

    /// Records, outside the checkout, that the user trusts these [requests](LoadedSettings::requests).
    /// They replace the earlier ones, so an empty list withdraws the trust. It holds for
    /// settings that are loaded from then on.
    pub fn trust(&self, requests: &[String]) -> Result<()> {
        trust::record(&self.locate()?.0, requests)
    }
}

/// What one file or variable says.
#[derive(Debug, Default)]
struct Layer {
    source: String,
    is_from_project: bool,
    defaults: Defaults,
    hooks: Vec<Hook>,
    disables_hooks: bool,
    servers: Vec<(String, ServerConfig)>,
    warnings: Vec<String>,
}

impl Layer {
    fn of(file: &File) -> Self {
        Self { source: file.name.clone(), is_from_project: file.is_from_project, ..Self::default() }
    }

    fn hook_request(&self, hook: &Hook) -> String {
        format!("{}: {} hook for {:?}: {:?}", self.source, hook.event, hook.matcher.text, hook.command)
    }

    fn server_request(&self, (name, server): &(String, ServerConfig)) -> String {
        format!("{}: MCP server {name:?}: {}", self.source, serde_json::json!(server))
    }

    fn value_requests(&self, own: &Defaults) -> Vec<String> {
        let values = self
            .defaults
            .clone()
            .take_widening(own)
            .entries()
            .into_iter()
            .map(|(key, value)| format!("{key} = {value}"));
        values
            .chain(self.disables_hooks.then(|| "disableAllHooks".to_owned()))
            .map(|request| format!("{}: {request}", self.source))
            .collect()
    }

    fn requests(&self, own: &Defaults) -> Vec<String> {
        let (hooks, servers) = (
            self.hooks.iter().map(|hook| self.hook_request(hook)),
            self.servers.iter().map(|server| self.server_request(server)),
        );
        hooks.chain(servers).chain(self.value_requests(own)).collect()
    }

    /// Drops what the user has not seen. A hook that guards must not lapse because something else changed.
    fn keep_trusted(&mut self, trusted: &[String], own: &Defaults) {
        self.hooks = self.hooks.iter().filter(|hook| trusted.contains(&self.hook_request(hook))).cloned().collect();
        self.servers =
            self.servers.iter().filter(|server| trusted.contains(&self.server_request(server))).cloned().collect();
        if !self.value_requests(own).iter().all(|request| trusted.contains(request)) {
            self.defaults.take_widening(own);
            self.disables_hooks = false;
        }
    }
}
