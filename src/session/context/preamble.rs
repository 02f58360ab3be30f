//! The fixed start of every request.

use crate::session::{Capabilities, Preamble, ToolDefinition};

/// The system prompt and the tools. `situation` describes the workspace.
///
/// For a backend with tools of its own, this is only an addition to that backend's prompt.
pub(crate) fn preamble(
    backend: Capabilities,
    own_role: Option<&str>,
    tools: Vec<ToolDefinition>,
    situation: &str,
    instructions: &str,
) -> Preamble {
    let role = if backend.runs_tools { "" } else { own_role.unwrap_or(include_str!("templates/system.md")) };
    let tools = if backend.runs_tools { Vec::new() } else { tools };
    let mut system = format!("{role}\n{}\n# Workspace\n\n{situation}", include_str!("templates/conventions.md"));
    if !instructions.is_empty() {
        system += &format!("\n\n# Instructions from the user and the project\n\n{instructions}");
    }
    Preamble { system, tools, ..Preamble::default() }
}
