//! Finds and reads `.env` files and their like, in which a project keeps its secrets.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Workspace;
use super::text_file::read_text;

const OTHER_NAMES: [&str; 6] = [".dev.vars", ".envrc", ".flaskenv", ".npmrc", ".pypirc", "credentials"];
/// A file with one of these in its name shows what to fill in.
const TEMPLATE_MARKS: [&str; 4] = ["dist", "example", "sample", "template"];
/// These hold what a tool has fetched or built.
#[rustfmt::skip]
const SKIPPED_FOLDERS: [&str; 10] =
    [".cache", ".git", ".tox", ".venv", "__pycache__", "node_modules", "site-packages", "target", "vendor", "venv"];

pub(crate) fn is_env_file(path: &Path) -> bool {
    is_env_name(path.file_name().unwrap_or_default(), path.parent().is_some_and(holds_only_env_files))
}

fn holds_only_env_files(folder: &Path) -> bool {
    folder.iter().any(|name| name == ".envs")
}

fn is_env_name(name: &OsStr, is_among_env_files: bool) -> bool {
    let name = name.to_str().unwrap_or_default();
    let is_named_so = name.strip_prefix(".env").is_some_and(|rest| rest.starts_with(['.', '-', '_']))
        || name.ends_with(".env")
        || OTHER_NAMES.contains(&name);
    (is_named_so || is_among_env_files) && !name.split(['.', '-', '_']).any(|part| TEMPLATE_MARKS.contains(&part))
}

/// Those in and below these folders, the nearest first. No further folder is listed after `max_entries` names.
pub(crate) fn env_files_below(folders: &[&Path], max_entries: usize) -> Vec<PathBuf> {
    let mut pending: VecDeque<_> = folders.iter().map(|folder| folder.to_path_buf()).collect();
    let mut found = Vec::new();
    let mut entry_count = 0;
    while let Some(folder) = pending.pop_front() {
        if entry_count >= max_entries && !folders.contains(&folder.as_path()) {
            break;
        }
        let is_among_env_files = holds_only_env_files(&folder);
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            entry_count += 1;
            let name = entry.file_name();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                found.extend(is_env_name(&name, is_among_env_files).then(|| entry.path()));
            } else if !SKIPPED_FOLDERS.iter().any(|skipped| name == *skipped) {
                pending.push_back(entry.path());
            }
        }
    }
    found
}

/// The variables in such a file, less those that the last commit has in it or in its template. They are no secret any more.
pub(crate) fn private_variables(path: &Path, workspace: &Workspace) -> Vec<(String, String)> {
    let mut relatives = TEMPLATE_MARKS.map(|mark| path.with_file_name(format!(".env.{mark}"))).to_vec();
    relatives.push(path.to_owned());
    let public: HashSet<_> = workspace.committed_texts(&relatives).iter().flat_map(|text| variables_in(text)).collect();
    let variables = read_text(path, None).map(|text| variables_in(&text)).unwrap_or_default();
    variables.into_iter().filter(|variable| !public.contains(variable)).collect()
}

/// Each `NAME=value`, also in a comment. The programs that read such files disagree, so a value is given in each of its readings.
pub(crate) fn variables_in(text: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let rest = &text[start..];
        start += line.len();
        let Some((before, after)) = line.split_once('=') else { continue };
        let name = before.trim_end().rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        let readings = match after.trim_start().chars().next() {
            Some(quote @ ('"' | '\'' | '`')) => quoted(rest[before.len() + 1..].trim_start(), quote),
            _ => vec![after.split(" #").next().unwrap_or_default().trim().to_owned()],
        };
        variables.extend(readings.into_iter().map(|value| (name.to_owned(), value)));
    }
    variables
}

/// What stands between the quotes at the start of `text`: as it is written, and without its escapes.
fn quoted(text: &str, quote: char) -> Vec<String> {
    let inner = &text[1..];
    let end = inner.match_indices(quote).map(|(end, _)| end).find(|end| !inner[..*end].ends_with('\\'));
    let written = end.map_or_else(|| inner.lines().next().unwrap_or_default(), |end| &inner[..end]);
    let unescaped = written.replace("\\n", "\n").replace("\\\"", "\"").replace("\\$", "$").replace("\\\\", "\\");
    if unescaped == written { vec![unescaped] } else { vec![written.to_owned(), unescaped] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_however_it_is_written() {
        let text = "A=one\nexport B = two # note\n\n# C='th#ree'\nD=\"fo\\\"ur\"\n//host/:_authToken=five\nE=\"six\nseven\"\nF='open";
        let expected = [
            ("A", "one"),
            ("B", "two"),
            ("C", "th#ree"),
            ("D", "fo\\\"ur"),
            ("D", "fo\"ur"),
            ("_authToken", "five"),
            ("E", "six\nseven"),
            ("F", "open"),
        ];
        assert_eq!(variables_in(text), expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
}
