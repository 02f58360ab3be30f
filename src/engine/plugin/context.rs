//! What the plugin puts into Claude's context when a session starts anew, is compacted or has been rewound.

use super::hook::Hook;
use super::reply::Specific;
use crate::Result;
use crate::record::history::take_rewound_files;
use crate::record::recording::{needs_fold, pin_in};
use crate::record::store::Scope;
use crate::session::context::compaction::what_lasts;
use crate::session::context::{note_block, reminder};
use crate::session::{Block, Compaction, CompactionMethod, Kind, SessionId, Topic};
use crate::workspace::Drift;

impl Hook<'_> {
    /// Puts the user's words, decisions and pins back after Claude Code's compaction.
    pub(super) fn remind(&mut self) -> Result<()> {
        let session = self.project.recording(&self.journal, &self.project.config.thorough_redaction()).preview()?;
        let last =
            session.live().rfind(|(_, message)| message.opens_context() || message.is_prompt() || message.is_reply());
        let is_own =
            |kind: &Kind| matches!(kind, Kind::Compaction(made) if made.method != CompactionMethod::ClaudeCode);
        // qport's own compaction has them all.
        if !last.is_some_and(|(_, message)| is_own(&message.kind)) {
            self.tell_claude(reminder(&what_lasts(&session)));
        }
        Ok(())
    }

    /// What others have changed in the workspace since the session last saw it.
    pub(super) fn drift(&self) -> Option<String> {
        // After a kill, the session's own last changes are still in the journal.
        if needs_fold(&self.journal) {
            self.project.fold(&self.journal).ok()?;
        }
        let (session, _) = self.project.store.read(&self.journal.session_id(), Scope::Live).ok()?;
        let workspace = self.work_tree();
        let drift = Drift::find(&workspace, &session.head.workspace_context, workspace.checkout().as_ref())?;
        Some(Block::joined_text(&[note_block(Topic::Drift, &self.redaction.apply(&drift.for_model()))]))
    }

    /// Claude Code's conversation still has the calls whose changes `rewind-session` has taken back.
    pub(super) fn tell_of_rewind(&mut self) {
        let changed_files = take_rewound_files(&self.project.store, &self.journal.session_id());
        if !changed_files.is_empty() {
            let files = Drift { changed_files, ..Drift::default() };
            let text = format!("The user has rewound these files, so your changes to them may be gone:\n{files}");
            let additional_context = Block::joined_text(&[note_block(Topic::Drift, &self.redaction.apply(&text))]);
            self.reply.hook_specific_output = Some(Specific::UserPromptSubmit { additional_context });
        }
    }

    /// What to tell the user if `prompt` is a pin or an unpin that does nothing.
    pub(super) fn idle_pin(&self, prompt: &str) -> Option<String> {
        let (kind, text) = pin_in(prompt)?;
        let pins = || Some(self.project.recording(&self.journal, &self.redaction).preview().ok()?.pins());
        match kind {
            Kind::Pin => {
                text.is_empty().then(|| "qport: nothing is pinned; type the rule after the command.".to_owned())
            }
            _ => pins().filter(|pins| !pins.contains(&self.redaction.apply(text))).map(|pins| match pins.is_empty() {
                true => "qport: there is no pin to withdraw.".to_owned(),
                false => format!("qport: no pin has that text. The pins are:\n{}", pins.join("\n")),
            }),
        }
    }

    /// Pins outlast `/clear`, as they do in qport's own sessions.
    pub(super) fn pins_of(&self, before: &SessionId) -> Option<String> {
        let (session, _) = self.project.store.read(before, Scope::Live).ok()?;
        reminder(&Compaction { pins: session.pins(), ..Compaction::default() })
    }
}
