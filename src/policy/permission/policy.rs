//! Applies the rules and the mode to one call.

use std::path::{Path, PathBuf};

use super::access::Access;
use super::edits::Editable;
use super::mode::PermissionMode;
use super::path_pattern::PathSet;
use super::protected::protected_part;
use super::reads::Readable;
use super::rule::Rule;
use super::subject::Subject;
use super::unasked::Unasked;
use super::wildcard::Fit;
use crate::session::ToolUse;
use crate::system::text::one_line;
use crate::workspace::Workspace;

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Allow,
    /// No rule allows it. With those that would.
    Ask(Vec<Rule>),
    /// Only the user can allow it, this once. With the reason.
    Confirm(String),
    /// With the reason.
    Deny(String),
}

#[derive(Debug)]
pub(crate) struct Judgement {
    pub verdict: Verdict,
    /// Whether the call is known to leave the workspace as it is.
    pub only_reads: bool,
    /// The files that it names.
    pub files: Vec<PathBuf>,
}

/// What the settings forbid in every mode, beside the rules.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Restrictions {
    pub never_asks: bool,
    pub blocks_reads_outside: bool,
    pub blocks_writes_outside: bool,
    pub blocks_leaving_sandbox: bool,
    pub blocks_background_jobs: bool,
}

/// Whether commands run in a sandbox.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Confinement {
    None,
    /// They need a rule all the same.
    Sandbox,
    SandboxUnasked,
}

#[derive(Debug, Clone)]
pub(crate) struct Policy {
    pub mode: PermissionMode,
    pub allowed: Vec<Rule>,
    pub asked: Vec<Rule>,
    pub disallowed: Vec<Rule>,
    /// For a subagent with a list of tools: a call must fit one of these, beside being allowed.
    pub only: Option<Vec<Rule>>,
    pub restrictions: Restrictions,
    pub confinement: Confinement,
    pub workspace: Workspace,
    /// The folders that count as part of the workspace, with links resolved.
    pub added_folders: Vec<PathBuf>,
    /// Where the shell stands after earlier commands.
    pub shell_folder: Option<PathBuf>,
    pub store: PathBuf,
}

/// Whether a call asks to run outside the sandbox.
pub(crate) fn leaves_sandbox(call: &ToolUse) -> bool {
    call.input.get("dangerouslyDisableSandbox").is_some_and(|value| !value.is_null() && value != false)
}

impl Policy {
    pub(crate) fn judge(&self, call: &ToolUse, access: &Access) -> Judgement {
        let subject = Subject::of(call, access, &self.workspace).also_from(self.shell_folder.as_deref());
        let unasked = self.unasked(&subject);
        let only_reads = access.is_read_only() || unasked.only_reads;
        let verdict = match self.objection(&subject, only_reads) {
            Some(objection) => objection,
            None if self.is_allowed_by_mode(access) => Verdict::Allow,
            None => self.verdict_of_rules(&subject, &unasked, only_reads),
        };
        Judgement { verdict, only_reads, files: subject.files().keys().cloned().collect() }
    }

    fn unasked(&self, subject: &Subject<'_>) -> Unasked {
        let Some(script) = subject.plain_script() else { return Unasked::default() };
        let readable = self.readable();
        // A rule against all edits is not about commands, but the mode must not open a way around it.
        let mut restricting = self.disallowed.iter().chain(&self.asked);
        let guards_all_edits =
            restricting.any(|rule| rule.is_whole_tool() && (rule.may_be_for("Edit") || rule.may_be_for("Write")));
        let accepts_edits = self.mode == PermissionMode::AcceptEdits && !guards_all_edits;
        let editable = accepts_edits.then(|| Editable {
            readable: &readable,
            guarded: PathSet::of(self.places_against(&["Read", "Edit", "Write"])),
            store: &self.store,
        });
        let may_write = |path: &Path| {
            let real = self.workspace.resolve(path);
            let allows = |rule: &Rule| rule.is_for("Edit") && rule.allows_path(&real, &self.workspace);
            (accepts_edits && self.is_inside(path)) || (!guards_all_edits && self.allowed.iter().any(allows))
        };
        Unasked::of(script, subject.start(), &readable, editable.as_ref(), may_write)
    }

    fn verdict_of_rules(&self, subject: &Subject<'_>, unasked: &Unasked, only_reads: bool) -> Verdict {
        let for_paths = if only_reads {
            Vec::new()
        } else {
            subject.missing_path_rules(&self.allowed, |path| self.is_inside(path))
        };
        match subject.missing_rules(&self.allowed, unasked) {
            None if for_paths.is_empty() => Verdict::Allow,
            for_call => Verdict::Ask([for_call.unwrap_or_default(), for_paths].concat()),
        }
    }

    /// Why no rule can allow the call, if so.
    fn objection(&self, subject: &Subject<'_>, only_reads: bool) -> Option<Verdict> {
        if subject.is_beyond_limits() {
            let reason = "the command is longer than 128 KiB, or nested too deeply to be judged; put it in a script";
            return Some(Verdict::Deny(reason.to_owned()));
        }
        let forbidding = best_fit(&self.disallowed, subject);
        if let Some((Fit::Yes, rule)) = forbidding {
            return Some(Verdict::Deny(format!("the rule {rule} forbids it")));
        }
        if let Some(reason) = self.reason_to_deny(subject, only_reads) {
            return Some(Verdict::Deny(reason.to_owned()));
        }
        let in_doubt =
            forbidding.map(|(_, rule)| format!("the rule {rule} may forbid it, depending on what the shell works out"));
        in_doubt.or_else(|| self.reason_to_confirm(subject)).map(Verdict::Confirm)
    }

    fn roots(&self) -> impl Iterator<Item = &Path> {
        self.added_folders.iter().map(PathBuf::as_path).chain([self.workspace.boundary()])
    }

    /// Whether a path leads into the workspace, or into a folder that the user has added.
    pub(crate) fn is_inside(&self, path: &Path) -> bool {
        let real = self.workspace.resolve(path);
        self.roots().any(|root| real.starts_with(root))
    }

    fn readable(&self) -> Readable<'_> {
        Readable { workspace: &self.workspace, roots: self.roots().collect(), guarded: self.guarded_files() }
    }

    /// The files that rules forbid reading, or ask about. `None` if there are no such rules.
    pub(crate) fn guarded_files(&self) -> Option<PathSet> {
        let places = self.places_against_reading(self.disallowed.iter().chain(&self.asked));
        (!places.is_empty()).then(|| PathSet::of(places))
    }

    /// Whether a rule allows this very host, by its name and not by a wildcard.
    #[cfg(feature = "web-fetch")]
    pub(crate) fn names_host(&self, host: &str) -> bool {
        use super::rule::Pattern;

        self.allowed.iter().any(|rule| matches!(&rule.pattern, Pattern::Domain(pattern) if pattern.is(host)))
    }

    /// What runs unasked beside reading, in words for the model. `None` if that is nothing, or everything.
    pub(crate) fn allowances(&self) -> Option<String> {
        const MAX_LISTED_RULES: usize = 40;
        let mut parts = match self.mode {
            PermissionMode::BypassPermissions | PermissionMode::Plan => return None,
            PermissionMode::AcceptEdits => {
                vec!["edits inside the workspace, also by mkdir, touch, cp, mv, rm and > with plain paths".to_owned()]
            }
            PermissionMode::Default | PermissionMode::DontAsk => Vec::new(),
        };
        parts.extend((self.confinement == Confinement::SandboxUnasked).then(|| "commands in the sandbox".to_owned()));
        parts.extend(self.added_folders.iter().map(|folder| format!("the same in {}", folder.display())));
        // The latest were given for this run or this project.
        let unlisted = self.allowed.len().saturating_sub(MAX_LISTED_RULES);
        parts.extend(self.allowed[unlisted..].iter().map(|rule| one_line(&rule.to_string(), 100)));
        parts.extend((unlisted > 0).then(|| format!("{unlisted} more rules")));
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// Whether the user may be asked at all.
    pub(crate) fn may_ask(&self) -> bool {
        !self.restrictions.never_asks && self.mode != PermissionMode::DontAsk
    }

    fn reason_to_deny(&self, subject: &Subject<'_>, only_reads: bool) -> Option<&'static str> {
        match subject.access {
            _ if self.mode == PermissionMode::Plan && !only_reads => {
                Some("plan mode allows only reading, and that goes for each command of a line")
            }
            Access::Read(_) | Access::Write(_) if self.is_blocked_outside(subject) => {
                Some("the settings forbid that outside the working folder")
            }
            Access::Run(_) | Access::Read(_) | Access::Write(_) | Access::Fetch(_) | Access::Search
                if self
                    .only
                    .as_ref()
                    .is_some_and(|only| subject.missing_rules(only, &Unasked::default()).is_some()) =>
            {
                Some("the subagent's list of tools does not cover it")
            }
            Access::Run(_) | Access::Subagent(_)
                if self.restrictions.blocks_background_jobs && subject.call.is_for_background() =>
            {
                Some("the settings allow no background jobs")
            }
            _ if self.restrictions.blocks_leaving_sandbox && self.is_leaving_sandbox(subject) => {
                Some("the settings let no command out of the sandbox")
            }
            _ => None,
        }
    }

    fn reason_to_confirm(&self, subject: &Subject<'_>) -> Option<String> {
        if let Some((_, rule)) = best_fit(&self.asked, subject) {
            return Some(format!("the rule {rule} says to ask"));
        } else if let Access::Remote { needs_user: true, .. } = subject.access {
            return Some("its server says to ask".to_owned());
        } else if self.is_leaving_sandbox(subject) {
            return Some("only the user can let a command out of the sandbox".to_owned());
        } else if self.is_blocked_outside(subject) {
            return Some("it names a file outside the working folder".to_owned());
        } else if let Some(what) = subject.critical_removal(&self.kept_folders()) {
            return Some(format!("it may remove {what}"));
        } else if self.mode == PermissionMode::BypassPermissions && !self.restrictions.blocks_writes_outside {
            return None;
        }
        let mut written = subject.files().iter().filter(|(_, is_written)| **is_written);
        let name = written.find_map(|(file, _)| protected_part(file, &self.workspace, &self.store))?;
        Some(format!("{name} decides what runs later"))
    }

    /// The folders that only the user can have removed.
    fn kept_folders(&self) -> Vec<PathBuf> {
        let home = self.workspace.env.get("HOME").map(|home| self.workspace.resolve(Path::new(home)));
        self.added_folders.iter().cloned().chain(home).chain([self.workspace.cwd().to_owned()]).collect()
    }

    fn is_leaving_sandbox(&self, subject: &Subject<'_>) -> bool {
        self.confinement != Confinement::None
            && matches!(subject.access, Access::Run(_))
            && leaves_sandbox(subject.call)
    }

    fn is_blocked_outside(&self, subject: &Subject<'_>) -> bool {
        let Restrictions { blocks_reads_outside, blocks_writes_outside, .. } = self.restrictions;
        let is_blocked = |(file, is_written): (&PathBuf, &bool)| {
            let mut inside = self.added_folders.iter().map(PathBuf::as_path).chain([self.workspace.cwd()]);
            let is_outside =
                !inside.any(|folder| self.workspace.resolve(file).starts_with(folder)) && !file.starts_with("/dev");
            is_outside && if *is_written { blocks_writes_outside } else { blocks_reads_outside }
        };
        (blocks_reads_outside || blocks_writes_outside) && subject.files().iter().any(is_blocked)
    }

    fn is_allowed_by_mode(&self, access: &Access) -> bool {
        match access {
            _ if self.mode == PermissionMode::BypassPermissions => true,
            Access::Read(path) => self.is_inside(path),
            Access::Write(path) => self.mode == PermissionMode::AcceptEdits && self.is_inside(path),
            Access::Run(_) => self.confinement == Confinement::SandboxUnasked,
            Access::Fetch(_) | Access::Search | Access::Skill(_) => false,
            other => other.is_read_only(),
        }
    }

    /// The places that rules for one of these tools forbid, or would have to ask about.
    pub(crate) fn places_against(&self, tools: &[&str]) -> Vec<(PathBuf, String)> {
        let rules = self.disallowed.iter().chain(&self.asked).filter(|rule| tools.iter().any(|tool| rule.is_for(tool)));
        rules.flat_map(|rule| rule.places(&self.workspace)).collect()
    }

    /// The files that searches and diffs must leave out. A rule that asks about `start` itself has had its answer.
    pub(crate) fn hidden_files(&self, start: Option<&Path>) -> PathSet {
        let is_answered = |rule: &Rule| {
            start.is_some_and(|start| PathSet::of(self.places_against_reading([rule].into_iter())).contains(start))
        };
        let unanswered = self.asked.iter().filter(|rule| !is_answered(rule));
        PathSet::of(self.places_against_reading(self.disallowed.iter().chain(unanswered)))
    }

    fn places_against_reading<'r>(&self, rules: impl Iterator<Item = &'r Rule>) -> Vec<(PathBuf, String)> {
        let places = |rule: &Rule| match rule.is_whole_tool() {
            true if rule.may_be_for("Read") => vec![(PathBuf::from("/"), String::new())],
            _ if ["Read", "Grep", "Glob"].iter().any(|tool| rule.is_for(tool)) => rule.places(&self.workspace),
            _ => Vec::new(),
        };
        rules.flat_map(places).collect()
    }
}

/// The rule that fits best, if any may.
fn best_fit<'r>(rules: &'r [Rule], subject: &Subject<'_>) -> Option<(Fit, &'r Rule)> {
    // With thousands of rules about files, one look at all of them is far quicker than one at each.
    let names_no_file = !subject.names_a_file_of(rules);
    rules
        .iter()
        .rev()
        .filter(|rule| !(names_no_file && subject.fits_only_by_file(rule)))
        .map(|rule| (subject.fit(rule), rule))
        .filter(|(fit, _)| *fit != Fit::No)
        .max_by_key(|(fit, _)| *fit)
}
