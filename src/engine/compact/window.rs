//! Finds out how large the model's context window is.

use crate::backend::model::{ModelClient, ServerLimits};
use crate::session::context::WindowPlan;
use crate::session::models::{Models, table};
use crate::session::{Digest, Limits, Settings};

/// What is known of the window of one model at one server.
pub(in crate::engine) struct Window {
    pub model: String,
    /// The models that write its summary if it is refused.
    pub successors: Vec<&'static str>,
    /// Its name among the session's learned limits.
    key: String,
    known: Option<Limits>,
    /// The size that a setting has named.
    forced: Option<u64>,
    /// The size that holds for the rest of this turn, after a refusal.
    shrunk: Option<u64>,
}

impl Window {
    pub(in crate::engine) fn new(
        model: &str,
        models: &Models,
        endpoint: &str,
        forced: Option<u64>,
        settings: &Settings,
    ) -> Self {
        // The address is hashed, since it may hold a password.
        let key = format!("{model}@{:.8}", Digest::of(endpoint.as_bytes()).as_str());
        let known = settings.learned_limits.get(&key).copied().or_else(|| models.limits(model));
        Self { model: model.to_owned(), successors: Vec::new(), key, known, forced, shrunk: None }
    }

    /// The model, and then its successors.
    pub(super) fn models(&self) -> Vec<String> {
        [self.model.as_str()].iter().chain(&self.successors).map(ToString::to_string).collect()
    }

    pub(in crate::engine) fn plan(&self) -> WindowPlan {
        let limits = self.known.unwrap_or(table::ASSUMED_LIMITS);
        WindowPlan::new(Limits { window: self.shrunk.or(self.forced).unwrap_or(limits.window), ..limits })
    }

    /// Remembers a window that a setting gave, or else asks the server about a model that is not known.
    pub(super) async fn learn(&mut self, server: Option<&dyn ModelClient>, settings: &mut Settings) {
        match (self.forced, server) {
            (Some(window), _) => {
                self.remember(Limits { window, ..self.known.unwrap_or(table::ASSUMED_LIMITS) }, settings)
            }
            (None, Some(server)) if self.known.is_none() => match server.limits(&self.model).await {
                ServerLimits::Known(limits) => self.remember(limits, settings),
                ServerLimits::Unlisted => self.remember(table::ASSUMED_LIMITS, settings),
                ServerLimits::NoAnswer => {}
            },
            _ => {}
        }
    }

    /// Takes the window to be `window` after a refusal, and tells whether that is smaller than was assumed.
    ///
    /// Only a size that the server named is remembered. A guess holds for this turn, since the refusal may have had another cause.
    pub(super) fn shrink(&mut self, window: u64, is_named: bool, settings: &mut Settings) -> bool {
        let is_smaller = window < self.plan().window;
        if is_smaller {
            self.shrunk = Some(window);
            if is_named {
                self.forced = None;
                self.remember(Limits { window, ..self.known.unwrap_or(table::ASSUMED_LIMITS) }, settings);
            }
        }
        is_smaller
    }

    fn remember(&mut self, limits: Limits, settings: &mut Settings) {
        self.known = Some(limits);
        settings.learned_limits.insert(self.key.clone(), limits);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::process::Environment;

    #[test]
    fn only_a_window_that_the_server_named_is_remembered_and_only_for_that_server() {
        let models = Models::new(&table::ModelTable::new(), &Environment::new(Vec::new()));
        let at = |endpoint, settings: &Settings| Window::new("unlisted", &models, endpoint, None, settings);
        let assumed = table::ASSUMED_LIMITS.window;
        for (is_named, next_turn) in [(true, 20_000), (false, assumed)] {
            let mut settings = Settings::default();
            let mut window = at("here", &settings);
            assert!(window.shrink(20_000, is_named, &mut settings));
            assert!(!window.shrink(30_000, is_named, &mut settings));
            assert_eq!(window.plan().window, 20_000);
            assert_eq!(at("here", &settings).plan().window, next_turn);
            assert_eq!(at("elsewhere", &settings).plan().window, assumed);
        }
    }
}
