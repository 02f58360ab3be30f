//! `qport man`

use std::path::PathBuf;

use serde_json::json;

use crate::cli::failure::Failure;
use crate::cli::settings::Global;
use crate::cli::{Outcome, documented_commands, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// Write a page for each command into this folder; without one, print the main page
    #[arg(value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let Some(folder) = self.output.map(|folder| global.config().working_dir.join(folder)) else {
            let mut page = Vec::new();
            clap_mangen::Man::new(documented_commands()).render(&mut page)?;
            let page = qport::internal::decode(&page);
            return terminal::report(global, &json!({"text": page}), page.trim_end());
        };
        let path = folder.display().to_string();
        std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(documented_commands(), &folder))
            .map_err(|error| Failure::usage(format!("cannot write to {path}: {error}; name another folder")))?;
        terminal::report(global, &json!({"path": path}), &format!("Wrote the pages to {path}."))
    }
}
