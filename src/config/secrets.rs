//! Gathers the secrets that qport can know, so that redaction finds them whatever their shape.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use crate::system::disk::Stamp;
use crate::system::process::{CREDENTIALS, Environment};
use crate::system::text::KnownSecrets;
use crate::tools::mcp::ServerConfig;
use crate::workspace::{Workspace, env_files_below, is_env_file, private_variables};

const MAX_FILES: usize = 1000;

/// How many names a search for `.env` files may look at, beside those in the root and in the starting folder.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Search {
    /// None: for each call.
    Top = 0,
    /// As many as no prompt will notice.
    Near = 1000,
    /// Once before any output is shown, or a session is exported.
    Whole = 200_000,
}

/// Clones share what has been found. A secret stays known after its file has changed.
#[derive(Debug, Clone, Default)]
pub(crate) struct Secrets {
    pub known: KnownSecrets,
    /// Each `.env` file, as it was when it was last read.
    files: Arc<Mutex<HashMap<PathBuf, Option<Stamp>>>>,
}

impl Secrets {
    /// Learns qport's own credentials, and the secrets among the variables and in the servers' settings.
    pub(super) fn learn_settings(&self, env: &Environment, servers: &[(String, ServerConfig)]) {
        for (name, value) in env.texts() {
            self.known.learn_variable(name, value);
            if name == "ANTHROPIC_CUSTOM_HEADERS" {
                for (header, value) in value.lines().filter_map(|line| line.split_once(':')) {
                    self.known.learn_variable(header, value.trim());
                }
            } else if CREDENTIALS.contains(&name) {
                self.known.learn_credential(value);
            }
        }
        for (_, server) in servers {
            let (ServerConfig::Stdio { env: named, .. } | ServerConfig::Http { headers: named, .. }) = server else {
                continue;
            };
            for (name, value) in named {
                self.known.learn_variable(name, value);
            }
        }
    }

    /// Reads the `.env` files that are new or have changed. `named` are the files that a call is about to use.
    pub(crate) fn learn_files(&self, workspace: &Workspace, search: Search, named: &[PathBuf]) {
        let mut tops = vec![workspace.cwd(), workspace.boundary()];
        tops.dedup();
        let found = env_files_below(&tops, search as usize);
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let found = found.into_iter().take(MAX_FILES);
        for path in named.iter().filter(|path| is_env_file(path)).cloned().chain(found) {
            files.entry(path).or_default();
        }
        for (path, last_read) in files.iter_mut() {
            let now = path.metadata().ok().as_ref().map(Stamp::of);
            if std::mem::replace(last_read, now) != now {
                for (name, value) in private_variables(path, workspace) {
                    self.known.learn_variable(&name, &value);
                }
            }
        }
    }
}
