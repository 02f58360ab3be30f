//! Condensing output: in Bash, as a command, as a filter, and as a hook for Claude Code.

use serde_json::{Value, json};

use crate::support::mock::bash;
use crate::support::{BYPASS, World, fake_claude, finish};
use crate::tools::results;

fn many(line: &str) -> String {
    (0..400).map(|n| line.replace('#', &n.to_string()) + "\n").collect()
}

/// Logs in the manner of real runners, each with what must survive.
fn logs() -> Vec<(String, Vec<&'static str>)> {
    let frames = "/usr/lib/python3.11/importlib/__init__.py:126: in import_module\n".repeat(30);
    let import_error = format!(
        "____ ERROR collecting tests/test_db.py ____\n{frames}app/db.py:3: in <module>\n    import psycopg\nE   ModuleNotFoundError: No module named 'psycopg'\n"
    );
    let unused = many("warning: unused variable: `v#`\n --> src/lib.rs:#:9\n  |\n# |     let v# = 1;\n");
    let mismatch = "error[E0308]: mismatched types\n  --> src/price.rs:12:5\n   |\n12 |     \"free\"\n   |     ^^^^^^ expected `u32`, found `&str`\n\n";
    let green = many("\x1b[32m✓\x1b[0m adds # \x1b[2m(1 ms)\x1b[0m\r");
    let red = "\x1b[1m\x1b[31m  ● cart › totals\x1b[39m\n\n    Expected: \x1b[32m7\x1b[39m\n    Received: \x1b[31m8\x1b[39m\n\n      at Object.toBe (src/cart.test.js:40:9)\n      at run (/app/node_modules/jest-circus/build/run.js:1:1)\n";
    vec![
        (
            many("a.c:#:5: warning: unused variable 'v#'\n  # | int v#;")
                + "/usr/bin/ld: cannot find -lnone\ncollect2: error: ld returned 1\n",
            vec!["cannot find -lnone"],
        ),
        (
            many("a.c:#:5: warning: unused variable 'v#'") + "the recipe needs a board\n",
            vec!["the recipe needs a board"],
        ),
        (
            many("tests/test_a.py::test_# PASSED")
                + &import_error
                + &many("tests/test_z.py::test_# PASSED")
                + "==== 800 passed, 1 error in 1.0s ====\n",
            vec!["No module named 'psycopg'", "app/db.py:3", "800 passed, 1 error", "[30 lines of library frames]"],
        ),
        (
            format!("{unused}{mismatch}{unused}error: could not compile `shop`\n"),
            vec!["mismatched types", "src/price.rs:12:5", "expected `u32`", "800 warnings"],
        ),
        (
            format!("10%\r50%\r100%\n{green}{red}{green}Tests:       1 failed, 800 passed\n"),
            vec!["cart › totals", "Received: 8", "src/cart.test.js:40:9", "1 failed"],
        ),
        (
            many("---- case_# stdout ----\nthread 'case_#' panicked at src/db.rs:9:1:\npool is closed\n")
                + "---- odd stdout ----\nthread 'odd' panicked at src/tax.rs:4:2:\nrate is negative\n",
            vec!["pool is closed", "[399 more like this: case_1 stdout", "rate is negative", "src/tax.rs:4:2"],
        ),
        (
            many("test case_# with a long name ... ok") + "test result: ok. 400 passed; 0 failed\nthe linker gave up\n",
            vec!["the linker gave up"],
        ),
    ]
}

#[test]
fn the_exit_code_cause_and_place_survive_and_the_full_log_is_at_hand() {
    let world = World::new();
    for (log, expected) in logs() {
        world.write("log", &log);
        let by_command = world.run(&["trim", "--", "sh", "-c", "cat log >&2; exit 101"]).expect(101).out();
        let by_filter = world.run_with_input(&["trim"], &log).expect(0).out();
        let by_tool = results(&world, &[("Bash", json!({"command": "cat log; exit 101"}))]).remove(0);
        assert!(by_command.starts_with("Exit code 101\n") && by_tool.starts_with("ERROR: Exit code 101\n"));
        for text in [by_command, by_filter, by_tool] {
            expected.iter().for_each(|part| assert_has!(text, part));
            assert!(text.len() < 1500 && !text.contains('\x1b'), "{text}");
            let path = text.trim_end().trim_end_matches(']').rsplit(' ').next().unwrap();
            assert_eq!(std::fs::read_to_string(path).unwrap(), log);
        }
    }
}

#[test]
fn other_output_is_only_capped_and_short_output_is_untouched() {
    let world = World::new();
    let short = "error: \x1b[31mshort\r\nno newline";
    world.write("short", short);
    assert_eq!(world.ok(&["trim", "cat", "short"]).out(), short);
    assert_has!(world.run(&["trim", "--", "no-such-program"]).expect(127).err(), "no-such-program");
    world.run(&["trim", "--", "sh", "-c", "kill -9 $$"]).expect(137);
    assert!(!world.has(".port_sessions"));

    let (log, _) = logs().remove(0);
    world.write("log", &log);
    assert_eq!(world.ok(&["trim", "--", "cat", "log"]).out(), log);
    let data = many("row #, with some more of its columns") + "error: none\nOK\n";
    assert_eq!(world.run_with_input(&["trim"], &data).out(), data);
    let diff = format!("diff --git a/x b/x\n{log}");
    assert_eq!(world.run_with_input(&["trim"], &diff).out(), diff);
    assert_has!(
        world.ok(&["trim", "--", "seq", "100000"]).out(),
        "Exit code 0\n1\n2\n",
        "bytes left out",
        "\n100000\n[Full output: "
    );
    assert_has!(
        world.run(&["--directory=log", "trim", "--", "seq", "100000"]).expect(0).out(),
        "\n100000\n[The full output was not kept"
    );
}

#[test]
fn the_hook_wraps_runners_keeps_the_other_fields_and_grants_nothing() {
    let world = World::new();
    let answer = |event: Value| world.run_with_input(&["hook", "pre-tool-use"], event.to_string()).expect(0).json();
    let trim = format!("{} trim --", env!("CARGO_BIN_EXE_qport"));
    let input = |command: &str| json!({"command": command, "timeout": 5, "description": "d"});
    for (command, wrapped) in [
        ("cargo test", "@ cargo test"),
        ("cd 'a b' && X=1 python -m pytest -k 'x y' 2>&1; ls", "cd 'a b' && X=1 @ python -m pytest -k 'x y' 2>&1; ls"),
    ] {
        let expected = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": input(&wrapped.replace('@', &trim))}});
        assert_eq!(answer(json!({"tool_name": "Bash", "tool_input": input(command)})), expected);
    }
    for command in [
        "ls",
        "cargo run",
        "echo cargo test",
        "cargo test | tail",
        "make > log",
        "make &",
        "tsc --watch",
        "x=$(make)",
        &format!("{trim} make"),
        "make '",
    ] {
        assert_eq!(answer(json!({"tool_name": "Bash", "tool_input": input(command)})), json!({}), "{command}");
    }
    assert_eq!(answer(json!({"tool_name": "Other", "tool_input": input("make")})), json!({}));
    assert_eq!(world.run_with_input(&["hook", "pre-tool-use"], "{").expect(0).json(), json!({}));
}

#[test]
fn the_hook_is_installed_once_and_leaves_no_trace() {
    let world = World::new();
    let path = "../home/.claude/settings.json";
    let other = json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]});
    for before in [json!({}), json!({"theme": "dark", "hooks": {"PreToolUse": [other], "Stop": []}})] {
        world.write(path, format!("\u{feff}{before:#}").replace('\n', "\r\n"));
        let changed = |action| world.json(&["hook", action])["changed"].clone();
        assert_eq!([changed("install"), changed("install")], [true, false]);
        assert_eq!(world.read(path).matches("hook pre-tool-use").count(), 1);
        assert_lacks!(world.ok(&["bootstrap", "/hooks"]).out(), "pre-tool-use");
        assert_eq!([changed("uninstall"), changed("uninstall")], [true, false]);
        assert_eq!(serde_json::from_str::<Value>(&world.read(path)).unwrap(), before);
    }
    for broken in ["{", "[]", r#"{"hooks": []}"#] {
        world.write(path, broken);
        world.run(&["hook", "install"]).expect(2);
        assert_eq!(world.read(path), broken);
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn the_real_claude_code_sends_the_trimmed_output() {
    let world = crate::claude_real::world();
    world.write("log", logs().remove(2).0);
    fake_claude::install(&world, "pytest", "#!/bin/sh\ncat log; exit 1");
    world.ok(&["hook", "install"]);
    world.mock.script([bash("pytest")]);
    finish(world.program("claude").args(["-p", "test", "--allowedTools", "Bash"]).spawn().unwrap()).expect(0);
    let result = world.mock.last().results().remove(0);
    assert_has!(result, "ERROR", "No module named 'psycopg'", "[Full output: ");
    assert!(result.len() < 2000);
}

#[test]
fn a_repeated_failure_or_a_missing_service_brings_advice() {
    let advised = |world: &World| {
        let same = || bash("echo \"boom after 0.$RANDOM s\"; exit 1");
        world.mock.script([
            same(),
            bash("echo other; exit 1"),
            same(),
            same(),
            bash("echo 'connect ECONNREFUSED'; exit 1"),
            bash("set -u; echo $DATABASE_URL"),
        ]);
        world.bootstrap(&["fix", BYPASS]);
        world.mock.last().results().iter().map(|result| result.contains("topic=\"hints\"")).collect::<Vec<_>>()
    };
    let world = World::new();
    assert_eq!(advised(&world), [false, false, false, true, true, true]);
    world.write(".qport.toml", "repeated_failure_limit = 2\nstop_on_missing_environment = false");
    assert_eq!(advised(&world), [false, false, true, true, false, false]);
}

#[test]
fn each_cause_among_many_failures_stays_whether_or_not_the_runner_is_known() {
    let world = World::new();
    let causes = |n: usize, count: usize| match n * 100 / count {
        _ if !n.is_multiple_of(count / 100) => ("Assertion", "Cart"),
        31 => ("Timeout", "Tax"),
        52 => ("Overflow", "Price"),
        73 => ("Missing", "Stock"),
        _ => ("Assertion", "Cart"),
    };
    let forms = [
        ("FooTest > case#() FAILED\n    x.y.CAUSEErr at PLACE.java:12\n", "# tests completed, # failed"),
        (
            "#) App\\FooTest::case#\nApp\\CAUSEException: why it broke\n\n/src/PLACE.php:12\n",
            "Tests: #, Assertions: 9, Errors: #.",
        ),
        ("<< case# of the suite went wrong >>\n  because CAUSE\n  see PLACE.zig:12\n", "went wrong: # in all"),
        ("<< case# of the suite went wrong >>\n  CAUSEError: why\n  see PLACE.zig:12\n", "went wrong: # in all"),
    ];
    for ((failure, totals), count) in forms.into_iter().flat_map(|form| [(form, 200), (form, 2000)]) {
        let one = |n: usize| {
            failure
                .replace('#', &n.to_string())
                .replace("CAUSE", causes(n, count).0)
                .replace("PLACE", causes(n, count).1)
        };
        let totals = totals.replace('#', &count.to_string());
        world.write("log", (0..count).map(one).collect::<Vec<_>>().join("\n") + "\n" + &totals + "\n");
        let shown = world.run(&["trim", "--", "sh", "-c", "cat log; exit 1"]).expect(1).out();
        assert_has!(shown, "Assertion", "Timeout", "Overflow", "Missing", "Cart.", "Tax.", "Price.", "Stock.", totals);
        assert!(shown.len() < 3000 || shown == world.read("log"), "{shown}");
    }
}
