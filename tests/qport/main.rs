//! Behaviour through the library and the real binary, against a strict mock of the API.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

#[macro_use]
mod support;

mod api;
mod chat;
mod checkpoints;
mod claude_backend;
mod claude_files;
mod claude_real;
mod compaction;
mod crashes;
mod damage;
mod doctor;
mod exports;
mod foreign_files;
mod histories;
mod history;
mod hooks;
mod library;
mod mcp;
mod output;
mod permissions;
mod pipe;
mod print;
mod routing;
mod secrets;
mod settings;
mod subagents;
mod tools;
mod trim;
mod workflow;
mod workspace;

#[test]
fn no_test_file_is_left_out() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/qport")).unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().display().to_string();
        assert!(
            ["main", "snapshots"].contains(&name.as_str()) || include_str!("main.rs").contains(&format!("mod {name};")),
            "{name} is not declared"
        );
    }
}
