//! The stores that this user has worked in, for `--all-projects`.
//!
//! Each is one small file in the state folder, so that no two processes need to agree on a list.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use qport::{Config, SessionId, Store};

use super::terminal;

/// Longer than any path.
const MAX_RECORD_BYTES: u64 = 1 << 16;

fn records() -> Option<PathBuf> {
    Some(Config::new(".").with_env(std::env::vars_os()).state_dir()?.join("stores"))
}

/// A home that cannot be written must not fail a command, so a failure only leaves the store unlisted.
pub(super) fn remember(store: &Store) {
    let directory = store.directory().as_os_str().as_bytes();
    let record = records().map(|folder| folder.join(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(directory))));
    if let Some(record) = record.filter(|record| !record.exists() && store.is_used()) {
        let _ = qport::io::replace_file(&record, directory, 0o600);
    }
}

/// The folders of session files. One that git has cleaned away still counts, as long as its project is there.
fn directories() -> Vec<PathBuf> {
    let records = records().into_iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let read = |record: std::fs::DirEntry| {
        let bytes = qport::io::read_regular(&record.path(), MAX_RECORD_BYTES).ok()?;
        Some(PathBuf::from(std::ffi::OsString::from_vec(bytes)))
    };
    let mut directories: Vec<_> =
        records.filter_map(read).filter(|path| path.parent().is_some_and(Path::is_dir)).collect();
    directories.sort();
    directories.dedup();
    directories
}

/// Where a store is, as people name it: by its project, unless they chose the folder.
fn name_of(directory: &Path) -> &Path {
    directory.parent().filter(|_| directory.ends_with(Store::DEFAULT_DIRECTORY)).unwrap_or(directory)
}

fn config_for(directory: &Path) -> Config {
    let mut config = Config::new(directory.parent().unwrap_or(directory)).with_env(std::env::vars_os());
    config.sessions_dir = Some(directory.to_owned());
    config
}

pub(super) struct Project {
    pub name: String,
    pub config: Config,
    pub store: Store,
}

impl Project {
    pub(super) fn of(config: Config, store: Store) -> Self {
        Self { name: name_of(store.directory()).display().to_string(), config, store }
    }

    /// Every known project but that of `own`.
    pub(super) fn others(own: &Store) -> impl Iterator<Item = Self> {
        directories().into_iter().filter(|directory| directory != own.directory()).filter_map(|directory| {
            let config = config_for(&directory);
            let store =
                config.store().inspect_err(|error| warn_of_left_out(&name_of(&directory).display().to_string(), error));
            store.ok().map(|store| Self::of(config, store))
        })
    }
}

pub(super) fn warn_of_left_out(project: &str, error: &qport::Error) {
    terminal::warn(&format!("{project} is left out: {error}"));
}

/// How to reach the session with this ID, if a known store other than `searched` has it.
pub(super) fn way_to(id: &str, searched: &Path) -> Option<String> {
    let id = id.parse::<SessionId>().ok()?;
    let has_it = |directory: &Path| config_for(directory).store().is_ok_and(|store| store.has(&id));
    let directory = directories().into_iter().find(|directory| directory != searched && has_it(directory))?;
    let flag = if name_of(&directory) == directory { "--directory" } else { "-C" };
    let name = name_of(&directory).display().to_string();
    Some(format!("that session lives in {name}; pass {flag} {}", shlex::try_quote(&name).ok()?))
}

/// A row of output, with its project if several are listed.
#[derive(serde::Serialize)]
pub(super) struct InProject<T> {
    #[serde(flatten)]
    pub row: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
}
