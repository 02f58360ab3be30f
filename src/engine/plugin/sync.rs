//! The work that a hook leaves to a process of its own: folding the journal, tidying snapshots, and pushing.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::missed;
use super::project::Project;
use crate::config::Config;
use crate::engine::remote_sync::remote_for_turns;
use crate::record::recording::{Unpushed, needs_fold};
use crate::record::remote::{Push, Remote, Transfer};
use crate::record::store::{Journal, Mark, Store};
use crate::session::SessionId;
use crate::system::blocking::unblock;
use crate::{Error, Result};

/// The pauses before another try, in milliseconds. A command of the user's may have the session open.
const PAUSES: [u64; 5] = [100, 300, 600, 1000, 3000];
const NOTICE: &str = "plugin-notice.json";

/// What the last sync has to say. The next hook that can show it does so, once.
#[derive(Serialize, Deserialize)]
struct Notice {
    text: String,
    is_told: bool,
}

pub(super) fn take_notice(store: &Store) -> Option<String> {
    let notice = store.read_cached::<Notice>(NOTICE).filter(|notice| !notice.is_told)?;
    let text = format!("qport: {}", notice.text);
    store.write_cached(NOTICE, &Notice { is_told: true, ..notice });
    Some(text)
}

fn leave_notice(store: &Store, text: String) {
    let is_told = store.read_cached::<Notice>(NOTICE).is_some_and(|last| last.is_told && last.text == text);
    store.write_cached(NOTICE, &Notice { text, is_told });
}

/// Takes the session that Claude Code calls `session` into the store, and pushes it. With `sweeps`, it does the same
/// for the sessions whose process was killed, or whose hooks failed. Returns the store.
///
/// What goes wrong with a session is not an error: it is kept for the next hook to show, and tried again later.
pub async fn sync(config: &Config, session: &str, sweeps: bool) -> Result<Store> {
    let id = session.parse()?;
    let given = config.clone();
    let project = Arc::new(unblock(move || Project::open(&given, &given.working_dir)).await?);
    let own = project.store.journal(id);
    sync_journal(&project, &own, sweeps).await;
    if sweeps {
        let given = config.clone();
        let store = project.store.clone();
        let journals = unblock(move || {
            missed::take_in(&given);
            store.journals()
        });
        for other in journals.await.iter().filter(|other| other.claude_id != own.claude_id) {
            sync_journal(&project, other, false).await;
        }
    }
    Ok(project.store.clone())
}

async fn sync_journal(project: &Arc<Project>, journal: &Journal, insists: bool) {
    let shared = Arc::clone(project);
    let own = journal.clone();
    let folding = unblock(move || {
        let lock = own.queue_for_sync(insists)?;
        // The next hook reads every pack, so they are merged first.
        let tidied = tidy(&shared.store);
        ControlFlow::Continue((lock, fold_when_free(&shared, &own).and(tidied)))
    });
    let ControlFlow::Continue((_lock, folded)) = folding.await else { return };
    if let Err(error) = folded {
        leave_notice(&project.store, format!("{error}. Nothing is lost: the session will be stored later."));
    }
    if let Err(error) = push(project, journal).await {
        leave_notice(&project.store, format!("the session is safe here, but not on the remote yet. {error}"));
    }
}

fn fold_when_free(project: &Project, journal: &Journal) -> Result<()> {
    for pause in PAUSES {
        match needs_fold(journal).then(|| project.fold(journal)) {
            Some(Err(Error::Busy { .. })) => std::thread::sleep(Duration::from_millis(pause)),
            folded => return folded.unwrap_or(Ok(())),
        }
    }
    Ok(())
}

fn tidy(store: &Store) -> Result<()> {
    if !store.has_snapshots() {
        return Ok(());
    }
    let never = CancellationToken::new();
    store.merge_snapshots(&never).and_then(|()| store.prune_snapshots(&never))
}

async fn push(project: &Project, journal: &Journal) -> Result<()> {
    let Project { config, store, .. } = project;
    let Some(unpushed) = journal.mark::<Unpushed>(Mark::Unpushed) else { return Ok(()) };
    if let Some(remote) = remote_for_turns(config, store)? {
        let own = journal.session_id();
        // As in a turn of qport's, a subagent travels only where it could be cut off with the machine.
        let ids = unpushed.keys().filter(|id| store.has(id) && (**id == own || config.push == Push::Call));
        for id in ids {
            let Some(transfer) = push_when_free(&remote, id).await? else { return Ok(()) };
            match transfer.fork.filter(|_| *id == own) {
                Some(fork) => {
                    journal.lead_to(&fork)?;
                    leave_notice(
                        store,
                        format!("{id} has gone on elsewhere too, so this machine continues as its fork {fork}"),
                    );
                }
                None if store.read_cached::<Notice>(NOTICE).is_some_and(|notice| notice.is_told) => {
                    store.take_cached::<Notice>(NOTICE);
                }
                None => {}
            }
        }
    }
    // Another fold may have added to it meanwhile.
    if journal.mark::<Unpushed>(Mark::Unpushed) == Some(unpushed) {
        journal.clear_mark(Mark::Unpushed)?;
        journal.remove_if_empty();
    }
    Ok(())
}

/// `None` if another process keeps the session open. A turn of qport's pushes it by itself.
async fn push_when_free(remote: &Remote, id: &SessionId) -> Result<Option<Transfer>> {
    for pause in PAUSES {
        match remote.push(id).await {
            Err(Error::Busy { .. }) => tokio::time::sleep(Duration::from_millis(pause)).await,
            pushed => return pushed.map(Some),
        }
    }
    Ok(None)
}
