//! The fixed start of every request.

use crate::session::{BackendKind, Preamble, ToolDefinition};

/// The system prompt and the tools. `situation` describes the workspace.
///
/// Claude Code has a prompt and tools of its own, so for it this is only an addition to them.
pub(crate) fn preamble(
    backend: BackendKind,
    own_role: Option<&str>,
    tools: Vec<ToolDefinition>,
    situation: &str,
    instructions: &str,
) -> Preamble {
    let (role, tools) = match backend {
        _ if backend.is_claude_code() => ("", Vec::new()),
        _ => (own_role.unwrap_or(include_str!("templates/system.md")), tools),
    };
    let mut system = format!("{role}\n{}\n# Workspace\n\n{situation}", include_str!("templates/conventions.md"));
    if !instructions.is_empty() {
        system += &format!("\n\n# Instructions from the user and the project\n\n{instructions}");
    }
    Preamble { system, tools, frame: None }
}
