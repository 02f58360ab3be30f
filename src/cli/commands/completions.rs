//! `qport completions`

use clap_complete::Shell;
use serde_json::json;

use crate::cli::failure::Outcome;
use crate::cli::settings::Global;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The shell to write the script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Args {
    pub(super) fn run(self, mut commands: clap::Command, global: &Global) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut commands, "qport", &mut script);
        let script = qport::io::decode(&script);
        global.report(&json!({"text": script}), script.trim_end())
    }
}
