//! Models that answer one request at a time: the trait, the Messages API, the ways to reach it, and what is known of each model.

mod effort;
mod interface;
mod messages;
mod names;
pub(crate) mod table;
pub(crate) mod transport;

pub use effort::Effort;
pub(crate) use interface::{CacheLife, Failure, Model, Progress, ProgressSink, Query, Reply, ServerLimits};
pub(crate) use messages::MessagesApi;
pub(crate) use table::Models;
