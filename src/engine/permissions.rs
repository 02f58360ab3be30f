//! The policy as it stands, with what the user has granted since the engine started.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::config::Config;
use crate::permission::{PermissionMode, Policy, Rule};
use crate::store::Store;
use crate::workspace::Workspace;

/// Clones share the policy, so what the user grants to a subagent holds for its parent too.
#[derive(Debug, Clone)]
pub(super) struct Permissions(Arc<Mutex<Policy>>);

impl Permissions {
    pub(super) fn new(config: &Config, workspace: &Workspace, store: &Store) -> Self {
        Self(Arc::new(Mutex::new(Policy {
            mode: config.permission_mode,
            allowed: config.allowed_tools.clone(),
            asked: config.asked_tools.clone(),
            disallowed: config.disallowed_tools.clone(),
            workspace: workspace.clone(),
            store: store.directory().to_owned(),
        })))
    }

    fn get(&self) -> MutexGuard<'_, Policy> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn policy(&self) -> Policy {
        self.get().clone()
    }

    pub(super) fn mode(&self) -> PermissionMode {
        self.get().mode
    }

    pub(super) fn is_planning(&self) -> bool {
        self.mode() == PermissionMode::Plan
    }

    pub(super) fn allow(&self, rules: Vec<Rule>) {
        self.get().allowed.extend(rules);
    }

    /// After an approved plan, each of its steps still needs its own permission.
    pub(super) fn end_planning(&self) {
        let mut policy = self.get();
        if policy.mode == PermissionMode::Plan {
            policy.mode = PermissionMode::Default;
        }
    }
}
