//! A shell command that cannot outlive qport.
//!
//! Nothing in a process runs after `kill -9`, so the cleaning up is done from the other side: a
//! watchdog in the command's process group reads a pipe that only qport holds open. When the pipe
//! closes, for whatever reason, the watchdog kills the command's descendants and its group.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use tokio::process::{ChildStdin, ChildStdout};

use crate::workspace::Workspace;

#[cfg(target_os = "linux")]
const KILL_TREE: &str = include_str!("kill_tree.sh");
/// Without a list of each process's children, the group is all that can be killed.
#[cfg(not(target_os = "linux"))]
const KILL_TREE: &str = "kill_tree() { :; }\n";
const SUPERVISOR: &str = include_str!("supervisor.sh");
const GUARD: &str = r#"trap '' HUP INT TERM; read -r _; kill_tree "$1"; kill -KILL "-$1""#;
const WATCHDOG_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Job {
    child: Box<dyn ChildWrapper>,
    lifeline: Option<ChildStdin>,
}

impl Job {
    /// Starts `command`, and returns its standard output and error as one stream.
    pub(super) fn start(command: &str, workspace: &Workspace) -> io::Result<(Self, ChildStdout)> {
        let mut supervisor = CommandWrap::with_new("/bin/sh", |shell| {
            shell.args(["-c", &[KILL_TREE, SUPERVISOR].concat(), "qport", command]).current_dir(workspace.cwd());
            shell.env_clear().envs(workspace.env.without_credentials());
            shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        });
        // A session of its own also keeps the command away from the user's terminal.
        let mut child = supervisor.wrap(ProcessSession).spawn()?;
        let output = child.stdout().take().ok_or(io::ErrorKind::BrokenPipe)?;
        let lifeline = child.stdin().take();
        Ok((Self { child, lifeline }, output))
    }

    /// Waits for the shell itself, not for what it left in the background.
    pub(super) async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.child.inner_mut().wait().await
    }

    /// Kills whatever is left of the command.
    pub(super) async fn stop(mut self) {
        self.lifeline = None;
        if tokio::time::timeout(WATCHDOG_PATIENCE, self.exited()).await.is_err() {
            // The command has done away with its watchdog.
            let _ = self.child.start_kill();
        }
    }
}

/// A watchdog for a process group whose standard input is in use. Dropping it kills the group.
#[derive(Debug)]
pub(crate) struct Guard(#[expect(dead_code, reason = "it holds the lifeline open")] tokio::process::Child);

impl Guard {
    pub(crate) fn over(leader: u32) -> io::Result<Self> {
        let mut watchdog = tokio::process::Command::new("/bin/sh");
        watchdog.args(["-c", &[KILL_TREE, GUARD].concat(), "qport", &leader.to_string()]).env_clear().process_group(0);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}
