//! Behaviour through the library and the real binary, against a strict mock of the API.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

#[macro_use]
mod support;

mod acp;
mod api;
mod authorship;
mod background;
mod blame;
mod bounds;
mod bystanders;
mod chat;
mod chat_keys;
mod chat_steering;
mod checkpoints;
mod claude_backend;
mod claude_files;
mod claude_real;
mod clouds;
mod commands;
mod compaction;
mod crashes;
mod damage;
mod day;
mod decisions;
mod denied_commands;
mod doctor;
mod edits;
mod examples;
mod exports;
mod flags;
mod foreign_files;
mod guards;
mod histories;
mod history;
mod hooks;
mod host;
mod instructions;
mod known_secrets;
mod layout;
mod library;
mod logging;
mod manuals;
mod mcp;
mod memory;
mod models;
mod more_tools;
mod mounts;
mod official_clients;
mod other_agents;
mod outages;
mod output;
mod own_model;
mod owners;
mod permissions;
mod pipe;
mod pipe_real;
mod pipelines;
mod plugin_content;
mod plugin_context;
mod plugin_faults;
mod plugin_files;
mod plugin_install;
mod plugin_real;
mod plugin_recording;
mod plugin_screen;
mod plugin_travel;
mod plugins;
mod power_cuts;
mod print;
mod private_remotes;
mod purging;
mod ranked;
mod redacting;
mod remote_faults;
mod remotes;
mod restrictions;
mod rewinds;
mod routing;
mod sandbox;
mod sdk;
mod searches;
mod secrets;
mod settings;
mod shell_profile;
mod slow_remotes;
mod subagents;
mod templates;
mod tools;
mod trim;
mod vanishing;
mod viewer;
mod web;
mod wording;
mod workflow;
mod workspace;
mod worktrees;

#[test]
fn no_test_file_is_left_out() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/qport")).unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().display().to_string();
        let is_declared = include_str!("main.rs").contains(&format!("mod {name};"));
        assert!(is_declared || ["main", "snapshots"].contains(&name.as_str()), "{name} is not declared");
    }
}
