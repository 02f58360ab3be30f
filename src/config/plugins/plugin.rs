//! One plugin's folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::content::Components;
use crate::config::file::{File, SourceError};
use crate::policy::hooks::{Defined, option_variable, parse_hooks};
use crate::session::Extra;
use crate::workspace::Workspace;

pub(super) const MANIFEST: &str = ".claude-plugin/plugin.json";
const USUAL_HOOKS: &str = "hooks/hooks.json";

#[derive(Debug)]
pub(in crate::config) struct Plugin {
    /// Its name, `@`, and its marketplace.
    pub id: String,
    pub root: PathBuf,
    pub manifest: Manifest,
    /// What its entry in a marketplace adds to the manifest.
    pub listed: Components,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::config) struct Manifest {
    pub name: Option<String>,
    pub default_enabled: Option<bool>,
    #[serde(flatten)]
    pub components: Components,
    user_config: BTreeMap<String, DeclaredOption>,
}

#[derive(Debug, Deserialize)]
struct DeclaredOption {
    default: Option<Value>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, expecting = "`hooks` or `mcpServers` is a path, an object, or a list of those")]
pub(in crate::config) enum Sources {
    File(PathBuf),
    Inline(Extra),
    Several(Vec<Self>),
}

impl Manifest {
    /// A plugin needs none.
    pub(super) fn read(root: &Path, workspace: &Workspace) -> Result<Self, SourceError> {
        File::json_at(&root.join(MANIFEST), workspace).map(Option::unwrap_or_default)
    }
}

impl Plugin {
    /// Its hooks, with the variables that they expect. `options` are the values that the user has given it.
    pub(in crate::config) fn hooks(
        &self,
        options: &Extra,
        is_from_project: bool,
        workspace: &Workspace,
    ) -> Result<Defined, SourceError> {
        let named = self.listed.hooks.iter().chain(&self.manifest.components.hooks);
        let objects = self.objects(named.collect(), USUAL_HOOKS, workspace)?;
        let variables = self.variables(options, workspace);
        let mut all = Defined::default();
        for (path, mut object) in objects {
            // Only Claude Code can run a mod's modules.
            object.retain(|key, _| !["$schema", "description", "modules"].contains(&key.as_str()));
            let events = object.shift_remove("hooks").unwrap_or(Value::Object(object));
            let defined = parse_hooks(events, &format!("the plugin {}", self.id), is_from_project);
            let defined = defined.map_err(|error| File::named(&path, workspace).invalid(error))?;
            all.hooks.extend(defined.hooks.into_iter().map(|hook| hook.with_variables(&variables)));
            all.unknown_events.extend(defined.unknown_events);
            all.warnings.extend(defined.warnings);
        }
        Ok(all)
    }

    pub(in crate::config) fn name(&self) -> &str {
        self.id.rsplit_once('@').map_or(&self.id, |(name, _)| name)
    }

    /// The JSON objects that `pending` name, and that of the `usual` file if it exists. Each comes with its file.
    pub(super) fn objects(
        &self,
        mut pending: Vec<&Sources>,
        usual: &str,
        workspace: &Workspace,
    ) -> Result<Vec<(PathBuf, Extra)>, SourceError> {
        let mut files = Vec::new();
        let mut objects = Vec::new();
        while let Some(source) = pending.pop() {
            match source {
                Sources::File(path) => files.push(workspace.normalise(&self.root.join(path))),
                Sources::Inline(object) => objects.push((self.root.join(MANIFEST), object.clone())),
                Sources::Several(sources) => pending.extend(sources.iter().rev()),
            }
        }
        let usual = self.root.join(usual);
        if !files.contains(&usual) && usual.try_exists().unwrap_or(true) {
            files.insert(0, usual);
        }
        for path in files {
            let content = File::json_at::<Extra>(&path, workspace)?;
            let missing = || File::named(&path, workspace).invalid("the plugin names it, but it is missing or empty");
            objects.push((path.clone(), content.ok_or_else(missing)?));
        }
        Ok(objects)
    }

    /// The folder in which it keeps its own files.
    fn data_folder(&self, workspace: &Workspace) -> Option<PathBuf> {
        let name = self.id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        Some(workspace.normalise(&workspace.env.claude_dir()?).join("plugins/data").join(name))
    }

    pub(super) fn variables(&self, options: &Extra, workspace: &Workspace) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::from([("CLAUDE_PLUGIN_ROOT".to_owned(), self.root.display().to_string())]);
        variables.extend(
            self.data_folder(workspace).map(|folder| ("CLAUDE_PLUGIN_DATA".to_owned(), folder.display().to_string())),
        );
        for (key, declared) in &self.manifest.user_config {
            if let Some(value) = options.get(key).or(declared.default.as_ref()) {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                variables.insert(option_variable(key), text);
            }
        }
        variables
    }
}
