//! Keeps sessions on storage that a team already runs, so that they can go on elsewhere.
//!
//! On a remote, a session is a chain of numbered *segments*, each with what was new when it was pushed. A segment is
//! created once and never changed. Whoever creates the next number has the session, and everyone else forks.

mod address;
#[cfg(feature = "buckets")]
mod bucket;
mod copy;
mod exchange;
#[cfg(test)]
#[cfg(feature = "buckets")]
mod fault_tests;
mod git;
mod handle;
mod incoming;
mod key;
mod link;
mod listing;
mod outgoing;
mod privacy;
mod project;
#[cfg(feature = "buckets")]
mod s3;
mod segment;
mod storage;

pub(crate) use address::{without_credentials, without_user};
pub use copy::Copying;
pub use exchange::Transfer;
pub(crate) use exchange::{Exchange, Occasion, Pace};
pub(crate) use handle::Terms;
pub use handle::{Push, Remote};
pub(crate) use key::Key;
pub use key::new_key;
pub(crate) use link::Unapplied;
pub use listing::RemoteSession;
