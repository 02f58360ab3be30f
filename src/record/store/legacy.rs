//! Reads a session as formats 1 and 2 stored it: a JSON file, and a journal of the changes since that was written.

use std::path::{Path, PathBuf};

use super::change::Record;
use super::continuation::{Continuation, Rebuilt};
use super::file::{self, line_at};
use super::folders::{Area, Folders};
use crate::Result;
use crate::session::SessionId;
use crate::system::disk;

/// A JSON file and its journal. Either may be missing.
pub(super) struct OldFiles {
    pub file: PathBuf,
    pub journal: PathBuf,
}

/// What an earlier release has left of a session. Format 2 kept a second name for the file in the vault, and one for
/// the journal in the directory, which may have come here with a copy of that.
pub(super) fn old_files(folders: &Folders, id: &SessionId) -> Vec<OldFiles> {
    let [copy, twin] = [folders.copy_path(id), folders.area(Area::Sessions).join(format!("{id}.json"))];
    let [journal, travelling] = [folders.old_journal_path(id), folders.hidden().join(format!("{id}.jsonl"))];
    let mut found = Vec::new();
    if disk::exists(&twin) {
        found.push(OldFiles { file: twin, journal });
    } else if disk::exists(&journal) {
        found.push(OldFiles { file: copy.clone(), journal });
    }
    if disk::exists(&travelling) {
        found.push(OldFiles { file: copy, journal: travelling });
    }
    found
}

impl OldFiles {
    pub(super) fn read(&self, id: &SessionId, warnings: &mut Vec<String>) -> Result<Continuation> {
        with_journal(file::read(id, &self.file)?.copy, &self.journal, warnings)
    }
}

/// Applies every intact record that the copy lacks, and reports the rest.
pub(super) fn with_journal(copy: Continuation, path: &Path, warnings: &mut Vec<String>) -> Result<Continuation> {
    let Some(journal) = disk::read_if_present(path)? else { return Ok(copy) };
    let mut rebuilt = Rebuilt::on(copy);
    // After a power cut, lost pages read as NULs, and a whole record may follow them on its line.
    let mut damage = memchr::memchr(0, &journal);
    for piece in journal.split(|byte| [b'\n', 0].contains(byte)).filter(|piece| !piece.trim_ascii().is_empty()) {
        match serde_json::from_slice::<Record>(piece) {
            Ok(record) if record.seq > rebuilt.state.session.head.metadata.journal_seq => rebuilt.apply(record, None),
            Ok(_) => {}
            Err(_) => damage = damage.or(Some(piece.as_ptr().addr() - journal.as_ptr().addr())),
        }
    }
    let mut copy = rebuilt.finish();
    if let Some(offset) = damage {
        // A lost record may be a message that later thinking was signed over.
        copy.head.metadata.settings.needs_preamble = true;
        let line = line_at(&journal, offset);
        warnings.push(format!("{} is damaged from line {line} on; every intact record was loaded", path.display()));
    }
    Ok(copy)
}
