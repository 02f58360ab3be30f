//! Writes a session's files for Claude Code, so that `claude --resume` continues it here.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::horizon::Stage;
use super::known::numbers_in;
use super::target::Target;
use crate::error::Input;
use crate::record::interop::claude_transcript::places::{
    MAX_SLUG_LEN, outputs_folder, saved_output, slug, transcripts_of,
};
use crate::record::interop::claude_transcript::{Thread, line_id, read_transcript, render_lines};
use crate::record::store::{Mark, Progress, Scope, Store};
use crate::session::context::{Request, RequestMessage};
use crate::session::{Block, ClaudeId, Content, Message, Session, SessionId};
use crate::system::disk;
use crate::system::text::Redaction;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// A session as Claude Code has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ResumableSession {
    /// The session in the store.
    pub session_id: SessionId,
    /// Claude Code's ID for it.
    pub claude_session_id: String,
    /// Its transcript for this folder.
    pub transcript: PathBuf,
    /// False if that was up to date.
    pub was_written: bool,
    /// What to pass to `claude --resume`.
    pub resume: String,
}

/// Nothing is overwritten. What a transcript has beyond the record is taken in first, and what it lacks is appended.
pub(crate) fn restore(
    workspace: &Workspace,
    store: &Store,
    id: &SessionId,
    redaction: &Redaction,
) -> Result<ResumableSession> {
    let claude_id = ClaudeId::of(&store.read(id, Scope::Live)?.0.head).ok_or_else(|| {
        Error::invalid(
            Input::SessionId,
            format!("Claude Code cannot take the ID {id}; fork the session, and load the fork"),
        )
    })?;
    let claude_dir = workspace.env.claude_dir();
    let claude_dir =
        claude_dir.ok_or_else(|| Error::invalid(Input::Folder, "there is no home folder; set CLAUDE_CONFIG_DIR"))?;
    let projects = workspace.resolve(&claude_dir).join("projects");
    let folder = slug(workspace.cwd());
    let path = projects.join(&folder).join(format!("{claude_id}.jsonl"));
    let journal = store.journal(claude_id.clone());

    let mut target = Target::open(store, id, claude_id.to_string(), redaction)?;
    // After a fork on the remote, the files here hold the fork's course. They are set aside below.
    if journal.session_id() == *id {
        let elsewhere = transcripts_of(&projects, claude_id.as_str()).filter(|other| *other != path);
        for path in elsewhere.chain([path.clone()]) {
            target.merge(&mut read_transcript(&path, Thread::Main), &path, &[], Stage::Over);
        }
        target.end_turn_if_answered();
        target.store()?;
        target.writer.sync()?;
    }
    let was_written = journal.session_id() != *id || !is_up_to_date(&target.session, &path);
    if was_written {
        if let Some(Progress { source, .. }) = journal.mark(Mark::Progress)
            && source.transcript == path
            && source.process.is_alive()
            && path.exists()
        {
            return Err(Error::Busy {
                id: id.clone(),
                holder: format!("Claude Code, process {}", source.process.number),
            });
        }
        if journal.session_id() != *id && disk::exists(&path) {
            let aside = path.with_extension(format!("jsonl.{}", journal.session_id()));
            std::fs::rename(&path, aside).map_err(Error::io("set aside", &path))?;
        }
        append(&path, &transcript(&target.session, store, &claude_id, &path, workspace.cwd())?)?;
        journal.lead_to(id)?;
    }
    // Claude Code adds a hash of its own to a long folder name, so it would not find the file by the ID.
    let resume = if folder.len() < MAX_SLUG_LEN { claude_id.to_string() } else { path.display().to_string() };
    Ok(ResumableSession {
        session_id: id.clone(),
        claude_session_id: claude_id.to_string(),
        transcript: path,
        was_written,
        resume,
    })
}

/// Whether the file's conversation ends where the session's does.
fn is_up_to_date(session: &Session, path: &Path) -> bool {
    let is_spoken = |message: &Message| message.is_prompt() || message.is_reply();
    let messages = read_transcript(path, Thread::Main).draft.messages;
    let in_file = messages.iter().rposition(is_spoken).and_then(|last| numbers_in(session, &messages)[last]);
    let in_session = session.back_from(session.messages.len()).find(|(_, message)| is_spoken(message));
    in_file.is_some() && in_file == in_session.map(|(number, _)| number)
}

/// The session's context as a new chain of lines. It also writes the long outputs that these name.
fn transcript(session: &Session, store: &Store, claude_id: &ClaudeId, path: &Path, cwd: &Path) -> Result<String> {
    let mut messages = Request::numbered_portable_messages(session);
    if messages.is_empty() {
        let message = format!("{} has nothing in its context to continue; send a prompt first", session.id());
        return Err(Error::invalid(Input::SessionId, message));
    }
    for (_, message) in &mut messages {
        restore_outputs(message, session, store, &outputs_folder(path))?;
    }
    let lines: Vec<_> =
        messages.iter().map(|(number, line)| (line_id(*number, &session.messages[number - 1]), line)).collect();
    let leaf = json!({"type": "last-prompt", "leafUuid": lines.last().map(|(id, _)| id), "sessionId": claude_id});
    let title = json!({"type": "ai-title", "aiTitle": session.head.title, "sessionId": claude_id});
    Ok(format!("{}{title}\n{leaf}\n", render_lines(lines.into_iter(), claude_id.as_str(), cwd)))
}

/// Writes the logs of a message's results into `folder`, and has the results name them there.
fn restore_outputs(message: &mut RequestMessage, session: &Session, store: &Store, folder: &Path) -> Result<()> {
    for block in &mut message.content {
        let Block::ToolResult(result) = block else { continue };
        let Content::Text(text) = &mut result.content else { continue };
        let Some(old) = saved_output(text).map(str::to_owned) else { continue };
        let has_result = |stored: &&Message| stored.results().any(|own| own.tool_use_id == result.tool_use_id);
        let log = session.messages.iter().rfind(has_result).and_then(|stored| store.log_of(session.id(), stored));
        if let Some(((_, log), name)) = log.zip(Path::new(&old).file_name()) {
            let path = folder.join(name);
            if !disk::exists(&path) {
                append(&path, &log)?;
            }
            *text = text.replace(&old, &path.display().to_string());
        }
    }
    Ok(())
}

fn append(path: &Path, text: &str) -> Result<()> {
    let write = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        // The file may have been cut in the middle of a line.
        let gap = if file.metadata()?.len() > 0 { "\n" } else { "" };
        file.write_all([gap, text].concat().as_bytes())
    };
    write().map_err(Error::io("write", path))
}
