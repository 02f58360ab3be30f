//! Sessions to and from other programs.

mod claude_export;
mod claude_import;
mod claude_lines;

pub(crate) use claude_export::export_to_claude;
pub use claude_import::{ClaudeSession, Imported};
pub(crate) use claude_import::{find_claude_sessions, import_claude_session};
