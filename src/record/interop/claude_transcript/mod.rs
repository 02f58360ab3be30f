//! Claude Code's own transcripts.

mod draft;
mod input;
mod line_id;
mod message;
pub(crate) mod places;
mod read;
mod write;

pub(crate) use draft::{Draft, NativeTranscript, UNREADABLE, read_text};
pub(crate) use input::kind_of_input;
pub(crate) use line_id::{line_id, message_of_line, with_line_id};
pub(crate) use message::NativeMessage;
pub(crate) use read::{Anchor, ClaudeTranscript, Thread, parse, read_transcript};
pub(crate) use write::{render, render_lines};
