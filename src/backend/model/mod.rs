//! Models that answer one request at a time: the trait, the Messages API, the ways to reach it, and what is known of each model.

mod interface;
mod messages;
pub(crate) mod transport;

pub(crate) use interface::{
    CacheLife, Failure, ModelClient, Progress, ProgressSink, Query, Reply, SearchTool, ServerLimits,
};
pub(crate) use messages::MessagesApi;
