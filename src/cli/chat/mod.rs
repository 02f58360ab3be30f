//! The interactive chat, built on the library's public API.

mod command;
mod completion;
mod conversation;
mod dialog;
mod draft;
mod footer;
mod history;
mod outputs;
mod pasted_images;
mod plain;
mod sessions;
mod steering;
mod ui;
mod watch;
mod welcome;

use qport::SessionId;

use self::conversation::Conversation;
use super::failure::{Failure, Outcome};
use super::input;
use super::settings::{Global, OutputFormat, TurnFlags};
use super::{runtime, terminal, turn};

/// Chats in `session`, or in a new one.
pub(super) fn run(
    session: Option<SessionId>,
    first_prompt: Option<String>,
    flags: &TurnFlags,
    global: &Global,
) -> Outcome {
    if flags.format(global) != OutputFormat::Text {
        return Err(Failure::usage("chat is for people; for JSON, use `qport send`"));
    }
    let mut config = flags.configure(global.config_for_chat())?;
    config.reports_details = terminal::is_interactive();
    let images = input::with_images(String::new(), flags, &config)?.images;
    let engine = turn::engine_for(config.clone(), flags.setup.session_for(session, &config)?.as_ref())?;
    if terminal::is_interactive() {
        runtime::block_on(async { Conversation::open(engine, config, images)?.run(first_prompt).await })?
    } else {
        runtime::block_on(plain::converse(engine, images, &config, (flags, global)))?
    }
}
