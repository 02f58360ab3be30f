//! `qport acp`

use crate::cli::failure::{Failure, Outcome};
use crate::cli::runtime;
use crate::cli::serve::acp;
use crate::cli::settings::{Global, TurnFlags};

#[derive(Debug, clap::Args)]
#[command(mut_args(|arg| { let is_hidden = ONLY_FOR_ONE_TURN.contains(&arg.get_id().as_str()); arg.hide(is_hidden) }))]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    turn: TurnFlags,
}

const ONLY_FOR_ONE_TURN: [&str; 7] =
    ["session", "session_id", "fork_session", "wait", "image", "output_format", "include_partial_messages"];

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let TurnFlags { target, setup, image, .. } = &self.turn;
        if target.session.is_some()
            || target.wait
            || setup.session_id.is_some()
            || setup.fork_session
            || !image.is_empty()
        {
            return Err(Failure::usage("under `qport acp`, the editor chooses the session and sends the images"));
        }
        runtime::block_on(acp::serve(global.config_for_chat(), self.turn))?
    }
}
