//! Prints the library's trace to standard error, for `--debug` and `QPORT_LOG`.

use std::io;

use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use super::terminal;

const VARIABLE: &str = "QPORT_LOG";

/// Starts the log if it is asked for. The variable's filter wins over `is_debug`.
pub(super) fn start(is_debug: bool) {
    let text = std::env::var(VARIABLE).unwrap_or_default();
    let filter = match text.trim() {
        "" if is_debug => Targets::new().with_default(Level::DEBUG),
        "" => return,
        text => match text.parse() {
            Ok(filter) => filter,
            Err(error) => return terminal::warn(&format!("{VARIABLE} is ignored: {error}; try {VARIABLE}=debug")),
        },
    };
    // Other crates log whole requests and messages, so no filter can turn them on.
    let is_own = filter_fn(|metadata| metadata.target().starts_with("qport"));
    let lines = tracing_subscriber::fmt::layer()
        .with_span_events(FmtSpan::NEW | FmtSpan::CLOSE)
        .with_writer(io::stderr)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(is_own).with(filter).with(lines).init();
}
