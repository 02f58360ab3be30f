//! Tells which commands only change files inside the workspace, and so run unasked where edits do.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::path_pattern::PathSet;
use super::reads::{Readable, holds_none, is_plain_sed_script};
use super::word::Word;

pub(super) const EDITING_PROGRAMS: [&str; 7] = ["cp", "mkdir", "mv", "rm", "rmdir", "sed", "touch"];

/// What may be changed unasked.
pub(super) struct Editable<'a> {
    pub readable: &'a Readable<'a>,
    /// The files that rules forbid changing or reading, or ask about.
    pub guarded: PathSet,
    pub store: &'a Path,
}

impl Editable<'_> {
    /// Whether a command that runs in `folder` does no more than an edit may. `is_last` is its place in the line.
    pub(super) fn covers(&self, command: &[Word], folder: &Path, is_last: bool) -> bool {
        let Some((name, arguments)) = command.split_first() else { return false };
        let texts: Vec<_> = arguments.iter().map(|word| word.text.as_str()).collect();
        let Some(operands) = operands(&name.text, &texts).filter(|_| command.iter().all(Word::is_literal)) else {
            return false;
        };
        let Some(paths) = operands.iter().map(|operand| self.inside(operand, folder)).collect::<Option<Vec<_>>>()
        else {
            return false;
        };
        let Some((last, sources)) = paths.split_last() else { return false };
        // A copy into a folder goes through a link that has its name there.
        let lands_inside =
            |source: &PathBuf| source.file_name().is_some_and(|name| self.readable.is_inside(&last.join(name)));
        let overwrites_others = |source: &PathBuf| {
            has_other_names(last) || source.file_name().is_some_and(|name| has_other_names(&last.join(name)))
        };
        // Later commands were judged by where the links stand now.
        let moves_no_link = |source: &PathBuf| is_last || !(source.is_dir() || source.is_symlink());
        let is_within_limits = match name.text.as_str() {
            "rm" => paths.iter().all(|path| self.may_remove(path)),
            "cp" => sources.iter().all(|path| lands_inside(path) && !overwrites_others(path)),
            "mv" => sources.iter().all(|path| lands_inside(path) && moves_no_link(path) && self.may_remove(path)),
            _ => true,
        };
        is_within_limits && !self.readable.supplies_program(&name.text, folder)
    }

    /// The path of an operand, if both it and what it links to lie inside.
    fn inside(&self, operand: &str, folder: &Path) -> Option<PathBuf> {
        let path = folder.join(operand);
        let is_inside = |path: &Path| self.readable.is_inside(path) && path != Path::new("/dev/null");
        let is_entry_inside = path.parent().is_some_and(is_inside) || !path.is_symlink();
        (!operand.starts_with('~') && is_inside(&path) && is_entry_inside).then_some(path)
    }

    /// A folder must hold no guarded file, no repository and no sessions.
    fn may_remove(&self, path: &Path) -> bool {
        let is_kept = |path: &Path| self.guarded.contains(path) || path.ends_with(".git") || path == self.store;
        !path.is_dir() || holds_none(&self.readable.workspace.resolve(path), is_kept)
    }
}

/// Writing into a file with hard links changes it under its other names too, which may lie anywhere.
pub(super) fn has_other_names(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.nlink() > 1)
}

/// The files that a command is given, if all its options are known to add none.
fn operands<'a>(program: &str, arguments: &'a [&'a str]) -> Option<&'a [&'a str]> {
    let after_flags = |letters: &str| {
        let is_flag = |word: &&&str| word.strip_prefix('-').is_some_and(|all| all.chars().all(|c| letters.contains(c)));
        &arguments[arguments.iter().take_while(|word| word.len() > 1 && is_flag(word)).count()..]
    };
    let operands = match (program, arguments) {
        ("mkdir" | "rmdir", _) => after_flags("pv"),
        ("rm", _) => after_flags("Rdfrv"),
        ("cp" | "mv" | "touch", _) => arguments,
        ("sed", ["-i", "-E" | "-e" | "-r", script, files @ ..] | ["-E" | "-r", "-i", script, files @ ..])
        | ("sed", ["-i", script, files @ ..])
            if is_plain_sed_script(script) =>
        {
            files
        }
        _ => return None,
    };
    operands.iter().all(|operand| !operand.is_empty() && !operand.starts_with('-')).then_some(operands)
}
