//! What an engine keeps from one turn to the next.

use std::sync::Arc;

use super::gate::WriteOrder;
use super::inbox::SharedSteering;
use super::permissions::Permissions;
use super::remote_sync::RemoteSync;
use super::shell::Shell;
use crate::config::{Config, Search, sandbox_of, with_settings, within_guards};
use crate::error::Input;
use crate::policy::sandbox::Sandbox;
use crate::record::store::{SharedWriter, Store, Writer};
use crate::session::models::Models;
use crate::session::{Provider, SessionId};
use crate::tools::ToolSet;
use crate::tools::mcp::Servers;
use crate::workspace::{GuardedFiles, Workspace};
use crate::{Warning, WarningKind};

/// Each call is held against every rule.
const MAX_RULES: usize = 10_000;

/// What makes a session a subagent.
#[derive(Debug, Clone)]
pub(super) struct SubagentRole {
    /// The session that started it.
    pub parent: SessionId,
    /// The name of its definition.
    pub name: String,
}

/// What a session works with. Clones share the servers and the permissions.
///
/// A part of a turn never gets all of it: [`Assembly`](super::assembly::Assembly) hands out the pieces.
#[derive(Debug, Clone)]
pub(super) struct Setup {
    pub config: Arc<Config>,
    pub workspace: Workspace,
    pub store: Store,
    pub models: Models,
    pub tools: ToolSet,
    pub permissions: Permissions,
    pub shell: Shell,
    pub write_order: WriteOrder,
    pub remote_sync: RemoteSync,
    pub steering: SharedSteering,
    pub subagent: Option<SubagentRole>,
    pub sandbox: Option<Arc<Sandbox>>,
}

impl Setup {
    pub(super) fn new(config: Config) -> crate::Result<Self> {
        let mut config = within_guards(with_settings(config)?);
        let rule_count = config.allowed_tools.len() + config.asked_tools.len() + config.disallowed_tools.len();
        if rule_count > MAX_RULES {
            return Err(crate::Error::invalid(
                Input::Setting,
                format!(
                    "the settings hold {rule_count} permission rules, and the limit is {MAX_RULES}; let a wildcard stand for several"
                ),
            ));
        }
        let (mut workspace, store) = config.locate()?;
        config.learn_secrets(&workspace, Search::Top);
        let permissions = Permissions::new(&config, &workspace, &store);
        let rules = permissions.clone();
        workspace.guarded =
            GuardedFiles::new(move |path| rules.policy().guarded_files().is_some_and(|files| files.contains(path)));
        let mut tools = ToolSet::new(Servers::new(&config.servers, &workspace, &store));
        if config.host_model.is_some()
            || matches!(Provider::cloud_in(&workspace.env), Some(Provider::Bedrock | Provider::Mantle))
        {
            tools.remove_web_search();
        }
        let unknown = config.tools.as_ref().map(|names| tools.keep_only(names)).unwrap_or_default();
        if !unknown.is_empty() && !config.capabilities().runs_tools {
            let message = format!("the api backend has no tool named {}", unknown.join(" or "));
            config.load_warnings.get_or_insert_default().push(Warning::new(WarningKind::Settings, message));
        }
        config.host_tools.iter().try_for_each(|tool| tools.add_host_tool(tool))?;
        config.json_schema.as_ref().map_or(Ok(()), |schema| tools.add_structured_output(schema))?;
        Ok(Self {
            tools,
            permissions,
            sandbox: sandbox_of(&config, &workspace, &store)?.map(Arc::new),
            models: Models::new(&config.models, &workspace.env),
            remote_sync: RemoteSync::new(&config, &store)?,
            config: Arc::new(config),
            workspace,
            store,
            shell: Shell::default(),
            write_order: WriteOrder::default(),
            steering: SharedSteering::default(),
            subagent: None,
        })
    }
}

/// A session that is open for writing.
#[derive(Debug)]
pub(super) struct OpenSession {
    pub setup: Setup,
    pub writer: SharedWriter,
    /// Whether a prompt has been sent since the session was opened.
    pub has_prompted: bool,
    /// What was skipped in the settings, for the next turn to report.
    pub warnings: Vec<Warning>,
    /// The title that the next turn gives it.
    pub title: Option<String>,
}

impl Drop for OpenSession {
    /// The host may still hold controls, which share the jobs.
    fn drop(&mut self) {
        self.setup.shell.jobs.kill_all();
    }
}

impl OpenSession {
    pub(super) fn new(setup: Setup, writer: Writer) -> Self {
        let warnings = setup.config.load_warnings.clone().filter(|_| setup.subagent.is_none()).unwrap_or_default();
        Self { setup, writer: SharedWriter::new(writer), has_prompted: false, warnings, title: None }
    }
}
