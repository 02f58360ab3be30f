//! Keeps track of the files that a session has read and written, so that it can tell its own changes from drift.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::Result;
use crate::engine::recorder::Recorder;
use crate::policy::permission::Access;
use crate::record::store::{Change, Store, Writer};
use crate::session::{Digest, FileMark, Session};
use crate::system::blocking::unblock;
use crate::tools::Touch;
use crate::workspace::{Workspace, digest_of_file};

/// Each file that the session knows, with its size and time, or `None` if it is gone.
pub(super) type Stamps = HashMap<String, Option<(u64, SystemTime)>>;

pub(super) struct FileTracker {
    workspace: Workspace,
    /// The folder of session files, and the one with their logs.
    store: [PathBuf; 2],
}

impl FileTracker {
    pub(super) fn new(workspace: &Workspace, store: &Store) -> Self {
        Self { workspace: workspace.clone(), store: [store.directory().to_owned(), store.vault()] }
    }

    /// The content that the model last saw of the file that a call would write.
    pub(super) fn seen_before(&self, session: &Session, access: &Access) -> Option<Digest> {
        let Access::Write(path) = access else { return None };
        let name = self.workspace.name_of(&self.workspace.resolve(path));
        session.head.workspace_context.files.get(&name).map(|mark| mark.seen.clone())
    }

    /// Records a file that the call whose result comes next has read or written.
    pub(super) fn mark(&self, recorder: &mut Recorder<'_>, touch: Touch) -> Result<()> {
        let (Touch::Read(path, _) | Touch::Written(path, _) | Touch::WrittenUnseen(path, _)) = &touch;
        let name = self.workspace.name_of(path);
        let earlier = recorder.session().head.workspace_context.files.get(&name).cloned();
        let (seen, left, written) = match touch {
            // The store changes with every turn, which must not be reported as drift.
            Touch::Read(path, _) if self.store.iter().any(|folder| path.starts_with(folder)) => return Ok(()),
            Touch::Read(_, digest) => (digest.clone(), Some(digest), earlier.is_some_and(|mark| mark.written)),
            Touch::Written(_, digest) => (digest.clone(), Some(digest), true),
            Touch::WrittenUnseen(_, left) => (earlier.map_or_else(|| Digest::of(b""), |mark| mark.seen), left, true),
        };
        let message = recorder.session().head.metadata.message_count + 1;
        recorder.record(Change::File { name, mark: FileMark { seen, left, written, message } })
    }

    pub(super) async fn stamps(&self, recorder: &mut Recorder<'_>) -> Stamps {
        let names: Vec<_> = recorder.session().head.workspace_context.files.keys().cloned().collect();
        if names.is_empty() {
            return Stamps::new();
        }
        let root = self.workspace.root().to_owned();
        unblock(move || names.into_iter().map(|name| (name.clone(), stamp(&root.join(name)))).collect()).await
    }

    /// Takes what changed during a call as the session's own doing, so that it is not reported as drift.
    /// Commands, and hooks that format a file after an edit, change files without saying which.
    pub(super) async fn absorb_changes(&self, recorder: &mut Recorder<'_>, before: Stamps) -> Result<()> {
        let workspace = self.workspace.clone();
        recorder.with_writer(move |writer| absorb(writer, &workspace, &before)).await
    }
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

fn absorb(writer: &mut Writer, workspace: &Workspace, before: &Stamps) -> Result<()> {
    writer.keep_in_place()?;
    let mut changes = Vec::new();
    for (name, mark) in &writer.session().head.workspace_context.files {
        let path = workspace.root().join(name);
        if before.get(name) != Some(&stamp(&path))
            && let left = digest_of_file(&path)
            && left != mark.left
        {
            changes.push(Change::File { name: name.clone(), mark: FileMark { left, written: true, ..mark.clone() } });
        }
    }
    changes.extend(workspace.new_checkout(&writer.session().head.workspace_context.checkout).map(Change::Checkout));
    changes.into_iter().try_for_each(|change| writer.record(change))
}
