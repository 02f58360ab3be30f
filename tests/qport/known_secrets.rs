//! Secrets without a shape: those whose values qport can know.

use serde_json::json;

use crate::support::mock::{bash, call, say};
use crate::support::{BYPASS, World};
use crate::tools::{edit, read, results};

pub(crate) const PASSWORD: &str = "correct-h0rse-staple";
const PLACEHOLDER: &str = "[REDACTED:known-secret]";

pub(crate) fn with_env_file(world: World) -> World {
    world.write(".gitignore", ".env*\nlocal.txt\n");
    world.write(".env", format!("DB_PASSWORD={PASSWORD}\nDEBUG=true\nPG_PASSWORD=postgres\n"));
    world
}

#[test]
fn a_known_value_is_not_sent_stored_or_pushed() {
    let [gateway_key, of_environment, nested] = ["gw_81b7c0d2e94f", "f3Kq9-zz71-Lm", "n3sted pass#word"];
    let world = with_env_file(World::new()).with("ANTHROPIC_API_KEY", gateway_key).with("DEPLOY_TOKEN", of_environment);
    world.write("api/deep/.env.local", format!("\u{feff}export smtp_pass = \"{nested}\" # a note\r\n"));
    world.write("notes", format!("{gateway_key} and {PASSWORD}"));
    world.mock.script([
        bash("cat notes .env api/deep/.env.local; echo $DEPLOY_TOKEN; exit 1"),
        call("Read", json!({"file_path": ".env"})),
        call("Grep", json!({"pattern": "and", "path": "notes", "output_mode": "content"})),
        say(&format!("It is {PASSWORD}.")),
    ]);
    let id = world.bootstrap(&[&format!("Is it {PASSWORD}? See @.env"), BYPASS]);
    world.ok(&["flush-transcript", PASSWORD]);
    let remote = format!("file://{}/remote", world.root.display());
    let [world, other] = [world, World::new()].map(|world| world.with("QPORT_REMOTE", &remote));
    world.ok(&["push-session", &id]);
    other.ok(&["pull-session", &id]);

    assert_has!(world.mock.last().text(), format!("DB_PASSWORD={PLACEHOLDER}\nDEBUG=true\nPG_PASSWORD=postgres"));
    for text in [world.mock.last().text(), world.session(&id).to_string(), other.stored_text()] {
        assert_has!(text, PLACEHOLDER);
        assert_lacks!(text, PASSWORD, gateway_key, of_environment, nested);
    }
}

#[test]
fn an_env_file_can_be_edited_and_keeps_its_secrets() {
    let world = with_env_file(World::new());
    let seen = format!("DB_PASSWORD={PLACEHOLDER}\nDEBUG=false\n");
    let overwrite = ("Write", json!({"file_path": ".env", "content": seen}));
    let results = results(&world, &[read(".env"), overwrite, edit(".env", "DEBUG=true", "DEBUG=false")]);
    assert_has!(results[1], "ERROR: Refused");
    assert_has!(world.read(".env"), PASSWORD, "DEBUG=false");
}

#[test]
fn the_examples_in_a_tracked_env_file_are_no_secrets() {
    let world = World::new();
    world.write(".env.test", "DB_PASSWORD=example-v4lue\n");
    world.commit("Add an example");
    assert_has!(results(&world, &[read(".env.test")])[0], "example-v4lue");
}

#[test]
fn a_secret_stays_one_until_it_is_committed() {
    let world = World::new();
    for name in [".env-prod", ".envs/.production/.django"] {
        world.write(name, format!("DB_PASSWORD={PASSWORD}{}\n", name.len()));
    }
    world.sh("cp .env-prod .env.example");
    let repository = world.repository();
    let mut index = repository.index().unwrap();
    index.add_all(["*"], git2::IndexAddOption::DEFAULT, None).and_then(|()| index.write()).unwrap();
    let seen = results(&world, &[read(".env-prod"), read(".env.example"), read(".envs/.production/.django")]);
    assert_lacks!(seen.concat(), PASSWORD, "ERROR");
}

#[test]
fn an_export_shows_no_secret_that_has_been_changed_since() {
    let world = with_env_file(World::new());
    results(&world, &[("Bash", json!({"command": "cp .env copy.txt"}))]);
    world.write(".env", "DB_PASSWORD=an0ther-value\n");
    assert_lacks!(world.ok(&["export-session", "latest", "--format=html"]).out(), PASSWORD);
}

#[test]
fn an_export_shows_no_ignored_file_and_no_secret_in_a_diff() {
    let world = with_env_file(World::new());
    world.write("local.txt", "private line\nsetting=1\n");
    world.write("config.txt", format!("{PASSWORD}\n{}\nlevel=1\n", crate::secrets::key()));
    let edits = [(".env", "DEBUG=true"), ("local.txt", "setting=1"), ("config.txt", "level=1")];
    let calls: Vec<_> = edits.iter().flat_map(|(name, old)| [read(name), edit(name, old, "changed=2")]).collect();
    results(&world, &calls);
    let export = |format: &str| world.ok(&["export-session", "latest", "--format", format]).out();
    for text in [export("html"), export("md")] {
        assert_has!(text, "level=1");
        assert_lacks!(text, PASSWORD, crate::secrets::key(), "private line", "PG_PASSWORD");
    }
    assert_has!(export("html"), "+changed=2");
}

#[test]
fn an_export_loses_a_secret_that_became_known_later() {
    let world = World::new();
    world.bootstrap(&[&format!("Use {PASSWORD}")]);
    let world = with_env_file(world);
    for format in ["html", "md", "json"] {
        let export = ["export-session", "latest", "--format", format];
        assert_lacks!(world.ok(&export).out(), PASSWORD);
        assert_has!(world.ok(&[&export[..], &["--no-redact"]].concat()).out(), PASSWORD);
    }
}

#[test]
fn what_only_looks_like_a_secret_is_left_alone_and_can_be_written_back() {
    let world = World::new();
    let image = format!("uses: docker://alpine:3.19@sha256:{}\n", "c5b1261d".repeat(8));
    let text = image + "name: flask-ant-design-admin-template\n";
    world.write("action.yml", &text);
    let results = results(&world, &[read("action.yml"), ("Write", json!({"file_path": "copy.yml", "content": text}))]);
    assert_lacks!(results.concat(), "REDACTED", "ERROR");
    assert_eq!(world.read("copy.yml"), text);
}
