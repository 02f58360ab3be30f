//! From a transcript to what the model sees, and keeping that within its window.

mod budget;
pub(crate) mod chart;
pub(crate) mod compaction;
mod request;
mod retell;
pub(crate) mod summary;
pub(crate) mod tokens;

pub(crate) use budget::Budget;
pub(crate) use request::Request;

use crate::session::Preamble;
use crate::tools::SPECS;

/// The system prompt and the built-in tools. `situation` describes the workspace.
pub(crate) fn preamble(situation: &str, instructions: &str) -> Preamble {
    let mut system = format!("{}\n# Workspace\n\n{situation}", include_str!("templates/system.md"));
    if !instructions.is_empty() {
        system += &format!("\n\n# Instructions from the user and the project\n\n{instructions}");
    }
    Preamble { system, tools: SPECS.iter().map(|spec| spec.definition()).collect() }
}
