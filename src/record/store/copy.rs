//! Keeps a session's copy: writes it from the master, and takes it as input if someone else has changed it.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::PathBuf;

use super::change::Change;
use super::continuation::{Continuation, StoredMessage};
use super::file::{self, Layout, Parsed};
use super::folders::{Area, Folders, MASTER_SUFFIX};
use super::join::{Origin, Relation};
use super::master::Master;
use super::receipt::{Receipt, Stamps};
use super::summary::SessionSummary;
use super::writer::Writer;
use super::{directory, legacy, log, reader};
use crate::session::{Head, SessionId};
use crate::system::disk::{self, Stamp};
use crate::{Error, Result};

const BUFFER_BYTES: usize = 128 * 1024;
/// `git clean` may remove the directory while a copy is being written.
const MAX_ATTEMPTS: usize = 5;

impl Writer {
    /// Brings the copy up to date, and returns its path. A recorded session has one from now on.
    pub(crate) fn save_copy(&mut self) -> Result<PathBuf> {
        if self.session().head.metadata.has_no_copy && !self.folders.is_in_background() {
            let mut head = self.session().head.clone();
            head.metadata.has_no_copy = false;
            self.record(Change::Head(Box::new(head)))?;
            self.exclude_from_packages();
        }
        self.refresh_copy().map(|()| self.folders.copy_path(self.id()))
    }

    /// Brings the copy up to date, if the session has one.
    pub(super) fn refresh_copy(&mut self) -> Result<()> {
        self.ensure_stored()?;
        self.catch_up()?;
        let stamps = Stamps::of(&self.folders, self.id());
        if self.receipt.as_ref().is_some_and(|receipt| receipt.stamps == stamps) {
            return Ok(());
        }
        let has_vanished =
            stamps.copy.is_none() && self.receipt.as_ref().is_some_and(|receipt| receipt.stamps.copy.is_some());
        if has_vanished && !self.session().head.metadata.has_no_copy && !self.folders.is_in_background() {
            self.folders.notices.add_restored_copy(self.id());
        }
        self.overwrite_copy()
    }

    /// Takes in what has happened to the session's files while this writer was idle.
    pub(crate) fn catch_up(&mut self) -> Result<()> {
        if !self.is_stored() {
            return Ok(());
        }
        self.keep_in_place()?;
        self.take_in_copy()
    }

    /// Writes the copy, whatever is there, unless the session is to have none. It needs no sync, since it can be written again.
    pub(super) fn overwrite_copy(&mut self) -> Result<()> {
        let folders = self.folders.clone();
        let id = self.id().clone();
        let master = self.master()?;
        master.sync()?;
        let partial = master.state.partial_reply().map(StoredMessage::of);
        let mut head = master.state.session.head.clone();
        head.metadata.message_count += usize::from(partial.is_some());

        let path = folders.copy_path(&id);
        if head.metadata.has_no_copy && !disk::exists(&path) {
            self.note_copy(None, &head, true)?;
            return keep_spare(&folders, &id);
        } else if folders.is_in_background() {
            // The next command writes it.
            return Ok(());
        }
        let draft = folders.hidden().join(format!("{id}.draft"));
        let mut attempts = 0;
        let file = loop {
            attempts += 1;
            let fill = |file: &mut File| write(file, &head, master, partial.as_ref());
            match directory::ensure(&folders).and_then(|()| disk::replace_unsynced(&path, &draft, fill)) {
                Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound && attempts < MAX_ATTEMPTS => {}
                written => break written?,
            }
        };
        let stamp = file.metadata().map_err(Error::io("read", &path))?;
        self.note_copy(Some(Stamp::of(&stamp)), &head, true)?;
        keep_spare(&folders, &id)
    }

    /// Notes that the copy with this stamp holds nothing that the master lacks.
    fn note_copy(&mut self, copy: Option<Stamp>, head: &Head, is_up_to_date: bool) -> Result<()> {
        let master = Stamp::at(&self.folders.master_path(self.id())).filter(|_| is_up_to_date);
        let receipt = Receipt { stamps: Stamps { master, copy }, summary: SessionSummary::of(head, false) };
        self.receipt.insert(receipt).write(&self.folders)
    }

    /// A copy that qport has not written is input, never the truth. What cannot be taken up is set aside.
    pub(super) fn take_in_copy(&mut self) -> Result<()> {
        let id = self.id().clone();
        let path = self.folders.copy_path(self.id());
        let Some(stamp) = Stamp::at(&path) else { return Ok(()) };
        // A power cut can leave a master that is shorter than its copy.
        let count = self.session().head.metadata.message_count + usize::from(!self.partial_text().is_empty());
        let is_own = |receipt: &Receipt| receipt.stamps.copy == Some(stamp) && receipt.summary.message_count <= count;
        if self.is_stored() && self.receipt.as_ref().is_some_and(is_own) {
            return Ok(());
        }
        self.take_in_spares()?;
        let Parsed { copy, is_foreign, warnings } = match file::read(&id, &path) {
            Ok(parsed) => parsed,
            Err(error) if !self.is_stored() || matches!(error, Error::NewerFormat { .. }) => return Err(error),
            // It has vanished meanwhile, or is what a power cut leaves of a copy.
            Err(_) if path.symlink_metadata().map_or(true, |found| found.len() == 0) => return disk::remove(&path),
            Err(_) => return self.set_copy_aside("was damaged"),
        };
        self.warnings.extend(warnings);
        let was_stored = self.is_stored();
        let edited = copy.head.clone();
        let joined = self.join(copy, Origin::Directory)?;
        let is_edit = joined.relation == Relation::Older && self.take_edited_fields(&edited)?;
        match joined.relation {
            Relation::Older if !is_edit => return self.set_copy_aside("had been replaced by an older copy"),
            Relation::Rewritten => return self.set_copy_aside("had been rewritten"),
            Relation::Departs => self.notify_of_fork(joined.fork),
            _ if is_foreign => drop(self.folders.keep_original(&id, &path)?),
            _ => {}
        }
        // A new master is not synced, so that thousands are made quickly. Its copy stays as it is until it has been.
        if was_stored {
            self.master()?.sync()?;
        }
        let head = self.session().head.clone();
        self.note_copy(Some(stamp), &head, matches!(joined.relation, Relation::Same | Relation::Longer))
    }

    /// If `edited` comes from the last copy, and the session has gone on since, takes over the fields that are the user's.
    fn take_edited_fields(&mut self, edited: &Head) -> Result<bool> {
        let own = &self.session().head;
        let last = self.receipt.as_ref().map(|receipt| &receipt.summary);
        let Some(last) = last.filter(|last| last.updated_at == edited.updated_at && own.updated_at != last.updated_at)
        else {
            return Ok(false);
        };
        let mut head = Head { extra: edited.extra.clone(), ..own.clone() };
        head.metadata.extra.clone_from(&edited.metadata.extra);
        if edited.title != last.title {
            head.title.clone_from(&edited.title);
        }
        if head != *own {
            self.record(Change::Head(Box::new(head)))?;
        }
        Ok(true)
    }

    fn set_copy_aside(&mut self, what_happened: &str) -> Result<()> {
        let id = self.id().clone();
        let path = self.folders.copy_path(self.id());
        let kept = match self.folders.keep_original(&id, &path) {
            // It is too large to be read, or no plain file.
            Err(Error::Io { action: "read", .. }) => {
                let kept =
                    self.folders.prepare_for(Area::Originals, &id)?.join(format!("{:016x}", rand::random::<u64>()));
                disk::rename(&path, &kept).map(|()| kept)
            }
            kept => kept,
        }?;
        self.folders.notices.add(format!(
            "{} {what_happened}; the session is as it was, and that file is now {}",
            path.display(),
            kept.display()
        ));
        self.receipt = None;
        disk::remove(&path)
    }

    fn notify_of_fork(&self, fork: Option<Self>) {
        if let Some(fork) = fork {
            let notice =
                format!("two copies of {} had both gone on; the other one is now the session {}", self.id(), fork.id());
            self.folders.notices.add(notice);
        }
    }

    /// Joins a copy that qport itself has stored somewhere.
    pub(super) fn take_in(&mut self, copy: Continuation) -> Result<()> {
        let joined = self.join(copy, Origin::Store)?;
        self.notify_of_fork(joined.fork);
        Ok(())
    }

    fn take_in_spares(&mut self) -> Result<()> {
        let id = self.id().clone();
        for spare in disk::entries(&self.folders.part(Area::Spares, &id))? {
            // A spare is not synced, so a power cut may have damaged it.
            if let Ok((copy, damage)) = reader::of_master(&self.folders, &id, &spare.path())
                && damage.is_empty()
            {
                self.take_in(copy)?;
            }
        }
        Ok(())
    }

    /// Moves into the master what an earlier release has stored. If it stops at any step, it can be run again.
    pub(super) fn take_in_old_files(&mut self) -> Result<()> {
        let id = self.id().clone();
        let copy_path = self.folders.copy_path(self.id());
        for old in legacy::old_files(&self.folders, &id) {
            log::seal_all(&self.folders, &id)?;
            let mut warnings = Vec::new();
            let is_unusable = match old.read(&id, &mut warnings) {
                Ok(copy) => {
                    self.take_in(copy)?;
                    self.master()?.sync()?;
                    false
                }
                // The damaged file and its journal wait for a repair.
                Err(error) if !self.is_stored() && (old.file == copy_path || !disk::exists(&copy_path)) => {
                    return self.show_damaged(&old.file).and(Err(error));
                }
                Err(error) if !self.is_stored() && disk::have_same_content(&old.file, &copy_path) => return Err(error),
                Err(_) => true,
            };
            if let Some(stamp) =
                Stamp::at(&copy_path).filter(|_| !is_unusable && disk::have_same_content(&old.file, &copy_path))
            {
                let head = self.session().head.clone();
                self.note_copy(Some(stamp), &head, false)?;
            }
            let leftovers = [Some(&old.journal), Some(&old.file).filter(|file| **file != copy_path)];
            for path in leftovers.into_iter().flatten().filter(|path| disk::exists(path)) {
                if is_unusable || !warnings.is_empty() {
                    self.folders.keep_original(&id, path)?;
                }
                disk::remove(path)?;
            }
            self.warnings.extend(warnings);
        }
        Ok(())
    }

    /// Puts a damaged file where listings and repairs look for it.
    fn show_damaged(&self, file: &std::path::Path) -> Result<()> {
        let path = self.folders.copy_path(self.id());
        if disk::exists(&path) || !disk::exists(file) {
            return Ok(());
        }
        directory::ensure(&self.folders)?;
        disk::copy(file, &path)
    }
}

fn write(file: &mut File, head: &Head, master: &Master, partial: Option<&StoredMessage>) -> io::Result<()> {
    let mut layout = Layout::begin(BufWriter::with_capacity(BUFFER_BYTES, file), head)?;
    master.each_line(0..head.metadata.message_count, |line| layout.message(line))?;
    partial.map_or(Ok(()), |partial| layout.message(partial.line.as_bytes()))?;
    layout.end()
}

/// Where the vault lies inside the directory, an old backup that is copied over it replaces the master too.
/// So a spare master is kept under a name that no earlier backup has.
fn keep_spare(folders: &Folders, id: &SessionId) -> Result<()> {
    if folders.vault() != folders.hidden() {
        return Ok(());
    }
    let folder = folders.prepare(Area::Spares)?.join(id.as_str());
    disk::ensure_folder_unsynced(&folder)?;
    let path = folder.join(format!("{:016x}{MASTER_SUFFIX}", rand::random::<u64>()));
    let mut master = disk::open(&folders.master_path(id))?;
    let fill = |spare: &mut File| io::copy(&mut master, spare).map(drop);
    disk::replace_unsynced(&path, &path.with_extension("draft"), fill)?;
    disk::entries(&folder)?.filter(|spare| spare.path() != path).try_for_each(|spare| disk::remove(&spare.path()))
}
