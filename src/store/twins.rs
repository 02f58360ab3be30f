//! Keeps the two names of a session's file together: one in the directory, and its twin in the vault.
//!
//! They part when something replaces the file in the directory: an editor, or git with a stale copy.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::document::{Document, Scope};
use super::folders::{Area, Folders};
use super::{journal, log};
use crate::session::{Parent, SessionId, Usage};
use crate::{Error, Result, disk};

/// Writes a new file under two names, whole or not at all. Each name comes with a free one on its file system.
pub(super) fn replace_both(
    [twin, path]: [&Path; 2],
    [twin_draft, draft]: &[PathBuf; 2],
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<File> {
    // A leftover draft may be a further name of the session's file, which must not be emptied.
    disk::remove(twin_draft)?;
    let mut file = disk::create(twin_draft)?;
    let put_in_place = || {
        disk::change("write", path, || fill(&mut file))?;
        disk::sync(&file, path)?;
        // The directory comes first, since a twin alone counts as a session that the user removed.
        disk::link_over(twin_draft, path, draft)?;
        disk::sync_folder_of(path)?;
        disk::rename(twin_draft, twin)
    };
    // On a full disk, the draft holds the space that the journal needs.
    put_in_place().inspect_err(|_| drop(std::fs::remove_file(twin_draft)))?;
    Ok(file)
}

/// Writes a session's file. The caller holds its lock.
pub(super) fn save(folders: &Folders, document: &mut Document) -> Result<()> {
    let id = document.session.id().clone();
    folders.prepare(Area::Journals)?;
    folders.prepare(Area::Sessions)?;
    let (twin, path) = (folders.twin_path(&id), folders.path(&id));
    document.save(&path, |fill| replace_both([&twin, &path], &folders.draft_paths(&id), fill))
}

/// Whether both names exist, and lead to different files.
pub(super) fn have_parted(folders: &Folders, id: &SessionId) -> bool {
    let (path, twin) = (folders.path(id), folders.twin_path(id));
    !disk::is_same(&path, &twin) && disk::exists(&twin) && disk::exists(&path)
}

/// Whether `found`, which has appeared in the directory, takes the place of `known`.
///
/// It does if it is the same version after the user's edit, or has the longer history.
pub(super) fn wins(found: &Document, known: &Document) -> bool {
    let progress = |document: &Document| {
        let metadata = &document.session.head.metadata;
        (metadata.message_count, metadata.journal_seq)
    };
    found.version() == known.version() || progress(found) >= progress(known)
}

/// The two files of a session whose names have parted.
struct Rivals {
    found: Document,
    /// The twin, with all that its journal holds.
    known: Document,
    /// Whether `found` is the twin after the user's edit, so that the journal belongs to it too.
    is_edit: bool,
}

impl Rivals {
    fn read(folders: &Folders, id: &SessionId, found: Document) -> Result<Self> {
        let (mut known, journal_path) =
            (Document::read(id, &folders.twin_path(id), Scope::Whole)?, folders.journal_path(id));
        let is_edit = found.version() == known.version();
        if let Some(journal) = disk::read_if_present(&journal_path)? {
            journal::replay(&journal, &journal_path, &mut known);
        }
        Ok(Self { found, known, is_edit })
    }
}

/// For a reader: the session, if the file in the directory and the journal do not belong together.
/// Only [`rejoin`] changes anything.
pub(super) fn read_if_parted(folders: &Folders, id: &SessionId) -> Option<Document> {
    let found = have_parted(folders, id).then(|| Document::read(id, &folders.path(id), Scope::Whole).ok())??;
    let Rivals { found, known, .. } = Rivals::read(folders, id, found).ok().filter(|rivals| !rivals.is_edit)?;
    Some(if wins(&found, &known) { found } else { known })
}

/// Makes both names lead to the better file, and keeps whatever only the other has. The caller holds the lock.
///
/// A file in the directory that cannot be read stays as it is, for a repair or a later release.
pub(super) fn rejoin(folders: &Folders, id: &SessionId) -> Result<()> {
    if !have_parted(folders, id) {
        return Ok(());
    }
    let (path, twin) = (folders.path(id), folders.twin_path(id));
    let Ok(found) = Document::read(id, &path, Scope::Whole) else { return Ok(()) };
    let Rivals { found, known, is_edit } = match Rivals::read(folders, id, found) {
        Err(Error::Damaged { .. } | Error::NoSuchSession { .. }) => {
            folders.keep_original(id, &twin)?;
            return link_twin(folders, id);
        }
        rivals => rivals?,
    };
    if is_edit {
        return link_twin(folders, id);
    }
    if wins(&found, &known) {
        keep_if_diverged(folders, known, &found)?;
        // The journal goes on from the twin, so it must not be added to another history.
        disk::remove(&folders.journal_path(id))?;
        return link_twin(folders, id);
    }
    keep_if_diverged(folders, found, &known)?;
    let [_, draft] = folders.draft_paths(id);
    disk::link_over(&twin, &path, &draft)?;
    folders.notify(stale_notice(&path));
    disk::sync_folder_of(&path)
}

pub(super) fn stale_notice(path: &Path) -> String {
    format!("{} had been replaced by an older copy; the longer history was put back", path.display())
}

/// Makes the twin a name of the file in the directory.
pub(super) fn link_twin(folders: &Folders, id: &SessionId) -> Result<()> {
    folders.prepare(Area::Journals)?;
    folders.prepare(Area::Sessions)?;
    let ([draft, _], twin) = (folders.draft_paths(id), folders.twin_path(id));
    // The program that wrote the file may not have synced it.
    disk::sync(&disk::open(&folders.path(id))?, &twin)?;
    disk::link_over(&folders.path(id), &twin, &draft)?;
    disk::sync_folder_of(&twin)
}

/// Stores the losing copy as a fork, if it has messages that the winner lacks. Both were read whole.
pub(super) fn keep_if_diverged(folders: &Folders, mut loser: Document, winner: &Document) -> Result<()> {
    let shared = loser.session.messages.iter().zip(&winner.session.messages).take_while(|(a, b)| a == b).count();
    if shared == loser.session.messages.len() {
        return Ok(());
    }
    loser.keep_partial_reply();
    let (id, turn) = (winner.session.id(), loser.session.turns().filter(|(_, prompt)| *prompt <= shared).count());
    // Named for what it holds, so that a copy that keeps coming back is forked once.
    let fork_id = SessionId::derived_from(&format!("{id} {:?}", loser.version()));
    let logs = log::of_session(folders, id, &loser.session);
    let head = &mut loser.session.head;
    head.session_id = fork_id.clone();
    head.title += " (other copy)";
    head.metadata.usage = Usage::default();
    head.metadata.total_cost_usd = Default::default();
    head.metadata.settings.parent = Some(Parent { session_id: id.clone(), turn: Some(turn), messages: shared });
    head.metadata.settings.native_session = None;
    head.metadata.settings.import = None;
    if !disk::exists(&folders.path(&fork_id)) {
        log::store_all(folders, &fork_id, &logs)?;
        save(folders, &mut loser)?;
    }
    folders.notify(format!("two copies of {id} had both gone on; the other one is now the session {fork_id}"));
    Ok(())
}
