//! `qport web`

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Child;

use serde_json::json;

use crate::official_clients::run_script;
use crate::support::mock::{bash, call, say};
use crate::support::{BYPASS, World, finish, wait_until};

const HOSTILE: &str = r#""'><img id=planted src=x onerror=alert(1)>"#;

struct Viewer {
    server: Child,
    url: String,
}

impl Viewer {
    fn start(world: &World, flags: &[&str]) -> Self {
        let mut server = world.spawn(&[&["web"], flags].concat());
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { server, url }
    }

    /// Its address and port, and its token.
    fn parts(&self) -> (&str, &str) {
        self.url.trim_start_matches("http://").trim_end_matches('/').split_once('/').unwrap()
    }

    fn ask(&self, request: &str, host: &str) -> String {
        let (mut stream, mut answer) = (TcpStream::connect(self.parts().0).unwrap(), String::new());
        write!(stream, "{request} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    fn get(&self, page: &str) -> String {
        self.ask(&format!("GET /{}/{page}", self.parts().1), self.parts().0)
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// A session with hostile text in its title, branch, prompt, answers, calls, model, file, subagent and commit.
fn hostile_session(world: &World) -> String {
    world.git("checkout -q -b <b>branch");
    let name = format!("src/{HOSTILE}.rs");
    let content =
        format!("// {HOSTILE}\npub fn count_the_stripes(zebra: &Zebra) -> usize {{\n    zebra.stripes.len()\n}}\n");
    let answer = format!(
        "**Done.** {HOSTILE}\n\n| a | b |\n|--:|:-:|\n| 1 | [x](javascript:alert(1)) ![y](http://example.invalid/y) |"
    );
    world.mock.script([
        call("Task", json!({"description": HOSTILE, "prompt": "Look around"})),
        say(HOSTILE).by("claude-haiku-4-5"),
        say("I will write the counter.").and_call("Write", json!({"file_path": name, "content": content})),
        bash(&format!("echo {}; false", shlex::try_quote(HOSTILE).unwrap())),
        say(&answer).by(HOSTILE),
    ]);
    let id = world.bootstrap(&[&format!("Count the stripes of zebras {HOSTILE}"), "--name", HOSTILE, BYPASS]);
    world.write(&name, format!("use crate::Zebra;\n\n{content}"));
    world.commit(HOSTILE);
    id
}

#[test]
fn only_the_token_on_a_local_name_gets_a_page_and_nothing_can_be_changed() {
    let world = World::new();
    world.bootstrap(&["a private matter"]);
    let viewer = Viewer::start(&world, &["--no-open"]);
    let (address, token) = viewer.parts();
    assert!(address.starts_with("127.0.0.1:") && token.len() == 32);
    assert_ne!(Viewer::start(&world, &["--no-open"]).parts().1, token);
    let (home, style) = (format!("GET /{token}/"), format!("GET /x{token}/viewer.css"));
    for (request, host) in
        [("GET /", address), (&style, address), (&home, "evil.example"), (&home, "localhost.evil.example"), (&home, "")]
    {
        let answer = viewer.ask(request, host);
        assert_has!(answer, "403 Forbidden", "content-security-policy: default-src 'none'");
        assert_lacks!(answer, "private matter", token);
    }
    assert_has!(viewer.ask(&home, "localhost:1"), "a private matter", "referrer-policy: no-referrer");
    assert_has!(viewer.ask(&format!("POST /{token}/"), address), "405");
    for page in ["blame?file=../home", "blame?file=/etc/passwd"] {
        assert_has!(viewer.get(page), "no such file here");
    }
    assert_has!(viewer.get("session?id=sess_none"), "404");
    for page in ["session?id=../x", "blame?project=9", "?from=-1"] {
        assert_has!(viewer.get(page), "400 Bad Request");
    }
    let port = address.split_once(':').unwrap().1;
    assert_has!(world.run(&["web", "--port", port]).expect(2).err(), "name another");
}

#[test]
fn every_page_keeps_text_as_text_and_other_projects_are_there() {
    let world = World::new();
    let id = hostile_session(&world);
    world.sh("git init -q ../other");
    world.ok(&["-C", "../other", "bootstrap", "About lions"]);
    let viewer = Viewer::start(&world, &["--no-open"]);
    let file = form_urlencoded::byte_serialize(HOSTILE.as_bytes()).collect::<String>();
    let parts = ["session", "entries", "changes", "commits", "subagents"].map(|part| format!("{part}?id={id}"));
    for page in [String::new(), format!("?q={file}"), format!("blame?file=src/{file}.rs"), "usage".to_owned()]
        .iter()
        .chain(&parts)
    {
        let answer = viewer.get(page);
        assert_has!(answer, "200 OK", "&lt;img id=planted");
        assert_lacks!(answer, "<img id", "<b>", "\"javascript:");
    }
    assert_has!(viewer.get("?q=lion"), "<mark>lions</mark>", "project=1");
}

#[test]
fn a_long_session_comes_in_pages_and_a_link_finds_its_turn() {
    let world = World::new();
    let reads = |count| (0..count).fold(say("Reading."), |step, _| step.and_call("Glob", json!({"pattern": "*.md"})));
    world.mock.script([reads(250), say("First."), reads(250), say("Second.")]);
    let id = world.bootstrap(&["one"]);
    world.ok(&["send", "two"]);
    let viewer = Viewer::start(&world, &["--no-open"]);
    let page = |query: &str| viewer.get(&format!("session?id={id}{query}"));
    assert_eq!(page("").matches("data-place").count(), 200);
    assert_lacks!(page(""), "id=\"turn-2\"", "data-follow");
    assert_has!(page("&turn=2"), "id=\"turn-2\"");
    assert_has!(page(&format!("&from={}", usize::MAX)), "Second.", "data-follow");
}

#[test]
#[cfg(target_os = "linux")]
fn the_browser_gets_the_token_in_a_private_file_which_goes_with_the_viewer() {
    let world = World::new();
    world.write("../bin/xdg-open", "#!/bin/sh\necho \"$1\" > ~/opening; mv ~/opening ~/opened");
    std::fs::set_permissions(world.root.join("bin/xdg-open"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut viewer = Viewer::start(&world, &[]);
    wait_until(|| world.has("../home/opened"));
    let file = world.read("../home/opened").trim().to_owned();
    assert_has!(world.read(&file), &viewer.url);
    assert_eq!(Path::new(&file).metadata().unwrap().permissions().mode() & 0o077, 0);
    crate::support::signal(&viewer.server, "INT");
    assert!(viewer.server.wait().unwrap().success() && !Path::new(&file).exists());
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_goes_through_search_a_session_blame_usage_and_a_live_turn() {
    let world = World::new();
    hostile_session(&world);
    let wait = "touch ../paused; until [ -e ../go ]; do sleep 0.05; done; echo x > late; echo let  go";
    world.mock.script([bash(wait), say(&format!("Finished {HOSTILE}"))]);
    let running = world.spawn(&["bootstrap", "Wait for the signal", "--new", BYPASS]);
    wait_until(|| world.has("../paused"));
    let viewer = Viewer::start(&world, &["--no-open"]);
    let screenshots = std::env::var("QPORT_TEST_SCREENSHOTS").unwrap_or_default();
    let faults = run_script(&world, "viewer.mjs", &[viewer.url.as_ref(), HOSTILE.as_ref(), screenshots.as_ref()]);
    assert_eq!(faults, json!([]));
    finish(running).expect(0);
}
