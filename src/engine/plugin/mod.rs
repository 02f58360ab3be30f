//! qport as a plugin of Claude Code: its folder, its hooks, the work that those leave to the background, and recall.
//!
//! A hook only adds to the session's journal, so its time does not depend on the session's length.
//! [`crate::record::recording`] takes the journal into the store.

mod calls;
mod context;
mod hook;
mod input;
mod install;
mod missed;
mod project;
mod recall;
mod reply;
mod requests;
mod sync;

pub use hook::answer_hook;
pub use install::{Installation, PluginScope, PluginState};
pub use missed::{EarlierSession, earlier_sessions};
pub use recall::RecallRequest;
pub use reply::{HookReply, SyncRequest};
pub use sync::sync;
