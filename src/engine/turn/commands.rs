//! The built-in commands that change a session, such as `/pin` and `/compact`.

use super::parts::Turn;
use crate::error::Input;
use crate::session::context::{WindowPlan, compaction};
use crate::session::{Kind, Message, TurnStatus};
use crate::system::blocking::unblock;
use crate::tools::route::Control;
use crate::{Error, Result};

/// A control command whose arguments have been checked.
pub(super) enum CheckedControl {
    Compact { focus: String },
    Servers,
    Append { message: Box<Message>, answer: String },
}

pub(super) async fn check_control(
    control: Control,
    arguments: &str,
    mut pins: Vec<String>,
    plan: WindowPlan,
) -> Result<CheckedControl> {
    let invalid = |text: String| Err(Error::invalid(Input::Command, text));
    let (message, answer) = match control {
        Control::Compact => return Ok(CheckedControl::Compact { focus: arguments.to_owned() }),
        Control::Mcp => return Ok(CheckedControl::Servers),
        Control::Pin if arguments.is_empty() => {
            return invalid("/pin needs the text to keep, as in `/pin Never push to main`".to_owned());
        }
        Control::Pin if pins.iter().any(|pin| pin == arguments) => {
            return invalid("that is pinned already; see /pins".to_owned());
        }
        Control::Pin => {
            pins.push(arguments.to_owned());
            let number = pins.len();
            unblock(move || compaction::ensure_pins_fit(&pins, plan)).await?;
            (Message::of_text(Kind::Pin, arguments), format!("Pinned as number {number}."))
        }
        Control::Unpin => match arguments.parse::<usize>().ok().and_then(|number| pins.get(number.checked_sub(1)?)) {
            Some(pin) => (Message::of_text(Kind::Unpin, pin), format!("Unpinned: {pin}")),
            None => {
                return invalid(format!("/unpin needs the number of a pin, and there are {}; see /pins", pins.len()));
            }
        },
        Control::Clear if !arguments.is_empty() => {
            return invalid("/clear takes no text; send that as the next prompt".to_owned());
        }
        Control::Clear => {
            let answer =
                format!("The context is empty, except for {} pinned. The transcript keeps everything.", pins.len());
            (Message::of_text(Kind::Clear { pins }, "The context was cleared."), answer)
        }
    };
    Ok(CheckedControl::Append { message: Box::new(message), answer })
}

pub(super) async fn run_control(turn: &mut Turn<'_>, control: CheckedControl) -> Result<TurnStatus> {
    if matches!(control, CheckedControl::Compact { .. }) && !*turn.has_prompted {
        turn.prepare_servers().await;
    }
    let answer = match control {
        CheckedControl::Append { message, answer } => {
            turn.recorder.settings.scoped_instructions.retain(|_, _| !message.opens_context());
            turn.recorder.append(*message)?;
            turn.recorder.store_settings()?;
            answer
        }
        CheckedControl::Servers => match turn.cancel.run_until_cancelled(turn.setup.tools.servers().refresh()).await {
            Some(lines) if lines.is_empty() => "No MCP servers are in effect.".to_owned(),
            Some(lines) => turn.redaction.apply(&lines.join("\n")),
            None => return Ok(TurnStatus::Interrupted),
        },
        CheckedControl::Compact { focus } => match turn.compactor.compact_on_request(&mut turn.recorder, &focus).await?
        {
            Some(report) => {
                format!("Compacted from about {} to {} tokens.", report.tokens_before, report.tokens_after)
            }
            None if turn.cancel.is_cancelled() => return Ok(TurnStatus::Interrupted),
            None => "There is nothing to compact.".to_owned(),
        },
    };
    turn.recorder.answer_locally(answer).map(|()| TurnStatus::Success)
}
