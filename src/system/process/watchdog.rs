//! Makes sure that a program dies with qport, however qport dies.
//!
//! Nothing in a process runs after `kill -9`, so the cleaning up is done from outside. A small shell
//! script reads a pipe, the lifeline, that only qport holds open. When the pipe closes, for whatever
//! reason, the script kills the program's descendants, its process group and its session.

use std::io::{self, Write};
use std::process::Stdio;

/// Defines the shell functions `kill_tree`, `kill_session` and `kill_marked`.
#[cfg(target_os = "linux")]
pub(super) const KILL_TREE: &str = include_str!("kill_tree.sh");
#[cfg(not(target_os = "linux"))]
pub(super) const KILL_TREE: &str = include_str!("kill_tree_pgrep.sh");
const SCRIPT: &str = r#"trap '' HUP INT TERM
if read -r program mark; then
  read -r _
  kill_tree "$program"
  kill -KILL "-$program" "$program"
  kill_session "$program"
  [ -z "$mark" ] || kill_marked "$mark"
fi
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
        #[allow(clippy::disallowed_methods, reason = "a `Launch` needs a watchdog")]
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", &[KILL_TREE, SCRIPT].concat()]).env_clear().process_group(0);
        Ok(Self { shell: shell.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, lifeline })
    }

    /// The watchdog's own process group. A program that starts in it dies even if [`Self::watch`] is never reached.
    pub(super) fn group(&self) -> i32 {
        self.shell.id().map_or(0, u32::cast_signed)
    }

    /// Every process that has the variable `mark`, written as `NAME=value`, dies with the program too.
    pub(super) fn watch(mut self, program: Option<u32>, mark: &str) -> io::Result<Self> {
        if let Some(program) = program {
            self.lifeline.write_all(format!("{program} {mark}\n").as_bytes())?;
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};
    use std::process::{Command, Stdio};

    #[test]
    #[ignore = "needs pgrep"]
    fn the_script_for_other_systems_kills_what_has_left_the_group() {
        let mut shell = Command::new("/bin/bash");
        shell.env_clear().args(["-c", "set -m; (/bin/sleep 600 & echo; wait) & exec >&-; wait"]).stdout(Stdio::piped());
        let mut program = shell.spawn().unwrap();
        let mut output = BufReader::new(program.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        let script = format!("{}kill_tree {}", include_str!("kill_tree_pgrep.sh"), program.id());
        assert!(Command::new("/bin/sh").env_clear().args(["-c", &script]).status().unwrap().success());
        program.kill().and_then(|()| program.wait()).unwrap();
        // The output ends only when the last process that holds it has died.
        assert_eq!(output.read(&mut [0]).unwrap(), 0);
    }
}
