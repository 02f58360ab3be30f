//! Works out which parts of a plain line need no rule for their program.

use std::path::Path;

use super::edits::{EDITING_PROGRAMS, Editable, has_other_names};
use super::reads::{Readable, reading_commands, reading_program_names};
use super::shell::Script;
use super::word::{Word, WordKind};
use super::wrappers::{HARMLESS_WRAPPERS, unwrapped};

/// The default is a line of which nothing runs unasked.
#[derive(Debug, Default)]
pub(super) struct Unasked {
    /// For each command: whether it only reads, or only edits where edits are accepted.
    commands: Vec<bool>,
    /// Whether each file that a redirect names may be used so.
    pub covers_redirects: bool,
    /// Whether the whole line leaves the workspace as it is.
    pub only_reads: bool,
}

impl Unasked {
    /// `editable` is `None` unless edits are accepted. `may_write` tells whether a file may be written unasked.
    pub(super) fn of(
        script: &Script,
        start: &Path,
        readable: &Readable<'_>,
        editable: Option<&Editable<'_>>,
        may_write: impl Fn(&Path) -> bool,
    ) -> Self {
        let reads = reading_commands(script, start, readable);
        let stays_put = !script.commands.iter().any(|command| may_move(unwrapped(command), start, readable));
        let covers_redirect = |(target, is_written): &(Word, bool)| {
            let path = start.join(&target.text);
            let is_allowed = match is_written {
                true => may_write(&path) && !has_other_names(&path),
                false => readable.is_inside(&path) && !readable.is_guarded(&path),
            };
            stays_put && target.is_literal() && !target.text.starts_with('~') && is_allowed
        };
        let covers_redirects = script.redirected_files.iter().all(covers_redirect);
        let writes = script.redirected_files.iter().any(|(_, is_written)| *is_written);
        let only_reads = covers_redirects && !writes && !reads.contains(&false);

        let editable = editable.filter(|_| stays_put);
        let edits = |place: usize| {
            let is_last = place + 1 == reads.len() && script.redirected_files.is_empty();
            editable.is_some_and(|editable| editable.covers(&script.commands[place], start, is_last))
        };
        // Names were judged by the files that exist now, and another command of the line may add one such as `-o`.
        let may_add_names = reads.len() > 1 && !only_reads;
        let reads_safely = |place: usize| reads[place] && !(may_add_names && takes_any_name(&script.commands[place]));
        let commands = (0..reads.len()).map(|place| reads_safely(place) || edits(place)).collect();
        Self { commands, covers_redirects, only_reads }
    }

    pub(super) fn covers_command(&self, place: usize) -> bool {
        self.commands.get(place) == Some(&true)
    }
}

/// Whether the name of a file, whatever it is, can become a whole argument.
fn takes_any_name(command: &[Word]) -> bool {
    command.iter().any(|word| word.text == "xargs" || (word.kind == WordKind::Pattern && word.fixed_start().is_empty()))
}

/// Whether a command may take the shell to another folder.
fn may_move(command: &[Word], start: &Path, readable: &Readable<'_>) -> bool {
    match command {
        [name, target] if name.text == "cd" && target.is_literal() && target.text.starts_with(['/', '.']) => {
            let path = start.join(&target.text);
            readable.workspace.normalise(&path) != start || readable.workspace.resolve(&path) != start
        }
        [name, ..] => {
            !name.is_literal()
                || ["cd", "pushd", "popd", "source", ".", "eval", "builtin", "command"].contains(&name.text.as_str())
        }
        [] => false,
    }
}

/// The programs that may run without a rule. The user's aliases and functions must not stand in for them.
pub(crate) fn unasked_programs() -> impl Iterator<Item = &'static str> {
    reading_program_names().chain(EDITING_PROGRAMS).chain(HARMLESS_WRAPPERS)
}
