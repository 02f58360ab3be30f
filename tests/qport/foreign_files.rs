//! Session files that other programs wrote or re-saved, and those of earlier releases.

use std::fs;

use serde_json::{Value, json};

use crate::support::mock::{bash, say};
use crate::support::{BYPASS, World, files_below, kinds};

const PYTHON_ID: &str = "0123456789abcdef0123456789abcdef";

fn originals(world: &World) -> Vec<Vec<u8>> {
    files_below(&world.folder.join(".git/qport/originals")).iter().map(|path| fs::read(path).unwrap()).collect()
}

#[test]
fn a_file_of_format_version_1_opens_whole_and_continues() {
    let world = World::new();
    let fixture = include_str!("../fixtures/format-1.json");
    let before: Value = serde_json::from_str(fixture).unwrap();
    let id = before["session_id"].as_str().unwrap();
    world.write(&format!(".port_sessions/{id}.json"), fixture);
    world.write(
        &format!(".port_sessions/.qport/journals/{id}.jsonl"),
        include_str!("../fixtures/format-1.journal.jsonl"),
    );
    assert_lacks!(world.ok(&["send", "--session", id, "go on"]).err(), "warning");

    let messages = before["messages"].as_array().unwrap();
    assert!(world.session(id)["messages"].as_array().unwrap().starts_with(messages));
    assert_has!(
        world.mock.last().text(),
        "Never push to main",
        "After the compaction",
        "Before the crash",
        "word0 word1"
    );
    assert_eq!(world.session(id)["workspace_context"]["checkpoints"], before["workspace_context"]["checkpoints"]);
    assert_has!(world.ok(&["show-session", id]).out(), "Turn 2 (rewound)");
    assert_eq!(originals(&world).len(), 0);
}

#[test]
fn a_file_of_the_python_port_continues_where_it_lies() {
    let world = World::new();
    let text = format!(
        r#"{{"session_id": "{PYTHON_ID}", "messages": ["Gr\u00f6\u00dfe \ud83e\udd80\nzwei", "second"], "input_tokens": 5, "output_tokens": 9}}"#
    );
    world.write(&format!(".port_sessions/{PYTHON_ID}.json"), &text);
    let row = &world.json(&["list-sessions"])[0];
    assert_eq!((&row["title"], &row["message_count"]), (&json!("Größe 🦀"), &json!(2)));
    assert_eq!(world.ok(&["load-session", "01234"]).err(), "");
    assert_eq!(fs::read_to_string(world.session_path(PYTHON_ID)).unwrap(), text);

    assert_eq!(world.bootstrap(&["third"]), PYTHON_ID);
    world.ok(&["send", "fourth"]);
    assert_has!(world.mock.last().text(), "Größe 🦀\nzwei", "second", "third");
    assert_eq!(world.session(PYTHON_ID)["metadata"]["usage"]["output_tokens"], 9 + 14);
    assert_eq!(originals(&world), [text.as_bytes()]);

    world.replace_session(PYTHON_ID, &text[..text.find("second").unwrap() + 3]);
    assert_eq!(world.json(&["repair-session", PYTHON_ID])["message_count"], 1);
}

#[test]
fn a_minimal_file_continues_and_loses_no_field() {
    for (created_at, context, metadata) in [
        (json!("2025-03-01T12:00:00Z"), json!({"cwd": "/elsewhere", "file_count": 3}), json!({"team": "elsewhere"})),
        (json!("2025-03-01T13:00:00.000+01:00"), json!("/elsewhere"), json!({})),
        (json!("2025-03-01 12:00:00"), json!(null), json!({"usage": "elsewhere"})),
        (json!("Sat, 01 Mar 2025 12:00:00 +0000"), json!({}), json!(["elsewhere"])),
        (json!(1_740_830_400), json!({"branch": ["elsewhere"]}), json!(null)),
        (json!(1_740_830_400_000_u64), json!({"root": "/elsewhere"}), json!({})),
    ] {
        let world = World::new();
        let messages = json!([
            {"role": "system", "content": "Be brief."},
            {"role": "User", "content": "question", "timestamp": 1, "kind": 7},
            {"role": "assistant", "content": "answer", "id": 2, "usage": {"input_tokens": null}},
        ]);
        let file = json!({"session_id": "sess_minimal", "title": "Minimal", "messages": messages, "workspace_context": context,
            "created_at": created_at, "updated_at": created_at, "metadata": metadata});
        world.write(".port_sessions/sess_minimal.json", file.to_string());
        assert_eq!(world.json(&["load-session", "Minimal"])["created_at"], "2025-03-01T12:00:00Z", "{created_at}");
        world.ok(&["send", "next"]);
        assert_has!(world.mock.last().text(), "Be brief.", "question", "answer");

        let saved = world.session("sess_minimal");
        assert_eq!(kinds(&saved), ["note", "prompt", "reply", "prompt", "reply"]);
        assert_eq!(
            [
                &saved["messages"][1]["timestamp"],
                &saved["messages"][1]["original_kind"],
                &saved["messages"][2]["original_id"]
            ],
            [1, 7, 2]
        );
        assert_has!(saved.to_string(), "elsewhere");
    }
}

#[test]
fn a_resaved_file_gives_the_same_request_as_the_clean_one() {
    let world = World::new();
    world.mock.script([bash("echo Größe"), say("done 🦀")]);
    let id = world.bootstrap(&["go", BYPASS]);
    let clean = fs::read_to_string(world.session_path(&id)).unwrap();
    let mut sorted = world.session(&id);
    sorted.sort_all_objects();
    let utf16: Vec<_> = format!("\u{feff}{sorted:#}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        sorted.to_string(),
        regex::Regex::new(r#"(":\d+)([,}])"#).unwrap().replace_all(&clean, "$1.0$2").into_owned(),
        format!("{sorted:#}\n\n"),
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.replace('🦀', r"\ud83e\udd80").replace('\n', "\n\n"),
    ];
    world.ok(&["send", "next"]);
    let expected = world.mock.last();
    for variant in variants.into_iter().map(String::into_bytes).chain([utf16]) {
        world.replace_session(&id, &variant);
        assert_eq!(world.json(&["list-sessions"])[0]["message_count"], 4);
        assert_eq!(world.ok(&["send", "next"]).err(), "");
        assert!(world.mock.last().extends(&expected) && expected.extends(&world.mock.last()));
        assert!(originals(&world).contains(&variant));
    }
}

#[test]
fn a_lone_surrogate_becomes_a_replacement_character_and_its_line_is_kept() {
    let world = World::new();
    world.write(
        ".port_sessions/cut.json",
        r#"{"messages": ["a\ud83d b\uDE00 c\ud83d\ud83d\ude00 d\\ud83d e\\\ud83d"]}"#,
    );
    assert_has!(world.ok(&["send", "--session=cut", "next"]).err(), "U+FFFD");
    assert_has!(world.mock.last().text(), "a\u{fffd} b\u{fffd} c\u{fffd}😀 d\\ud83d e\\\u{fffd}");
}

#[test]
fn unknown_blocks_and_fields_survive_and_stay_out_of_requests() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    let mut session = world.session(&id);
    for pointer in ["", "/metadata", "/workspace_context", "/messages/0", "/messages/1/content/0"] {
        session.pointer_mut(pointer).unwrap()["unheard_of"] = json!({"at": pointer});
    }
    session["messages"][0]["content"].as_array_mut().unwrap().push(json!({"type": "hologram", "unheard_of": 1}));
    world.replace_session(&id, format!("{session:#}"));
    world.ok(&["send", "two"]);
    world.ok(&["send", "three"]);
    assert_eq!(world.session(&id).to_string().matches("unheard_of").count(), 6);
    assert_lacks!(world.mock.last().body.to_string(), "unheard_of");
}

/// Each fixture has a turn that edits, a turn that was killed in a call, and a session in the trash.
#[test]
fn a_store_of_each_format_opens_whole() {
    for (format, world) in [1, 2].into_iter().flat_map(|format| [(format, World::new()), (format, World::plain())]) {
        let fixture =
            std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{format}-project"));
        for path in files_below(&fixture) {
            let name = path.strip_prefix(&fixture).unwrap().to_str().unwrap().replacen("store/", ".port_sessions/", 1);
            world.write(&name, fs::read(&path).unwrap());
        }
        assert_eq!(world.json(&["list-sessions"])[0]["status"], "interrupted");
        if world.has(".git") {
            fs::remove_dir_all(world.folder.join(".port_sessions")).unwrap();
        }
        world.sh("for file in $(grep -rlE 'Trashed|^3456$' .); do rewrite 's/Trashed//; s/^3456$//' $file; done");
        assert_eq!(world.json(&["list-sessions", "--trash"])[0]["title"], "Trashed");
        assert_eq!(world.json(&["search-sessions", "3456"])[0]["turn"], 1);
        assert_eq!(world.json(&["diff-session", "latest"])[0]["files"], json!(["made", "notes", "private/key"]));
        let id = world.json(&["send", "go on"])["session_id"].as_str().unwrap().to_owned();
        assert_has!(world.mock.last().text(), "Edit the notes", "Working on it", "so far");
        assert_eq!(world.json(&["blame", "notes"])[0]["turn"], 1);

        let trashed = world.json(&["list-sessions", "--trash"])[0]["session_id"].as_str().unwrap().to_owned();
        world.ok(&["delete-session", "--purge", &trashed]);
        world.ok(&["rewind-session", &id, "--to=0", "--include-uncertain", "--yes"]);
        assert_eq!((world.read("notes").as_str(), world.has("made")), ("one\n", false));
        assert_eq!(world.tree()[std::path::Path::new("private/key")], (0o100600, "key\\n".to_owned()));
        world.ok(&["delete-session", "--purge", &id]);
        let kept: Vec<_> = world.stored_files().into_iter().map(|path| path.display().to_string()).collect();
        assert_lacks!(kept.join("\n"), "/objects/", ".pack", "sess_");
    }
}

#[test]
fn no_id_leads_outside_the_store() {
    let world = World::new();
    let outside = r#"{"session_id": "../escaped", "messages": ["outside"]}"#;
    world.write("x.json", outside);
    world.write(".port_sessions/inside.json", outside);
    std::os::unix::fs::symlink("../x.json", world.folder.join(".port_sessions/link.json")).unwrap();
    for query in ["../x", "../x.json", world.folder.join("x").to_str().unwrap(), "..", ".qport/../../x"] {
        for command in ["load-session", "delete-session", "repair-session", "restore-session"] {
            world.run(&[command, query]).expect(3);
        }
    }
    assert_has!(world.run(&["send", "--session=link", "hi"]).expect(1).err(), "symbolic link");
    assert_eq!(world.json(&["send", "--session=inside", "hi"])["session_id"], "inside");
    assert_eq!((world.read("x.json").as_str(), world.has("escaped.json")), (outside, false));
}

#[test]
fn a_store_that_came_with_a_checkout_cannot_write_through_links() {
    for link in [
        ".qport",
        ".qport/journals",
        ".qport/journals/shipped.jsonl",
        ".qport/journals/shipped.draft",
        ".qport/locks/shipped",
    ] {
        let world = World::new();
        world.write("../victim/file", "untouched");
        world.write(".port_sessions/shipped.json", r#"{"messages": []}"#);
        let (link, victim) = (world.folder.join(".port_sessions").join(link), world.root.join("victim"));
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(
            if link.to_str().unwrap().contains("shipped") { victim.join("file") } else { victim.clone() },
            &link,
        )
        .unwrap();
        assert_has!(world.run(&["send", "--session=shipped", "hi"]).expect(1).err(), "symbolic link");
        assert_eq!((files_below(&victim).len(), world.read("../victim/file").as_str()), (1, "untouched"));
    }
}
