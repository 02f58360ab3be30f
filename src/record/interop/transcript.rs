//! A session as people read it: turns, with each call beside its result.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::Warning;
use crate::record::store::SessionSummary;
use crate::session::context::decisions::answers_in;
use crate::session::{Block, Cost, Kind, Message, Role, Session, SessionId, Usage, describe, words_to_user};

/// A whole session, ready to be shown.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Transcript {
    /// The title, times and size.
    #[serde(flatten)]
    pub summary: SessionSummary,
    /// The session that this one is a fork or a subagent of.
    pub parent: Option<SessionId>,
    /// The session's tokens.
    pub usage: Usage,
    /// What they cost.
    pub total_cost_usd: Cost,
    /// The size of the context in each request, in tokens.
    pub context_sizes: Vec<u64>,
    /// What happened, in order.
    pub items: Vec<TranscriptItem>,
    /// What was wrong with the session's files.
    pub warnings: Vec<Warning>,
}

/// One thing that happened in a session.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum TranscriptItem {
    /// The start of turn `turn`, from 1. A turn that `is_rewound` is no longer part of the conversation.
    #[non_exhaustive]
    Prompt { turn: usize, text: String, at: Option<Timestamp>, is_rewound: bool },
    /// Text from the model, in Markdown. A plan or a question also stands here, before its call.
    #[non_exhaustive]
    Answer { text: String },
    /// A call on one line, its whole input, and the result if it has one.
    #[non_exhaustive]
    ToolCall { tool_name: String, summary: String, input: Value, output: Option<String>, is_error: bool },
    /// An image from the user, as a `data:` URL.
    #[non_exhaustive]
    Image { url: String },
    /// The context was compacted from one size in tokens to another.
    #[non_exhaustive]
    Compaction { tokens_before: u64, tokens_after: u64, summary: String },
    /// A command, qport's own answer, or a rewind.
    #[non_exhaustive]
    Note { text: String },
}

/// The items of one turn.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct TranscriptTurn<'a> {
    /// From 1. What comes before the first prompt has the number 0.
    pub number: usize,
    /// Whether it is no longer part of the conversation.
    pub is_rewound: bool,
    /// Its prompt, and all that followed.
    pub items: &'a [TranscriptItem],
}

impl Transcript {
    /// The items, turn by turn.
    pub fn turns(&self) -> impl Iterator<Item = TranscriptTurn<'_>> {
        self.items.chunk_by(|_, next| !matches!(next, TranscriptItem::Prompt { .. })).map(|items| match items[0] {
            TranscriptItem::Prompt { turn, is_rewound, .. } => TranscriptTurn { number: turn, is_rewound, items },
            _ => TranscriptTurn { number: 0, is_rewound: false, items },
        })
    }

    /// Each message is freed once it is taken in, so a long session is not in memory twice.
    pub(crate) fn of(session: Session, is_running: bool, warnings: Vec<Warning>) -> Self {
        let metadata = &session.head.metadata;
        let mut transcript = Self {
            summary: SessionSummary::of(&session.head, is_running),
            parent: metadata.settings.parent.as_ref().map(|parent| parent.session_id.clone()),
            usage: metadata.usage,
            total_cost_usd: metadata.total_cost_usd,
            context_sizes: Vec::new(),
            items: Vec::new(),
            warnings,
        };
        let thread = session.thread(session.messages.len());
        let mut turn = 0;
        let mut calls = HashMap::new();
        for (number, message) in (1..).zip(session.messages) {
            match &message.kind {
                Kind::Prompt(_) => {
                    turn += 1;
                    transcript.items.push(TranscriptItem::Prompt {
                        turn,
                        text: message.typed(),
                        at: message.at,
                        is_rewound: thread.binary_search(&number).is_err(),
                    });
                }
                Kind::Reply(reply) => {
                    transcript.context_sizes.extend(Some(reply.usage.prompt_tokens()).filter(|size| *size > 0))
                }
                Kind::Compaction(compaction) => {
                    let tokens_before = compaction.tokens_before;
                    let tokens_after = compaction.tokens_after;
                    let summary = compaction.summary.clone();
                    transcript.items.push(TranscriptItem::Compaction { tokens_before, tokens_after, summary });
                }
                Kind::Command | Kind::Local | Kind::Rewind { .. } => {
                    transcript.items.push(TranscriptItem::Note { text: message.text() })
                }
                _ => {}
            }
            if matches!(message.kind, Kind::Prompt(_) | Kind::Reply(_) | Kind::ToolResult { .. }) {
                transcript.add_blocks(&message, &mut calls);
            }
        }
        transcript
            .items
            .extend(metadata.queued.iter().map(|text| TranscriptItem::Note { text: format!("Queued: {text}") }));
        transcript
    }

    /// `calls` has the place among the items of each call so far.
    fn add_blocks(&mut self, message: &Message, calls: &mut HashMap<String, usize>) {
        for block in &message.content {
            match block {
                Block::Text { text, .. } if message.role == Role::Assistant && !text.trim().is_empty() => {
                    self.items.push(TranscriptItem::Answer { text: text.clone() })
                }
                Block::Image(image) => self.items.extend(image.data_url().map(|url| TranscriptItem::Image { url })),
                Block::ToolUse(call) => {
                    self.items.extend(words_to_user(call).map(|text| TranscriptItem::Answer { text }));
                    calls.insert(call.id.clone(), self.items.len());
                    self.items.push(TranscriptItem::ToolCall {
                        tool_name: call.name.clone(),
                        summary: describe(call),
                        input: call.input.clone().into(),
                        output: None,
                        is_error: false,
                    });
                }
                Block::ToolResult(result) => {
                    if let Some(TranscriptItem::ToolCall { tool_name, output, is_error, .. }) =
                        calls.get(&*result.tool_use_id).and_then(|index| self.items.get_mut(*index))
                    {
                        let text = result.content.text();
                        *output = Some(answers_in(&text).filter(|_| tool_name == "AskUserQuestion").unwrap_or(text));
                        *is_error = result.is_error;
                    }
                }
                _ => {}
            }
        }
    }
}
