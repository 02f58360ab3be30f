//! `qport bootstrap`

use crate::cli::failure::Outcome;
use crate::cli::settings::{Global, TurnFlags};
use crate::cli::terminal;
use crate::cli::turn::{self, Role, Target};
use crate::cli::worktree_flag::WorktreeFlag;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// What to do; piped input is added, and `-` stands for that alone
    #[arg(required_unless_present = "image")]
    prompt: Option<String>,
    /// Start a new session even though one was just loaded
    #[arg(long, conflicts_with = "session")]
    new: bool,
    #[command(flatten)]
    turn: TurnFlags,
    #[command(flatten)]
    worktree: WorktreeFlag,
}

impl Args {
    pub(super) fn run(mut self, global: &Global) -> Outcome {
        self.worktree.enter(&mut self.turn, global)?;
        let store = global.store()?;
        let session = match &self.turn.target.session {
            Some(query) => Some(self.turn.resolve(query, global)?),
            None => store.handed_over().filter(|_| !self.new && self.turn.setup.session_id.is_none()).inspect(|id| {
                terminal::note(&format!("continuing the loaded session {id}; --new starts a new one"));
            }),
        };
        WorktreeFlag::follow(session.as_ref(), &mut self.turn, global)?;
        turn::run(self.prompt.as_deref(), &self.turn, global, Target { session, role: Role::Chosen })
    }
}
