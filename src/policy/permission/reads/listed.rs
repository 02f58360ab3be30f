//! Judges `xargs`, where it hands the names of the workspace's files to a program that only reads.

use std::path::Path;

use super::files::{Readable, holds_none};
use crate::policy::permission::word::Word;

/// These treat each further word as a file to read.
const READERS: [&str; 6] = ["cat", "grep", "head", "ls", "tail", "wc"];

/// The command that `xargs` runs, if all the names that `lister` can print in `folder` may be read.
pub(super) fn behind_xargs<'c>(
    arguments: &'c [Word],
    lister: &[Word],
    folder: &Path,
    readable: &Readable<'_>,
) -> Option<&'c [Word]> {
    let options = arguments.iter().take_while(|word| ["-0", "-r"].contains(&word.text.as_str())).count();
    let command = &arguments[options..];
    let program = command.first().map(|word| word.text.as_str()).filter(|name| READERS.contains(name))?;
    let is_unsafe = |path: &Path| {
        // Counting the lines of a file outside shows none of them.
        let leads_outside = program != "wc" && path.is_symlink() && !readable.is_inside(path);
        leads_outside || readable.may_be_guarded(path) || may_split_into_other_path(path)
    };
    (lists_names_below(lister) && holds_none(&readable.workspace.resolve(folder), is_unsafe)).then_some(command)
}

/// Whether a command prints nothing but the names of files below its folder.
fn lists_names_below(command: &[Word]) -> bool {
    let texts: Vec<_> = command.iter().map(|word| word.text.as_str()).collect();
    let is_below = |start: &&str| !start.starts_with(['/', '~']) && !start.contains("..") && !start.contains(' ');
    match texts[..] {
        ["find", ref rest @ ..] => {
            rest.iter().take_while(|word| !word.starts_with('-')).all(is_below)
                && rest.first().is_some_and(|start| !start.starts_with('-'))
                && !rest.iter().any(|word| ["-ls", "-printf"].contains(word))
        }
        ["git", "ls-files", ref rest @ ..] => {
            rest.iter().all(|word| *word == "-z" || (!word.starts_with(['-', ':']) && is_below(word)))
        }
        _ => false,
    }
}

/// `xargs` splits a name at its blanks, so a piece of one could be an option or lead elsewhere.
fn may_split_into_other_path(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().display().to_string().replace(['\'', '"', '\\'], "");
    name.split(char::is_whitespace).any(|piece| piece.is_empty() || piece == ".." || piece.starts_with('-'))
}
