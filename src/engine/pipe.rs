//! One prompt through Claude Code's interactive screen, outside any session.

use super::{Config, Interrupter};
use crate::backend::claude_cli::{Program, checked_args, random_uuid};
use crate::backend::{ClaudeTui, PipeOptions, PipeResult};
use crate::workspace::Workspace;
use crate::{Error, Result, interop};

impl Config {
    /// Types a prompt into the interactive `claude`, and reads the answer from its screen. Nothing is stored.
    ///
    /// This is experimental, and has not been run against a signed-in Claude Code. A dialog, a
    /// timeout or an early exit is in [`PipeResult::failure`], beside what there is of the answer.
    /// The pieces that `on_text` gets add up to the answer.
    pub async fn pipe(
        &self,
        prompt: &str,
        options: PipeOptions,
        interrupter: &Interrupter,
        on_text: Option<&mut (dyn FnMut(&str) + Send)>,
    ) -> Result<PipeResult> {
        if prompt.trim().is_empty() {
            return Err(Error::Invalid("the prompt is empty; say what to do".to_owned()));
        }
        let tui = self.tui(&self.locate()?.0, options)?;
        tui.run((tui.program.command(), random_uuid()), prompt, &interrupter.token(), on_text).await
    }

    pub(super) fn tui(&self, workspace: &Workspace, options: PipeOptions) -> Result<ClaudeTui> {
        let mut extra_args = checked_args(&self.claude_args, workspace)?;
        // No hook reaches qport from there, so Claude Code must apply the rules itself.
        for (flag, rules) in [("--allowedTools", &self.allowed_tools), ("--disallowedTools", &self.disallowed_tools)] {
            extra_args.extend(rules.iter().map(|rule| format!("{flag}={rule}")));
        }
        Ok(ClaudeTui {
            program: Program::find(workspace, self.claude_bin.as_deref(), self.max_retries)?,
            options,
            extra_args,
            projects: workspace.env.claude_dir().map(|folder| folder.join("projects")),
            read_transcript: interop::claude_messages,
        })
    }
}
