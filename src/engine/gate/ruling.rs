//! Combines the policy, the hooks' decision and the placeholder guard into one ruling on a call.

use std::path::PathBuf;

use serde_json::json;

use super::placeholders::adds_placeholder;
use crate::config::Search;
use crate::engine::state::Setup;
use crate::policy::hooks::Decision;
use crate::policy::permission::{Access, Judgement, Policy, Rule, Verdict};
use crate::session::{BackendKind, ToolUse};
use crate::system::text::{Redaction, mentions};
use crate::tools::route::{Template, skill};

pub(super) enum Ruling {
    Allow,
    Ask(Approval),
    Deny(String),
    /// The call would write a placeholder in place of a secret.
    Placeholder,
}

/// What the user has to approve.
pub(super) struct Approval {
    pub preview: String,
    /// The rules that "always" adds.
    pub rules: Vec<Rule>,
    /// Why no rule and no hook can stand in for the user, if so.
    pub reason: Option<String>,
}

/// A call with all that is needed to rule on it. That parses commands and reads files, so it is done on another thread.
pub(super) struct Case {
    pub setup: Setup,
    pub redaction: Redaction,
    pub call: ToolUse,
    pub access: Access,
    pub hook_decision: Option<Decision>,
    pub reason_to_ask: Option<String>,
    pub backend: BackendKind,
    pub has_redacted: bool,
    /// Where a command would start.
    pub folder: PathBuf,
    /// How far to look for new `.env` files, whose secrets the call might show.
    pub search: Search,
}

impl Case {
    /// The ruling, whether the call is known to only read, and the files that it names.
    pub(super) fn judge(&self) -> (Ruling, bool, Vec<PathBuf>) {
        let policy = Policy { shell_folder: Some(self.folder.clone()), ..self.setup.permissions.policy() };
        let Judgement { verdict, only_reads, files } = policy.judge(&self.call, &self.access);
        if self.setup.config.redact {
            self.setup.config.secrets.learn_files(&self.setup.workspace, self.search, &files);
        }
        (self.ruling(verdict, only_reads), only_reads, files)
    }

    fn ruling(&self, verdict: Verdict, only_reads: bool) -> Ruling {
        let (rules, reason) = match (verdict, self.hook_decision) {
            // No hook overrides a deny rule.
            (Verdict::Deny(reason), _) => return Ruling::Deny(reason),
            _ if !only_reads
                && adds_placeholder(
                    &self.call,
                    &self.access,
                    self.has_redacted,
                    &self.redaction,
                    &self.setup.workspace,
                ) =>
            {
                return Ruling::Placeholder;
            }
            _ if self.backend != BackendKind::Api
                && self.setup.permissions.is_planning()
                && matches!(&self.access, Access::Skill(name) if self.skill_acts(name)) =>
            {
                return Ruling::Deny("plan mode only reads".to_owned());
            }
            (Verdict::Confirm(reason), _) => (Vec::new(), Some(reason)),
            (_, Some(Decision::Ask)) => {
                (Vec::new(), self.reason_to_ask.clone().or_else(|| Some("a hook says to ask".to_owned())))
            }
            _ if matches!(self.access, Access::ProposePlan(_)) => (Vec::new(), None),
            _ if matches!(&self.access, Access::Skill(name) if !self.skill_acts(name)) => return Ruling::Allow,
            // A hook can stand in for a missing allow rule.
            (Verdict::Ask(rules), None) => (rules, None),
            _ => return Ruling::Allow,
        };
        Ruling::Ask(Approval { preview: self.preview(), rules, reason })
    }

    /// Whether a skill is more than text. Claude Code runs a skill's commands and attaches its files past the gate.
    fn skill_acts(&self, name: &str) -> bool {
        let acts_unseen = |skill: &Template| {
            self.backend != BackendKind::Api && (!skill.commands().is_empty() || !mentions(&skill.body).is_empty())
        };
        skill(&self.setup.workspace, name)
            .is_some_and(|skill| skill.is_trusted && (!skill.allowed.is_empty() || acts_unseen(&skill)))
    }

    /// What the user is shown when asked: the diff, the command, the path or the plan.
    fn preview(&self) -> String {
        let Setup { tools, workspace, .. } = &self.setup;
        // Claude Code's tools take the same input as qport's, so qport's can show their changes too.
        let diff = tools.prepare(&self.call).ok().and_then(|call| call.diff(workspace, &self.redaction));
        diff.unwrap_or_else(|| match &self.access {
            Access::Run(text) | Access::ProposePlan(text) => text.clone(),
            Access::Read(path) | Access::Write(path) => workspace.resolve(path).display().to_string(),
            _ => format!("{:#}", json!(self.call.input)),
        })
    }
}
