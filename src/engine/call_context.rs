//! Gives each call that qport runs itself what it needs.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::event::Event;
use super::permissions::Permissions;
use super::question::ToolCall;
use super::recorder::Recorder;
use super::shell::{Shell, working_folder};
use crate::policy::permission::leaves_sandbox;
use crate::policy::sandbox::Sandbox;
use crate::record::store::Store;
use crate::session::ToolUse;
use crate::session::context::WindowPlan;
use crate::system::text::Redaction;
use crate::tools::Context;
use crate::workspace::Workspace;

/// What the calls of one turn have in common.
pub(super) struct CallContexts {
    pub workspace: Workspace,
    pub store: Store,
    pub permissions: Permissions,
    pub shell: Shell,
    pub sandbox: Option<Arc<Sandbox>>,
    pub redaction: Redaction,
    /// Whether the host wants a command's output as it comes.
    pub reports_output: bool,
    pub cancel: CancellationToken,
}

impl CallContexts {
    /// What a call is given to run with. Its output, as it comes, goes to `events`.
    pub(super) fn of(
        &self,
        call: &ToolUse,
        recorder: &Recorder<'_>,
        plan: WindowPlan,
        events: Option<&UnboundedSender<Event>>,
    ) -> Context {
        let policy = self.permissions.policy();
        let report = |events: &UnboundedSender<Event>| {
            let events = events.clone();
            let call = ToolCall::of(call);
            // The receiver lives for as long as the call does.
            Box::new(move |last_lines| drop(events.send(Event::ToolOutput { call: call.clone(), last_lines })))
                as Box<_>
        };
        Context {
            workspace: self.workspace.clone(),
            folder: working_folder(&recorder.settings, &policy),
            shell_setup: self.shell.setup(),
            profile: self.shell.profile.clone(),
            jobs: self.shell.jobs.clone(),
            on_output: events.filter(|_| self.reports_output).map(report),
            policy,
            redaction: self.redaction.clone(),
            store: self.store.clone(),
            session: recorder.session().id().clone(),
            output_bytes: plan.output_bytes,
            window: plan.window,
            answers: call.input.get("answers").cloned(),
            cancel: self.cancel.clone(),
            seen: None,
            log: recorder.log_for(&call.id),
            subagents: None,
            searcher: None,
            sandbox: self.sandbox.clone().filter(|_| !leaves_sandbox(call)),
        }
    }
}
