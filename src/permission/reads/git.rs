//! Git's commands that only read, in a repository whose own configuration runs no program.

use std::path::{Path, PathBuf};

use super::files::Readable;
use super::programs::{Program, Use};
use crate::permission::word::Word;
use crate::workspace::{Inert, inert_repository};

const FORBIDDEN: &str = "alternate-refs ext-diff help no-index output";

const SUBCOMMANDS: [Program; 6] = [
    Program::new(
        "describe for-each-ref ls-tree merge-base name-rev rev-parse show-ref status",
        Use::Names,
        "",
        FORBIDDEN,
    ),
    Program::new("branch remote tag worktree", Use::Names, "", FORBIDDEN),
    Program::new("ls-files", Use::Names, "X", FORBIDDEN),
    Program::new("cat-file diff log reflog rev-list shortlog show stash", Use::Contents, "O", FORBIDDEN),
    Program::new("blame", Use::Contents, "OS", FORBIDDEN),
    Program::new("grep", Use::Contents, "Of", "help no-exclude-standard no-index open-files-in-pager untracked"),
];

/// With one of these, `git branch` and `git tag` list, and their operands are patterns.
const LISTING_OPTIONS: [&str; 6] = ["-l", "--list", "--contains", "--merged", "--no-merged", "--points-at"];
#[rustfmt::skip]
const DISPLAY_OPTIONS: [&str; 13] = [
    "-a", "-r", "-v", "-vv", "-av", "-avv", "-va", "-n", "--all", "--remotes", "--verbose", "--show-current", "--no-color",
];

/// Whether `git` only reads with these arguments, when it starts in `folder`.
pub(super) fn only_reads(arguments: &[Word], folder: &Path, readable: &Readable<'_>) -> bool {
    let texts: Vec<_> = arguments.iter().map(|word| word.text.as_str()).collect();
    match texts[..] {
        ["--no-pager" | "--no-optional-locks", ..] => only_reads(&arguments[1..], folder, readable),
        ["-C", target, ..] if arguments[1].is_literal() && !target.starts_with('~') && !texts[2..].contains(&"-C") => {
            only_reads(&arguments[2..], &readable.workspace.resolve(&folder.join(target)), readable)
        }
        [name, ref rest @ ..] => {
            let Some(program) = SUBCOMMANDS.iter().find(|program| program.is_called(name)) else { return false };
            let is_searched_text = |word: &str| name == "log" && (word.starts_with("-S") || word.starts_with("-G"));
            lists_only(name, rest)
                && !rest.iter().any(|word| program.forbids(word) && !is_searched_text(word))
                && readable.covers(&program.with_patterns(), &arguments[1..], folder)
                && repository_at(folder, readable).is_some_and(|repository| {
                    let names_other_folder = |word: &&str| {
                        let path = readable.workspace.resolve(&folder.join(word));
                        path.is_dir() && !path.starts_with(repository.root())
                    };
                    let shows_guarded = || {
                        let is_guarded =
                            |file: PathBuf| readable.guarded.as_ref().is_some_and(|guarded| guarded.contains(&file));
                        readable.guarded.is_some()
                            && shows_contents(name, rest)
                            && repository.tracked_files().any(is_guarded)
                    };
                    !rest.iter().any(names_other_folder) && !shows_guarded()
                })
        }
        [] => false,
    }
}

/// The repository that git finds from `folder`, if it is inside the workspace and runs no program of its own.
pub(super) fn repository_at(folder: &Path, readable: &Readable<'_>) -> Option<Inert> {
    inert_repository(folder).filter(|repository| readable.is_inside(folder) && readable.is_inside(repository.root()))
}

/// For the commands that also change things: whether these arguments only list.
fn lists_only(name: &str, arguments: &[&str]) -> bool {
    match (name, arguments) {
        ("branch" | "tag", _) => {
            let has_patterns = arguments.iter().any(|word| LISTING_OPTIONS.contains(word));
            arguments.iter().all(|word| match word.starts_with('-') {
                true => {
                    LISTING_OPTIONS.contains(word)
                        || DISPLAY_OPTIONS.contains(word)
                        || word.starts_with("--sort=")
                        || word.starts_with("--format=")
                }
                false => has_patterns,
            })
        }
        ("remote", _) => matches!(arguments, [] | ["-v"] | ["get-url", _]),
        ("reflog", [first, ..]) => *first == "show" || arguments.iter().all(|word| word.starts_with('-')),
        ("stash", _) => matches!(arguments, ["list" | "show", ..]),
        ("worktree", _) => matches!(arguments, ["list", ..]),
        _ => true,
    }
}

/// Whether the output may hold lines of files that the arguments do not name.
fn shows_contents(name: &str, arguments: &[&str]) -> bool {
    let is_summary = |word: &&str| {
        ["--oneline", "--stat", "--graph", "--all", "--decorate", "--name-only", "--name-status"].contains(word)
            || word
                .strip_prefix('-')
                .is_none_or(|count| count.bytes().all(|byte| byte.is_ascii_digit() || byte == b'n'))
    };
    match name {
        "log" | "reflog" | "rev-list" | "shortlog" => !arguments.iter().all(is_summary),
        other => ["cat-file", "diff", "grep", "show", "stash"].contains(&other),
    }
}
