//! The record: it keeps what was said and what was changed, and finds, rewinds and carries it.
//!
//! It runs no turn and asks no model, so any agent can write to it.

pub(crate) mod history;
pub(crate) mod interop;
pub(crate) mod recording;
pub(crate) mod remote;
pub(crate) mod snapshot;
pub(crate) mod store;
