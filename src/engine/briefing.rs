//! What the model is told beside a prompt.
//!
//! A context opens with a preamble, which is never rendered again. Whatever changes afterwards
//! reaches the model as a note, so that each request extends the one before.

use std::collections::HashSet;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::event::Event;
use super::permissions::Permissions;
use super::recorder::Recorder;
use super::scoped::{Given, Scoped};
use super::shell::working_folder;
use crate::record::store::Change;
use crate::session::{
    Capabilities, Digest, FileMark, Head, JobMark, ModelKnowledge, Note, Preamble, Settings, ToldMode, ToolDefinition,
    Topic, TurnStatus, context,
};
use crate::system::text::{Redaction, is_valid_schema};
use crate::tools::ToolSet;
use crate::tools::route::{agents, reports, skill_list};
use crate::workspace::{Drift, GitError, Instructions, Workspace, digest_of_file};
use crate::{Result, Warning, WarningKind};

const STATUS_LINES: usize = 15;
const PLAN_MODE: &str =
    "Plan mode is on: you can only read. Change nothing. Propose a plan with ExitPlanMode, or else as your answer.";

/// Works out what the model has to be told. It reads files and asks git, so it runs beside the runtime.
#[derive(Clone)]
pub(super) struct Briefing {
    pub workspace: Workspace,
    pub tools: ToolSet,
    pub permissions: Permissions,
    pub backend: Capabilities,
    pub redaction: Redaction,
    /// The host's words in place of qport's own system prompt.
    pub role: Option<String>,
    /// The host's instructions, which follow those from files.
    pub further_instructions: Option<String>,
    /// Whether the model can load a tool's definition once it needs it.
    pub can_defer_tools: bool,
    pub shows_git_status: bool,
    /// The settings that shape a preamble. One that has its default is null.
    pub shaping_settings: Vec<Value>,
}

/// What to tell the model with the next message.
#[derive(Default)]
pub(super) struct Brief {
    pub preamble: Option<Preamble>,
    pub notes: Vec<Note>,
    pub warnings: Vec<Warning>,
    pub receipt: Receipt,
}

/// What the session remembers of a brief, so that the model is not told twice.
/// It is stored after the message, so a crash in between repeats a note and never loses one.
#[derive(Default)]
pub(super) struct Receipt {
    changes: Vec<Change>,
    knowledge: Option<ModelKnowledge>,
    has_preamble: bool,
    /// If the instructions were given anew: the scoped ones among them.
    scoped: Option<Given>,
    drift: Option<Drift>,
}

impl Receipt {
    /// Stores it, and returns the event for the drift that the model was told of.
    pub(super) fn store(self, recorder: &mut Recorder<'_>) -> Result<Option<Event>> {
        self.changes.into_iter().try_for_each(|change| recorder.record(change))?;
        if let Some(knowledge) = self.knowledge {
            recorder.settings.model_knowledge = Some(knowledge);
        }
        if let Some(given) = self.scoped {
            recorder.settings.scoped_instructions = given;
        }
        recorder.settings.needs_preamble &= !self.has_preamble;
        recorder.store_settings()?;
        Ok(self.drift.map(Event::Drift))
    }
}

impl Briefing {
    /// The brief for a prompt. `preamble` is the one that is in force.
    pub(super) fn for_prompt(&self, head: &Head, preamble: Option<&Preamble>, window: u64) -> Brief {
        let mut brief = Brief::default();
        let settings = &head.metadata.settings;
        self.note_drift(head, &mut brief);
        if head.metadata.last_status == Some(TurnStatus::Interrupted) {
            let text = "The previous turn was interrupted before it finished.".to_owned();
            brief.notes.push(Note { topic: Topic::Interruption, text });
        }
        // A preamble without tools was made for a backend that has its own.
        let suits = |preamble: &&Preamble| {
            let suits_backend = preamble.frame.is_some() || preamble.tools.is_empty() == self.backend.runs_tools;
            suits_backend && preamble.frame == self.frame() && self.has_sound_tools(preamble)
        };
        match preamble.filter(suits).filter(|_| !head.metadata.settings.needs_preamble) {
            _ if !self.backend.has_model => {
                if head.workspace_context.file_count.is_none() {
                    self.survey(settings, &mut brief);
                }
            }
            Some(preamble) => {
                self.note_news(settings, &mut brief);
                self.warn_of_new_tools(preamble, &mut brief);
            }
            None => brief.preamble = Some(self.new_preamble(settings, window, &mut brief)),
        }
        let mode = brief.receipt.knowledge.as_mut().and_then(|knowledge| self.mode_note(&mut knowledge.mode));
        brief.notes.extend(mode);
        brief
    }

    /// The note on what the model may do, if that differs from what it was `told`. That is brought up to date.
    ///
    /// The mode changes within a context, so it is never part of the preamble.
    pub(super) fn mode_note(&self, told: &mut ToldMode) -> Option<Note> {
        let policy = self.permissions.policy();
        let allowances = policy.allowances().filter(|_| self.backend.needs_tools());
        let is_planning = self.permissions.is_planning();
        let now = ToldMode { is_planning, allowances: allowances.as_ref().map(|text| Digest::of(text.as_bytes())) };
        let before = std::mem::replace(told, now.clone());
        let planning = match (before.is_planning, is_planning) {
            (false, true) if self.tools.is_in_scope("ExitPlanMode") => Some(PLAN_MODE),
            (false, true) => Some("You can only read. Change nothing."),
            (true, false) => Some("Plan mode is off."),
            _ => None,
        };
        let unasked = match allowances {
            _ if before.allowances == now.allowances || is_planning => None,
            Some(all) => Some(format!("Beside reading inside the workspace, these run without permission: {all}.")),
            None => Some("The earlier list of what runs without permission no longer holds.".to_owned()),
        };
        let lines: Vec<_> = planning.map(str::to_owned).into_iter().chain(unasked).collect();
        (!lines.is_empty()).then(|| Note { topic: Topic::Mode, text: self.redaction.apply(&lines.join("\n")) })
    }

    /// A digest of all that the host has put into a preamble, or `None` if that is nothing.
    /// A stored preamble with another one is replaced. The host's servers must have listed their tools by now.
    fn frame(&self) -> Option<Digest> {
        let mut parts = self.shaping_settings.clone();
        parts.extend(self.tools.of_host().iter().map(|tool| json!(tool)));
        if parts.iter().all(Value::is_null) {
            return None;
        }
        parts.insert(0, json!(self.backend.runs_tools));
        Some(Digest::of(json!(parts).to_string().as_bytes()))
    }

    /// Whether the API takes the tools of a stored preamble. An earlier release passed on whatever a server offered.
    fn has_sound_tools(&self, preamble: &Preamble) -> bool {
        let checked: Vec<_> = self.tools.servers().tools().map(|(_, tool)| tool.definition.clone()).collect();
        let mut names = HashSet::new();
        preamble.tools.iter().filter(|tool| tool.name.starts_with("mcp__")).all(|tool| {
            names.insert(&tool.name)
                && (checked.contains(tool) || (tool.fault().is_none() && is_valid_schema(&tool.input_schema)))
        })
    }

    /// Where the next command starts. An agent's shell starts afresh with each of its processes.
    fn folder(&self, settings: &Settings) -> PathBuf {
        if self.backend.needs_tools() {
            working_folder(settings, &self.permissions.policy())
        } else {
            self.workspace.cwd().to_owned()
        }
    }

    fn note_drift(&self, head: &Head, brief: &mut Brief) {
        let workspace = &self.workspace;
        let known = &head.workspace_context;
        let checkout = workspace.new_checkout(&known.checkout);
        let drift = Drift::find(workspace, known, checkout.as_ref());
        brief.receipt.changes.extend(checkout.map(Change::Checkout));
        let Some(drift) = drift else { return };
        brief.notes.push(Note { topic: Topic::Drift, text: self.redaction.apply(&drift.for_model()) });
        for name in drift.changed_files.iter().chain(&drift.deleted_files) {
            let mark = FileMark { left: digest_of_file(&workspace.root().join(name)), ..known.files[name].clone() };
            brief.receipt.changes.push(Change::File { name: name.clone(), mark });
        }
        brief.receipt.drift = Some(drift);
    }

    /// The instructions, and all else that the model must be kept up to date on. `mode` is what it knows of that.
    fn current_facts(&self, settings: &Settings, mode: ToldMode, brief: &mut Brief) -> (String, ModelKnowledge) {
        let workspace = &self.workspace;
        let Instructions { found, warnings, .. } = Instructions::standing(workspace);
        brief.warnings.extend(Warning::all(WarningKind::Instructions, warnings));
        let mut instructions = found.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n");
        if let Some(more) = &self.further_instructions {
            instructions = format!("{instructions}\n\n{more}").trim().to_owned();
        }
        let knowledge = ModelKnowledge {
            date: TimeZone::UTC.to_datetime(Timestamp::now()).date(),
            folder: workspace.name_of(&self.folder(settings)),
            instructions: Digest::of(instructions.as_bytes()),
            mode,
        };
        brief.receipt.knowledge = Some(knowledge.clone());
        (instructions, knowledge)
    }

    /// Notes what differs from what the model was last told. After a fork or a rewind that may be unknown, and the model is told everything.
    fn note_news(&self, settings: &Settings, brief: &mut Brief) {
        let before = settings.model_knowledge.as_ref();
        let unknown_mode = ToldMode { is_planning: !self.permissions.is_planning(), allowances: None };
        let mode = before.map_or(unknown_mode, |before| before.mode.clone());
        let (instructions, now) = self.current_facts(settings, mode, brief);
        let mut note = |topic, text: String| brief.notes.push(Note { topic, text });
        if before.is_none_or(|before| before.date != now.date) {
            note(Topic::Date, format!("Today is {}.", now.date));
        }
        if before.is_none_or(|before| before.folder != now.folder) {
            note(Topic::Drift, format!("The working folder is {}.", self.folder(settings).display()));
        }
        if before.is_none_or(|before| before.instructions != now.instructions) {
            brief.receipt.scoped = Some(Given::new());
            let text = match self.redaction.apply(&instructions).as_str() {
                "" => "There are no instruction files now.".to_owned(),
                text => format!("The instruction files now say this, in place of what they said before:\n\n{text}"),
            };
            note(Topic::Instructions, text);
        }
    }

    /// Changing the tools of an open context would void the prompt cache and all thinking, so new ones have to wait.
    fn warn_of_new_tools(&self, preamble: &Preamble, brief: &mut Brief) {
        let tools = &self.tools;
        let is_known =
            |definition: &_| preamble.tools.contains(definition) || preamble.deferred_tools.contains(definition);
        let is_new = |definition: &ToolDefinition| tools.is_in_scope(&definition.name) && !is_known(definition);
        if !preamble.tools.is_empty() && tools.servers().tools().any(|(_, tool)| is_new(&tool.definition)) {
            let warning =
                "the MCP servers' tools have changed; Claude gets the new ones with the next /compact or /clear";
            brief.warnings.push(Warning::new(WarningKind::Tool, warning));
        }
    }

    /// Describes the workspace, and counts its files for the session's head.
    fn survey(&self, settings: &Settings, brief: &mut Brief) -> String {
        let workspace = &self.workspace;
        let files = workspace.file_count();
        let status = workspace.status();
        brief.receipt.changes.push(Change::Counts { files, changed: status.as_ref().ok().map(Vec::len) });
        if let Err(error @ (GitError::Unreadable(_) | GitError::Special(_))) = &status {
            brief
                .warnings
                .push(Warning::new(WarningKind::Prompt, format!("the repository's status is unknown: {error}")));
        }
        let folder = self.folder(settings);
        let root = workspace.root().display();
        let cwd = folder.display();
        let mut survey = format!("Root: {root} ({files} files)\nWorking folder: {cwd}");
        if self.shows_git_status {
            survey +=
                &format!("\nGit, as this conversation opened:\n{}", reports::status(workspace, &status, STATUS_LINES));
        }
        survey
    }

    /// The preamble for a context that opens now. Its warnings and its receipt go into `brief`.
    pub(super) fn new_preamble(&self, settings: &Settings, window: u64, brief: &mut Brief) -> Preamble {
        let Self { workspace, tools, .. } = self;
        let (mut instructions, facts) = self.current_facts(settings, ToldMode::default(), brief);
        let scoped = Scoped::again(&settings.scoped_instructions, workspace);
        instructions.extend(scoped.text().map(|text| format!("\n\n{text}")));
        brief.receipt.scoped = Some(scoped.given);
        let system = if cfg!(target_os = "macos") {
            "macOS, with BSD's tools and perhaps bash 3.2"
        } else {
            std::env::consts::OS
        };
        let mut situation = format!("Date: {}\nSystem: {system}\n{}", facts.date, self.survey(settings, brief));
        for folder in self.permissions.policy().added_folders {
            situation += &format!("\nFurther folder: {}", folder.display());
        }
        for JobMark { id, command } in &settings.jobs {
            situation += &format!("\nBackground job {id}: {command}");
        }
        let mut definitions = tools.definitions(window);
        let has_remote_tools = definitions.iter().any(|tool| tool.name.starts_with("mcp__"));
        let defers = self.can_defer_tools && self.backend.needs_tools();
        let deferred_tools = if defers { tools.defer_if_crowded(&mut definitions, window) } else { Vec::new() };
        let skills = if self.backend.needs_tools() && tools.has("Skill") {
            skill_list(workspace, window)
        } else {
            String::new()
        };
        definitions.retain(|tool| tool.name != "Skill" || !skills.is_empty());
        situation += &skills;
        if self.backend.needs_tools() && tools.has("Task") {
            for agent in agents(workspace).unwrap_or_default() {
                situation += &format!("\nAgent for Task: {}: {}", agent.name, agent.description);
            }
        }
        for (server, advice) in tools.servers().instructions().filter(|_| has_remote_tools) {
            situation += &format!("\n\nThe MCP server {server} says of its tools:\n{advice}");
        }
        brief.receipt.has_preamble = true;
        let [situation, instructions] = [situation, instructions].map(|text| self.redaction.apply(&text));
        let role = self.role.as_ref().map(|text| self.redaction.apply(text));
        Preamble {
            deferred_tools,
            frame: self.frame(),
            ..context::preamble(self.backend, role.as_deref(), definitions, &situation, &instructions)
        }
    }
}
