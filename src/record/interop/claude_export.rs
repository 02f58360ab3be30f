//! Hands a session to Claude Code.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::claude_transcript;
use crate::error::Input;
use crate::session::context::Request;
use crate::session::{Session, redact_blocks};
use crate::system::text::Redaction;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// Writes the session's live context, and returns the file's path.
pub(crate) fn export_to_claude(
    session: &Session,
    workspace: &Workspace,
    output: &Path,
    redaction: &Redaction,
) -> Result<PathBuf> {
    let mut messages = Request::portable_messages(session);
    for message in &mut messages {
        redact_blocks(&mut message.content, redaction);
    }
    if messages.is_empty() {
        return Err(Error::invalid(
            Input::File,
            format!("{} has nothing in its context to export; send a prompt first", session.id()),
        ));
    }
    let output = workspace.cwd().join(output);
    // Claude Code appends in place only to a file that is named for its session.
    let id = output.file_stem().and_then(|stem| stem.to_str()?.parse().ok()).unwrap_or_else(uuid::Uuid::new_v4);
    let path = if output.is_dir() { output.join(format!("{id}.jsonl")) } else { output };
    if path.extension().is_none_or(|extension| extension != "jsonl") {
        return Err(Error::invalid(
            Input::File,
            format!("Claude Code would not resume {}; name a folder, or a file that ends in .jsonl", path.display()),
        ));
    }
    let mut file =
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path).map_err(|error| {
            match error.kind() {
                ErrorKind::AlreadyExists => Error::invalid(
                    Input::File,
                    format!("{} exists, and may have been continued; name another file", path.display()),
                ),
                _ => {
                    Error::invalid(Input::File, format!("cannot create {}: {error}; name another file", path.display()))
                }
            }
        })?;
    file.write_all(claude_transcript::render(&messages, id, workspace.cwd()).as_bytes())
        .map_err(Error::io("write", &path))?;
    Ok(path)
}
