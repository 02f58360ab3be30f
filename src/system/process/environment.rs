//! The variables that stand in for the process's own, which the library never reads.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::system::text::{is_secret_name, password_in_url};

/// What qport signs in to a model's provider with.
pub(crate) const CREDENTIALS: [&str; 7] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
];
/// Claude Code's switch that keeps every secret from commands, hooks and servers.
pub(crate) const SCRUB: &str = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB";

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

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each name with its value, where both are text.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()))
    }

    /// The variables for a command, a hook or a server. Under [`SCRUB`], GitHub's token is the only secret among them.
    pub(crate) fn for_tools(&self) -> Self {
        if !self.is_on(SCRUB) {
            return self.clone();
        }
        self.without(|name| {
            let gives_access = ["AWS_ACCESS_KEY_ID", "SSH_AUTH_SOCK"].contains(&name)
                || name.starts_with("ACTIONS_")
                || name.starts_with("AWS_CONTAINER_")
                || name.ends_with("_HEADERS")
                || name.strip_suffix("_FILE").is_some_and(is_secret_name);
            let is_secret = is_secret_name(name) || self.get(name).and_then(password_in_url).is_some();
            (gives_access || is_secret) && !["GH_TOKEN", "GITHUB_TOKEN"].contains(&name)
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(name, _)| name.to_str())
    }

    /// Whether a variable that is a switch is on, in any of the spellings that Claude Code takes.
    pub(crate) fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(Self::is_on_value)
    }

    pub(crate) fn is_on_value(value: &str) -> bool {
        ["1", "true", "yes", "on"].iter().any(|on| value.trim().eq_ignore_ascii_case(on))
    }

    /// The value of a variable. Empty means unset.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.iter().rev().find(|(key, _)| key == name)?;
        value.to_str().map(str::trim).filter(|value| !value.is_empty())
    }

    /// The variables for a child process, which has no use for qport's own credentials.
    pub(super) fn without_credentials(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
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

    /// qport's folder for what it keeps of this user outside any project.
    pub(crate) fn state_dir(&self) -> Option<PathBuf> {
        let folder = |name| self.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
        Some(folder("XDG_STATE_HOME").or_else(|| Some(folder("HOME")?.join(".local/state")))?.join("qport"))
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
