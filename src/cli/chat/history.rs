//! What was sent before. The session's own prompts are the history, so no second file holds what was typed.

/// Reads the prompts of earlier runs, oldest first.
pub(super) type Loader = Box<dyn FnOnce() -> Vec<String>>;

#[derive(Default)]
pub(super) struct Sent {
    entries: Vec<String>,
    /// A long session takes a while to read, so that waits until somebody looks back.
    loader: Option<Loader>,
}

impl Sent {
    pub(super) fn after(loader: Loader) -> Self {
        Self { entries: Vec::new(), loader: Some(loader) }
    }

    pub(super) fn push(&mut self, text: &str) {
        if self.entries.last().is_none_or(|last| last != text) {
            self.entries.push(text.to_owned());
        }
    }

    pub(super) fn newest_first(&mut self) -> impl Iterator<Item = &String> {
        self.entries.splice(0..0, self.loader.take().map(|load| load()).unwrap_or_default());
        self.entries.iter().rev()
    }
}
