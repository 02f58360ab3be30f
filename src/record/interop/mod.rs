//! Sessions to and from other programs.

mod agents;
mod claude_export;
pub(crate) mod claude_transcript;
mod discovery;
pub(crate) mod html;
mod import;
mod markdown;
mod transcript;

pub use agents::AgentKind;
pub(crate) use claude_export::export_to_claude;
pub use discovery::ImportableSession;
pub(crate) use discovery::{claude_transcripts_in, find_sessions};
pub(crate) use html::to_html;
pub use import::Imported;
pub(crate) use import::{NOT_GROWN, import_transcript, is_same_message, not_added, place_in};
pub(crate) use markdown::to_markdown;
pub use transcript::{Transcript, TranscriptItem, TranscriptTurn};
