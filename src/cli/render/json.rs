//! The JSON of a turn, in the shapes that `claude -p` prints.

use std::io;
use std::path::PathBuf;

use qport::{
    BackendKind, Config, Cost, Denial, Event, ModelMessage, PermissionMode, RouteMatch, SessionId, TurnResult,
    TurnStatus, Usage,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::failure::Failure;
use crate::cli::terminal;

#[derive(Serialize)]
#[serde(tag = "type", rename = "result")]
pub(super) struct Result<'a> {
    subtype: Subtype,
    is_error: bool,
    result: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_output: Option<&'a Value>,
    session_id: &'a SessionId,
    status: TurnStatus,
    backend: BackendKind,
    usage: Usage,
    total_cost_usd: Cost,
    turn_cost_usd: Cost,
    duration_ms: u128,
    num_turns: u32,
    permission_denials: &'a [Denial],
    matches: &'a [RouteMatch],
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Failure>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Subtype {
    Success,
    ErrorMaxTurns,
    ErrorMaxBudgetUsd,
    ErrorDuringExecution,
}

impl<'a> Result<'a> {
    pub(super) fn new(turn: &'a TurnResult, error: Option<&'a Failure>) -> Self {
        let subtype = match turn.status {
            TurnStatus::Success | TurnStatus::Offline => Subtype::Success,
            TurnStatus::MaxTurns => Subtype::ErrorMaxTurns,
            TurnStatus::MaxBudget => Subtype::ErrorMaxBudgetUsd,
            _ => Subtype::ErrorDuringExecution,
        };
        Self {
            subtype,
            is_error: error.is_some(),
            result: &turn.text,
            structured_output: turn.structured_output.as_ref(),
            session_id: &turn.session_id,
            status: turn.status,
            backend: turn.backend,
            usage: turn.usage,
            total_cost_usd: turn.session_cost,
            turn_cost_usd: turn.cost,
            duration_ms: turn.duration.as_millis(),
            num_turns: turn.requests,
            permission_denials: &turn.permission_denials,
            matches: &turn.matches,
            error,
        }
    }
}

/// One line of `stream-json`, less the result.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line<'a> {
    System(System<'a>),
    Assistant { message: &'a ModelMessage },
    User { message: &'a ModelMessage },
    StreamEvent { event: StreamEvent<'a> },
}

#[derive(Serialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
enum System<'a> {
    Init {
        cwd: String,
        model: &'a str,
        tools: &'a [String],
        slash_commands: &'a [String],
        #[serde(rename = "permissionMode")]
        permission_mode: PermissionMode,
        backend: BackendKind,
    },
    ApiRetry {
        attempt: u32,
        retry_delay_ms: u128,
        error: &'a str,
    },
    CompactBoundary {
        compact_metadata: CompactMetadata,
    },
    Drift {
        drift: &'a qport::Drift,
    },
    TextWithdrawn,
}

#[derive(Serialize)]
struct CompactMetadata {
    pre_tokens: u64,
    post_tokens: u64,
    method: qport::CompactionMethod,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum StreamEvent<'a> {
    ContentBlockDelta { index: usize, delta: Delta<'a> },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Delta<'a> {
    TextDelta { text: &'a str },
}

pub(super) struct Stream {
    has_partial_messages: bool,
    cwd: PathBuf,
    permission_mode: PermissionMode,
    session_id: Option<SessionId>,
    /// The lines so far, if they are to be printed as one array.
    collected: Option<Vec<Value>>,
}

impl Stream {
    pub(super) fn new(has_partial_messages: bool, config: &Config) -> Self {
        let cwd = config.working_dir.canonicalize().unwrap_or_default();
        Self { has_partial_messages, cwd, permission_mode: config.permission_mode, session_id: None, collected: None }
    }

    pub(super) fn collecting(self) -> Self {
        Self { collected: Some(Vec::new()), ..self }
    }

    fn print(&mut self, line: Value) -> io::Result<()> {
        match &mut self.collected {
            Some(lines) => lines.push(line),
            None => terminal::print_json(&line)?,
        }
        Ok(())
    }

    pub(super) fn finish(mut self, result: &Result<'_>) -> io::Result<()> {
        self.print(json!(result))?;
        self.collected.map_or(Ok(()), |lines| terminal::print_json(&lines))
    }

    pub(super) fn event(&mut self, event: &Event) -> io::Result<()> {
        let line = match event {
            Event::Started(start) => {
                self.session_id = Some(start.session_id.clone());
                Line::System(System::Init {
                    cwd: self.cwd.display().to_string(),
                    model: &start.model,
                    tools: &start.tools,
                    slash_commands: &start.commands,
                    permission_mode: self.permission_mode,
                    backend: start.backend,
                })
            }
            Event::Text(text) if self.has_partial_messages => Line::StreamEvent {
                event: StreamEvent::ContentBlockDelta { index: 0, delta: Delta::TextDelta { text } },
            },
            Event::TextWithdrawn if self.has_partial_messages => Line::System(System::TextWithdrawn),
            Event::Message(message) if message.is_reply() => Line::Assistant { message },
            Event::Message(message) => Line::User { message },
            Event::Drift(drift) => Line::System(System::Drift { drift }),
            Event::Retrying { attempt, delay, cause, .. } => {
                Line::System(System::ApiRetry { attempt: *attempt, retry_delay_ms: delay.as_millis(), error: cause })
            }
            Event::Compacted(report) => {
                let compact_metadata = CompactMetadata {
                    pre_tokens: report.tokens_before,
                    post_tokens: report.tokens_after,
                    method: report.method,
                };
                Line::System(System::CompactBoundary { compact_metadata })
            }
            _ => return Ok(()),
        };
        let mut line = json!(line);
        line["session_id"] = json!(self.session_id);
        line["parent_tool_use_id"] = json!(null);
        self.print(line)
    }
}
