//! The built-in commands that qport answers itself.

use super::turn::Turn;
use crate::context::{chart, compaction};
use crate::hooks::Hook;
use crate::route::{Catalogue, Control, Report, reports};
use crate::session::{Kind, Message, Metadata, TurnStatus};
use crate::{Error, Result};

const MAX_OUTPUT_BYTES: usize = 1 << 20;
const STATUS_LINES: usize = 500;

/// A control command whose arguments have been checked.
pub(super) enum Prepared {
    Compact { focus: String },
    Servers,
    Append { message: Box<Message>, answer: String },
}

impl Turn<'_> {
    pub(super) fn report(&self, report: Report, catalogue: &Catalogue) -> String {
        let (workspace, session) = (&self.engine.workspace, self.session());
        let text = match report {
            Report::Overview => reports::overview(workspace),
            Report::Status => reports::status(workspace, &workspace.status(), STATUS_LINES),
            Report::Diff => reports::diff(workspace, &self.policy()),
            Report::Log => reports::log(workspace),
            Report::Cost => cost(&session.head.metadata),
            Report::Context => chart::chart(session, self.budget()),
            Report::Pins => pin_list(&session.pins()),
            Report::Hooks => hook_list(&self.engine.config.hooks),
            Report::Help => {
                let lines = catalogue.commands().map(|entry| format!("/{:<11} {}", entry.name, entry.description));
                lines.collect::<Vec<_>>().join("\n")
            }
        };
        self.redaction.excerpt(&text, |text| crate::text::cap(text, MAX_OUTPUT_BYTES))
    }

    pub(super) fn prepare_control(&self, control: Control, arguments: &str) -> Result<Prepared> {
        let mut pins = self.session().pins();
        let invalid = |text: String| Err(Error::Invalid(text));
        let (message, answer) = match control {
            Control::Compact => return Ok(Prepared::Compact { focus: arguments.to_owned() }),
            Control::Mcp => return Ok(Prepared::Servers),
            Control::Pin if arguments.is_empty() => {
                return invalid("/pin needs the text to keep, as in `/pin Never push to main`".to_owned());
            }
            Control::Pin if pins.iter().any(|pin| pin == arguments) => {
                return invalid("that is pinned already; see /pins".to_owned());
            }
            Control::Pin => {
                pins.push(arguments.to_owned());
                compaction::ensure_pins_fit(&pins, self.budget())?;
                (Message::of_text(Kind::Pin, arguments), format!("Pinned as number {}.", pins.len()))
            }
            Control::Unpin => match arguments.parse::<usize>().ok().and_then(|number| pins.get(number.checked_sub(1)?))
            {
                Some(pin) => (Message::of_text(Kind::Unpin, pin), format!("Unpinned: {pin}")),
                None => {
                    return invalid(format!(
                        "/unpin needs the number of a pin, and there are {}; see /pins",
                        pins.len()
                    ));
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
        Ok(Prepared::Append { message: Box::new(message), answer })
    }

    pub(super) async fn control(&mut self, prepared: Prepared) -> Result<TurnStatus> {
        let answer = match prepared {
            Prepared::Append { message, answer } => {
                self.engine.writer.append(*message)?;
                answer
            }
            Prepared::Servers => match self.cancel.run_until_cancelled(self.engine.tools.servers().refresh()).await {
                Some(lines) if lines.is_empty() => "No MCP servers are in effect.".to_owned(),
                Some(lines) => self.redaction.apply(&lines.join("\n")),
                None => return Ok(TurnStatus::Interrupted),
            },
            Prepared::Compact { focus } => match self.compact_on_request(&focus).await? {
                Some(report) => {
                    format!("Compacted from about {} to {} tokens.", report.tokens_before, report.tokens_after)
                }
                None if self.cancel.is_cancelled() => return Ok(TurnStatus::Interrupted),
                None => "There is nothing to compact.".to_owned(),
            },
        };
        self.answer_locally(answer).map(|()| TurnStatus::Success)
    }
}

fn cost(Metadata { usage, total_cost_usd, turn_count, .. }: &Metadata) -> String {
    let rows = [
        ("Turns", turn_count.to_string()),
        ("Input tokens", usage.input_tokens.to_string()),
        ("Output tokens", usage.output_tokens.to_string()),
        ("Cache writes", usage.cache_creation_input_tokens.to_string()),
        ("Cache reads", usage.cache_read_input_tokens.to_string()),
        ("Cost", total_cost_usd.to_string()),
    ];
    rows.map(|(label, value)| format!("{label:<14}{value:>12}")).join("\n")
}

fn pin_list(pins: &[String]) -> String {
    let lines: Vec<_> = (1..).zip(pins).map(|(number, pin)| format!("{number}. {pin}")).collect();
    if lines.is_empty() { "No pins. Add one with /pin TEXT.".to_owned() } else { lines.join("\n") }
}

fn hook_list(hooks: &[Hook]) -> String {
    let line = |Hook { event, matcher, command, source, .. }: &Hook| {
        format!("{event} {}: {command} ({source})", if matcher.text.is_empty() { "*" } else { &matcher.text })
    };
    if hooks.is_empty() {
        "No hooks are in effect.".to_owned()
    } else {
        hooks.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
