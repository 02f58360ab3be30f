//! Serves editors and programs over standard input and output. Both servers are clients of the public API.

#[cfg(feature = "acp")]
pub(super) mod acp;
mod peer;
pub(super) mod sdk;
mod stdio;
mod turns;
