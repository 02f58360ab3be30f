//! Tells the editor what happens in a turn, and what has happened in a session.

use std::collections::HashMap;
use std::path::Path;

use agent_client_protocol_schema::v1::{
    self as acp, ContentBlock, ContentChunk, ImageContent, Notice, NoticeSeverity, Plan, PlanEntry, PlanEntryPriority,
    PlanEntryStatus, SessionUpdate, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, UsageUpdate,
};
use qport::Event;
use qport::history::{Overview, TranscriptItem};
use qport::turn::{ModelMessage, Todo, TodoStatus, ToolCall};
use tokio::task::JoinSet;

use super::calls::{Described, ending};
use super::options::Options;
use super::questions;
use super::rpc::Editor;
use crate::cli::render::{notice, todos_of};
use crate::cli::terminal;

fn chunk(content: impl Into<ContentBlock>) -> ContentChunk {
    ContentChunk::new(content.into())
}

/// Follows one turn.
pub(super) struct Reporter<'a> {
    editor: &'a Editor,
    options: &'a Options,
    folder: &'a Path,
    /// The calls that the editor knows and that have not ended, each as it was announced.
    open: HashMap<String, acp::ToolCall>,
    /// Dropping these withdraws them.
    questions: JoinSet<()>,
}

impl<'a> Reporter<'a> {
    pub(super) fn new(editor: &'a Editor, options: &'a Options, folder: &'a Path) -> Self {
        Self { editor, options, folder, open: HashMap::new(), questions: JoinSet::new() }
    }

    pub(super) fn event(&mut self, event: Event) {
        match event {
            Event::Text(text) => self.editor.update(SessionUpdate::AgentMessageChunk(chunk(text))),
            Event::Thinking(text) => self.editor.update(SessionUpdate::AgentThoughtChunk(chunk(text))),
            Event::Message(message) => self.message(&message),
            Event::Subagent { ref event, .. } if let Event::Message(message) = &**event => self.message(message),
            Event::ToolStarted(call) => {
                self.announce(&call);
                self.change(&call.tool_use_id, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress));
            }
            Event::ToolFinished { call, is_error, output, .. } => {
                self.end(&call.tool_use_id, &output, is_error);
                if let Some(todos) = todos_of(&call).filter(|_| !is_error) {
                    send_plan(self.editor, &todos);
                }
                self.options.report_mode(self.editor);
            }
            Event::Denied(denial) => {
                self.announce(&denial.call);
                self.end(&denial.call.tool_use_id, &denial.reason, true);
            }
            Event::Permission(request) => {
                self.announce(&request.call);
                // A hook may have changed the call since it was announced.
                let shown = Described::from(&request.call).announcement(self.folder, true);
                self.questions.spawn(questions::permit(self.editor.clone(), shown, request));
            }
            Event::Questions(request) => drop(self.questions.spawn(questions::answer(self.editor.clone(), request))),
            other => self.tell(&other),
        }
    }

    /// An editor without notices gets a warning as part of the answer, since few users read its log.
    fn tell(&self, event: &Event) {
        let Some(text) = notice(event) else { return };
        let plain = console::strip_ansi_codes(&text);
        let is_warning = matches!(event, Event::Warning(_) | Event::TextWithdrawn);
        if self.editor.shows_notices {
            let severity = if is_warning { NoticeSeverity::Warning } else { NoticeSeverity::Info };
            self.editor.update(SessionUpdate::Notice(Notice::new(severity, plain)));
        } else if is_warning {
            self.editor.update(SessionUpdate::AgentMessageChunk(chunk(format!("\n\n> {plain}\n\n"))));
        } else {
            terminal::tell(text);
        }
    }

    fn message(&mut self, message: &ModelMessage) {
        for call in message.calls() {
            self.announce(&call);
        }
        for result in message.results() {
            self.end(&result.tool_use_id, &result.text, result.is_error);
        }
    }

    fn announce(&mut self, call: &ToolCall) {
        if !self.open.contains_key(&call.tool_use_id) {
            let shown = Described::from(call).announcement(self.folder, true);
            self.open.insert(call.tool_use_id.clone(), shown.clone());
            self.editor.update(SessionUpdate::ToolCall(shown));
        }
    }

    fn change(&self, id: &str, fields: ToolCallUpdateFields) {
        self.editor.update(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_owned(), fields)));
    }

    fn end(&mut self, id: &str, output: &str, is_error: bool) {
        if let Some(shown) = self.open.remove(id) {
            self.change(id, ending(output, is_error, !shown.content.is_empty()));
        }
    }

    /// Ends the calls that the turn has left open, and withdraws its questions.
    pub(super) async fn finish(mut self) {
        self.questions.shutdown().await;
        for id in self.open.keys() {
            self.change(id, ending("The turn ended first.", true, false));
        }
    }
}

fn send_plan(editor: &Editor, todos: &[Todo]) {
    let entry = |todo: &Todo| {
        let status = match todo.status {
            TodoStatus::Completed => PlanEntryStatus::Completed,
            TodoStatus::InProgress => PlanEntryStatus::InProgress,
            _ => PlanEntryStatus::Pending,
        };
        PlanEntry::new(&todo.content, PlanEntryPriority::Medium, status)
    };
    editor.update(SessionUpdate::Plan(Plan::new(todos.iter().map(entry).collect())));
}

/// The title, and how full the context is.
pub(super) fn send_standing(editor: &Editor, overview: &Overview) {
    let cost = overview.cost.usd().map(|amount| acp::Cost::new(amount, "USD"));
    editor.update(SessionUpdate::UsageUpdate(
        UsageUpdate::new(overview.context_tokens, overview.context_window).cost(cost),
    ));
    let info = acp::SessionInfoUpdate::new().title(overview.title.clone()).updated_at(overview.updated_at.to_string());
    editor.update(SessionUpdate::SessionInfoUpdate(info));
}

/// Sends the conversation as it stands, without the turns that were rewound.
pub(super) async fn replay(editor: &Editor, folder: &Path, items: Vec<TranscriptItem>, todos: &[Todo]) {
    let mut is_shown = true;
    for (number, item) in items.into_iter().enumerate() {
        if let TranscriptItem::Prompt { is_rewound, .. } = item {
            is_shown = !is_rewound;
            // A long session must neither pile up in memory nor keep the others waiting.
            editor.peer.output.make_room().await;
        }
        match item {
            _ if !is_shown => {}
            TranscriptItem::Prompt { text, .. } => editor.update(SessionUpdate::UserMessageChunk(chunk(text))),
            TranscriptItem::Answer { text, .. } => editor.update(SessionUpdate::AgentMessageChunk(chunk(text))),
            TranscriptItem::Note { text, .. } => {
                editor.update(SessionUpdate::AgentMessageChunk(chunk(format!("\n\n{text}\n\n"))))
            }
            TranscriptItem::Image { ref url, .. }
                if let Some((kind, data)) = url.trim_start_matches("data:").split_once(";base64,") =>
            {
                editor
                    .update(SessionUpdate::UserMessageChunk(chunk(ContentBlock::Image(ImageContent::new(data, kind)))));
            }
            TranscriptItem::ToolCall { tool_name, summary, input, output, is_error, .. } => {
                let id = format!("earlier_{number}");
                let mut shown = Described { id: &id, tool: &tool_name, summary: &summary, input: &input }
                    .announcement(folder, false);
                shown.update(ending(
                    output.as_deref().unwrap_or_default(),
                    is_error || output.is_none(),
                    !shown.content.is_empty(),
                ));
                editor.update(SessionUpdate::ToolCall(shown));
            }
            _ => {}
        }
    }
    if !todos.is_empty() {
        send_plan(editor, todos);
    }
}
