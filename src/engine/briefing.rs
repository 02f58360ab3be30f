//! What the model is told beside a prompt.
//!
//! A context opens with a preamble, which is never rendered again. Whatever changes afterwards
//! reaches the model as a note, so that each request extends the one before.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::turn::Turn;
use crate::context;
use crate::permission::PermissionMode;
use crate::route::{Action, Catalogue, Entry, agents, reports};
use crate::session::{BackendKind, Digest, FileMark, ModelKnowledge, Note, Preamble, Topic, TurnStatus};
use crate::store::Change;
use crate::text::cap;
use crate::workspace::{Drift, GitError, digest_of_file};

const STATUS_LINES: usize = 15;
const MAX_REPORT_BYTES: usize = 6000;
const PLAN_MODE: &str = "Plan mode is on: you can only read. Answer with a plan, and change nothing.";

#[derive(Default)]
pub(super) struct Briefing {
    pub preamble: Option<Preamble>,
    pub notes: Vec<Note>,
    pub drift: Option<Drift>,
    /// To be recorded once the notes are stored.
    pub changes: Vec<Change>,
}

impl Turn<'_> {
    pub(super) fn brief(&mut self) -> Briefing {
        let mut briefing = Briefing::default();
        self.note_drift(&mut briefing);
        if self.session().head.metadata.last_status == Some(TurnStatus::Interrupted) {
            briefing.notes.push(Note {
                topic: Topic::Interruption,
                text: "The previous turn was interrupted before it finished.".to_owned(),
            });
        }
        let has_model = self.result.backend != BackendKind::Offline;
        // Claude Code brings its own tools, so a preamble without any was made for it.
        let suits_backend = |preamble: &Preamble| preamble.tools.is_empty() == self.result.backend.is_claude_code();
        if has_model && (!self.session().preamble().is_some_and(suits_backend) || self.settings.needs_preamble) {
            briefing.preamble = Some(self.new_preamble(&mut briefing.changes));
        } else if has_model {
            self.note_news(&mut briefing.notes);
            let known = self.session().preamble().map_or(&[][..], |preamble| &preamble.tools);
            // Changing the tools would void the cache and all thinking.
            if !known.is_empty() && self.engine.tools.servers().tools().any(|(_, tool)| !known.contains(&tool.1)) {
                self.warn(
                    "the MCP servers' tools have changed; Claude gets the new ones with the next /compact or /clear",
                );
            }
        } else if self.session().head.workspace_context.file_count.is_none() {
            self.survey(&mut briefing.changes);
        }
        briefing
    }

    fn note_drift(&self, briefing: &mut Briefing) {
        let (workspace, known) = (&self.engine.workspace, &self.session().head.workspace_context);
        let Some(drift) = workspace.drift(known, workspace.checkout().as_ref()) else { return };
        let advice = "Read a changed file again before you rely on it.";
        let text = self.redaction.apply(&format!("The workspace has changed since your last turn:\n{drift}\n{advice}"));
        briefing.notes.push(Note { topic: Topic::Drift, text });
        for name in drift.changed_files.iter().chain(&drift.deleted_files) {
            let mark = FileMark { left: digest_of_file(&workspace.root().join(name)), ..known.files[name].clone() };
            briefing.changes.push(Change::File { name: name.clone(), mark });
        }
        briefing.drift = Some(drift);
    }

    /// The instructions, and all else that the model must be kept up to date on.
    fn present(&mut self) -> (String, ModelKnowledge) {
        let (workspace, mut warnings) = (&self.engine.workspace, Vec::new());
        let mut instructions = workspace.instructions(&mut warnings);
        if let Some(more) = &self.engine.config.append_system_prompt {
            instructions = format!("{instructions}\n\n{more}").trim().to_owned();
        }
        let told = ModelKnowledge {
            date: TimeZone::UTC.to_datetime(Timestamp::now()).date(),
            folder: workspace.name_of(workspace.cwd()),
            instructions: Digest::of(instructions.as_bytes()),
            is_planning: self.engine.config.permission_mode == PermissionMode::Plan,
        };
        warnings.into_iter().for_each(|warning| self.warn(warning));
        (instructions, told)
    }

    fn note_news(&mut self, notes: &mut Vec<Note>) {
        let (instructions, now) = self.present();
        // After a fork or a rewind it may be unknown what the model was told, so it is told everything.
        let before = self.settings.told.replace(now.clone());
        let before = before.as_ref();
        let mut note = |topic, text: String| notes.push(Note { topic, text });
        if before.is_none_or(|before| before.date != now.date) {
            note(Topic::Date, format!("Today is {}.", now.date));
        }
        if before.is_none_or(|before| before.folder != now.folder) {
            note(Topic::Drift, format!("The working folder is now {}.", self.engine.workspace.cwd().display()));
        }
        if before.is_none_or(|before| before.instructions != now.instructions) {
            let text = if instructions.is_empty() { "(none)".to_owned() } else { self.redaction.apply(&instructions) };
            note(
                Topic::Instructions,
                format!("These replace the earlier instructions from the user and the project:\n\n{text}"),
            );
        }
        if before.is_none_or(|before| before.is_planning != now.is_planning) {
            note(Topic::Mode, if now.is_planning { PLAN_MODE } else { "Plan mode is off." }.to_owned());
        }
    }

    /// Describes the workspace, and adds its counts to `changes`.
    fn survey(&mut self, changes: &mut Vec<Change>) -> String {
        let workspace = &self.engine.workspace;
        let (files, status) = (workspace.file_count(), workspace.status());
        changes.push(Change::Counts { files, changed: status.as_ref().ok().map(Vec::len) });
        let (root, cwd) = (workspace.root().display(), workspace.cwd().display());
        let text = format!(
            "Root: {root} ({files} files)\nWorking folder: {cwd}\n{}",
            reports::status(workspace, &status, STATUS_LINES)
        );
        if let Err(error @ GitError::Unreadable(_)) = status {
            self.warn(format!("the repository's status is unknown: {error}"));
        }
        text
    }

    pub(super) fn new_preamble(&mut self, changes: &mut Vec<Change>) -> Preamble {
        let (instructions, told) = self.present();
        let mut situation = format!("Date: {}\nSystem: {}\n{}", told.date, std::env::consts::OS, self.survey(changes));
        if self.result.backend == BackendKind::Api && self.engine.tools.is_in_scope("Task") {
            situation.extend(
                agents(&self.engine.workspace)
                    .iter()
                    .map(|agent| format!("\nAgent for Task: {}: {}", agent.name, agent.description)),
            );
        }
        if told.is_planning {
            situation += &format!("\n\n{PLAN_MODE}");
        }
        (self.settings.told, self.settings.needs_preamble) = (Some(told), false);
        context::preamble(
            self.result.backend,
            self.engine.tools.definitions(),
            &self.redaction.apply(&situation),
            &self.redaction.apply(&instructions),
        )
    }

    /// Runs the matched reports, which only read, and names the other matches.
    pub(super) fn route_notes(&mut self, routed: &[&Entry], catalogue: &Catalogue) -> Vec<Note> {
        let (mut notes, mut hints) = (Vec::new(), Vec::new());
        let limit = (self.budget().output_bytes / 4).min(MAX_REPORT_BYTES);
        for Entry { name, description, action, .. } in routed {
            match action {
                Action::Report(report) => {
                    let text = format!("Output of /{name}:\n{}", cap(&self.report(*report, catalogue), limit));
                    notes.push(Note { topic: Topic::Report, text });
                }
                Action::Template { path: Some(path), .. } => {
                    hints.push(format!("- {description} (instructions in {})", self.engine.workspace.name_of(path)));
                }
                Action::Template { .. } | Action::Control(_) => {
                    hints.push(format!("- The user's command /{name}: {description}"))
                }
                Action::Tool => hints.push(format!("- The {name} tool")),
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
