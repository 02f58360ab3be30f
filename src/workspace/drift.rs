//! What changed in the workspace while a session was not looking.

use std::fmt;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::Serialize;

use super::Workspace;
use crate::session::{Checkout, Digest, WorkspaceContext};
use crate::system::disk::read_regular;
use crate::system::text::one_line;

const LISTED_FILES: usize = 30;
const LISTED_COMMITS: usize = 15;
const MAX_HASHED_BYTES: u64 = 64 << 20;

/// How the workspace differs from the one that the session left.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Drift {
    /// The work tree was moved, or is another one.
    pub folder: Option<DriftChange>,
    /// Another branch is checked out.
    pub branch: Option<DriftChange>,
    /// HEAD points to another commit.
    pub head: Option<DriftChange>,
    /// Files that the session read or wrote, and that someone else has changed since.
    pub changed_files: Vec<String>,
    /// Files that the session read or wrote, and that are gone.
    pub deleted_files: Vec<String>,
    /// The commits since the earlier HEAD, newest first, or just the new HEAD if it does not follow closely from that.
    #[serde(skip)]
    pub(crate) commits: Vec<String>,
}

/// A value then and now. `None` is no branch, or no commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DriftChange {
    /// What the session last saw.
    pub from: Option<String>,
    /// What is there now.
    pub to: Option<String>,
}

impl DriftChange {
    fn between(from: Option<&String>, to: Option<&String>) -> Option<Self> {
        (from != to).then(|| Self { from: from.cloned(), to: to.cloned() })
    }
}

impl Drift {
    /// Compares `now`, and the files on disk, with what a session last saw.
    pub(crate) fn find(workspace: &Workspace, then: &WorkspaceContext, now: Option<&Checkout>) -> Option<Self> {
        let mut drift = Self::default();
        if !then.checkout.root.is_empty() {
            drift.folder = DriftChange::between(Some(&then.checkout.root), Some(&workspace.root.display().to_string()));
            if let Some(now) = now.filter(|_| then.checkout.is_known()) {
                drift.branch = DriftChange::between(then.checkout.branch.as_ref(), now.branch.as_ref());
                drift.head = DriftChange::between(then.checkout.head.as_ref(), now.head.as_ref());
            }
        }
        if let Some(DriftChange { from, .. }) = &drift.head {
            drift.commits = commits_since(from.as_deref().unwrap_or_default(), workspace);
        }
        for (name, mark) in &then.files {
            match digest_of_file(&workspace.root.join(name)) {
                digest if digest == mark.left => {}
                Some(_) => drift.changed_files.push(name.clone()),
                None => drift.deleted_files.push(name.clone()),
            }
        }
        (drift != Self::default()).then_some(drift)
    }

    /// As the model is told of it.
    pub(crate) fn for_model(&self) -> String {
        let mut text = format!("The workspace has changed since your last turn:\n{self}");
        text.extend(self.commits.iter().map(|commit| format!("\ncommit: {}", one_line(commit, 120))));
        if !self.changed_files.is_empty() {
            text += "\nRead a changed file again before you rely on it.";
        }
        text
    }
}

fn commits_since(earlier: &str, workspace: &Workspace) -> Vec<String> {
    let mut commits = workspace.log(LISTED_COMMITS + 1).unwrap_or_default();
    let is_earlier = |line: &String| line.split(' ').next().is_some_and(|id| earlier.starts_with(id));
    commits.truncate(commits.iter().position(is_earlier).unwrap_or(1));
    commits
}

impl Checkout {
    /// Any readable repository has a branch or a commit.
    fn is_known(&self) -> bool {
        self.branch.is_some() || self.head.is_some()
    }
}

/// The digest of a plain file's content, or `None` if there is no such file to read.
/// A file that is too large for the tools is known by its size and time.
pub(crate) fn digest_of_file(path: &Path) -> Option<Digest> {
    match read_regular(path, MAX_HASHED_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            let metadata = path.metadata().ok()?;
            let stamp = format!("{} {}.{:09}", metadata.len(), metadata.mtime(), metadata.mtime_nsec());
            Some(Digest::of(stamp.as_bytes()))
        }
        read => read.ok().map(|bytes| Digest::of(&bytes)),
    }
}

impl fmt::Display for Drift {
    /// One line for each change.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        let changes =
            [("folder", &self.folder, usize::from(u16::MAX)), ("branch", &self.branch, 200), ("HEAD", &self.head, 10)];
        for (label, change, width) in changes {
            if let Some(DriftChange { from, to }) = change {
                let [from, to] = [from, to].map(|value| value.as_deref().unwrap_or("(none)"));
                lines.push(format!("{label}: {from:.width$} -> {to:.width$}"));
            }
        }
        for (label, files) in [("changed", &self.changed_files), ("deleted", &self.deleted_files)] {
            lines.extend(files.iter().take(LISTED_FILES).map(|name| format!("{label}: {name}")));
            if files.len() > LISTED_FILES {
                lines.push(format!("{label}: {} more files", files.len() - LISTED_FILES));
            }
        }
        f.write_str(&lines.join("\n"))
    }
}
