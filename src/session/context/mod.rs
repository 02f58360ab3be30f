//! From a transcript to what the model sees, and keeping that within its window.

mod blocks;
pub(crate) mod chart;
pub(crate) mod compaction;
pub(crate) mod decisions;
mod declined;
pub(crate) mod deferred;
mod lasting;
mod plan;
mod preamble;
mod prompts;
mod request;
pub(crate) mod retell;
pub(crate) mod returning;
mod sentences;
pub(crate) mod summary;
pub(crate) mod tokens;
pub(crate) mod visuals;

pub(crate) use blocks::{compaction_blocks, is_note_on, note_block, reminder};
pub(crate) use lasting::{SKILL_FOLDER, decisions_in, subagent_report};
pub(crate) use plan::WindowPlan;
pub(crate) use preamble::preamble;
pub(crate) use request::{Request, RequestMessage};
