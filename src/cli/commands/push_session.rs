//! `qport push-session`

use qport::history::SessionStatus;

use crate::cli::failure::Outcome;
use crate::cli::remote::{self, Report};
use crate::cli::settings::Global;
use crate::cli::{runtime, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// An ID, a unique prefix, a title or `latest`
    #[arg(required_unless_present = "all")]
    id: Option<String>,
    /// Push every session that is not running
    #[arg(long, conflicts_with = "id")]
    all: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let remote = remote::connect(global)?;
        let store = global.store()?;
        let ids = match &self.id {
            Some(query) => vec![store.resolve(query)?],
            None => {
                let (running, idle): (Vec<_>, Vec<_>) =
                    store.list()?.into_iter().partition(|session| session.status == SessionStatus::Running);
                for session in &running {
                    terminal::note(&format!("{} is left out, since it is running", session.session_id))
                }
                idle.into_iter().map(|session| session.session_id).collect()
            }
        };
        let report = runtime::block_on(async {
            // A remote that does not answer then fails once, rather than for each session.
            if self.all {
                remote.list().await?;
            }
            Report::gather(&remote, &ids, self.all, async |id| remote.push(id).await).await
        })??;
        if global.json {
            terminal::print_json(&report)?;
        }
        report.show(global)
    }
}
