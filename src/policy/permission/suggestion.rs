//! The rules that the user is offered with "always". None allows much more than the call that was shown.

use std::path::Path;

use super::command_pattern::CommandPattern;
use super::rule::Rule;
use super::word::Word;
use crate::workspace::Workspace;

/// Whatever their arguments, these do about the same.
const UNIFORM_PROGRAMS: [&str; 10] = ["echo", "head", "ls", "mkdir", "pwd", "pytest", "tail", "touch", "wc", "which"];
/// The second word of these is a subcommand, not a file or a script.
#[rustfmt::skip]
const PROGRAMS_WITH_SUBCOMMANDS: [&str; 16] = [
    "bun", "cargo", "docker", "dotnet", "gh", "git", "go", "gradle", "just", "make", "mvn", "npm", "pnpm", "poetry", "uv", "yarn",
];
/// What follows these subcommands decides what runs.
const OPEN_SUBCOMMANDS: [&str; 9] = ["api", "bisect", "compose", "config", "dlx", "exec", "run", "submodule", "x"];

/// A rule for this line alone. An empty line has none.
pub(super) fn for_line(line: &str) -> Option<Rule> {
    format!("Bash({})", CommandPattern::exactly(line)).parse().ok()
}

/// A rule for one simple command, or for its program and subcommand where further arguments change little.
pub(super) fn for_command(command: &[Word]) -> Option<Rule> {
    let is_bare = |word: &str| {
        word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
    };
    let words: Vec<_> = command.iter().map(|word| word.text.as_str()).collect();
    let prefix = match words[..] {
        [program, ..] if UNIFORM_PROGRAMS.contains(&program) => 1,
        [program, second, ..] if PROGRAMS_WITH_SUBCOMMANDS.contains(&program) && is_bare(second) => {
            if OPEN_SUBCOMMANDS.contains(&second) { 0 } else { 2 }
        }
        [program, "-m", module, ..] if program.starts_with("python") && is_bare(program) && is_bare(module) => 3,
        _ => 0,
    };
    match prefix {
        0 => for_line(&shlex::try_join(words).ok()?),
        _ => format!("Bash({}:*)", words[..prefix].join(" ")).parse().ok(),
    }
}

pub(super) fn for_path(tool: &str, path: &Path, workspace: &Workspace) -> Option<Rule> {
    let (anchor, name) = path.strip_prefix(workspace.boundary()).map_or(("/", path), |relative| ("./", relative));
    format!("{tool}({anchor}{})", globset::escape(&name.display().to_string()).replace('\\', r"\\")).parse().ok()
}
