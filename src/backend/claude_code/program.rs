//! Finds the `claude` program, asks it about itself, and prepares its start.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tempfile::NamedTempFile;

use crate::error::Input;
use crate::record::interop::claude_transcript;
use crate::session::context::RequestMessage;
use crate::system::blocking::unblock;
use crate::system::process::{CREDENTIALS, Launch};
use crate::workspace::{SettingSource, Workspace};
use crate::{Error, Result};

/// It names a script that Claude Code runs before each command.
pub(super) const ENV_FILE_VARIABLE: &str = "CLAUDE_ENV_FILE";
const MAX_RETRIES_VARIABLE: &str = "CLAUDE_CODE_MAX_RETRIES";
const QUERY_TIMEOUT: Duration = Duration::from_secs(20);
/// Earlier ones lack parts of the control protocol.
const OLDEST_MAJOR_VERSION: u32 = 2;

#[derive(Debug, Clone)]
pub(crate) struct Program {
    path: PathBuf,
    workspace: Workspace,
    max_retries: u32,
}

impl Program {
    /// Stands for the server in the key of learned limits. Claude Code chooses the real one.
    pub(crate) const ENDPOINT: &str = "claude";

    pub(crate) fn find(workspace: &Workspace, named: Option<&Path>, max_retries: u32) -> Result<Self> {
        let named = named.or(workspace.env.get("CLAUDE_PATH").map(Path::new));
        let found = workspace.env.find_program(named.unwrap_or(Path::new("claude")), workspace.cwd());
        let path = found.ok_or_else(|| match named {
            Some(path) => Error::invalid(
                Input::Setting,
                format!("{} is not a program; correct the path of the `claude` program", path.display()),
            ),
            None => Error::no_credentials("no `claude` program is on PATH"),
        })?;
        Ok(Self { path, workspace: workspace.clone(), max_retries })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn cwd(&self) -> &Path {
        self.workspace.cwd()
    }

    /// The settings that it may load by itself: at most the user's.
    pub(super) fn setting_sources(&self) -> &'static str {
        let sources = self.workspace.sources.as_ref();
        if sources.is_none_or(|sources| sources.contains(&SettingSource::User)) { "user" } else { "" }
    }

    pub(super) fn command(&self) -> Launch {
        let mut command = Launch::new(&self.path, &self.workspace.env, self.cwd());
        if self.workspace.env.get(MAX_RETRIES_VARIABLE).is_none() {
            command.env(MAX_RETRIES_VARIABLE, self.max_retries.to_string());
        }
        command.with_credentials(&self.workspace.env);
        command
    }

    /// A script for [`ENV_FILE_VARIABLE`]. It runs the user's own, and keeps the credentials from each command.
    pub(super) fn env_file(&self) -> Result<NamedTempFile> {
        let own = self.workspace.env.get(ENV_FILE_VARIABLE).and_then(|path| shlex::try_quote(path).ok());
        let run_own = own.map(|path| format!("[ ! -f {path} ] || . {path}\n")).unwrap_or_default();
        let script = format!("unset {}\n{run_own}", CREDENTIALS.join(" "));
        let written = NamedTempFile::new().and_then(|mut file| file.write_all(script.as_bytes()).map(|()| file));
        written.map_err(Error::io("write", Path::new("a temporary file")))
    }

    async fn query(&self, args: &[&str]) -> Result<Output> {
        let mut command = self.command();
        // It reads the settings of the folder that it starts in, and a checkout's are not trusted.
        command.args(args).current_dir("/");
        let output = command.output(b"", QUERY_TIMEOUT).await;
        output.map_err(|error| Error::no_credentials(format!("{} does not run: {error}", self.path.display())))
    }

    pub(crate) async fn version(&self) -> Result<String> {
        let output = String::from_utf8_lossy(&self.query(&["--version"]).await?.stdout).into_owned();
        let version = output.split_whitespace().next().unwrap_or_default();
        match version.split('.').next().and_then(|major| major.parse::<u32>().ok()) {
            Some(OLDEST_MAJOR_VERSION..) => Ok(version.to_owned()),
            _ => Err(Error::no_credentials(format!(
                "{} is not Claude Code {OLDEST_MAJOR_VERSION} or later",
                self.path.display()
            ))),
        }
    }

    /// Whether a token is there to be seen. If none is, it may still be signed in, as through a keychain.
    pub(crate) fn has_token(&self) -> bool {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Credentials {
            claude_ai_oauth: Option<IgnoredAny>,
        }
        let env = &self.workspace.env;
        let stored = || {
            let file = crate::system::disk::read_regular(&env.claude_dir()?.join(".credentials.json"), 1 << 20).ok()?;
            serde_json::from_slice::<Credentials>(&file).ok()?.claude_ai_oauth
        };
        env.get("CLAUDE_CODE_OAUTH_TOKEN").is_some() || stored().is_some()
    }

    /// How Claude Code is signed in. It is an error if it is not.
    pub(crate) async fn sign_in_method(&self) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Status {
            logged_in: bool,
            #[serde(default)]
            auth_method: String,
        }
        // A version without this command would take its name for a prompt.
        self.version().await?;
        let status = serde_json::from_slice::<Status>(&self.query(&["auth", "status"]).await?.stdout).ok();
        status.filter(|status| status.logged_in).map(|status| status.auth_method).ok_or_else(not_signed_in)
    }
}

pub(super) fn not_signed_in() -> Error {
    Error::no_credentials("Claude Code is not signed in")
}

/// A private folder for the files that Claude Code reads as it starts. Dropping it removes them.
pub(super) struct SeedFolder(tempfile::TempDir);

impl SeedFolder {
    pub(super) fn create(parent: &Path) -> Result<Self> {
        let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir_in(parent);
        folder.map(Self).map_err(Error::io("create a folder in", parent))
    }

    /// Writes a file into the folder, and returns its path.
    pub(super) async fn write(&self, name: &str, text: impl FnOnce() -> String + Send + 'static) -> Result<PathBuf> {
        let path = self.0.path().join(name);
        unblock(move || std::fs::write(&path, text()).map_err(Error::io("write", &path)).map(|()| path)).await
    }

    /// Makes `command` start from a copy of `history`.
    pub(super) async fn seed(&self, command: &mut Launch, history: Vec<RequestMessage>, cwd: &Path) -> Result<()> {
        if !history.is_empty() {
            let id = uuid::Uuid::new_v4();
            let cwd = cwd.to_owned();
            let seed =
                self.write(&format!("{id}.jsonl"), move || claude_transcript::render(&history, id, &cwd)).await?;
            command.arg("--resume").arg(seed).arg("--fork-session");
        }
        Ok(())
    }
}
