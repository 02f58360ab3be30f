//! What root does in another user's project. Only root can run these.

use std::os::unix::fs::{MetadataExt, lchown};
use std::path::PathBuf;

use crate::support::mock::bash;
use crate::support::{BYPASS, World};

const OWNER: u32 = 4711;

fn all_below(world: &World) -> impl Iterator<Item = PathBuf> + use<> {
    ignore::WalkBuilder::new(&world.folder).standard_filters(false).build().map(|entry| entry.unwrap().into_path())
}

#[test]
#[ignore = "needs root"]
fn all_that_a_turn_and_a_rewind_write_belongs_to_the_projects_owner() {
    let world = World::new();
    world.write("../home/.gitconfig", "[safe]\ndirectory = *\n");
    for path in all_below(&world) {
        lchown(path, Some(OWNER), Some(OWNER)).unwrap();
    }
    let before = world.tree();
    world.mock.script([bash("seq 50000; rm -r src; echo changed >> README.md")]);
    let id = world.bootstrap(&["go", BYPASS]);
    world.ok(&["rewind-session", &id, "--to=0", "--yes"]);
    assert_eq!(world.tree(), before);
    let of_root: Vec<_> = all_below(&world).filter(|path| path.symlink_metadata().unwrap().uid() != OWNER).collect();
    assert_eq!(of_root, Vec::<PathBuf>::new());
}
