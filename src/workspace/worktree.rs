//! A linked work tree for one session, where Claude Code would put it.

use std::path::{Path, PathBuf};

use super::Workspace;
use super::git_program::git_in;
use crate::error::Input;
use crate::system::process::Environment;
use crate::{Error, Result};

const FOLDER: &str = ".claude/worktrees";
const MAX_NAME_BYTES: usize = 64;

/// A work tree on a branch of its own. Set it as the [working folder](crate::Config::working_dir) to run a session there.
#[derive(Debug)]
pub struct Worktree {
    path: PathBuf,
    branch: String,
    /// The commit that it started at. `None` if it or its branch was there before.
    base: Option<String>,
    main: PathBuf,
    env: Environment,
}

impl Workspace {
    /// Whether the workspace is a [`Worktree`]. It then shares the main checkout's settings, and the trust in them.
    pub(crate) fn is_session_tree(&self) -> bool {
        self.root().parent() == Some(&self.main_root().join(FOLDER))
    }
}

impl Worktree {
    /// The name of the work tree at `root`, if that is one of the main checkout's, and the workspace is that checkout.
    pub(crate) fn name_at(root: impl FnOnce() -> Option<PathBuf>, workspace: &Workspace) -> Option<String> {
        let folder = workspace.root().join(FOLDER);
        let root = folder.is_dir().then(root)??;
        let is_own = root.parent() == Some(&folder) && root.join(".git").is_file();
        Some(root.file_name().filter(|_| is_own)?.to_str()?.to_owned())
    }

    /// Opens the work tree of this name, or makes it from the present commit.
    pub(crate) fn open(workspace: &Workspace, name: &str) -> Result<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if name.len() > MAX_NAME_BYTES || !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_plain) {
            return Err(unusable(&format!("{name:.80?} is no name for one; use letters, digits and dashes")));
        }
        let main = workspace.main_root().to_owned();
        let path = main.join(FOLDER).join(name);
        if workspace.resolve(&path) != path {
            return Err(unusable(&format!("{FOLDER} leads through a link; remove that")));
        }
        let branch = format!("worktree-{name}");
        let mut tree = Self { path, branch, base: None, main, env: workspace.env.clone() };
        let head = tree.git(workspace.root(), &["rev-parse", "--verify", "HEAD"]);
        let head = head.map_err(|cause| unusable(&format!("it needs a git repository with a commit: {cause}")))?;
        if tree.path.join(".git").is_file() {
            let found = Workspace::discover(&tree.path, workspace.env.clone())?;
            let is_own = found.common_dir().is_some() && found.common_dir() == workspace.common_dir();
            return if is_own { Ok(tree) } else { Err(unusable(&format!("{FOLDER}/{name} is another repository's"))) };
        }
        workspace.exclude_from_git(FOLDER)?;
        let folder = format!("{FOLDER}/{name}");
        if !tree.path.exists() {
            // Git still lists one whose folder was deleted by hand.
            let _ = tree.git(&tree.main, &["worktree", "remove", &folder]);
        }
        let has_branch =
            tree.git(&tree.main, &["show-ref", "--verify", &format!("refs/heads/{}", tree.branch)]).is_ok();
        let added = if has_branch {
            tree.git(&tree.main, &["worktree", "add", &folder, &tree.branch])
        } else {
            tree.git(&tree.main, &["worktree", "add", "-b", &tree.branch, &folder, &head])
        };
        tree.base = (!has_branch).then_some(head);
        added.map(|_| tree).map_err(|cause| unusable(&cause))
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its branch.
    pub fn branch(&self) -> &str {
        &self.branch
    }

    /// Removes it and its branch if both were just made, and it has no commit, no change and no new file, not even an
    /// ignored one. It is `true` if it is gone.
    pub fn remove_if_untouched(&self) -> bool {
        let status = ["status", "--porcelain", "--ignored", "--untracked-files=all"];
        let has_no_commit = |base: &String| {
            ["HEAD", &self.branch].iter().all(|name| self.git(&self.path, &["rev-parse", name]).as_ref() == Ok(base))
        };
        let is_untouched = self.base.as_ref().is_some_and(has_no_commit)
            && self.git(&self.path, &status).is_ok_and(|lines| lines.is_empty());
        is_untouched
            && self.git(&self.path, &["worktree", "remove", "."]).is_ok()
            && self.git(&self.main, &["branch", "-D", &self.branch]).is_ok()
    }

    fn git(&self, folder: &Path, args: &[&str]) -> Result<String, String> {
        let mut git = git_in(folder, &self.env);
        git.args(args);
        let output = git.output_blocking().map_err(|error| format!("cannot run git: {error}"))?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }
}

fn unusable(cause: &str) -> Error {
    Error::invalid(Input::Folder, format!("cannot use a work tree: {cause}"))
}
