//! What sessions did to the files: by turn, and by line.

use std::collections::HashMap;
use std::path::Path;

use serde::Serialize;
use similar::{DiffOp, TextDiff};
use tokio_util::sync::CancellationToken;

use super::turns::start_of_turn;
use crate::session::{Checkpoint, Session, SessionId, TreeId};
use crate::store::{Scope, Store};
use crate::text::{decode_piece, one_line};
use crate::workspace::{Snapshots, Version, Workspace};
use crate::{Error, Result};

/// What one turn changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TurnDiff {
    /// The turn's number, from 1.
    pub turn: usize,
    /// The start of its prompt.
    pub prompt: String,
    /// The files that it created, changed or deleted.
    pub files: Vec<String>,
    /// The changes, as `git apply` takes them.
    pub patch: String,
}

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

fn prompt_of(session: &Session, turn: usize) -> String {
    let prompt = start_of_turn(session, turn).map(|message| session.messages[message - 1].typed());
    one_line(&prompt.unwrap_or_default(), 200)
}

fn open_snapshots(store: &Store) -> Result<Snapshots> {
    Snapshots::open(&store.snapshot_folder()?)
}

/// The second snapshot of a checkpoint. A turn that is running, or crashed, has the work tree as it is.
fn closing_tree(
    workspace: &Workspace,
    store: &Store,
    checkpoint: &Checkpoint,
    snapshots: &Snapshots,
) -> Result<TreeId> {
    let now = || {
        snapshots
            .take(workspace, store.directory(), Some(checkpoint), &[], &CancellationToken::new())
            .map(|snapshot| snapshot.tree)
    };
    checkpoint.after.clone().map_or_else(now, Ok)
}

pub(super) fn diff(workspace: &Workspace, store: &Store, id: &SessionId, turn: Option<usize>) -> Result<Vec<TurnDiff>> {
    let (session, _) = store.read(id, Scope::Whole)?;
    turn.map(|turn| start_of_turn(&session, turn)).transpose()?;
    let mut diffs = Vec::new();
    for checkpoint in &session.head.workspace_context.checkpoints {
        let Some(turn) = checkpoint.turn.filter(|number| turn.is_none_or(|only| only == *number)) else { continue };
        let snapshots = open_snapshots(store)?;
        let (files, patch) =
            snapshots.patch(&checkpoint.before, &closing_tree(workspace, store, checkpoint, &snapshots)?)?;
        diffs.extend((!files.is_empty()).then(|| TurnDiff { turn, prompt: prompt_of(&session, turn), files, patch }));
    }
    Ok(diffs)
}

pub(super) fn has_touched(workspace: &Workspace, store: &Store, id: &SessionId, path: &Path) -> Result<bool> {
    let name = workspace.name_of(&workspace.resolve(path));
    let context = store.read(id, Scope::Live)?.0.head.workspace_context;
    let is_it = |other: &String| Path::new(other).starts_with(&name);
    let changed = |checkpoint: &Checkpoint| {
        open_snapshots(store).ok()?.patch(&checkpoint.before, checkpoint.after.as_ref()?).ok()
    };
    Ok(context.files.keys().any(is_it)
        || context.checkpoints.iter().filter_map(changed).any(|(files, _)| files.iter().any(is_it)))
}

pub(super) fn blame(workspace: &Workspace, store: &Store, path: &Path) -> Result<Vec<BlameLine>> {
    let full = workspace.resolve(path);
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::Invalid(format!("cannot blame {}: {cause}; name a text file in the workspace", path.display()))
    };
    let name = full
        .strip_prefix(workspace.root())
        .ok()
        .filter(|_| full.is_file())
        .ok_or_else(|| unusable(&"there is no such file here"))?;
    let text = |version: Option<Version>| {
        version.map(|version| decode_piece(&version.bytes).replace("\r\n", "\n")).unwrap_or_default()
    };
    let now = text(Some(Version::read(&full).map_err(|error| unusable(&error))?));

    let mut steps = Vec::new();
    for summary in store.list()? {
        let Ok((Session { head, .. }, _)) = store.read(&summary.session_id, Scope::Live) else { continue };
        let inherited = head
            .metadata
            .settings
            .parent
            .filter(|parent| store.path(&parent.session_id).exists())
            .map_or(0, |parent| parent.messages);
        for checkpoint in
            head.workspace_context.checkpoints.into_iter().filter(|checkpoint| !checkpoint.is_within(inherited))
        {
            let snapshots = open_snapshots(store)?;
            // An imported session's snapshots are elsewhere.
            let Ok(before) = snapshots.version(&checkpoint.before, name) else { continue };
            let after = snapshots.version(&closing_tree(workspace, store, &checkpoint, &snapshots)?, name)?;
            steps.extend((before != after).then(|| {
                (checkpoint.at, checkpoint.turn.map(|turn| (head.session_id.clone(), turn)), text(before), text(after))
            }));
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
        let (prompt, (session_id, turn)) = (author.as_ref().and_then(&mut prompt), author.unzip());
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
