//! A model that the embedding program brings.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use super::message::ModelMessage;
use crate::Error;
use crate::backend::model::{self as client, Failure, ModelClient, Progress, ProgressSink};
use crate::config::Config;
use crate::session::context::Request;
use crate::session::context::tokens::TokenEstimate;
use crate::session::{BackendKind, Block, ReplyInfo, StopReason, ToolDefinition, ToolUse, Usage};
use crate::system::blocking::unblock;

/// Answers a session's requests in place of Claude. qport judges and runs the calls in its replies, as for any model.
///
/// It is asked for subagents and for the summaries of compactions too. Its requests are priced as those of
/// [`Config::model`], and qport neither retries them nor times them out.
/// `examples/scripted_model.rs` uses one in a test.
///
/// ```
/// use qport::model::{Model, ModelError, Query, Reply, TextStream};
///
/// struct Counter;
///
/// impl Model for Counter {
///     async fn respond(&self, query: &Query, _: &mut TextStream<'_>) -> Result<Reply, ModelError> {
///         Ok(Reply::say(format!("I was offered {} tools.", query.tools.len())))
///     }
/// }
///
/// let config = qport::Config::new(".").with_model(Counter);
/// ```
pub trait Model: Send + Sync + 'static {
    /// Gives the next reply. An interrupt drops the future.
    fn respond(
        &self,
        query: &Query,
        stream: &mut TextStream<'_>,
    ) -> impl Future<Output = Result<Reply, ModelError>> + Send;
}

/// A shared model lets a test look at it after the turn.
impl<M: Model> Model for Arc<M> {
    fn respond(
        &self,
        query: &Query,
        stream: &mut TextStream<'_>,
    ) -> impl Future<Output = Result<Reply, ModelError>> + Send {
        M::respond(self, query, stream)
    }
}

/// One request to a [`Model`]. It serialises as the body of a request to the Messages API.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Query {
    /// The ID of the model that the session asks for.
    pub model: String,
    /// The most tokens that the reply may have.
    pub max_tokens: u64,
    /// The system prompt.
    pub system: String,
    /// The tools that the reply may call.
    pub tools: Vec<ToolDefinition>,
    /// The context, oldest first. Beside prompts, replies and results it holds qport's notes to the model.
    pub messages: Vec<ModelMessage>,
}

/// What a [`Model`] answers. The turn ends with a reply that calls no tool.
#[derive(Debug, Clone, Default)]
pub struct Reply {
    text: String,
    calls: Vec<Call>,
    usage: Option<Usage>,
    is_cut_off: bool,
}

#[derive(Debug, Clone)]
struct Call {
    tool: String,
    input: Value,
}

impl Reply {
    /// A reply with this text.
    pub fn say(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A reply that only calls a tool. The input must be a JSON object.
    pub fn call(tool: impl Into<String>, input: Value) -> Self {
        Self::default().and_call(tool, input)
    }

    /// Adds a call.
    pub fn and_call(mut self, tool: impl Into<String>, input: Value) -> Self {
        self.calls.push(Call { tool: tool.into(), input });
        self
    }

    /// Says what the request has used. Without it, budgets and costs go by qport's estimate.
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// Says that the text has stopped at [`Query::max_tokens`].
    pub fn cut_off(self) -> Self {
        Self { is_cut_off: true, ..self }
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// Why a [`Model`] has no reply. Text that it has streamed until then stays in the session, as a reply that was cut off.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The request does not fit. qport compacts the context, and asks again.
    #[error("the request is too long for the model")]
    TooLong {
        /// How many tokens would fit. Without it, qport guesses from the size of this request.
        window: Option<u64>,
    },
    /// This model cannot answer now. A [fallback model](Config::fallback_model) goes on, if there is one.
    #[error("{0}")]
    Unavailable(Box<dyn std::error::Error + Send + Sync>),
    /// The turn ends with an [`Error::Backend`] that has this as its `cause`.
    #[error("{0}")]
    Failed(Box<dyn std::error::Error + Send + Sync>),
}

/// Shows the text of a reply while it is on its way. A [`Model`] that has its text at once can ignore it.
pub struct TextStream<'a> {
    sink: &'a mut dyn ProgressSink,
    shown: String,
    /// The first failure to store a piece.
    stored: crate::Result<()>,
}

impl TextStream<'_> {
    /// Stores and reports the next piece. The [`Reply`] must still have the whole text.
    pub fn push(&mut self, text: &str) {
        if self.stored.is_ok() && !text.is_empty() {
            self.shown.push_str(text);
            self.stored = self.sink.progress(Progress::Text(text));
        }
    }

    /// Makes the pieces add up to `text`.
    fn finish(mut self, text: &str) -> crate::Result<()> {
        let rest = match text.strip_prefix(&self.shown) {
            Some(rest) => rest,
            None => {
                self.sink.progress(Progress::Restarted)?;
                text
            }
        };
        self.push(rest);
        self.stored
    }
}

impl std::fmt::Debug for TextStream<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("TextStream").field(&self.shown).finish()
    }
}

impl Config {
    /// Has `model` answer in place of Claude, so that no server and no key is needed. It chooses the api backend.
    pub fn with_model(mut self, model: impl Model) -> Self {
        self.host_model = Some(Arc::new(HostModel(model)));
        self.backend = Some(BackendKind::Api);
        self
    }
}

/// A host's [`Model`] as the engine talks to any.
struct HostModel<M>(M);

impl<M> std::fmt::Debug for HostModel<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(std::any::type_name::<M>())
    }
}

#[async_trait]
impl<M: Model> ModelClient for HostModel<M> {
    fn endpoint(&self) -> &str {
        "host"
    }

    #[tracing::instrument(name = "request", level = "debug", skip_all, fields(model = asked.model))]
    async fn respond(&self, asked: &client::Query<'_>, sink: &mut dyn ProgressSink) -> Result<client::Reply, Failure> {
        let preamble = &asked.request.preamble;
        let query = Query {
            model: asked.model.to_owned(),
            max_tokens: asked.max_tokens,
            system: preamble.system.clone(),
            tools: [&preamble.tools[..], &preamble.deferred_tools].concat(),
            messages: asked.request.messages.iter().cloned().map(ModelMessage::of_request).collect(),
        };
        let mut stream = TextStream { sink, shown: String::new(), stored: Ok(()) };
        let Reply { text, calls, usage, is_cut_off } = self.0.respond(&query, &mut stream).await.map_err(failure)?;
        stream.finish(&text)?;

        let stop_reason = match (is_cut_off, calls.is_empty()) {
            (true, _) => StopReason::MaxTokens,
            (false, true) => StopReason::EndTurn,
            (false, false) => StopReason::ToolUse,
        };
        let mut content = Vec::new();
        if !text.is_empty() {
            content.push(Block::text(text));
        }
        for call in calls {
            content.push(Block::ToolUse(call.into_block()?));
        }
        let usage = match usage {
            Some(usage) => usage,
            None => estimate_usage(asked.request, &content).await,
        };
        let info = ReplyInfo {
            model: Some(query.model),
            stop_reason: Some(stop_reason),
            usage,
            cost_usd: asked.models.cost(asked.model, usage),
            ..ReplyInfo::default()
        };
        Ok(client::Reply { content, info, remarks: Vec::new() })
    }
}

/// A budget must hold even if the model counts nothing.
async fn estimate_usage(request: &Request, reply: &[Block]) -> Usage {
    let mut input = TokenEstimate::default().with_preamble(&request.preamble);
    for message in &request.messages {
        input = input.with_blocks(&message.content);
    }
    let output = TokenEstimate::default().with_blocks(reply);
    unblock(move || Usage::new(input.tokens(), output.tokens())).await
}

impl Call {
    fn into_block(self) -> crate::Result<ToolUse> {
        let Value::Object(input) = self.input else {
            return Err(Error::backend(format!("the model's input for {} is no JSON object", self.tool)));
        };
        let id = format!("toolu_{}", uuid::Uuid::new_v4().simple());
        Ok(ToolUse::new(id, self.tool, input))
    }
}

fn failure(error: ModelError) -> Failure {
    let message = error.to_string();
    match error {
        ModelError::TooLong { window } => Failure::TooLong { window, message },
        ModelError::Unavailable(cause) => Failure::Unavailable(Error::Backend { message, cause: Some(cause) }),
        ModelError::Failed(cause) => Failure::Fatal(Error::Backend { message, cause: Some(cause) }),
    }
}
