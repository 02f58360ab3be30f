//! Makes sure that a program dies with qport, however qport dies.
//!
//! Nothing in a process runs after `kill -9`, so the cleaning up is done from outside. A small shell
//! script reads a pipe, the lifeline, that only qport holds open. When the pipe closes, for whatever
//! reason, the script kills the program's descendants and its process group.

use std::io;
use std::process::Stdio;

/// Defines the shell function `kill_tree`.
#[cfg(target_os = "linux")]
pub(super) const KILL_TREE: &str = include_str!("kill_tree.sh");
/// Without a list of each process's children, the group is all that can be killed.
#[cfg(not(target_os = "linux"))]
pub(super) const KILL_TREE: &str = "kill_tree() { :; }\n";
const SCRIPT: &str = r#"trap '' HUP INT TERM; read -r _; kill_tree "$1"; kill -KILL "-$1""#;

/// Watches over one process group. Dropping it kills the group.
#[derive(Debug)]
pub(super) struct Watchdog(#[expect(dead_code, reason = "it holds the lifeline open")] tokio::process::Child);

impl Watchdog {
    pub(super) fn over(leader: u32) -> io::Result<Self> {
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", &[KILL_TREE, SCRIPT].concat(), "qport", &leader.to_string()]).env_clear().process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}
