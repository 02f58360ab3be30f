//! Keeps track of the files that a session has read and written.

use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;

use super::turn::Turn;
use crate::Result;
use crate::session::{Digest, FileMark, Session};
use crate::store::Change;
use crate::tools::Touch;
use crate::workspace::digest_of_file;

/// The size and time of each file that the session knows, or `None` for one that is gone.
pub(super) type Stamps = HashMap<String, Option<(u64, SystemTime)>>;

impl Turn<'_> {
    pub(super) fn mark_of(&self, path: &Path) -> Option<&FileMark> {
        self.session().head.workspace_context.files.get(&self.engine.workspace.name_of(path))
    }

    pub(super) fn mark(&mut self, Touch { path, digest, is_written }: Touch) -> Result<()> {
        // The store changes with every turn; that is no news.
        if path.starts_with(self.engine.writer.store().directory()) && !is_written {
            return Ok(());
        }
        let written = is_written || self.mark_of(&path).is_some_and(|mark| mark.written);
        let message = self.session().head.metadata.message_count + 1;
        let mark = FileMark { seen: digest.clone(), left: Some(digest), written, message };
        self.engine.writer.record(Change::File { name: self.engine.workspace.name_of(&path), mark })
    }

    /// Takes the files that a subagent wrote as this session's own work. The model has not seen them.
    pub(super) fn adopt_written_files(&mut self, child: &Session) -> Result<()> {
        for (name, mark) in child.head.workspace_context.files.iter().filter(|(_, mark)| mark.written) {
            let Session { head, .. } = self.session();
            let seen = head.workspace_context.files.get(name).map_or_else(|| Digest::of(b""), |own| own.seen.clone());
            let mark = FileMark { seen, message: head.metadata.message_count + 1, ..mark.clone() };
            self.engine.writer.record(Change::File { name: name.clone(), mark })?;
        }
        Ok(())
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
