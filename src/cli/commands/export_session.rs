//! `qport export-session`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use qport::history::ExportFormat;
use serde_json::json;

use crate::cli::export::save;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::settings::{Global, SessionArg};
use crate::cli::terminal;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// What to write
    #[arg(long, value_enum, default_value = "md", ignore_case = true)]
    format: Format,
    /// Write to this file, not to standard output; for claude, a folder works too
    #[arg(long, short, value_name = "PATH", required_if_eq("format", "claude"))]
    output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long, requires = "output")]
    force: bool,
    /// Keep secrets and the contents of ignored files
    #[arg(long)]
    no_redact: bool,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Markdown
    #[value(alias = "markdown")]
    Md,
    /// One self-contained page
    Html,
    /// Everything, for import-session
    Json,
    /// A transcript that `claude --resume` continues
    Claude,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let id = self.session.resolve(global)?;
        let mut config = global.config();
        config.redact = !self.no_redact;
        let history = config.history()?;
        let format = match self.format {
            Format::Md => ExportFormat::Markdown,
            Format::Html => ExportFormat::Html,
            Format::Json => ExportFormat::Json,
            Format::Claude => {
                let path = history.export_to_claude(&id, &self.output.unwrap_or_default())?.display().to_string();
                let command = format!("claude --resume {}", shlex::try_quote(&path).unwrap_or_default());
                return global.report(&json!({"session_id": id, "path": path, "command": command}), &command);
            }
        };
        let text = history.export(&id, format)?;
        match self.output.map(|path| config.working_dir.join(path)) {
            Some(path) => {
                save(&path, &text, self.force)
                    .map_err(|error| Failure::usage(format!("cannot write {}: {error}", path.display())))?;
                global.report(
                    &json!({"session_id": id, "path": path.display().to_string()}),
                    &format!("Wrote {}", path.display()),
                )
            }
            None if global.json && format != ExportFormat::Json => {
                global.report(&json!({"session_id": id, "text": text}), "")
            }
            None => Ok(terminal::write(&if io::stdout().is_terminal() { terminal::inert(&text) } else { text })
                .map(|()| Exit::Done)?),
        }
    }
}
