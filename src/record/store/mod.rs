//! Keeps sessions on disk.
//!
//! Each session has one *master*, a log to which its [`Writer`] appends, and a JSON *copy* for people, which is
//! written from that. Everything on [`Store`] reads, or takes the writer's lock for one short change.

mod cache;
mod catch_up;
mod change;
mod continuation;
mod copy;
mod current;
pub(crate) mod derived;
mod directory;
mod export;
mod file;
mod folders;
mod foreign;
mod frame;
mod handle;
mod index;
mod join;
mod journal;
mod left_out;
mod legacy;
mod lines;
mod listing;
mod lock;
mod log;
mod master;
mod notices;
mod packers;
mod purge;
mod reader;
mod receipt;
mod redact;
mod redacted_copies;
mod relocate;
mod remote_notes;
mod repair;
mod resolve;
mod search;
mod shared_writer;
mod snapshots;
mod stand_ins;
mod state_vault;
mod summary;
mod transfer;
mod trash;
mod writer;

#[cfg(test)]
mod fault_tests;
#[cfg(test)]
mod migration_tests;

pub(crate) use change::Change;
pub(crate) use continuation::{Continuation, StoredMessage};
pub use handle::Store;
pub use index::{IndexProgress, RankedHit, RankedQuery, RankedResults};
pub(crate) use join::{Joined, Origin};
pub(crate) use journal::{Journal, Mark, Progress, Source, Survives};
pub(crate) use log::{Log, MAX_LOG_BYTES};
pub(crate) use master::Scope;
pub(crate) use redact::MIN_SECRET_CHARS;
pub use repair::Repair;
pub(crate) use resolve::choose;
pub use search::{SearchHit, SearchMode, SearchResults};
pub(crate) use shared_writer::{SessionView, SharedWriter};
pub use summary::{SessionStatus, SessionSummary};
pub(crate) use writer::Writer;
