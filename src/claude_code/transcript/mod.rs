//! Claude Code's own transcripts.

mod read;
mod write;

pub(crate) use read::{NativeTranscript, messages_in, read};
pub(crate) use write::render;
