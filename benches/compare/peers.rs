//! A test world that also has the peers, the floors and qport on its PATH.

use std::path::PathBuf;

use serde_json::json;

use crate::support::{World, find_program};

/// How each peer runs one prompt, with as little start-up work as it allows.
pub(crate) const CLAUDE: [&str; 3] = ["claude", "--bare", "-p"];
pub(crate) const PI: [&str; 5] = ["pi", "--offline", "--model", "anthropic/claude-opus-5-5", "-p"];
/// What the mock's answer starts with.
pub(crate) const ANSWER: &str = "reply ";

/// Where the peers' programs are.
pub(crate) fn folder() -> PathBuf {
    std::env::var_os("QPORT_BENCH_PEERS").expect("start this with benches/run").into()
}

pub(crate) fn world() -> World {
    let world = World::new().with("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    let link = |name: &str, program| std::os::unix::fs::symlink(program, world.root.join("bin").join(name)).unwrap();
    link("qport", PathBuf::from(env!("CARGO_BIN_EXE_qport")));
    for name in ["claude", "pi"] {
        link(name, folder().join(name));
    }
    for name in ["curl", "dd", "find", "node", "rg", "strace", "tee", "time"] {
        link(name, find_program(name).unwrap_or_else(|| panic!("the benchmark needs `{name}` on PATH")));
    }
    point_pi_at(&world, &world.mock.url);
    world
}

pub(crate) fn point_pi_at(world: &World, url: &str) {
    world.write("../home/.pi/agent/models.json", json!({"providers": {"anthropic": {"baseUrl": url}}}).to_string());
}
