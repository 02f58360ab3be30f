//! Makes the parts of a turn from a session's [`Setup`]. Each part gets only what it needs of it.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::briefing::Briefing;
use super::call_context::CallContexts;
use super::gate::{Checkpointer, FailureTracker, Gate, GateParts, Judge};
use super::hook_runner::{HookRunner, HookSite};
use super::state::Setup;
use crate::backend::AgentGuards;
use crate::config::Config;
use crate::session::Capabilities;
use crate::system::text::Redaction;

/// What all parts of one turn share.
pub(super) struct Assembly<'a> {
    pub setup: &'a Setup,
    pub backend: Capabilities,
    pub redaction: Redaction,
    pub cancel: CancellationToken,
}

impl<'a> Assembly<'a> {
    pub(super) fn new(setup: &'a Setup, backend: Capabilities, cancel: CancellationToken) -> Self {
        Self { setup, backend, redaction: setup.config.redaction(), cancel }
    }

    pub(super) fn hook_runner(&self) -> HookRunner {
        let setup = self.setup;
        let site = HookSite {
            workspace: setup.workspace.clone(),
            store: setup.store.clone(),
            permissions: setup.permissions.clone(),
            shell: setup.shell.clone(),
            subagent: setup.subagent.clone(),
        };
        HookRunner::new(&setup.config.hooks, site, self.backend, &self.redaction, &self.cancel)
    }

    pub(super) fn gate(&self, hooks: &HookRunner) -> Gate {
        let Setup { config, workspace, store, subagent, .. } = self.setup;
        let judge = Judge {
            permissions: self.setup.permissions.clone(),
            workspace: workspace.clone(),
            tools: self.setup.tools.clone(),
            redaction: self.redaction.clone(),
            secrets: config.redact.then(|| config.secrets.clone()),
            backend: self.backend,
        };
        let parent = subagent.as_ref().map(|subagent| subagent.parent.clone());
        let failures = FailureTracker::new(config.repeated_failure_limit, config.stop_on_missing_environment);
        Gate::new(GateParts {
            judge,
            hooks: hooks.clone(),
            checkpointer: Checkpointer::new(workspace, store, parent, &self.cancel),
            write_order: self.setup.write_order.clone(),
            remote_sync: Some(self.setup.remote_sync.clone()),
            failures: self.backend.needs_requests().then_some(failures),
            reports_diffs: config.reports_details,
            cancel: self.cancel.clone(),
        })
    }

    pub(super) fn call_contexts(&self) -> CallContexts {
        let setup = self.setup;
        CallContexts {
            workspace: setup.workspace.clone(),
            store: setup.store.clone(),
            permissions: setup.permissions.clone(),
            shell: setup.shell.clone(),
            sandbox: setup.sandbox.clone(),
            redaction: self.redaction.clone(),
            reports_output: setup.config.reports_details,
            cancel: self.cancel.clone(),
        }
    }

    pub(super) fn briefing(&self) -> Briefing {
        let Setup { config, workspace, tools, permissions, .. } = self.setup;
        Briefing {
            workspace: workspace.clone(),
            tools: tools.clone(),
            permissions: permissions.clone(),
            backend: self.backend,
            redaction: self.redaction.clone(),
            role: config.system_prompt.clone(),
            further_instructions: config.append_system_prompt.clone(),
            can_defer_tools: false,
            shows_git_status: !config.guards.skips_git_status,
            shaping_settings: self.shaping_settings(),
        }
    }

    /// The settings that shape a preamble. One that has its default is null.
    fn shaping_settings(&self) -> Vec<Value> {
        let Config { system_prompt, tools, json_schema, mcp_configs, servers, .. } = &*self.setup.config;
        let mut settings = vec![json!(system_prompt), json!(tools), json!(json_schema)];
        if !mcp_configs.is_empty() {
            settings.extend(servers.iter().map(|(name, _)| json!(name)));
        }
        settings
    }
}

/// The guards as they stand now. The host or a command may add a rule before any turn.
pub(super) fn agent_guards(setup: &Setup) -> Arc<AgentGuards> {
    Arc::new(AgentGuards {
        policy: setup.permissions.policy(),
        sandbox: setup.sandbox.clone(),
        hooks: setup.config.hooks.clone(),
        servers: setup.config.servers.clone(),
    })
}
