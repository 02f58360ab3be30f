//! Lists a remote's sessions from their summaries. Only those that have changed since the last listing are fetched.

use std::collections::HashMap;
use std::io;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::project::Project;
use super::segment::unpack;
use super::storage::{RemoteFile, Storage};
use crate::record::store::{SessionStatus, SessionSummary, Store};
use crate::session::{Head, SessionId};
use crate::system::blocking::unblock;
use crate::workspace::Workspace;

const MAX_SUMMARY_BYTES: u64 = 64 << 10;
const AT_ONCE: usize = 32;

/// A session on a remote. One whose turn is still running elsewhere has the status of an interrupted one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RemoteSession {
    /// Its title, times and size, as of its last push.
    #[serde(flatten)]
    pub summary: SessionSummary,
    /// The user and the machine of that push, in their own words.
    pub written_by: String,
    /// The name of the project's folder there.
    pub project: String,
    /// Whether that is the project of this workspace.
    #[serde(skip)]
    pub is_of_this_project: bool,
    #[serde(skip)]
    pub(super) started_by: Option<SessionId>,
}

/// The file that each push replaces. It only informs: the segments alone say what a session is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Summary {
    pub session: SessionSummary,
    pub written_by: String,
    pub project: Project,
    /// For a subagent, its parent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_by: Option<SessionId>,
}

impl Summary {
    fn unreadable(id: SessionId) -> Self {
        let mut session = SessionSummary::of(&Head::new(id, jiff::Timestamp::UNIX_EPOCH), false);
        session.status = SessionStatus::Damaged;
        Self { session, written_by: String::new(), project: Project::default(), started_by: None }
    }
}

/// Each session's summary, after the tag that it had.
type Cache = HashMap<SessionId, (String, Summary)>;

/// Newest first.
pub(super) async fn list(
    storage: &dyn Storage,
    workspace: Workspace,
    store: Store,
    cache_name: String,
) -> io::Result<Vec<RemoteSession>> {
    let files = storage.summaries().await?;
    let reader = store.clone();
    let name = cache_name.clone();
    let mut cached: Cache = unblock(move || reader.read_cached(&name)).await.unwrap_or_default();
    let mut current = Cache::new();
    let mut reads = Vec::new();
    for (id, file) in files.into_iter().filter_map(|file| Some((file.name().parse::<SessionId>().ok()?, file))) {
        match cached.remove(&id).filter(|(tag, _)| *tag == file.tag) {
            Some(known) => drop(current.insert(id, known)),
            None => reads.push(read(storage, id, file)),
        }
    }
    let has_changed = !reads.is_empty() || !cached.is_empty();
    current.extend(stream::iter(reads).buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await?.into_iter().flatten());

    Ok(unblock(move || {
        if has_changed {
            store.write_cached(&cache_name, &current);
        }
        let own = Project::of(&workspace, &store);
        let mut verdicts = HashMap::new();
        let describe = |(_, Summary { session, written_by, project, started_by })| RemoteSession {
            started_by,
            summary: session,
            written_by,
            project: project.name.clone(),
            is_of_this_project: *verdicts
                .entry(project)
                .or_insert_with_key(|project| own.includes(project, &workspace)),
        };
        let mut sessions: Vec<_> = current.into_values().map(describe).collect();
        sessions.sort_by_key(|session| std::cmp::Reverse(session.summary.updated_at));
        sessions
    })
    .await)
}

/// `None` if it was removed meanwhile.
async fn read(
    storage: &dyn Storage,
    id: SessionId,
    file: RemoteFile,
) -> io::Result<Option<(SessionId, (String, Summary))>> {
    let bytes = match if file.size <= MAX_SUMMARY_BYTES { storage.read(&file).await } else { Ok(Vec::new()) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Vec::new(),
        read => read?,
    };
    let summary = unpack::<Summary>(&bytes, MAX_SUMMARY_BYTES).ok().map(|(_, summary)| summary);
    let summary =
        summary.filter(|summary| summary.session.session_id == id).unwrap_or_else(|| Summary::unreadable(id.clone()));
    Ok(Some((id, (file.tag, summary))))
}
