//! What is stored about the work tree, apart from the contents of files.
//!
//! Records are encoded by position, so the order of these fields and variants is part of the stored format.

use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::object_id::ObjectId;
use crate::session::SessionId;

/// A larger file is known by its name only.
pub(crate) const MAX_FILE_BYTES: u64 = 8 << 20;
/// A deeper folder is known by its name only.
pub(super) const MAX_DEPTH: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Record {
    /// A folder's entries, in the order of their names.
    Folder(Vec<(OsString, Entry)>),
    /// The whole work tree before a call that may change anything.
    TreeBefore {
        origin: Origin,
        root: ObjectId,
    },
    /// The paths that a call is about to write.
    PathsBefore {
        origin: Origin,
        entries: Vec<(OsString, Option<Entry>)>,
    },
    Changes(ChangeSet),
}

/// What has a name in a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub kind: EntryKind,
    pub permissions: u16,
    /// A file's content, a link's target, or a folder's record. For what is skipped, it only shows a change.
    pub id: ObjectId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum EntryKind {
    File,
    Link,
    Folder,
    /// It is known to be there, but no copy is kept.
    Skipped(Skip),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Skip {
    IgnoredFile,
    IgnoredFolder,
    TooLarge,
    /// A pipe, a socket or a device.
    Special,
    Unreadable,
}

/// What one call, or one rewind, changed. A folder comes before what is in it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ChangeSet {
    pub origin: Origin,
    pub changes: Vec<Change>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    /// From the root of the work tree.
    pub name: OsString,
    /// `None` where nothing had the name. The ID of a folder is zero here, since its entries have their own changes.
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    /// Why it may not be the call's own doing.
    pub uncertainty: Option<Uncertainty>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Uncertainty {
    /// The end of the call was not seen, so the change may have been made later.
    Unfinished,
    /// It came with commits that the call merged, pulled or checked out.
    Commit,
    /// The session with this ID had a call running at the same time.
    OtherSession(SessionId),
    /// The file may have been there before the call, under a name that has no copy.
    MovedIn,
    /// The call ran long enough for a person to save the file, and does not name it.
    Unnamed,
    /// A background job was running, and no call names the file.
    Job,
    /// It was made in a work tree that has been removed. This is found at a rewind, and never stored.
    RemovedTree,
    /// It may have been made before the call ran, while Claude Code asked for permission.
    Dialog,
}

/// The checkout in which something was recorded.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub root: OsString,
    /// The root's inode, which a move keeps.
    pub inode: u64,
    pub commit: Option<String>,
}

impl Entry {
    pub(super) fn skipped(skip: Skip) -> Self {
        Self { kind: EntryKind::Skipped(skip), permissions: 0, id: ObjectId::default() }
    }

    pub(super) fn folder(permissions: u16) -> Self {
        Self { kind: EntryKind::Folder, permissions, id: ObjectId::default() }
    }

    pub(crate) fn is_folder(self) -> bool {
        self.kind == EntryKind::Folder
    }

    /// Whether its ID names a content.
    pub(crate) fn has_content(self) -> bool {
        matches!(self.kind, EntryKind::File | EntryKind::Link)
    }

    pub(super) fn skip(self) -> Option<Skip> {
        if let EntryKind::Skipped(skip) = self.kind { Some(skip) } else { None }
    }
}

impl Change {
    pub(crate) fn path(&self) -> &Path {
        Path::new(&self.name)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry> + use<> {
        self.before.into_iter().chain(self.after)
    }

    /// Why one of its sides has no copy, if so.
    pub(crate) fn skip(&self) -> Option<Skip> {
        self.entries().find_map(Entry::skip)
    }

    /// Whether it changes a file or a link, and both sides were kept.
    pub(crate) fn has_contents(&self) -> bool {
        self.skip().is_none() && self.entries().any(Entry::has_content)
    }

    /// Whether it [has contents](Self::has_contents), and is known to be the call's own doing.
    pub(crate) fn is_own_edit(&self) -> bool {
        self.uncertainty.is_none() && self.has_contents()
    }

    /// Whether it takes away a file or a link, and puts neither in its place.
    pub(crate) fn is_removal(&self) -> bool {
        self.before.is_some_and(Entry::has_content) && !self.after.is_some_and(Entry::has_content)
    }
}

impl Record {
    /// The objects that it needs.
    pub(super) fn references(&self) -> Vec<ObjectId> {
        let kept = |entry: Entry| entry.skip().is_none().then_some(entry.id);
        match self {
            Self::Folder(entries) => entries.iter().filter_map(|(_, entry)| kept(*entry)).collect(),
            Self::TreeBefore { root, .. } => vec![*root],
            Self::PathsBefore { entries, .. } => entries.iter().filter_map(|(_, entry)| kept((*entry)?)).collect(),
            Self::Changes(set) => set.changes.iter().flat_map(Change::entries).filter_map(kept).collect(),
        }
    }
}
