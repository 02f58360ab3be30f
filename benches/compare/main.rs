//! Measures the real binary beside its peers and floors, and prints a Markdown table.
//!
//! `benches/run` installs the peers and starts this. Arguments choose sections by name.

#![expect(clippy::unwrap_used, clippy::print_stdout, reason = "a measurement that fails must end the run")]

#[path = "../../tests/qport/support/mod.rs"]
#[expect(dead_code, unused_macros, reason = "the benchmark needs only the tests' world and mock")]
mod support;

mod authorship;
mod calls;
mod chat;
mod peers;
mod plugin;
mod race;
mod remote;
mod samples;
mod serve;
mod store;
mod table;
mod turns;

const SECTIONS: [(&str, fn()); 13] = [
    ("turn", turns::in_a_small_repository),
    ("task", turns::with_twenty_calls),
    ("calls", calls::in_a_long_session),
    ("repository", turns::in_a_large_repository),
    ("sandbox", turns::in_the_sandbox),
    ("cli", turns::through_claude_code),
    ("plugin", plugin::in_claude_code),
    ("chat", chat::latency),
    ("serve", serve::editors_and_programs),
    ("session", store::large_session),
    ("store", store::many_sessions),
    ("blame", authorship::blame_and_viewer),
    ("remote", remote::on_minio),
];

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let names = SECTIONS.map(|(name, _)| name);
    assert!(chosen.iter().all(|name| names.contains(&name.as_str())), "the sections are {}", names.join(", "));

    table::header();
    for (name, section) in SECTIONS {
        if chosen.is_empty() || chosen.iter().any(|wanted| wanted == name) {
            section();
        }
    }
}
