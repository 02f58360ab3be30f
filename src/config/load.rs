//! Resolves the settings from all files and variables into a [`Config`].

use serde::Serialize;

use super::file::{File, SourceError, managed_folder, user_folder};
use super::guards::Guards;
use super::layer::Layer;
use super::settings::Config;
use super::values::Values;
use super::{claude, claude_guards, trust};
use crate::route::agents;
use crate::workspace::Workspace;
use crate::{Error, Result};

const UNTRUSTED: &str = "this checkout has hooks, servers or wider permissions that are ignored until you have seen them with `qport trust`";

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

/// A key in a settings file that qport does not honour.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IgnoredKey {
    /// The key, with a dot after each of those above it.
    pub key: String,
    /// The file.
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
    /// The keys of Claude Code's that were found and have no effect, each with its file.
    pub ignored_keys: Vec<IgnoredKey>,
    /// What was skipped, and why.
    pub warnings: Vec<String>,
}

impl Config {
    /// Applies the user's and the project's settings files, then `QPORT_*` variables, then the managed settings.
    ///
    /// Call it once, before setting the fields that should win. A checkout's hooks, servers and wider
    /// permissions take effect only once [`Self::trust`] has recorded them.
    pub fn load_settings(&mut self) -> Result<LoadedSettings> {
        if self.load_warnings.is_some() {
            // Rules and hooks add up, so a second load would keep those that were withdrawn since the first.
            return Err(Error::Invalid("the settings are loaded already; load them into a new Config".to_owned()));
        }
        let ((mut workspace, _), mut guards) = (self.locate()?, Guards::default());
        let mut layers = read_layers(&workspace, &mut guards)?;
        workspace.customisation = guards.customisation.clone();
        for hooks in agents(&workspace)?.into_iter().map(|agent| agent.hooks) {
            let is_from_project = hooks.iter().any(|hook| hook.is_from_project);
            layers.push(Layer { is_from_project, hooks, ..Layer::default() });
        }
        if layers.iter().all(|layer| layer.hooks.is_empty()) {
            layers.iter_mut().for_each(|layer| layer.variables.clear());
        }
        let (requests, is_trusted) = drop_untrusted(&mut layers, Values::of(self), &workspace);

        let mut merged = Values::of(self);
        layers.iter().for_each(|layer| merged.merge(&layer.values));
        let values = merged.entries().map(|(key, value)| describe(key, value, &layers)).collect();
        merged.store_in(self).map_err(|error| Error::Invalid(error.to_string()))?;

        // Only managed settings can turn off their own hooks.
        guards.ignores_own_hooks |= layers.iter().any(|layer| layer.disables_hooks);
        let ignores_managed_hooks = layers.iter().any(|layer| layer.disables_hooks && layer.is_managed);
        let (mut warnings, mut ignored_keys) = (Vec::new(), Vec::new());
        let variables: Vec<_> = layers.iter().flat_map(|layer| layer.variables.clone()).collect();
        for mut layer in layers {
            layer.hooks.iter_mut().for_each(|hook| hook.variables.clone_from(&variables));
            let ignores_hooks = if layer.is_managed { ignores_managed_hooks } else { guards.ignores_own_hooks };
            self.hooks.extend(layer.hooks.into_iter().filter(|_| !ignores_hooks));
            for (name, server) in layer.servers {
                self.servers.retain(|(earlier, _)| *earlier != name);
                self.servers.push((name, server));
            }
            ignored_keys
                .extend(layer.ignored_keys.into_iter().map(|key| IgnoredKey { key, source: layer.source.clone() }));
            warnings.extend(layer.warnings);
        }
        warnings.extend((!is_trusted).then(|| UNTRUSTED.to_owned()));
        self.load_warnings = Some(warnings.clone());
        self.ignored_keys = ignored_keys.iter().map(|IgnoredKey { key, source }| format!("{source}: {key}")).collect();
        self.guards = guards;
        Ok(LoadedSettings { values, requests, is_trusted, ignored_keys, warnings })
    }

    /// Records, outside the checkout, that the user trusts these [requests](LoadedSettings::requests).
    /// They replace the earlier ones, so an empty list withdraws the trust. It holds for
    /// settings that are loaded from then on.
    pub fn trust(&self, requests: &[String]) -> Result<()> {
        trust::record(&self.locate()?.0, requests)
    }
}

/// Every source that says something. A later one wins.
fn read_layers(workspace: &Workspace, guards: &mut Guards) -> Result<Vec<Layer>, SourceError> {
    type Parser = fn(&File, &mut Guards) -> Result<Layer, SourceError>;
    let toml: Parser = |file, _| Ok(Layer { values: Values::from_toml(file)?, ..Layer::of(file) });
    let of_user = |path| File::read(path, workspace, false);
    let claude_dir = workspace.env.claude_dir().map(|folder| workspace.resolve(&folder));

    let mut files: Vec<(_, Parser)> =
        vec![(of_user(claude_dir.as_ref().map(|folder| folder.join("settings.json")))?, claude::settings)];
    for folder in workspace.settings_folders() {
        let of_project = |name| File::read(Some(folder.join(name)), workspace, true);
        // In the home folder, the project's file is the user's, and counts only once.
        let is_home = claude_dir == Some(folder.join(".claude"));
        files.push((of_project(".claude/settings.json")?.filter(|_| !is_home), claude::settings));
        files.push((of_project(".claude/settings.local.json")?, claude::settings));
        files.push((of_project(".mcp.json")?, claude::servers));
    }
    files.push((of_user(user_folder(workspace).map(|folder| folder.join("config.toml")))?, toml));
    files.push((File::read(Some(workspace.root().join(".qport.toml")), workspace, true)?, toml));

    let mut layers = Vec::new();
    for (file, parse) in files {
        layers.extend(file.map(|file| parse(&file, guards)).transpose()?);
    }
    let variables = Values::from_env(&workspace.env)?;
    layers.extend(variables.into_iter().map(|(source, values)| Layer { source, values, ..Layer::default() }));
    for file in File::managed(workspace)? {
        layers.push(claude::settings(&file, guards)?);
    }
    drop_forbidden_servers(&mut layers, guards, workspace).map(|()| layers)
}

fn drop_forbidden_servers(layers: &mut [Layer], guards: &mut Guards, workspace: &Workspace) -> Result<(), SourceError> {
    if layers.iter().all(|layer| layer.servers.is_empty()) {
        return Ok(());
    }
    guards.servers.denied.extend(claude_guards::servers_turned_down(workspace)?);
    // An administrator's own list of servers rules out all others.
    guards.servers.allowed.extend(managed_folder(workspace).join("managed-mcp.json").exists().then(Vec::new));
    for layer in layers {
        let forbidden = layer.servers.extract_if(.., |(name, server)| !guards.servers.admit(name, server));
        layer.ignored_keys.extend(forbidden.map(|(name, _)| format!("mcpServers.{name}")));
    }
    Ok(())
}

/// Takes out of the project's layers what the user has not trusted.
/// Returns all that the project asks for, and whether all of it is trusted.
fn drop_untrusted(layers: &mut [Layer], defaults: Values, workspace: &Workspace) -> (Vec<String>, bool) {
    let (of_project, of_user): (Vec<_>, Vec<_>) = layers.iter_mut().partition(|layer| layer.is_from_project);
    let mut own = defaults;
    of_user.iter().for_each(|layer| own.merge(&layer.values));
    let requests: Vec<_> = of_project.iter().flat_map(|layer| layer.requests(&own)).collect();
    let trusted = if requests.is_empty() { Vec::new() } else { trust::recorded(workspace) };
    of_project.into_iter().for_each(|layer| layer.keep_trusted(&trusted, &own));
    let is_trusted = requests.iter().all(|request| trusted.contains(request));
    (requests, is_trusted)
}

fn describe(key: &str, value: &serde_json::Value, layers: &[Layer]) -> Setting {
    let sets_it = |layer: &&Layer| layer.values.entries().any(|(set, _)| set == key);
    let sources: Vec<_> = layers.iter().filter(sets_it).map(|layer| layer.source.as_str()).collect();
    let source = match sources.last() {
        None => "default".to_owned(),
        Some(_) if value.is_array() => sources.join(", "),
        Some(last) => (*last).to_owned(),
    };
    Setting { name: key.to_owned(), value: value.clone(), source }
}
