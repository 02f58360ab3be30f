//! Models that answer one request at a time: the trait, the Messages API, and the ways to reach it.

mod interface;
mod messages;
pub(crate) mod transport;

pub(crate) use interface::{
    CacheLife, Failure, ModelClient, Progress, ProgressSink, Query, Reply, SearchTool, ServerLimits,
};
pub(crate) use messages::MessagesApi;
