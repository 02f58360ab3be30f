//! `qport completions`

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::cli::settings::Global;
use crate::cli::{Cli, Outcome, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The shell to write the script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "qport", &mut script);
        let script = qport::internal::decode(&script);
        terminal::report(global, &json!({"text": script}), script.trim_end())
    }
}
