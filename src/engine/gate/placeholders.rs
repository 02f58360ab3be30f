//! Keeps the model from writing a `[REDACTED:…]` placeholder where the secret that it stands for belongs.

use crate::policy::permission::Access;
use crate::session::ToolUse;
use crate::system::text::{Redaction, decode, placeholder_count};
use crate::tools::read_file;
use crate::workspace::Workspace;

/// Whether a call would put a placeholder somewhere new. `has_redacted` says if the model has been shown any.
/// It may read the file that the call would change.
///
/// A file may hold the text of a placeholder already, as a test of redaction does. Keeping that is allowed.
pub(super) fn adds_placeholder(
    call: &ToolUse,
    access: &Access,
    has_redacted: bool,
    redaction: &Redaction,
    workspace: &Workspace,
) -> bool {
    const REPLACED_TEXT: &str = "old_string";
    let count = |value: &serde_json::Value| placeholder_count(&value.to_string());
    let written: usize =
        call.input.iter().filter(|(key, _)| *key != REPLACED_TEXT).map(|(_, value)| count(value)).sum();
    let path = match access {
        _ if written == 0 => return false,
        Access::Write(path) => workspace.resolve(path),
        _ => return has_redacted,
    };
    let most_replaced = call.input.get(REPLACED_TEXT).map_or(usize::MAX, count);
    let bytes = read_file(&path).unwrap_or_default();
    let old = decode(&bytes);
    written > placeholder_count(&old).min(most_replaced) && (has_redacted || redaction.finds_secret_in(&old))
}
