//! The policy as it stands, with what the user has granted since the engine started.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::config::Config;
use crate::policy::permission::{Confinement, PermissionMode, Policy, Rule};
use crate::record::store::Store;
use crate::tools::route::AgentLimits;
use crate::workspace::Workspace;

/// Clones share the policy, so what the user grants to a subagent holds for its parent too.
#[derive(Debug, Clone)]
pub(super) struct Permissions {
    shared: Arc<Mutex<Policy>>,
    /// What a subagent's definition takes away.
    limits: Arc<AgentLimits>,
    for_turn: Arc<Mutex<TurnRules>>,
    attention: Arc<tokio::sync::Mutex<()>>,
}

/// What the commands and skills of the running turn allow and forbid.
#[derive(Debug, Default)]
pub(super) struct TurnRules {
    pub allowed: Vec<Rule>,
    pub disallowed: Vec<Rule>,
}

impl Permissions {
    pub(super) fn new(config: &Config, workspace: &Workspace, store: &Store) -> Self {
        let confinement = match (config.sandbox, config.sandbox_auto_allow) {
            (false, _) => Confinement::None,
            (true, false) => Confinement::Sandbox,
            (true, true) => Confinement::SandboxUnasked,
        };
        let policy = Policy {
            mode: config.permission_mode,
            allowed: config.allowed_tools.clone(),
            asked: config.asked_tools.clone(),
            disallowed: config.disallowed_tools.clone(),
            only: None,
            added_folders: config
                .additional_directories
                .iter()
                .map(|folder| workspace.resolve_from_root(folder))
                .collect(),
            shell_folder: None,
            restrictions: config.guards.calls,
            confinement,
            workspace: workspace.clone(),
            store: store.directory().to_owned(),
        };
        Self {
            shared: Arc::new(Mutex::new(policy)),
            limits: Arc::default(),
            for_turn: Arc::default(),
            attention: Arc::default(),
        }
    }

    pub(super) fn for_subagent(&self, limits: AgentLimits) -> Self {
        Self { limits: Arc::new(limits), ..self.clone() }
    }

    /// Waits until the user has no other question open, and holds back further ones.
    pub(super) async fn attention(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.attention.lock().await
    }

    fn get(&self) -> MutexGuard<'_, Policy> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn for_turn(&self) -> MutexGuard<'_, TurnRules> {
        self.for_turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn policy(&self) -> Policy {
        let mut policy = self.get().clone();
        policy.mode = self.mode();
        policy.disallowed.extend(self.limits.disallowed.iter().cloned());
        let for_turn = self.for_turn();
        policy.allowed.extend(for_turn.allowed.iter().cloned());
        policy.disallowed.extend(for_turn.disallowed.iter().cloned());
        policy.only.clone_from(&self.limits.tools);
        policy
    }

    /// A subagent's own mode counts only if it is the stricter.
    pub(super) fn mode(&self) -> PermissionMode {
        let shared = self.get().mode;
        self.limits.mode.filter(|own| own.strictness() > shared.strictness()).unwrap_or(shared)
    }

    pub(super) fn is_planning(&self) -> bool {
        self.mode() == PermissionMode::Plan
    }

    pub(super) fn allow(&self, rules: Vec<Rule>) {
        self.get().allowed.extend(rules);
    }

    pub(super) fn forbid(&self, rules: Vec<Rule>) {
        self.get().disallowed.extend(rules);
    }

    pub(super) fn add_folder(&self, folder: PathBuf) {
        self.get().added_folders.push(folder);
    }

    pub(super) fn set_mode(&self, mode: PermissionMode) {
        self.get().mode = mode;
    }

    /// Claude Code runs some commands outside its sandbox if the settings say so, and those need a rule.
    pub(super) fn require_rules_in_sandbox(&self) {
        let mut policy = self.get();
        if policy.confinement == Confinement::SandboxUnasked {
            policy.confinement = Confinement::Sandbox;
        }
    }

    /// After an approved plan, each of its steps still needs its own permission.
    pub(super) fn end_planning(&self) {
        let mut policy = self.get();
        if policy.mode == PermissionMode::Plan {
            policy.mode = PermissionMode::Default;
        }
    }
}
