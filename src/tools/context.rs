//! What a call is given by its turn.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::jobs::Jobs;
use super::outcome::{CallError, Outcome};
use super::running::OutputWatcher;
use super::shell::Profile;
use super::web_search::Searcher;
use crate::policy::permission::Policy;
use crate::policy::sandbox::Sandbox;
use crate::record::store::{Log, Store};
use crate::session::{Digest, SessionId};
use crate::system::text::{Redaction, cap};
use crate::workspace::Workspace;

/// Everything that one call may use.
pub(crate) struct Context {
    pub workspace: Workspace,
    /// The working folder, as earlier commands have left it.
    pub folder: PathBuf,
    /// What hooks want to have run before each command.
    pub shell_setup: String,
    pub profile: Profile,
    pub jobs: Jobs,
    pub on_output: Option<Box<OutputWatcher>>,
    /// The call itself has been judged. A search needs the policy to leave out the files that it hides.
    pub policy: Policy,
    pub redaction: Redaction,
    pub store: Store,
    pub session: SessionId,
    /// The most that the result may hold.
    pub output_bytes: usize,
    /// The size of the model's window, in tokens.
    pub window: u64,
    /// For a call that asked the user: the answers, by question.
    pub answers: Option<serde_json::Value>,
    pub cancel: CancellationToken,
    /// For a call that writes a file: the content that the model last saw of it.
    pub seen: Option<Digest>,
    /// Where output goes as it arrives.
    pub log: Log,
    /// `None` if there is none, or the user has let this call out of it.
    pub sandbox: Option<Arc<Sandbox>>,
    /// `None` inside a subagent.
    pub subagents: Option<Arc<dyn Subagents>>,
    /// Only a `WebSearch` call has one.
    pub searcher: Option<Arc<dyn Searcher>>,
}

impl Context {
    /// A text as a result may hold it: redacted, and then cut to size.
    pub(super) fn fit(&self, text: &str) -> String {
        cap(&self.redaction.apply(text), self.output_bytes)
    }
}

/// Runs subagents. The engine implements it, since a subagent is a session of its own.
#[async_trait]
pub(crate) trait Subagents: Send + Sync {
    async fn run(&self, task: TaskRequest) -> Result<Outcome, CallError>;
}

/// A job for a subagent.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct TaskRequest {
    /// A few words
    pub description: Option<String>,
    pub prompt: String,
    /// One of the agents that the system prompt lists
    pub subagent_type: Option<String>,
    /// Such as haiku, for a simple job
    pub model: Option<String>,
    /// To go on meanwhile
    #[serde(default)]
    pub run_in_background: bool,
}
