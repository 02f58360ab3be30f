//! `qport -p`: a stand-in for `claude -p`.

use std::os::unix::fs::PermissionsExt;

use qport::history::ExportFormat;
use qport::{Config, PermissionMode, SessionId};
use tempfile::TempDir;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::render::{Renderer, Style};
use crate::cli::serve::sdk::{self, Launch, SdkFlags};
use crate::cli::settings::{Global, OutputFormat, TurnFlags};
use crate::cli::turn::{self, Prepared, Role, Target};
use crate::cli::worktree_flag::WorktreeFlag;
use crate::cli::{input, lookup, runtime};

/// Run one turn as `claude -p` does; typed as `qport -p`
#[derive(Debug, clap::Parser)]
#[command(name = "qport", override_usage = "qport -p [OPTIONS] [PROMPT]")]
#[command(mut_arg("allowed_tools", |arg| arg.num_args(1..)), mut_arg("disallowed_tools", |arg| arg.num_args(1..)))]
#[command(mut_arg("tools", |arg| arg.num_args(1..)), mut_arg("add_dir", |arg| arg.num_args(1..)))]
#[command(mut_arg("mcp_config", |arg| arg.num_args(1..)))]
pub(in crate::cli) struct Args {
    /// What to do; piped input is added to it
    prompt: Option<String>,
    /// Print the answer alone
    #[arg(short, long, required_unless_present = "input_format")]
    print: bool,
    /// Continue this session
    #[arg(short, long, value_name = "ID", conflicts_with_all = ["session", "continues"])]
    resume: Option<String>,
    /// Continue the session of the last turn here, or else the latest
    #[arg(short, long = "continue")]
    continues: bool,
    /// With json, print every message, as an array
    #[arg(long)]
    verbose: bool,
    /// Keep nothing of this turn once it has ended
    #[arg(long)]
    no_session_persistence: bool,
    /// The same as --permission-mode bypassPermissions
    #[arg(long, conflicts_with = "permission_mode")]
    dangerously_skip_permissions: bool,
    #[command(flatten)]
    sdk: SdkFlags,
    #[command(flatten)]
    turn: TurnFlags,
    #[command(flatten)]
    worktree: WorktreeFlag,
    #[command(flatten)]
    global: Global,
}

impl Args {
    pub(in crate::cli) fn run(mut self) -> Outcome {
        crate::cli::logging::start(self.global.debug);
        self.worktree.enter(&mut self.turn, &self.global)?;
        let session = self.session();
        WorktreeFlag::follow(session.as_ref().ok().and_then(Option::as_ref), &mut self.turn, &self.global)?;
        if self.sdk.is_on() {
            return self.serve(session);
        }
        let config = self.configure(self.global.config())?;
        let session = session?;
        let text = input::with_piped_input(self.prompt.as_deref())?;
        let prompt = input::with_images(text, &self.turn, &config)?;
        let renderer = Renderer::new(&self.turn, &self.global, &config, Style::Print { is_verbose: self.verbose });
        let Prepared { config, session, scratch: _scratch } = self.prepare(config, session)?;
        turn::run_with(prompt, config, Target { session, role: Role::OneOff }, renderer)
    }

    /// If the session was not found, the client is told once it has connected.
    fn serve(mut self, session: Result<Option<SessionId>, Failure>) -> Outcome {
        if self.prompt.is_some()
            || !self.turn.image.is_empty()
            || self.turn.format(&self.global) != OutputFormat::StreamJson
        {
            return Err(Failure::usage(
                "--input-format stream-json takes its prompts on standard input, and needs --output-format stream-json",
            ));
        }
        let launch = Launch {
            base: self.global.config(),
            own_servers: sdk::take_own_servers(&mut self.turn.setup.mcp_config),
            has_partial_messages: self.turn.include_partial_messages,
            flags: self.sdk.clone(),
            prepare: Some(Box::new(move |base| self.prepare(self.configure(base)?, session?))),
        };
        runtime::block_on(sdk::serve(launch))?
    }

    fn configure(&self, base: Config) -> Result<Config, Failure> {
        let mut config = self.turn.configure(base)?;
        config.allow_offline = false;
        if self.dangerously_skip_permissions {
            config.permission_mode = PermissionMode::BypassPermissions;
        }
        Ok(config)
    }

    /// The session to continue, if any.
    fn session(&self) -> Result<Option<SessionId>, Failure> {
        let store = self.global.store()?;
        match self.resume.as_ref().or(self.turn.target.session.as_ref()) {
            Some(query) => self.turn.resolve(query, &self.global).map(Some),
            None if self.continues => match lookup::to_continue(&store) {
                Err(qport::Error::NoSuchSession { .. }) => Ok(None),
                found => Ok(Some(found?)),
            },
            None => Ok(None),
        }
    }

    /// Makes the fork and the scratch store, if they are asked for.
    fn prepare(&self, mut config: Config, session: Option<SessionId>) -> Result<Prepared, Failure> {
        let keeps_nothing = self.no_session_persistence || config.skips_history();
        let scratch = keeps_nothing.then(|| move_to_scratch_store(&mut config, session.as_ref())).transpose()?;
        Ok(Prepared { session: self.turn.setup.session_for(session, &config)?, config, scratch })
    }
}

/// Makes the turn run in a store that is removed with the result, on a copy of `session`.
fn move_to_scratch_store(config: &mut Config, session: Option<&SessionId>) -> Result<TempDir, Failure> {
    // If qport is killed, a copy of a stored session stays where a purge of that session finds it.
    let parent = session.and_then(|id| config.store().ok()?.scratch_folder(id).ok()).unwrap_or_else(std::env::temp_dir);
    let scratch =
        tempfile::Builder::new().prefix("qport-").permissions(PermissionsExt::from_mode(0o700)).tempdir_in(parent)?;
    let mut as_stored = config.clone();
    as_stored.redact = false;
    let exported = session.map(|id| as_stored.history()?.export(id, ExportFormat::Json)).transpose()?;
    config.is_store_temporary = true;
    config.push = qport::remote::Push::Never;
    config.sessions_dir = Some(scratch.path().join("store"));
    if let Some(json) = exported {
        let copy = scratch.path().join("session.json");
        std::fs::write(&copy, json)?;
        config.history()?.import(&copy)?;
    }
    config.claude_args.push("--no-session-persistence".to_owned());
    Ok(scratch)
}
