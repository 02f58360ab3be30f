//! What has happened since the last request of a turn. It is appended, so that the next request extends the last.

use super::parts::Turn;
use super::storing::dequeue;
use crate::Result;
use crate::engine::recorder::Recorder;
use crate::engine::shell::Shell;
use crate::session::Topic;

/// Takes in the messages and the model that the host has sent or set.
pub(super) async fn follow_host(turn: &mut Turn<'_>) -> Result<()> {
    if turn.reason_to_stop().is_some() {
        return Ok(());
    }
    turn.model.follow_host(&mut turn.compactor, &mut turn.recorder)?;
    let count = turn.recorder.session().head.metadata.queued.len();
    for event in dequeue(turn, count).await? {
        turn.recorder.emit(event);
    }
    turn.recorder.store_settings()
}

/// Tells the model what it may do, if that has changed or a compaction has taken the last note away.
pub(super) fn report_mode(turn: &mut Turn<'_>) -> Result<()> {
    let knowledge = turn.recorder.settings.model_knowledge.as_mut();
    if let Some(note) = knowledge.and_then(|knowledge| turn.briefing.mode_note(&mut knowledge.mode)) {
        turn.recorder.append_note(note.topic, &note.text)?;
    }
    turn.recorder.store_settings()
}

/// Tells the model of the background jobs that have ended.
pub(super) fn report_jobs(shell: &Shell, recorder: &mut Recorder<'_>) -> Result<()> {
    let news = shell.take_job_news(&mut recorder.settings.jobs);
    if !news.is_empty() {
        recorder.append_note(Topic::Job, &news.join("\n"))?;
    }
    recorder.store_settings()
}
