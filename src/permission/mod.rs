//! Decides whether a call runs, is refused, or needs the user's approval.

mod access;
mod policy;
mod rule;
pub(crate) mod shell;

pub(crate) use access::Access;
pub use policy::PermissionMode;
pub(crate) use policy::{Policy, Verdict};
pub use rule::Rule;
pub(crate) use rule::path_glob;
