//! Finds the files that a command line names, so that rules about files hold for it too.
//!
//! Any word may be a file that is read. Only redirects and the arguments of known programs are taken as written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::possible_commands::Possibilities;
use super::word::{Word, WordKind};
use crate::workspace::Workspace;

const MAX_FOLDERS: usize = 16;
const MAX_MARKS: usize = 8;
pub(super) const MAX_MATCHES: usize = 10_000;
/// A longer word cannot be a path.
const MAX_PATH_BYTES: usize = 4096;

/// These write, move or remove every file that they are given.
#[rustfmt::skip]
pub(super) const WRITERS: [&str; 20] = [
    "chgrp", "chmod", "chown", "ed", "ex", "gunzip", "gzip", "mkdir", "mv", "nano", "patch", "rm", "rmdir", "shred", "sponge",
    "tee", "touch", "truncate", "unlink", "vim",
];
/// These write the last one.
pub(super) const COPIERS: [&str; 5] = ["cp", "install", "ln", "rsync", "scp"];
/// These write the ones that they are given if they have the option `-i`.
const IN_PLACE_EDITORS: [&str; 4] = ["awk", "perl", "ruby", "sed"];
/// These open none of their operands.
const NAME_USERS: [&str; 8] = ["basename", "dirname", "du", "echo", "printf", "realpath", "stat", "test"];
/// The first operand of these is a pattern or a script, unless an option gives one.
const PATTERN_TAKERS: [&str; 4] = ["egrep", "grep", "rg", "sed"];
const GIT_WRITERS: [&str; 4] = ["checkout", "mv", "restore", "rm"];
const OUTPUT_OPTIONS: [&str; 6] = ["-o", "-O", "--output", "--output-document", "-fprint", "-fprintf"];

/// Each file as an absolute path without `..`, and as the kernel resolves it. The value tells whether it is written.
pub(super) fn named_files(
    possible: &Possibilities,
    workspace: &Workspace,
    shell_folder: Option<&Path>,
) -> BTreeMap<PathBuf, bool> {
    // What `echo` prints is only text, unless something else turns it into arguments.
    let passes_text_on = possible.commands.iter().flatten().any(|word| word.kind == WordKind::Expanded);
    let mut words = Vec::new();
    for script in &possible.scripts {
        words.extend(script.redirects.iter().cloned());
        words.extend(script.variables.values().flatten().map(|value| (value.clone(), false)));
    }
    for (name, arguments) in possible.commands.iter().filter_map(|command| command.split_first()) {
        let files = without_texts(&name.text, arguments);
        let read = if passes_text_on { arguments } else { &files };
        let script = name.text.contains('/').then(|| name.clone());
        words.extend(read.iter().flat_map(paths_in).chain(script).map(|word| (word, false)));
        words.extend(written_by(&name.text, &files).into_iter().map(|word| (word, true)));
    }

    // A copy goes below its target only if that is a folder, or another command can make it one.
    let only_copies = possible.commands.iter().all(|command| command.first().is_some_and(|name| name.text == "cp"));
    let can_be_made = |path: &Path| !only_copies || path.parent().is_some_and(Path::is_dir);
    let mut files = BTreeMap::new();
    let mut starts = vec![workspace.cwd().to_owned()];
    starts.extend(shell_folder.filter(|folder| *folder != workspace.cwd()).map(Path::to_owned));
    let targets = possible.commands.iter().filter_map(|command| cd_target(command).or_else(|| option_target(command)));
    for folder in folders(starts, targets, workspace) {
        for (word, is_written) in words.iter().filter(|(word, _)| (1..MAX_PATH_BYTES).contains(&word.text.len())) {
            for path in expand(word, &folder, workspace)
                .into_iter()
                .filter(|path| (*is_written && can_be_made(path)) || path.symlink_metadata().is_ok())
            {
                for name in [workspace.normalise(&path), workspace.resolve(&path)] {
                    *files.entry(name).or_default() |= is_written;
                }
            }
        }
    }
    files
}

/// The arguments of a program, without those that it surely takes as text.
pub(super) fn without_texts(program: &str, arguments: &[Word]) -> Vec<Word> {
    let is_option = |word: &Word| word.text.starts_with('-');
    let gives_pattern = |word: &Word| match word.text.strip_prefix("--") {
        Some("") => true,
        Some(long) => ["e", "f", "reg"].iter().any(|start| long.starts_with(start)) && !long.starts_with("exclude"),
        None => word.text == "-" || (is_option(word) && word.text.contains(['e', 'f'])),
    };
    let has_pattern_operand = PATTERN_TAKERS.contains(&program) && !arguments.iter().any(gives_pattern);
    let pattern = arguments.iter().position(|word| !is_option(word)).filter(|_| has_pattern_operand);
    let is_text = |place: usize, word: &Word| {
        (Some(place) == pattern && word.is_literal()) || word.text.starts_with("--exclude=")
    };
    match (program, arguments.first()) {
        _ if NAME_USERS.contains(&program) => arguments.iter().filter(|word| is_option(word)).cloned().collect(),
        ("git", Some(first)) if first.text == "check-ignore" => Vec::new(),
        _ => arguments
            .iter()
            .enumerate()
            .filter(|(place, word)| !is_text(*place, word))
            .map(|(_, word)| word.clone())
            .collect(),
    }
}

/// A word, and the parts of it that may be a path: `--file=x`, `-fx`, `@x`, `HEAD:x`.
fn paths_in(word: &Word) -> Vec<Word> {
    // What precedes a slash in `$(pwd)/x` is not known, and may be the working folder.
    let is_mark = |c| ['=', '@', ':', '<'].contains(&c) || (c == '/' && word.kind == WordKind::Expanded);
    let after_marks = word.text.match_indices(is_mark).take(MAX_MARKS).map(|(place, _)| &word.text[place + 1..]);
    let attached = word.text.strip_prefix('-').and_then(|option| option.get(1..));
    [word.text.as_str()]
        .into_iter()
        .chain(after_marks)
        .chain(attached)
        .map(|text| Word { text: text.to_owned(), ..*word })
        .collect()
}

pub(super) fn written_by(program: &str, arguments: &[Word]) -> Vec<Word> {
    let operands = || arguments.iter().filter(|word| !word.text.starts_with('-')).cloned();
    let is_in_place = |word: &Word| word.text.starts_with("--in-place") || word.has_short_option(&['i']);
    let below = |folder: &Word, file: &Word| Word {
        text: Path::new(&folder.text).join(Path::new(&file.text).file_name().unwrap_or_default()).display().to_string(),
        kind: folder.kind.max(file.kind),
    };
    let mut written: Vec<_> = match program {
        "git" if arguments.first().is_some_and(|first| GIT_WRITERS.contains(&first.text.as_str())) => {
            operands().skip(1).collect()
        }
        _ if WRITERS.contains(&program) => operands().collect(),
        _ if IN_PLACE_EDITORS.contains(&program) && arguments.iter().any(is_in_place) => operands().collect(),
        _ => Vec::new(),
    };
    if COPIERS.contains(&program) || program == "mv" {
        let target =
            arguments.iter().skip_while(|word| word.text != "-t").nth(1).cloned().or_else(|| operands().next_back());
        written.extend(
            target.iter().flat_map(|target| operands().map(|file| below(target, &file)).chain([target.clone()])),
        );
    }
    // For `grep`, `-o` is no file.
    if ["curl", "wget", "sort", "find", "git", "dd"].contains(&program) {
        let is_output = |word: &Word| OUTPUT_OPTIONS.contains(&word.text.as_str());
        written.extend(arguments.windows(2).filter(|pair| is_output(&pair[0])).map(|pair| pair[1].clone()));
        let attached = |word: &Word| {
            ["of=", "--output=", "-o"]
                .iter()
                .find_map(|option| Some(Word { text: word.text.strip_prefix(option)?.to_owned(), ..*word }))
        };
        written.extend(arguments.iter().filter_map(attached));
    }
    written
}

/// The folder that a command moves the shell to, if it does.
pub(super) fn cd_target(command: &[Word]) -> Option<Word> {
    let (_, arguments) = command.split_first().filter(|(name, _)| ["cd", "pushd"].contains(&name.text.as_str()))?;
    Some(arguments.iter().find(|word| !word.text.starts_with('-')).cloned().unwrap_or(Word::literal("~")))
}

/// The folder in `git -C folder` and its like.
fn option_target(command: &[Word]) -> Option<Word> {
    command.iter().skip_while(|word| word.text != "-C").nth(1).cloned()
}

/// The folders that relative names may start from: the `starts`, and those that changing to the `targets` may lead to.
pub(super) fn folders(
    starts: Vec<PathBuf>,
    targets: impl Iterator<Item = Word>,
    workspace: &Workspace,
) -> Vec<PathBuf> {
    let mut folders = starts;
    for target in targets {
        let reached: Vec<_> = folders.iter().flat_map(|from| expand(&target, from, workspace)).collect();
        for folder in reached.into_iter().rev() {
            if folders.len() < MAX_FOLDERS && !folders.contains(&folder) {
                folders.push(folder);
            }
        }
    }
    folders
}

/// The paths that the shell makes of a word in `folder`, as far as that can be known beforehand.
pub(super) fn expand(word: &Word, folder: &Path, workspace: &Workspace) -> Vec<PathBuf> {
    let mut text = word.text.clone();
    for (name, value) in
        [("HOME", workspace.env.get("HOME").unwrap_or_default()), ("PWD", &folder.display().to_string())]
    {
        text = text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value);
    }
    let path =
        if text == "~" || text.starts_with("~/") { workspace.normalise(Path::new(&text)) } else { folder.join(&text) };
    if word.is_literal() {
        return vec![path];
    }
    let mut found = vec![PathBuf::new()];
    for part in &path {
        let pattern = part.to_str().filter(|part| part.contains(['*', '?', '[', '{']));
        let matcher = pattern
            .and_then(|part| GlobBuilder::new(part).empty_alternates(true).build().ok())
            .map(|glob| glob.compile_matcher());
        let inside = |folder: &PathBuf| {
            let names = matcher.iter().flat_map(|matcher| {
                let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
                // A star passes over hidden names.
                let is_passed_over = |name: &std::ffi::OsString| {
                    name.as_encoded_bytes().starts_with(b".")
                        && pattern.is_some_and(|part| part.starts_with(['*', '?']))
                };
                names.filter(move |name| matcher.is_match(name) && !is_passed_over(name))
            });
            [part.to_owned()].into_iter().chain(names).map(|name| folder.join(name)).collect::<Vec<_>>()
        };
        found = found.iter().flat_map(inside).take(MAX_MATCHES).collect();
    }
    found
}
