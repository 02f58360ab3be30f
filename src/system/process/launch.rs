//! Describes a program to start, and starts it.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::child::Child;
use super::environment::Environment;
use super::watchdog::Watchdog;

/// How much [`Launch::output`] keeps of each stream.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

/// A program with its arguments, variables and working folder.
pub(crate) struct Launch {
    command: Command,
    is_detached: bool,
    /// A variable, as `NAME=value`, by which its descendants can be found. It is empty if there is none.
    mark: String,
}

/// A program that was just started, with its three streams.
pub(super) struct Started {
    pub process: Box<dyn ChildWrapper>,
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

impl Launch {
    /// A program that runs in `folder` with the variables of `env`, less qport's own credentials.
    #[allow(clippy::disallowed_methods, reason = "this is the one place")]
    pub(crate) fn new(program: impl AsRef<OsStr>, env: &Environment, folder: &Path) -> Self {
        let mut command = Command::new(program);
        command.env_clear().envs(env.without_credentials()).current_dir(folder);
        Self { command, is_detached: false, mark: String::new() }
    }

    /// Passes the credentials on too, for a program that calls the API itself.
    pub(crate) fn with_credentials(&mut self, env: &Environment) -> &mut Self {
        self.command.envs(env.vars());
        self
    }

    /// Starts the program in a session of its own. It cannot reach the user's terminal, and gets no Ctrl-C from it.
    pub(crate) fn detach(&mut self) -> &mut Self {
        self.is_detached = true;
        self
    }

    /// For a program that starts commands in sessions of their own. On Linux, what those leave behind then dies with it too.
    pub(crate) fn mark_descendants(&mut self) -> &mut Self {
        const NAME: &str = "QPORT_PROCESS_MARK";
        let value = format!("{:016x}", rand::random::<u64>());
        self.mark = format!("{NAME}={value}");
        self.env(NAME, value)
    }

    pub(crate) fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.args([arg])
    }

    pub(crate) fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.command.args(args);
        self
    }

    pub(crate) fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn env_remove(&mut self, name: &str) -> &mut Self {
        self.command.env_remove(name);
        self
    }

    pub(crate) fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.command.current_dir(folder);
        self
    }

    pub(crate) fn program(&self) -> &Path {
        Path::new(self.command.get_program())
    }

    pub(super) fn command(&self) -> &Command {
        &self.command
    }

    /// Starts the program beside a watchdog, and in its process group unless it is detached.
    fn start_watched(mut self) -> io::Result<(Started, Watchdog)> {
        let watchdog = Watchdog::start()?;
        if !self.is_detached {
            self.command.process_group(watchdog.group());
        }
        let mark = std::mem::take(&mut self.mark);
        let started = self.start()?;
        watchdog.watch(started.process.id(), &mark).map(|watchdog| (started, watchdog))
    }

    pub(super) fn start(mut self) -> io::Result<Started> {
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut command = CommandWrap::from(tokio::process::Command::from(self.command));
        if self.is_detached {
            command.wrap(ProcessSession);
        }
        let mut process = command.spawn()?;
        let streams = process.stdin().take().zip(process.stdout().take()).zip(process.stderr().take());
        let ((stdin, stdout), stderr) = streams.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Started { process, stdin, stdout, stderr })
    }

    /// Starts a program to talk to. It is killed when the [`Child`] is dropped.
    pub(crate) fn spawn(self) -> io::Result<(Child, ChildStdin, ChildStdout)> {
        let (Started { process, stdin, stdout, stderr }, watchdog) = self.start_watched()?;
        Ok((Child::new(process, stderr, watchdog), stdin, stdout))
    }

    /// Runs the program to its end on `input`. Dropping the future kills it.
    pub(crate) async fn output(self, input: &[u8], timeout: Duration) -> io::Result<Output> {
        let (Started { mut process, mut stdin, stdout, stderr }, watchdog) = self.start_watched()?;
        // A program need not read its input.
        let feed = async move { drop(stdin.write_all(input).await) };
        // What the program left in the background is killed when it exits, so that its output ends.
        let exit = async { process.inner_mut().wait().await.inspect(|_| drop(watchdog)) };
        let finished = async { tokio::join!(exit, read_bounded(stdout), read_bounded(stderr), feed) };
        let (status, stdout, stderr, ()) = tokio::time::timeout(timeout, finished).await?;
        Ok(Output { status: status?, stdout: stdout?, stderr: stderr? })
    }

    /// Runs a program that reports its progress on standard error, until it ends or is silent for `patience`.
    pub(crate) async fn output_while_active(self, patience: Duration) -> io::Result<Output> {
        const KEPT_BYTES: usize = 64 << 10;
        let (Started { mut process, stdout, mut stderr, .. }, watchdog) = self.start_watched()?;
        let exit = async { process.inner_mut().wait().await.inspect(|_| drop(watchdog)) };
        let reports = async {
            let mut said = Vec::new();
            while tokio::time::timeout(patience, stderr.read_buf(&mut said)).await?? > 0 {
                said.drain(..said.len().saturating_sub(KEPT_BYTES));
            }
            Ok(said)
        };
        let (status, stdout, stderr) = tokio::try_join!(exit, read_bounded(stdout), reports)?;
        Ok(Output { status, stdout, stderr })
    }

    /// Runs a short query to its end, and blocks the thread meanwhile.
    #[tracing::instrument(name = "program", level = "debug", skip_all, fields(path = ?self.program()))]
    pub(crate) fn output_blocking(mut self) -> io::Result<Output> {
        self.command.stdin(Stdio::null()).output()
    }

    /// For a caller that starts the program by itself, without a watchdog.
    pub(crate) fn into_command(self) -> Command {
        self.command
    }
}

async fn read_bounded(stream: impl AsyncRead + Unpin) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await?;
    Ok(bytes)
}
