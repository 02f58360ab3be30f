//! Serves editors and programs over standard input and output.

#[cfg(feature = "acp")]
pub(super) mod acp;
pub(super) mod mcp;
mod peer;
pub(super) mod sdk;
mod stdio;
mod turns;
