//! Work outside any session.

use std::ffi::OsStr;
use std::process::Command;

use tokio_util::sync::CancellationToken;

use crate::backend::claude_code::{PipeOptions, PipeResult};
use crate::config::{Config, Search, redaction_at_hand};
use crate::error::Input;
use crate::record::remote::{Occasion, Transfer};
use crate::session::SessionId;
use crate::system::process::Launch;
use crate::tools::Trimmer;
use crate::{Error, Result};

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
    let tui = super::driver::tui(config, &config.locate()?.0, options)?;
    tui.run(prompt, cancel, on_text).await
}

impl Config {
    /// A trimmer for the output of `command_line`, or of an unknown command. Its log goes to the store.
    pub fn trimmer(&self, command_line: Option<&str>) -> Result<Trimmer> {
        Ok(Trimmer::new(command_line, redaction_at_hand(self, Search::Near), self.store()?.standalone_log()?))
    }

    /// A program as qport would start it: in the working folder, with this environment less qport's own credentials.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Launch::new(program, &self.env, &self.working_dir).into_command()
    }

    /// Pushes a session as a turn would, and waits no longer than a turn. `None` if there is no remote.
    pub async fn push_briefly(&self, id: &SessionId) -> Result<Option<Transfer>> {
        match self.remote_for(Occasion::Turn)? {
            Some(remote) => remote.push(id).await.map(Some),
            None => Ok(None),
        }
    }
}
