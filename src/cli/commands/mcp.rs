//! `qport mcp`

use crate::cli::failure::{Exit, Outcome};
use crate::cli::settings::Global;
use crate::cli::{runtime, serve};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Offer the tool `recall` to an MCP client, over standard input and output
    Serve,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        match self.action {
            Action::Serve => runtime::block_on(serve::mcp::serve(global.config()))??,
        }
        Ok(Exit::Done)
    }
}
