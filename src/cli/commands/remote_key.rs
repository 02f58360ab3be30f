//! `qport remote-key`

use crate::cli::failure::Outcome;
use crate::cli::settings::Global;
use crate::cli::terminal;

pub(super) fn run(global: &Global) -> Outcome {
    let key = qport::remote::new_key()?;
    terminal::hint(
        "set QPORT_REMOTE_KEY to it on each machine, and keep a copy: without it nobody can read the remote",
    );
    global.report(&serde_json::json!({"key": key}), &key)
}
