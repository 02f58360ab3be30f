//! What a session remembers: the user's words, its past after a long pause, and other sessions.

use qport::QueryEnginePort;
use serde_json::{Value, json};

use crate::support::mock::{bash, call, say};
use crate::support::pty::Terminal;
use crate::support::{BYPASS, World};

const SUMMARY: &str = "## Goal\ng\n## Decisions\nd\n## State\ns\n## Open work\no";

#[tokio::test]
async fn a_rule_from_turn_two_is_in_every_request_of_three_hundred_turns() {
    // It has no word that marks a rule.
    const RULE: &str = "Indent with tabs, in the Makefile too.";
    let world = World::new();
    world.mock.set_window(16_000, true);
    let answer = "I have looked at it closely, and this is what I found there. ".repeat(20);
    world.mock.respond_with(move |request| say(if request.asks_for_summary() { SUMMARY } else { &answer }));
    let mut config = world.config();
    config.context_window = Some(16_000);
    let mut engine = QueryEnginePort::from_workspace(config).unwrap();
    for turn in 1..=300 {
        let prompt = match turn {
            2 => RULE.to_owned(),
            100 => "From now on, answer in German.".to_owned(),
            150 => format!("Why this?\n{}", "a line of a long pasted log\n".repeat(400)),
            _ if turn % 3 == 0 => "go on".to_owned(),
            _ => format!("Now see to part {turn} of the parser, and to its callers."),
        };
        engine.submit_message(prompt).await.unwrap();
    }
    let (summaries, turns): (Vec<_>, Vec<_>) =
        world.mock.requests().into_iter().partition(|sent| sent.asks_for_summary());
    assert!(summaries.len() >= 10 && turns.len() == 300, "{} summaries, {} requests", summaries.len(), turns.len());
    turns[1..].iter().for_each(|request| assert_has!(request.text(), RULE));
    turns[99..].iter().for_each(|request| assert_has!(request.text(), "answer in German"));

    for prompt in ["/clear", "afresh", "/compact all of it", "and on"] {
        engine.submit_message(prompt).await.unwrap();
    }
    assert_lacks!(world.mock.last().text(), RULE);
}

#[test]
fn one_huge_prompt_does_not_push_the_others_out_for_good() {
    let world = World::new();
    world.mock.set_window(16_000, true);
    world.mock.respond_with(|request| say(if request.asks_for_summary() { SUMMARY } else { "Done." }));
    let words: Vec<_> =
        (0..20).map(|number| format!("The name of part {number} is to end in an underscore.")).collect();
    world.bootstrap(&["start", "--context-window=16000"]);
    let huge = "word ".repeat(5_000);
    for prompt in words.iter().map(String::as_str).chain([&huge, "/compact now", "small", "/compact again", "last"]) {
        world.ok(&["send", prompt]);
    }
    words.iter().for_each(|prompt| assert_has!(world.mock.last().text(), prompt.as_str()));
}

/// A session of over 100,000 tokens, whose messages are `hours` old.
fn large_session(world: &World, hours: i64) -> String {
    let read = |part| {
        let lines: String = (1..=400).map(|line| format!("part {part} has the mark p{part}l{line}x here\n")).collect();
        world.write(&format!("part{part}"), lines);
        call("Read", json!({"file_path": format!("part{part}")}))
    };
    world.mock.script((1..=26).map(read).chain([say("All read.")]));
    let id = world.bootstrap(&["Read every part"]);
    assert!(size_of_last_request(world) > 100_000);
    let mut session = world.session(&id);
    let then = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours);
    session["messages"].as_array_mut().unwrap().iter_mut().for_each(|message| message["at"] = json!(then));
    world.replace_session(&id, session.to_string());
    id
}

/// As the mock counts.
fn size_of_last_request(world: &World) -> usize {
    world.mock.last().body.to_string().len() / 4
}

#[test]
fn a_day_old_session_comes_back_small_and_recall_finds_the_rest() {
    let stamps = regex::Regex::new(r#""timestamp":"[^"]*""#).unwrap();
    for is_imported in [false, true] {
        let world = World::new();
        let mut id = large_session(&world, 24);
        if is_imported {
            let exported = world.json(&["export-session", &id, "--format=claude", "--output=../old.jsonl"]);
            let (path, day_ago) = (exported["path"].as_str().unwrap(), world.session(&id)["messages"][0]["at"].clone());
            world.write(path, stamps.replace_all(&world.read(path), format!(r#""timestamp":{day_ago}"#)).as_bytes());
            let imported = world.json(&["import-session", path]);
            id = imported[0]["session_id"].as_str().unwrap().to_owned();
        }
        let next = world.json(&["load-session", &id])["next_request"].clone();
        assert!(next["tokens"].as_u64() < Some(25_000) && next["compacted_from"].as_u64() > Some(100_000), "{next}");
        assert_has!(world.ok(&["load-session", &id]).out(), "Next request: about ", "compacted first from ");

        let before = world.mock.request_count();
        world.mock.script([call("Recall", json!({"query": "p1l7x"})), say("Found.")]);
        assert_has!(world.ok(&["send", "go on"]).err(), "the prompt cache had expired", "fewer");
        assert!(size_of_last_request(&world) < 25_000 && world.mock.request_count() == before + 2);
        assert_has!(world.mock.last().text(), "Read every part", "All read.", "part 1 has the mark p1l7x here");
    }
}

#[test]
fn a_warm_cache_or_the_setting_keeps_the_context_whole() {
    for (hours, setting) in [(0, "true"), (24, "false")] {
        let world = World::new().with("QPORT_COMPACT_WHEN_COLD", setting);
        let id = large_session(&world, hours);
        let next = world.json(&["load-session", &id])["next_request"].clone();
        assert_eq!((&next["compacted_from"], &next["is_cached"]), (&Value::Null, &json!(hours == 0)));
        let earlier = world.mock.last();
        world.ok(&["send", "go on"]);
        assert!(world.mock.last().extends(&earlier));
    }
}

#[test]
fn the_one_hour_cache_is_asked_for_and_costs_more_to_write() {
    let cost = |setting| {
        let world = World::new().with("QPORT_CACHE_ONE_HOUR", setting);
        let result = world.json(&["bootstrap", "hi"]);
        assert_eq!(world.mock.last().body["system"][0]["cache_control"]["ttl"] == "1h", setting == "true");
        result["total_cost_usd"].as_f64().unwrap()
    };
    let ratio = cost("true") / cost("false");
    assert!((1.55..=1.6).contains(&ratio), "{ratio}");
}

#[test]
fn all_words_finds_and_ranks_sessions_and_recall_fetches_from_them() {
    let world = World::new();
    world.mock.script([say("We chose Postgres for the queue, since it is there already.")]);
    let together = world.bootstrap(&["What now?"]);
    world.mock.script([bash("echo POST$(echo GRES) is up"), say("Fine.")]);
    let apart = world.bootstrap(&["Is the queue running?", BYPASS]);
    world.mock.script([call("Recall", json!({"query": "postgres queue", "scope": "project"}))]);
    world.bootstrap(&["Only the queue"]);
    let hits = world.json(&["search-sessions", "--all-words", "queue", "postgres"]);
    let mut ids: Vec<_> = hits.as_array().unwrap().iter().map(|hit| hit["session_id"].as_str().unwrap()).collect();
    ids.dedup();
    assert_eq!(ids, [&together, &apart]);

    for (rule, shows_output) in [("Write", true), ("Read(.env)", false)] {
        let fetch = |handle: String| call("Recall", json!({"handle": handle}));
        let search = call("Recall", json!({"query": "postgres queue", "scope": "project"}));
        world.mock.script([
            search,
            fetch(format!("{together}/m2")),
            fetch(format!("{apart}/m3")),
            fetch("../m1".into()),
        ]);
        let id = world.bootstrap(&["Which database did we take?", "--disallowed-tools", rule]);
        let sent = world.mock.last().text();
        assert_has!(sent, &format!("{together}/m2 at 0: We chose"), "since it is there already.");
        assert_eq!(sent.contains("POSTGRES is up"), shows_output);
        world.ok(&["delete-session", &id]);
    }
}

#[test]
fn other_projects_are_listed_searched_counted_picked_and_named() {
    let mut world = World::new();
    let (first, far) = (world.folder.clone(), world.bootstrap(&["about zebras"]));
    world.git("clean -fdxq");
    world.folder = world.root.join("other project");
    std::fs::create_dir(&world.folder).unwrap();
    let near = world.bootstrap(&["about lions"]);

    assert_eq!(world.json(&["list-sessions"]).as_array().unwrap().len(), 1);
    let all = world.json(&["list-sessions", "--all-projects"]);
    assert_eq!(
        [&all[0]["session_id"], &all[1]["session_id"], &all[1]["project"]],
        [&json!(near), &json!(far), &json!(first)]
    );
    assert_eq!(world.json(&["search-sessions", "zebras", "--all-projects"])[0]["session_id"], far);
    let output_tokens = |args: &[&str]| world.json(args)[0]["output_tokens"].as_u64().unwrap();
    assert_eq!(output_tokens(&["usage", "--all-projects"]), 2 * output_tokens(&["usage"]));
    let way = format!("pass -C {}", first.display());
    assert_has!(world.run(&["show-session", &far]).expect(3).err(), way.as_str());

    let mut terminal = Terminal::start(&world, &["load-session", "--all-projects"]);
    terminal.see(&["repo: about zebras", "other project: about lions"]);
    terminal.type_keys("repo\r");
    terminal.see(&[&far, &way]);

    std::fs::remove_dir_all(&first).unwrap();
    assert_eq!(world.json(&["list-sessions", "--all-projects"]).as_array().unwrap().len(), 1);
}

#[test]
fn the_table_shows_the_branch_and_hides_subagents() {
    let world = World::new();
    world.mock.script([call("Task", json!({"description": "Errand", "prompt": "Errand"})), say("Seen."), say("Done.")]);
    world.bootstrap(&["work"]);
    let table = world.ok(&["list-sessions"]).out();
    assert!(table.contains("┆ main ") && !table.contains("Errand"), "{table}");
    assert_has!(world.ok(&["list-sessions", "--subagents"]).out(), "Errand");
    let all = world.json(&["list-sessions"]);
    assert_eq!(all.as_array().unwrap().iter().filter(|session| session["is_subagent"] == true).count(), 1);
}

#[test]
fn after_a_clear_the_estimate_counts_the_preamble_to_come() {
    let world = World::new();
    let id = world.bootstrap(&["go"]);
    let estimate = || world.json(&["load-session", &id])["next_request"]["tokens"].as_u64().unwrap();
    let before = estimate();
    world.ok(&["send", "/clear"]);
    assert!((before / 2..before * 2).contains(&estimate()), "{before}");
}

#[test]
fn a_summary_counts_for_the_model_that_wrote_it() {
    let world = World::new();
    world.bootstrap(&["go", "--model=claude-haiku-4-5"]);
    world.ok(&["send", "/compact keep the goal", "--model=claude-opus-4-6"]);
    world.ok(&["send", "more", "--model=claude-haiku-4-5"]);
    let rows = world.json(&["usage", "--by=model"]);
    let rows: Vec<_> = rows.as_array().unwrap().iter().map(|row| json!([row["key"], row["output_tokens"]])).collect();
    assert_eq!(rows, [json!(["claude-haiku-4-5", 14]), json!(["claude-opus-4-6", 7])]);
}
