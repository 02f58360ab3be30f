//! The tools that the model can call, and what may run unasked.

mod bash;
mod capture;
mod edit;
mod files;
mod glob;
mod grep;
mod hooks;
mod mcp;
mod permission;
mod read;
mod recall;
mod runners;
mod spiral;
mod task;
mod trimmer;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub(crate) use files::PLACEHOLDER_REFUSAL;
pub(crate) use hooks::{Decision, Hook, HookEvent, HookOutcome, Matcher};
pub(crate) use mcp::{ServerConfig, Servers};
pub(crate) use permission::{Access, Policy, Verdict};
pub use permission::{PermissionMode, Rule};
pub(crate) use recall::handle;
pub use runners::prefix_runners;
pub(crate) use spiral::Spiral;
pub(crate) use task::Input as TaskInput;
pub use trimmer::Trimmer;

use crate::session::{Content, Digest, SessionId, ToolDefinition, ToolUse};
use crate::store::{Log, Store};
use crate::text::{Redaction, one_line};
use crate::workspace::Workspace;

/// A tool's name, description and parameters, and the words by which the router finds it.
#[derive(Debug)]
pub(crate) struct Spec {
    pub name: &'static str,
    pub description: &'static str,
    pub keywords: &'static str,
    /// Name, JSON type and meaning.
    parameters: &'static [(&'static str, &'static str, &'static str)],
    required: &'static [&'static str],
}

pub(crate) const SPECS: [&Spec; 8] =
    [&bash::SPEC, &read::SPEC, &write::SPEC, &edit::SPEC, &glob::SPEC, &grep::SPEC, &recall::SPEC, &task::SPEC];

impl Spec {
    pub(crate) fn definition(&self) -> ToolDefinition {
        let property = |&(name, kind, meaning): &(&str, &str, &str)| {
            let schema =
                if meaning.is_empty() { json!({"type": kind}) } else { json!({"type": kind, "description": meaning}) };
            (name.to_owned(), schema)
        };
        let properties: serde_json::Map<_, _> = self.parameters.iter().map(property).collect();
        ToolDefinition {
            name: self.name.to_owned(),
            description: self.description.to_owned(),
            input_schema: json!({"type": "object", "properties": properties, "required": self.required}),
        }
    }
}

/// What a call needs from its turn.
#[derive(Debug)]
pub(crate) struct Context {
    pub workspace: Workspace,
    pub policy: Policy,
    pub redaction: Redaction,
    /// Whether a placeholder that the model writes may stand for a secret.
    pub has_redacted: bool,
    pub store: Store,
    pub session: SessionId,
    pub servers: Servers,
    /// The most that one result may hold.
    pub output_bytes: usize,
    pub cancel: CancellationToken,
}

/// What came of a call. Its text is redacted and capped.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub content: Content,
    pub is_error: bool,
    pub log: Option<String>,
    pub touched: Option<Touch>,
}

/// A file whose content the model now knows.
#[derive(Debug)]
pub(crate) struct Touch {
    pub path: PathBuf,
    pub digest: Digest,
    pub is_written: bool,
}

impl Outcome {
    fn text(text: String) -> Self {
        Self { content: Content::Text(text), ..Self::default() }
    }

    pub(crate) fn error(text: String) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

/// A failed call is not a failed turn: the text goes to the model.
type CallResult = Result<Outcome, String>;

/// A call whose input has been checked.
#[derive(Debug)]
pub(crate) enum Call {
    Bash(bash::Input),
    Read(read::Input),
    Write(write::Input),
    Edit(edit::Input),
    Glob(glob::Input),
    Grep(grep::Input),
    Recall(recall::Input),
    Task(task::Input),
    Mcp(ToolUse),
}

impl Call {
    pub(crate) fn parse(call: &ToolUse) -> Result<Self, String> {
        fn input<T: DeserializeOwned>(call: &ToolUse) -> Result<T, String> {
            T::deserialize(&call.input).map_err(|error| format!("Invalid input for {}: {error}", call.name))
        }
        match call.name.as_str() {
            "Bash" => input(call).map(Self::Bash),
            "Read" => input(call).map(Self::Read),
            "Write" => input(call).map(Self::Write),
            "Edit" => input(call).map(Self::Edit),
            "Glob" => input(call).map(Self::Glob),
            "Grep" => input(call).map(Self::Grep),
            "Recall" => input(call).map(Self::Recall),
            "Task" => input(call).map(Self::Task),
            name if name.starts_with(mcp::PREFIX) => Ok(Self::Mcp(call.clone())),
            other => {
                Err(format!("There is no tool {other:?}. The tools are {}.", SPECS.map(|spec| spec.name).join(", ")))
            }
        }
    }

    pub(crate) fn access(&self) -> Access<'_> {
        match self {
            Self::Bash(input) => Access::Run(&input.command),
            Self::Read(input) => Access::Read(&input.file_path),
            Self::Write(input) => Access::Write(&input.file_path),
            Self::Edit(input) => Access::Write(&input.file_path),
            Self::Glob(input) => Access::Read(&input.path),
            Self::Grep(input) => Access::Read(&input.path),
            // What a subagent does is judged call by call.
            Self::Recall(_) | Self::Task(_) => Access::Session,
            Self::Mcp(_) => Access::Unknown,
        }
    }

    pub(crate) fn only_reads(&self) -> bool {
        self.access().is_read_only() && !matches!(self, Self::Task(_))
    }

    /// What the user is shown when asked: the command, the diff or the path.
    pub(crate) fn preview(&self, context: &Context) -> Option<String> {
        Some(match (self, self.access()) {
            (Self::Write(input), _) => input.preview(context),
            (Self::Edit(input), _) => input.preview(context),
            (_, Access::Run(command)) => command.to_owned(),
            (_, Access::Read(path) | Access::Write(path)) => context.workspace.resolve(path).display().to_string(),
            (_, Access::Session | Access::Unknown) => return None,
        })
    }

    /// Runs the call. `seen` is the content of its file that the model last saw.
    ///
    /// Only a failure of the store is an error.
    pub(crate) async fn run(self, context: Arc<Context>, seen: Option<Digest>, log: Log) -> crate::Result<Outcome> {
        let work: Box<dyn FnOnce(&Context) -> CallResult + Send> = match self {
            Self::Bash(input) => return input.run(&context, log).await,
            Self::Mcp(call) => {
                return Ok(context.servers.call(&call.name, call.input, &context).await.unwrap_or_else(Outcome::error));
            }
            Self::Task(_) => return Ok(Outcome::error("Only the engine can start a subagent.".to_owned())),
            Self::Read(input) => Box::new(move |context| input.run(context)),
            Self::Write(input) => Box::new(move |context| input.run(context, seen.as_ref())),
            Self::Edit(input) => Box::new(move |context| input.run(context, seen.as_ref())),
            Self::Glob(input) => Box::new(move |context| input.run(context)),
            Self::Grep(input) => Box::new(move |context| input.run(context)),
            Self::Recall(input) => Box::new(move |context| input.run(context)),
        };
        let finished = tokio::task::spawn_blocking(move || work(&context)).await;
        Ok(finished.unwrap_or_else(|error| Err(error.to_string())).unwrap_or_else(Outcome::error))
    }
}

/// What a call to one of Claude Code's tools would do.
pub(crate) fn foreign_access(call: &ToolUse) -> Access<'_> {
    /// These act on the conversation alone; what a subagent does is judged call by call.
    const HARMLESS: [&str; 14] = [
        "Agent",
        "EnterPlanMode",
        "ListAgents",
        "ReportFindings",
        "Skill",
        "Task",
        "TaskCreate",
        "TaskGet",
        "TaskList",
        "TaskOutput",
        "TaskStop",
        "TaskUpdate",
        "TodoWrite",
        "ToolSearch",
    ];
    let text = |key: &str| call.input.get(key).and_then(Value::as_str);
    let path = |key| text(key).map(Path::new);
    let access = match call.name.as_str() {
        "Bash" => text("command").map(Access::Run),
        "Read" => path("file_path").map(Access::Read),
        "Write" | "Edit" | "MultiEdit" => path("file_path").map(Access::Write),
        "NotebookEdit" => path("notebook_path").map(Access::Write),
        // There a pattern can name a folder of its own.
        "Glob" if text("pattern").is_some_and(|pattern| pattern.starts_with(['/', '~']) || pattern.contains("..")) => {
            path("pattern").map(Access::Read)
        }
        "Glob" | "Grep" => Some(Access::Read(path("path").unwrap_or(Path::new(".")))),
        name => HARMLESS.contains(&name).then_some(Access::Session),
    };
    access.unwrap_or(Access::Unknown)
}

/// A call on one line, such as `Bash(cargo test)`.
pub(crate) fn describe(call: &ToolUse) -> String {
    const TELLING: [&str; 7] = ["command", "file_path", "pattern", "query", "url", "handle", "description"];
    let argument = TELLING.iter().find_map(|key| call.input.get(*key)?.as_str().map(str::to_owned));
    let argument = argument.unwrap_or_else(|| Value::Object(call.input.clone()).to_string());
    format!("{}({})", call.name, one_line(&argument, 160))
}
