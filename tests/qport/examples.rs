//! Runs the examples in the README and the docs, and follows their links.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde_json::json;

use crate::support::mock::call;
use crate::support::{World, files_below};

/// What an example needs beside the binary, by a text that only such an example has.
const NEEDS: [(&str, &str); 3] = [("jq ", "jq"), ("qport pipe ", "claude"), ("sandbox = true", "bwrap")];
/// The starts of the blocks that build qport, or show a layout.
const NOT_RUN: [&str; 6] = ["v1/", "cli/ ", "cargo run", "benches/run", "qport = {", ".port_sessions/ "];

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages = files_below(&root.join("docs"));
    pages.retain(|page| page.extension().is_some_and(|kind| kind == "md"));
    pages.extend(["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(|name| root.join(name)));
    pages
}

/// Each block of a page: what follows its fence, and its text.
fn blocks(page: &Path) -> Vec<(String, String)> {
    let (text, mut blocks) = (std::fs::read_to_string(page).unwrap(), Vec::new());
    let mut events = Parser::new(&text);
    while let Some(event) = events.next() {
        if let Event::Start(Tag::CodeBlock(kind)) = event {
            let lines = events
                .by_ref()
                .map_while(|event| if let Event::Text(line) = event { Some(line.into_string()) } else { None });
            blocks.push((
                if let CodeBlockKind::Fenced(info) = kind { info.into_string() } else { String::new() },
                lines.collect(),
            ));
        }
    }
    blocks
}

/// Runs the blocks that need this program, or none, page by page. `world` makes each page's.
pub(crate) fn run_examples(need: Option<&str>, world: fn() -> World) {
    let mut count = 0;
    // The reference of the commands is generated, and has only their synopses.
    for page in pages().into_iter().filter(|page| !page.ends_with("commands.md")) {
        let need_of = |text: &str| NEEDS.iter().find(|(sign, _)| text.contains(sign)).map(|(_, program)| *program);
        let mut blocks = blocks(&page);
        blocks.retain(|(_, text)| need_of(text) == need && !NOT_RUN.iter().any(|start| text.starts_with(start)));
        let Some(world) = (!blocks.is_empty()).then(world) else { continue };
        let id = prepare(&world);
        for (info, text) in blocks {
            count += 1;
            if text.contains("--json-schema") {
                world.mock.script([call("StructuredOutput", serde_json::json!({}))]);
            }
            match info.split_once(' ').unwrap_or((&info, "")) {
                ("" | "sh", _) => {
                    // As in one terminal, a block has the variables that the earlier ones have exported.
                    let lines = text.replace(" ID", &format!(" {id}"));
                    world.sh(&format!("set -o pipefail\n. ~/exports\n{lines}export -p >~/exports"));
                }
                ("toml", _) => {
                    world.write("../home/.config/qport/config.toml", text);
                    assert_eq!(world.ok(&["bootstrap", "hi"]).err(), "", "{}", page.display());
                }
                // These set up other programs.
                ("json" | "python" | "text" | "typescript" | "yaml", _) => {}
                // These are doc tests.
                ("rust" | "rust,no_run", _) => {}
                ("markdown", name) => world.write(name, text),
                other => panic!("{} has an example of the unknown sort {other:?}", page.display()),
            }
        }
    }
    assert!(count > 0);
}

/// Makes a session that both qport and Claude Code have, and returns its ID.
fn prepare(world: &World) -> &'static str {
    const ID: &str = "0b7e6c1e-3f5a-4c57-9d0a-2f1c8a6b4e11";
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_qport"), world.root.join("bin/qport")).unwrap();
    world.write("../home/exports", "");
    world.sh("mkdir -p ~/.local/share/bash-completion/completions ~/.zfunc ~/.config/fish/completions FOLDER");
    world.bootstrap(&["hi"]);
    world.bootstrap(&["hi", "--session-id", ID]);
    let line =
        json!({"type": "user", "sessionId": ID, "cwd": world.folder, "message": {"role": "user", "content": "hi"}});
    let project = world.folder.display().to_string().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    world.write(&format!("../home/.claude/projects/{project}/{ID}.jsonl"), format!("{line}\n"));
    ID
}

/// The anchor that GitHub gives each heading of a page.
fn anchors(page: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    let headings = text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_dropped = |c: char| !c.is_alphanumeric() && !"-_ ".contains(c);
    headings.map(|heading| heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")).collect()
}

#[test]
fn every_link_leads_somewhere_and_every_page_has_a_link() {
    let mut broken = Vec::new();
    let mut unlinked = pages();
    for page in pages() {
        for event in Parser::new(&std::fs::read_to_string(&page).unwrap()) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else { continue };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            match target.canonicalize() {
                Ok(target) if anchor.is_empty() || anchors(&target).iter().any(|found| found == anchor) => {
                    unlinked.retain(|other| other.canonicalize().unwrap() != target);
                }
                _ if file.starts_with("https://") => {}
                _ => broken.push(format!("{}: {dest_url}", page.display())),
            }
        }
    }
    assert_eq!((broken, unlinked), (Vec::new(), Vec::new()));
}

#[test]
fn every_example_runs() {
    run_examples(None, World::new);
}

#[test]
#[ignore = "needs jq"]
fn the_example_with_jq_runs() {
    run_examples(Some("jq"), || {
        let world = World::new();
        world.offer("jq");
        world
    });
}
