//! The built-in commands that qport answers itself.

use super::parts::Turn;
use crate::policy::hooks::Hook;
use crate::session::context::{chart, compaction};
use crate::session::{Kind, Message, Metadata, Note, Topic, TurnStatus};
use crate::system::blocking::unblock;
use crate::system::text::cap;
use crate::tools::route::{Action, Catalogue, Control, Entry, Report, Template, reports};
use crate::{Error, Result};

const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// The most of a report that goes along with a prompt.
const MAX_NOTE_BYTES: usize = 6000;
const STATUS_LINES: usize = 500;

/// A control command whose arguments have been checked.
pub(super) enum CheckedControl {
    Compact { focus: String },
    Servers,
    Append { message: Box<Message>, answer: String },
}

async fn report_text(turn: &mut Turn<'_>, report: Report, catalogue: &Catalogue) -> String {
    let workspace = turn.setup.workspace.clone();
    let text = match report {
        Report::Overview => unblock(move || reports::overview(&workspace)).await,
        Report::Status => unblock(move || reports::status(&workspace, &workspace.status(), STATUS_LINES)).await,
        Report::Diff => {
            let policy = turn.setup.permissions.policy();
            unblock(move || reports::diff(&workspace, &policy)).await
        }
        Report::Log => unblock(move || reports::log(&workspace)).await,
        Report::Cost => cost(&turn.recorder.session().head.metadata),
        Report::Context => {
            let (session, plan) = (turn.recorder.session().clone(), turn.compactor.plan());
            unblock(move || chart::chart(&session, plan)).await
        }
        Report::Pins => pin_list(&turn.recorder.session().pins()),
        Report::Hooks => hook_list(&turn.setup.config.hooks),
        Report::Help => help(catalogue.commands()),
    };
    let redaction = turn.redaction.clone();
    unblock(move || redaction.excerpt(&text, |text| cap(text, MAX_OUTPUT_BYTES))).await
}

pub(super) async fn answer_with_report(
    turn: &mut Turn<'_>,
    report: Report,
    catalogue: &Catalogue,
) -> Result<TurnStatus> {
    match turn.cancel.clone().run_until_cancelled(report_text(turn, report, catalogue)).await {
        Some(text) => turn.recorder.answer_locally(text).map(|()| TurnStatus::Success),
        None => Ok(TurnStatus::Interrupted),
    }
}

/// The notes for the entries that a prompt was routed to. Reports only read, so they are run. The others are only named.
pub(super) async fn routing_notes(turn: &mut Turn<'_>, routed: &[Entry], catalogue: &Catalogue) -> Vec<Note> {
    let (mut notes, mut hints) = (Vec::new(), Vec::new());
    let limit = (turn.compactor.plan().output_bytes / 4).min(MAX_NOTE_BYTES);
    for Entry { name, description, action, .. } in routed {
        match action {
            // The model must not learn of the commands that are for the user alone.
            Action::Report(Report::Help) => {
                let output = turn.redaction.apply(&help(catalogue.commands().filter(|entry| !entry.is_manual)));
                notes.push(Note { topic: Topic::Report, text: format!("Output of /{name}:\n{}", cap(&output, limit)) });
            }
            Action::Report(report) => {
                let output = cap(&report_text(turn, *report, catalogue).await, limit);
                notes.push(Note { topic: Topic::Report, text: format!("Output of /{name}:\n{output}") });
            }
            Action::Template(Template { path: Some(path), .. }) => {
                hints.push(format!("- {description} (instructions in {})", turn.setup.workspace.name_of(path)));
            }
            Action::Template(_) | Action::Control(_) => {
                hints.push(format!("- The user's command /{name}: {description}"))
            }
            Action::Tool => hints.push(format!("- The {name} tool")),
        }
    }
    if !hints.is_empty() {
        let text = turn.redaction.apply(&format!("Going by the prompt's words, these may help:\n{}", hints.join("\n")));
        notes.push(Note { topic: Topic::Hints, text });
    }
    notes
}

pub(super) async fn check_control(turn: &mut Turn<'_>, control: Control, arguments: &str) -> Result<CheckedControl> {
    let mut pins = turn.recorder.session().pins();
    let invalid = |text: String| Err(Error::Invalid(text));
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
            let (number, plan) = (pins.len(), turn.compactor.plan());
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

fn help<'e>(commands: impl Iterator<Item = &'e Entry>) -> String {
    commands.map(|entry| format!("/{:<11} {}", entry.name, entry.description)).collect::<Vec<_>>().join("\n")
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
    let line = |hook @ Hook { event, matcher, source, .. }: &Hook| {
        let condition = hook.condition.as_ref().map(|rule| format!(" if {rule}")).unwrap_or_default();
        let matcher = if matcher.text.is_empty() { "*" } else { &matcher.text };
        let state = if hook.is_trusted { "" } else { "; not trusted, so it does not run" };
        format!("{event} {matcher}{condition}: {} ({source}{state})", hook.command())
    };
    if hooks.is_empty() {
        "No hooks are in effect.".to_owned()
    } else {
        hooks.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
