//! `qport pull-session`

use std::collections::HashSet;

use qport::changes::{ApplyOptions, FilePlan};
use qport::remote::Remote;
use qport::{Error, SessionId, Store};
use serde::Serialize;

use crate::cli::failure::{Failure, Kind, Outcome};
use crate::cli::remote::{self, Report};
use crate::cli::render::files_preview;
use crate::cli::settings::Global;
use crate::cli::{answers, runtime, terminal, wording};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// An ID, a unique prefix, a title or `latest`
    #[arg(required_unless_present = "all")]
    id: Option<String>,
    /// Pull every session of this project that is not in the trash here
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// Also merge what its calls have changed elsewhere into this checkout
    #[arg(long, conflicts_with = "all")]
    files: bool,
    /// Include the changes that were made here, or were brought before
    #[arg(long, requires = "files")]
    again: bool,
    /// Write both versions of lines in conflict, between markers as git does
    #[arg(long, requires = "files")]
    markers: bool,
    /// Change the files without asking; off a terminal, leaving this out only previews
    #[arg(long, short, requires = "files")]
    yes: bool,
}

#[derive(Serialize)]
struct Pulled<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<serde_json::Value>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let remote = remote::connect(global)?;
        let store = global.store()?;
        let report = runtime::block_on(async {
            let ids = self.chosen(&remote, &store).await?;
            Report::gather(&remote, &ids, self.all, async |id| remote.pull(id).await).await
        })??;
        let exit = report.show(global)?;
        let mut request = ApplyOptions::default();
        request.again = self.again;
        request.markers = self.markers;
        let files = match report.sessions.first() {
            Some(pulled) if self.files => {
                Some(self.bring(global.history()?.plan_files(&pulled.session_id, request)?, global)?)
            }
            Some(pulled)
                if !self.all
                    && !global.json
                    && global.history()?.plan_files(&pulled.session_id, request).is_ok_and(|plan| !is_empty(&plan)) =>
            {
                terminal::hint("--files brings the files that it has changed");
                None
            }
            _ => None,
        };
        if global.json {
            terminal::print_json(&Pulled { report: &report, files })?;
        }
        Ok(exit)
    }

    async fn chosen(&self, remote: &Remote, store: &Store) -> qport::Result<Vec<SessionId>> {
        if let Some(query) = &self.id {
            return remote.resolve(query).await.map(|id| vec![id]);
        }
        let trashed: HashSet<_> = store.list_trash()?.into_iter().map(|session| session.session_id).collect();
        let own = remote.list().await?.into_iter().filter(|session| session.is_of_this_project);
        Ok(own.map(|session| session.summary.session_id).filter(|id| !trashed.contains(id)).collect())
    }

    /// Returns the plan for `--json`.
    fn bring(&self, plan: FilePlan, global: &Global) -> Result<serde_json::Value, Failure> {
        let say = |text: &str| if global.json { Ok(()) } else { terminal::print(text) };
        if let Some(first) = plan.missing_turns.first() {
            let turns = wording::counted(plan.missing_turns.len(), "turn");
            terminal::warn(&format!(
                "the files of {turns}, from turn {first} on, are not on the remote; set remote_files where they ran, and push again"
            ));
        }
        let is_empty = is_empty(&plan);
        say(&files_preview(&plan))?;
        let is_applied = self.yes
            || (!is_empty && !global.json && plan.conflicts.is_empty() && answers::confirm("Change these files?"));
        let has_conflicts = !plan.conflicts.is_empty();
        let mut json = serde_json::json!(plan);
        json["applied"] = is_applied.into();
        if is_applied {
            crate::cli::signals::held_back(|| plan.apply())?.map_err(|error| match error {
                Error::Conflict { .. } => Failure::new(Kind::Conflict, error.to_string(), CONFLICT_HINT),
                other => other.into(),
            })?;
        }
        match (is_empty, is_applied) {
            (true, _) => {}
            (false, true) => say("Done.")?,
            (false, false) if !has_conflicts => say("No file was changed. Pass --yes to bring them.")?,
            (false, false) => say(&format!("There are conflicts, and {CONFLICT_HINT}."))?,
        }
        Ok(json)
    }
}

fn is_empty(plan: &FilePlan) -> bool {
    plan.written.is_empty() && plan.removed.is_empty() && plan.conflicts.is_empty()
}

const CONFLICT_HINT: &str =
    "no file was changed; pass --markers and resolve them as after a merge, or move those files away";
