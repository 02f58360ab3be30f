//! The four core commands, and which session each of them means.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::mock::{bash, call};
use crate::support::{BYPASS, World, files_below, kinds, wait_until};

#[test]
fn the_main_workflow_runs_inside_and_outside_git() {
    for world in [World::new(), World::plain()] {
        let first = world.ok(&["bootstrap", "Analysiere src/"]).out();
        let ids: Vec<_> = first
            .lines()
            .filter(|line| line.contains("Session-ID"))
            .filter_map(|line| line.split(' ').nth(1))
            .collect();
        let [id] = ids[..] else { panic!("{first}") };

        let steps: [&[&str]; 5] = [
            &["send", "And the tests?"],
            &["flush-transcript", "Code analysis"],
            &["load-session", id],
            &["bootstrap", "Carry on"],
            &["list-sessions"],
        ];
        let transcript: String =
            steps.iter().map(|args| format!("$ {}\n{}\n", args[0], world.run(args).snapshot())).collect();
        // Only a repository has a branch to list.
        insta::assert_snapshot!("workflow", transcript.replace("┆ main   ┆", "┆        ┆"));

        let requests = world.mock.requests();
        assert!(requests.len() == 3 && requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
        assert_eq!(kinds(&world.session(id)), ["prompt", "reply"].repeat(3));
    }
}

#[test]
fn the_file_alone_is_the_session_and_is_private() {
    let world = World::new();
    let id = world.bootstrap(&["First line\nsecond line"]);
    let session = world.session(&id);
    let keys: Vec<_> = session.as_object().unwrap().keys().collect();
    assert_eq!(
        keys,
        [
            "format_version",
            "session_id",
            "title",
            "created_at",
            "updated_at",
            "metadata",
            "workspace_context",
            "messages"
        ]
    );
    assert_eq!((&session["title"], &session["workspace_context"]["file_count"]), (&json!("First line"), &json!(2)));
    assert_eq!(session["messages"][1]["content"], json!([{"type": "text", "text": "reply 1"}]));

    let store = world.folder.join(".port_sessions");
    let mut names: Vec<_> =
        files_below(&store).iter().map(|path| path.strip_prefix(&store).unwrap().display().to_string()).collect();
    names.sort();
    assert_eq!(names, [".gitignore", ".qport/.gitignore", ".qport/current/main", &format!("{id}.json")]);
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&store), mode(&store.join(".qport")), mode(&world.session_path(&id))), (0o700, 0o700, 0o600));
    assert!(world.repository().is_path_ignored(world.session_path(&id)).unwrap());
}

#[test]
fn a_loaded_session_is_handed_to_one_bootstrap() {
    let world = World::new();
    let (first, other) = (world.bootstrap(&["one"]), world.bootstrap(&["two"]));
    let load = || world.ok(&["load-session", &first]);

    load();
    assert_eq!(world.bootstrap(&["continued"]), first);
    assert_ne!(world.bootstrap(&["new again"]), first);
    load();
    assert_ne!(world.bootstrap(&["--new", "new"]), first);
    load();
    world.ok(&["send", "--session", &other, "any other turn"]);
    assert_eq!(world.json(&["flush-transcript"])["session_id"], first);
    assert_ne!(world.bootstrap(&["used up"]), first);
}

#[test]
fn a_session_is_found_by_prefix_title_or_latest() {
    let world = World::new();
    let ids = [world.bootstrap(&["Same"]), world.bootstrap(&["Same"]), world.bootstrap(&["Größe 🦀"])];
    for query in [&ids[2][..14], &ids[2][5..14], &ids[2].to_uppercase(), "Größe 🦀", "latest"] {
        assert_eq!(world.json(&["load-session", query])["session_id"], ids[2], "{query}");
    }
    assert_has!(world.run(&["load-session", "Same"]).expect(3).err(), ids[0], ids[1]);
    assert_eq!(world.run(&["--json", "load-session", "sess_"]).expect(3).json()["error"]["kind"], "ambiguous_session");
    assert_eq!(world.run(&["--json", "load-session", ""]).expect(3).json()["error"]["kind"], "no_such_session");

    let world = world.with("QPORT_SESSION", &ids[0]);
    assert_eq!(world.json(&["send", "hi"])["session_id"], ids[0]);
    assert_eq!(world.json(&["send", "--session", &ids[1], "hi"])["session_id"], ids[1]);
    let listed = world.json(&["list-sessions", "--limit", "2"]);
    assert_eq!(listed.as_array().unwrap().iter().map(|row| &row["session_id"]).collect::<Vec<_>>(), [&ids[1], &ids[0]]);
}

#[test]
fn without_a_session_only_a_flush_creates_one() {
    let world = World::new();
    assert_eq!(world.json(&["list-sessions"]), json!([]));
    assert_has!(world.run(&["send", "hi"]).expect(3).err(), "qport bootstrap");
    world.ok(&["route", "status"]);
    world.run(&["bootstrap", " "]).expect(2);
    assert!(!world.has(".port_sessions"));

    let saved = world.json(&["flush-transcript", "Empty"]);
    assert_eq!(saved["message_count"], 0);
    assert_eq!(saved["size_bytes"], std::fs::metadata(saved["path"].as_str().unwrap()).unwrap().len());
    assert_eq!(world.json(&["send", "hi"])["session_id"], saved["session_id"]);
    assert_eq!(world.json(&["list-sessions"])[0]["title"], "Empty");
}

#[test]
fn the_store_lies_at_the_root_unless_it_is_named() {
    let world = World::new();
    let id = world.bootstrap(&["-C", "src", "hi"]);
    assert!(world.session_path(&id).exists());

    let elsewhere = world.bootstrap(&["--directory", "../deep/store", "hi"]);
    assert_eq!(world.json(&["list-sessions"]).as_array().unwrap().len(), 1);
    let world = world.with("QPORT_SESSIONS_DIR", "../deep/store");
    assert_eq!(world.json(&["send", "hi"])["session_id"], elsewhere);
    assert_has!(world.run(&["-C", "nowhere", "list-sessions"]).expect(2).err(), "nowhere");
}

#[test]
fn offline_stores_the_turn_and_says_that_no_model_was_called() {
    let world = World::new().offline();
    let ran = world.ok(&["bootstrap", "Show the git log"]).out();
    assert_has!(ran, "First commit", "No model was called", "ANTHROPIC_API_KEY", "\nStatus: offline\n");
    assert_eq!(
        world.run(&["--json", "send", "--backend", "api", "hi"]).expect(2).json()["error"]["kind"],
        "no_credentials"
    );
    assert_eq!(world.mock.request_count(), 0);

    let world = world.with("ANTHROPIC_AUTH_TOKEN", "token");
    world.ok(&["send", "Now with a model"]);
    assert_has!(world.mock.last().text(), "Show the git log");
    assert_lacks!(world.mock.last().text(), "No model was called");
}

#[test]
fn a_prompt_comes_from_standard_input_however_it_was_saved() {
    let world = World::new();
    let utf16: Vec<_> = "\u{feff}Größe\r\nzwei\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in ["Größe\nzwei\n".as_bytes(), "\u{feff}Größe\r\nzwei\r\n".as_bytes(), &utf16] {
        world.run_with_input(&["bootstrap", "-"], input).expect(0);
        assert_eq!(world.mock.last().blocks("text")[0]["text"], "Größe\nzwei");
    }
}

#[test]
fn a_long_listing_stays_true_through_its_cache() {
    let world = World::new();
    let id = world.bootstrap(&["Original"]);
    let text = std::fs::read_to_string(world.session_path(&id)).unwrap();
    let copy = |n: usize, title: &str| {
        let name = format!("sess_{n:012}");
        std::fs::write(world.session_path(&name), text.replace(&id, &name).replace("Original", title)).unwrap();
    };
    (0..50).for_each(|n| copy(n, "Copy"));
    let cold = world.json(&["list-sessions"]);
    assert!(world.has(".git/qport/cache"));
    assert_eq!(world.json(&["list-sessions"]), cold);

    let seventh = world.session_path("sess_000000000007");
    std::fs::write(&seventh, std::fs::read_to_string(&seventh).unwrap().replacen("Copy", "Edited", 1)).unwrap();
    world.ok(&["delete-session", &id]);
    assert_eq!(world.json(&["load-session", "Edited"])["session_id"], "sess_000000000007");
    assert_eq!(world.json(&["list-sessions"]).as_array().unwrap().len(), 50);
}

#[test]
fn latest_is_this_work_trees_own_and_never_a_subagents() {
    let (world, other) = (World::new(), World::new());
    let store = world.root.join("store").display().to_string();
    let [world, other] = [world, other].map(|world| world.with("QPORT_SESSIONS_DIR", &store));
    let latest = |world: &World| world.json(&["load-session", "latest"])["session_id"].as_str().unwrap().to_owned();
    let own = world.bootstrap(&["here"]);
    assert_eq!(latest(&other), own);
    let others = other.bootstrap(&["--new", "there"]);
    assert_eq!((latest(&world), latest(&other)), (own.clone(), others));

    world.mock.script([call("Task", json!({"prompt": "work"})), bash("touch started; sleep 600")]);
    let child = world.spawn(&["send", "delegate", BYPASS]);
    wait_until(|| world.has("started"));
    crate::crashes::kill(child);
    assert_eq!(latest(&world), own);
}

#[test]
fn a_one_off_turn_does_not_displace_the_chosen_session() {
    let world = World::new();
    let session = |args: &[&str]| world.json(args)["session_id"].as_str().unwrap().to_owned();
    let first = session(&["-p", "with nothing chosen"]);
    assert_eq!(session(&["send", "goes on"]), first);
    let chosen = world.bootstrap(&["chosen"]);
    let one_off = session(&["-p", "aside"]);
    assert_eq!(session(&["-p", "--continue", "more"]), one_off);
    assert_eq!(session(&["send", "back"]), chosen);
    assert_eq!(session(&["-p", "--continue", "more"]), chosen);
}
