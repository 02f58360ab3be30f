//! Checks the files that a reading command is given.

use std::path::{Path, PathBuf};

use super::programs::{Program, Use};
use crate::policy::permission::named_files::{MAX_MATCHES, expand};
use crate::policy::permission::path_pattern::PathSet;
use crate::policy::permission::word::{Word, WordKind, names_other_home};
use crate::workspace::{Workspace, depends_on_process};

/// A larger tree is not searched to its end, and counts as holding what is looked for.
const MAX_WALKED_FILES: usize = 100_000;

/// Their value is a pattern, so a wildcard in it cannot bring in a file.
const FILTER_OPTIONS: [&str; 4] = ["--include=", "--exclude=", "--exclude-dir=", "--glob="];

/// What may be read unasked.
pub(in crate::policy::permission) struct Readable<'a> {
    pub workspace: &'a Workspace,
    /// The workspace's root, and the folders that the user has added.
    pub roots: Vec<&'a Path>,
    /// The files that rules forbid reading, or ask about. `None` if there are no such rules.
    pub guarded: Option<PathSet>,
}

impl Readable<'_> {
    pub(in crate::policy::permission) fn is_inside(&self, path: &Path) -> bool {
        let real = self.workspace.resolve(path);
        real == Path::new("/dev/null") || self.roots.iter().any(|root| real.starts_with(root))
    }

    pub(in crate::policy::permission) fn is_guarded(&self, path: &Path) -> bool {
        let names = [self.workspace.normalise(path), self.workspace.resolve(path)];
        self.guarded.as_ref().is_some_and(|guarded| names.iter().any(|name| guarded.contains(name)))
    }

    /// The same for a path whose folder is resolved. It is quicker.
    pub(super) fn may_be_guarded(&self, path: &Path) -> bool {
        self.guarded
            .as_ref()
            .is_some_and(|guarded| guarded.contains(path) || (path.is_symlink() && self.is_guarded(path)))
    }

    fn holds_guarded_file(&self, folder: &Path) -> bool {
        let Some(guarded) = &self.guarded else { return false };
        !holds_none(&self.workspace.resolve(folder), |path| guarded.contains(path))
    }

    /// Whether the shell would find the program in the workspace, as through `.` or `node_modules/.bin` on `PATH`.
    pub(in crate::policy::permission) fn supplies_program(&self, name: &str, folder: &Path) -> bool {
        let entries = std::env::split_paths(self.workspace.env.get("PATH").unwrap_or_default());
        let found = entries.map(|entry| folder.join(entry)).find(|entry| entry.join(name).is_file());
        found.is_some_and(|entry| self.is_inside(&entry) && !self.is_inside(Path::new("/")))
    }

    /// Every path that a word may stand for in `folder`. `None` if the shell could make more of it than that.
    pub(super) fn paths_of(&self, word: &Word, folder: &Path) -> Option<Vec<PathBuf>> {
        let text = word.text.as_str();
        // `.*` matches `..` in older shells.
        let may_match_parent = |part: &str| part.starts_with(".*") || part.starts_with(".?");
        let is_understood = match word.kind {
            WordKind::Literal => true,
            WordKind::Pattern => {
                (!text.starts_with('-') || FILTER_OPTIONS.iter().any(|option| text.starts_with(option)))
                    && !text.contains(['[', '{', '\\'])
                    && !text.split('/').any(may_match_parent)
            }
            WordKind::Expanded => false,
        };
        if !is_understood || names_other_home(text) {
            return None;
        }
        let mut paths = expand(word, folder, self.workspace);
        // A wildcard may bring in a file whose name is an option.
        let is_option = |path: &PathBuf| {
            path.strip_prefix(folder).is_ok_and(|name| name.as_os_str().as_encoded_bytes().starts_with(b"-"))
                && path.symlink_metadata().is_ok()
        };
        if paths.len() >= MAX_MATCHES || (!word.is_literal() && paths.iter().any(is_option)) {
            return None;
        }
        // In quotes, `~` and `$HOME` are names like any other.
        let value = text.strip_prefix("--").and_then(|option| option.split_once('=')).map(|(_, value)| value);
        paths.extend([text].into_iter().chain(value).map(|text| folder.join(text)));
        (!paths.iter().any(|path| depends_on_process(path))).then_some(paths)
    }

    /// Whether a program that runs in `folder` reads only what it may.
    pub(super) fn covers(&self, program: &Program, arguments: &[Word], folder: &Path) -> bool {
        let is_covered = |word: &Word, path: &PathBuf| match program.uses {
            Use::Nothing if word.is_literal() => true,
            // After a `cd` it is not known which folder a name starts from. It cannot be one in which there is no such file.
            _ if path.symlink_metadata().is_err() => {
                program.takes_patterns || !word.text.starts_with(['/', '~']) || self.is_inside(path)
            }
            Use::Contents if word.text == "/" => true,
            Use::Nothing | Use::Names => self.is_inside(path),
            Use::Contents => self.is_inside(path) && !self.is_guarded(path),
            Use::Trees => self.is_inside(path) && !self.is_guarded(path) && !self.holds_guarded_file(path),
        };
        let covers_word = |word: &Word| {
            self.paths_of(word, folder).is_some_and(|paths| paths.iter().all(|path| is_covered(word, path)))
        };
        let operands = search_operands(program, arguments).unwrap_or_default();
        let is_pattern = |place: usize| operands.first() == Some(&place) && arguments[place].is_literal();
        let searches_folder = program.uses == Use::Trees && operands.len() < 2;
        arguments.iter().enumerate().all(|(place, word)| is_pattern(place) || covers_word(word))
            && !(searches_folder && self.holds_guarded_file(folder))
    }
}

/// Whether nothing in a folder, at any depth, passes the test. Links are not followed.
pub(in crate::policy::permission) fn holds_none(folder: &Path, test: impl Fn(&Path) -> bool) -> bool {
    let walk = ignore::WalkBuilder::new(folder).standard_filters(false).build();
    !walk.flatten().enumerate().any(|(count, entry)| count >= MAX_WALKED_FILES || test(entry.path()))
}

/// For a search whose options are all known: the places of its pattern, and then of its paths.
fn search_operands(program: &Program, arguments: &[Word]) -> Option<Vec<usize>> {
    let (without_value, with_value) = match ["grep", "rg"].map(|name| program.is_called(name)) {
        // `git grep` is not called `egrep`, and has other options.
        [true, _] if program.is_called("egrep") => ("EFHIPachilnoqrsvwx", "ABCm"),
        [_, true] => ("FHNPSacilnoqsuvwx", "ABCgmt"),
        _ => return None,
    };
    let mut operands = Vec::new();
    let mut places = 0..arguments.len();
    while let Some(place) = places.next() {
        let text = &arguments[place].text;
        match text.strip_prefix('-').map(|letters| letters.trim_start_matches(|letter| without_value.contains(letter)))
        {
            _ if text == "-" => return None,
            None => operands.push(place),
            Some("") => {}
            Some(_) if FILTER_OPTIONS.iter().chain(&["--type=", "--color="]).any(|option| text.starts_with(option)) => {
            }
            // A wildcard in a value could become several words.
            Some(rest) if rest.len() == 1 && with_value.contains(rest) => {
                places.next().filter(|value| arguments[*value].is_literal()).map(drop)?
            }
            Some(rest) if rest.starts_with(|letter| with_value.contains(letter)) => {}
            Some(_) => return None,
        }
    }
    Some(operands)
}
