//! The built-in commands that only read, such as `/diff` and `/cost`.

use crate::engine::permissions::Permissions;
use crate::policy::hooks::Hook;
use crate::record::store::SharedWriter;
use crate::session::context::{WindowPlan, chart};
use crate::session::{Metadata, Note, Topic};
use crate::system::blocking::unblock;
use crate::system::text::{Redaction, cap};
use crate::tools::route::{Action, Catalogue, Entry, Report, Template, reports};
use crate::workspace::Workspace;

const MAX_OUTPUT_BYTES: usize = 1 << 20;
/// The most of a report that goes along with a prompt.
const MAX_NOTE_BYTES: usize = 6000;
const STATUS_LINES: usize = 500;

/// What reports are made from.
pub(super) struct Reporter<'t> {
    pub workspace: &'t Workspace,
    pub permissions: &'t Permissions,
    pub hooks: &'t [Hook],
    pub writer: &'t SharedWriter,
    pub catalogue: &'t Catalogue,
    pub redaction: &'t Redaction,
    pub plan: WindowPlan,
}

impl Reporter<'_> {
    /// A report without its secrets.
    pub(super) async fn text(&self, report: Report) -> String {
        let workspace = self.workspace.clone();
        let text = match report {
            Report::Overview => unblock(move || reports::overview(&workspace)).await,
            Report::Status => unblock(move || reports::status(&workspace, &workspace.status(), STATUS_LINES)).await,
            Report::Diff => {
                let policy = self.permissions.policy();
                unblock(move || reports::diff(&workspace, &policy)).await
            }
            Report::Log => unblock(move || reports::log(&workspace)).await,
            Report::Cost => cost(&self.writer.session().head.metadata),
            Report::Context => {
                let session = self.writer.session().clone();
                let plan = self.plan;
                unblock(move || chart::chart(&session, plan)).await
            }
            Report::Pins => pin_list(&self.writer.session().pins()),
            Report::Hooks => hook_list(self.hooks),
            Report::Help => help(self.catalogue.commands()),
        };
        let redaction = self.redaction.clone();
        unblock(move || redaction.excerpt(&text, |text| cap(text, MAX_OUTPUT_BYTES))).await
    }

    /// The notes for the entries that a prompt was routed to. Reports only read, so they are run. Commands in files are named.
    pub(super) async fn routing_notes(&self, routed: &[Entry]) -> Vec<Note> {
        let mut notes = Vec::new();
        let mut hints = Vec::new();
        let limit = (self.plan.output_bytes / 4).min(MAX_NOTE_BYTES);
        for Entry { name, description, action, .. } in routed {
            match action {
                Action::Report(report) => {
                    let output = match report {
                        // The model must not learn of the commands that are for the user alone.
                        Report::Help => {
                            self.redaction.apply(&help(self.catalogue.commands().filter(|entry| !entry.is_manual)))
                        }
                        _ => self.text(*report).await,
                    };
                    let output = cap(&output, limit);
                    notes.push(Note { topic: Topic::Report, text: format!("Output of /{name}:\n{output}") });
                }
                Action::Template(Template { path: Some(_), .. }) => {
                    hints.push(format!("- The skill {name}: {description}"));
                }
                // The model knows its tools, and cannot run the built-in commands.
                Action::Template(_) | Action::Control(_) | Action::Tool => {}
            }
        }
        if !hints.is_empty() {
            let text =
                self.redaction.apply(&format!("Going by the prompt's words, these may help:\n{}", hints.join("\n")));
            notes.push(Note { topic: Topic::Hints, text });
        }
        notes
    }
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
