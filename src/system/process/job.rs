//! A shell command that takes no input.
//!
//! Its standard input is free to be the watchdog's lifeline, so one shell starts both the watchdog and the command.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getsid};
use process_wrap::tokio::ChildWrapper;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::environment::Environment;
use super::launch::{Launch, Started};
use super::watchdog::KILL_TREE;

const SUPERVISOR: &str = include_str!("supervisor.sh");
const WATCHDOG_TIMEOUT: Duration = Duration::from_millis(500);
/// A process that escaped the watchdog may keep the report open.
const REPORT_TIMEOUT: Duration = Duration::from_millis(50);

/// Nobody could answer an editor, a pager or a question for a password.
const UNATTENDED: [(&str, &str); 9] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", ":"),
    ("GIT_SEQUENCE_EDITOR", ":"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
];
/// The set-up goes through a variable, since it may hold secrets and anyone can list a process's arguments.
const RUN_SETUP: &str = r#"eval "$QPORT_SHELL_SETUP"; unset QPORT_SHELL_SETUP; "#;
/// Linux takes no variable over 128 KiB.
const MAX_VARIABLE_BYTES: usize = 100 << 10;
const REPORT_FOLDER: &str = "trap 'pwd -P >&8' EXIT; ";
const MAX_PATH_BYTES: u64 = 4096;

/// A command line, and how bash is to run it.
pub(crate) struct Script<'a> {
    pub line: &'a str,
    /// A program with arguments that is to start bash, or nothing.
    pub wrapper: &'a [OsString],
    /// The user's aliases and functions.
    pub profile: &'a str,
    /// What runs next in the same shell.
    pub setup: &'a str,
    /// Whether [`Job::stop`] tells the folder in which the shell ended. That costs a process.
    pub reports_folder: bool,
}

/// A running command. Dropping it kills the command.
pub(crate) struct Job {
    process: Box<dyn ChildWrapper>,
    /// The ID of the shell, and so of its process group and its session.
    leader: Option<Pid>,
    lifeline: Option<ChildStdin>,
    folder_report: Option<ChildStderr>,
}

impl Job {
    /// Starts a script in bash, and returns its standard output and error as one stream.
    pub(crate) fn start(script: &Script<'_>, env: &Environment, folder: &Path) -> io::Result<(Self, ChildStdout)> {
        let mut supervisor = Launch::new("/bin/sh", &env.for_tools(), folder);
        for (name, value) in UNATTENDED {
            supervisor.env(name, value);
        }
        let mut line = String::from(if script.reports_folder { REPORT_FOLDER } else { "" });
        if !script.profile.is_empty() {
            line += &pass_profile(script.profile, &mut supervisor);
        }
        if !script.setup.is_empty() {
            supervisor.env("QPORT_SHELL_SETUP", script.setup);
            line += RUN_SETUP;
        }
        supervisor
            .args(["-c", &[KILL_TREE, SUPERVISOR].concat(), "qport"])
            .args(script.wrapper)
            .args(["bash", "-c", "--", &(line + script.line)])
            .detach();
        let Started { process, stdin, stdout, stderr } = supervisor.start()?;
        let leader = process.id().map(|id| Pid::from_raw(id.cast_signed()));
        let folder_report = script.reports_folder.then_some(stderr);
        Ok((Self { process, leader, lifeline: Some(stdin), folder_report }, stdout))
    }

    /// Gives the command's life into other hands: it is killed when the result is dropped.
    pub(crate) fn take_lifeline(&mut self) -> Option<ChildStdin> {
        self.lifeline.take()
    }

    /// Waits for the shell itself, not for what it left in the background.
    pub(crate) async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.process.inner_mut().wait().await
    }

    /// Kills whatever is left of the command. Returns the folder that the shell reported, which the command can forge.
    pub(crate) async fn stop(mut self) -> Option<PathBuf> {
        // The watchdog's own search for what is left takes longer than most commands do.
        if let Some(leader) = self.leader.filter(|leader| has_left_only_watchdog(*leader)) {
            let _ = killpg(leader, Signal::SIGKILL);
        }
        self.lifeline = None;
        if tokio::time::timeout(WATCHDOG_TIMEOUT, self.exited()).await.is_err() {
            // The command has killed its watchdog.
            let _ = self.process.start_kill();
        }
        let mut report = BufReader::new(self.folder_report?.take(MAX_PATH_BYTES));
        let mut folder = String::new();
        tokio::time::timeout(REPORT_TIMEOUT, report.read_line(&mut folder)).await.ok()?.ok()?;
        folder.strip_suffix('\n').map(PathBuf::from)
    }
}

/// Whether the shell has ended, and one other process remains in its session. Only Linux can tell.
fn has_left_only_watchdog(leader: Pid) -> bool {
    let entries = Path::new("/proc").read_dir().into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
    let members: Vec<_> = processes.filter(|process| getsid(Some(*process)) == Ok(leader)).collect();
    matches!(members[..], [only] if only != leader)
}

/// Puts the profile into variables, and returns the line that runs it. An alias holds only from the next line on.
fn pass_profile(profile: &str, shell: &mut Launch) -> String {
    let mut names = Vec::new();
    for piece in profile.as_bytes().chunks(MAX_VARIABLE_BYTES) {
        let name = format!("QPORT_PROFILE_{}", names.len());
        shell.env(&name, OsStr::from_bytes(piece));
        names.push(name);
    }
    format!("eval \"${}\" 2>/dev/null; unset {}\n", names.join("$"), names.join(" "))
}
