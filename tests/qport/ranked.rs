//! Ranked search, and the index behind it.

use std::ops::ControlFlow;
use std::path::PathBuf;

use qport::history::RankedQuery;
use serde_json::{Value, json};

use crate::support::mock::{bash, call, say};
use crate::support::pty::Terminal;
use crate::support::{BYPASS, World};

fn hits(world: &World, query: &str) -> Vec<Value> {
    world.ok(&["search-sessions", "--json", "--ranked", "--", query]).json().as_array().unwrap().clone()
}

fn ids(world: &World, query: &str) -> Vec<String> {
    hits(world, query).iter().map(|hit| hit["session_id"].as_str().unwrap().to_owned()).collect()
}

fn index_of(world: &World) -> PathBuf {
    world.folder.join(".git/qport/cache/search-1.sqlite")
}

/// Searches until the index takes the folders to be unchanged, so that a later change has to be noticed.
fn settle(world: &World) {
    for _ in 0..2 {
        std::thread::sleep(std::time::Duration::from_millis(60));
        hits(world, "anything");
    }
}

fn answered(world: &World, answer: &str) -> String {
    world.mock.script([say(answer)]);
    world.bootstrap(&["--new", "What now?"])
}

#[test]
fn the_session_that_is_about_the_words_comes_before_those_that_have_seen_them() {
    let world = World::new();
    world.write("history", "Retry failed uploads\n");
    world.mock.script([bash("cat history"), say("Seen.")]);
    let seen = world.bootstrap(&["Look", BYPASS]);
    let about = world.bootstrap(&["hi"]);
    world.mock.script([say(&format!("{}`retryUpload` now waits when an upload fails.", "Some words. ".repeat(200)))]);
    world.ok(&["send", "and on"]);
    answered(&world, "Nothing of the sort.");

    let found = hits(&world, "retrying the failed uploads sooner");
    assert_eq!(found.iter().map(|hit| &hit["session_id"]).collect::<Vec<_>>(), [&about, &seen]);
    assert_eq!(found[0]["turn"], 2);
    assert_has!(found[0]["snippet"].as_str().unwrap(), "`retryUpload` now waits when an upload fails.");
    assert_eq!(world.json(&["search-sessions", "--ranked", "--limit=1", "upload"]).as_array().unwrap().len(), 1);
}

#[test]
fn of_equal_passages_the_one_whose_session_is_about_little_else_comes_first() {
    let world = World::new();
    let about = answered(&world, "The upload is mended.");
    let aside = answered(&world, "The upload is mended.");
    world.mock.script([say(&"Some other matter. ".repeat(500))]);
    world.ok(&["send", "and on"]);
    assert_eq!(ids(&world, "upload"), [about, aside]);
}

#[test]
fn any_text_is_a_query() {
    let world = World::new();
    assert_eq!(ids(&world, "cache"), [""; 0]);
    assert!(!world.has(".port_sessions") && !world.has(".git/qport"));
    let id = answered(&world, "The cache 缓存失效 \u{1b}[31mis mended.");
    let long = "cache x".repeat(10_000);
    for query in ["\"cache", "cache AND NOT (", "terms:cache*", "NEAR(cache", "'; DROP TABLE cache; --", "缓存", &long]
    {
        assert_eq!(ids(&world, query), [id.as_str()], "{query}");
    }
    for query in ["*", "\"\"", "🙂", "\u{301}"] {
        assert_eq!(ids(&world, query), [""; 0], "{query}");
    }
    assert_lacks!(world.ok(&["search-sessions", "--ranked", "cache"]).out(), "\u{1b}");
    assert_has!(world.run(&["search-sessions", "--ranked", " "]).expect(2).err(), "empty");
}

#[test]
fn every_sort_of_change_reaches_the_index() {
    let world = World::new();
    let id = answered(&world, "alpaca");
    let file = world.root.join("export.json").display().to_string();
    let changes: [(&dyn Fn(), &str, &str); 8] = [
        (&|| drop(world.ok(&["send", "bison"])), "bison alpaca", "none"),
        (&|| drop(world.ok(&["flush-transcript", "camel"])), "camel", "none"),
        (&|| drop(world.ok(&["flush-transcript", "dingo"])), "dingo", "camel"),
        (&|| drop(world.ok(&["delete-session", &id])), "", "alpaca"),
        (&|| drop(world.ok(&["restore-session", &id])), "alpaca", "none"),
        (
            &|| {
                std::fs::write(&file, world.session(&id).to_string().replace("alpaca", "eagles")).unwrap();
                world.ok(&["import-session", "--replace", &file]);
            },
            "eagle",
            "alpaca",
        ),
        (&|| drop(world.ok(&["redact-session", &id, "bison"])), "eagle", "bison"),
        (&|| drop(world.ok(&["delete-session", "--purge", &id])), "", "eagle"),
    ];
    for (change, found, lost) in changes {
        settle(&world);
        change();
        for word in found.split_whitespace() {
            assert_eq!(ids(&world, word), [id.as_str()], "{word}");
        }
        assert_eq!(ids(&world, lost), [""; 0], "{lost}");
    }

    let other = World::new();
    let copied = answered(&other, "ferret");
    settle(&world);
    std::fs::copy(other.session_path(&copied), world.session_path(&copied)).unwrap();
    assert_eq!(ids(&world, "ferret"), [copied]);
}

#[test]
fn a_redaction_and_a_purge_leave_no_index_behind_and_a_turn_does_not_touch_it() {
    let world = World::new();
    let id = answered(&world, "hunter2secret");
    for args in [&["redact-session", &id, "hunter2secret"][..], &["delete-session", "--purge", &id]] {
        settle(&world);
        let before = std::fs::read(index_of(&world)).unwrap();
        assert_lacks!(String::from_utf8_lossy(&before), "hunter");
        world.ok(&["send", "more"]);
        assert_eq!(std::fs::read(index_of(&world)).unwrap(), before);
        world.ok(args);
        assert!(!index_of(&world).exists());
    }
}

#[tokio::test]
async fn a_session_that_is_open_is_searched_as_it_grows_and_only_it_is_read() {
    let world = World::new();
    answered(&world, "other");
    let mut engine = qport::QueryEnginePort::from_workspace(world.config()).unwrap();
    let store = world.config().store().unwrap();
    for word in ["alpaca", "bison"] {
        settle(&world);
        engine.submit_message(word).await.unwrap();
        let mut total = 0;
        let found = store.search_ranked(&RankedQuery::new(word), |progress| {
            total = progress.total;
            ControlFlow::Continue(())
        });
        assert_eq!((&found.unwrap().hits[0].hit.session_id, total), (engine.session_id(), 1));
    }
    engine.submit_message("camel").await.unwrap();
    assert!(store.search_ranked(&RankedQuery::new("camel"), |_| ControlFlow::Break(())).is_err());
    assert_eq!(ids(&world, "camel").len(), 1);
}

#[test]
fn a_spoilt_index_is_built_again_and_a_damaged_session_is_named() {
    let world = World::new();
    let id = answered(&world, "alpaca");
    let spoil: [fn(Vec<u8>) -> Vec<u8>; 3] = [
        |_| b"no database".to_vec(),
        |bytes| bytes[..bytes.len() / 2].to_vec(),
        |bytes| [&bytes[..4096], &vec![7; bytes.len() - 4096]].concat(),
    ];
    for spoil in spoil {
        settle(&world);
        std::fs::write(index_of(&world), spoil(std::fs::read(index_of(&world)).unwrap())).unwrap();
        assert_eq!(ids(&world, "alpaca"), [id.as_str()]);
    }
    std::fs::remove_file(index_of(&world)).unwrap();
    world.write("../precious", "kept");
    std::os::unix::fs::symlink(world.root.join("precious"), index_of(&world)).unwrap();
    assert_eq!(ids(&world, "alpaca"), [id.as_str()]);
    assert_eq!(world.read("../precious"), "kept");

    std::fs::remove_file(index_of(&world)).unwrap();
    world.write(".port_sessions/sess_broken.json", "{\"session_id\": \"sess_broken\", \"messages\": [");
    for _ in 0..2 {
        settle(&world);
        let ran = world.ok(&["search-sessions", "--ranked", "alpaca"]);
        assert_has!(ran.out(), &id);
        assert_has!(ran.err(), "not searched", "sess_broken");
    }
}

#[test]
fn searches_that_start_together_all_find_it() {
    let world = World::new();
    let id = answered(&world, "alpaca");
    let searches: Vec<_> = (0..8).map(|_| world.spawn(&["search-sessions", "--ranked", "alpaca"])).collect();
    for search in searches {
        assert_has!(crate::support::finish(search).expect(0).out(), &id);
    }
}

#[test]
fn a_hit_says_which_of_its_files_have_changed_since() {
    let world = World::new();
    world.mock.script([call("Write", json!({"file_path": "pen.txt", "content": "alpaca"}))]);
    world.bootstrap(&["go", BYPASS]);
    answered(&world, "bison");
    assert_eq!(hits(&world, "alpaca")[0]["changed_files"], json!([]));
    assert_eq!(hits(&world, "bison")[0]["changed_files"], Value::Null);
    world.write("pen.txt", "empty");
    assert_has!(world.ok(&["search-sessions", "--ranked", "alpaca"]).out(), "changed since: pen.txt");
    world.mock.script([call("Recall", json!({"query": "alpacas in a field", "scope": "project"}))]);
    world.ok(&["send", "go"]);
    assert_has!(world.mock.last().results()[0], "out of date: pen.txt");
    assert_eq!(ids(&world, "alpaca field").len(), 1);
}

#[test]
fn the_picker_finds_a_session_by_what_was_said_in_it() {
    let world = World::new();
    let id = answered(&world, "The alpacas are fed.");
    answered(&world, "Nothing.");
    let mut terminal = Terminal::start(&world, &["load-session"]);
    terminal.see(&["Type to filter"]);
    terminal.type_keys("alpaca");
    terminal.see(&["found: The alpacas"]);
    terminal.type_keys("\r");
    terminal.see(&["Session-ID", &id]);
}
