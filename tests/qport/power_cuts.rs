//! Power cuts and full disks, on a real file system in a loop image.
//!
//! A copy of a mounted image holds what has reached the disk, and nothing of what is only in memory.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::crashes::kill;
use crate::remotes::prompts;
use crate::support::claude_hooks::{Claude, recorded};
use crate::support::mock::{bash, call};
use crate::support::{BYPASS, Ran, World, find_program, strings_in, wait_until};

/// A world whose repository is on a mounted image.
struct Machine {
    world: World,
    boots: usize,
}

fn run(program: &str, args: &[&str], folder: &std::path::Path) {
    let program = find_program(program).unwrap_or_else(|| panic!("{program} is not on PATH"));
    Ran(Command::new(program).env_clear().args(args).current_dir(folder).output().unwrap()).expect(0);
}

impl Machine {
    fn new() -> Self {
        let mut world = World::new();
        fs::File::create(world.root.join("0.img")).unwrap().set_len(32 << 20).unwrap();
        fs::create_dir(world.root.join("disk")).unwrap();
        run("mkfs.ext4", &["-q", "-m0", "-b4096", "0.img"], &world.root);
        run("mount", &["-o", "loop,commit=600", "0.img", "disk"], &world.root);
        world.write("notes", "not committed");
        world.sh("cp -r . ../disk/repo");
        world.folder = world.root.join("disk/repo");
        run("sync", &["-f", "disk"], &world.root);
        Self { world, boots: 0 }
    }

    /// Cuts the power, runs `meanwhile`, and boots from what the disk held at the cut.
    fn cut_power(&mut self, meanwhile: impl FnOnce()) {
        let [image, copy] = [self.boots, self.boots + 1].map(|boot| format!("{boot}.img"));
        run("cp", &[&image, &copy], &self.world.root);
        meanwhile();
        run("umount", &["--lazy", "disk"], &self.world.root);
        run("mount", &["-o", "loop,commit=600", &copy, "disk"], &self.world.root);
        self.boots += 1;
    }

    /// Fills the disk, but for this many blocks. Removing the file frees it again.
    fn fill(&self, free_blocks: u64) -> PathBuf {
        let path = self.world.root.join("disk/filler");
        let file = fs::File::create(&path).unwrap();
        let mut len = 0;
        for step in [1 << 20, 4096] {
            while rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), len, step).is_ok() {
                len += step;
            }
        }
        file.set_len(len - free_blocks * 4096).unwrap();
        file.sync_all().unwrap();
        path
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        run("umount", &["--lazy", "disk"], &self.world.root);
    }
}

#[test]
#[ignore = "needs the right to mount a loop image"]
fn a_reported_turn_and_its_rewind_survive_a_power_cut() {
    let mut machine = Machine::new();
    let before = machine.world.tree();
    let write = call("Write", json!({"file_path": "new", "content": "new"}));
    machine.world.mock.script([bash("rm -r notes src"), write]);
    let id = machine.world.bootstrap(&["first prompt", BYPASS]);
    machine.cut_power(|| {});

    let world = &machine.world;
    assert!(world.repository().is_path_ignored(world.session_path(&id)).unwrap());
    fs::remove_dir_all(world.folder.join(".port_sessions")).unwrap();
    assert_eq!(world.json(&["send", "second prompt"])["session_id"], id);
    assert_has!(world.mock.last().text(), "first prompt", "reply 3");
    assert!(!world.has("notes"));
    world.ok(&["rewind-session", &id, "--to=0", "--yes"]);
    machine.cut_power(|| {});
    assert_eq!(machine.world.tree(), before);
    machine.world.ok(&["rewind-session", &id, "--undo", "--yes"]);
    assert!(!machine.world.has("notes"));
}

#[test]
#[ignore = "needs the right to mount a loop image"]
fn a_snapshot_is_durable_before_the_call_that_it_guards() {
    let mut machine = Machine::new();
    let (before, running) = (machine.world.tree(), machine.world.root.join("running"));
    machine.world.mock.script([bash(&format!("rm -r notes src; touch {}; sleep 600", running.display()))]);
    let child = machine.world.spawn(&["bootstrap", "first prompt", BYPASS]);
    wait_until(|| running.exists());
    // The removal reaches the disk, as it may at any time.
    fs::File::open(&machine.world.folder).unwrap().sync_all().unwrap();
    machine.cut_power(|| kill(child));

    let world = &machine.world;
    assert!(!world.has("notes"));
    assert_has!(world.ok(&["show-session", "latest"]).out(), "first prompt", "rm -r notes");
    world.ok(&["rewind-session", "latest", "--to=0", "--include-uncertain", "--yes"]);
    assert_eq!(world.tree(), before);
}

#[test]
#[ignore = "needs the right to mount a loop image"]
fn a_first_use_on_a_disk_that_fills_up_is_mended_by_the_next() {
    for free_blocks in 0..26 {
        let machine = Machine::new();
        let (world, filler) = (&machine.world, machine.fill(free_blocks));
        world.mock.script([bash("true")]);
        assert_lacks!(world.run(&["bootstrap", "first prompt", BYPASS]).err(), "panicked");
        fs::remove_file(filler).unwrap();
        let statuses =
            world.repository().statuses(None).unwrap().iter().filter(|entry| entry.status().is_wt_new()).count();
        assert_eq!(statuses, 1, "with {free_blocks} blocks, git sees more than the notes");

        world.mock.script([bash("rm notes")]);
        let id = world.bootstrap(&["second prompt", BYPASS]);
        world.ok(&["rewind-session", &id, "--to=0", "--yes"]);
        assert_eq!(world.read("notes"), "not committed", "{free_blocks}");
    }
}

#[test]
#[ignore = "needs the right to mount a loop image"]
fn a_rewind_that_fills_the_disk_can_be_undone_and_a_purge_frees_the_space() {
    let machine = Machine::new();
    let world = &machine.world;
    world.sh("seq 600000 > large");
    world.mock.script([bash("rm large; echo made > made")]);
    let id = world.bootstrap(&["go", BYPASS]);
    let (after, filler) = (world.tree(), machine.fill(100));
    let error = world.run(&["rewind-session", &id, "--to=0", "--yes"]).expect(1).err();
    assert_has!(error, "stopped half-way", "No space left", "--undo");
    assert!(!world.has("made"));
    fs::remove_file(filler).unwrap();
    world.ok(&["rewind-session", &id, "--undo", "--yes"]);
    assert_eq!(world.tree(), after);

    machine.fill(0);
    assert_eq!(world.ok(&["delete-session", "--purge", &id]).err(), "");
    world.write("room", vec![0; 500_000]);
}

#[test]
#[ignore = "needs the right to mount a loop image"]
fn a_turn_in_claude_code_survives_a_power_cut_without_its_transcript() {
    let mut machine = Machine::new();
    machine.world.ok(&["plugin", "install", "--yes"]);
    let before = machine.world.tree();
    let mut claude = Claude::start(&machine.world);
    claude.writes = false;
    claude.prompt("first prompt");
    claude.bash("rm -r notes src");
    let id = claude.kill();
    machine.cut_power(|| {});

    assert_has!(strings_in(&recorded(&machine.world, &id)), "first prompt", "rm -r notes");
    machine.world.ok(&["rewind-session", &id, "--to=0", "--yes"]);
    assert_eq!(machine.world.tree(), before);
}

#[test]
#[ignore = "needs the right to mount a loop image"]
fn hooks_on_a_full_disk_succeed_and_their_turn_arrives_later() {
    for free_blocks in [0, 3, 9] {
        let machine = Machine::new();
        let world = &machine.world;
        world.ok(&["plugin", "install", "--yes"]);
        let mut claude = Claude::start(world);
        claude.turn("with room", &["touch first"]);
        recorded(world, &claude.id);
        let filler = machine.fill(free_blocks);
        claude.turn("without room", &["rm notes"]);
        fs::remove_file(filler).unwrap();
        claude.turn("with room again", &["touch third"]);
        let id = claude.exit();
        assert_eq!(prompts(&recorded(world, &id)), ["with room", "without room", "with room again"], "{free_blocks}");
        assert_eq!(world.json(&["rewind-session", &id, "--to=2"])["removed"], json!(["third"]), "{free_blocks}");
    }
}
