//! Git's commands that only read, in a repository whose own configuration runs no program.

use std::path::Path;

use super::files::Readable;
use super::programs::{Program, Use};
use crate::policy::permission::word::Word;
use crate::workspace::{Inert, inert_repository};

const FORBIDDEN: &str = "alternate-refs ext-diff help no-index output";

const SUBCOMMANDS: [Program; 6] = [
    Program::new(
        "describe for-each-ref ls-tree merge-base name-rev rev-parse show-ref status",
        Use::Names,
        "",
        FORBIDDEN,
    ),
    Program::new("branch config remote tag worktree", Use::Names, "", FORBIDDEN),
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
                    !rest.iter().any(names_other_folder)
                        && readable.guarded.as_ref().is_none_or(|guarded| {
                            match shown_by(name, rest, folder, &repository) {
                                Shown::NothingMore => true,
                                Shown::Recent => repository
                                    .recent_files()
                                    .is_some_and(|files| !files.iter().any(|file| guarded.contains(file))),
                                Shown::History => false,
                            }
                        })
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
        ("reflog", [first, ..]) => {
            *first == "show" || arguments.iter().all(|word| word.starts_with('-') || word.parse::<u32>().is_ok())
        }
        // Other keys may hold a token.
        ("config", _) => {
            matches!(arguments, ["--get", key] | [key] if ["user.name", "user.email", "remote.origin.url"].contains(key))
        }
        ("stash", _) => matches!(arguments, ["list" | "show", ..]),
        ("worktree", _) => matches!(arguments, ["list", ..]),
        _ => true,
    }
}

/// Which files a command may show lines of, beside those that it names.
enum Shown {
    NothingMore,
    /// Those that are tracked, or were until the last commit.
    Recent,
    /// Any that was ever committed.
    History,
}

fn shown_by(name: &str, arguments: &[&str], folder: &Path, repository: &Inert) -> Shown {
    const SUMMARIES: [&str; 7] =
        ["--stat", "--numstat", "--shortstat", "--name-only", "--name-status", "--no-patch", "-s"];
    const NEUTRAL: [&str; 11] = [
        "--",
        "--all",
        "--author",
        "--cached",
        "--decorate",
        "--format",
        "--graph",
        "--oneline",
        "--pretty",
        "--since",
        "--staged",
    ];
    let (options, operands): (Vec<&str>, Vec<&str>) = arguments.iter().partition(|word| word.starts_with('-'));
    let is_count = |word: &str| word.trim_start_matches(['-', 'n']).bytes().all(|byte| byte.is_ascii_digit());
    let is_neutral = |option: &&str| {
        is_count(option) || SUMMARIES.iter().chain(&NEUTRAL).any(|known| option.split('=').next() == Some(known))
    };
    let are_options_known = options.iter().all(is_neutral);
    let is_file = |operand: &&str| {
        folder.join(operand).is_file() && !operand.contains(['*', '?', '[', ':']) && !repository.names_object(operand)
    };
    // An operand can also name a blob, which is shown whatever the options say.
    let are_operands_known = operands.iter().all(|operand| is_file(operand) || repository.names_commits(operand));
    let is_limited = options.iter().any(|option| SUMMARIES.contains(option)) || operands.iter().any(is_file);
    let is_recent = operands
        .iter()
        .all(|operand| *operand == "HEAD" || (folder.join(operand).exists() && !repository.names_object(operand)));
    match name {
        "log" | "reflog" | "rev-list" | "shortlog" if are_options_known => Shown::NothingMore,
        "diff" | "show" if are_options_known && are_operands_known && is_limited => Shown::NothingMore,
        "diff" | "show"
            if are_options_known
                && is_recent
                && !options.iter().any(|option| *option == "--all" || (is_count(option) && *option != "--")) =>
        {
            Shown::Recent
        }
        "grep" if !operands.iter().any(|operand| repository.names_object(operand)) => Shown::Recent,
        "status" if options.iter().any(|option| option.contains('v')) => Shown::Recent,
        "stash" if arguments == ["list"] => Shown::NothingMore,
        "cat-file" | "diff" | "grep" | "log" | "reflog" | "rev-list" | "shortlog" | "show" | "stash" => Shown::History,
        _ => Shown::NothingMore,
    }
}
