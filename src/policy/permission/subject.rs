//! A call as rules see it, and how each rule fits it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::access::Access;
use super::expansion::Expander;
use super::file_programs::{FileUse, file_uses, has_unknown_operand};
use super::named_files::{cd_target, folders, named_files};
use super::path_pattern::PathSet;
use super::possible_commands::Possibilities;
use super::removal::critical_removal;
use super::rule::{Pattern, Rule};
use super::shell::Script;
use super::suggestion;
use super::unasked::Unasked;
use super::wildcard::{Fit, fits_wildcard};
use super::word::Word;
use super::wrappers::unwrapped;
use crate::session::ToolUse;
use crate::workspace::Workspace;

pub(crate) struct Subject<'a> {
    pub(super) call: &'a ToolUse,
    pub(super) access: &'a Access,
    workspace: &'a Workspace,
    shell_folder: Option<&'a Path>,
    /// For a command: all that it may run.
    possible: Possibilities,
    files: OnceCell<BTreeMap<PathBuf, bool>>,
}

impl<'a> Subject<'a> {
    /// It parses a command, and may read folders.
    pub(crate) fn of(call: &'a ToolUse, access: &'a Access, workspace: &'a Workspace) -> Self {
        let possible = if let Access::Run(line) = access { Possibilities::of(line) } else { Possibilities::default() };
        Self { call, access, workspace, shell_folder: None, possible, files: OnceCell::new() }
    }

    /// A command's relative names may also start from this folder.
    pub(super) fn also_from(self, shell_folder: Option<&'a Path>) -> Self {
        Self { shell_folder, ..self }
    }

    /// The folder in which a command starts.
    pub(super) fn start(&self) -> &Path {
        self.shell_folder.unwrap_or(self.workspace.cwd())
    }

    /// The folders in which the line's commands may run.
    fn folders(&self) -> Vec<PathBuf> {
        let targets = self.possible.commands.iter().filter_map(|command| cd_target(command));
        folders(vec![self.start().to_owned()], targets, self.workspace)
    }

    fn expander(&self) -> Expander<'_> {
        Expander { possible: &self.possible, workspace: self.workspace, takes_unset_as_empty: false }
    }

    pub(super) fn is_beyond_limits(&self) -> bool {
        self.possible.scripts.iter().any(|script| script.is_beyond_limits)
    }

    /// What it may remove, if that is a folder in the root, one of those `kept`, or a folder above one.
    pub(super) fn critical_removal(&self, kept: &[PathBuf]) -> Option<String> {
        critical_removal(&Expander { takes_unset_as_empty: true, ..self.expander() }, &self.folders(), kept)
    }

    /// The rules to add, so that a command may use the files that it names outside the workspace.
    /// The rule `Bash` allows those too, but a rule for a program does not.
    pub(super) fn missing_path_rules(&self, allowed: &[Rule], is_inside: impl Fn(&Path) -> bool) -> Vec<Rule> {
        /// One answer cannot be meant for more paths than this.
        const MAX_SUGGESTIONS: usize = 20;
        let mut missing = Vec::new();
        if self.rules_for_it(allowed).iter().any(|rule| rule.is_whole_tool()) {
            return missing;
        }
        for FileUse { path, is_written } in file_uses(&self.expander(), &self.folders()) {
            let family = if is_written { "Edit" } else { "Read" };
            let allows = |rule: &Rule| rule.is_for(family) && rule.allows_path(&path, self.workspace);
            if missing.len() < MAX_SUGGESTIONS && !is_inside(&path) && !allowed.iter().chain(&missing).any(allows) {
                missing.push(suggestion::for_path(family, &path, self.workspace).unwrap_or(Rule::for_tool("Bash")));
            }
        }
        missing
    }

    fn rules_for_it<'r>(&self, allowed: &'r [Rule]) -> Vec<&'r Rule> {
        allowed.iter().filter(|rule| self.names().any(|name| rule.is_for(name))).collect()
    }

    pub(super) fn plain_script(&self) -> Option<&Script> {
        self.possible.scripts.first().filter(|script| script.is_plain)
    }

    /// The names by which rules can mean its tool.
    fn names(&self) -> impl Iterator<Item = &str> {
        [self.call.name.as_str()].into_iter().chain(self.access.other_tool_names())
    }

    /// The files that it names, each by its name and by what that leads to, and whether it is written.
    pub(super) fn files(&self) -> &BTreeMap<PathBuf, bool> {
        self.files.get_or_init(|| match self.access {
            Access::Read(path) | Access::Write(path) => {
                let names = [self.workspace.normalise(path), self.workspace.resolve(path)];
                names.into_iter().map(|name| (name, !self.access.is_read_only())).collect()
            }
            _ => named_files(&self.possible, self.workspace, self.shell_folder),
        })
    }

    /// Whether a rule for its tool may be about this call. That is how a hook's condition is read.
    pub(crate) fn may_fit(&self, rule: &Rule) -> bool {
        self.fit_of_own_rule(rule) != Fit::No
    }

    /// How a rule that forbids or asks fits. One about a file also holds for other tools that name the file.
    pub(super) fn fit(&self, rule: &Rule) -> Fit {
        let against_reading = rule.is_for("Read");
        let is_about_file = matches!(rule.pattern, Pattern::Path(_))
            && (against_reading || rule.is_for("Edit") || rule.is_for("Write"));
        // What must not be read must not be edited either.
        let names_file = || self.names_file(rule, |is_written| is_written || against_reading);
        self.fit_of_own_rule(rule).max(Fit::of(is_about_file && names_file()))
    }

    fn fit_of_own_rule(&self, rule: &Rule) -> Fit {
        if *self.access == Access::PlanFile || !self.names().any(|name| rule.may_be_for(name)) {
            return Fit::No;
        }
        let specifier = rule.specifier.as_deref().unwrap_or_default();
        let fits = |pattern: &str, text: &str| fits_wildcard(&pattern.trim().to_lowercase(), &text.to_lowercase());
        // `Agent(model:opus)` is about a field of the input.
        let field =
            specifier.split_once(':').and_then(|(key, pattern)| Some((self.call.input.get(key.trim())?, pattern)));
        if field.is_some_and(|(value, pattern)| {
            fits(pattern, &value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        }) {
            return Fit::Yes;
        }
        match (&rule.pattern, self.access) {
            (Pattern::Command(pattern), Access::Run(_)) => pattern.fit(&self.possible),
            (Pattern::Path(_), Access::Read(_) | Access::Write(_)) => Fit::of(self.names_file(rule, |_| true)),
            (Pattern::Domain(pattern), Access::Fetch(host)) => Fit::of(pattern.may_mean(host)),
            (Pattern::Other, Access::Skill(name)) => {
                let wanted = skill_in(specifier);
                Fit::of(fits(wanted, name) || name.rsplit(':').next().is_some_and(|last| fits(wanted, last)))
            }
            (Pattern::Other, Access::Subagent(agent)) => Fit::of(fits(specifier, agent)),
            // qport cannot interpret the specifier, so it takes the rule as one for the whole tool.
            _ => Fit::Yes,
        }
    }

    /// Whether any of these rules is about a file that it names.
    pub(super) fn names_a_file_of(&self, rules: &[Rule]) -> bool {
        let all = || PathSet::of(rules.iter().flat_map(|rule| rule.places(self.workspace)));
        let places = (!self.files().is_empty()).then(all);
        places.is_some_and(|places| self.files().keys().any(|file| places.contains(file)))
    }

    /// Whether a rule cannot fit unless it is about a file that the call names.
    pub(super) fn fits_only_by_file(&self, rule: &Rule) -> bool {
        let may_name_field = rule.specifier.as_ref().is_some_and(|specifier| specifier.contains(':'));
        let is_file_call = matches!(self.access, Access::Read(_) | Access::Write(_));
        let is_other_tools = !self.names().any(|name| rule.may_be_for(name));
        matches!(rule.pattern, Pattern::Path(_)) && !may_name_field && (is_file_call || is_other_tools)
    }

    fn names_file(&self, rule: &Rule, counts: impl Fn(bool) -> bool) -> bool {
        let mut files = self.files().iter().filter(|(_, is_written)| counts(**is_written)).peekable();
        let forbidden = files.peek().map(|_| PathSet::of(rule.places(self.workspace)));
        forbidden.is_some_and(|forbidden| files.any(|(file, _)| forbidden.contains(file)))
    }

    /// Whether this rule alone allows all of the call.
    pub(crate) fn is_allowed_by(&self, rule: &Rule) -> bool {
        match (&rule.pattern, self.access) {
            (Pattern::Other, Access::Subagent(agent)) => rule.specifier.as_ref() == Some(agent),
            _ => {
                self.names().any(|name| rule.is_for(name))
                    && self.missing_rules(std::slice::from_ref(rule), &Unasked::default()).is_none()
            }
        }
    }

    /// `None` if the rules allow the call. Otherwise, those to add. What is `unasked` of a line needs none.
    pub(super) fn missing_rules(&self, allowed: &[Rule], unasked: &Unasked) -> Option<Vec<Rule>> {
        let rules = self.rules_for_it(allowed);
        match self.access {
            _ if rules.iter().any(|rule| rule.is_whole_tool()) => None,
            Access::Run(line) => self.missing_for_line(line, &rules, unasked),
            Access::Read(path) | Access::Write(path) => self.missing_for_path(&self.workspace.resolve(path), &rules),
            Access::Skill(name) => {
                let allows =
                    |rule: &&Rule| rule.specifier.as_deref().is_some_and(|specifier| skill_in(specifier) == name);
                (!rules.iter().any(allows)).then(|| format!("Skill({name})").parse().into_iter().collect())
            }
            Access::Fetch(host) => {
                let allows = |rule: &&Rule| matches!(&rule.pattern, Pattern::Domain(pattern) if pattern.allows(host));
                (!rules.iter().any(allows)).then(|| format!("WebFetch(domain:{host})").parse().into_iter().collect())
            }
            _ => Some(vec![Rule::for_tool(&self.call.name)]),
        }
    }

    fn missing_for_line(&self, line: &str, rules: &[&Rule], unasked: &Unasked) -> Option<Vec<Rule>> {
        let patterns = || {
            rules
                .iter()
                .filter_map(|rule| if let Pattern::Command(pattern) = &rule.pattern { Some(pattern) } else { None })
        };
        let is_spelled_out = |rule: &&Rule| rule.specifier.as_deref() == Some(line.trim());
        if patterns().any(|pattern| pattern.is_line(line)) || rules.iter().any(is_spelled_out) {
            return None;
        }
        let whole_line = || Some(suggestion::for_line(line).into_iter().collect());
        let script =
            self.plain_script().filter(|script| script.redirected_files.is_empty() || unasked.covers_redirects);
        let Some(script) = script else { return whole_line() };
        let others = script.commands.iter().enumerate().filter(|(place, _)| !unasked.covers_command(*place));
        let others: Vec<_> = others.map(|(_, command)| command.as_slice()).collect();
        if others.iter().any(|command| has_unknown_operand(unwrapped(command), &self.expander(), self.start())) {
            return whole_line();
        }
        let is_allowed = |command: &[Word]| patterns().any(|pattern| pattern.allows(command));
        let uncovered = others.into_iter().filter(|command| !is_allowed(command) && !is_allowed(unwrapped(command)));
        let mut missing: Vec<_> = uncovered.map(|command| suggestion::for_command(unwrapped(command))).collect();
        missing.dedup();
        (!missing.is_empty()).then(|| missing.into_iter().flatten().collect())
    }

    fn missing_for_path(&self, real: &Path, rules: &[&Rule]) -> Option<Vec<Rule>> {
        let allows = |rule: &&Rule| rule.allows_path(real, self.workspace);
        let family = if self.access.is_read_only() { "Read" } else { "Edit" };
        (!rules.iter().any(allows)).then(|| suggestion::for_path(family, real, self.workspace).into_iter().collect())
    }
}

/// The name in `Skill(name)`, `Skill(name *)` and `Skill(/name:*)`.
fn skill_in(specifier: &str) -> &str {
    specifier.trim_start_matches('/').trim_end_matches(":*").split(' ').next().unwrap_or_default()
}
