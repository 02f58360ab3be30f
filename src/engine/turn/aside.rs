//! The calls that a prompt makes before the model sees it: `@file`, and a template's commands. They pass the gate like any other.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::parts::Turn;
use crate::Result;
use crate::engine::gate::{Admission, Gate};
use crate::session::context::note_block;
use crate::session::{Block, Extra, ToolResult, ToolUse, Topic};
use crate::system::blocking::unblock;
use crate::system::text::mentions;
use crate::tools::{CallError, Outcome, ToolSet};
use crate::workspace::Workspace;

const MAX_ATTACHMENTS: usize = 20;

/// Runs one call of a built-in tool. A refusal is a result that failed.
pub(super) async fn run(turn: &mut Turn<'_>, tool: &str, input: Value) -> Result<ToolResult> {
    let (id, input) =
        (format!("toolu_prompt_{:08x}", rand::random::<u32>()), input.as_object().cloned().unwrap_or_default());
    let call = ToolUse { id, name: tool.to_owned(), input, extra: Extra::new() };
    let mut gate = Gate::aside(&turn.setup, &turn.hooks, &turn.redaction, &turn.cancel, !turn.has_prompt);
    let inspect = |call: &ToolUse| ToolSet::built_in().prepare(call).map(|prepared| (prepared.access(), prepared));
    let (admitted, prepared) = match gate.admit(&mut turn.recorder, &call, inspect).await? {
        Admission::Granted(admitted, prepared) => (admitted, prepared),
        Admission::Refused(refusal) => return Ok(ToolResult::error(call.id, refusal.to_string())),
    };
    let outcome = match prepared.run(turn.context_for(&admitted.call, None)).await {
        Ok(outcome) => outcome,
        Err(CallError::Failed(text)) => Outcome::error(text),
        Err(CallError::Store(error)) => return Err(error),
    };
    gate.complete(&mut turn.recorder, *admitted, outcome, turn.compactor.plan().output_bytes).await
}

/// A file or folder that a text names with `@`.
#[derive(PartialEq)]
struct Mention {
    path: PathBuf,
    is_folder: bool,
    /// The first line and the last, from `#L10-20`.
    lines: Option<(usize, usize)>,
}

impl Mention {
    fn of(name: &str, workspace: &Workspace) -> Option<Self> {
        let lines = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            first.parse().ok().zip(last.trim_start_matches('L').parse().ok())
        };
        let (name, lines) =
            name.rsplit_once("#L").and_then(|(name, range)| Some((name, Some(lines(range)?)))).unwrap_or((name, None));
        let path = workspace.normalise(Path::new(name));
        Some(Self { is_folder: path.metadata().ok()?.is_dir(), path, lines })
    }

    fn call(&self) -> (&'static str, Value) {
        let path = self.path.display().to_string();
        match self.lines {
            _ if self.is_folder => ("Glob", json!({"pattern": "*", "path": path})),
            Some((first, last)) => (
                "Read",
                json!({"file_path": path, "offset": first, "limit": last.saturating_sub(first).saturating_add(1)}),
            ),
            None => ("Read", json!({"file_path": path})),
        }
    }
}

/// What the model is given of the files that `text` names with `@`. It is told of those that could not be read.
pub(super) async fn attachments(turn: &mut Turn<'_>, text: &str) -> Result<Vec<Block>> {
    let mut blocks = Vec::new();
    if !text.contains('@') || turn.setup.config.guards.skips_attachments {
        return Ok(blocks);
    }
    let (text, workspace) = (text.to_owned(), turn.setup.workspace.clone());
    let found = unblock(move || {
        let named = mentions(&text)
            .into_iter()
            .filter_map(|readings| readings.iter().find_map(|name| Mention::of(name, &workspace)));
        named.fold(Vec::new(), |mut found, mention| {
            found.extend(Some(mention).filter(|mention| !found.contains(mention)));
            found
        })
    });
    let found = found.await;
    if found.len() > MAX_ATTACHMENTS {
        turn.recorder
            .warn(format!("the prompt names {} files, and only the first {MAX_ATTACHMENTS} are attached", found.len()));
    }
    for mention in found.iter().take(MAX_ATTACHMENTS) {
        turn.recorder.ensure_stored().await?;
        let (tool, input) = mention.call();
        let ToolResult { content, is_error, .. } = run(turn, tool, input).await?;
        let lead = if is_error { "could not be attached" } else { "is attached" };
        let name = turn.setup.workspace.name_of(&mention.path);
        blocks.push(note_block(Topic::Attachment, &format!("{name} {lead}:\n{}", content.text())));
        blocks.extend(content.blocks().iter().filter(|block| block.is_visual()).cloned());
    }
    Ok(blocks)
}
