//! What a host can change in an engine from another task, during a turn too.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::oneshot;

use super::inbox::{Interrupter, QueueRequest, SharedSteering};
use super::permissions::Permissions;
use super::state::Setup;
use super::turn::Prompt;
use crate::config::Config;
use crate::error::Input;
use crate::policy::permission::{PermissionMode, Rule};
use crate::session::models::{Effort, Models};
use crate::system::blocking::unblock;
use crate::tools::Jobs;
use crate::{Error, Result};

/// Steers an engine. What it changes holds from the next request or call, for as long as the engine lives.
///
/// Claude Code runs a turn as a whole, so on the cli backend a message, a model and an effort wait until that is done.
#[derive(Debug, Clone)]
pub struct Controls {
    config: Arc<Config>,
    models: Models,
    permissions: Permissions,
    steering: SharedSteering,
    jobs: Jobs,
    interrupter: Interrupter,
}

/// The permission rules that hold.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Rules {
    /// Calls that match run unasked.
    pub allowed: Vec<Rule>,
    /// Calls that match need the user's approval.
    pub asked: Vec<Rule>,
    /// Calls that match never run.
    pub disallowed: Vec<Rule>,
}

/// A command or a subagent in the background.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Job {
    /// The handle by which the model knows it, such as `m12`.
    pub id: String,
    /// The command, or the call that started the subagent.
    pub command: String,
}

impl Controls {
    pub(super) fn of(setup: &Setup, interrupter: &Interrupter) -> Self {
        Self {
            config: Arc::clone(&setup.config),
            models: setup.models.clone(),
            permissions: setup.permissions.clone(),
            steering: setup.steering.clone(),
            jobs: setup.shell.jobs.clone(),
            interrupter: interrupter.clone(),
        }
    }

    /// Stops the running turn, or else the next one as soon as its prompt is stored.
    ///
    /// The turn keeps what it has, and ends as [interrupted](crate::TurnStatus::Interrupted).
    /// A prompt that may be too large for the window is stored only if it has been found to fit by then.
    pub fn interrupt(&self) {
        self.interrupter.interrupt();
    }

    /// Stores a message for the running turn, which sends it with its next request.
    /// It is `false`, and nothing is stored, if no turn is running.
    ///
    /// If the turn ends first, the message stays [queued](crate::history::Overview::queued). An empty prompt then sends it.
    pub async fn send(&self, text: impl Into<String>) -> Result<bool> {
        let text = text.into();
        let redaction = self.config.redaction();
        if text.trim().is_empty() || text.len() > Prompt::MAX_BYTES {
            return Err(Error::invalid(Input::Prompt, "the message is empty, or longer than 32 MiB"));
        }
        let text = unblock(move || redaction.apply(&text)).await;
        let (stored, is_stored) = oneshot::channel();
        let queue = self.steering.get().queue.clone();
        // If no turn takes the message, it is dropped with its sender.
        drop(queue.map(|queue| queue.send(QueueRequest::Add(text, stored))));
        is_stored.await.map_or(Ok(false), |stored| stored.map(|()| true))
    }

    /// Takes back the last message that was [sent](Self::send) to the running turn. `None` if it is too late for that.
    pub async fn withdraw(&self) -> Result<Option<String>> {
        let (reply, withdrawn) = oneshot::channel();
        let queue = self.steering.get().queue.clone();
        drop(queue.map(|queue| queue.send(QueueRequest::Withdraw(reply))));
        withdrawn.await.unwrap_or(Ok(None))
    }

    /// Lets an existing folder count as part of the workspace, and returns its full path. A sandbox keeps its own list.
    pub fn add_folder(&self, folder: &Path) -> Result<PathBuf> {
        let real = self.permissions.policy().workspace.resolve(folder);
        if !real.is_dir() {
            return Err(Error::invalid(
                Input::Folder,
                format!("{} is not a folder; name an existing one", folder.display()),
            ));
        }
        self.permissions.add_folder(real.clone());
        Ok(real)
    }

    /// The permission mode. An approved plan changes it too.
    pub fn mode(&self) -> PermissionMode {
        self.permissions.mode()
    }

    /// It is an error if the settings forbid the mode.
    pub fn set_mode(&self, mode: PermissionMode) -> Result<()> {
        self.config.guards.ensure_mode_allowed(mode).map(|()| self.permissions.set_mode(mode))
    }

    /// Takes an ID or an alias, and returns the ID. It is an error if the settings forbid the model.
    pub fn set_model(&self, name: &str) -> Result<String> {
        let model = self.models.resolve(name.trim());
        self.config.guards.ensure_model_allowed(&model)?;
        if self.config.max_budget_usd.is_some()
            && !self.config.capabilities().builds_requests
            && !self.models.is_priced(&model)
        {
            return Err(super::budget::unknown_price(&model));
        }
        Ok(self.steering.get().model.insert(model).clone())
    }

    /// How hard the model works, if that is set.
    pub fn effort(&self) -> Option<Effort> {
        self.steering.get().effort.or(self.config.effort)
    }

    /// Returns the effort that now holds, which the settings may have lowered.
    pub fn set_effort(&self, effort: Effort) -> Effort {
        *self.steering.get().effort.insert(self.config.guards.max_effort.map_or(effort, |max| max.min(effort)))
    }

    /// The rules from the settings, and those that were added since.
    pub fn rules(&self) -> Rules {
        let policy = self.permissions.policy();
        Rules { allowed: policy.allowed, asked: policy.asked, disallowed: policy.disallowed }
    }

    /// Adds rules that allow. It is an error if the managed settings admit only their own.
    pub fn allow(&self, rules: Vec<Rule>) -> Result<()> {
        match self.config.guards.only_allow_rules {
            Some(_) => Err(Error::forbidden("the managed settings admit only their own allow rules")),
            None => {
                self.permissions.allow(rules);
                Ok(())
            }
        }
    }

    /// Adds rules that forbid.
    pub fn forbid(&self, rules: Vec<Rule>) {
        self.permissions.forbid(rules);
    }

    /// The commands and subagents that are running in the background, with their IDs.
    pub fn running_jobs(&self) -> Vec<Job> {
        self.jobs.running().into_iter().map(|mark| Job { id: mark.id, command: mark.command }).collect()
    }

    /// Stops one of them, with all that it started. The model is told with its next request.
    pub fn stop_job(&self, id: &str) {
        self.jobs.stop(id);
    }
}
