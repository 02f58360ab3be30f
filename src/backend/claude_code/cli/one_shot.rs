//! Claude Code as a plain model, for a request of one message without tools, such as that for a summary.

use async_trait::async_trait;

use super::process::Process;
use super::protocol::Line;
use crate::backend::claude_code::program::Program;
use crate::backend::model::{Failure, ModelClient, ProgressSink, Query, Reply};
use crate::session::context::note_block;
use crate::session::{Block, ReplyInfo, StopReason};

#[derive(Debug)]
pub(super) struct OneShot {
    pub program: Program,
    pub extra_args: Vec<String>,
}

#[async_trait]
impl ModelClient for OneShot {
    fn endpoint(&self) -> &str {
        Program::ENDPOINT
    }

    async fn respond(&self, query: &Query<'_>, _: &mut dyn ProgressSink) -> Result<Reply, Failure> {
        let mut command = self.program.command();
        command.args([
            "-p",
            "--verbose",
            "--input-format",
            "stream-json",
            "--output-format",
            "stream-json",
            "--no-session-persistence",
        ]);
        command.args([
            "--setting-sources",
            self.program.setting_sources(),
            "--strict-mcp-config",
            "--tools",
            "",
            &format!("--model={}", query.model),
        ]);
        command.args(["--system-prompt", &query.request.preamble.system]).args(&self.extra_args);
        let mut process = Process::start(command)?;
        let blocks = query.request.messages.iter().flat_map(|message| message.content.clone());
        process.prompt(&blocks.chain([note_block("prompt", "Reply now.")]).collect::<Vec<_>>()).await;
        while let Some(line) = process.next_line().await {
            if let Some(Line::Result(result)) = line {
                process.close().await;
                result.status()?;
                let (usage, cost_usd) = result.spent(0.0);
                let info =
                    ReplyInfo { stop_reason: Some(StopReason::EndTurn), usage, cost_usd, ..ReplyInfo::default() };
                return Ok(Reply {
                    content: result.result.into_iter().map(Block::text).collect(),
                    info,
                    remarks: Vec::new(),
                });
            }
        }
        Err(process.early_exit().await.into())
    }
}
