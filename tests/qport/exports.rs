//! Sessions as Markdown, HTML and JSON.

use pulldown_cmark::{Event, HeadingLevel, Parser, Tag};
use serde_json::json;

use crate::secrets::key;
use crate::support::mock::{bash, call, say, think};
use crate::support::{BYPASS, World, png};

const NASTY: &str = "</pre><script>alert(1)</script> [a](javascript:alert(2)) ![b](https://example.org/b.png)\n\n<div>\n<img src=x onerror=alert(3)>\n\n````\n```rust\nnever closed {title}";

fn nasty_session(world: &World) -> String {
    world.write("nasty", NASTY);
    world.write("key", key());
    world.write("shot.png", png(1, 1, 64));
    world.mock.script([
        bash("cat nasty; cat nasty key > copy # <script>"),
        bash("seq 50000"),
        think("Hm.").and_say(NASTY),
        say("**Bold** and `<b>`"),
    ]);
    let id = world.bootstrap(&[NASTY, "--image=shot.png", BYPASS]);
    world.ok(&["send", "second"]);
    id
}

#[test]
fn markdown_keeps_its_structure_whatever_the_text() {
    let world = World::new();
    let markdown = world.ok(&["export-session", &nasty_session(&world)]).out();
    let events: Vec<_> = Parser::new(&markdown).collect();
    assert!(!events.iter().any(|event| matches!(event, Event::Html(_) | Event::InlineHtml(_))), "{markdown}");
    assert_eq!(
        events
            .iter()
            .filter(|event| matches!(event, Event::Start(Tag::Heading { level: HeadingLevel::H2, .. })))
            .count(),
        2
    );
    assert!(events.contains(&Event::Text(format!("{NASTY}\n").into())) && events.contains(&Event::Code("<b>".into())));
}

#[test]
fn html_is_inert_and_self_contained_with_calls_diffs_and_a_chart() {
    let world = World::new();
    world.ok(&["export-session", &nasty_session(&world), "--format=html", "--output=../page.html"]);
    world.run(&["export-session", "latest", "--output=../page.html"]).expect(2);
    let html = world.read("../page.html");
    assert_lacks!(html, "<script", "<img src=x", "javascript:alert(2)\"", "src=\"http", key());
    assert_has!(
        html,
        "&lt;script&gt;",
        "<strong>Bold</strong>",
        "Changed copy",
        "class=\"added\"",
        "src=\"data:image/png",
        "prefers-color-scheme"
    );
    assert_eq!((html.matches("<details class=\"call").count(), html.matches("<rect").count()), (2, 4));
}

#[test]
fn json_arrives_on_another_machine_without_loss() {
    let (here, there) = (World::new(), World::new());
    let id = nasty_session(&here);
    here.ok(&["send", "/compact"]);
    let export = here.ok(&["export-session", &id, "--format=json"]);
    there.write("../in.json", format!("\u{feff}{:#}", export.json()).replace('\n', "\r\n"));
    assert_eq!(there.json(&["import-session", "../in.json"])[0]["session_id"], id);
    assert_eq!(there.session(&id), here.session(&id));
    assert_eq!(there.ok(&["export-session", &id, "--format=json"]).out(), export.out());

    there.mock.script([call("Recall", json!({"query": "31415"}))]);
    there.ok(&["send", "--session", &id, "go on"]);
    assert_has!(there.mock.last().results()[0], ": 31415");
    assert_eq!(there.json(&["import-session", "../in.json"])[0]["added_messages"], 0);
    assert_has!(there.run(&["diff-session", &id]).expect(1).err(), "not in this store");
    there.ok(&["export-session", &id, "--format=html"]);

    here.ok(&["send", "another way"]);
    there.write("../in.json", here.ok(&["export-session", &id, "--format=json"]).out());
    let (before, forked) = (there.session(&id), there.json(&["import-session", "../in.json"])[0].take());
    assert_has!(forked["warnings"][0].as_str().unwrap(), "fork");
    assert_eq!(there.session(&id), before);
    let fork = forked["session_id"].as_str().unwrap();
    assert_eq!(there.session(fork)["messages"], here.session(&id)["messages"]);
    assert_eq!(there.session(fork)["metadata"]["parent"]["session_id"], id);

    here.ok(&["send", "and further"]);
    there.write("../in.json", here.ok(&["export-session", &id, "--format=json"]).out());
    assert_eq!(there.json(&["import-session", "../in.json"])[0]["session_id"], fork);
    assert_eq!(there.session(fork)["messages"], here.session(&id)["messages"]);
}

#[test]
fn an_export_that_has_only_grown_adds_its_new_messages() {
    let (here, there) = (World::new(), World::new());
    let id = here.bootstrap(&["first"]);
    for (from, to) in [(&here, &there), (&there, &here), (&here, &there)] {
        from.ok(&["send", "--session", &id, "more"]);
        from.ok(&["send", "--session", &id, "/compact"]);
        to.write("../in.json", from.ok(&["export-session", &id, "--format=json"]).out());
        assert_eq!(to.json(&["import-session", "../in.json"])[0]["session_id"], id);
        assert_eq!(to.session(&id)["messages"], from.session(&id)["messages"]);
        assert_eq!(to.session(&id)["metadata"]["turn_count"], from.session(&id)["metadata"]["turn_count"]);
    }
}

#[test]
fn an_export_is_private_and_follows_no_dangling_link() {
    let world = World::new();
    world.bootstrap(&["hi"]);
    world.sh("touch old.md; chmod 644 old.md; ln -s ../outside link.md");
    world.ok(&["export-session", "latest", "--output=old.md", "--force"]);
    assert_eq!(world.tree()[std::path::Path::new("old.md")].0 & 0o777, 0o600);
    assert_has!(world.run(&["export-session", "latest", "--output=link.md"]).expect(2).err(), "it exists");
    assert!(!world.has("../outside"));
    assert_has!(world.ok(&["export-session", "latest", "--output=/dev/stdout"]).out(), "reply");
}

#[test]
fn of_what_is_live_in_an_answer_only_links_to_the_web_stay() {
    let world = World::new();
    let answers = [
        "[docs](https://example.org/docs) <https://example.org/bare> `![code](x)`\n\n[late]: https://example.org/late.png",
        "![late] ![a](//example.org/a.png) [![b](http://example.org/b.png)](JavaScript:x) <javascript:alert(1)> [c][d]\n\n[d]: data:,x",
    ];
    world.mock.script(answers.map(say));
    world.bootstrap(&["first"]);
    world.ok(&["send", "second"]);
    let markdown = world.ok(&["export-session", "latest"]).out();
    let live = Parser::new(&markdown).filter_map(|event| match event {
        Event::Start(Tag::Image { dest_url, .. }) => Some(format!("image {dest_url}")),
        Event::Start(Tag::Link { dest_url, .. }) if !dest_url.starts_with("http") => Some(format!("link {dest_url}")),
        _ => None,
    });
    assert_eq!(live.collect::<Vec<_>>(), [""; 0], "{markdown}");
    assert_has!(
        markdown,
        "> [docs](https://example.org/docs) <https://example.org/bare> `![code](x)`",
        "javascript:alert(1)"
    );
}
