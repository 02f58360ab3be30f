//! Makes sure that a program dies with qport, however qport dies.
//!
//! Nothing in a process runs after `kill -9`, so the cleaning up is done from outside. A small shell
//! script reads a pipe, the lifeline, that only qport holds open. When the pipe closes, for whatever
//! reason, the script kills the program's descendants and its process group.

use std::io::{self, Write};
use std::process::Stdio;

/// Defines the shell function `kill_tree`.
#[cfg(target_os = "linux")]
pub(super) const KILL_TREE: &str = include_str!("kill_tree.sh");
/// Without a list of each process's children, the group is all that can be killed.
#[cfg(not(target_os = "linux"))]
pub(super) const KILL_TREE: &str = "kill_tree() { :; }\n";
const SCRIPT: &str = r#"trap '' HUP INT TERM
if read -r program; then read -r _; kill_tree "$program"; kill -KILL "-$program" "$program"; fi
kill -KILL 0"#;

/// Watches over one program. Dropping it kills the program.
#[derive(Debug)]
pub(super) struct Watchdog {
    shell: tokio::process::Child,
    lifeline: io::PipeWriter,
}

impl Watchdog {
    /// Starts a watchdog. That comes before the program, so that there is no moment at which nothing would kill it.
    pub(super) fn start() -> io::Result<Self> {
        let (input, lifeline) = io::pipe()?;
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", &[KILL_TREE, SCRIPT].concat()]).env_clear().process_group(0);
        Ok(Self { shell: shell.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, lifeline })
    }

    /// The watchdog's own process group. A program that starts in it dies even if [`Self::watch`] is never reached.
    pub(super) fn group(&self) -> i32 {
        self.shell.id().map_or(0, u32::cast_signed)
    }

    pub(super) fn watch(mut self, program: Option<u32>) -> io::Result<Self> {
        program.map_or(Ok(()), |program| self.lifeline.write_all(format!("{program}\n").as_bytes())).map(|()| self)
    }
}
