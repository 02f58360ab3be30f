//! Remotes with a key.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::remotes::{Team, prompts};
use crate::support::mock::{bash, say};
use crate::support::{BYPASS, World, files_below};

const WORDS: [&str; 5] = ["ZebraPrompt", "ZebraTitle", "zebra_path", "ZebraContent", "ZebraAnswer"];

fn new_key() -> String {
    World::plain().ok(&["remote-key"]).out().trim().to_owned()
}

fn work(world: &World) -> String {
    world.write("../content", "ZebraContent is a line of its own\n");
    world.mock.script([bash("cat ../content > zebra_path"), say("ZebraAnswer")]);
    world.bootstrap(&["ZebraPrompt", "--name", "ZebraTitle", BYPASS])
}

/// Which of the words a file holds, as it is or in a zlib stream that starts anywhere, at any depth.
fn words_in(bytes: &[u8], found: &mut Vec<&str>) {
    let encoded_content = "WmVicmFDb250ZW50";
    let holds = |word: &str| memchr::memmem::find(bytes, word.as_bytes()).is_some();
    found.extend(WORDS.into_iter().chain([encoded_content]).filter(|word| holds(word)));
    for start in memchr::memchr_iter(0x78, bytes) {
        let inflated = miniz_oxide::inflate::decompress_to_vec_zlib(&bytes[start..]);
        words_in(&inflated.unwrap_or_else(|error| error.output), found);
    }
}

fn words_on(team: &Team) -> Vec<&'static str> {
    let root = &team.origin.root;
    let folders = [root.join("the remote"), root.join("remote.git")];
    let folders = folders.into_iter().chain(team.server.as_ref().map(|server| server.folder().to_owned()));
    let mut found = Vec::new();
    for file in folders.filter(|folder| folder.exists()).flat_map(|folder| files_below(&folder)) {
        words_in(file.as_os_str().as_encoded_bytes(), &mut found);
        words_in(&fs::read(&file).unwrap_or_default(), &mut found);
    }
    found
}

fn nothing_readable_leaves(new_team: fn() -> Team) {
    let (team, key) = (new_team(), new_key());
    let [a, b] = [0, 1].map(|_| team.machine().with("QPORT_REMOTE_KEY", &key));
    let id = work(&a);
    assert_eq!(b.json(&["list-sessions", "--remote"])[0]["title"], "ZebraTitle");
    b.ok(&["pull-session", &id, "--files", "--yes"]);
    assert_has!(b.read("zebra_path"), "ZebraContent");

    let strangers = [(team.machine(), "it is private"), (b.with("QPORT_REMOTE_KEY", &new_key()), "it has another key")];
    for (world, cause) in strangers {
        assert_has!(world.ok(&["bootstrap", "ZebraPrompt", "--new"]).err(), cause);
        for command in [&["push-session", "--all"][..], &["pull-session", &id], &["list-sessions", "--remote"]] {
            assert_has!(world.run(command).err(), cause);
        }
        assert_has!(world.run(&["send", "--session", &id, "ZebraPrompt"]).err(), cause);
    }
    assert_eq!(a.json(&["list-sessions", "--remote"]).as_array().unwrap().len(), 1);
    assert_eq!(a.json(&["pull-session", &id])["sessions"][0]["pulled_messages"], 0);
    assert_eq!(words_on(&team), [""; 0]);

    let plain = new_team();
    work(&plain.machine());
    assert!(WORDS[..3].iter().all(|word| words_on(&plain).contains(word)), "the search can find them");
}

#[test]
fn nothing_readable_reaches_a_folder() {
    nothing_readable_leaves(Team::on_folder);
}

#[test]
fn nothing_readable_reaches_a_repository() {
    nothing_readable_leaves(Team::on_git);
}

#[test]
#[ignore = "needs MinIO"]
fn nothing_readable_reaches_minio() {
    nothing_readable_leaves(Team::on_minio);
}

#[test]
fn a_remote_of_layout_2_opens() {
    let remote = format!("file://{}/tests/fixtures/remote-layout-2", env!("CARGO_MANIFEST_DIR"));
    let key = format!("qport-key-1-{}", "A".repeat(43));
    let world = World::new().with("QPORT_REMOTE", &remote).with("QPORT_REMOTE_KEY", &key);
    world.ok(&["pull-session", "sess_private"]);
    assert_eq!(prompts(&world.session("sess_private")), ["Kept under a key"]);
}

#[test]
fn a_key_is_read_as_users_save_it_and_one_that_is_lost_stops_everything() {
    let (team, key) = (Team::on_folder(), new_key());
    let world = team.machine().with("QPORT_REMOTE_KEY_FILE", "~/key");
    assert_has!(world.run(&["bootstrap", "ZebraPrompt"]).expect(2).err(), "gives no key");
    let utf16 = format!("\u{feff}{key}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [format!("\u{feff}{key}\r\n").into_bytes(), format!("\n {key}\n\n").into_bytes(), utf16] {
        world.write("../home/key", saved);
        world.mock.script([bash("cat ~/key")]);
        assert_lacks!(world.ok(&["bootstrap", "go", "--new", BYPASS]).err(), "not in step");
    }
    assert_lacks!(world.stored_text(), &key);
    for lost in ["", &key[..key.len() - 1], "hunter2hunter2"] {
        let ran = team.machine().with("QPORT_REMOTE_KEY", lost).run(&["bootstrap", "ZebraPrompt"]).expect(2);
        assert_has!(ran.err(), "QPORT_REMOTE_KEY gives no key");
        assert_lacks!(ran.err(), "hunter2", &key[..30]);
    }
    assert!(!team.origin.root.join("the remote/v1").exists());
}

#[test]
fn a_key_that_a_checkout_names_is_never_passed_over() {
    let key = new_key();
    let in_env = json!({"env": {"QPORT_REMOTE_KEY": key}}).to_string();
    for (file, text) in [(".qport.toml", "remote_key_file = '~/key'"), (".claude/settings.local.json", &in_env)] {
        for is_trusted in [false, true] {
            let team = Team::on_folder();
            let world = team.machine();
            world.bootstrap(&["ZebraPrompt", "--push=never"]);
            world.write("../home/key", &key);
            world.write(file, text);
            is_trusted.then(|| world.ok(&["trust", "--yes"]));
            let ran = world.run(&["push-session", "latest"]);
            assert_eq!(words_on(&team), [""; 0], "{file}");
            assert!(team.origin.root.join("the remote/v2").exists() || ran.err().contains("is not read"), "{file}");
        }
    }
}

#[test]
fn no_file_can_be_slipped_in_or_put_in_the_place_of_another() {
    let (team, plain, key) = (Team::on_folder(), Team::on_folder(), new_key());
    let world = team.machine().with("QPORT_REMOTE_KEY", &key);
    let [id, other] = [0, 1].map(|_| work(&world));
    world.ok(&["push-session", &id]);
    plain.machine().ok(&["bootstrap", "forged", "--session-id", &id]);
    let file = |id: &str| team.origin.root.join(format!("the remote/v2/sessions/{id}/0000000001"));
    let mut flipped = fs::read(file(&id)).unwrap();
    flipped[20] ^= 1;
    for forged in
        [fs::read(plain.file(&id, "0000000001")).unwrap(), fs::read(file(&other)).unwrap(), flipped, Vec::new()]
    {
        fs::write(file(&id), forged).unwrap();
        let reader = team.machine().with("QPORT_REMOTE_KEY", &key);
        assert_has!(reader.run(&["pull-session", &id]).err(), "was not written with the key");
        assert_eq!(reader.json(&["list-sessions"]), json!([]));
    }
    fs::rename(plain.origin.root.join("the remote/v1"), team.origin.root.join("the remote/v1")).unwrap();
    let listed = world.json(&["list-sessions", "--remote"]).to_string();
    assert_lacks!(listed, "forged");
}

#[test]
fn one_command_copies_a_plain_remote_into_a_private_one() {
    let (old, new, key) = (Team::on_folder(), Team::on_git(), new_key());
    let author = old.machine();
    let id = work(&author);
    let keyed = old.machine().with("QPORT_REMOTE_KEY", &key);
    assert_has!(keyed.run(&["list-sessions", "--remote"]).err(), "not encrypted");

    let mover = new.machine().with("QPORT_REMOTE_KEY", &key);
    let from = old.variables[0].1.as_str();
    assert_has!(mover.run(&["copy-remote", &format!("{from}-typo")]).err(), "check the address");
    assert_has!(mover.ok(&["copy-remote", from]).out(), "Copied 1 session");
    author.ok(&["send", "second"]);
    assert_has!(mover.ok(&["copy-remote", from]).out(), "Copied 1 session");
    assert_has!(mover.ok(&["copy-remote", from]).out(), "Copied 0 sessions");
    assert_eq!((mover.json(&["list-sessions"]), words_on(&new)), (json!([]), vec![]));

    let author = author.with("QPORT_REMOTE", &new.variables[0].1).with("QPORT_REMOTE_KEY", &key);
    author.ok(&["send", "third"]);
    mover.ok(&["pull-session", &id, "--files", "--yes"]);
    assert_eq!(prompts(&mover.session(&id)), ["ZebraPrompt", "second", "third"]);
    assert!(mover.has("zebra_path"));
    old.machine().ok(&["send", "--session", &id, "elsewhere"]);
    assert_has!(mover.run(&["copy-remote", from]).err(), "in another way");
}

#[test]
fn the_repository_of_the_code_needs_a_key_or_the_users_word() {
    let team = Team::on_git();
    let bare = team.origin.root.join("remote.git");
    let has_sessions = |path: &Path| path.join("refs/qport").exists();
    let world = team.machine();
    world.git(&format!("remote add upstream {}/", bare.display()));
    assert_has!(world.ok(&["bootstrap", "ZebraPrompt"]).err(), "QPORT_REMOTE_KEY", "remote_unencrypted");
    world.write(".qport.toml", "remote_unencrypted = true");
    assert_has!(world.run(&["push-session", "--all"]).err(), "a remote of this checkout");
    assert_has!(
        world.run(&["-C", "..", "--directory", "repo/.port_sessions", "push-session", "latest"]).err(),
        "a remote of"
    );
    assert!(!has_sessions(&bare));
    let world = world.with("QPORT_REMOTE_UNENCRYPTED", "true");
    world.ok(&["push-session", "--all"]);
    assert!(has_sessions(&bare));

    let world = world.with("QPORT_REMOTE_UNENCRYPTED", "false");
    assert_has!(world.run(&["redact-session", "latest", "ZebraPrompt", "--remote"]).err(), "a remote of this checkout");
    assert_eq!(world.json(&["list-sessions", "--remote"]).as_array().unwrap().len(), 1);
}
