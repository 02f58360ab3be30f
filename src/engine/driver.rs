//! Chooses and sets up what carries out a session's turns.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::backend::Agent;
use crate::backend::claude_code::{ClaudeCli, ClaudeTui, PipeOptions, Program, checked_args, project_agents};
use crate::backend::model::transport::{self, KeyHelper};
use crate::backend::model::{MessagesApi, ModelClient};
use crate::config::Config;
use crate::error::Input;
use crate::session::models::Models;
use crate::session::{BackendKind, Capabilities, Provider};
use crate::system::blocking::unblock;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// What carries out a turn.
#[derive(Debug)]
pub(super) enum Driver {
    /// A model answers, and qport runs the calls.
    Model(Arc<dyn ModelClient>),
    /// Another program runs the whole turn.
    Agent(Box<dyn Agent>),
    Offline,
}

impl Driver {
    /// The backend that the settings name, or else the first that is available.
    /// `has_run_in_claude_code` spares asking Claude Code whether it is signed in: the turn will show that.
    pub(super) async fn connect(
        config: &Config,
        workspace: &Workspace,
        has_run_in_claude_code: bool,
        cancel: &CancellationToken,
    ) -> Result<Self> {
        if let (Some(model), None | Some(BackendKind::Api)) = (&config.host_model, config.backend) {
            return Ok(Self::Model(Arc::clone(model)));
        }
        match (config.backend, provider(config, workspace)) {
            (None | Some(BackendKind::Api), Some(provider)) => {
                Ok(Self::Model(Arc::new(messages_api(provider, config, workspace).await?)))
            }
            (Some(BackendKind::Api), None) => Err(Error::no_credentials(NO_API_CREDENTIALS)),
            (Some(BackendKind::Cli), _) => Ok(Self::Agent(Box::new(cli(config, workspace).await?))),
            (Some(BackendKind::Tui), _) => Err(Error::invalid(Input::Setting, "there is no tui backend; choose cli")),
            (Some(BackendKind::Offline), _) => Ok(Self::Offline),
            (None, None) => match signed_in_cli(config, workspace, has_run_in_claude_code, cancel).await {
                Ok(claude) => Ok(claude.map_or(Self::Offline, |claude| Self::Agent(Box::new(claude)))),
                Err(Error::NoCredentials { .. }) if config.allow_offline => Ok(Self::Offline),
                Err(Error::NoCredentials { missing: cause }) => {
                    Err(Error::no_credentials(format!("there is no API key, and {cause}")))
                }
                Err(error) => Err(error),
            },
        }
    }

    pub(super) fn kind(&self) -> BackendKind {
        match self {
            Self::Model(_) => BackendKind::Api,
            Self::Agent(_) => BackendKind::Cli,
            Self::Offline => BackendKind::Offline,
        }
    }

    /// What it does by itself.
    pub(super) fn capabilities(&self) -> Capabilities {
        self.kind().capabilities()
    }

    /// Tells this server from others that use the same model names.
    pub(super) fn endpoint(&self) -> &str {
        match self {
            Self::Model(model) => model.endpoint(),
            Self::Agent(_) => Program::ENDPOINT,
            Self::Offline => "",
        }
    }

    /// A model for single requests, such as that for a summary.
    pub(super) fn model(&self) -> Option<Arc<dyn ModelClient>> {
        match self {
            Self::Model(model) => Some(Arc::clone(model)),
            Self::Agent(agent) => Some(agent.summariser()),
            Self::Offline => None,
        }
    }
}

pub(super) const NO_API_CREDENTIALS: &str = "the api backend has no credentials";

/// Who would serve the api backend. `None` if nothing is set up for that.
pub(super) fn provider(config: &Config, workspace: &Workspace) -> Option<Provider> {
    transport::provider_in(&workspace.env, config.api_key_helper.is_some())
}

pub(super) async fn messages_api(provider: Provider, config: &Config, workspace: &Workspace) -> Result<MessagesApi> {
    let helper = config
        .api_key_helper
        .as_ref()
        .map(|command| KeyHelper::new(command, &workspace.env, workspace.cwd(), &config.secrets.known));
    let transport = transport::connect(provider, &workspace.env, helper).await?;
    MessagesApi::new(transport, &config.env, config.max_retries, Duration::from_secs(config.reply_timeout.into()))
}

pub(super) fn claude_program(config: &Config, workspace: &Workspace) -> Result<Program> {
    Program::find(workspace, config.claude_bin.as_deref(), config.max_retries)
}

async fn cli(config: &Config, workspace: &Workspace) -> Result<ClaudeCli> {
    let extra_args = checked_args(&config.claude_args, workspace)?;
    let session_args = session_args(config, workspace)?;
    let program = claude_program(config, workspace)?;
    let workspace = workspace.clone();
    ClaudeCli::new(program, extra_args, session_args, unblock(move || project_agents(&workspace)).await?)
}

/// The settings that Claude Code has a flag of its own for.
fn session_args(config: &Config, workspace: &Workspace) -> Result<Vec<String>> {
    if !config.host_tools.is_empty() || !config.host_hooks.is_empty() || !config.host_servers.is_empty() {
        let cause = "tools, hooks and MCP servers inside the host need the api backend; set ANTHROPIC_API_KEY";
        return Err(Error::invalid(Input::Setting, cause));
    }
    let models = Models::new(&config.models, &workspace.env);
    for name in config.fallback_model.iter().flat_map(|names| names.split(',')) {
        config.guards.ensure_model_allowed(&models.resolve(name.trim()))?;
    }
    let values = [
        ("--system-prompt", config.system_prompt.clone()),
        ("--tools", config.tools.as_ref().map(|tools| tools.join(","))),
        ("--fallback-model", config.fallback_model.clone()),
        ("--json-schema", config.json_schema.as_ref().map(ToString::to_string)),
    ];
    let folders = config
        .additional_directories
        .iter()
        .map(|folder| ("--add-dir", Some(workspace.resolve_from_root(folder).display().to_string())));
    let plugins =
        config.plugin_dirs.iter().map(|folder| ("--plugin-dir", Some(workspace.resolve(folder).display().to_string())));
    let args =
        values.into_iter().chain(folders).chain(plugins).filter_map(|(flag, value)| Some(format!("{flag}={}", value?)));
    Ok(args.chain(config.strict_mcp_config.then(|| "--strict-mcp-config".to_owned())).collect())
}

async fn signed_in_cli(
    config: &Config,
    workspace: &Workspace,
    is_assumed: bool,
    cancel: &CancellationToken,
) -> Result<Option<ClaudeCli>> {
    let claude = cli(config, workspace).await?;
    if !is_assumed {
        // After an interrupt nothing is known, so the turn stores its prompt without a backend and the next one asks again.
        let asked = cancel.run_until_cancelled(claude.ensure_signed_in()).await;
        return asked.map(|signed_in| signed_in.map(|()| claude)).transpose();
    }
    Ok(Some(claude))
}

/// Claude Code's screen, for `qport pipe`.
pub(super) fn tui(config: &Config, workspace: &Workspace, options: PipeOptions) -> Result<ClaudeTui> {
    if config.sandbox {
        let cause = "a pipe cannot confine commands; use the cli backend, or turn the sandbox off";
        return Err(Error::forbidden(cause));
    }
    let mut extra_args = checked_args(&config.claude_args, workspace)?;
    // Its calls never reach qport's gate, and nobody answers its questions. So Claude Code gets these rules as denials.
    let restricting = config.disallowed_tools.iter().chain(&config.asked_tools);
    extra_args.extend(restricting.map(|rule| format!("--disallowedTools={rule}")));
    let projects = workspace.env.claude_dir().map(|folder| folder.join("projects"));
    Ok(ClaudeTui { program: claude_program(config, workspace)?, options, extra_args, projects })
}
