//! The record of what the user has trusted. It lies in their own folder, where no checkout can write.

use std::path::PathBuf;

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

fn locate(workspace: &Workspace, requests: &[String]) -> Option<(PathBuf, Record)> {
    let root = workspace.root().display().to_string();
    let name = format!("{}.json", Digest::of(root.as_bytes()).as_str());
    Some((user_folder(workspace)?.join("trusted").join(name), Record { root, requests: requests.to_vec() }))
}

pub(super) fn recorded(workspace: &Workspace) -> Vec<String> {
    let read = |(path, wanted): (PathBuf, Record)| {
        serde_json::from_slice::<Record>(&disk::read_regular(&path, MAX_RECORD_BYTES).ok()?)
            .ok()
            .filter(|stored| stored.root == wanted.root)
    };
    locate(workspace, &[]).and_then(read).map(|record| record.requests).unwrap_or_default()
}

pub(super) fn record(workspace: &Workspace, requests: &[String]) -> Result<()> {
    let (path, record) = locate(workspace, requests)
        .ok_or_else(|| Error::invalid(Input::Setting, "there is no home folder to record trust in; set HOME"))?;
    // A server's settings may hold a token.
    replace_file(&path, format!("{:#}\n", serde_json::json!(record)).as_bytes(), 0o600)
        .map_err(Error::io("write", &path))
}
