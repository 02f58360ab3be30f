//! Claude Code's own transcripts.

mod draft;
mod message;
mod read;
mod write;

pub(crate) use draft::{Draft, NativeTranscript, UNREADABLE, read_text};
pub(crate) use message::NativeMessage;
pub(crate) use read::{messages_in, parse};
pub(crate) use write::render;
