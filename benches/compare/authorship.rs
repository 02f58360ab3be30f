//! Blame and the viewer, among many sessions.

use std::fmt::Write;
use std::io::{BufRead, BufReader};

use crate::race::{Contender, ROUNDS, race};
use crate::samples::{self, Writer};
use crate::store::{SESSIONS, store_of, world_with};
use crate::support::mock::{bash, say};
use crate::support::{BYPASS, World};
use crate::table::{Figure, Target, mib, ms, row};

const LINES: usize = 5000;
/// Each has one turn that rewrites a part of the file, and one commit.
const AUTHORS: usize = 100;
const CALLS: usize = 5000;

pub(crate) fn blame_and_viewer() {
    let world = world_with(SESSIONS);
    blame(&world);
    viewer(&world);
}

fn blame(world: &World) {
    let mut authors = [0; LINES];
    for author in 0..=AUTHORS {
        // Five blocks of ten lines, spread over the file.
        for line in (0..LINES).filter(|line| line / 10 % AUTHORS + 1 == author) {
            authors[line] = author;
        }
        let mut text = String::new();
        for (line, author) in authors.iter().enumerate() {
            writeln!(text, "    let value_{line} = compute_version_{author}(input);").unwrap();
        }
        if author == 0 {
            world.write("large.rs", text);
        } else {
            world.write("../next", text);
            world.mock.script([bash("cat ../next > large.rs"), say("Done.")]);
            world.bootstrap(&["Rewrite a part", BYPASS]);
        }
        world.commit("Work");
    }
    let proof = format!("compute_version_{AUTHORS}(");
    let blame = |words: &[&str]| Contender::new(world, words, &proof);
    let [own, git] = race(ROUNDS, [blame(&["qport", "blame", "large.rs"]), blame(&["git", "blame", "large.rs"])]);
    let figure = Figure { value: own.millis / git.millis, unit: "× `git blame`", target: Target::AtMost(3.0) };
    let work = "`blame` of 5,000 lines by 100 of 10,000 sessions";
    row(
        work,
        &format!("{}, {}", ms(own.millis), mib(own.mebibytes)),
        &format!("`git blame` {}", ms(git.millis)),
        figure,
    );
    let [first] = race(3, [blame(&["sh", "-ec", "rm .git/qport/cache/authorship-*; qport blame large.rs"])]);
    let figure = Figure { value: first.millis / git.millis, unit: "× `git blame`", target: Target::None };
    row("… the first, which builds the index", &format!("{}, {}", ms(first.millis), mib(first.mebibytes)), "", figure);
}

fn viewer(world: &World) {
    let mut writer = Writer::new();
    let turns = (0..CALLS).flat_map(|_| writer.turn().for_qport());
    samples::write_session(
        &store_of(world),
        "sess_long",
        &turns.map(|message| message.to_string()).collect::<Vec<_>>(),
    );
    world.ok(&["list-sessions"]);
    for (work, page, proof) in [
        ("The viewer's list of 10,000 sessions", "", "Older"),
        ("The viewer's page of a session of 5,000 calls", "session?id=sess_long", "Later"),
    ] {
        let mut server = world.spawn(&["web", "--no-open"]);
        let home = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let fetch = |page: &str, proof| Contender::new(world, &["curl", "--silent", &format!("{home}{page}")], proof);
        let [own, floor] = race(ROUNDS, [fetch(page, proof), fetch("viewer.css", "body")]);
        let figure = Figure { value: own.millis, unit: " ms", target: Target::AtMost(200.0) };
        row(work, &ms(own.millis), &format!("its style sheet {}", ms(floor.millis)), figure);
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
        let peak = peak.parse::<f64>().unwrap() / 1024.0;
        row("… its memory", &mib(peak), "", Figure { value: peak, unit: " MiB", target: Target::AtMost(100.0) });
        server.kill().and_then(|()| server.wait()).unwrap();
    }
}
