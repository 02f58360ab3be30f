//! The `WebFetch` tool, against a site on loopback.

use serde_json::json;

use crate::support::mock::call;
use crate::support::{BYPASS, World, site};

const RULE: &str = "--allowed-tools=WebFetch(domain:127.0.0.1)";

/// What fetching each path gives.
fn fetch(host: &str, paths: &[&str], flags: &[&str]) -> Vec<String> {
    let port = site::serve(|path, port| {
        let html = |body: String| ("200 OK\r\ncontent-type: text/html; charset=utf-8".to_owned(), body.into_bytes());
        let redirect = |to: String| (format!("302 Found\r\nlocation: {to}"), Vec::new());
        match path {
            "/page" => html("<script>if (a<b) hidden()</script><h1>Title</h1><p>See <a href=/x>this</a>".to_owned()),
            "/table" => {
                let rows = b"<table><tr><th>Option<th>Default<tr><th scope=row>caf\xe9<td>30</table><img alt=logo src='data:image/png;base64,AAAA'>";
                ("200 OK\r\ncontent-type: text/html; charset=ISO-8859-1".to_owned(), rows.to_vec())
            }
            "/sloppy" => html(format!("<table>{}", "<tr><td><font size=2>row</td></tr>".repeat(300))),
            "/deep" => html("<div>".repeat(500_000)),
            "/deep-lists" => html("<table><td>".repeat(250)),
            "/huge" => ("200 OK".to_owned(), b"line\n".repeat(4 << 20)),
            "/near" => redirect("/page".to_owned()),
            "/far" => redirect(format!("http://localhost:{port}/page")),
            "/file" => redirect("file:///etc/passwd".to_owned()),
            "/loop" => redirect("/loop".to_owned()),
            _ => ("404 Not Found".to_owned(), crate::secrets::key().into_bytes()),
        }
    });
    let world = World::new();
    let get =
        |path| call("WebFetch", json!({"url": format!("http://{host}:{port}{path}"), "prompt": "What does it say?"}));
    world.mock.script(paths.iter().map(get));
    world.bootstrap(&[&["go"], flags].concat());
    world.mock.last().results()
}

#[test]
fn a_page_arrives_as_markdown_within_bounds() {
    let results = fetch(
        "127.0.0.1",
        &["/near", "/missing", "/huge", "/deep", "/deep-lists", "/loop", "/table", "/sloppy"],
        &[RULE, "--permission-mode=plan"],
    );
    assert_eq!(results[0], "# Title\n\nSee [this](/x)");
    assert_eq!(results[1], "ERROR: HTTP 404 Not Found\n[REDACTED:anthropic-key]");
    assert_has!(results[2], "The page has 8388608 bytes. Continue with offset");
    results[3..5].iter().for_each(|result| assert_has!(result, "nested more than"));
    assert_has!(results[5], "more than 10 times");
    assert_eq!(results[6], "| Option | Default |\n|---|---|\n| café | 30 |\n\n![logo]()");
    assert_eq!(results[7].matches("| row |").count(), 300);
}

#[test]
fn a_host_needs_a_rule_and_a_private_one_a_rule_that_names_it() {
    for (host, flags, expected) in [
        ("127.0.0.1", &["--allowed-tools=WebFetch(domain:example.com)"][..], "needs permission"),
        ("127.0.0.1", &["--allowed-tools=WebFetch,WebFetch(domain:*)"], "is a private address"),
        ("localhost", &[BYPASS, RULE], "is a private address"),
        ("0x7f.1", &[RULE, "--disallowed-tools=WebFetch(domain:127.0.0.1)"], "forbids it"),
        ("LOCALHOST", &["--allowed-tools=WebFetch(domain:LocalHost)"], "# Title"),
    ] {
        assert_has!(fetch(host, &["/page"], flags)[0], expected);
    }
}

#[test]
fn a_redirect_leaves_the_host_only_for_one_that_a_rule_names() {
    fetch("127.0.0.1", &["/far", "/file"], &[RULE, BYPASS])
        .iter()
        .for_each(|result| assert_has!(result, "no rule names"));
    assert_has!(fetch("127.0.0.1", &["/far"], &[RULE, "--allowed-tools=WebFetch(domain:localhost)"])[0], "# Title");
}
