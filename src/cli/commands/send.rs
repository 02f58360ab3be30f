//! `qport send`

use crate::cli::failure::{Failure, Kind, Outcome};
use crate::cli::settings::{Global, TurnFlags};
use crate::cli::turn::{self, Role, Target};
use crate::cli::worktree_flag::WorktreeFlag;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// What to do, or a /command such as /help; piped input is added, and `-` stands for that alone
    #[arg(required_unless_present = "image")]
    prompt: Option<String>,
    #[command(flatten)]
    turn: TurnFlags,
    #[command(flatten)]
    worktree: WorktreeFlag,
}

impl Args {
    pub(super) fn run(mut self, global: &Global) -> Outcome {
        self.worktree.enter(&mut self.turn, global)?;
        let session @ Some(_) = self.turn.target.choose(&global.store()?, || self.turn.loaded_config(global))? else {
            const HINT: &str = "start one with `qport bootstrap PROMPT`, or pick one with `qport load-session ID`";
            return Err(Failure::new(Kind::NoSuchSession, "this work tree has no current session", HINT));
        };
        WorktreeFlag::follow(session.as_ref(), &mut self.turn, global)?;
        turn::run(self.prompt.as_deref(), &self.turn, global, Target { session, role: Role::Unchanged })
    }
}
