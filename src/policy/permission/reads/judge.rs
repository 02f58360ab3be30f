//! Judges the commands of one line.

use std::path::{Path, PathBuf};

use super::files::Readable;
use super::listed::behind_xargs;
use super::programs::{self, reading_program};
use super::{git, system};
use crate::policy::permission::shell::Script;
use crate::policy::permission::word::Word;
use crate::policy::permission::wrappers::unwrapped;

/// Each `cd` may double the folders that later commands start from.
const MAX_FOLDERS: usize = 16;

/// For each command of a plain line that starts in `start`, whether it only reads.
pub(in crate::policy::permission) fn reading_commands(
    script: &Script,
    start: &Path,
    readable: &Readable<'_>,
) -> Vec<bool> {
    let commands = &script.commands;
    let is_named =
        |command: &[Word], name: &str| unwrapped(command).first().is_some_and(|first| *first == Word::literal(name));
    let has_own_input = !script.inputs.is_empty() || script.redirected_files.iter().any(|(_, is_written)| !is_written);
    let has_git = commands.iter().any(|command| is_named(command, "git"));
    // A `cd` may fail, or run in a pipe, so the earlier folders stay possible. `None` once they are not known.
    let mut folders = Some(vec![start.to_owned()]).filter(|_| readable.is_inside(start));
    let judge = |(place, command): (usize, &Vec<Word>)| {
        if is_named(command, "cd") {
            let is_bare = unwrapped(command).len() == command.len();
            folders = folders.take().filter(|_| is_bare).and_then(|folders| after_cd(folders, &command[1..], readable));
            // Otherwise a rule for git would reach into a repository that runs programs.
            let is_inert = |folder: &PathBuf| folder == start || git::repository_at(folder, readable).is_some();
            return folders.as_ref().is_some_and(|folders| !has_git || folders.iter().all(is_inert));
        }
        if ["pushd", "popd", "source", ".", "eval", "export", "alias", "builtin", "command"]
            .iter()
            .any(|name| is_named(command, name))
        {
            folders = None;
        }
        let feeder = place.checked_sub(1).filter(|_| script.piped_commands.contains(&place) && !has_own_input);
        let feeder = feeder.map(|place| commands[place].as_slice());
        let reads_in = |folder: &PathBuf| wrapped_only_reads(command, feeder, folder, readable);
        folders.as_ref().is_some_and(|folders| folders.iter().all(reads_in))
    };
    commands.iter().enumerate().map(judge).collect()
}

pub(in crate::policy::permission) fn reading_program_names() -> impl Iterator<Item = &'static str> {
    programs::names().chain(system::names()).chain(["cd", "git", "xargs"])
}

/// `feeder` is the command whose output it reads.
fn wrapped_only_reads(command: &[Word], feeder: Option<&[Word]>, folder: &Path, readable: &Readable<'_>) -> bool {
    let inner = match unwrapped(command) {
        [name, arguments @ ..] if name.text == "xargs" => feeder
            .filter(|feeder| only_reads(feeder, folder, readable))
            .and_then(|feeder| behind_xargs(arguments, feeder, folder, readable)),
        inner => Some(inner),
    };
    inner.is_some_and(|inner| {
        let wrappers = &command[..command.len() - inner.len()];
        only_reads(inner, folder, readable)
            && !wrappers.iter().any(|word| readable.supplies_program(&word.text, folder))
    })
}

fn after_cd(mut folders: Vec<PathBuf>, arguments: &[Word], readable: &Readable<'_>) -> Option<Vec<PathBuf>> {
    let [target] = arguments else { return None };
    if !target.is_literal() || target.text.starts_with('-') || readable.workspace.env.get("CDPATH").is_some() {
        return None;
    }
    for folder in folders.clone() {
        // The shell takes `..` off the name, where the kernel would follow a link first.
        let paths = readable.paths_of(target, &folder)?.into_iter();
        for path in paths.flat_map(|path| [readable.workspace.normalise(&path), readable.workspace.resolve(&path)]) {
            if path.is_dir() && !folders.contains(&path) {
                folders.push(path);
            }
        }
    }
    (folders.len() <= MAX_FOLDERS && folders.iter().all(|folder| readable.is_inside(folder))).then_some(folders)
}

fn only_reads(command: &[Word], folder: &Path, readable: &Readable<'_>) -> bool {
    let Some((name, arguments)) = command.split_first() else { return false };
    let texts: Vec<_> = arguments.iter().map(|word| word.text.as_str()).collect();
    let is_folder =
        |word: &Word| readable.paths_of(word, folder).is_none_or(|paths| paths.iter().any(|path| path.is_dir()));
    let is_known = match name.text.as_str() {
        "git" => git::only_reads(arguments, folder, readable),
        // A bare `echo $?` is common, and shows only a number.
        "echo" if texts.iter().any(|text| text.contains("$?")) => {
            !texts.concat().replace("$?", "").contains(['$', '`', '*', '?', '['])
        }
        // It follows the links in a folder.
        "diff" if arguments.iter().any(is_folder) => false,
        // A wildcard could make a second file, which is written, or change a script.
        "uniq" | "date" | "printf" | "test" if !arguments.iter().all(Word::is_literal) => false,
        "sed" | "jq"
            if arguments.iter().find(|word| !word.text.starts_with('-')).is_some_and(|script| !script.is_literal()) =>
        {
            false
        }
        other if system::only_reports(other, &texts) => arguments.iter().all(Word::is_literal),
        other => reading_program(other, &texts).is_some_and(|program| readable.covers(&program, arguments, folder)),
    };
    is_known && !readable.supplies_program(&name.text, folder)
}
