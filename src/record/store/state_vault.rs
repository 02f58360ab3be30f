//! The vault of a folder outside git in which Claude Code was recorded. It lies in the user's state folder.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::session::Digest;
use crate::system::disk;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// Where the vault is, or would be. It is named for the folder's path. After a move, a pointer that is named for
/// the folder's inode still leads to it.
pub(super) fn place(workspace: &Workspace) -> Option<PathBuf> {
    let vaults = workspace.env.state_dir()?.join("vaults");
    let by_path = vaults.join(Digest::of(workspace.root().as_os_str().as_bytes()).as_str());
    if disk::exists(&by_path) || !disk::exists(&vaults) {
        return Some(by_path);
    }
    let pointed_to = || {
        let name = String::from_utf8(disk::read(&vaults.join(pointer_name(workspace.root())?)).ok()?).ok()?;
        Some(vaults.join(Path::new(&name).file_name()?))
    };
    pointed_to().or(Some(by_path))
}

pub(super) fn create(vault: &Path, root: &Path) -> Result<()> {
    let vaults = vault.parent().unwrap_or(vault);
    std::fs::create_dir_all(vaults).map_err(Error::io("create", vaults))?;
    if let Some(pointer) = pointer_name(root) {
        disk::replace_shared(&vaults.join(pointer), vault.file_name().unwrap_or_default().as_bytes())?;
    }
    disk::ensure_folder(vault)
}

/// An inode's number is used again, so the time of its birth is part of the name.
fn pointer_name(root: &Path) -> Option<String> {
    let metadata = root.metadata().ok()?;
    let born = jiff::Timestamp::try_from(metadata.created().ok()?).ok()?;
    Some(format!("{}-{}", metadata.ino(), born.as_nanosecond()))
}
