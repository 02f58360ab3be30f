//! What one short turn costs.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::peers::{self, ANSWER, CLAUDE, PI};
use crate::race::{Contender, FEW_ROUNDS, ROUNDS, race};
use crate::support::mock::{bash, call, say};
use crate::support::{BYPASS, World, finish};
use crate::table::{Figure, Target, mib, ms, row};

const FILES: usize = 50_000;

fn turn<'a>(world: &'a World, command: &str) -> Contender<'a> {
    Contender::new(world, &["qport", command, "hi"], "Status: success")
}

fn peer<'a>(world: &'a World, words: &[&str]) -> Contender<'a> {
    Contender::new(world, &[words, &["hi"]].concat(), ANSWER)
}

fn count_syncs(world: &World, command: &str) -> f64 {
    world.sh(&format!("strace -f -qq -z -e signal=none -e trace=/sync -o ../syncs qport {command} hi"));
    world.read("../syncs").matches("sync").count() as f64
}

pub(crate) fn in_a_small_repository() {
    let world = peers::world();
    for (command, more, [time_label, memory_label]) in [
        ("bootstrap", &[][..], ["One turn", "The memory of one turn"]),
        ("send", &["--continue"], ["… a turn in a stored session", "… its memory"]),
    ] {
        let peer = |words: &[&str]| peer(&world, &[words, more].concat());
        let [own, claude, pi] = race(ROUNDS, [turn(&world, command), peer(&CLAUDE), peer(&PI)]);
        row(
            time_label,
            &ms(own.millis),
            &format!("claude {}, pi {}", ms(claude.millis), ms(pi.millis)),
            Figure {
                value: claude.millis.min(pi.millis) / own.millis,
                unit: "× faster",
                target: Target::AtLeast(15.0),
            },
        );
        let smallest = claude.mebibytes.min(pi.mebibytes);
        row(
            memory_label,
            &mib(own.mebibytes),
            &format!("claude {}, pi {}", mib(claude.mebibytes), mib(pi.mebibytes)),
            Figure { value: smallest / own.mebibytes, unit: "× smaller", target: Target::AtLeast(8.0) },
        );
        let syncs = count_syncs(&world, command);
        row("… its syncs", &syncs.to_string(), "", Figure { value: syncs, unit: "", target: Target::AtMost(4.0) });
    }

    let size = |words: &[&str]| {
        finish(world.program(words[0]).args(&words[1..]).arg("hi").spawn().unwrap()).expect(0);
        world.mock.last().header("content-length").unwrap().parse::<f64>().unwrap() / 1000.0
    };
    let (own, claude, bare, pi) = (size(&["qport", "bootstrap"]), size(&["claude", "-p"]), size(&CLAUDE), size(&PI));
    row(
        "The size of the first request",
        &format!("{own:.1} KB"),
        &format!("claude {claude:.1} KB ({bare:.1} KB with `--bare`), pi {pi:.1} KB"),
        Figure { value: own, unit: " KB", target: Target::AtMost(8.0) },
    );

    let megabytes = std::fs::metadata(env!("CARGO_BIN_EXE_qport")).unwrap().len() as f64 / 1e6;
    let figure = Figure { value: megabytes, unit: " MB", target: Target::AtMost(25.0) };
    row("The release binary", &format!("{megabytes:.1} MB"), "", figure);
}

/// Reads, and commands that write, in turn. The mock calls each program's own tools, and ends only if every call did its work.
pub(crate) fn with_twenty_calls() {
    const CALLS: usize = 20;
    const PROOF: &str = "All calls worked";
    let world = peers::world();
    let files: Vec<_> = (0..CALLS).map(|number| world.folder.join(format!("f{number}.txt"))).collect();
    for (number, file) in files.iter().enumerate() {
        std::fs::write(file, format!("content-{number}\n").repeat(50)).unwrap();
    }
    world.git("add .");
    world.git("commit -qm Files");
    world.mock.respond_with(move |request| {
        let is_pi = request.body["tools"].as_array().unwrap().iter().any(|tool| tool["name"] == "read");
        let (read, path, shell) = if is_pi { ("read", "path", "bash") } else { ("Read", "file_path", "Bash") };
        let done = request.results().len();
        let history = request.body["messages"].to_string();
        match files.get(done) {
            _ if done > 0 && !history.contains(&format!("content-{}", done - 1)) => say("A call failed"),
            Some(file) if done % 2 == 0 => call(read, json!({path: file})),
            Some(_) => call(shell, json!({"command": format!("cat f{done}.txt; echo $$ >out{done}.txt")})),
            None => say(PROOF),
        }
    });
    let task = |words: &[&str]| Contender::new(&world, words, PROOF);
    let allowed = "--allowed-tools=Bash,Read";
    let [own, claude, pi] = race(
        FEW_ROUNDS,
        [
            task(&["qport", "bootstrap", "hi", allowed]),
            task(&[&CLAUDE[..], &["hi", allowed]].concat()),
            task(&[&PI[..], &["hi"]].concat()),
        ],
    );
    row(
        "A task of 20 calls, half of them commands that write",
        &ms(own.millis),
        &format!("claude {}, pi {}", ms(claude.millis), ms(pi.millis)),
        Figure { value: claude.millis.min(pi.millis) / own.millis, unit: "× faster", target: Target::AtLeast(8.0) },
    );
}

pub(crate) fn large_repository() -> World {
    let large = peers::world();
    for number in 0..FILES {
        large.write(&format!("src/m{}/d{}/f{number}.rs", number / 1000, number / 50), format!("// File {number}\n"));
    }
    // An index as young as its files makes git read them all.
    std::thread::sleep(std::time::Duration::from_secs(1));
    large.git("add .");
    large.git("-c gc.auto=0 -c maintenance.auto=false commit -qm Files");
    large.write("README.md", "Changed");
    large
}

pub(crate) fn in_a_large_repository() {
    let (small, large) = (peers::world(), large_repository());
    let status = || Contender::new(&large, &["git", "status", "--porcelain"], " M README.md");
    for (command, work) in [("bootstrap", "One turn among 50,000 files"), ("send", "… in a stored session")] {
        let [own, base, git] = race(ROUNDS, [turn(&large, command), turn(&small, command), status()]);
        row(
            work,
            &ms(own.millis),
            &format!("small repository {}, `git status` {}", ms(base.millis), ms(git.millis)),
            Figure {
                value: (own.millis - base.millis) / git.millis,
                unit: "× `git status` on top",
                target: Target::AtMost(1.2),
            },
        );
    }

    large
        .mock
        .respond_with(|request| if request.results().is_empty() { bash("echo $$ >README.md") } else { say("Done") });
    let edit = Contender::new(&large, &["qport", "bootstrap", "hi", BYPASS], "Status: success");
    let script = format!("rm -r .git/qport/checkpoints; qport bootstrap hi {BYPASS}");
    let first_edit = Contender::new(&large, &["sh", "-c", &script], "Status: success");
    for (work, edit, rounds, target) in [
        ("A turn whose command edits one of 50,000 files", edit, ROUNDS, Target::AtMost(3.0)),
        ("… with no earlier snapshot", first_edit, FEW_ROUNDS, Target::None),
    ] {
        let [own, git] = race(rounds, [edit, status()]);
        let figure = Figure { value: own.millis / git.millis, unit: "× `git status`", target };
        let own = format!("{}, {}", ms(own.millis), mib(own.mebibytes));
        row(work, &own, &format!("`git status` {}", ms(git.millis)), figure);
    }
}

/// The same turn with and without the sandbox. Its one trial of bubblewrap is spread over the commands.
pub(crate) fn in_the_sandbox() {
    const COMMANDS: u32 = 10;
    for (work, world, limit) in [
        ("A command in the sandbox", peers::world(), 15.0),
        ("A command in the sandbox among 50,000 files", large_repository(), 25.0),
    ] {
        world.offer("bwrap");
        world.write(".env", "");
        let step = |done: usize| if done < COMMANDS as usize { bash("true") } else { say("Done") };
        world.mock.respond_with(move |request| step(request.results().len()));
        let words = ["qport", "bootstrap", "hi", BYPASS, "--disallowed-tools=Read(.env)", "--sandbox"];
        let contenders =
            [&words[..], &words[..words.len() - 1]].map(|words| Contender::new(&world, words, "Status: success"));
        let [confined, free] = race(FEW_ROUNDS, contenders).map(|reading| reading.millis / f64::from(COMMANDS));
        let figure = Figure { value: confined - free, unit: " ms more", target: Target::AtMost(limit) };
        row(work, &ms(confined), &format!("without it {}", ms(free)), figure);
    }
}

/// The direct run is a replay of the arguments and the input that qport gave to Claude Code.
pub(crate) fn through_claude_code() {
    // With a sign-in and no key, `auto` takes the `cli` backend.
    let world = peers::world().offline().with("CLAUDE_CODE_OAUTH_TOKEN", "test-token");
    world.write("../spy", "#!/bin/sh\nprintf '%s\\n' \"$@\" >../arguments\ntee ../input | claude \"$@\"\n");
    std::fs::set_permissions(world.root.join("spy"), PermissionsExt::from_mode(0o755)).unwrap();
    world.ok(&["bootstrap", "hi", "--claude-bin=../spy"]);
    let arguments = world.read("../arguments");
    // An ID can be used only once.
    let same = arguments.lines().take_while(|argument| *argument != "--session-id");
    let direct = Contender::new(&world, &["claude"].into_iter().chain(same).collect::<Vec<_>>(), ANSWER);

    let own = turn(&world, "bootstrap");
    let [own, claude] = race(ROUNDS, [own, direct.reading_from(&world.root.join("input"))]);
    row(
        "One turn on the `cli` backend",
        &ms(own.millis),
        &format!("claude {}", ms(claude.millis)),
        Figure { value: (own.millis / claude.millis - 1.0) * 100.0, unit: "% more", target: Target::AtMost(15.0) },
    );
}
