//! Keeps track of the files that a session has read and written.

use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;

use super::turn::Turn;
use crate::Result;
use crate::session::{Digest, FileMark};
use crate::store::Change;
use crate::tools::Touch;
use crate::workspace::digest_of_file;

/// The size and time of each file that the session knows, or `None` for one that is gone.
pub(super) type Stamps = HashMap<String, Option<(u64, SystemTime)>>;

impl Turn<'_> {
    pub(super) fn mark_of(&self, path: &Path) -> Option<&FileMark> {
        self.session().head.workspace_context.files.get(&self.engine.workspace.name_of(path))
    }

    pub(super) fn mark(&mut self, touch: Touch) -> Result<()> {
        let (Touch::Read(path, _) | Touch::Written(path, _) | Touch::WrittenUnseen(path, _)) = &touch;
        let (name, earlier) = (self.engine.workspace.name_of(path), self.mark_of(path));
        let (seen, left, written) = match touch {
            // The store changes with every turn; that is no news.
            Touch::Read(path, _) if path.starts_with(self.engine.store.directory()) => return Ok(()),
            Touch::Read(_, digest) => (digest.clone(), Some(digest), earlier.is_some_and(|mark| mark.written)),
            Touch::Written(_, digest) => (digest.clone(), Some(digest), true),
            Touch::WrittenUnseen(_, left) => {
                (earlier.map_or_else(|| Digest::of(b""), |mark| mark.seen.clone()), left, true)
            }
        };
        let message = self.session().head.metadata.message_count + 1;
        self.engine.writer.record(Change::File { name, mark: FileMark { seen, left, written, message } })
    }

    pub(super) fn file_stamps(&self) -> Stamps {
        let stamp = |name: &String| {
            let metadata = self.engine.workspace.root().join(name).metadata().ok()?;
            Some((metadata.len(), metadata.modified().ok()?))
        };
        self.session().head.workspace_context.files.keys().map(|name| (name.clone(), stamp(name))).collect()
    }

    /// Takes what a command changed as the session's own doing, so that it is not reported as drift.
    pub(super) fn absorb_effects(&mut self, before: &Stamps) -> Result<()> {
        self.engine.writer.restore_if_deleted()?;
        for (name, _) in self.file_stamps().into_iter().filter(|(name, after)| before.get(name) != Some(after)) {
            let (mark, left) = (
                &self.session().head.workspace_context.files[&name],
                digest_of_file(&self.engine.workspace.root().join(&name)),
            );
            if left != mark.left {
                let mark = FileMark { left, written: true, ..mark.clone() };
                self.engine.writer.record(Change::File { name, mark })?;
            }
        }
        self.engine.record_checkout()
    }
}
