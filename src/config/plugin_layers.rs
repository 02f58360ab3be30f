//! Decides which plugins are enabled, and which of them need the user's trust.

use std::collections::{BTreeMap, BTreeSet};

use super::file::{File, SourceError};
use super::guards::Guards;
use super::layer::Layer;
use super::plugins::{Catalogue, Plugin, SKILLS_DIR, among_skills, in_folder};
use super::recording::{OWN_PLUGIN, own_plugin_id};
use super::settings::Config;
use super::trust;
use crate::session::Extra;
use crate::workspace::{SettingSource, Workspace};

/// The marketplace in the ID of a plugin that is given for one run.
const GIVEN: &str = "inline";

/// A layer for each plugin that is enabled. `layers` are those of the settings files, before any is checked for trust.
///
/// A plugin that only the checkout enables, or that lies in it, needs trust. So does turning off one of the user's.
pub(super) fn plugin_layers(
    layers: &[Layer],
    config: &Config,
    workspace: &Workspace,
    guards: &mut Guards,
) -> Result<Vec<Layer>, SourceError> {
    let mut result = installed(layers, workspace, guards)?;
    if let Some(key) = guards.forbids_given_servers.as_ref().filter(|_| !config.plugin_dirs.is_empty()) {
        guards.refusals.push(format!("{key} allows no plugins that are given for one run; leave them out"));
        return Ok(result);
    }
    for folder in config.plugin_dirs.iter().map(|folder| workspace.resolve(folder)) {
        if !folder.is_dir() {
            return Err(File::named(&folder, workspace).invalid("there is no such folder of a plugin"));
        }
        let plugin = in_folder(folder, GIVEN, workspace)?;
        if plugin.name() == OWN_PLUGIN {
            continue;
        }
        // It stands in for an installed one of its name, as while someone works on that.
        result.retain(|layer| {
            layer.plugin.as_ref().is_none_or(|content| content.name != plugin.name()) || layer.is_managed
        });
        let choice = Choice { is_own: true, is_managed: false, request_to_turn_off: None, is_on: true };
        result.extend(choice.layers(&plugin, false, layers, workspace)?);
    }
    Ok(result)
}

fn installed(layers: &[Layer], workspace: &Workspace, guards: &mut Guards) -> Result<Vec<Layer>, SourceError> {
    let named: BTreeSet<_> =
        layers.iter().flat_map(|layer| &layer.plugins).filter(|(_, is_on)| **is_on).map(|(id, _)| id).collect();
    let mut found = in_skills_folders(workspace)?;
    // qport's own plugin records Claude Code's sessions. A turn that qport runs is recorded already.
    found.retain(|(plugin, _)| plugin.id != own_plugin_id());
    if named.is_empty() && found.is_empty() {
        return Ok(Vec::new());
    }
    // The user's marketplaces come last, so that a checkout cannot put its own in the place of one.
    let (of_project, of_user): (Vec<_>, Vec<_>) = layers.iter().partition(|layer| layer.is_from_project);
    let declared =
        |layers: &[&Layer]| layers.iter().flat_map(|layer| layer.marketplaces.clone()).collect::<BTreeMap<_, _>>();
    let own_catalogue = Catalogue::read(declared(&of_user), workspace)?;
    let catalogue = Catalogue::read(declared(&[&of_project[..], &of_user].concat()), workspace)?;

    let mut result = Vec::new();
    for id in named.into_iter().filter(|id| !id.ends_with("@builtin") && !is_among_skills(id)) {
        match own_catalogue.find(id)? {
            Some(plugin) => found.push((plugin, false)),
            None => match catalogue.find(id)? {
                Some(plugin) => found.push((plugin, true)),
                None => result.push(not_installed(id)),
            },
        }
    }
    for (plugin, is_checkouts) in found {
        let Some(choice) = Choice::of(&plugin, layers, workspace) else { continue };
        let is_admitted =
            if choice.is_managed { Some(true) } else { catalogue.admits(&plugin.id, &guards.marketplaces) };
        match is_admitted {
            Some(true) => result.extend(choice.layers(&plugin, is_checkouts, layers, workspace)?),
            Some(false) => {}
            None => guards
                .left_to_claude_code
                .push(format!("the managed limits on marketplaces, for the plugin {}", plugin.id)),
        }
    }
    Ok(result)
}

fn is_among_skills(id: &str) -> bool {
    id.ends_with(&format!("@{SKILLS_DIR}"))
}

/// Each with whether it lies in the checkout.
fn in_skills_folders(workspace: &Workspace) -> Result<Vec<(Plugin, bool)>, SourceError> {
    let of_user = workspace.env.claude_dir().map(|folder| workspace.resolve(&folder));
    let of_project = workspace.settings_folders().map(|folder| folder.join(".claude"));
    let of_project =
        of_project.filter(|folder| workspace.reads(SettingSource::Project) && Some(folder) != of_user.as_ref());
    let of_user = of_user.iter().filter(|_| workspace.reads(SettingSource::User));
    let mut found = Vec::new();
    for (folder, is_checkouts) in
        of_user.map(|folder| (folder.clone(), false)).chain(of_project.map(|folder| (folder, true)))
    {
        found.extend(among_skills(&folder.join("skills"), workspace)?.into_iter().map(|plugin| (plugin, is_checkouts)));
    }
    Ok(found)
}

/// Claude Code runs no hook of such a plugin either.
fn not_installed(id: &str) -> Layer {
    let ignored_keys = vec![format!("enabledPlugins.{id}")];
    Layer { source: "a plugin that is not installed".to_owned(), ignored_keys, ..Layer::default() }
}

/// What the settings say of one plugin that some of them enable.
struct Choice {
    /// Whether it would be enabled without the checkout's settings.
    is_own: bool,
    is_managed: bool,
    /// If the checkout turns off a plugin of the user's: its request for that.
    request_to_turn_off: Option<String>,
    is_on: bool,
}

impl Choice {
    /// `None` if it is off, and that needs no trust.
    fn of(plugin: &Plugin, layers: &[Layer], workspace: &Workspace) -> Option<Self> {
        let id = &plugin.id;
        let by_default = is_among_skills(id) && plugin.manifest.default_enabled != Some(false);
        let mentions = || layers.iter().filter_map(|layer| Some((layer, *layer.plugins.get(id)?)));
        let is_own = mentions().rfind(|(layer, _)| !layer.is_from_project).map_or(by_default, |(_, is_on)| is_on);
        let last = mentions().next_back();
        let is_managed = last.is_some_and(|(layer, _)| layer.is_managed);
        match last {
            Some((layer, false)) if is_own => {
                let request = format!("{}: turns off the plugin {id}", layer.source);
                let is_on = !trust::recorded(workspace).contains(&request);
                Some(Self { is_own, is_managed, request_to_turn_off: Some(request), is_on })
            }
            _ => last.map_or(by_default, |(_, is_on)| is_on).then_some(Self {
                is_own,
                is_managed,
                request_to_turn_off: None,
                is_on: true,
            }),
        }
    }

    fn layers(
        self,
        plugin: &Plugin,
        is_checkouts: bool,
        settings: &[Layer],
        workspace: &Workspace,
    ) -> Result<Vec<Layer>, SourceError> {
        let own_settings = settings.iter().filter(|layer| !layer.is_from_project);
        let options: Extra =
            own_settings.flat_map(|layer| layer.plugin_options.get(&plugin.id).cloned()).flatten().collect();
        let is_from_project = is_checkouts || !self.is_own;
        let defined = plugin.hooks(&options, is_from_project, workspace)?;
        let mut layers = Vec::new();
        // Its hooks may be guards, and stay until the user trusts that request. All else goes at once.
        let brings_content = self.request_to_turn_off.is_none();
        if let Some(request) = self.request_to_turn_off.filter(|_| !defined.hooks.is_empty()) {
            layers.push(Layer { is_from_project: true, customisations: vec![request], ..Layer::default() });
        }
        if self.is_on {
            let source = format!("the plugin {}", plugin.id);
            let mut layer = Layer {
                is_from_project,
                is_managed: self.is_managed,
                is_plugin: true,
                warnings: defined.warnings.iter().map(|warning| format!("{source}: {warning}")).collect(),
                unknown_events: defined.unknown_events,
                hooks: defined.hooks,
                source,
                ..Layer::default()
            };
            if brings_content {
                add_content(&mut layer, plugin, &options, workspace);
            }
            layers.push(layer);
        }
        Ok(layers)
    }
}

fn add_content(layer: &mut Layer, plugin: &Plugin, options: &Extra, workspace: &Workspace) {
    let mut content = plugin.content(workspace, &mut layer.ignored_keys);
    if layer.is_from_project && !content.places.is_empty() {
        let request =
            format!("{}: the commands, skills and agents in {}", layer.source, workspace.name_of(&content.root));
        layer.customisations.push(request.clone());
        content.request = Some(request);
    }
    layer.plugin = Some(content);
    match plugin.servers(options, workspace) {
        Ok(servers) => layer.servers = servers,
        Err(error) => layer.warnings.push(format!("{}: its servers do not start: {error}", layer.source)),
    }
}
