//! Which turn wrote which line, found by content alone: for a file, and for a commit.
//!
//! Each call's change to a file is kept in an index as a *step*: the lines that it removed and added, as hashes.
//! A query replays the steps of the files that matter, and so follows every line to where it stands now.

mod blame;
mod commits;
mod index;
mod lines;
mod reason;
mod replay;
mod steps;
mod trace;
mod tracker;
mod versions;

pub use blame::BlameLine;
pub(crate) use blame::blame;
pub use commits::CommitLink;
pub(crate) use commits::{commits_of, sessions_of};
pub(crate) use index::FILE_NAME as AUTHORSHIP_INDEX;
pub use reason::Reason;
pub(crate) use reason::reasons;
pub use trace::AgentTrace;
pub(crate) use trace::agent_trace;
