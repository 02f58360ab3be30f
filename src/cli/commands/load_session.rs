//! `qport load-session`

use qport::{Inspection, QueryEnginePort, SessionStatus};

use crate::cli::failure::Exit;
use crate::cli::settings::Global;
use crate::cli::{Outcome, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// An ID, a unique prefix, a title or `latest`
    id: String,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let store = global.store()?;
        let id = store.resolve(&self.id)?;
        let inspection = QueryEnginePort::inspect(&global.config(), &id)?;
        inspection.warnings.iter().for_each(|warning| terminal::warn(warning));
        store.hand_over(&id)?;
        if global.json { terminal::print_json(&inspection) } else { describe(inspection) }?;
        Ok(Exit::Done)
    }
}

fn describe(Inspection { summary, drift, .. }: Inspection) -> std::io::Result<()> {
    terminal::print_fields(&[
        ("Session-ID", summary.session_id.to_string()),
        ("Title", summary.title),
        ("Messages", summary.message_count.to_string()),
        ("Created", terminal::local_time(summary.created_at)),
        ("Updated", terminal::local_time(summary.updated_at)),
    ])?;
    terminal::print(&match drift {
        Some(drift) => format!("Changed since:\n  {}", drift.to_string().replace('\n', "\n  ")),
        None => "Changed since: nothing".to_owned(),
    })?;
    terminal::print(match summary.status {
        SessionStatus::Running => {
            "A turn is running. Ready after it: `qport send --wait PROMPT` continues this session."
        }
        SessionStatus::Interrupted => {
            "Ready. Its last turn was interrupted; the next `qport bootstrap` or `qport send` continues it."
        }
        _ => "Ready. The next `qport bootstrap` or `qport send` continues this session.",
    })
}
