//! `qport load-session`

use qport::{Inspection, SessionId, SessionStatus, Store};

use crate::cli::failure::{Exit, Failure, Kind, Outcome};
use crate::cli::screen::{Console, pick_session};
use crate::cli::settings::Global;
use crate::cli::{terminal, turn};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// An ID, a unique prefix, a title or `latest`; without one, pick from a list
    id: Option<String>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let store = global.store()?;
        let id = self.id.map_or_else(|| pick(&store, global), |query| Ok(store.resolve(&query)?))?;
        let inspection = global.history()?.inspect(&id)?;
        inspection.warnings.iter().for_each(|warning| terminal::warn(warning));
        store.hand_over(&id)?;
        if global.json { terminal::print_json(&inspection) } else { describe(inspection) }?;
        Ok(Exit::Done)
    }
}

pub(super) fn pick(store: &Store, global: &Global) -> Result<SessionId, Failure> {
    let sessions = store.list()?;
    if global.json || !terminal::can_ask() || sessions.is_empty() {
        return Err(Failure::usage("name a session; `qport list-sessions` shows them"));
    }
    let history = global.history()?;
    let picked =
        turn::block_on(async { Ok::<_, Failure>(pick_session(&mut Console::open()?, &sessions, &history).await) })??;
    picked.ok_or_else(|| Failure::new(Kind::Interrupted, "no session was picked", "nothing has changed"))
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
