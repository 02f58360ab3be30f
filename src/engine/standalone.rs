//! Work outside any session.

use std::ffi::{OsStr, OsString};
use std::io;

use tokio_util::sync::CancellationToken;

use crate::backend::claude_code::{PipeOptions, PipeResult};
use crate::config::{Config, Search, redaction_at_hand};
use crate::record::remote::{Occasion, Transfer};
use crate::session::SessionId;
use crate::system::process::Launch;
use crate::tools::Trimmer;
use crate::{Error, Input, Result};

/// Types a prompt into the interactive `claude`, and reads the answer from its screen. Nothing is stored.
///
/// A dialog, a timeout or an early exit is in [`PipeResult::failure`], beside what there is of the
/// answer. The pieces that `on_text` gets add up to the answer.
pub async fn pipe(
    config: &Config,
    prompt: &str,
    options: PipeOptions,
    cancel: &CancellationToken,
    on_text: Option<&mut (dyn FnMut(&str) + Send)>,
) -> Result<PipeResult> {
    if prompt.trim().is_empty() {
        return Err(Error::invalid(Input::Prompt, "the prompt is empty; say what to do"));
    }
    let tui = crate::engine::tui(config, &config.locate()?.0, options)?;
    tui.run((tui.program.command(), uuid::Uuid::new_v4()), prompt, cancel, on_text).await
}

/// A trimmer for the output of `command_line`, or of an unknown command. Its log goes to the store.
pub fn trimmer(config: &Config, command_line: Option<&str>) -> Result<Trimmer> {
    Ok(Trimmer::new(command_line, redaction_at_hand(config, Search::Near), config.store()?.standalone_log()?))
}

/// Starts a command of the user's in the foreground. Its standard output and error arrive as one stream.
pub fn start_command(
    config: &Config,
    program: &OsStr,
    args: &[OsString],
) -> io::Result<(tokio::process::Child, tokio::net::unix::pipe::Receiver)> {
    let mut command = Launch::new(program, &config.env, &config.working_dir);
    command.with_credentials(&config.env).args(args);
    command.spawn_in_foreground()
}

/// Has the user change a file in their editor, on their terminal.
pub async fn edit_file(config: &Config, path: &std::path::Path) -> io::Result<std::process::ExitStatus> {
    let editor = config.env.get("VISUAL").or(config.env.get("EDITOR")).unwrap_or("vi");
    let mut shell = Launch::new("/bin/sh", &config.env, &config.working_dir);
    shell.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(path);
    shell.run_in_foreground().await
}

/// Pushes a session as a turn would, and waits no longer than one. `None` without a remote.
pub async fn push_briefly(config: &Config, id: &SessionId) -> Result<Option<Transfer>> {
    match config.remote_for(Occasion::Turn)? {
        Some(remote) => remote.push(id).await.map(Some),
        None => Ok(None),
    }
}
