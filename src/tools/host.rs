//! A tool that the embedding program brings.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::outcome::{CallResult, Outcome};
use super::tool::{Call, Tool, input_schema};
use crate::error::Input;
use crate::policy::permission::Access;
use crate::session::{Extra, SessionId, ToolDefinition, is_identifier};
use crate::system::blocking::{unblock, with_grace};
use crate::system::text::one_line;
use crate::{Error, Result};

/// What a call to a [`HostTool`] would do. Rules, modes and checkpoints go by it. A rule can also name the tool.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolAccess {
    /// It changes nothing and shows no file, so it runs unasked, in plan mode too.
    Harmless,
    /// It reads this file or folder, and is judged like `Read`.
    Read(PathBuf),
    /// It writes this file, and is judged like `Edit`.
    Write(PathBuf),
    /// It may do anything, so it needs a rule or the user's approval.
    Anything,
}

/// What a call to a [`HostTool`] knows of its turn.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolContext {
    /// The session that makes the call. A subagent has its own.
    pub session_id: SessionId,
    /// It is cancelled when the turn is interrupted, or over. Hand it to work on other threads and tasks.
    pub cancellation: CancellationToken,
}

type Prepare = dyn Fn(&Extra) -> serde_json::Result<Box<dyn Call>> + Send + Sync;

/// A tool for [`Config::host_tools`](crate::Config::host_tools). Its calls pass the same gate as all others.
#[derive(Clone)]
pub struct HostTool {
    definition: ToolDefinition,
    prepare: Arc<Prepare>,
}

impl HostTool {
    /// The model is told the `description`, and the schema of `I` with the comments on its fields.
    ///
    /// What `run` returns is redacted and capped, and an error goes to the model too. An interrupt drops its future.
    /// The gate takes a relative path to start at [`Config::working_dir`](crate::Config::working_dir).
    pub fn new<I, F>(
        name: &str,
        description: &str,
        access: impl Fn(&I) -> ToolAccess + Send + Sync + 'static,
        run: impl Fn(I) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + Sync + 'static,
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        Self::with_context(name, description, access, move |input, _| run(input))
    }

    /// Like [`Self::new`], for a tool that needs to know its session, or to see an interrupt.
    ///
    /// After an interrupt, `run` has 50 ms to return. Then its future is dropped.
    pub fn with_context<I, F>(
        name: &str,
        description: &str,
        access: impl Fn(&I) -> ToolAccess + Send + Sync + 'static,
        run: impl Fn(I, ToolContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + Sync + 'static,
        F: Future<Output = Result<String, String>> + Send + 'static,
    {
        let run = Arc::new(run);
        let prepare = move |input: &Extra| {
            let input = I::deserialize(input)?;
            let run = Arc::clone(&run);
            let access = match access(&input) {
                ToolAccess::Harmless => Access::Harmless,
                ToolAccess::Read(path) => Access::Read(path),
                ToolAccess::Write(path) => Access::Write(path),
                ToolAccess::Anything => Access::Unknown,
            };
            Ok(Box::new(HostCall { access, start: Box::new(move |context| run(input, context).boxed()) })
                as Box<dyn Call>)
        };
        let definition = ToolDefinition {
            name: name.to_owned(),
            description: description.to_owned(),
            input_schema: input_schema::<I>(),
        };
        Self { definition, prepare: Arc::new(prepare) }
    }

    /// It is an error if the API would refuse every request that offers the tool.
    pub(super) fn check(&self) -> Result<()> {
        let name = &self.definition.name;
        let fault = if is_identifier(name, 64) {
            self.definition.fault()
        } else {
            Some("name it with up to 64 letters, digits, `_` and `-`".to_owned())
        };
        fault.map_or(Ok(()), |fault| {
            Err(Error::invalid(Input::Tool, format!("the tool {name:?} cannot be offered: {fault}")))
        })
    }
}

impl std::fmt::Debug for HostTool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("HostTool").field(&self.definition.name).finish()
    }
}

impl Tool for HostTool {
    fn name(&self) -> &str {
        &self.definition.name
    }

    fn definition(&self) -> ToolDefinition {
        self.definition.clone()
    }

    fn summary(&self) -> String {
        one_line(&self.definition.description, 200)
    }

    fn keywords(&self) -> String {
        self.summary()
    }

    fn is_from_host(&self) -> bool {
        true
    }

    fn prepare(&self, input: &Extra) -> serde_json::Result<Box<dyn Call>> {
        (self.prepare)(input)
    }
}

type Running = BoxFuture<'static, Result<String, String>>;

struct HostCall {
    access: Access,
    /// None of the host's body runs before the call is admitted.
    start: Box<dyn FnOnce(ToolContext) -> Running + Send + Sync>,
}

#[async_trait]
impl Call for HostCall {
    fn access(&self) -> Access {
        self.access.clone()
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        let given = ToolContext { session_id: context.session.clone(), cancellation: context.cancel.child_token() };
        let returned = with_grace(&context.cancel, (self.start)(given)).await;
        let returned = returned.ok_or_else(|| "Interrupted: the call may have had effects.".to_owned())?;
        let outcome = unblock(move || match returned {
            Ok(text) => Outcome::text(context.fit(&text)),
            Err(text) => Outcome::error(context.fit(&text)),
        });
        Ok(outcome.await)
    }
}
