//! What large sessions and many sessions cost, each at two sizes.

use std::path::PathBuf;

use crate::peers::{self, ANSWER, PI};
use crate::race::{Contender, FEW_ROUNDS, ROUNDS, Reading, race};
use crate::samples::{self, Writer};
use crate::support::{World, files_below};
use crate::table::{Figure, Target, mib, ms, row};

pub(crate) const SESSION_BYTES: usize = 50_000_000;
pub(crate) const SESSIONS: usize = 10_000;
const TURNS: usize = 5;
/// One session in `RARITY` holds it.
const RARE: &str = "flaky quokka";
const RARITY: usize = 100;
/// Every session holds it, once.
const COMMON: &str = "wombat";

pub(crate) fn store_of(world: &World) -> PathBuf {
    world.write(".port_sessions/.gitignore", "*\n");
    world.folder.join(".port_sessions")
}

/// Runs qport and its floor at both sizes in the same rounds.
fn growth(work: &str, floor_name: &str, [[small, small_floor], [large, large_floor]]: [[Contender<'_>; 2]; 2]) {
    let [small, small_floor, large, floor] = race(FEW_ROUNDS, [small, small_floor, large, large_floor]);
    row(
        work,
        &format!("{}, {}", ms(large.millis), mib(large.mebibytes)),
        &format!("{floor_name} {}, {:.2}× its time", ms(floor.millis), floor.millis / small_floor.millis),
        Figure { value: large.millis / small.millis, unit: "× the time", target: Target::AtMost(10.0) },
    );
}

pub(crate) fn large_session() {
    let world = peers::world();
    let (store, for_pi) = (store_of(&world), world.folder.join("pi.jsonl"));
    samples::compacted_for_qport(&store, "sess_large", SESSION_BYTES);
    samples::compacted_for_qport(&store, "sess_huge", 10 * SESSION_BYTES);
    samples::compacted_for_pi(&for_pi, SESSION_BYTES);
    let send = |id| Contender::new(&world, &["qport", "send", "hi", "--session", id], "Status: success");
    // What it takes to replace the file durably, as a turn does at its end.
    let copy = |id| {
        let script = format!("cd .port_sessions; dd if={id}.json of=draft bs=1M conv=fdatasync; mv draft {id}.copy");
        Contender::new(&world, &["sh", "-ec", &script], "")
    };

    let pi = Contender::new(&world, &[&PI[..], &["--session", for_pi.to_str().unwrap(), "hi"]].concat(), ANSWER);
    let [own, pi, floor] = race(ROUNDS, [send("sess_large"), pi, copy("sess_large")]);
    row(
        "One turn in a compacted session of 50 MB",
        &ms(own.millis),
        &format!("pi {}, a synced copy {}", ms(pi.millis), ms(floor.millis)),
        Figure { value: pi.millis / own.millis, unit: "× faster", target: Target::AtLeast(5.0) },
    );
    let figure = Figure { value: own.mebibytes, unit: " MiB", target: Target::AtMost(100.0) };
    row("… its memory", &mib(own.mebibytes), &format!("pi {}", mib(pi.mebibytes)), figure);

    growth("… of 500 MB", "a synced copy", ["sess_large", "sess_huge"].map(|id| [send(id), copy(id)]));
}

pub(crate) fn world_with(sessions: usize) -> World {
    let (world, mut writer) = (peers::world(), Writer::new());
    let store = store_of(&world);
    for number in 0..sessions {
        let mut turns: Vec<_> = (0..TURNS).map(|_| writer.turn()).collect();
        turns[0].prompt += COMMON;
        turns[TURNS / 2].prompt += if number % RARITY == 0 { RARE } else { "" };
        let messages = turns.iter().flat_map(samples::Turn::for_qport).map(|message| message.to_string());
        samples::write_session(&store, &format!("sess_{number:012}"), &messages.collect::<Vec<_>>());
    }
    world
}

/// A command of qport's and its floor.
fn listing(world: &World) -> [Contender<'_>; 2] {
    let find = ["find", ".port_sessions", "-maxdepth", "1", "-printf", "%s %T@\n"];
    [
        Contender::new(world, &["qport", "list-sessions", "--json"], "sess_000000009999"),
        Contender::new(world, &find, "."),
    ]
}

fn search<'a>(world: &'a World, query: &str) -> [Contender<'a>; 2] {
    let ripgrep = ["rg", "--no-ignore", "-liF", query, ".port_sessions"];
    [&["qport", "search-sessions", query][..], &ripgrep].map(|words| Contender::new(world, words, "sess_000000009900"))
}

fn beside_floor(work: &str, floor_name: &str, [own, floor]: [Reading; 2], target: Target) {
    let figure = Figure { value: own.millis / floor.millis, unit: &format!("× `{floor_name}`"), target };
    row(work, &ms(own.millis), &format!("`{floor_name}` {}", ms(floor.millis)), figure);
}

pub(crate) fn many_sessions() {
    let (world, larger) = (world_with(SESSIONS), world_with(10 * SESSIONS));

    let work = "Listing 10,000 sessions";
    beside_floor(work, "find", race(ROUNDS, listing(&world)), Target::AtMost(1.5));
    growth("… 100,000", "`find`", [&world, &larger].map(listing));

    let work = "An exact search of 10,000 sessions (250 MB)";
    beside_floor(work, "rg", race(ROUNDS, search(&world, RARE)), Target::AtMost(1.25));
    growth("… 100,000", "`rg`", [&world, &larger].map(|world| search(world, RARE)));
    let words = Contender::new(&world, &["qport", "search-sessions", "--all-words", RARE, COMMON], "sess_000000009900");
    let [_, ripgrep] = search(&world, RARE);
    beside_floor("… 10,000, `--all-words`", "rg", race(ROUNDS, [words, ripgrep]), Target::AtMost(1.25));
    beside_floor("… 10,000, all match", "rg", race(FEW_ROUNDS, search(&world, COMMON)), Target::None);
    ranked(&world, &larger);
}

fn ranked(world: &World, larger: &World) {
    let ranked = |world, query| Contender::new(world, &["qport", "search-sessions", "--ranked", query], "turn 3: ");
    let [_, ripgrep] = search(world, RARE);
    let build = Contender::new(
        world,
        &["sh", "-ec", "rm -r .git/qport/cache; qport search-sessions --ranked quokka"],
        "turn 3: ",
    );
    let [build, floor] = race(3, [build, ripgrep]);
    let figure = Figure { value: build.millis / floor.millis, unit: "× `rg`", target: Target::None };
    let own = format!("{}, {}", ms(build.millis), mib(build.mebibytes));
    row(
        "The first ranked search of 10,000 sessions, which builds the index",
        &own,
        &format!("`rg` {}", ms(floor.millis)),
        figure,
    );
    let [index, text] = [".git/qport/cache", ".port_sessions"].map(|folder| {
        let files = files_below(&world.folder.join(folder));
        files.iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() as f64 / 1e6
    });
    let figure = Figure { value: index / text, unit: "× the files", target: Target::AtMost(0.5) };
    row("… its size", &format!("{index:.0} MB"), &format!("the JSON files {text:.0} MB"), figure);

    let [_, ripgrep] = search(world, RARE);
    let [small, floor, large] = race(ROUNDS, [ranked(world, RARE), ripgrep, ranked(larger, RARE)]);
    let work = "A ranked search of 10,000 sessions";
    beside_floor(work, "rg", [small, floor], Target::AtMost(0.25));
    row(
        "… its memory",
        &mib(small.mebibytes),
        "",
        Figure { value: small.mebibytes, unit: " MiB", target: Target::AtMost(50.0) },
    );
    let figure = Figure { value: large.millis / small.millis, unit: "× the time", target: Target::AtMost(3.0) };
    row("… 100,000", &format!("{}, {}", ms(large.millis), mib(large.mebibytes)), "", figure);

    let common = format!("{RARE} {COMMON}");
    let [_, ripgrep] = search(world, RARE);
    let work = "… 10,000, with a word that all have";
    beside_floor(work, "rg", race(ROUNDS, [ranked(world, &common), ripgrep]), Target::None);
    let script = format!("qport send hi --session sess_000000000001; qport search-sessions --ranked {RARE}");
    let [_, ripgrep] = search(world, RARE);
    let after_turn = race(FEW_ROUNDS, [Contender::new(world, &["sh", "-ec", &script], "turn 3: "), ripgrep]);
    beside_floor("… 10,000, together with a turn before it", "rg", after_turn, Target::None);
}
