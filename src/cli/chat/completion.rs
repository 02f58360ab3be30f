//! Completes `/commands` and `@files`.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::path::PathBuf;

use nucleo_matcher::Matcher;
use nucleo_matcher::pattern::AtomKind::Fuzzy;
use nucleo_matcher::pattern::{Atom, CaseMatching, Normalization};

/// More would hold up the first `@` in a huge tree.
const MAX_FILES: usize = 100_000;
const MAX_CANDIDATES: usize = 50;

#[derive(Default)]
pub(super) struct Completion {
    /// Without their slash.
    pub commands: Vec<String>,
    folder: PathBuf,
    files: OnceCell<Vec<String>>,
}

impl Completion {
    pub(super) fn new(mut commands: Vec<String>, folder: PathBuf) -> Self {
        commands.sort();
        commands.dedup();
        Self { commands, folder, files: OnceCell::new() }
    }

    /// A turn may have made or removed some.
    pub(super) fn forget_files(&mut self) {
        self.files.take();
    }

    /// What could replace the [`last_word`] of `typed`, best first.
    pub(super) fn candidates(&self, typed: &str) -> Vec<String> {
        let word = last_word(typed);
        if let Some(start) = word.strip_prefix('/').filter(|_| word == typed) {
            return self
                .commands
                .iter()
                .filter(|name| name.starts_with(start))
                .map(|name| format!("/{name}"))
                .collect();
        }
        let Some(part) = word.strip_prefix('@') else { return Vec::new() };
        let pattern =
            Atom::new(part.trim_start_matches("./"), CaseMatching::Ignore, Normalization::Smart, Fuzzy, false);
        let mut matcher = Matcher::new(nucleo_matcher::Config::DEFAULT.match_paths());
        let mut ranked = pattern.match_list(self.files.get_or_init(|| self.list_files()), &mut matcher);
        ranked.sort_unstable_by_key(|&(path, score)| (Reverse(score), path.len(), path));
        let mention = |path: &String| if path.contains(' ') { format!("@\"{path}\"") } else { format!("@{path}") };
        ranked.into_iter().take(MAX_CANDIDATES).map(|(path, _)| mention(path)).collect()
    }

    fn list_files(&self) -> Vec<String> {
        let mut walk = ignore::WalkBuilder::new(&self.folder);
        walk.hidden(false)
            .filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != qport::Store::DEFAULT_DIRECTORY);
        let files = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
        let names = files.filter_map(|entry| Some(entry.path().strip_prefix(&self.folder).ok()?.to_str()?.to_owned()));
        names.take(MAX_FILES).collect()
    }
}

pub(super) fn last_word(typed: &str) -> &str {
    typed.rsplit(char::is_whitespace).next().unwrap_or_default()
}
