//! `qport export-session`

use std::path::PathBuf;

use serde_json::json;

use crate::cli::failure::Exit;
use crate::cli::settings::Global;
use crate::cli::{Outcome, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// An ID, a unique prefix, a title or `latest`
    id: String,
    /// What to write
    #[arg(long, value_enum, ignore_case = true)]
    format: Format,
    /// Write to this file, or into this folder
    #[arg(long, short, value_name = "PATH")]
    output: PathBuf,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A transcript that `claude --resume` continues
    Claude,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let Format::Claude = self.format;
        let id = global.store()?.resolve(&self.id)?;
        let path = global.config().history()?.export_to_claude(&id, &self.output)?.display().to_string();
        let command = format!("claude --resume {}", shlex::try_quote(&path).unwrap_or_default());

        if global.json {
            terminal::print_json(&json!({"session_id": id, "path": path, "command": command}))?;
        } else {
            terminal::print(&command)?;
        }
        Ok(Exit::Done)
    }
}
