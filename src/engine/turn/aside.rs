//! The calls that a prompt makes before the model sees it: `@file`, and a template's commands. They pass the gate like any other.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::engine::call_context::CallContexts;
use crate::engine::gate::{Admission, Gate};
use crate::engine::recorder::Recorder;
use crate::session::context::{WindowPlan, note_block};
use crate::session::{Block, ToolResult, ToolUse, Topic};
use crate::system::blocking::unblock;
use crate::system::text::mentions;
use crate::tools::{CallError, ToolSet};
use crate::workspace::Workspace;
use crate::{Result, WarningKind};

const MAX_ATTACHMENTS: usize = 20;

/// Runs the calls of one prompt or skill.
pub(super) struct Aside<'t, 'a> {
    pub gate: Gate,
    pub contexts: &'t CallContexts,
    pub recorder: &'t mut Recorder<'a>,
    pub plan: WindowPlan,
    /// Whether the settings turn `@file` off.
    pub skips_attachments: bool,
}

impl Aside<'_, '_> {
    /// Runs one call of a built-in tool. A refusal is a result that failed.
    pub(super) async fn run(&mut self, tool: &str, input: Value) -> Result<ToolResult> {
        let id = format!("toolu_prompt_{:08x}", rand::random::<u32>());
        let call = ToolUse::new(id, tool, input.as_object().cloned().unwrap_or_default());
        let inspect = |call: &ToolUse| ToolSet::built_in().prepare(call).map(|prepared| (prepared.access(), prepared));
        let (admitted, prepared) = match self.gate.admit(self.recorder, &call, inspect).await? {
            Admission::Granted(admitted, prepared) => (admitted, prepared),
            Admission::Refused(refusal) => return Ok(ToolResult::error(call.id, refusal.to_string())),
        };
        let context = self.contexts.of(&admitted.call, self.recorder, self.plan, None);
        let outcome = prepared.run(context).await.or_else(CallError::into_outcome)?;
        self.gate.complete(self.recorder, *admitted, outcome, self.plan.output_bytes).await
    }

    /// What the model is given of the files that `text` names with `@`. It is told of those that could not be read.
    pub(super) async fn attachments(&mut self, text: &str) -> Result<Vec<Block>> {
        let mut blocks = Vec::new();
        if !text.contains('@') || self.skips_attachments {
            return Ok(blocks);
        }
        let text = text.to_owned();
        let workspace = self.contexts.workspace.clone();
        let found = unblock(move || Mention::all_in(&text, &workspace)).await;
        if found.len() > MAX_ATTACHMENTS {
            let count = found.len();
            self.recorder.warn(
                WarningKind::Prompt,
                format!("the prompt names {count} files, and only the first {MAX_ATTACHMENTS} are attached"),
            );
        }
        for mention in found.iter().take(MAX_ATTACHMENTS) {
            self.recorder.ensure_stored().await?;
            let (tool, input) = mention.call();
            let ToolResult { content, is_error, .. } = self.run(tool, input).await?;
            let lead = if is_error { "could not be attached" } else { "is attached" };
            let name = self.contexts.workspace.name_of(&mention.path);
            blocks.push(note_block(Topic::Attachment, &format!("{name} {lead}:\n{}", content.text())));
            blocks.extend(content.blocks().iter().filter(|block| block.is_visual()).cloned());
        }
        Ok(blocks)
    }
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
    /// The files and folders that `text` names and that exist, each once.
    fn all_in(text: &str, workspace: &Workspace) -> Vec<Self> {
        let mut found = Vec::new();
        for readings in mentions(text) {
            let mention = readings.iter().find_map(|name| Self::of(name, workspace));
            found.extend(mention.filter(|mention| !found.contains(mention)));
        }
        found
    }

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
