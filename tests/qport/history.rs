//! Showing, searching, forking and adding up stored sessions.

use serde_json::{Value, json};

use crate::claude_files::{import, repeated_usage};
use crate::support::mock::{bash, call, say, think};
use crate::support::pty::Terminal;
use crate::support::{BYPASS, World};

pub(crate) fn column(rows: &Value, key: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn a_session_is_shown_by_turns_and_left_as_it_is() {
    let world = World::new();
    world.mock.script([bash("seq 10"), bash("exit 1"), say("Two\nlines.")]);
    let id = world.bootstrap(&["First\nprompt", BYPASS]);
    world.ok(&["send", "/compact"]);
    world.ok(&["send", "Second prompt"]);
    let before = world.stored_text();
    let shown = world.run(&["show-session", &id]).snapshot();
    insta::assert_snapshot!("show", regex::Regex::new(r"\d+ to \d+").unwrap().replace_all(&shown, "N to M"));
    assert_has!(world.ok(&["show-session", &id, "--full"]).out(), "    10\n");
    assert_eq!(world.json(&["show-session", &id])["items"][1]["output"], "1\n2\n3\n4\n5\n6\n7\n8\n9\n10");
    assert_eq!(world.stored_text(), before);
}

#[test]
fn search_finds_the_text_in_any_case_and_script_but_not_its_json() {
    let world = World::new();
    world.mock.script([say("Die GRÖSSE ist \"Привет\"\nnext line"), bash("seq 50000; echo need$((1+1))le; seq 50000")]);
    let id = world.bootstrap(&["a prompt about C:\\temp"]);
    world.ok(&["send", "go", BYPASS]);
    world.ok(&["send", "/compact"]);
    world.ok(&["flush-transcript", "Quarterly title"]);
    world.write(".port_sessions/python.json", r#"{"messages": ["one", "\u041f\u0420\u0418\u0412\u0415\u0422"]}"#);
    world.write(".port_sessions/broken.json", "{ need2le");

    for (query, turn) in [("grösse", 1), ("\"привет\"", 1), ("c:\\TEMP", 1), ("NEED2LE", 2), ("quarterly", 0)] {
        let hits = world.json(&["search-sessions", query]);
        assert_eq!(
            (column(&hits, "session_id"), column(&hits, "turn")),
            (vec![json!(id)], vec![json!(turn)]),
            "{query}"
        );
        assert_has!(hits[0]["snippet"].as_str().unwrap().to_lowercase(), query.to_lowercase());
    }
    assert_eq!(column(&world.json(&["search-sessions", "привет"]), "turn"), [2, 1]);
    for query in ["tool_use_id", "nnext", "u041f", ".*", "You are Claude"] {
        assert_eq!(world.json(&["search-sessions", query]), json!([]), "{query}");
    }
    let ran = world.ok(&["search-sessions", "need2le"]);
    assert_has!(ran.out() + &ran.err(), "turn 2: …", "50000 need2le 1 2", "not searched");
}

#[test]
fn a_fork_keeps_its_turns_and_lineage_and_leaves_the_parent_alone() {
    let world = World::new();
    world.mock.script([think("Hm.").and_say("one"), bash("seq 50000")]);
    let parent = world.bootstrap(&["prompt 1"]);
    for prompt in ["prompt 2", "/clear", "prompt 3", "prompt 4"] {
        world.ok(&["send", prompt, BYPASS]);
    }
    let before = std::fs::read(world.session_path(&parent)).unwrap();
    let fork = world.json(&["fork-session", &parent, "--at=2", "--title=Other way"])["session_id"]
        .as_str()
        .unwrap()
        .to_owned();
    world.ok(&["delete-session", &parent]);

    world.mock.script([call("Recall", json!({"query": "31415"}))]);
    assert_eq!(world.json(&["send", "--session=Other way", "prompt 5"])["session_id"], fork);
    assert!(world.mock.last().extends(&world.mock.requests()[2]));
    assert_has!(world.mock.last().results()[1], ": 31415");
    assert_lacks!(world.mock.last().text(), "prompt 3");
    assert_eq!(world.session(&fork)["metadata"]["parent"], json!({"session_id": parent, "turn": 2, "messages": 6}));
    world.ok(&["restore-session", &parent]);
    assert_eq!(std::fs::read(world.session_path(&parent)).unwrap(), before);
    world.run(&["fork-session", &parent, "--at=5"]).expect(2);
}

#[test]
fn usage_counts_each_request_once_through_imports_forks_subagents_and_summaries() {
    let world = World::new();
    let id = import(&world, &repeated_usage()).0["session_id"].as_str().unwrap().to_owned();
    world.ok(&["fork-session", &id]);
    world.mock.script([call("Task", json!({"prompt": "look", "model": "haiku"}))]);
    world.ok(&["send", "--session=latest", "delegate"]);
    world.ok(&["send", "--session=latest", "/compact focus"]);

    let by = |group| world.json(&["usage", "--by", group]);
    assert_eq!(column(&by("day"), "output_tokens"), [159, 5 * 7]);
    assert_eq!(by("day")[0]["key"], "2025-03-01");
    assert_eq!(column(&by("model"), "output_tokens"), [7, 159 + 4 * 7]);
    let mut by_session: Vec<_> =
        column(&by("session"), "output_tokens").iter().map(|count| count.as_u64().unwrap()).collect();
    by_session.sort_unstable();
    assert_eq!(by_session, [7, 3 * 7, 159 + 7]);
    assert_has!(world.ok(&["usage"]).out(), "2025-03-01", "████████████", "%", "$0.0");
}

#[test]
fn usage_counts_the_requests_of_a_copied_file_once() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    std::fs::copy(world.session_path(&id), world.session_path("backup")).unwrap();
    world.ok(&["send", "two", "--session=backup"]);
    assert_eq!(world.json(&["list-sessions"]).as_array().unwrap().len(), 2);
    assert_eq!(column(&world.json(&["usage"]), "output_tokens"), [2 * 7]);
}

#[test]
fn usage_counts_a_session_once_that_two_projects_have() {
    let mut world = World::new();
    let remote = format!("file://{}/remote", world.root.display());
    world = world.with("QPORT_REMOTE", &remote);
    let id = world.bootstrap(&["one"]);
    world.folder = world.root.join("other");
    git2::Repository::init(&world.folder).unwrap();
    world.ok(&["pull-session", &id]);
    world.ok(&["send", "two", "--session", &id]);
    assert_eq!(world.json(&["list-sessions", "--all-projects"]).as_array().unwrap().len(), 2);
    assert_eq!(column(&world.json(&["usage", "--all-projects"]), "output_tokens"), [2 * 7]);
}

#[test]
fn a_listing_is_filtered_by_time_branch_and_file() {
    let world = World::new();
    world.write(".port_sessions/old.json", r#"{"messages": ["old"], "updated_at": "2025-03-01T12:00:00Z"}"#);
    world.mock.script([call("Read", json!({"file_path": "src/lib.rs"}))]);
    world.bootstrap(&["reader"]);
    world.repository().set_head("refs/heads/other").unwrap();
    world.bootstrap(&["other"]);
    let titles = |flag| column(&world.json(&["list-sessions", flag]), "title");
    for flag in [
        "--since=2025-03-02",
        "--since=2025-03-01 13:00",
        "--since=2025-03-01T12:00:01Z",
        "--since=2w",
        "--since=3 Days",
        "--since=yesterday",
    ] {
        assert_eq!(titles(flag), ["other", "reader"], "{flag}");
    }
    assert_eq!(titles("--since=2025-03-01").len(), 3);
    assert_eq!([titles("--branch=main"), titles("--file=src"), titles("--file=./src/lib.rs")], [["reader"]; 3]);
    assert_has!(world.run(&["list-sessions", "--since=01/02/2025"]).expect(2).err(), "2026-01-31");
}

#[test]
fn a_terminal_can_pick_the_session_to_load() {
    let world = World::new();
    let wanted = world.bootstrap(&["Fix the Zebra crossing"]);
    world.bootstrap(&["Something else"]);
    world.run(&["load-session"]).expect(2);
    let mut terminal = Terminal::start(&world, &["load-session"]);
    terminal.wait_for("Zebra");
    terminal.type_keys("Zebra\r");
    assert_eq!(terminal.exit_code(), 0);
    assert_eq!(world.bootstrap(&["go on"]), wanted);
}

#[test]
fn a_cached_listing_follows_every_change_to_the_files() {
    let world = World::plain().offline();
    let first = world.bootstrap(&["first"]);
    let text = std::fs::read_to_string(world.session_path(&first)).unwrap();
    let store = |id: &str, text: &str| std::fs::write(world.session_path(id), text.replace(&first, id)).unwrap();
    (0..50).for_each(|number| store(&format!("sess_{number}"), &text));
    world.ok(&["list-sessions"]);
    assert!(world.has(".port_sessions/.qport/cache/receipts"));

    world.ok(&["flush-transcript", "Renamed", "--session=sess_1"]);
    world.ok(&["delete-session", "sess_2"]);
    world.forget_master("sess_3.");
    store("sess_3", &text.replacen("\"role\"", "\"r\0le\"", 1));
    store("sess_4", &text.replace("\"first\"", "\"other\""));
    store("sess_new", &text);
    let cached = world.json(&["list-sessions"]);
    std::fs::remove_dir_all(world.folder.join(".port_sessions/.qport/cache")).unwrap();
    assert_eq!(cached, world.json(&["list-sessions"]));
    assert_eq!(
        (cached.as_array().unwrap().len(), &cached[0]["status"], &cached[1]["title"]),
        (51, &json!("damaged"), &json!("Renamed"))
    );
    assert_has!(world.ok(&["usage"]).err(), "not counted", "sess_3.json");
}

#[test]
fn search_gives_the_same_for_a_file_in_any_layout() {
    let world = World::new();
    world.mock.script([
        say("nothing"),
        say("A Needle"),
        bash("seq 20000; echo nee''dle; seq 20000"),
        say("\"prompt\""),
    ]);
    let id = world.bootstrap(&["one"]);
    for prompt in ["two", "three", "four", "five needles"] {
        world.ok(&["send", prompt, BYPASS]);
    }
    let hits = world.json(&["search-sessions", "needle"]);
    assert_eq!(column(&hits, "turn"), [2, 3, 5]);
    std::fs::write(world.session_path(&id), format!("{:#}", world.session(&id))).unwrap();
    assert_eq!(world.json(&["search-sessions", "needle"]), hits);
}
