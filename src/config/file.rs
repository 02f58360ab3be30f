//! Reads a settings file.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::Error;
use crate::error::Input;
use crate::workspace::{SettingSource, Workspace, read_text};

/// A settings file that exists.
pub(super) struct File {
    pub name: String,
    pub text: String,
    pub is_from_project: bool,
    /// Whether an administrator has set it for the whole machine.
    pub is_managed: bool,
    /// Whether the user has given it for this run.
    pub is_given: bool,
}

/// A file or variable cannot be used. That stops everything, since it may hold a deny rule.
#[derive(Debug, thiserror::Error)]
pub(super) enum SourceError {
    #[error("cannot use {name}: {}; correct it", source.to_string().trim())]
    File { name: String, source: Cause },
    #[error("cannot use {name}: `{key}`: {source}; correct it")]
    Key { name: String, key: String, source: Cause },
    #[error("cannot use {name}: {source}; correct or unset it")]
    Variable { name: String, source: Cause },
}

pub(super) type Cause = Box<dyn std::error::Error + Send + Sync>;

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        Self::invalid(Input::Setting, error.to_string())
    }
}

impl File {
    /// `None` if there is no such file, it is empty, or its source is left out.
    pub(super) fn read(
        path: Option<PathBuf>,
        workspace: &Workspace,
        source: SettingSource,
    ) -> Result<Option<Self>, SourceError> {
        let Some(path) = path.filter(|path| workspace.reads(source) && may_exist(path)) else { return Ok(None) };
        let is_from_project = source != SettingSource::User;
        let checkout = if path.starts_with(workspace.root()) { workspace.root() } else { workspace.main_root() };
        Self { is_from_project, ..Self::named(&path, workspace) }.filled(&path, is_from_project.then_some(checkout))
    }

    /// The content of a JSON file of Claude Code's. `None` if there is no such file, or it is empty.
    pub(super) fn json_at<T: DeserializeOwned>(path: &Path, workspace: &Workspace) -> Result<Option<T>, SourceError> {
        let file = if may_exist(path) { Self::named(path, workspace).filled(path, None)? } else { None };
        file.map(|file| serde_json::from_str(&file.text).map_err(|error| file.invalid(error))).transpose()
    }

    /// What the user has given for this run: JSON itself, or the path of a file. `what` names it in messages.
    pub(super) fn given(text: &str, what: &str, workspace: &Workspace) -> Result<Option<Self>, SourceError> {
        let path = workspace.resolve(Path::new(text));
        let file = Self { is_given: true, ..Self::named(&path, workspace) };
        match text.trim_start().starts_with('{') {
            true => Ok(Some(Self { name: format!("the given {what}"), text: text.to_owned(), ..file })),
            false => file.filled(&path, None),
        }
    }

    pub(super) fn named(path: &Path, workspace: &Workspace) -> Self {
        Self {
            name: workspace.name_of(path),
            text: String::new(),
            is_from_project: false,
            is_managed: false,
            is_given: false,
        }
    }

    fn filled(mut self, path: &Path, boundary: Option<&Path>) -> Result<Option<Self>, SourceError> {
        self.text = read_text(path, boundary).map_err(|error| self.invalid(error))?;
        Ok(Some(self).filter(|file| !file.text.is_empty()))
    }

    /// The managed settings, in the order in which they count. Nothing turns them off.
    pub(super) fn managed(workspace: &Workspace) -> Result<Vec<Self>, SourceError> {
        let folder = managed_folder(workspace);
        let drop_ins = folder.join("managed-settings.d");
        let list = || drop_ins.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
        let listed = may_exist(&drop_ins).then(list).transpose();
        let mut added = listed.map_err(|error| Self::named(&drop_ins, workspace).invalid(error))?.unwrap_or_default();
        added.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        added.sort();
        let paths = [folder.join("managed-settings.json")]
            .into_iter()
            .chain(added)
            .filter(|path| path.try_exists().unwrap_or(true));
        let read =
            |path: PathBuf| Self { is_managed: true, ..Self::named(&path, workspace) }.filled(&path, None).transpose();
        paths.filter_map(read).collect()
    }

    pub(super) fn invalid(&self, cause: impl Into<Cause>) -> SourceError {
        SourceError::File { name: self.name.clone(), source: cause.into() }
    }
}

/// A folder that cannot be entered may hold a restriction, so reading from it has to be tried, and fail.
fn may_exist(path: &Path) -> bool {
    path.try_exists().unwrap_or_else(|_| path.parent().is_some_and(Path::is_dir))
}

/// The folder of Claude Code's managed settings. The variable counts only where the machine has none, so it lifts nothing.
pub(super) fn managed_folder(workspace: &Workspace) -> PathBuf {
    let usual = Path::new(if cfg!(target_os = "macos") {
        "/Library/Application Support/ClaudeCode"
    } else {
        "/etc/claude-code"
    });
    workspace.env.get("QPORT_MANAGED_DIR").filter(|_| !usual.exists()).map_or(usual, Path::new).to_owned()
}

/// The folder of the user's own settings for qport.
pub(super) fn user_folder(workspace: &Workspace) -> Option<PathBuf> {
    let env = &workspace.env;
    let base =
        env.get("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(Path::new(env.get("HOME")?).join(".config")));
    base.filter(|base| base.is_absolute()).map(|base| base.join("qport"))
}
