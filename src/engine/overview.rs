//! Where a session stands, for someone who comes back to it.

use jiff::Timestamp;

use crate::config::Config;
use crate::session::context::tokens::TokenEstimate;
use crate::session::models::{Models, table};
use crate::session::{Block, Cost, Kind, Message, Session, Todo};

/// Where a session stands. Working it out does not read the messages before the last compaction.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Overview {
    /// The title; empty before the first prompt.
    pub title: String,
    /// When the session last changed.
    pub updated_at: Timestamp,
    /// The last prompt, as it was typed.
    pub last_prompt: Option<String>,
    /// The last text from the model.
    pub last_answer: Option<String>,
    /// The model's todo list.
    pub todos: Vec<Todo>,
    /// The messages that were [sent](crate::Controls::send) during a turn, and go ahead of the next prompt.
    pub queued: Vec<String>,
    /// The ID of the model that the next turn would use.
    pub model: String,
    /// About how many tokens the context holds.
    pub context_tokens: u64,
    /// How many it can hold, as far as that is known without asking a server.
    pub context_window: u64,
    /// What the session has cost.
    pub cost: Cost,
}

impl Overview {
    /// `chosen_model` is one that the host has set since the session was opened.
    pub(crate) fn of(session: &Session, config: &Config, chosen_model: Option<String>) -> Self {
        let metadata = &session.head.metadata;
        let models = Models::new(&config.models, &config.env);
        let named = chosen_model.as_ref().or(config.model.as_ref()).or(metadata.settings.model.as_ref());
        let model = models.resolve(named.unwrap_or(&config.default_model));
        let learned = metadata
            .settings
            .learned_limits
            .iter()
            .find(|(key, _)| key.rsplit_once('@').is_some_and(|(known, _)| known == model));
        let limits =
            learned.map(|(_, limits)| *limits).or_else(|| models.limits(&model)).unwrap_or(table::ASSUMED_LIMITS);
        let last = |text_of: fn(&Message) -> Option<String>| {
            session.live().rev().find_map(|(_, message)| text_of(message).filter(|text| !text.trim().is_empty()))
        };
        Self {
            title: session.head.title.clone(),
            updated_at: session.head.updated_at,
            last_prompt: last(|message| match &message.kind {
                Kind::Prompt(_) => Some(message.typed()),
                Kind::Compaction(compaction) => Some(Block::joined_text(&compaction.task)),
                _ => None,
            }),
            last_answer: last(|message| matches!(message.kind, Kind::Reply(_)).then(|| message.text())),
            todos: session.todos(),
            queued: metadata.queued.clone(),
            context_tokens: TokenEstimate::of_context(session).rough_tokens(),
            context_window: config.context_window.unwrap_or(limits.window),
            cost: metadata.total_cost_usd,
            model,
        }
    }
}
