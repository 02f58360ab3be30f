//! Damaged files, repair, and the trash.

use std::fs;

use serde_json::json;

use crate::crashes::{kill, stalled_turn};
use crate::support::mock::{bash, say, think};
use crate::support::{BYPASS, World, files_below, kinds};

/// A session of three turns with signed thinking, and the text of its file.
fn three_turns(world: &World) -> (String, String) {
    world.mock.script(["first", "second", "third"].map(|nth| think("Hm.").and_say(&format!("{nth} answer"))));
    let id = world.bootstrap(&["first prompt"]);
    world.ok(&["send", "second prompt"]);
    world.ok(&["send", "third prompt"]);
    let text = fs::read_to_string(world.session_path(&id)).unwrap();
    (id, text)
}

#[test]
fn a_damaged_file_without_a_master_is_never_overwritten_and_repair_salvages_the_rest() {
    type Damage = fn(&str) -> Vec<u8>;
    fn pretty(text: &str) -> String {
        format!("{:#}", serde_json::from_str::<serde_json::Value>(text).unwrap())
    }
    let cases: [(Damage, usize); 11] = [
        (|text| format!("\u{feff}{}", &text[..text.len() - 30]).into(), 5),
        (|text| format!("\u{feff}{}", &text[..text.len() - 30]).encode_utf16().flat_map(u16::to_le_bytes).collect(), 5),
        (|text| text[..text.len() - 30].into(), 5),
        (|text| text.replace("second answer", &"\0".repeat(300)).into(), 5),
        (|text| text.replace("second answer\"}]", "second").into(), 5),
        (|text| text.replace("\"kind\":\"reply\",\"id\":\"msg_2\"", "\"kind\":\"reply\",\"id\":2").into(), 6),
        (|text| text.replacen('{', "", 1).into(), 6),
        (
            |text| {
                text.replace("second answer", "\u{1}").bytes().map(|byte| if byte == 1 { 0xff } else { byte }).collect()
            },
            5,
        ),
        (|text| pretty(text).replace("\"second prompt\"", "oops").into(), 5),
        (|text| text.replace('\n', "").replace("\"second prompt\"", "oops").into(), 5),
        (|_| Vec::new(), 0),
    ];
    for (case, (damage, salvaged)) in cases.into_iter().enumerate() {
        let world = World::new();
        let (id, text) = three_turns(&world);
        let healthy = world.bootstrap(&["another session"]);
        let damaged = damage(&text);
        world.replace_session(&id, &damaged);

        for args in
            [&["load-session", &id][..], &["send", "--session", &id, "hi"], &["flush-transcript", "--session", &id]]
        {
            assert_has!(world.run(args).expect(5).err(), "line ", format!("qport repair-session {id}"));
        }
        assert_eq!(fs::read(world.session_path(&id)).unwrap(), damaged);
        let listed = world.json(&["list-sessions"]);
        let status =
            |id: &str| listed.as_array().unwrap().iter().find(|row| row["session_id"] == id).unwrap()["status"].clone();
        assert_eq!([status(&id), status(&healthy)], ["damaged", "ready"]);

        let repair = world.json(&["repair-session", &id]);
        assert_eq!(
            (&repair["message_count"], repair["losses"] == json!([])),
            (&json!(salvaged), salvaged == 6),
            "case {case}: {repair}"
        );
        assert_eq!(fs::read(repair["original"].as_str().unwrap()).unwrap(), damaged);
        world.ok(&["send", "--session", &id, "go on"]);
        if salvaged > 0 {
            assert_has!(world.mock.last().text(), "first answer", "third prompt");
            assert_eq!(world.session(&id)["metadata"]["usage"]["output_tokens"], 28);
        }
    }
}

#[test]
fn repair_leaves_a_healthy_file_alone() {
    let world = World::new();
    let (id, text) = three_turns(&world);
    assert_eq!(world.json(&["repair-session", &id])["original"], json!(null));
    assert_eq!(fs::read_to_string(world.session_path(&id)).unwrap(), text);
}

#[test]
fn a_damaged_master_is_set_aside_and_its_copy_fills_the_gaps() {
    for has_copy in [true, false] {
        let world = World::new();
        let (id, _) = three_turns(&world);
        world.ok(&["send", "/clear"]);
        kill(stalled_turn(&world, &["send", "fourth prompt"]));
        let mut master = fs::read(world.master_path(&id)).unwrap();
        let inverted: Vec<_> = "second answer".bytes().map(|byte| !byte).collect();
        let place = master.windows(inverted.len()).rposition(|found| found == inverted).unwrap();
        master[place..place + 5].fill(0);
        fs::write(world.master_path(&id), &master).unwrap();
        if !has_copy {
            fs::remove_file(world.session_path(&id)).unwrap();
        }
        assert_has!(world.ok(&["send", "go on"]).err(), "is damaged; every intact record was loaded");
        let stored = world.session(&id).to_string();
        assert_has!(stored, "first answer", "third answer", "fourth prompt", "so far");
        assert_eq!(stored.contains("second answer"), has_copy);
        assert_eq!(fs::read(&files_below(&world.folder.join(".git/qport/originals"))[0]).unwrap(), master);
        assert_eq!(world.ok(&["send", "again"]).err(), "");
    }
}

#[test]
fn a_newer_format_is_refused_whatever_its_shape() {
    let world = World::new();
    for text in [r#"{"format_version": 3, "messages": []}"#, r#"{"entries": {}, "format_version": 3}"#] {
        world.write(".port_sessions/future.json", text);
        for args in
            [&["load-session", "future"][..], &["send", "--session=future", "hi"], &["repair-session", "future"]]
        {
            assert_has!(world.run(args).expect(5).err(), "format version 3", "upgrade qport");
        }
        assert_eq!(world.json(&["list-sessions"])[0]["status"], "newer_format");
        assert_eq!(world.read(".port_sessions/future.json"), text);
    }
}

#[test]
fn half_a_record_at_the_end_of_a_master_is_no_damage() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    let master = fs::read(world.master_path(&id)).unwrap();
    fs::write(world.master_path(&id), [&master[..], &master[20..60]].concat()).unwrap();
    for prompt in ["two", "three"] {
        assert_eq!(world.ok(&["send", prompt]).err(), "");
    }
    assert_eq!(kinds(&world.session(&id)), ["prompt", "reply"].repeat(3));
}

#[test]
fn a_deleted_session_comes_back_and_only_a_purge_removes_it() {
    let world = World::new();
    world.mock.script([bash("seq 100000"), say("done")]);
    let id = world.bootstrap(&["Doomed", BYPASS]);
    let text = fs::read(world.session_path(&id)).unwrap();

    world.ok(&["delete-session", "Doomed"]);
    assert_eq!(world.json(&["list-sessions"]), json!([]));
    world.run(&["send", "hi"]).expect(3);
    assert_eq!(world.json(&["list-sessions", "--trash"])[0]["title"], "Doomed");
    world.ok(&["restore-session", "Doomed"]);
    assert_eq!(fs::read(world.session_path(&id)).unwrap(), text);

    world.ok(&["delete-session", &id]);
    assert_has!(world.stored_text(), "Doomed", "\n54321\n");
    world.ok(&["delete-session", "--purge", &id]);
    assert_lacks!(world.stored_text(), "Doomed", "\n54321\n");
    world.run(&["restore-session", &id]).expect(3);
}

#[test]
fn an_id_that_comes_back_costs_the_trash_no_turn() {
    for (has_gone_on, is_deleted_again) in [(false, false), (false, true), (true, false), (true, true)] {
        let world = World::new();
        let id = world.bootstrap(&["start"]);
        world.ok(&["export-session", &id, "--format=json", "-o", "../early.json"]);
        world.ok(&["send", "precious"]);
        world.ok(&["delete-session", &id]);
        world.ok(&["import-session", "../early.json"]);
        if has_gone_on {
            world.ok(&["send", "--session", &id, "otherwise"]);
        }
        let joined = world.ok(&[if is_deleted_again { "delete-session" } else { "restore-session" }, &id]);
        assert_eq!(joined.err().contains("another course"), has_gone_on);
        assert_eq!(world.json(&["list-sessions"]) == json!([]), is_deleted_again);
        for trashed in world.json(&["list-sessions", "--trash"]).as_array().unwrap() {
            world.ok(&["restore-session", trashed["session_id"].as_str().unwrap()]);
        }
        let hits = |text| world.json(&["search-sessions", text]).as_array().unwrap().len();
        assert_eq!([hits("precious"), hits("otherwise")], [1, usize::from(has_gone_on)]);
    }
}

#[test]
fn a_purge_never_guesses_between_the_store_and_the_trash() {
    let world = World::new();
    let trashed = world.bootstrap(&["Same"]);
    world.ok(&["delete-session", "latest"]);
    let live = world.bootstrap(&["Same"]);
    for query in ["Same", "latest", "sess_"] {
        assert_has!(world.run(&["delete-session", "--purge", query]).expect(3).err(), trashed, live);
    }
}

#[test]
fn other_json_files_in_a_chosen_folder_are_no_sessions() {
    let world = World::new().with("QPORT_SESSIONS_DIR", ".");
    world.write("package.json", r#"{"name": "app"}"#);
    assert_eq!(world.json(&["list-sessions"]), json!([]));
    for args in
        [&["repair-session", "package"][..], &["delete-session", "package"], &["delete-session", "--purge", "package"]]
    {
        world.run(args).expect(3);
    }
    assert_eq!((world.read("package.json").as_str(), world.has(".gitignore")), (r#"{"name": "app"}"#, false));
}

#[test]
fn an_old_session_is_never_cleaned_up() {
    let world = World::new();
    let id = world.bootstrap(&["Old"]);
    let then = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(400 * 24);
    let mut session = world.session(&id);
    (session["created_at"], session["updated_at"]) = (json!(then), json!(then));
    world.replace_session(&id, session.to_string());
    for path in files_below(&world.folder.join(".port_sessions")) {
        fs::File::open(path)
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(then.as_second() as u64))
            .unwrap();
    }
    world.bootstrap(&["Another"]);
    assert_eq!(world.json(&["list-sessions"])[1]["updated_at"], json!(then));
    world.ok(&["send", "--session", &id, "Resumed"]);
    assert_eq!((&world.session(&id)["created_at"], kinds(&world.session(&id)).len()), (&json!(then), 4));
}

#[test]
fn references_to_messages_survive_a_repair() {
    // Lines of the file, from 0: each turn has a prompt, a call, its result and an answer. Line 12 is the rewind.
    let cases: [(&[usize], bool); 7] = [
        (&[1, 2], false),
        (&[1, 2], true),
        (&[3, 4], true),
        (&[4, 5], true),
        (&[0, 6], true),
        (&[4], false),
        (&[12], false),
    ];
    for (lines, is_wiped) in cases {
        let world = World::new();
        let id = world.json(&["flush-transcript"])["session_id"].as_str().unwrap().to_owned();
        for name in ["one", "two", "three", "four"] {
            world.mock.script([bash(&format!("touch {name}"))]);
            world.ok(&["send", &format!("prompt {name}"), BYPASS]);
            if name == "three" {
                world.ok(&["rewind-session", &id, "--to=2", "--yes"]);
            }
        }
        let text = fs::read_to_string(world.session_path(&id)).unwrap();
        let (head, messages) = text.split_once("\"messages\":[\n").unwrap();
        let damage = |(number, line): (usize, &str)| match (lines.contains(&number), is_wiped) {
            (false, _) => line.to_owned(),
            (true, false) => line.replacen("role", "ro\"", 1),
            (true, true) => "\0".repeat(line.len()),
        };
        let messages: String = messages.split_inclusive('\n').enumerate().map(damage).collect();
        world.replace_session(&id, format!("{head}\"messages\":[\n{messages}"));

        assert_eq!(world.json(&["repair-session", &id])["message_count"], 17);
        world.ok(&["send", "go on"]);
        assert_lacks!(world.mock.last().text(), "prompt three");
        world.ok(&["rewind-session", &id, "--to=2", "--yes"]);
        assert_eq!(
            ["one", "two", "three", "four"].map(|name| world.has(name)),
            [true, true, false, false],
            "{lines:?}"
        );
        world.ok(&["rewind-session", &id, "--to=1", "--yes"]);
        assert_eq!(["one", "two"].map(|name| world.has(name)), [true, false], "{lines:?}");
    }
}

#[test]
fn a_damaged_copy_is_set_aside_and_costs_nothing() {
    let world = World::new();
    let (id, text) = three_turns(&world);
    fs::write(world.session_path(&id), &text[..text.len() / 2]).unwrap();
    assert_has!(world.ok(&["send", "hi"]).err(), "was damaged; the session is as it was");
    assert_eq!(kinds(&world.session(&id)).len(), 8);
    assert_eq!(
        fs::read(&files_below(&world.folder.join(".git/qport/originals"))[0]).unwrap(),
        &text.as_bytes()[..text.len() / 2]
    );
}

#[test]
fn a_file_beyond_the_limit_or_a_pipe_is_refused_at_once_and_can_be_deleted() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    fs::File::options().write(true).open(world.session_path(&id)).unwrap().set_len(3 << 30).unwrap();
    world.forget_master(&id);
    assert_has!(world.run(&["send", "hi"]).expect(1).err(), "2 GiB");
    world.ok(&["delete-session", &id]);
    world.ok(&["delete-session", "--purge", &id]);

    for name in [".port_sessions/pipe.json", ".gitattributes", "CLAUDE.md"] {
        world.make_pipe(name);
    }
    assert_has!(world.run(&["load-session", "pipe"]).expect(1).err(), "not a plain file");
    assert_has!(world.ok(&["bootstrap", "hi"]).err(), "not a plain file");
}

#[test]
fn a_damaged_pack_is_set_aside_with_a_warning_and_what_is_intact_is_saved() {
    // The last byte is the index's, and the one in the middle an object's.
    for is_in_index in [true, false] {
        let world = World::new();
        world.mock.script([bash("seq 5000 > made")]);
        let id = world.bootstrap(&["one", BYPASS]);
        let checkpoints = world.folder.join(".git/qport/checkpoints");
        let packs = files_below(&checkpoints.join("packs-2"));
        let pack = packs.iter().max_by_key(|pack| pack.metadata().unwrap().len()).unwrap();
        let mut bytes = fs::read(pack).unwrap();
        let place = if is_in_index { bytes.len() - 1 } else { bytes.len() / 2 };
        bytes[place] ^= 1;
        fs::write(pack, &bytes).unwrap();
        assert_has!(world.ok(&["blame", "made"]).err(), "some snapshots are damaged");

        world.mock.script((0..40).map(|number| bash(&format!("echo {number} > later"))));
        assert_has!(world.ok(&["send", "two", BYPASS, "--max-turns=50"]).err(), "some snapshots are damaged");
        assert_eq!(fs::read(checkpoints.join("damaged").join(pack.file_name().unwrap())).unwrap(), bytes);
        world.ok(&["rewind-session", &id, if is_in_index { "--to=0" } else { "--to=1" }, "--yes"]);
        assert_eq!((world.has("later"), world.has("made")), (false, !is_in_index));
    }
}
