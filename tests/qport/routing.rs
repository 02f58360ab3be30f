//! Ranking, explicit commands, and the user's own commands and skills.

use crate::support::{World, kinds};

fn names(world: &World, prompt: &str) -> Vec<String> {
    let matches = world.json(&["route", prompt]);
    matches.as_array().unwrap().iter().map(|found| found["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn whole_words_match_in_english_and_german() {
    let world = World::new();
    world.write(".claude/commands/theme.md", "Switch the colours");
    for (prompt, best) in [
        ("Analysiere src/", "overview"),
        ("reviewing my work", "review"),
        ("why are the tests failing?", "test"),
        ("Erkläre das", "explain"),
        ("ERKLAERE das", "explain"),
        ("Durchsuche alles", "Grep"),
        ("Was hat das gekostet?", "cost"),
        ("git status", "status"),
        ("rename it", "Edit"),
        ("other themes", "theme"),
    ] {
        assert_eq!(names(&world, prompt).first().map(String::as_str), Some(best), "{prompt}");
    }
    for prompt in ["the", "them and these", "please do not do anything", "und die das", "login statistics contest", ""]
    {
        assert_eq!(names(&world, prompt), [""; 0], "{prompt}");
    }
}

#[test]
fn the_ranking_is_limited_and_says_why() {
    let world = World::new();
    let prompt = "review the git changes, find and fix the failing tests, and explain them";
    assert_eq!(names(&world, prompt).len(), 5);
    assert_eq!(world.json(&["bootstrap", "--limit", "1", prompt])["matches"].as_array().unwrap().len(), 1);
    insta::assert_snapshot!("route", world.run(&["route", "--limit=3", prompt]).snapshot());
}

#[test]
fn matched_reports_go_with_the_prompt_and_nothing_else_runs() {
    let world = World::new();
    world.write("src/lib.rs", (0..5000).map(|n| format!("// new line {n}\n")).collect::<String>());
    let id = world.bootstrap(&["Review the diff"]);
    let sent = world.mock.last().last_message();
    assert_has!(sent, "Output of /diff", "+// new line 0", "bytes left out");
    assert!(sent.len() < 8000);

    world.ok(&["send", "/status why is that?"]);
    assert_has!(world.mock.last().last_message(), " M src/lib.rs", "why is that?");
    world.ok(&["send", "clear compact pin unpin"]);
    assert_eq!(kinds(&world.session(&id)), ["prompt", "reply"].repeat(3));
}

#[test]
fn every_built_in_command_does_something() {
    let world = World::new();
    world.write("README.md", "# Changed\n");
    world.bootstrap(&["hi"]);
    let cases = [
        ("/overview", "Contents: README.md, src/"),
        ("/STATUS", "\n M README.md\n"),
        ("/diff", "-# Sample\n+# Changed"),
        ("/log", " First commit"),
        ("/cost", "Output tokens            7"),
        ("/context", "System prompt"),
        ("/pin Keep it short", "Pinned as number 1"),
        ("/pins", "1. Keep it short"),
        ("/unpin 1", "Unpinned: Keep it short"),
        ("/compact", "Compacted from"),
        ("/clear", "The context is empty"),
        ("/hooks", "No hooks"),
        ("/mcp", "No MCP servers"),
        ("/help", "/overview"),
    ];
    for (command, expected) in cases {
        assert_has!(world.ok(&["send", command]).out(), expected, "Status: success");
    }
    assert_eq!(world.mock.request_count(), 1);

    let templates = [
        ("/review src/", "Review the code"),
        ("/test src/", "runs its tests"),
        ("/explain src/", "Explain the code"),
        ("/init src/", "CLAUDE.md"),
    ];
    for (command, expected) in templates {
        world.ok(&["send", command]);
        assert_has!(world.mock.last().last_message(), expected, "\n\nsrc/");
    }
    let listed = world.ok(&["send", "/help"]).out().lines().filter(|line| line.starts_with('/')).count();
    assert_eq!(listed, cases.len() + templates.len());
}

#[test]
fn an_unknown_command_suggests_the_nearest_and_a_path_is_a_prompt() {
    let world = World::new();
    assert_has!(world.run(&["bootstrap", "/reveiw"]).expect(2).err(), "did you mean /review?");
    assert!(!world.has(".port_sessions"));
    for prompt in ["/usr/lib/nothing.so is missing", "/etc has grown", "/main.rs fails", "/ is full", "// a comment"] {
        world.ok(&["bootstrap", prompt]);
        assert_has!(world.mock.last().last_message(), prompt);
    }
}

#[test]
fn commands_and_skills_load_however_they_were_saved() {
    let world = World::new();
    let clean = "---\nargument-hint: [a] [b]\ndescription: Deploy: to the canary fleet\n---\nShip $ARGUMENTS, first $1, for $100.\n";
    let variants = [
        clean.to_owned(),
        clean.replace('\n', "\r"),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("\n\n{}", clean.replace("description", "Description")),
        clean.replace("Deploy: to the canary fleet", "\"Deploy: to the canary fleet\""),
        clean.replace("Deploy: to the canary fleet", ">-\n  Deploy: to the\n  canary fleet"),
    ];
    for text in variants {
        world.write(".claude/commands/ops/ship.md", &text);
        let found = &world.json(&["route", "canaries"])[0];
        assert_eq!([&found["name"], &found["description"]], ["ops:ship", "Deploy: to the canary fleet"], "{text:?}");
        let id = world.bootstrap(&["/ship 'a b' $1"]);
        assert_eq!(world.mock.last().blocks("text").pop().unwrap()["text"], "Ship 'a b' $1, first a b, for $100.");
        assert_eq!(world.session(&id)["title"], "/ship 'a b' $1");
    }

    world.write("../home/.claude/skills/pdf/SKILL.md", "---\ndescription: Fill in forms\n---\nUse the script.");
    world.ok(&["send", "/pdf taxes"]);
    assert_has!(world.mock.last().last_message(), "Use the script.\n\ntaxes", "home/.claude/skills/pdf");
    world.ok(&["send", "this form"]);
    assert_has!(world.mock.last().last_message(), "The skill pdf: Fill in forms");
}

#[test]
fn a_checkout_cannot_replace_a_control_or_send_an_outside_file() {
    let world = World::new();
    world.write("../private", "classified");
    world.write(".claude/commands/clear.md", "Do something else");
    for link in [".claude/commands/leak.md", "CLAUDE.md"] {
        std::os::unix::fs::symlink(world.root.join("private"), world.folder.join(link)).unwrap();
    }
    world.ok(&["bootstrap", "/clear"]);
    assert_eq!(world.mock.request_count(), 0);
    world.run(&["send", "/leak"]).expect(2);
    assert_has!(
        world.ok(&["send", "leak"]).err(),
        "CLAUDE.md was not read",
        "leak.md was not read",
        "/clear is built in"
    );
    assert_lacks!(world.mock.last().text(), "classified");
}

#[test]
fn a_report_runs_only_for_a_short_request_that_is_about_little_else() {
    let world = World::new();
    let engine = qport::QueryEnginePort::from_workspace(world.config()).unwrap();
    let long = format!("show the changes{}", " please".repeat(30));
    for (prompt, reports) in [
        ("Analyse src/", "overview"),
        ("Analysiere die Codebasis", "overview"),
        ("Gib mir einen UEBERBLICK", "overview"),
        ("show me the uncommitted changes", "diff"),
        ("What are the latest commits?", "log"),
        ("how much has this cost so far?", "cost"),
        ("Can you please add a retry?", ""),
        ("What changed in Python 3.12?", ""),
        ("how full is the context window?", "context"),
        ("Don’t show the diff", ""),
        ("git status and diff", "status diff"),
        ("commit", ""),
        ("commit the changes", ""),
        ("change it", ""),
        ("can you help me", ""),
        ("show me the code", ""),
        ("what does log_parser.py do?", ""),
        (&long, ""),
    ] {
        let run = engine.route_prompt(prompt).unwrap().into_iter().filter(|found| found.runs);
        assert_eq!(run.map(|found| found.name).collect::<Vec<_>>().join(" "), reports, "{prompt}");
    }
}

#[test]
fn only_commands_from_files_are_hinted_at() {
    let world = World::new();
    world.write(".claude/commands/ship.md", "Deploy to the fleet");
    let matches = world.json(&["bootstrap", "search for it, fix the failing tests and ship it"])["matches"].to_string();
    assert_has!(matches, "Grep", "\"test\"", "ship");
    let sent = world.mock.last().last_message();
    assert_has!(sent, "The skill ship");
    assert_lacks!(sent, "Grep", "/test");
}
