//! The commands and tools that a prompt can be routed to.

use serde::Serialize;

use super::template::Template;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Report {
    Overview,
    Status,
    Diff,
    Log,
    Cost,
    Context,
    Pins,
    Hooks,
    Help,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Control {
    Compact,
    Pin,
    Unpin,
    Clear,
    Mcp,
}

/// A command or tool that a prompt's words point to.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RouteMatch {
    /// Whether it is a command or a tool.
    pub kind: MatchKind,
    /// Its name, without a slash.
    pub name: String,
    /// Higher is better. Scores compare only within one ranking.
    pub score: f64,
    /// The words of the prompt that matched.
    pub matched_words: Vec<String>,
    /// Whether it runs.
    pub runs: bool,
    /// Whether it is named to the model, as the user's and the project's own commands and skills are.
    pub is_hint: bool,
    /// What it does.
    pub description: String,
}

/// The two sorts of entry in the catalogue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum MatchKind {
    /// Something that a user can run as `/name`.
    Command,
    /// Something that the model can call.
    Tool,
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub name: String,
    pub description: String,
    /// The words that lead here, beside the name.
    pub keywords: String,
    /// Whether it runs only when the user names it. The model does not hear of it otherwise.
    pub is_manual: bool,
    pub action: Action,
}

#[derive(Debug, Clone)]
pub(crate) enum Action {
    /// Only reads, so it runs when a prompt asks for it in other words.
    Report(Report),
    /// Changes the session, so it runs only by name.
    Control(Control),
    Template(Template),
    Tool,
}

impl Entry {
    pub(super) fn is_report(&self) -> bool {
        matches!(self.action, Action::Report(_))
    }

    pub(super) fn kind(&self) -> MatchKind {
        if matches!(self.action, Action::Tool) { MatchKind::Tool } else { MatchKind::Command }
    }
}
