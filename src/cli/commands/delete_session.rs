//! `qport delete-session`

use qport::{Error, SessionId, Store};
use serde_json::json;

use crate::cli::failure::{Failure, Kind, Outcome};
use crate::cli::projects::Project;
use crate::cli::settings::{Global, SessionArg};
use crate::cli::{remote, runtime, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Remove it for good, with its subagents, logs and snapshots, also if it is in the trash already
    #[arg(long)]
    purge: bool,
    /// Remove it from the remote instead, and leave it here
    #[arg(long, requires = "purge")]
    remote: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let store = global.store()?;
        let (id, text) = if self.remote {
            let remote = remote::connect(global)?;
            let id = runtime::block_on(async {
                let id = remote.resolve(&self.session.query).await?;
                remote.purge(&id).await.map(|()| id)
            })??;
            (id.clone(), format!("Removed {id} from {} for good. Machines that have it keep it.", remote.address()))
        } else if self.purge {
            let id = resolve_anywhere(&store, &self.session.query)?;
            let remotes = store.remotes_of(&id);
            store.purge(&id)?;
            for project in Project::others(&store).filter(|project| project.store.has(&id)) {
                terminal::warn(&format!("the store of {} has a copy of its own", project.name));
            }
            let Some(remotes) = remote::listed(&remotes) else {
                return global.report(&json!({"session_id": id, "purged": true}), &format!("Removed {id} for good."));
            };
            terminal::warn(&format!(
                "a copy stays on {remotes}; `qport delete-session {id} --purge --remote` removes that"
            ));
            (id.clone(), format!("Removed {id} from this machine."))
        } else {
            let id = store.resolve(&self.session.query)?;
            store.delete(&id)?;
            (id.clone(), format!("Moved {id} to the trash. `qport restore-session {id}` brings it back."))
        };
        global.report(&json!({"session_id": id, "purged": self.purge}), &text)
    }
}

/// Looks in the store and the trash together, so that a purge never hits one session when another was meant.
pub(super) fn resolve_anywhere(store: &Store, query: &str) -> Result<SessionId, Failure> {
    match (store.resolve(query), store.resolve_in_trash(query)) {
        (Ok(live), Ok(trashed)) if live != trashed => Err(Failure::new(
            Kind::AmbiguousSession,
            format!("{query:?} matches several sessions: {live}, {trashed}"),
            "name one of them by its ID",
        )),
        (found, Err(Error::NoSuchSession { .. })) | (Err(Error::NoSuchSession { .. }), found) => Ok(found?),
        (live, trashed) => Ok(live.and(trashed)?),
    }
}
