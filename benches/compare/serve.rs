//! Many sessions in one `qport acp`, and a query of the Agent SDK.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;

use crate::race::ROUNDS;
use crate::support::client::Client;
use crate::support::mock::{bash, say};
use crate::support::{BYPASS, World, finish};
use crate::table::{Figure, Target, mib, ms, row};
use crate::{peers, turns};

const SESSIONS: usize = 100;
/// Between two pieces of a reply. A model sends about this many.
const PAUSE: Duration = Duration::from_millis(25);

pub(crate) fn editors_and_programs() {
    many_streams();
    one_query();
}

fn many_streams() {
    let (world, others) = (turns::large_repository(), [(); SESSIONS - 1].map(|()| World::new()));
    world.mock.respond_with(|request| match request.last_message() {
        last if last.contains("snapshot") => bash("echo changed >> README.md"),
        last if last.contains("stream") => say(&"word ".repeat(400)).slowly(PAUSE),
        _ => say("Done."),
    });
    rustix::fs::sync();
    let mut editor = Client::start(&world, &["acp", BYPASS]);
    let mut open = |world: &World| {
        editor.call("session/new", json!({"cwd": world.folder, "mcpServers": []}))["result"]["sessionId"].clone()
    };
    let (large, streaming) = (open(&world), others.each_ref().map(&mut open));
    let prompt = |id, text| json!({"sessionId": id, "prompt": [{"type": "text", "text": text}]});
    streaming.iter().for_each(|id| _ = editor.ask("session/prompt", prompt(id, "stream")));

    let (mut last_chunk, mut longest_gap, mut snapshot, mut ended) = (HashMap::new(), Duration::ZERO, None, Vec::new());
    while ended.len() < SESSIONS {
        let (at, line) = editor.lines.recv().unwrap();
        let (id, kind) = (&line["params"]["sessionId"], &line["params"]["update"]["sessionUpdate"]);
        if line["id"].is_number() {
            assert_eq!(line["result"]["stopReason"], "end_turn", "{line}");
            ended.push(line["id"].clone());
        } else if kind == "agent_message_chunk" && *id != large {
            let gap = last_chunk.insert(id.to_string(), at).map(|before| at - before);
            longest_gap = longest_gap.max(gap.filter(|_| snapshot.is_some() && ended.is_empty()).unwrap_or_default());
        }
        if last_chunk.len() == SESSIONS - 1 && snapshot.is_none() {
            snapshot = Some(editor.ask("session/prompt", prompt(&large, "snapshot")));
        }
    }
    assert_eq!(ended[0], json!(snapshot), "the others did not stream for as long as the snapshot took");
    assert!(world.read("README.md").contains("changed"));

    let status = std::fs::read_to_string(format!("/proc/{}/status", editor.child.id())).unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    let peak = peak.unwrap() / 1024.0;
    row(
        "100 sessions at once in `qport acp`",
        &mib(peak),
        "",
        Figure { value: peak, unit: " MiB", target: Target::AtMost(150.0) },
    );
    let gap = longest_gap.as_secs_f64() * 1000.0;
    let figure = Figure { value: gap, unit: " ms", target: Target::AtMost(100.0) };
    row(
        "… the longest gap in a stream while one snapshots 50,000 files",
        &ms(gap),
        "the mock's own pause 25 ms",
        figure,
    );
}

fn one_query() {
    let (world, folder) = (peers::world(), peers::folder());
    std::os::unix::fs::symlink(folder.parent().unwrap(), world.root.join("node_modules")).unwrap();
    world.write("../query.mjs", include_str!("query.mjs"));
    let run = |program: &str| {
        let program = world.root.join("bin").join(program);
        let printed = finish(world.program("node").arg("../query.mjs").arg(program).spawn().unwrap()).expect(0).json();
        assert!(printed["answer"].as_str().unwrap().starts_with(peers::ANSWER));
        printed["millis"].as_f64().unwrap()
    };
    let laps: Vec<_> = (0..=ROUNDS).map(|_| ["qport", "claude"].map(run)).collect();
    let [own, claude] = [0, 1].map(|index| {
        let mut times: Vec<_> = laps[1..].iter().map(|lap| lap[index]).collect();
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    });
    let figure = Figure { value: claude / own, unit: "× faster", target: Target::None };
    row("The Agent SDK's `query()`", &ms(own), &format!("claude {}", ms(claude)), figure);
}
