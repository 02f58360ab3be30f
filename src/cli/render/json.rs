//! The JSON of a turn, in the shapes that `claude -p` prints.

use std::collections::BTreeMap;
use std::path::PathBuf;

use qport::settings::BackendKind;
use qport::turn::{Cost, Denial, ModelMessage, RouteMatch, Usage};
use qport::{Config, Event, PermissionMode, SessionId, TurnResult, TurnStatus};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::failure::Failure;

/// The release of Claude Code whose protocol this follows. The SDKs want to know.
const CLAUDE_CODE_VERSION: &str = "2.1.358";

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
    duration_api_ms: u128,
    num_turns: u32,
    permission_denials: &'a [Denial],
    matches: &'a [RouteMatch],
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Failure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<String>,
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
            duration_api_ms: turn.api_duration.as_millis(),
            num_turns: turn.requests,
            permission_denials: &turn.permission_denials,
            matches: &turn.matches,
            error,
            errors: error.iter().map(ToString::to_string).collect(),
        }
    }
}

/// The result line for a message that started no turn.
pub(in crate::cli) fn failure_without_turn(failure: &Failure, session: Option<&SessionId>) -> Value {
    json!({
        "type": "result", "subtype": Subtype::ErrorDuringExecution, "is_error": true, "error": failure, "errors": [failure.to_string()],
        "session_id": session.map_or("", SessionId::as_str), "uuid": uuid::Uuid::new_v4(), "usage": Usage::default(), "modelUsage": {},
        "duration_ms": 0, "duration_api_ms": 0, "num_turns": 0, "stop_reason": null, "total_cost_usd": 0, "permission_denials": [],
    })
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
        mcp_servers: Vec<Server<'a>>,
        claude_code_version: &'static str,
        qport_version: &'static str,
        output_style: &'static str,
        /// The SDK's types require these two. Skills are listed among the commands, and plugins are not listed.
        skills: [(); 0],
        plugins: [(); 0],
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
        drift: &'a qport::turn::Drift,
    },
    TextWithdrawn,
}

#[derive(Serialize)]
struct Server<'a> {
    name: &'a str,
    status: &'static str,
}

#[derive(Serialize)]
struct CompactMetadata {
    pre_tokens: u64,
    post_tokens: u64,
    method: qport::turn::CompactionMethod,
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

/// What a run has used of one model.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct ModelUsage {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
    #[serde(rename = "costUSD")]
    cost_usd: Cost,
    web_search_requests: u64,
}

/// Makes the lines of `stream-json`.
pub(in crate::cli) struct Stream {
    has_partial_messages: bool,
    cwd: PathBuf,
    pub permission_mode: PermissionMode,
    session_id: Option<SessionId>,
    by_model: BTreeMap<String, ModelUsage>,
    /// Of the last reply.
    stop_reason: Value,
}

impl Stream {
    pub(in crate::cli) fn new(has_partial_messages: bool, config: &Config) -> Self {
        let cwd = config.working_dir.canonicalize().unwrap_or_default();
        Self {
            has_partial_messages,
            cwd,
            permission_mode: config.permission_mode,
            session_id: None,
            by_model: BTreeMap::new(),
            stop_reason: Value::Null,
        }
    }

    pub(in crate::cli) fn result(&self, turn: &TurnResult, error: Option<&Failure>) -> Value {
        let mut line = json!(Result::new(turn, error));
        line["modelUsage"] = json!(self.by_model);
        line["stop_reason"] = self.stop_reason.clone();
        line["uuid"] = json!(uuid::Uuid::new_v4());
        line
    }

    fn count(&mut self, message: &ModelMessage) {
        let (Some(model), Some(usage), Some(cost)) = (message.model(), message.usage(), message.cost()) else { return };
        let total = self.by_model.entry(model.to_owned()).or_default();
        total.input_tokens += usage.input_tokens;
        total.output_tokens += usage.output_tokens;
        total.cache_read_input_tokens += usage.cache_read_input_tokens;
        total.cache_creation_input_tokens += usage.cache_creation_input_tokens;
        total.cost_usd += cost;
    }

    pub(in crate::cli) fn line(&mut self, event: &Event) -> Option<Value> {
        let (event, parent) = match event {
            Event::Subagent { subagent, event, .. } if matches!(**event, Event::Message(_)) => {
                (&**event, Some(&subagent.tool_use_id))
            }
            own => (own, None),
        };
        if let Event::Message(message) = event {
            self.count(message);
        }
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
                    mcp_servers: start
                        .servers
                        .iter()
                        .map(|server| Server {
                            name: &server.name,
                            status: if server.is_up { "connected" } else { "failed" },
                        })
                        .collect(),
                    claude_code_version: CLAUDE_CODE_VERSION,
                    qport_version: env!("CARGO_PKG_VERSION"),
                    output_style: "default",
                    skills: [],
                    plugins: [],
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
            _ => return None,
        };
        let mut line = json!(line);
        if parent.is_none() && (line["type"] == "assistant" || line["subtype"] == "init") {
            self.stop_reason = line["message"]["stop_reason"].clone();
        }
        line["session_id"] = json!(self.session_id);
        line["parent_tool_use_id"] = json!(parent);
        line["uuid"] = json!(uuid::Uuid::new_v4());
        Some(line)
    }
}
