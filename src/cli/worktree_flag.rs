//! `--worktree`, for the commands that run a session.

use super::failure::Failure;
use super::settings::Global;

#[derive(Debug, clap::Args)]
pub(super) struct WorktreeFlag {
    /// Work in .claude/worktrees/NAME, on a branch of its own; without a name, in a new one
    #[arg(short, long, value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    worktree: Option<String>,
}

impl WorktreeFlag {
    /// Moves the command there, if the flag is given. It comes before anything else is opened.
    pub(super) fn enter(&self, global: &Global) -> Result<(), Failure> {
        let Some(name) = &self.worktree else { return Ok(()) };
        if name.contains(char::is_whitespace) {
            return Err(Failure::usage(format!(
                "{name:.80?} is no name for a work tree; put a prompt before --worktree"
            )));
        }
        let is_nameless = name.is_empty();
        let name = if is_nameless { format!("{:06x}", rand::random_range(0..1 << 24)) } else { name.clone() };
        global.move_to(EnteredWorktree { tree: global.config().worktree(&name)?, name, is_nameless });
        Ok(())
    }
}

/// When it is dropped, one without a name is removed if it holds no work.
#[derive(Debug)]
pub(super) struct EnteredWorktree {
    pub tree: qport::settings::Worktree,
    name: String,
    is_nameless: bool,
}

impl Drop for EnteredWorktree {
    fn drop(&mut self) {
        if !(self.is_nameless && self.tree.remove_if_untouched()) {
            let Self { tree, name, .. } = self;
            super::terminal::note(&format!(
                "the work tree {} stays, on the branch {}; --worktree {name} goes on there",
                tree.path().display(),
                tree.branch()
            ));
        }
    }
}
