//! Serves editors and programs over standard input and output.

#[cfg(feature = "acp")]
pub(super) mod acp;
mod peer;
pub(super) mod sdk;
mod stdio;
mod turns;
