//! `--worktree`, for the commands that run a session.

use qport::SessionId;

use super::failure::Failure;
use super::settings::{Global, TurnFlags};

#[derive(Debug, clap::Args)]
pub(super) struct WorktreeFlag {
    /// Work in .claude/worktrees/NAME, on a branch of its own; without a name, in a new one
    #[arg(short, long, value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    worktree: Option<String>,
}

impl WorktreeFlag {
    /// Moves the command there, if the flag is given. It comes before anything else is opened.
    pub(super) fn enter(&self, flags: &mut TurnFlags, global: &Global) -> Result<(), Failure> {
        let Some(name) = &self.worktree else { return Ok(()) };
        if name.contains(char::is_whitespace) {
            return Err(Failure::usage(format!(
                "{name:.80?} is no name for a work tree; put a prompt before --worktree"
            )));
        }
        let is_nameless = name.is_empty();
        let name = if is_nameless { format!("{:06x}", rand::random_range(0..1 << 24)) } else { name.clone() };
        move_to(name, is_nameless, flags, global)
    }

    /// Moves the command to the work tree in which the session last ran, if there is one.
    pub(super) fn follow(session: Option<&SessionId>, flags: &mut TurnFlags, global: &Global) -> Result<(), Failure> {
        let Some(name) = session.and_then(|id| global.config().worktree_of(id)) else { return Ok(()) };
        move_to(name, false, flags, global)
    }
}

fn move_to(name: String, is_nameless: bool, flags: &mut TurnFlags, global: &Global) -> Result<(), Failure> {
    let config = global.config();
    let start = std::path::absolute(&config.working_dir)?;
    for path in flags.image.iter_mut() {
        *path = start.join(&path);
    }
    flags.setup.start_paths_at(&start);
    global.move_to(EnteredWorktree { tree: config.worktree(&name)?, name, is_nameless });
    Ok(())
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
