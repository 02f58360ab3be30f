//! Combines the policy, the hooks' decision and the placeholder guard into one ruling on a call.

use std::path::PathBuf;

use serde_json::json;

use super::placeholders::adds_placeholder;
use crate::config::{Search, Secrets};
use crate::engine::permissions::Permissions;
use crate::policy::hooks::Decision;
use crate::policy::permission::{Access, Judgement, Policy, Rule, Verdict};
use crate::session::{Capabilities, Digest, ToolUse};
use crate::system::text::{Redaction, mentions};
use crate::tools::ToolSet;
use crate::tools::route::{Template, skill};
use crate::workspace::Workspace;

pub(super) enum Ruling {
    Allow,
    Ask(Approval),
    Deny(String),
    /// The call would write a placeholder in place of a secret.
    Placeholder,
    /// The call would need approval, and then fail with this message.
    Futile(String),
}

/// What the user has to approve.
pub(super) struct Approval {
    pub preview: String,
    /// The rules that "always" adds.
    pub rules: Vec<Rule>,
    /// Why no rule and no hook can stand in for the user, if so.
    pub reason: Option<String>,
}

/// Rules on calls. That parses commands and reads files, so it is done on another thread.
#[derive(Clone)]
pub(in crate::engine) struct Judge {
    pub permissions: Permissions,
    pub workspace: Workspace,
    pub tools: ToolSet,
    pub redaction: Redaction,
    /// Learns the secrets in the files that a call names. `None` if nothing is redacted.
    pub secrets: Option<Secrets>,
    pub backend: Capabilities,
}

/// One call, and what is known about it so far.
pub(super) struct Case {
    pub call: ToolUse,
    pub access: Access,
    pub hook_decision: Option<Decision>,
    pub reason_to_ask: Option<String>,
    pub has_redacted: bool,
    /// For a call that writes a file: the content that the model last saw of it.
    pub seen: Option<Digest>,
    /// Where a command would start.
    pub folder: PathBuf,
    /// How far to look for new `.env` files, whose secrets the call might show.
    pub search: Search,
}

pub(super) struct Decided {
    pub ruling: Ruling,
    /// Whether the call is known to only read.
    pub only_reads: bool,
    /// The files that it names.
    pub files: Vec<PathBuf>,
}

impl Judge {
    pub(super) fn decide(&self, case: &Case) -> Decided {
        let policy = Policy { shell_folder: Some(case.folder.clone()), ..self.permissions.policy() };
        let Judgement { verdict, only_reads, files } = policy.judge(&case.call, &case.access);
        if let Some(secrets) = &self.secrets {
            secrets.learn_files(&self.workspace, case.search, &files);
        }
        let ruling = match self.ruling(case, verdict, only_reads) {
            Ruling::Ask(_) if let Some(failure) = self.foreseen_failure(case, &policy) => Ruling::Futile(failure),
            ruling => ruling,
        };
        Decided { ruling, only_reads, files }
    }

    /// Why an edit cannot succeed, if so. That tells of the file, so it is looked at only if it may be read unasked.
    fn foreseen_failure(
        &self,
        Case { call, access, seen, hook_decision, .. }: &Case,
        policy: &Policy,
    ) -> Option<String> {
        let Access::Write(path) = access else { return None };
        let may_read = policy.is_inside(path) && !policy.hidden_files(None).contains(&self.workspace.resolve(path));
        if !may_read || self.backend.runs_tools || *hook_decision == Some(Decision::Ask) {
            return None;
        }
        let rehearsal = self.tools.prepare(call).ok()?.rehearse(&self.workspace, &self.redaction, seen.as_ref());
        rehearsal.err().map(|error| error.to_string())
    }

    /// What a call would change in a file. Claude Code's tools take the same input as qport's, so this serves both.
    pub(super) fn diff(&self, call: &ToolUse) -> Option<String> {
        self.tools.prepare(call).ok()?.diff(&self.workspace, &self.redaction)
    }

    fn ruling(&self, case: &Case, verdict: Verdict, only_reads: bool) -> Ruling {
        let (rules, reason) = match (verdict, case.hook_decision) {
            // No hook overrides a deny rule.
            (Verdict::Deny(reason), _) => return Ruling::Deny(reason),
            _ if !only_reads
                && adds_placeholder(&case.call, &case.access, case.has_redacted, &self.redaction, &self.workspace) =>
            {
                return Ruling::Placeholder;
            }
            _ if self.backend.runs_tools
                && self.permissions.is_planning()
                && matches!(&case.access, Access::Skill(name) if self.skill_acts(name)) =>
            {
                return Ruling::Deny("plan mode allows only reading".to_owned());
            }
            (Verdict::Confirm(reason), _) => (Vec::new(), Some(reason)),
            (_, Some(Decision::Ask)) => {
                (Vec::new(), case.reason_to_ask.clone().or_else(|| Some("a hook says to ask".to_owned())))
            }
            _ if matches!(case.access, Access::ProposePlan(_)) => (Vec::new(), None),
            _ if matches!(&case.access, Access::Skill(name) if !self.skill_acts(name)) => return Ruling::Allow,
            // A hook can stand in for a missing allow rule.
            (Verdict::Ask(rules), None) => (rules, None),
            _ => return Ruling::Allow,
        };
        Ruling::Ask(Approval { preview: self.preview(case), rules, reason })
    }

    /// Whether a skill is more than text. Claude Code runs a skill's commands and attaches its files past the gate.
    fn skill_acts(&self, name: &str) -> bool {
        let acts_unseen = |skill: &Template| {
            self.backend.runs_tools && (!skill.commands().is_empty() || !mentions(&skill.body).is_empty())
        };
        skill(&self.workspace, name)
            .is_some_and(|skill| skill.is_trusted && (!skill.allowed.is_empty() || acts_unseen(&skill)))
    }

    /// What the user is shown when asked: the diff, the command, the path or the plan.
    fn preview(&self, case: &Case) -> String {
        self.diff(&case.call).unwrap_or_else(|| match &case.access {
            Access::Run(text) | Access::ProposePlan(text) => text.clone(),
            Access::Read(path) | Access::Write(path) => self.workspace.resolve(path).display().to_string(),
            _ => format!("{:#}", json!(case.call.input)),
        })
    }
}
