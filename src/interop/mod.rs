//! Sessions to and from other programs.

mod claude_export;
mod claude_import;
mod html;
mod markdown;
mod transcript;

pub(crate) use claude_export::export_to_claude;
pub use claude_import::{ClaudeSession, Imported};
pub(crate) use claude_import::{find_claude_sessions, import_claude_session};
pub(crate) use html::to_html;
pub(crate) use markdown::to_markdown;
pub use transcript::{Transcript, TranscriptItem};
