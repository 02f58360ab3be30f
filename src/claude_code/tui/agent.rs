//! The `tui` backend: a session's turn, run through the screen.

use std::sync::Arc;

use async_trait::async_trait;

use super::run::ClaudeTui;
use crate::claude_code::agent::{Agent, AgentHost, AgentOutcome, AgentTask};
use crate::claude_code::ids::own_uuid;
use crate::claude_code::program::SeedFolder;
use crate::model::{Model, Progress, Reply};
use crate::session::{BackendKind, Block, Cost, Kind, Message, ReplyInfo, TurnStatus, Usage};
use crate::{Error, Result};

#[async_trait]
impl Agent for ClaudeTui {
    fn kind(&self) -> BackendKind {
        BackendKind::Tui
    }

    fn asks_before_calls(&self) -> bool {
        false
    }

    fn summariser(&self) -> Option<Arc<dyn Model>> {
        None
    }

    async fn run_turn(&mut self, task: AgentTask, host: &mut dyn AgentHost) -> Result<AgentOutcome> {
        if task.input.iter().any(|block| block.as_text().is_none()) {
            host.warn("the tui backend cannot send images; only the text is typed".to_owned());
        }
        let (mut command, seed_folder) = (self.program.command(), SeedFolder::create()?);
        command.args([
            "--setting-sources",
            self.program.setting_sources(),
            "--permission-mode",
            if task.is_planning { "plan" } else { "default" },
        ]);
        command.args(&task.guard_args);
        let instructions = seed_folder.write("instructions.md", || task.instructions).await?;
        command.arg("--append-system-prompt-file").arg(instructions).arg(format!("--model={}", task.model));
        seed_folder.seed(&mut command, task.history, self.program.cwd()).await?;

        let mut stored = Ok(());
        let mut on_text = |text: &str| {
            if stored.is_ok() {
                stored = host.progress(Progress::Text(text));
            }
        };
        let result =
            self.run((command, own_uuid()), &Block::joined_text(&task.input), &task.cancel, Some(&mut on_text)).await?;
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
        let text = task.redaction.apply(&if result.failure.is_none() && !exact.is_empty() {
            exact.join("\n\n")
        } else {
            result.answer
        });
        if !text.is_empty() {
            let info = ReplyInfo { backend: Some(BackendKind::Tui), model: Some(task.model), ..ReplyInfo::default() };
            host.reply(Reply { content: vec![Block::text(text)], info, remarks: Vec::new() })?;
        }
        let status = match result.failure {
            _ if task.cancel.is_cancelled() => Ok(TurnStatus::Interrupted),
            Some(failure) => Err(Error::backend(failure)),
            None => Ok(TurnStatus::Success),
        };
        Ok(AgentOutcome { status, native: None, spent: Some((usage, cost_usd)) })
    }
}
