//! Gets an answer through Claude Code's interactive screen, for those who can run nothing else.

mod result;
mod run;
mod screen;
mod terminal;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
pub use result::PipeResult;
pub use run::PipeOptions;
pub use screen::{ScreenRole, ScreenTurn};

use super::claude_cli::{Program, own_uuid, seed_folder};
use super::{Agent, AgentHost, Assignment, Backend, Failure, Handback, Host, Progress, Query, Reply};
use crate::session::{BackendKind, Block, Cost, Kind, Message, ReplyInfo, TurnStatus, Usage};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct ClaudeTui {
    pub program: Program,
    pub options: PipeOptions,
    pub extra_args: Vec<String>,
    /// Where Claude Code keeps its transcripts, and how to read one.
    pub projects: Option<PathBuf>,
    pub read_transcript: fn(&Path) -> Vec<Message>,
}

#[async_trait]
impl Agent for ClaudeTui {
    async fn run_turn(&mut self, assignment: Assignment, host: &mut dyn AgentHost) -> Result<Handback> {
        if assignment.input.iter().any(|block| block.as_text().is_none()) {
            host.warn("the tui backend cannot send images; only the text is typed".to_owned());
        }
        let (mut command, seed_folder) = (self.program.command(), seed_folder()?);
        command.args([
            "--setting-sources",
            "user",
            "--permission-mode",
            if assignment.is_planning { "plan" } else { "default" },
        ]);
        let instructions = seed_folder.path().join("instructions.md");
        std::fs::write(&instructions, &assignment.instructions).map_err(Error::io("write", &instructions))?;
        command.arg("--append-system-prompt-file").arg(instructions).arg(format!("--model={}", assignment.model));
        self.program.seed(&mut command, &assignment.history, seed_folder.path())?;

        let mut stored = Ok(());
        let mut on_text = |text: &str| {
            stored = std::mem::replace(&mut stored, Ok(())).and_then(|()| host.progress(Progress::Text(text)))
        };
        let result = self
            .run((command, own_uuid()), &Block::joined_text(&assignment.input), &assignment.cancel, Some(&mut on_text))
            .await?;
        stored?;
        // The screen has too little of calls and results to store them, so the turn is one reply.
        let (usage, cost_usd) = result.usage.unwrap_or((Usage::default(), Cost::UNKNOWN));
        let exact: Vec<_> = result
            .messages
            .iter()
            .filter(|message| matches!(message.kind, Kind::Reply(_)))
            .map(Message::text)
            .filter(|text| !text.is_empty())
            .collect();
        let text = assignment.redaction.apply(&if result.failure.is_none() && !exact.is_empty() {
            exact.join("\n\n")
        } else {
            result.answer
        });
        if !text.is_empty() {
            let info =
                ReplyInfo { backend: Some(BackendKind::Tui), model: Some(assignment.model), ..ReplyInfo::default() };
            host.reply(Reply { content: vec![Block::text(text)], info, remarks: Vec::new() })?;
        }
        let status = match result.failure {
            _ if assignment.cancel.is_cancelled() => Ok(TurnStatus::Interrupted),
            Some(failure) => Err(Error::backend(failure)),
            None => Ok(TurnStatus::Success),
        };
        Ok(Handback { status, native: None, spent: Some((usage, cost_usd)) })
    }
}

#[async_trait]
impl Backend for ClaudeTui {
    fn kind(&self) -> BackendKind {
        BackendKind::Tui
    }

    fn as_agent(&mut self) -> Option<&mut dyn Agent> {
        Some(self)
    }

    async fn respond(&mut self, _: &Query<'_>, _: &mut dyn Host) -> Result<Reply, Failure> {
        Err(Error::backend("the tui backend runs only whole turns".to_owned()).into())
    }
}
