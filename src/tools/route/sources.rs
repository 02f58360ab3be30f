//! Finds the files of commands, skills and agents: the plugins', the user's and the project's.

use std::io;
use std::path::{Path, PathBuf};

use crate::workspace::{Component, PluginContent, SettingSource, Workspace, read_text};

const MAX_DEPTH: usize = 8;
const MAX_ENTRIES_WALKED: usize = 10_000;

/// The file of one command, skill or agent.
pub(super) struct Source<'w> {
    /// As its path gives it, with its plugin's name before it.
    pub name: String,
    pub path: PathBuf,
    /// For a checkout's file, the folder that it must really lie within.
    pub boundary: Option<&'w Path>,
    pub plugin: Option<&'w PluginContent>,
}

impl Source<'_> {
    pub(super) fn read(&self, workspace: &Workspace) -> io::Result<String> {
        let text = workspace.guarded.check_link(&self.path).and_then(|()| read_text(&self.path, self.boundary))?;
        let variables = self.plugin.iter().flat_map(|plugin| &plugin.variables);
        Ok(variables.fold(text, |text, (name, value)| text.replace(&format!("${{{name}}}"), value)))
    }
}

/// Of two with one name, the later counts.
pub(super) fn sources<'w>(workspace: &'w Workspace, components: &[Component]) -> Vec<Source<'w>> {
    let mut sources = Vec::new();
    for plugin in &workspace.customisation.plugins {
        let boundary = plugin.request.as_ref().map(|_| plugin.root.as_path());
        for (component, place) in plugin.places.iter().filter(|(component, _)| components.contains(component)) {
            let source = |(name, path)| Source { name: plugin.qualified(name), path, boundary, plugin: Some(plugin) };
            sources.extend(files_of(*component, place).into_iter().map(source));
        }
    }
    for (folder, boundary) in claude_folders(workspace) {
        let files = components.iter().flat_map(|component| files_of(*component, &folder.join(component.folder())));
        sources.extend(files.map(|(name, path)| Source { name, path, boundary, plugin: None }));
    }
    sources
}

/// The user's folder and the project's, each with the boundary that its files must lie within.
fn claude_folders(workspace: &Workspace) -> impl Iterator<Item = (PathBuf, Option<&Path>)> {
    let of_user =
        workspace.env.claude_dir().map(|folder| (folder, None)).filter(|_| workspace.reads(SettingSource::User));
    let of_project = workspace.settings_folders().map(|folder| (folder.join(".claude"), Some(workspace.boundary())));
    // In the home folder, the project's files are the user's.
    let is_projects =
        |(folder, _): &(PathBuf, _)| workspace.env.claude_dir().is_none_or(|own| workspace.resolve(&own) != *folder);
    of_user
        .into_iter()
        .chain(of_project.filter(move |folder| workspace.reads(SettingSource::Project) && is_projects(folder)))
}

/// The names and the paths. `frontend/component.md` is `frontend:component`, and a skill has the name of its folder.
///
/// A plugin's `place` may be a single file, or a single skill's folder.
fn files_of(component: Component, place: &Path) -> Vec<(String, PathBuf)> {
    if !place.exists() {
        return Vec::new();
    }
    let name_of = |path: &Path| match component {
        Component::Skills if path.file_name()?.eq_ignore_ascii_case("SKILL.md") => {
            Some(path.parent()?.file_name()?.display().to_string())
        }
        Component::Commands | Component::Agents if path.extension()?.eq_ignore_ascii_case("md") => {
            let relative = path.strip_prefix(if path == place { place.parent()? } else { place }).ok()?;
            Some(relative.with_extension("").display().to_string().replace('/', ":"))
        }
        _ => None,
    };
    let walk = ignore::WalkBuilder::new(place)
        .standard_filters(false)
        .follow_links(true)
        .max_depth(Some(if component == Component::Skills { 2 } else { MAX_DEPTH }))
        .sort_by_file_name(Ord::cmp)
        .build();
    let files = walk.take(MAX_ENTRIES_WALKED).flatten().map(ignore::DirEntry::into_path).filter(|path| path.is_file());
    files.filter_map(|path| Some((name_of(&path)?, path))).collect()
}
