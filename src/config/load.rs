//! Resolves the settings from all files and variables into a [`Config`].

use serde::Serialize;
use serde_json::json;

use super::file::managed_folder;
use super::guards::{Guards, UntrustedDestination};
use super::layer::Layer;
use super::recording::own_plugin_id;
use super::settings::Config;
use super::sources::{Extent, read_layers};
use super::trust;
use super::values::Values;
use crate::error::Input;
use crate::policy::permission::Rule;
use crate::record::remote::without_user;
use crate::system::process::Environment;
use crate::system::text::Redaction;
use crate::tools::route::{AgentDefinition, agents_with_faults, command_requests};
use crate::workspace::{Customisation, Instructions, Workspace};
use crate::{Error, Result, Warning, WarningKind};

const UNTRUSTED: &str = "this checkout has hooks, servers or wider permissions that are ignored until you trust them";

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
    pub values: Vec<Setting>,
    /// What the checkout asks for that needs the user's trust, one thing each.
    pub requests: Vec<String>,
    /// Whether the user has trusted all of them. Those that are new or changed have no effect.
    pub is_trusted: bool,
    /// The keys of Claude Code's that were found and have no effect, each with its file.
    pub ignored_keys: Vec<IgnoredKey>,
    /// What was skipped, and why.
    pub warnings: Vec<Warning>,
}

impl Config {
    /// Adds allow rules to `.claude/settings.local.json`, and keeps that file out of git.
    ///
    /// It is `true` if they hold from now on. They do not if the file had rules that the user has yet to [trust](Self::trust).
    pub fn save_allow_rules(&self, rules: &[Rule]) -> Result<bool> {
        super::save::allow_rules(self, rules)
    }

    /// Applies the user's and the project's settings files, then `QPORT_*` variables, then the managed settings.
    ///
    /// An engine [does this by itself](Self::loads_settings). Call it to see what was found, once, and
    /// before setting the fields that should win. A checkout's hooks, servers and wider
    /// permissions take effect only once [`Self::trust`] has recorded them.
    pub fn load_settings(&mut self) -> Result<LoadedSettings> {
        self.load(Extent::All)
    }

    pub(super) fn load(&mut self, extent: Extent) -> Result<LoadedSettings> {
        if self.load_warnings.is_some() {
            // Rules and hooks add up, so a second load would keep those that were withdrawn since the first.
            return Err(Error::invalid(Input::Setting, "the settings are loaded already; load them into a new Config"));
        }
        let (mut workspace, _) = self.locate()?;
        let mut guards = Guards::default();
        let mut layers = read_layers(self, &workspace, &mut guards, extent)?;
        guards.customisation.managed_folder = Some(managed_folder(&workspace));
        guards.customisation.plugins = layers.iter_mut().filter_map(|layer| layer.plugin.take()).collect();
        workspace.customisation = guards.customisation.clone();
        if extent == Extent::All {
            layers.extend(customisation_layers(&workspace)?);
        }
        let (requests, is_trusted) = drop_untrusted(&mut layers, Values::of(self), &workspace);

        for layer in &mut layers {
            layer
                .values
                .set("model", json!(layer.model.take().filter(|model| !model.is_empty())))
                .map_err(|error| Error::invalid(Input::Setting, error.to_string()))?;
        }
        let mut merged = Values::of(self);
        for layer in &layers {
            merged.merge(&layer.values);
        }
        let values = merged.entries().map(|(key, value)| describe(key, value, &layers)).collect();
        merged.store_in(self).map_err(|error| Error::invalid(Input::Setting, error.to_string()))?;

        // Only managed settings can turn off their own hooks.
        let disables_hooks = layers.iter().any(|layer| layer.disables_hooks);
        guards.ignores_own_hooks |= disables_hooks;
        guards.ignores_plugin_hooks |= disables_hooks;
        let ignores_managed_hooks = layers.iter().any(|layer| layer.disables_hooks && layer.is_managed);
        guards.disables_own_plugin =
            layers.iter().rev().find_map(|layer| layer.plugins.get(&own_plugin_id())) == Some(&false);
        let mut warnings = Vec::new();
        let mut ignored_keys = Vec::new();
        self.env = self.env.with(layers.iter().flat_map(|layer| layer.variables.clone()));
        for mut layer in layers {
            guards.untrusted_destination = guards.untrusted_destination.or(untrusted_destination(&layer, &self.env));
            guards.customisation.trusted.extend(layer.customisations);
            let ignores_hooks = match (layer.is_managed, layer.is_plugin) {
                (true, _) => ignores_managed_hooks,
                (false, true) => guards.ignores_plugin_hooks,
                (false, false) => guards.ignores_own_hooks,
            };
            // qport lacks this event, so the skill commands that its hooks might refuse do not run at all.
            let guards_embedded_commands = layer.unknown_events.iter().any(|event| event == "PreSkillShellCommand");
            guards.customisation.skips_embedded_commands |= guards_embedded_commands && !ignores_hooks;
            layer.ignored_keys.extend(layer.unknown_events.iter().map(|event| format!("hooks.{event}")));
            self.hooks.extend(layer.hooks.into_iter().filter(|_| !ignores_hooks));
            for (name, server) in layer.servers {
                self.servers.retain(|(earlier, _)| *earlier != name);
                self.servers.push((name, server));
            }
            ignored_keys
                .extend(layer.ignored_keys.into_iter().map(|key| IgnoredKey { key, source: layer.source.clone() }));
            warnings.extend(Warning::all(WarningKind::Settings, layer.warnings));
        }
        let Customisation { plugins, trusted, .. } = &mut guards.customisation;
        plugins.retain(|plugin| plugin.request.as_ref().is_none_or(|request| trusted.contains(request)));
        warnings.extend((!is_trusted).then(|| Warning::new(WarningKind::Untrusted, UNTRUSTED)));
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

/// The hooks of subagents, and what the checkout's commands and instructions need trust for.
fn customisation_layers(workspace: &Workspace) -> Result<Vec<Layer>> {
    let mut layers = Vec::new();
    let mut faults = Vec::new();
    for AgentDefinition { hooks, warnings, .. } in agents_with_faults(workspace, &mut faults)? {
        let is_from_project = hooks.iter().any(|hook| hook.is_from_project);
        layers.push(Layer { is_from_project, hooks, warnings, ..Layer::default() });
    }
    let customisations = [command_requests(workspace), Instructions::requests(workspace)].concat();
    layers.push(Layer { is_from_project: true, customisations, warnings: faults, ..Layer::default() });
    Ok(layers)
}

/// A prompt must not go to one place when a checkout, perhaps by the user's own hand, asks for another.
fn untrusted_destination(layer: &Layer, env: &Environment) -> Option<UntrustedDestination> {
    let would_change = |(name, value): &&(String, String)| match name.starts_with("CLAUDE_CODE_USE_") {
        true => env.is_on(name) != Environment::is_on_value(value),
        false => env.get(name).unwrap_or_default() != value.trim(),
    };
    let (name, _) = layer.untrusted_destinations.iter().find(would_change)?;
    Some(UntrustedDestination { file: layer.source.clone(), variable: name.clone() })
}

/// Takes out of the project's layers what the user has not trusted.
/// Returns all that the project asks for, and whether all of it is trusted.
fn drop_untrusted(layers: &mut [Layer], defaults: Values, workspace: &Workspace) -> (Vec<String>, bool) {
    let (of_project, of_user): (Vec<_>, Vec<_>) = layers.iter_mut().partition(|layer| layer.is_from_project);
    let mut own = defaults;
    for layer in &of_user {
        own.merge(&layer.values);
    }
    let requests: Vec<_> = of_project.iter().flat_map(|layer| layer.requests(&own)).collect();
    let trusted = if requests.is_empty() { Vec::new() } else { trust::recorded(workspace) };
    for layer in of_project {
        layer.keep_trusted(&trusted, &own);
    }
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
    let mut value =
        value.as_str().filter(|_| key == "remote").map_or_else(|| value.clone(), |url| without_user(url).into());
    Redaction::new(true).apply_within(&mut value);
    Setting { name: key.to_owned(), value, source }
}
