//! Takes Claude Code's own sessions into the store, as they run or afterwards, and hands them back.
//!
//! Claude Code's transcript has the most detail, but it lags, and may be cut, moved or never written. So each hook adds
//! an [`Entry`] to the session's journal. A *fold* then appends the transcript's new messages to the master, makes
//! *stand-ins* from the entries for those that the transcript lacks, and empties the journal.
//! An import is a fold without entries. Either can be repeated at any time, and adds nothing twice.

mod effects;
mod entry;
mod fold;
mod horizon;
mod import;
mod known;
mod merge;
mod open_call;
mod restore;
mod stand_ins;
mod target;

pub(crate) use entry::{Effects, Entry, Event, FileUse, Watched};
pub(crate) use fold::{Recording, Unpushed, needs_fold, note_unpushed, rest};
pub(crate) use import::import;
pub(crate) use known::number_of_line;
pub(crate) use merge::pin_in;
pub(crate) use open_call::OpenCall;
pub use restore::ResumableSession;
pub(crate) use restore::restore;
