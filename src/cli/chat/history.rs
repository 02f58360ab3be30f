//! What was sent before. The sessions' own prompts are the history, so no second file holds what was typed.

use std::collections::HashSet;

use jiff::Timestamp;
use qport::history::TranscriptItem;
use qport::{Config, SessionId};

/// Looking back ends after this many sessions.
const MAX_SESSIONS: usize = 50;

#[derive(Default)]
pub(super) struct Sent {
    /// Newest first.
    entries: Vec<String>,
    /// The prompts of stored sessions. Reading one is slow, so it is read only when the user looks back that far.
    earlier: Option<Box<dyn Iterator<Item = String>>>,
}

impl Sent {
    /// The prompts of this session so far, and then those of the project's other sessions.
    pub(super) fn before(id: SessionId, config: Config) -> Self {
        let now = Timestamp::now();
        let own = id.clone();
        let store = config.clone();
        let others = std::iter::once_with(move || store.store().and_then(|store| store.list()).unwrap_or_default());
        let others = others.flatten().filter(move |other| !other.is_subagent && other.session_id != own);
        let prompt = move |item| match item {
            TranscriptItem::Prompt { text, at, .. } if at < Some(now) => Some(text),
            _ => None,
        };
        let items = move |id: SessionId| {
            let transcript = config.history().and_then(|history| history.transcript(&id));
            transcript.map(|transcript| transcript.items).unwrap_or_default().into_iter().rev()
        };
        let mut seen = HashSet::new();
        let sessions = [id].into_iter().chain(others.map(|other| other.session_id)).take(MAX_SESSIONS);
        let prompts = sessions.flat_map(items).filter_map(prompt).filter(move |text| seen.insert(text.clone()));
        Self { entries: Vec::new(), earlier: Some(Box::new(prompts)) }
    }

    pub(super) fn push(&mut self, text: &str) {
        if self.entries.first().is_none_or(|last| last != text) {
            self.entries.insert(0, text.to_owned());
        }
    }

    pub(super) fn newest_first(&mut self) -> impl Iterator<Item = String> {
        (0..).map_while(|place| {
            if place == self.entries.len() {
                self.entries.extend(self.earlier.as_mut()?.next());
            }
            self.entries.get(place).cloned()
        })
    }
}
