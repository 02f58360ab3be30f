//! Credentials stay out of requests and out of the store.

use serde_json::json;

use crate::crashes::kill;
use crate::support::mock::{bash, call};
use crate::support::{BYPASS, World, wait_until};
use crate::tools::{edit, read, results};

const TAIL: &str = "aB3dE6gH9kaB3dE6gH9kaB3dE6gH9k";
const PLACEHOLDER: &str = "[REDACTED:anthropic-key]";

/// Built at run time, so that no scanner takes this file for a leak.
pub(crate) fn key() -> String {
    format!("sk-ant-api03-{TAIL}")
}

#[test]
fn a_key_is_in_no_request_file_or_log_wherever_it_came_from() {
    let world = World::new();
    let key = key();
    world.write(".env", "");
    world.commit(&format!("Use {key}"));
    world.write(".env", format!("KEY={key}\n"));
    world.write("CLAUDE.md", format!("The key is {key}"));
    world.write("id", format!("-----BEGIN {0} KEY-----\n{TAIL}\n{TAIL}\n-----END {0} KEY-----\n", "OPENSSH PRIVATE"));
    world.mock.script([
        bash("seq 50000; head -c 20 .env; sleep 0.05; sed 's/.\\{20\\}//' .env; cat id; seq 50000"),
        call("Read", json!({"file_path": ".env"})),
        call("Read", json!({"file_path": "id", "offset": 3})),
        call("Grep", json!({"pattern": "KEY=|^aB3", "output_mode": "content"})),
    ]);
    let ran = world.ok(&["bootstrap", &format!("/log Check {key}"), BYPASS]);
    world.ok(&["send", "/diff And here?"]);
    world.ok(&["send", &format!("/pin {key}")]);
    world.ok(&["flush-transcript", &key]);

    assert_has!(ran.err(), "redacted 1 secret", "--no-redact");
    assert_has!(world.stored_text(), format!("50000\nKEY={PLACEHOLDER}\n"));
    assert_has!(
        world.mock.last().text(),
        format!("Use {PLACEHOLDER}"),
        format!("+KEY={PLACEHOLDER}"),
        "3\t[REDACTED:private-key]"
    );
    assert_lacks!(world.stored_text() + &world.mock.last().text(), &TAIL[10..]);
}

#[test]
fn a_key_is_not_in_the_log_of_a_command_that_was_killed() {
    let world = World::new();
    world.write("key", key());
    world.mock.script([bash("cat key; sleep 600")]);
    let child = world.spawn(&["bootstrap", "go", BYPASS]);
    wait_until(|| world.stored_text().contains(PLACEHOLDER));
    kill(child);
    assert_lacks!(world.stored_text(), TAIL);
}

#[test]
fn no_redact_sends_and_stores_the_key() {
    let world = World::new();
    assert_eq!(world.ok(&["bootstrap", &key(), "--no-redact"]).err(), "");
    assert_has!(world.mock.last().text(), key());
    assert_has!(world.stored_text(), key());
}

#[test]
fn a_placeholder_never_replaces_the_real_value() {
    let world = World::new();
    world.write(".env", format!("KEY={}\nDEBUG=0\n", key()));
    let seen = format!("KEY={PLACEHOLDER}\nDEBUG=0\n");
    let attempts = [
        read(".env"),
        ("Write", json!({"file_path": ".env", "content": seen})),
        edit(".env", &seen, &seen.replace('0', "1")),
        edit(".env", "KEY=", &format!("KEY={PLACEHOLDER}\nOLD=")),
        ("Bash", json!({"command": format!("echo '{seen}' > .env")})),
        ("Write", json!({"file_path": "new.env", "content": seen})),
        edit(".env", "DEBUG=0", "DEBUG=1"),
    ];
    let results = results(&world, &attempts);
    world.mock.script([bash(&format!("echo '{seen}' > .env"))]);
    world.ok(&["send", "again", "--no-redact", BYPASS]);
    results[1..6].iter().for_each(|result| assert_has!(result, "ERROR: Refused"));
    assert_eq!(world.read(".env"), format!("KEY={}\nDEBUG=1\n", key()));
}

#[test]
fn commands_do_not_inherit_the_credentials() {
    let world = World::new()
        .with("ANTHROPIC_AUTH_TOKEN", "test-token")
        .with("ANTHROPIC_CUSTOM_HEADERS", "x-a: test-header")
        .with("OTHER", "kept");
    let environment = results(&world, &[("Bash", json!({"command": "env"}))]).remove(0);
    assert_has!(environment, "OTHER=kept");
    assert_lacks!(environment, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS");
}

#[test]
fn a_format_or_a_variable_is_no_secret() {
    let world = World::new();
    let stand_ins = [
        "%s",
        "%(password)s",
        "%2$s",
        "%v",
        "%DB_PASS%",
        "${PW}",
        "$pw",
        "{pw}",
        "#{pw}",
        "<pw>",
        "****",
        "DB_PASSWORD",
    ];
    let source = stand_ins.map(|text| format!("connect(\"mysql://%s:{text}@db\")\n")).concat()
        + "Authorization: Bearer YOUR_API_TOKEN_HERE";
    world.bootstrap(&[&format!("{source}\nmysql://app:%40sw0rd@db")]);
    assert_has!(world.mock.last().text(), source, "mysql://app:[REDACTED:url-password]@db");
}

#[test]
fn a_subagent_cannot_write_the_placeholder_that_its_parent_saw() {
    let world = World::new();
    world.write(".env", format!("KEY={}\n", key()));
    let task = call("Task", json!({"prompt": format!("Write KEY={PLACEHOLDER}")}));
    world.mock.script([bash("cat .env"), task, bash(&format!("echo 'KEY={PLACEHOLDER}' > .env"))]);
    world.bootstrap(&["go", BYPASS]);
    assert_has!(world.read(".env"), TAIL);
}

#[test]
fn recall_redacts_what_another_session_has_stored_in_full() {
    let world = World::new();
    let open = world.bootstrap(&[&format!("The password is {}", key()), "--no-redact"]);
    let searches = [json!({"query": "password", "scope": "project"}), json!({"handle": format!("{open}/m1")})];
    world.mock.script(searches.map(|input| call("Recall", input)));
    world.bootstrap(&["go"]);
    for result in world.mock.last().results() {
        assert_has!(result, PLACEHOLDER);
    }
    assert_lacks!(world.mock.last().text(), TAIL);
}
