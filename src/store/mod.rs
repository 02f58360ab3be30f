//! The folder of session files, and the journals, locks and logs that belong to them.
//!
//! A [`Writer`] holds a session's lock and appends to its journal. Everything on [`Store`] reads,
//! or takes the lock for one short change.

mod cache;
mod continuation;
mod current;
mod directory;
mod document;
mod folders;
mod foreign;
mod handle;
mod journal;
mod layout;
mod listing;
mod lock;
mod log;
mod mend;
mod migrate;
mod reader;
mod remote_notes;
mod repair;
mod resolve;
mod search;
mod shared_writer;
mod snapshots;
mod stand_ins;
mod transfer;
mod trash;
mod twins;
mod writer;

#[cfg(test)]
mod fault_tests;

pub(crate) use continuation::{Continuation, StoredMessage};
pub(crate) use document::Scope;
pub use folders::DEFAULT_DIRECTORY;
pub use handle::Store;
pub(crate) use journal::Change;
pub use listing::{SessionStatus, SessionSummary};
pub(crate) use log::Log;
pub use repair::Repair;
pub(crate) use resolve::choose;
pub(crate) use search::Wanted;
pub use search::{SearchHit, SearchResults};
pub(crate) use shared_writer::{SessionView, SharedWriter};
pub(crate) use writer::Writer;
