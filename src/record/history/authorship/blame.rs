//! Finds the turn that wrote each line of a file.

use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::index::with_index;
use super::replay::Writer;
use super::versions::{lines_in, on_disk};
use crate::error::Input;
use crate::record::store::Store;
use crate::session::SessionId;
use crate::system::disk::read_regular;
use crate::system::text::FileEncoding;
use crate::workspace::Workspace;
use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// One line of a file, and where it came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BlameLine {
    /// The line's number, from 1.
    pub line: usize,
    /// Its text.
    pub text: String,
    /// The session in which an agent wrote it, if one did.
    pub session_id: Option<SessionId>,
    /// The turn in which it did.
    pub turn: Option<usize>,
    /// The start of that turn's prompt.
    pub prompt: Option<String>,
    /// The length of the transcript when the call began.
    #[serde(skip)]
    pub(super) message: usize,
}

/// A file's name from the workspace's root, and its bytes.
pub(super) fn read(workspace: &Workspace, path: &Path) -> Result<(PathBuf, Vec<u8>)> {
    let full = workspace.resolve(path);
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::invalid(
            Input::File,
            format!("cannot blame {}: {cause}; name a text file in the workspace", path.display()),
        )
    };
    let name = full.strip_prefix(workspace.root()).ok().filter(|_| full.is_file());
    let name = name.ok_or_else(|| unusable(&"there is no such file here"))?;
    let bytes = read_regular(&full, MAX_FILE_BYTES).map_err(|error| unusable(&error))?;
    if crate::system::text::decode(&bytes).contains('\0') {
        return Err(unusable(&"it is binary"));
    }
    Ok((name.to_owned(), bytes))
}

pub(crate) fn blame(workspace: &Workspace, store: &Store, path: &Path) -> Result<Vec<BlameLine>> {
    let (name, bytes) = read(workspace, path)?;
    let lines = lines_in(&bytes);
    let repository = git2::Repository::open(workspace.root()).ok();
    let text = FileEncoding::of(&bytes).decode(&bytes);
    with_index(workspace, store, |index| {
        let mut replay = index.replay(name.as_os_str(), &lines, |_| false)?;
        let authors = replay.authors(&lines, repository.as_ref(), |other| on_disk(&workspace.root().join(other)));
        let mut prompts = HashMap::new();
        let mut blamed = Vec::new();
        for ((line, text), author) in (1..).zip(text.trim_start_matches('\u{feff}').lines()).zip(authors) {
            let mut one =
                BlameLine { line, text: text.to_owned(), session_id: None, turn: None, prompt: None, message: 0 };
            if let Some(author) = author {
                let Writer { session: id, call, .. } = replay.writer(author);
                let prompt = match prompts.entry(author) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(index.prompt(id, call.turn)?),
                };
                let prompt = prompt.clone();
                one = BlameLine {
                    session_id: Some(id.clone()),
                    turn: Some(call.turn),
                    prompt,
                    message: call.message,
                    ..one
                };
            }
            blamed.push(one);
        }
        Ok(blamed)
    })
}
