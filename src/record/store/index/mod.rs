//! Ranked search, over an index that can be deleted at any time.
//!
//! Each message is cut into *passages*, and SQLite's FTS5 lists the passages that hold each *term*. No turn writes to
//! the index: a search first adds what is new. A purge or a redaction removes it with the rest of the cache.

mod database;
mod passages;
mod ranking;
mod search;
mod terms;
mod update;

pub(super) use search::search;
pub use search::{RankedHit, RankedQuery, RankedResults};
pub use update::IndexProgress;
