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

fn locate(workspace: &Workspace, root: &Path, requests: &[String]) -> Option<(PathBuf, Record)> {
    let root = root.display().to_string();
    let name = format!("{}.json", Digest::of(root.as_bytes()).as_str());
    Some((user_folder(workspace)?.join("trusted").join(name), Record { root, requests: requests.to_vec() }))
}

pub(super) fn recorded(workspace: &Workspace) -> Vec<String> {
    let read = |(path, wanted): (PathBuf, Record)| {
        serde_json::from_slice::<Record>(&disk::read_regular(&path, MAX_RECORD_BYTES).ok()?)
            .ok()
            .filter(|stored| stored.root == wanted.root)
    };
    checkouts(workspace)
        .filter_map(|root| read(locate(workspace, root, &[])?))
        .flat_map(|record| record.requests)
        .collect()
}

pub(super) fn record(workspace: &Workspace, requests: &[String]) -> Result<()> {
    // Trust is withdrawn wherever it comes from.
    for root in checkouts(workspace).filter(|root| requests.is_empty() || *root == workspace.root()) {
        let (path, record) = locate(workspace, root, requests)
            .ok_or_else(|| Error::invalid(Input::Setting, "there is no home folder to record trust in; set HOME"))?;
        // A server's settings may hold a token.
        replace_file(&path, format!("{:#}\n", serde_json::json!(record)).as_bytes(), 0o600)
            .map_err(Error::io("write", &path))?;
    }
    Ok(())
}
