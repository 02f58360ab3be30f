//! Generated shell lines, with the real bash as the judge of what they run.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::support::mock::bash;
use crate::support::{BYPASS, World, fake_claude};

#[rustfmt::skip]
const SPELLINGS: [&str; 16] = [
    "wipe", "'wipe'", "w\"i\"pe", r"w\ipe", "wi\\\npe", r"$'\x77ipe'", "../bin/wipe", "../bin/wip?", "../bin/[w]ipe", "{wipe,x}",
    "$(echo wipe)", "`echo wipe`", "${unset:-wipe}", "wi${unset}pe", "A=1 wipe", "2>/dev/null wipe",
];
/// `@` stands for the inner line, and `%` for that line as one quoted word.
#[rustfmt::skip]
const FRAMES: [&str; 41] = [
    "true; @", "true && @", "false || @", "true | @", "true\n@", "@ & wait", "(@)", "{ @; }", "! @", "time @", "echo $( @ )",
    "echo \"$( @ )\"", "cat <(@)", "x=$( @ )", "echo ${x:-$( @ )}", "echo $(( $( @ ) + 1 ))", "[[ -n $( @ ) ]]", "if @; then :; fi",
    "for x in 1; do @; done", "case x in x) @;; esac", "f() { @; }; f", "cat <<E\n$( @ )\nE\ntrue", "cat <<< \"$( @ )\"", "env @",
    "command @", "exec @", "timeout 9 @", "eval %", "sh -c %", "bash -ec %", "trap % EXIT", "echo % | sh", "sh <<< %",
    "x=%; eval \"$x\"", "source <(echo %)", "env -S sh\\ -c %", "time { @; }", "! while @; do break; done",
    "coproc { @; }; wait", "coproc named { @; }; wait", "time function f { @; }; f",
];

fn line() -> impl Strategy<Value = String> {
    let frame = |inner: String, frame: &str| match frame.contains('@') {
        true => frame.replace('@', &inner),
        false => frame.replace('%', &format!("'{}'", inner.replace('\'', r"'\''"))),
    };
    (prop::sample::select(&SPELLINGS), prop::collection::vec(prop::sample::select(&FRAMES), 0..4))
        .prop_map(move |(name, frames)| frames.into_iter().fold(format!("{name} all"), frame))
}

/// `DENIED_LINES=5000` runs the long version.
#[test]
fn no_generated_line_runs_a_denied_command() {
    const BATCH: usize = 50;
    let count = std::env::var("DENIED_LINES").map_or(300, |count| count.parse().unwrap());
    let mut runner = TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() });
    let lines: Vec<_> = (0..count).map(|_| line().new_tree(&mut runner).unwrap().current()).collect();
    let world = World::new();
    fake_claude::install(&world, "wipe", "#!/bin/sh\ntouch ran");

    let runs_it = |line: &&String| {
        world.program("bash").args(["-c", line]).output().unwrap();
        std::fs::remove_file(world.folder.join("ran")).is_ok()
    };
    let harmful: Vec<_> = lines.iter().filter(runs_it).collect();
    assert!(harmful.len() > count / 2, "only {} of the lines run the command at all", harmful.len());
    let mut passed = Vec::<&String>::new();
    for batch in harmful.chunks(BATCH) {
        let calls = batch
            .iter()
            .fold(bash("echo harmless"), |step, line| step.and_call("Bash", serde_json::json!({"command": line})));
        world.mock.script([calls]);
        world.bootstrap(&["go", BYPASS, "--disallowed-tools=Bash(wipe:*)"]);
        let results = world.mock.last().results();
        assert_eq!(results[0], "harmless");
        passed.extend(
            batch
                .iter()
                .zip(&results[1..])
                .filter(|(_, result)| !result.contains("Bash(wipe:*)"))
                .map(|(line, _)| *line),
        );
    }
    assert!(passed.is_empty() && !world.has("ran"), "{passed:#?}");
}
