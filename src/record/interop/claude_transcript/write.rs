//! Writes a context as a transcript that `claude --resume` continues.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use crate::session::Role;
use crate::session::context::RequestMessage;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(rename = "type")]
    role: Role,
    uuid: Uuid,
    parent_uuid: Option<Uuid>,
    session_id: &'a str,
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
    content: &'a RequestMessage,
}

pub(crate) fn render(messages: &[RequestMessage], session_id: Uuid, cwd: &Path) -> String {
    render_lines(messages.iter().map(|message| (Uuid::new_v4(), message)), &session_id.to_string(), cwd)
}

/// A chain of lines with these IDs. The JSON must be compact: Claude Code finds a session by searching its text.
pub(crate) fn render_lines<'a>(
    lines: impl Iterator<Item = (Uuid, &'a RequestMessage)>,
    session_id: &str,
    cwd: &Path,
) -> String {
    let cwd = cwd.display().to_string();
    let timestamp = format!("{:.3}", Timestamp::now());
    let mut parent_uuid = None;
    let line = |(uuid, content): (Uuid, &RequestMessage)| {
        let message =
            Message { id: (content.role == Role::Assistant).then(|| format!("msg_{}", uuid.simple())), content };
        let parent_uuid = parent_uuid.replace(uuid);
        format!(
            "{}\n",
            json!(Line {
                role: content.role,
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
    lines.map(line).collect()
}
