//! The record of what the user has trusted. It lies in their own folder, where no checkout can write.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::file::user_folder;
use crate::error::Input;
use crate::session::Digest;
use crate::system::disk;
use crate::workspace::{Workspace, replace_file};
use crate::{Error, Result};

const MAX_RECORD_BYTES: u64 = 16 << 20;

/// It holds the requests themselves, so there is no hash to forge.
#[derive(Serialize, Deserialize)]
struct Record {
    root: String,
    requests: Vec<String>,
}

/// The checkouts whose trust holds in the workspace, its own first.
fn checkouts(workspace: &Workspace) -> impl Iterator<Item = &Path> {
    [workspace.root()].into_iter().chain(workspace.is_session_tree().then(|| workspace.main_root()))
}

/// Where the record of the checkout at `root` lies. `None` without a home folder.
fn record_path(workspace: &Workspace, root: &str) -> Option<PathBuf> {
    let name = format!("{}.json", Digest::of(root.as_bytes()).as_str());
    Some(user_folder(workspace)?.join("trusted").join(name))
}

pub(super) fn recorded(workspace: &Workspace) -> Vec<String> {
    let read = |root: &Path| {
        let root = root.display().to_string();
        let bytes = disk::read_regular(&record_path(workspace, &root)?, MAX_RECORD_BYTES).ok()?;
        serde_json::from_slice::<Record>(&bytes).ok().filter(|record| record.root == root)
    };
    checkouts(workspace).filter_map(read).flat_map(|record| record.requests).collect()
}

pub(super) fn record(workspace: &Workspace, requests: &[String]) -> Result<()> {
    // Trust is withdrawn wherever it comes from.
    for root in checkouts(workspace).filter(|root| requests.is_empty() || *root == workspace.root()) {
        let record = Record { root: root.display().to_string(), requests: requests.to_vec() };
        let path = record_path(workspace, &record.root)
            .ok_or_else(|| Error::invalid(Input::Setting, "there is no home folder to record trust in; set HOME"))?;
        // A server's settings may hold a token.
        replace_file(&path, format!("{:#}\n", serde_json::json!(record)).as_bytes(), 0o600)
            .map_err(Error::io("write", &path))?;
    }
    Ok(())
}
