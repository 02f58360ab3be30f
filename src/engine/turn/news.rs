//! What has happened since the last request of a turn. It is appended, so that the next request extends the last.

use super::parts::Turn;
use super::storing::dequeue;
use crate::Result;
use crate::engine::briefing::mode_note;
use crate::session::context::note_block;
use crate::session::{Kind, Message, Topic};

pub(super) fn has_queued(turn: &Turn<'_>) -> bool {
    !turn.recorder.session().head.metadata.queued.is_empty()
}

/// Takes in the messages, the model and the mode that the host has sent or set.
pub(super) async fn follow_host(turn: &mut Turn<'_>) -> Result<()> {
    if turn.reason_to_stop().is_some() {
        return Ok(());
    }
    turn.follow_chosen_model()?;
    let count = turn.recorder.session().head.metadata.queued.len();
    dequeue(turn, count).await?.into_iter().for_each(|event| turn.recorder.emit(event));
    let is_planning = turn.setup.permissions.is_planning();
    if let Some(knowledge) =
        turn.recorder.settings.model_knowledge.as_mut().filter(|told| told.is_planning != is_planning)
    {
        knowledge.is_planning = is_planning;
        turn.recorder.append(Message::new(Kind::Note, vec![note_block(Topic::Mode, mode_note(is_planning))]))?;
    }
    turn.recorder.store_settings()
}

/// Tells the model of the background jobs that have ended.
pub(super) fn report_jobs(turn: &mut Turn<'_>) -> Result<()> {
    let news = turn.setup.shell.take_job_news(&mut turn.recorder.settings.jobs);
    if !news.is_empty() {
        turn.recorder.append(Message::new(Kind::Note, vec![note_block(Topic::Job, &news.join("\n"))]))?;
    }
    turn.recorder.store_settings()
}
