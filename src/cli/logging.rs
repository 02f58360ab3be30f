//! Prints the library's trace to standard error, for `--debug` and `QPORT_LOG`.

use std::io;

use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use super::terminal;

const VARIABLE: &str = "QPORT_LOG";

/// Starts the log if it is asked for.
pub(super) fn start(is_debug: bool) {
    let text = if is_debug { "debug".to_owned() } else { std::env::var(VARIABLE).unwrap_or_default() };
    let text = text.to_lowercase().replace(' ', "");
    let text = text.trim_matches(',');
    if ["", "off", "error", "warn", "info"].contains(&text) {
        return;
    }
    let Some(filter) = text.parse().ok().filter(shows_anything) else {
        return terminal::warn(&format!(
            "{VARIABLE} shows nothing; write `debug`, or a filter such as `qport::record=debug`"
        ));
    };
    // Other crates log whole requests and messages, so no filter can turn them on.
    let is_own = filter_fn(|metadata| metadata.target().starts_with("qport"));
    let lines = tracing_subscriber::fmt::layer()
        .with_span_events(FmtSpan::NEW | FmtSpan::CLOSE)
        .with_writer(io::stderr)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(is_own).with(filter).with(lines).init();
}

/// All that qport logs is at the level `debug`.
fn shows_anything(filter: &Targets) -> bool {
    filter.would_enable("qport", &Level::DEBUG)
        || filter.iter().any(|(target, level)| target.starts_with("qport") && level >= Level::DEBUG)
}
