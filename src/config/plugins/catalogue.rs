//! Finds plugins on disk: those from marketplaces, and those that lie among the skills.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::content::Components;
use super::plugin::{MANIFEST, Manifest, Plugin};
use crate::config::file::{File, SourceError};
use crate::session::Extra;
use crate::workspace::Workspace;

/// The marketplace in the ID of a plugin that lies among the skills.
pub(in crate::config) const SKILLS_DIR: &str = "skills-dir";
const MAX_FOLDERS: usize = 10_000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Installed {
    plugins: BTreeMap<String, Installations>,
}

/// Version 1 of the file has one for each plugin, and version 2 one for each scope.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a plugin's entry has no `installPath`")]
enum Installations {
    Several(Vec<Installation>),
    One(Installation),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Installation {
    install_path: PathBuf,
    project_path: Option<PathBuf>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::config) struct Marketplace {
    /// Its kind under the key `source`, and its address.
    source: Extra,
    install_location: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    plugins: Vec<ListedPlugin>,
}

#[derive(Deserialize)]
struct ListedPlugin {
    name: String,
    #[serde(default)]
    source: Value,
    #[serde(flatten)]
    components: Components,
}

/// What the managed settings say of where plugins may come from.
#[derive(Debug, Clone, Default)]
pub(in crate::config) struct MarketplaceGuards {
    pub allowed: Vec<Vec<Extra>>,
    pub blocked: Vec<Extra>,
}

/// What Claude Code has installed, and the marketplaces that it or the settings know.
pub(in crate::config) struct Catalogue<'a> {
    workspace: &'a Workspace,
    installed: Installed,
    marketplaces: BTreeMap<String, Marketplace>,
}

impl<'a> Catalogue<'a> {
    /// `declared` are the marketplaces in the settings. One that Claude Code knows wins over them.
    pub(in crate::config) fn read(
        mut declared: BTreeMap<String, Marketplace>,
        workspace: &'a Workspace,
    ) -> Result<Self, SourceError> {
        let mut installed = Installed::default();
        if let Some(folder) = workspace.env.claude_dir().map(|folder| folder.join("plugins")) {
            installed = File::json_at(&folder.join("installed_plugins.json"), workspace)?.unwrap_or_default();
            let known = File::json_at::<BTreeMap<_, _>>(&folder.join("known_marketplaces.json"), workspace)?;
            declared.extend(known.unwrap_or_default());
        }
        Ok(Self { workspace, installed, marketplaces: declared })
    }

    /// `None` if it is not on this machine.
    pub(in crate::config) fn find(&self, id: &str) -> Result<Option<Plugin>, SourceError> {
        let (name, marketplace) = id.rsplit_once('@').unwrap_or((id, ""));
        let marketplace = self.marketplaces.get(marketplace);
        let folder = marketplace.and_then(|marketplace| marketplace.folder(self.workspace));
        let listing = folder.as_ref().map(|folder| folder.join(".claude-plugin/marketplace.json"));
        let listing: Option<Listing> = listing.map_or(Ok(None), |path| File::json_at(&path, self.workspace))?;
        let listed = listing.unwrap_or_default().plugins.into_iter().find(|listed| listed.name == name);

        let in_marketplace = listed.as_ref().and_then(|listed| Some(folder?.join(listed.source.as_str()?)));
        // A marketplace that is a folder of the user's runs its plugins in place, although the cache has a copy.
        let mut places = [self.installed_at(id), in_marketplace];
        if marketplace.is_some_and(Marketplace::is_local) {
            places.reverse();
        }
        let Some(root) = places.into_iter().flatten().find(|place| place.is_dir()) else { return Ok(None) };
        let root = self.workspace.normalise(&root);
        let manifest = Manifest::read(&root, self.workspace)?;
        Ok(Some(Plugin {
            id: id.to_owned(),
            root,
            manifest,
            listed: listed.map(|listed| listed.components).unwrap_or_default(),
        }))
    }

    /// This project's installation, or else the user's, or else another project's.
    fn installed_at(&self, id: &str) -> Option<PathBuf> {
        let all = match self.installed.plugins.get(id)? {
            Installations::Several(all) => all.as_slice(),
            Installations::One(one) => std::slice::from_ref(one),
        };
        let own = [self.workspace.root(), self.workspace.main_root(), self.workspace.cwd()];
        let rank = |installation: &&Installation| match &installation.project_path {
            Some(project) if own.contains(&project.as_path()) => 0,
            None => 1,
            Some(_) => 2,
        };
        all.iter().min_by_key(rank).map(|installation| installation.install_path.clone())
    }

    /// Whether the managed settings admit a plugin's marketplace. `None` if only Claude Code can tell.
    pub(in crate::config) fn admits(&self, id: &str, guards: &MarketplaceGuards) -> Option<bool> {
        let name = id.rsplit('@').next().unwrap_or_default();
        let among_skills = Extra::from_iter([("source".to_owned(), SKILLS_DIR.into())]);
        let source = self.marketplaces.get(name).map_or(&among_skills, |marketplace| &marketplace.source);
        let mut is_admitted = !is_on(&guards.blocked, source)?;
        for list in &guards.allowed {
            is_admitted &= is_on(list, source)?;
        }
        Some(is_admitted)
    }
}

/// `None` if it may be, through a pattern.
fn is_on(list: &[Extra], source: &Extra) -> Option<bool> {
    let plain = |value: &Value| value.to_string().to_lowercase().replace("/\"", "\"").replace(".git\"", "\"");
    let is_same = |entry: &Extra| entry.iter().all(|(key, value)| source.get(key).map(plain) == Some(plain(value)));
    let is_pattern =
        |entry: &Extra| entry.iter().any(|(key, value)| key.ends_with("Pattern") || plain(value).contains(['*', '~']));
    if list.iter().any(is_same) { Some(true) } else { (!list.iter().any(is_pattern)).then_some(false) }
}

impl Marketplace {
    fn is_local(&self) -> bool {
        self.source.get("source").is_some_and(|kind| kind == "directory")
    }

    fn folder(&self, workspace: &Workspace) -> Option<PathBuf> {
        let path = self.source.get("path").and_then(Value::as_str).filter(|_| self.is_local());
        path.map(|path| workspace.resolve_from_root(path)).or_else(|| self.install_location.clone())
    }
}

/// The plugins in a folder of skills, in the order of their names.
pub(in crate::config) fn among_skills(folder: &Path, workspace: &Workspace) -> Result<Vec<Plugin>, SourceError> {
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MAX_FOLDERS);
    let mut roots: Vec<_> = entries.map(|entry| entry.path()).filter(|root| root.join(MANIFEST).exists()).collect();
    roots.sort();
    roots.into_iter().map(|root| in_folder(root, SKILLS_DIR, workspace)).collect()
}

/// A plugin that no marketplace lists. `origin` stands for one in its ID.
pub(in crate::config) fn in_folder(root: PathBuf, origin: &str, workspace: &Workspace) -> Result<Plugin, SourceError> {
    let manifest = Manifest::read(&root, workspace)?;
    let name = manifest.name.clone().unwrap_or_else(|| root.file_name().unwrap_or_default().display().to_string());
    Ok(Plugin { id: format!("{name}@{origin}"), root, manifest, listed: Components::default() })
}
