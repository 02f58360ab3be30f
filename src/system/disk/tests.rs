use super::*;

#[test]
fn a_link_is_followed_only_to_read_a_file_of_the_users() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("link");
    fs::write(folder.path().join("file"), "text").unwrap();
    std::os::unix::fs::symlink("file", &link).unwrap();
    assert!(open(&link).is_err());
    assert!(open_or_create(&link).is_err());
    assert!(has_folder(&link).is_err());
    assert_eq!(read_regular(&link, 4).unwrap(), b"text");
    assert_eq!(read_regular(&link, 3).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
}

#[test]
fn a_replacement_that_fails_leaves_the_old_file_and_no_draft() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    replace_shared(&path, b"old").unwrap();
    let fill = |file: &mut File| file.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into()));
    assert!(replace(&path, &unique_draft(&path), fill).is_err());
    assert_eq!(read(&path).unwrap(), b"old");
    assert_eq!(entries(folder.path()).unwrap().count(), 1);
}
