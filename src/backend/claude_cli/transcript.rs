//! Writes a context as a transcript that `claude --resume` continues.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::random_uuid;
use crate::context::Turn;
use crate::session::Role;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(rename = "type")]
    role: Role,
    uuid: Uuid,
    parent_uuid: Option<Uuid>,
    session_id: Uuid,
    cwd: &'a str,
    timestamp: &'a str,
    is_sidechain: bool,
    message: Message<'a>,
}

#[derive(Serialize)]
struct Message<'a> {
    /// Replies that share an ID, or both lack one, are taken for parts of the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(flatten)]
    turn: &'a Turn,
}

/// The JSON must be compact: Claude Code finds a session by searching its text.
pub(crate) fn render(turns: &[Turn], session_id: Uuid, cwd: &Path) -> String {
    let (cwd, timestamp) = (cwd.display().to_string(), format!("{:.3}", Timestamp::now()));
    let mut parent_uuid = None;
    let line = |turn: &Turn| {
        let uuid = random_uuid();
        let message = Message { id: (turn.role == Role::Assistant).then(|| format!("msg_{}", uuid.simple())), turn };
        let parent_uuid = parent_uuid.replace(uuid);
        format!(
            "{}\n",
            json!(Line {
                role: turn.role,
                uuid,
                parent_uuid,
                session_id,
                cwd: &cwd,
                timestamp: &timestamp,
                is_sidechain: false,
                message
            })
        )
    };
    turns.iter().map(line).collect()
}
