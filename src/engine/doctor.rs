//! Finds out whether qport can work here, and what to do if not.

use serde::Serialize;

use super::driver::{NO_API_CREDENTIALS, claude_program, messages_api, provider};
use super::plugin::{PluginScope, PluginState};
use crate::Result;
use crate::backend::claude_code::probe;
use crate::config::{Config, sandbox_of};
use crate::record::remote::Occasion;
use crate::record::store::{SessionStatus, Store};
use crate::session::{Provider, SessionId};
use crate::tools::route::reports;
use crate::workspace::{GitError, Workspace};

/// One thing that was looked at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What it is about.
    pub name: String,
    /// How it went.
    pub status: Finding,
    /// What was seen. It never holds a credential.
    pub evidence: String,
    /// What to do about it.
    pub fix: Option<String>,
    /// The damaged sessions that it found, for [`Store::repair`].
    #[serde(skip)]
    pub damaged: Vec<SessionId>,
}

/// The outcome of a [`Check`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Finding {
    /// All is well.
    Pass,
    /// Something is missing that qport can do without.
    Warning,
    /// Something is broken.
    Failure,
    /// Claude Code or the model's server does not behave as assumed.
    Deviation,
}

impl Check {
    pub(super) fn pass(name: &str, evidence: impl ToString) -> Self {
        let evidence = evidence.to_string();
        Self { name: name.to_owned(), status: Finding::Pass, evidence, fix: None, damaged: Vec::new() }
    }

    pub(super) fn with(self, status: Finding, fix: &str) -> Self {
        Self { status, fix: Some(fix.to_owned()), ..self }
    }
}

/// Checks the store, git, the credentials, the backends and the remote. No model is called.
pub async fn diagnose(config: &Config) -> Result<Vec<Check>> {
    let (workspace, store) = config.locate()?;
    let api = check_api(config, &workspace).await;
    let cli = check_cli(config, &workspace).await;
    let choice = match (provider(config, &workspace).is_some(), cli.status) {
        (true, _) if api.status == Finding::Failure => {
            Check::pass("auto backend", "api").with(Finding::Warning, "mend the api backend above")
        }
        (true, _) => Check::pass("auto backend", "api"),
        (_, Finding::Pass) => Check::pass("auto backend", "cli"),
        _ => Check::pass("auto backend", "offline").with(Finding::Warning, "set up one of the two backends above"),
    };
    let mut checks = vec![check_store(&store), check_git(&workspace), api, cli, choice];
    checks.extend(check_remote(config).await);
    checks
        .extend([PluginScope::User, PluginScope::Project].into_iter().filter_map(|scope| check_plugin(config, scope)));
    if !config.ignored_keys.is_empty() {
        let found = Check::pass("settings", format!("not honoured: {}", config.ignored_keys.join(", ")));
        checks.push(found.with(Finding::Warning, "none is needed if these are for Claude Code alone"));
    }
    match sandbox_of(config, &workspace, &store) {
        Ok(sandbox) => checks.extend(sandbox.map(|_| Check::pass("sandbox", "bubblewrap works"))),
        Err(error) => {
            checks.push(Check::pass("sandbox", error).with(Finding::Failure, "do that, or turn the sandbox off"))
        }
    }
    Ok(checks)
}

/// Runs the `claude` program four times, **which spends tokens**, to check what scripts assume of it.
pub async fn probe_claude(config: &Config) -> Result<Vec<Check>> {
    let program = claude_program(config, &config.locate()?.0)?;
    let check = |(name, holds, evidence)| match Check::pass(name, evidence) {
        check if holds => check,
        check => check.with(Finding::Deviation, "use the api backend, or another version of Claude Code"),
    };
    Ok(probe::run(&program).await?.map(check).into())
}

async fn check_api(config: &Config, workspace: &Workspace) -> Check {
    const NAME: &str = "api backend";
    let Some(provider) = provider(config, workspace) else {
        return Check::pass(NAME, NO_API_CREDENTIALS)
            .with(Finding::Warning, "set ANTHROPIC_API_KEY, or the variables of Bedrock, Vertex or Foundry");
    };
    let connected = async {
        let api = messages_api(provider, config, workspace).await?;
        // Only a search shows whether AWS has any.
        if matches!(provider, Provider::Bedrock | Provider::Mantle) {
            api.find_credentials().await?;
        }
        Ok::<_, crate::Error>(api)
    };
    match connected.await {
        Ok(api) => Check::pass(NAME, format!("{}; not tried", api.describe())),
        Err(error) => Check::pass(NAME, error).with(Finding::Failure, "set up the provider as the message says"),
    }
}

async fn check_cli(config: &Config, workspace: &Workspace) -> Check {
    const NAME: &str = "cli backend";
    let found = async {
        let program = claude_program(config, workspace)?;
        let about = format!("Claude Code {} at {}", program.version().await?, program.path().display());
        Ok::<_, crate::Error>((about, program.sign_in_method().await))
    };
    match found.await {
        Ok((about, Ok(method))) => Check::pass(NAME, format!("{about}, signed in ({method})")),
        Ok((about, Err(_))) => {
            Check::pass(NAME, format!("{about}, not signed in")).with(Finding::Warning, "run `claude auth login`")
        }
        Err(error) => Check::pass(NAME, error)
            .with(Finding::Warning, "install @anthropic-ai/claude-code with npm, or set CLAUDE_PATH"),
    }
}

/// `None` if there is none. Only one that cannot be set up stops a turn.
async fn check_remote(config: &Config) -> Option<Check> {
    const NAME: &str = "remote";
    Some(match config.remote_for(Occasion::Turn).transpose()? {
        Err(error) => Check::pass(NAME, error).with(Finding::Failure, "do that, or set no remote"),
        Ok(remote) => match remote.ping().await {
            Ok(()) => Check::pass(NAME, format!("{} can be read", remote.address())),
            Err(error) => Check::pass(NAME, error).with(Finding::Warning, "check its address and your access to it"),
        },
    })
}

/// `None` if it is not installed there.
fn check_plugin(config: &Config, scope: PluginScope) -> Option<Check> {
    let place = config.plugin(scope).ok()?;
    let check = Check::pass("plugin", format!("{}: {}", place.folder.display(), place.state));
    let fix = &format!("install the {scope}'s plugin again");
    Some(match place.state {
        PluginState::NotInstalled | PluginState::Foreign => return None,
        PluginState::NoBinary => check.with(Finding::Failure, fix),
        PluginState::Outdated => check.with(Finding::Warning, fix),
        PluginState::Installed => match config.reason_not_to_record() {
            Some(reason) => Check::pass("plugin", format!("{}, but {reason}", check.evidence))
                .with(Finding::Warning, "none is needed if this project is not to be recorded"),
            None => check,
        },
    })
}

fn check_store(store: &Store) -> Check {
    let failure = |error: &dyn std::fmt::Display| {
        Check::pass("store", error).with(Finding::Failure, "fix that, or set QPORT_SESSIONS_DIR")
    };
    let sessions = match store.list() {
        Ok(sessions) => sessions,
        Err(error) => return failure(&error),
    };
    let folder = store.directory().ancestors().find(|folder| folder.exists()).unwrap_or(store.directory());
    if let Err(error) = tempfile::tempfile_in(folder) {
        return failure(&format!("cannot write in {}: {error}", folder.display()));
    }
    let count = sessions.len();
    let damaged = sessions.into_iter().filter(|session| session.status == SessionStatus::Damaged);
    let damaged: Vec<_> = damaged.map(|session| session.session_id).collect();
    let evidence =
        format!("{} is writable; sessions: {count}, damaged: {}", store.directory().display(), damaged.len());
    let check = Check::pass("store", evidence);
    if damaged.is_empty() {
        return check;
    }
    Check { damaged, ..check.with(Finding::Warning, "repair the damaged sessions") }
}

fn check_git(workspace: &Workspace) -> Check {
    match workspace.status() {
        Ok(changes) => {
            Check::pass("git", format!("{}; changed files: {}", reports::position(workspace), changes.len()))
        }
        Err(error @ GitError::NoRepository) => {
            Check::pass("git", error).with(Finding::Warning, "run `git init`, if you want branches and diffs")
        }
        Err(error) => Check::pass("git", error).with(Finding::Warning, "install a git that can read it"),
    }
}
