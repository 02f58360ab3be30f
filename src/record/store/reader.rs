//! Reads a session without taking its lock, and without changing a file.

use std::path::Path;

use super::continuation::{Continuation, Rebuilt};
use super::folders::Folders;
use super::master::{self, Master, Scope};
use super::receipt::Receipt;
use super::{file, legacy};
use crate::session::{Head, Session, SessionId};
use crate::system::disk::{self, Stamp};
use crate::{Error, Result};

/// A session as it stands, a reply that is arriving included, and what was wrong with its files.
pub(super) fn read(folders: &Folders, id: &SessionId, scope: Scope) -> Result<(Session, Vec<String>)> {
    let path = folders.master_path(id);
    if let Some(file) = disk::open_if_present(&path)?
        && let Some(master) = Master::read(id, file, &path, scope)?
    {
        return Ok((master.state.into_session(), Vec::new()));
    }
    whole(folders, id).map(|(copy, warnings)| (copy.into_session(), warnings))
}

/// The same with the lines that its messages are stored as.
pub(super) fn whole(folders: &Folders, id: &SessionId) -> Result<(Continuation, Vec<String>)> {
    let master = folders.master_path(id);
    let copy = folders.copy_path(id);
    if disk::exists(&master) {
        return of_master(folders, id, &master);
    }
    // An earlier release has the session open, or the store cannot be written.
    if let Some(old) = legacy::old_files(folders, id).first().filter(|_| !folders.is_trash()) {
        let mut warnings = Vec::new();
        return old.read(id, &mut warnings).map(|copy| (copy, warnings));
    }
    if !disk::exists(&copy) {
        return Err(Error::NoSuchSession { query: id.to_string(), directory: folders.copy_folder() });
    }
    file::read(id, &copy).map(|parsed| (parsed.copy, parsed.warnings))
}

/// All of the master at `path`. If it is damaged, the session's copy fills the gaps as far as it can.
pub(super) fn of_master(folders: &Folders, id: &SessionId, path: &Path) -> Result<(Continuation, Vec<String>)> {
    if let Some(master) = Master::read(id, disk::open(path)?, path, Scope::Live)? {
        let mut rebuilt = Rebuilt::on(master.to_copy()?);
        rebuilt.state.partial_text = master.state.partial_text;
        return Ok((rebuilt.finish(), Vec::new()));
    }
    let file = disk::open(path)?;
    let copy_path = folders.copy_path(id);
    let is_own = Receipt::read(folders, id).is_some_and(|receipt| receipt.stamps.copy == Stamp::at(&copy_path));
    let base = match is_own.then(|| file::read(id, &copy_path)) {
        Some(Ok(parsed)) => parsed.copy,
        _ => {
            let modified = file::modified(&file.metadata().map_err(Error::io("read", path))?);
            Continuation::whole(Head::new(id.clone(), modified), Vec::new())
        }
    };
    let (copy, lost) = master::recover(&file, path, base)?;
    let loss = if lost == 0 { String::new() } else { format!(", but {lost} of its messages are lost") };
    Ok((copy, vec![format!("{} is damaged; every intact record was loaded{loss}", path.display())]))
}
