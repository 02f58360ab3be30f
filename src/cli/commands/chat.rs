//! `qport chat`, and `qport` without a command.

use std::ffi::OsString;

use clap::Parser;
use qport::SessionId;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::settings::{Global, ProjectFlags, TurnFlags};
use crate::cli::worktree_flag::WorktreeFlag;
use crate::cli::{chat, lookup, terminal};

use super::load_session;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The session to continue; without one, the one just loaded, or else a new one
    #[arg(conflicts_with = "session")]
    id: Option<String>,
    #[command(flatten)]
    turn: TurnFlags,
    #[command(flatten)]
    worktree: WorktreeFlag,
}

impl Args {
    pub(super) fn run(mut self, global: &Global) -> Outcome {
        self.worktree.enter(&mut self.turn, global)?;
        let session = named_or_loaded(self.id.as_ref(), &self.turn, global)?;
        WorktreeFlag::follow(session.as_ref(), &mut self.turn, global)?;
        chat::run(session, None, &self.turn, global)
    }
}

fn named_or_loaded(id: Option<&String>, flags: &TurnFlags, global: &Global) -> Result<Option<SessionId>, Failure> {
    let store = global.store()?;
    let named = id.or(flags.target.session.as_ref()).map(|query| flags.resolve(query, global)).transpose()?;
    Ok(named.or_else(|| store.handed_over().filter(|_| flags.setup.session_id.is_none())))
}

/// What `claude` takes on a terminal.
#[derive(Debug, Parser)]
pub(in crate::cli) struct WithoutCommand {
    prompt: Option<String>,
    #[arg(short, long = "continue", conflicts_with_all = ["resume", "session"])]
    continues: bool,
    #[arg(short, long, num_args = 0..=1, default_missing_value = "", conflicts_with = "session")]
    resume: Option<String>,
    #[command(flatten)]
    turn: TurnFlags,
    #[command(flatten)]
    worktree: WorktreeFlag,
    #[command(flatten)]
    global: Global,
}

impl WithoutCommand {
    /// `None` off a terminal, and if the prompt could be a mistyped command.
    pub(in crate::cli) fn parse(args: &[OsString]) -> Option<Self> {
        let looks_like_command = |word: &String| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let parsed = terminal::is_interactive().then(|| Self::try_parse_from(args).ok())??;
        (parsed.continues || !parsed.prompt.as_ref().is_some_and(looks_like_command)).then_some(parsed)
    }

    pub(in crate::cli) fn run(mut self) -> Outcome {
        let global = &self.global;
        crate::cli::logging::start(global.debug);
        self.worktree.enter(&mut self.turn, global)?;
        let store = global.store()?;
        let session = match &self.resume {
            Some(query) if query.is_empty() => {
                Some(load_session::pick(&ProjectFlags { all_projects: false }, global)?.0)
            }
            None if self.continues => Some(lookup::to_continue(&store)?),
            query => named_or_loaded(query.as_ref(), &self.turn, global)?,
        };
        WorktreeFlag::follow(session.as_ref(), &mut self.turn, global)?;
        chat::run(session, self.prompt, &self.turn, global)
    }
}
