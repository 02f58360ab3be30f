//! Finds turns in a whole transcript.

use crate::session::{Kind, Message, Session, Settings, Topic, context};
use crate::system::text::one_line;
use crate::{Error, Result};

/// The number of the message that opens `turn`.
pub(super) fn start_of_turn(session: &Session, turn: usize) -> Result<usize> {
    session.turns().find(|(number, _)| *number == turn).map(|(_, message)| message).ok_or_else(|| {
        let count = session.head.metadata.turn_count;
        Error::NoSuchTurn { turn, count }
    })
}

/// The number of the last message of `turn`, without the commands that followed it.
pub(super) fn end_of_turn(session: &Session, turn: usize) -> Result<usize> {
    if turn == 0 {
        return Ok(0);
    }
    let start = start_of_turn(session, turn)?;
    let is_part = |message: &&Message| !matches!(message.kind, Kind::Prompt(_) | Kind::Command | Kind::Rewind { .. });
    Ok(start + session.messages[start..].iter().take_while(is_part).count())
}

/// The settings for going on from message `kept`, without what was said after it.
pub(super) fn settings_after(session: &Session, kept: usize) -> Settings {
    let told_news = |message: &Message| {
        let is_news = |topic| matches!(topic, Topic::Instructions | Topic::Mode | Topic::Date);
        message.preamble.is_some()
            || context::is_note_on(Topic::Mode, message)
            || matches!(&message.kind, Kind::Prompt(prompt) if prompt.notes.iter().any(|note| is_news(note.topic)))
    };
    let mut settings = session.head.metadata.settings.clone();
    settings.scoped_instructions.retain(|_, _| kept == session.messages.len());
    let mut model_knowledge =
        settings.model_knowledge.clone().filter(|_| !session.messages[kept..].iter().any(told_news));
    // The `cd` may be among what is dropped, so the model is told again where it is.
    if kept < session.messages.len() && settings.shell_folder.is_some() {
        model_knowledge = None;
    }
    Settings { native_session: None, model_knowledge, ..settings }
}

/// The start of a turn's prompt, on one line.
pub(super) fn prompt_of(session: &Session, turn: usize) -> String {
    let prompt = start_of_turn(session, turn).map(|message| session.messages[message - 1].typed());
    one_line(&prompt.unwrap_or_default(), 200)
}
