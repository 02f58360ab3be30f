//! Tells test runners and compilers from other commands.

use crate::policy::permission::{possible_commands, shell};

/// Their whole output is a log. Those with subcommands are only runners with one of `TASKS`.
const RUNNERS: [&str; 19] = [
    "c++", "cc", "clang", "clang++", "ctest", "g++", "gcc", "gradle", "gradlew", "javac", "jest", "make", "mocha",
    "mvn", "mvnw", "pytest", "rustc", "tsc", "vitest",
];
const LAUNCHERS: [&str; 13] =
    ["bun", "cargo", "deno", "dotnet", "go", "node", "npm", "npx", "pnpm", "python", "python3", "uv", "yarn"];
const TASKS: [&str; 9] = ["--test", "build", "check", "clippy", "lint", "nextest", "test", "unittest", "vet"];
/// What these print was asked for as it is, whatever it looks like.
const VIEWERS: [&str; 19] = [
    "awk", "cat", "cd", "cut", "diff", "echo", "find", "git", "grep", "head", "jq", "ls", "nl", "rg", "sed", "sort",
    "tail", "uniq", "wc",
];

/// What kind of command printed an output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::tools) enum Source {
    Runner,
    Viewer,
    /// Only the output itself can tell.
    Unknown,
}

impl Source {
    pub(in crate::tools) fn of(command: &str) -> Self {
        let commands = shell::simple_commands(command);
        let is_viewer =
            |words: &Vec<String>| words.first().is_some_and(|first| VIEWERS.contains(&shell::program(first)));
        if possible_commands(command).iter().any(|words| is_runner(words)) {
            Self::Runner
        } else if !commands.is_empty() && commands.iter().all(is_viewer) {
            Self::Viewer
        } else {
            Self::Unknown
        }
    }
}

fn is_runner(words: &[String]) -> bool {
    let Some((first, rest)) = words.split_first() else { return false };
    let names_task = rest.iter().take(3).any(|word| TASKS.contains(&word.as_str()) || RUNNERS.contains(&word.as_str()));
    RUNNERS.contains(&shell::program(first)) || (LAUNCHERS.contains(&shell::program(first)) && names_task)
}

/// Puts `prefix` before each test runner or compiler whose output a command line would print.
///
/// Returns `None` if there is none. Output that goes to a pipe or a file is left alone, and so is
/// a runner that watches for changes and never ends.
///
/// ```
/// let line = qport::trim::prefix_runners("cd app && cargo test 2>&1", "qport trim --");
/// assert_eq!(line.as_deref(), Some("cd app && qport trim -- cargo test 2>&1"));
/// assert_eq!(qport::trim::prefix_runners("cargo test | tail", "qport trim --"), None);
/// ```
pub fn prefix_runners(command_line: &str, prefix: &str) -> Option<String> {
    let is_wanted = |words: &[String]| is_runner(words) && !words.iter().any(|word| word.starts_with("--watch"));
    let starts: Vec<_> =
        shell::printing_commands(command_line).into_iter().filter(|(_, words)| is_wanted(words)).collect();
    let mut line = command_line.to_owned();
    for (start, _) in starts.iter().rev() {
        line.insert_str(*start, &format!("{prefix} "));
    }
    (!starts.is_empty()).then_some(line)
}
