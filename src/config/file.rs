//! Reads a settings file.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::workspace::{Workspace, read_text};

/// A settings file that exists.
pub(super) struct File {
    pub name: String,
    pub text: String,
    pub is_from_project: bool,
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

type Cause = Box<dyn std::error::Error + Send + Sync>;

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl File {
    /// `None` if there is no such file, or it is empty.
    pub(super) fn read(
        path: Option<PathBuf>,
        workspace: &Workspace,
        is_from_project: bool,
    ) -> Result<Option<Self>, SourceError> {
        let Some(path) = path.filter(|path| path.exists() && !workspace.is_bare) else { return Ok(None) };
        let mut file = Self { name: workspace.name_of(&path), text: String::new(), is_from_project };
        file.text = read_text(&path, is_from_project.then(|| workspace.root())).map_err(|error| file.invalid(error))?;
        Ok(Some(file).filter(|file| !file.text.is_empty()))
    }

    pub(super) fn invalid(&self, cause: impl Into<Cause>) -> SourceError {
        SourceError::File { name: self.name.clone(), source: cause.into() }
    }
}

/// The folder of the user's own settings for qport.
pub(super) fn user_folder(workspace: &Workspace) -> Option<PathBuf> {
    let env = &workspace.env;
    let base =
        env.get("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(Path::new(env.get("HOME")?).join(".config")));
    base.filter(|base| base.is_absolute()).map(|base| base.join("qport"))
}
