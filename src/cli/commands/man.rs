//! `qport man`

use std::path::PathBuf;

use serde_json::json;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::settings::Global;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// Write a page for each command into this folder; without one, print the main page
    #[arg(value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self, commands: clap::Command, global: &Global) -> Outcome {
        let Some(folder) = self.output.map(|folder| global.config().working_dir.join(folder)) else {
            let mut page = Vec::new();
            clap_mangen::Man::new(commands).render(&mut page)?;
            let page = qport::io::decode(&page);
            return global.report(&json!({"text": page}), page.trim_end());
        };
        let path = folder.display().to_string();
        std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(commands, &folder))
            .map_err(|error| Failure::usage(format!("cannot write to {path}: {error}; name another folder")))?;
        global.report(&json!({"path": path}), &format!("Wrote the pages to {path}."))
    }
}
