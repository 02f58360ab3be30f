//! `qport trim`

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use qport::Config;
use qport::trim::Trimmer;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::cli::failure::{Exit, Failure, Outcome, code_of};
use crate::cli::settings::Global;
use crate::cli::signals::Signals;
use crate::cli::{runtime, terminal};

const READ_BYTES: usize = 256 * 1024;
/// A daemon that the command started may keep the output open for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
/// As a shell gives it.
const NOT_FOUND: u8 = 127;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The command to run; without one, standard input is trimmed
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Print and log secrets as they are
    #[arg(long)]
    no_redact: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let mut config = global.config();
        config.redact = !self.no_redact;
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        let line = shlex::try_join(words.iter().map(AsRef::as_ref)).ok().filter(|line| !line.is_empty());
        let mut trimmer = config.trimmer(line.as_deref())?;

        let code = match self.command.split_first() {
            None if io::stdin().is_terminal() => {
                return Err(Failure::usage("name a command, as in `qport trim -- cargo test`, or pipe output in"));
            }
            None => filter(&mut trimmer).map(|()| None)?,
            Some((program, args)) => match runtime::block_on(run(&config, program, args, &mut trimmer))? {
                Ok(code) => Some(code),
                Err(error) => {
                    terminal::error(&format!("cannot run {}: {error}", program.display()));
                    return Ok(Exit::Passed(NOT_FOUND));
                }
            },
        };
        let text = trimmer.finish(code.map(i32::from));
        // Whatever becomes of the output, the exit code is the command's.
        let _ = match global.json {
            true => terminal::print_json(&serde_json::json!({"exit_code": code, "output": text})),
            false if io::stdout().is_terminal() => terminal::write(&terminal::inert(&console::strip_ansi_codes(&text))),
            false => terminal::write(&text),
        };
        Ok(code.map_or(Exit::Done, Exit::Passed))
    }
}

fn filter(trimmer: &mut Trimmer) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    while let len @ 1.. = io::stdin().read(&mut buffer)? {
        trimmer.push(&buffer[..len]);
    }
    Ok(())
}

/// Starts the command as a shell would, with the user's terminal. Its standard output and error arrive as one stream.
fn start(config: &Config, program: &OsStr, args: &[OsString]) -> io::Result<(Child, pipe::Receiver)> {
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new(program);
    command.args(args).current_dir(&config.working_dir).kill_on_drop(true);
    let child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    Ok((child, pipe::Receiver::from_owned_fd(reader.into())?))
}

async fn run(config: &Config, program: &OsStr, args: &[OsString], trimmer: &mut Trimmer) -> io::Result<u8> {
    let mut signals = Signals::listen()?;
    let (mut child, mut output) = start(config, program, args)?;
    let mut buffer = vec![0; READ_BYTES];
    let mut is_open = true;
    let status = loop {
        tokio::select! {
            read = output.read(&mut buffer), if is_open => match read? {
                0 => is_open = false,
                len => trimmer.push(&buffer[..len]),
            },
            status = child.wait() => break status?,
            // What it printed until then is still worth showing.
            () = signals.next() => {
                if tokio::time::timeout(DRAIN_TIMEOUT, child.wait()).await.is_err() {
                    child.start_kill()?;
                }
            }
        }
    };
    let deadline = tokio::time::Instant::now() + DRAIN_TIMEOUT;
    while let Ok(Ok(len @ 1..)) = tokio::time::timeout_at(deadline, output.read(&mut buffer)).await {
        trimmer.push(&buffer[..len]);
    }
    Ok(code_of(status))
}
