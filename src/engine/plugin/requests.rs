//! What the plugin's mod asks for: a compaction in place of Claude Code's, and a rewind beside Claude Code's.

use std::time::Duration;

use super::hook::Hook;
use super::input::RewindStep;
use crate::error::Input;
use crate::record::history::{Rewind, RewindTarget, ensure_applied, plan_rewind};
use crate::record::interop::claude_transcript::{line_id, with_line_id};
use crate::record::recording::{number_of_line, rest};
use crate::record::store::{Scope, Writer};
use crate::session::context::compaction::without_model;
use crate::session::context::{WindowPlan, compaction_blocks};
use crate::session::models::table::ASSUMED_LIMITS;
use crate::session::{Block, Compaction, Kind, Limits, Message};
use crate::{Error, Result};

const PAUSE: Duration = Duration::from_millis(50);
/// Claude Code's own system prompt and tools come on top, and it compacts well before its window is full.
const WINDOW_PERCENT: u64 = 50;

impl Hook<'_> {
    /// The session with all that has happened so far. It waits for the transcript, and for a push that is under way.
    fn settled_writer(&self) -> Result<Writer> {
        rest(&self.journal, self.at)?;
        loop {
            let id = self.journal.session_id();
            match self
                .project
                .fold(&self.journal)
                .and_then(|()| self.project.store.open_writer(&id, false, Scope::Whole))
            {
                Err(Error::Busy { .. }) if !self.cancel.is_cancelled() => std::thread::sleep(PAUSE),
                opened => return opened,
            }
        }
    }

    /// Without an answer, Claude Code compacts by itself.
    pub(super) fn compact(&mut self, is_in_turn: bool, window: Option<u64>) -> Result<()> {
        let config = &self.project.config;
        if !config.replace_compaction {
            return Ok(());
        }
        let mut writer = self.settled_writer()?;
        let window = window.unwrap_or(ASSUMED_LIMITS.window).min(ASSUMED_LIMITS.window) / 100 * WINDOW_PERCENT;
        let plan =
            WindowPlan::new(Limits { window: config.context_window.unwrap_or(window).min(window), ..ASSUMED_LIMITS });
        let compaction = without_model(writer.session(), plan, is_in_turn)?;
        let text = Block::joined_text(&compaction_blocks(&compaction));
        let message = Message::of_text(Kind::Compaction(Box::new(compaction)), Compaction::NOTICE);
        let id = line_id(writer.session().messages.len() + 1, &message);
        writer.append(message)?;
        writer.sync()?;
        self.reply.compacted = Some(with_line_id(&text, id));
        Ok(())
    }

    pub(super) fn rewind(&mut self, line: &str, step: RewindStep) -> Result<()> {
        let writer = self.settled_writer()?;
        let session = writer.session();
        let number = number_of_line(session, line)
            .ok_or_else(|| Error::invalid(Input::Rewind, "the point of this rewind is not in the record"))?;
        // The line may be a command of the user's, which opens no turn.
        let Some((turn, _)) = session.turns().find(|(_, prompt)| *prompt >= number) else { return Ok(()) };
        let files = step != RewindStep::Conversation;
        let workspace = self.work_tree();
        if files {
            ensure_applied(&workspace, &self.project.store, session.id())?;
        }
        let request = Rewind { target: RewindTarget::BeforeTurn(turn), files, conversation: true, uncertain: false };
        let plan = plan_rewind(&workspace, &self.project.store, writer, request)?;
        if step == RewindStep::Plan {
            self.reply.rewind = Some(plan);
            return Ok(());
        }
        // Unlike a hook's failure, this one is the answer to what the user has just asked for.
        if let Err(error) = plan.apply() {
            self.reply.system_message = Some(format!("qport's part of the rewind has failed: {error}"));
        }
        self.request_sync();
        Ok(())
    }
}
