//! Resolves the settings from all files and variables into a [`Config`].

use serde::Serialize;

use super::file::{File, SourceError, user_folder};
use super::layer::Layer;
use super::settings::Config;
use super::values::Values;
use super::{claude, trust};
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

impl Config {
    /// Applies the user's and the project's settings files, then `QPORT_*` variables.
    ///
    /// Call it once, before setting the fields that should win. A checkout's hooks, servers and wider
    /// permissions take effect only once [`Self::trust`] has recorded them.
    pub fn load_settings(&mut self) -> Result<LoadedSettings> {
        if self.load_warnings.is_some() {
            // Rules and hooks add up, so a second load would keep those that were withdrawn since the first.
            return Err(Error::Invalid("the settings are loaded already; load them into a new Config".to_owned()));
        }
        let (workspace, _) = self.locate()?;
        let mut layers = read_layers(&workspace)?;
        let (requests, is_trusted) = drop_untrusted(&mut layers, Values::of(self), &workspace);

        let mut merged = Values::of(self);
        layers.iter().for_each(|layer| merged.merge(&layer.values));
        let values = merged.entries().map(|(key, value)| describe(key, value, &layers)).collect();
        merged.store_in(self).map_err(|error| Error::Invalid(error.to_string()))?;

        let disables_hooks = layers.iter().any(|layer| layer.disables_hooks);
        let mut warnings = Vec::new();
        for layer in layers {
            self.hooks.extend(layer.hooks.into_iter().filter(|_| !disables_hooks));
            self.servers.extend(layer.servers);
            warnings.extend(layer.warnings);
        }
        warnings.extend((!is_trusted).then(|| UNTRUSTED.to_owned()));
        self.load_warnings = Some(warnings.clone());
        Ok(LoadedSettings { values, requests, is_trusted, warnings })
    }

    /// Records, outside the checkout, that the user trusts these [requests](LoadedSettings::requests).
    /// They replace the earlier ones, so an empty list withdraws the trust. It holds for
    /// settings that are loaded from then on.
    pub fn trust(&self, requests: &[String]) -> Result<()> {
        trust::record(&self.locate()?.0, requests)
    }
}

/// Every source that says something. A later one wins.
fn read_layers(workspace: &Workspace) -> Result<Vec<Layer>, SourceError> {
    type Parser = fn(&File) -> Result<Layer, SourceError>;
    let toml: Parser = |file| Ok(Layer { values: Values::from_toml(file)?, ..Layer::of(file) });
    let of_user = |path| File::read(path, workspace, false);
    let of_project = |name| File::read(Some(workspace.root().join(name)), workspace, true);
    let claude_dir = workspace.env.claude_dir();
    // When the workspace is the home folder, the project's file is the user's, and counts only once.
    let is_home =
        claude_dir.as_ref().is_some_and(|folder| workspace.resolve(folder) == workspace.root().join(".claude"));

    let files: [(_, Parser); 6] = [
        (of_user(claude_dir.map(|folder| folder.join("settings.json")))?, claude::settings),
        (of_project(".claude/settings.json")?.filter(|_| !is_home), claude::settings),
        (of_project(".claude/settings.local.json")?, claude::settings),
        (of_project(".mcp.json")?, claude::servers),
        (of_user(user_folder(workspace).map(|folder| folder.join("config.toml")))?, toml),
        (of_project(".qport.toml")?, toml),
    ];
    let mut layers: Vec<_> =
        files.iter().filter_map(|(file, parse)| file.as_ref().map(parse)).collect::<Result<_, _>>()?;
    let variables = Values::from_env(&workspace.env)?;
    layers.extend(variables.into_iter().map(|(source, values)| Layer { source, values, ..Layer::default() }));
    Ok(layers)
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
