//! The variables that stand in for the process's own, which the library never reads.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Environment variables, as the caller handed them over.
#[derive(Clone, Default)]
pub(crate) struct Environment(Arc<[(OsString, OsString)]>);

impl Environment {
    pub(crate) fn new(vars: Vec<(OsString, OsString)>) -> Self {
        Self(vars.into())
    }

    /// The same with further variables, which win.
    pub(crate) fn with(&self, more: impl IntoIterator<Item = (String, String)>) -> Self {
        Self(self.0.iter().cloned().chain(more.into_iter().map(|(name, value)| (name.into(), value.into()))).collect())
    }

    /// The same without the variables that have such a name.
    pub(crate) fn without(&self, is_left_out: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, _)| !name.to_str().is_some_and(&is_left_out)).cloned().collect())
    }

    #[cfg(feature = "clouds")]
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(name, _)| name.to_str())
    }

    /// Whether a variable that is a switch is on, in any of the spellings that Claude Code takes.
    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| ["1", "true", "yes", "on"].iter().any(|on| value.eq_ignore_ascii_case(on)))
    }

    /// The value of a variable. Empty means unset.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.iter().rev().find(|(key, _)| key == name)?;
        value.to_str().map(str::trim).filter(|value| !value.is_empty())
    }

    /// The variables for a child process, which has no use for qport's own credentials.
    pub(super) fn without_credentials(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        const CREDENTIALS: [&str; 7] = [
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_CUSTOM_HEADERS",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "AWS_BEARER_TOKEN_BEDROCK",
            "ANTHROPIC_FOUNDRY_API_KEY",
            "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
        ];
        self.vars().filter(|(key, _)| !CREDENTIALS.iter().any(|name| key == name))
    }

    pub(super) fn vars(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    /// Finds a program on `PATH`, or from `folder` if its name has a slash.
    pub(crate) fn find_program(&self, name: &Path, folder: &Path) -> Option<PathBuf> {
        // A relative entry on PATH would let a checkout supply the program.
        let absolute = std::env::split_paths(self.get("PATH").unwrap_or_default()).filter(|entry| entry.is_absolute());
        which::which_in(name, std::env::join_paths(absolute).ok().filter(|path| !path.is_empty()), folder).ok()
    }

    /// Where the user keeps their Claude Code commands and instructions.
    pub(crate) fn claude_dir(&self) -> Option<PathBuf> {
        self.get("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(|| Some(Path::new(self.get("HOME")?).join(".claude")))
    }
}

/// Shows the names only: some values are credentials.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}
