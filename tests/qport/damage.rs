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
fn a_damaged_file_is_never_overwritten_and_repair_salvages_the_rest() {
    type Damage = fn(&str) -> Vec<u8>;
    fn pretty(text: &str) -> String {
        format!("{:#}", serde_json::from_str::<serde_json::Value>(text).unwrap())
    }
    let cases: [(Damage, usize); 9] = [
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
        fs::write(world.session_path(&id), &damaged).unwrap();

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
fn damage_before_the_live_context_is_found_too() {
    let world = World::new();
    let (id, _) = three_turns(&world);
    world.ok(&["send", "/clear"]);
    let text = fs::read_to_string(world.session_path(&id)).unwrap();
    fs::write(world.session_path(&id), text.replace("first answer", "first\0answer")).unwrap();
    world.run(&["send", "hi"]).expect(5);

    fs::write(world.session_path(&id), text.replace("first answer", "a longer, edited answer")).unwrap();
    world.ok(&["send", "hi"]);
    world.ok(&["send", "again"]);
    assert_eq!(world.session(&id)["messages"][1]["content"][1]["text"], "a longer, edited answer");
}

#[test]
fn a_newer_format_is_refused_whatever_its_shape() {
    let world = World::new();
    for text in [r#"{"format_version": 2, "messages": []}"#, r#"{"entries": {}, "format_version": 2}"#] {
        world.write(".port_sessions/future.json", text);
        for args in
            [&["load-session", "future"][..], &["send", "--session=future", "hi"], &["repair-session", "future"]]
        {
            assert_has!(world.run(args).expect(5).err(), "format version 2", "upgrade qport");
        }
        assert_eq!(world.json(&["list-sessions"])[0]["status"], "newer_format");
        assert_eq!(world.read(".port_sessions/future.json"), text);
    }
}

#[test]
fn a_damaged_journal_loads_its_good_lines_and_takes_later_appends() {
    let world = World::new();
    let id = world.bootstrap(&["first prompt"]);
    kill(stalled_turn(&world, &["send", "second prompt"]));
    let journal = fs::read_to_string(world.journal_path(&id)).unwrap();
    let damaged = journal.replacen('\n', &format!("\n{}", "\0".repeat(300)), 1) + r#"{"seq":99,"at":"20"#;
    fs::write(world.journal_path(&id), &damaged).unwrap();

    assert_has!(world.ok(&["load-session", &id]).err(), "is damaged at line 2, ");
    assert_has!(world.ok(&["send", "third prompt"]).err(), "is damaged at line 2, ");
    assert_eq!(world.ok(&["send", "fourth prompt"]).err(), "");
    assert_has!(world.mock.last().text(), "first prompt", "second prompt", "so far", "third prompt");
    assert_has!(world.stored_text(), damaged);
}

#[test]
fn a_journal_that_was_already_folded_adds_nothing() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    kill(stalled_turn(&world, &["send", "two"]));
    let journal = fs::read(world.journal_path(&id)).unwrap();
    world.ok(&["flush-transcript", "Folded"]);
    fs::write(world.journal_path(&id), journal).unwrap();
    world.ok(&["send", "three"]);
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
    fs::write(world.session_path(&id), session.to_string()).unwrap();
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
