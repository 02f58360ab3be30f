//! What a call may do: the permission rules, the user's hooks, and the sandbox for commands. It decides, and stores nothing.

pub(crate) mod hooks;
pub(crate) mod permission;
pub(crate) mod sandbox;
