//! Blame in the open format Agent Trace, version 0.1.0.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::blame::{BlameLine, read};
use super::reason::{Reason, reasons};
use crate::Result;
use crate::record::store::Store;
use crate::workspace::Workspace;

/// One record of [Agent Trace](https://agent-trace.dev). It is only for serialising.
#[derive(Debug, Serialize)]
pub struct AgentTrace {
    version: &'static str,
    id: Uuid,
    timestamp: Timestamp,
    /// The line numbers are the work tree's, so a commit is named only if it has the same file.
    #[serde(skip_serializing_if = "Option::is_none")]
    vcs: Option<Revision>,
    tool: Tool,
    files: [TracedFile; 1],
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename = "git")]
struct Revision {
    revision: String,
}

#[derive(Debug, Serialize)]
struct Tool {
    name: &'static str,
    version: &'static str,
}

#[derive(Debug, Serialize)]
struct TracedFile {
    path: String,
    conversations: Vec<Conversation>,
}

#[derive(Debug, Serialize)]
struct Conversation {
    url: String,
    contributor: Contributor,
    ranges: Vec<LineRange>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename = "ai")]
struct Contributor {
    #[serde(skip_serializing_if = "Option::is_none")]
    model_id: Option<String>,
}

#[derive(Debug, Serialize)]
struct LineRange {
    start_line: usize,
    end_line: usize,
}

/// `lines` are some or all of the file's blame.
pub(crate) fn agent_trace(
    workspace: &Workspace,
    store: &Store,
    path: &Path,
    lines: &[BlameLine],
) -> Result<AgentTrace> {
    let (name, bytes) = read(workspace, path)?;
    let conversation = |Reason { session_id, turn, model, .. }| {
        let own: Vec<_> = lines
            .iter()
            .filter(|line| line.turn == Some(turn) && line.session_id.as_ref() == Some(&session_id))
            .collect();
        let range = |run: &[&BlameLine]| LineRange { start_line: run[0].line, end_line: run[0].line + run.len() - 1 };
        let with_maker =
            |model: String| if model.starts_with("claude-") { format!("anthropic/{model}") } else { model };
        Conversation {
            url: format!("qport://sessions/{session_id}/turns/{turn}"),
            contributor: Contributor { model_id: model.map(with_maker) },
            ranges: own.chunk_by(|a, b| a.line + 1 == b.line).map(range).collect(),
        }
    };
    let conversations = reasons(store, lines)?.into_iter().map(conversation).collect();
    Ok(AgentTrace {
        version: "0.1.0",
        id: Uuid::new_v4(),
        timestamp: Timestamp::now(),
        vcs: commit_with(workspace, &name, &bytes).map(|revision| Revision { revision }),
        tool: Tool { name: "qport", version: env!("CARGO_PKG_VERSION") },
        files: [TracedFile { path: name.display().to_string(), conversations }],
    })
}

/// The present commit, if it has this content under this name.
fn commit_with(workspace: &Workspace, name: &Path, bytes: &[u8]) -> Option<String> {
    let repository = git2::Repository::open(workspace.root()).ok()?;
    let head = repository.head().ok()?.peel_to_commit().ok()?;
    let blob = repository.find_blob(head.tree().ok()?.get_path(name).ok()?.id()).ok()?;
    (blob.content() == bytes).then(|| head.id().to_string())
}
