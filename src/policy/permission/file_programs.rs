//! The programs whose operands are files. A rule for one of them does not reach outside the workspace.

use std::path::{Path, PathBuf};

use super::expansion::Expander;
use super::named_files::{COPIERS, WRITERS, without_texts, written_by};
use super::word::{Word, WordKind};

#[rustfmt::skip]
const READERS: [&str; 38] = [
    "base32", "base64", "cat", "cd", "cmp", "column", "comm", "cut", "dd", "diff", "expand", "file", "fmt", "fold", "head",
    "hexdump", "join", "less", "ls", "md5sum", "more", "nl", "od", "paste", "pr", "pushd", "rev", "sha1sum", "sha256sum",
    "sha512sum", "sort", "stat", "strings", "tac", "tail", "uniq", "wc", "xxd",
];
/// These also take patterns and scripts, which may look like paths. So only a file that exists counts as read.
const SEARCHERS: [&str; 8] = ["awk", "egrep", "fgrep", "find", "grep", "jq", "rg", "sed"];
/// What follows one of these is no file.
const TEXT_OPTIONS: [(&str, &[&str]); 7] = [
    ("cut", &["-d"]),
    ("sort", &["-t"]),
    ("awk", &["-F"]),
    ("column", &["-s"]),
    ("grep", &["-e", "--regexp"]),
    ("rg", &["-e", "--regexp"]),
    ("find", &["-path", "-ipath", "-regex"]),
];
const STREAMS: [&str; 7] =
    ["/dev/null", "/dev/random", "/dev/stderr", "/dev/stdin", "/dev/stdout", "/dev/urandom", "/dev/zero"];

/// A file that a line would use.
#[derive(Debug, PartialEq)]
pub(super) struct FileUse {
    /// With links resolved.
    pub path: PathBuf,
    pub is_written: bool,
}

/// A word that names a file.
struct Operand {
    word: Word,
    is_written: bool,
    must_exist: bool,
}

/// The files that the line's redirects and file programs are known to use. Relative names start from any of `folders`.
pub(super) fn file_uses(shell: &Expander<'_>, folders: &[PathBuf]) -> Vec<FileUse> {
    let redirects = shell.possible.scripts.iter().flat_map(|script| &script.redirects);
    let redirects =
        redirects.map(|(word, is_written)| Operand { word: word.clone(), is_written: *is_written, must_exist: false });
    let mut uses = Vec::new();
    for Operand { word, is_written, must_exist } in
        shell.possible.commands.iter().flat_map(|command| operands(command)).chain(redirects)
    {
        // After a `cd` it is not known which folder a name starts from. A file cannot be read where there is none.
        let must_exist = !is_written && (must_exist || (folders.len() > 1 && !word.text.starts_with(['/', '~'])));
        let paths: Vec<_> = folders.iter().filter_map(|folder| shell.paths(&word, folder)).flatten().collect();
        for path in paths.iter().filter(|path| !STREAMS.iter().any(|stream| *path == Path::new(stream))) {
            if must_exist && !path.exists() {
                continue;
            }
            // A pattern stands for its matches. One that has none yet stands for the folder that it searches.
            let fixed = if word.is_literal() || path.exists() { path } else { above_wildcards(path) };
            if fixed == path || !paths.iter().any(|found| found.starts_with(fixed) && found.exists()) {
                uses.push(FileUse { path: shell.workspace.resolve(fixed), is_written });
            }
        }
    }
    uses
}

/// Whether a command gives a file program an operand that only the shell can work out.
pub(super) fn has_unknown_operand(command: &[Word], shell: &Expander<'_>, folder: &Path) -> bool {
    let Some((name, arguments)) = command.split_first() else { return false };
    let command = [&[name.as_program()], arguments].concat();
    let is_unknown = |word: &Word| word.kind == WordKind::Expanded || shell.paths(word, folder).is_none();
    operands(&command).iter().any(|operand| is_unknown(&operand.word))
}

fn above_wildcards(path: &Path) -> &Path {
    let has_wildcard = |path: &&Path| path.as_os_str().as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte));
    path.ancestors().find(|path| !has_wildcard(path)).unwrap_or(path)
}

fn operands(command: &[Word]) -> Vec<Operand> {
    let Some((name, arguments)) = command.split_first() else { return Vec::new() };
    let program = name.text.as_str();
    let is_writer = WRITERS.contains(&program) || COPIERS.contains(&program);
    let is_searcher = SEARCHERS.contains(&program);
    let compares_files = program == "git" && arguments.first().is_some_and(|first| first.text == "diff");
    if !is_writer && !is_searcher && !compares_files && !READERS.contains(&program) {
        return Vec::new();
    }
    let arguments = match (program, arguments) {
        ("cd", []) => vec![Word::literal("~")],
        ("stat", _) => arguments.to_vec(),
        _ => without_option_texts(program, without_texts(program, arguments)),
    };
    let must_exist = is_searcher || compares_files;
    let named = arguments.iter().filter_map(|word| file_in(program, word));
    let named = named.map(|word| Operand { word, is_written: is_writer, must_exist });
    let outputs = if is_writer { Vec::new() } else { written_by(program, &arguments) };
    named.chain(outputs.into_iter().map(|word| Operand { word, is_written: true, must_exist })).collect()
}

fn without_option_texts(program: &str, mut arguments: Vec<Word>) -> Vec<Word> {
    let Some((_, options)) = TEXT_OPTIONS.iter().find(|(name, _)| *name == program) else { return arguments };
    let mut follows_option = false;
    arguments.retain(|word| {
        // A word that the shell works out may become several.
        let is_text = follows_option || options.iter().any(|option| word.text.starts_with(option));
        follows_option = !follows_option && options.contains(&word.text.as_str());
        !(is_text && word.is_literal())
    });
    arguments
}

/// An operand, or the path in `--file=x`, `-f/x` and `if=x`.
fn file_in(program: &str, word: &Word) -> Option<Word> {
    let text = match word.text.strip_prefix('-') {
        _ if word.kind == WordKind::Expanded => &word.text,
        _ if program == "dd" => word.text.split_once('=')?.1,
        Some(option) if option.starts_with('-') => option.split_once('=')?.1,
        Some(option) => Some(option.trim_start_matches(char::is_alphabetic)).filter(|rest| rest.contains('/'))?,
        None => &word.text,
    };
    Some(Word { text: text.to_owned(), ..*word })
}
