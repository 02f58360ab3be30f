//! Writes a file of the user's so that a crash leaves the old content or the new, and nobody's access changes.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use xattr::FileExt;

/// Linux keeps a file's access control list in this extended attribute.
const ACL: &str = "system.posix_acl_access";
/// These vouch for the content, so a write voids them.
const BOUND_TO_CONTENT: [&str; 3] = ["security.capability", "security.evm", "security.ima"];
const PRIVATE: u32 = 0o600;

/// Puts `bytes` at `path`, and creates the folders above it.
///
/// A file that was there keeps its owner, permissions, access control list and extended attributes.
/// A new one gets `mode_if_new`, less the umask.
pub fn replace_file(path: &Path, bytes: &[u8], mode_if_new: u32) -> io::Result<()> {
    fs::create_dir_all(path.parent().ok_or(io::ErrorKind::IsADirectory)?)?;
    replace(path, bytes, mode_if_new, None)
}

/// Like [`replace_file`], for a file whose permissions are to be `mode` whatever they were.
pub(crate) fn restore_file(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    replace(path, bytes, PRIVATE, Some(mode))
}

fn replace(path: &Path, bytes: &[u8], mode_if_new: u32, wanted_mode: Option<u32>) -> io::Result<()> {
    let old = path.symlink_metadata().ok().filter(Metadata::is_file);
    let draft = tempfile::Builder::new()
        .prefix(".qport")
        .permissions(Permissions::from_mode(if old.is_some() { PRIVATE } else { mode_if_new }))
        .tempfile_in(path.parent().ok_or(io::ErrorKind::IsADirectory)?)?;
    let mode = wanted_mode.or(old.as_ref().map(|old| old.mode() & 0o7777));
    if old.is_some_and(|old| copy_attributes(path, &old, draft.as_file()).is_err()) {
        // Only root can give a file away. So a colleague's file is written in place, as an editor does it.
        return fill(&File::options().write(true).open(path)?, bytes, mode);
    }
    fill(draft.as_file(), bytes, mode)?;
    draft.persist(path)?;
    Ok(())
}

fn fill(mut file: &File, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)?;
    let present = file.metadata()?.mode() & 0o7777;
    if let Some(mode) = mode.filter(|mode| *mode != present) {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    file.sync_all()
}

fn copy_attributes(path: &Path, old: &Metadata, draft: &File) -> io::Result<()> {
    let new = draft.metadata()?;
    if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
        fchown(draft, Some(old.uid()), Some(old.gid()))?;
    }
    // The draft may have inherited a list from its folder.
    if draft.get_xattr(ACL).is_ok_and(|inherited| inherited.is_some()) {
        draft.remove_xattr(ACL)?;
    }
    // A file system without extended attributes has none to keep.
    let names = xattr::list(path).into_iter().flatten();
    for name in names.filter(|name| !BOUND_TO_CONTENT.iter().any(|bound| name == bound)) {
        if let Some(value) = xattr::get(path, &name)? {
            draft.set_xattr(&name, &value)?;
        }
    }
    Ok(())
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;

    /// In the kernel's form: the owner and user 4321 may write, and the group and others have no access.
    fn list_for_one_user() -> Vec<u8> {
        let entries =
            [(0x01u16, 6u16, u32::MAX), (0x02, 6, 4321), (0x04, 0, u32::MAX), (0x10, 6, u32::MAX), (0x20, 0, u32::MAX)];
        let entry = |(tag, access, id): (u16, u16, u32)| {
            [&tag.to_le_bytes()[..], &access.to_le_bytes(), &id.to_le_bytes()].concat()
        };
        2u32.to_le_bytes().into_iter().chain(entries.into_iter().flat_map(entry)).collect()
    }

    fn access_to(path: &Path) -> impl PartialEq + std::fmt::Debug + use<> {
        let metadata = path.metadata().unwrap();
        (metadata.uid(), metadata.gid(), metadata.mode(), [ACL, "user.note"].map(|name| xattr::get(path, name).ok()))
    }

    #[test]
    fn a_replaced_file_gives_the_same_access_as_before() {
        let folder = tempfile::tempdir().unwrap();
        let [listed, plain] = ["listed", "plain"].map(|name| folder.path().join(name));
        for path in [&listed, &plain] {
            fs::write(path, "the old content").unwrap();
            // Only root can do this, and not every file system has such attributes.
            let _ = std::os::unix::fs::chown(path, Some(1234), Some(1235));
            let _ = xattr::set(path, "user.note", b"kept");
        }
        xattr::set(&listed, ACL, &list_for_one_user()).unwrap();
        xattr::set(folder.path(), "system.posix_acl_default", &list_for_one_user()).unwrap();
        for path in [&listed, &plain] {
            let before = access_to(path);
            replace_file(path, b"new", 0o666).unwrap();
            assert_eq!(access_to(path), before);
            restore_file(path, b"old", path.metadata().unwrap().mode() & 0o777).unwrap();
            assert_eq!(access_to(path), before);
            assert_eq!(fs::read(path).unwrap(), b"old");
        }
    }
}
