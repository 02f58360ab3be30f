//! Finds the turn that wrote each line of a file.

use std::collections::HashMap;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use similar::{DiffOp, TextDiff};

use super::recorded::{Recorded, own_checkpoints};
use super::turns::prompt_of;
use crate::error::Input;
use crate::record::snapshot::Entry;
use crate::record::store::{Scope, Store};
use crate::session::{Session, SessionId};
use crate::system::disk::read_regular;
use crate::workspace::Workspace;
use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// A line of a file, and who wrote it.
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
}

pub(crate) fn blame(workspace: &Workspace, store: &Store, path: &Path) -> Result<Vec<BlameLine>> {
    let full = workspace.resolve(path);
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::invalid(
            Input::File,
            format!("cannot blame {}: {cause}; name a text file in the workspace", path.display()),
        )
    };
    let name = full
        .strip_prefix(workspace.root())
        .ok()
        .filter(|_| full.is_file())
        .ok_or_else(|| unusable(&"there is no such file here"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    let now = text(&read_regular(&full, MAX_FILE_BYTES).map_err(|error| unusable(&error))?);

    let mut steps = Vec::new();
    let mut opened = None;
    for summary in store.list()? {
        let Ok((Session { head, .. }, _)) = store.read(&summary.session_id, Scope::Live) else { continue };
        let mut at = Timestamp::MIN;
        for checkpoint in own_checkpoints(store, &head) {
            // A session's checkpoints are in their real order, even where their times are not.
            at = at.max(checkpoint.at);
            let recorded = match &mut opened {
                Some(recorded) => recorded,
                unopened => unopened.insert(Recorded::open(workspace, store)?),
            };
            // Snapshots may have been deleted, and an imported session's are elsewhere.
            let Ok(set) = recorded.changes(&head, &checkpoint) else { continue };
            let change = set.changes.iter().find(|change| change.path() == name && change.has_contents());
            let Some(change) = change.filter(|_| recorded.site.is_project_of(&set.origin)) else { continue };
            let version = |side: Option<Entry>| match side.filter(|entry| entry.has_content()) {
                Some(entry) => recorded.objects.content(entry.id).map(|bytes| text(&bytes)),
                None => Some(String::new()),
            };
            let author =
                checkpoint.turn.filter(|_| change.uncertainty.is_none()).map(|turn| (head.session_id.clone(), turn));
            if let (Some(before), Some(after)) = (version(change.before), version(change.after)) {
                steps.push((at, author, before, after));
            }
        }
    }
    steps.sort_by_key(|(at, ..)| *at);

    let mut tracker = Tracker::default();
    for (_, author, before, after) in steps {
        tracker.advance(before, None);
        tracker.advance(after, author);
    }
    tracker.advance(now, None);
    let mut sessions = HashMap::new();
    let mut prompt = |(id, turn): &Author| {
        let session = sessions.entry(id.clone()).or_insert_with(|| store.read(id, Scope::Whole).ok());
        session.as_ref().map(|(session, _)| prompt_of(session, *turn))
    };
    let line = |(line, (text, author)): (usize, (&str, Option<Author>))| {
        let prompt = author.as_ref().and_then(&mut prompt);
        let (session_id, turn) = author.unzip();
        BlameLine { line, text: text.to_owned(), session_id, turn, prompt }
    };
    Ok((1..).zip(tracker.text.lines().zip(tracker.authors)).map(line).collect())
}

type Author = (SessionId, usize);

/// Follows a file through its versions, and each line's author with it.
#[derive(Default)]
struct Tracker {
    text: String,
    authors: Vec<Option<Author>>,
    /// A version that comes back, by a rewind or a checkout, comes back with its authors.
    earlier: HashMap<String, Vec<Option<Author>>>,
}

impl Tracker {
    fn advance(&mut self, text: String, author: Option<Author>) {
        let authors = self.earlier.get(&text).filter(|_| author.is_none()).cloned().unwrap_or_else(|| {
            let (old, new): (Vec<_>, Vec<_>) = (self.text.lines().collect(), text.lines().collect());
            let mut authors = vec![author; new.len()];
            for op in TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_slices(&old, &new).ops() {
                if let DiffOp::Equal { old_index, new_index, len } = *op {
                    authors[new_index..][..len].clone_from_slice(&self.authors[old_index..][..len]);
                }
            }
            authors
        });
        self.earlier.insert(text.clone(), authors.clone());
        self.text = text;
        self.authors = authors;
    }
}
