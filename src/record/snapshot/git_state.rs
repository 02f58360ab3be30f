//! What snapshots need to know of the user's repository.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::object_id::ObjectId;
use crate::system::disk::{self, Stamp};
use crate::workspace::Workspace;
use crate::{Error, Result};

/// Git's index. It is read when it is first asked, which most scans never do.
pub(super) struct GitIndex<'a> {
    workspace: &'a Workspace,
    pub stamp: Option<Stamp>,
    /// Each tracked file, with its content if git's copy can be read.
    files: OnceLock<BTreeMap<Vec<u8>, Option<git2::Oid>>>,
}

impl<'a> GitIndex<'a> {
    pub(super) fn of(workspace: &'a Workspace) -> Self {
        let stamp = workspace.git_dir().and_then(|folder| Stamp::at(&folder.join("index")));
        Self { workspace, stamp, files: OnceLock::new() }
    }

    fn files(&self) -> &BTreeMap<Vec<u8>, Option<git2::Oid>> {
        self.files.get_or_init(|| self.workspace.indexed_files().into_iter().collect())
    }

    pub(super) fn was_read(&self) -> bool {
        self.files.get().is_some()
    }

    fn name_of<'p>(&self, full: &'p Path) -> &'p [u8] {
        full.strip_prefix(self.workspace.root()).unwrap_or(full).as_os_str().as_bytes()
    }

    /// Whether git tracks this file, or one in this folder.
    pub(super) fn tracks(&self, full: &Path) -> bool {
        let name = self.name_of(full);
        let files = self.files();
        let inside = [name, b"/"].concat();
        files.contains_key(name)
            || files.range(inside.clone()..).next().is_some_and(|(next, _)| next.starts_with(&inside))
    }

    /// Whether the index has this content for the file, so that git will not collect it as garbage.
    pub(super) fn holds(&self, full: &Path, content: ObjectId) -> bool {
        self.files().get(self.name_of(full)) == Some(&Some(content.for_git()))
    }

    /// Makes git's objects survive a power cut. Git itself does not sync what `git add` writes.
    pub(super) fn sync_objects(&self) -> Result<()> {
        let Some(folder) = self.workspace.common_dir() else { return Ok(()) };
        let opened = std::fs::File::open(folder).map_err(Error::io("read", folder))?;
        disk::change("sync", folder, || sync_file_system(&opened))
    }
}

#[cfg(target_os = "linux")]
fn sync_file_system(folder: &std::fs::File) -> std::io::Result<()> {
    Ok(rustix::fs::syncfs(folder)?)
}

#[cfg(not(target_os = "linux"))]
fn sync_file_system(folder: &std::fs::File) -> std::io::Result<()> {
    rustix::fs::sync();
    folder.sync_all()
}

/// The traces that git leaves when it brings other commits' files into the work tree.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(super) struct GitTraces {
    /// A merge, a rebase or a pick writes one of these, also if it stops before it commits.
    merge_files: [Option<Stamp>; 3],
    reflog_len: u64,
    stash_log_len: u64,
}

impl GitTraces {
    pub(super) fn of(workspace: &Workspace) -> Self {
        let stamp = |name| Stamp::at(&workspace.git_dir()?.join(name));
        let reflog_len = reflog(workspace).and_then(|path| path.metadata().ok()).map_or(0, |metadata| metadata.len());
        let stash_log = workspace.common_dir().and_then(|folder| folder.join("logs/refs/stash").metadata().ok());
        let stash_log_len = stash_log.map_or(0, |metadata| metadata.len());
        Self { merge_files: ["ORIG_HEAD", "MERGE_MSG", "SQUASH_MSG"].map(stamp), reflog_len, stash_log_len }
    }

    /// Whether a stash is gone since these traces were taken. The work tree may then have the only copy of it.
    pub(super) fn was_stash_dropped(&self, workspace: &Workspace) -> bool {
        Self::of(workspace).stash_log_len < self.stash_log_len
    }

    /// Whether git has done more than commit since these traces were taken.
    pub(super) fn have_commits_arrived(&self, workspace: &Workspace, has_head_moved: bool) -> bool {
        const MAX_NEW_BYTES: u64 = 1 << 20;
        let read_new_lines = || {
            let mut file = disk::open(&reflog(workspace)?).ok()?;
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(self.reflog_len)).ok()?;
            file.take(MAX_NEW_BYTES).read_to_end(&mut bytes).ok().map(|_| String::from_utf8_lossy(&bytes).into_owned())
        };
        let moves = read_new_lines().unwrap_or_default();
        let is_commit = |line: &str| {
            let action = line.split_once('\t').map_or("", |(_, action)| action);
            // `git checkout -b` stays on its commit.
            let stays = line.split(' ').next() == line.split(' ').nth(1);
            stays || ["commit:", "commit (amend):", "commit (initial):"].iter().any(|start| action.starts_with(start))
        };
        Self::of(workspace).merge_files != self.merge_files
            || !moves.lines().all(is_commit)
            || (has_head_moved && moves.is_empty())
    }
}

/// Whether HEAD of the repository at `root` has moved since the file `started` was made.
pub(super) fn has_head_moved_since(root: &Path, outer: &Workspace, started: &std::fs::Metadata) -> bool {
    let last_move = Workspace::discover(root, outer.env.clone()).ok().and_then(|inner| Stamp::at(&reflog(&inner)?));
    last_move.is_some_and(|stamp| stamp.changed_at() > Stamp::of(started).changed_at())
}

/// Whether a folder is another work tree of some repository, in which other sessions work.
pub(super) fn is_linked_worktree(folder: &Path) -> bool {
    let names_worktree =
        |link: &str| Path::new(link.trim()).parent().is_some_and(|folder| folder.ends_with("worktrees"));
    disk::read_regular(&folder.join(".git"), 1 << 20).is_ok_and(|link| names_worktree(&String::from_utf8_lossy(&link)))
}

fn reflog(workspace: &Workspace) -> Option<PathBuf> {
    Some(workspace.git_dir()?.join("logs/HEAD"))
}
