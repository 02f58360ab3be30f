//! What one source says, and which part of that needs the user's trust.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::claude_variables::{chooses_destination, only_restricts};
use super::file::File;
use super::plugins::Marketplace;
use super::values::Values;
use crate::policy::hooks::Hook;
use crate::session::{Digest, Extra};
use crate::system::text::Redaction;
use crate::tools::mcp::ServerConfig;
use crate::workspace::PluginContent;

/// What one file or variable says.
#[derive(Debug, Default)]
pub(super) struct Layer {
    pub source: String,
    pub is_from_project: bool,
    pub values: Values,
    pub hooks: Vec<Hook>,
    pub disables_hooks: bool,
    /// Claude Code's `model`. Unlike qport's own key, a project's needs trust.
    pub model: Option<String>,
    /// What the project's commands, skills and instructions ask for, each in the words of its request.
    pub customisations: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub servers: Vec<(String, ServerConfig)>,
    pub warnings: Vec<String>,
    pub is_managed: bool,
    /// The keys that qport does not honour.
    pub ignored_keys: Vec<String>,
    /// The events of its hooks that qport does not have.
    pub unknown_events: Vec<String>,
    /// Whether each plugin is enabled, by its ID.
    pub plugins: BTreeMap<String, bool>,
    pub plugin_options: BTreeMap<String, Extra>,
    pub marketplaces: BTreeMap<String, Marketplace>,
    /// Whether it is what a plugin brings.
    pub is_plugin: bool,
    /// That plugin's commands, skills and agents.
    pub plugin: Option<PluginContent>,
    /// The variables that would choose where prompts go, and that were dropped for lack of trust.
    pub untrusted_destinations: Vec<(String, String)>,
}

// Trust records hold the texts of the requests, so rewording one would withdraw the user's trust.
impl Layer {
    pub(super) fn of(file: &File) -> Self {
        Self {
            source: file.name.clone(),
            is_from_project: file.is_from_project,
            is_managed: file.is_managed,
            ..Self::default()
        }
    }

    fn hook_request(&self, hook: &Hook) -> String {
        let condition = hook.condition.as_ref().map(|rule| format!(" if {:?}", rule.to_string()));
        self.unconditional_request(hook) + &condition.unwrap_or_default()
    }

    /// A work tree and its main checkout may both have a file, whose hooks must run only once.
    pub(super) fn drop_repeated_hooks(&mut self, earlier: &[Self]) {
        let known: Vec<_> =
            earlier.iter().flat_map(|layer| layer.hooks.iter().map(|hook| layer.hook_request(hook))).collect();
        self.hooks = self.hooks.iter().filter(|hook| !known.contains(&self.hook_request(hook))).cloned().collect();
    }

    fn unconditional_request(&self, hook: &Hook) -> String {
        let source = if hook.agent.is_some() { &hook.source } else { &self.source };
        format!("{source}: {} hook for {:?}: {:?}", hook.event, hook.matcher.text, hook.command())
    }

    fn server_request(&self, (name, server): &(String, ServerConfig)) -> String {
        format!("{}: MCP server {name:?}: {}", self.source, json!(server))
    }

    fn value_request(&self, key: &str, value: &Value) -> String {
        format!("{}: {key} = {value}", self.source)
    }

    /// The request for its allow rules, if it has any.
    pub(super) fn allow_request(&self) -> Option<String> {
        Some(self.values.get("allowed_tools"))
            .filter(|rules| !rules.is_null())
            .map(|rules| self.value_request("allowed_tools", rules))
    }

    fn value_requests(&self, own: &Values) -> Vec<String> {
        self.values.needing_trust(own).entries().map(|(key, value)| self.value_request(key, value)).collect()
    }

    /// One line for each thing that needs trust. `own` is what the user would have without the project.
    pub(super) fn requests(&self, own: &Values) -> Vec<String> {
        let hooks = self.hooks.iter().map(|hook| self.hook_request(hook));
        let servers = self.servers.iter().map(|server| self.server_request(server));
        hooks
            .chain(servers)
            .chain(self.value_requests(own))
            .chain(self.sandbox_request(own))
            .chain(self.variables_request())
            .chain(self.model_request())
            .chain(self.hooks_off_request())
            .chain(self.customisations.clone())
            .collect()
    }

    /// Secrets are not shown, so a digest stands for them.
    fn variables_request(&self) -> Option<String> {
        // What looks like a URL's password is its real host if a `#` follows.
        let shown = |(name, value): &(String, String)| match format!("{:?}", (name, value)) {
            whole if value.contains("://") && value.contains('#') => whole,
            whole => Redaction::new(true).apply(&whole),
        };
        let list = format!("[{}]", self.variables.iter().map(shown).collect::<Vec<_>>().join(", "));
        let whole = format!("{:?}", self.variables);
        let digest =
            if list == whole { String::new() } else { format!(" (digest {})", Digest::of(whole.as_bytes()).as_str()) };
        (!self.variables.iter().all(|(name, value)| only_restricts(name, value)))
            .then(|| format!("{}: variables for qport and all that it starts: {list}{digest}", self.source))
    }

    fn model_request(&self) -> Option<String> {
        self.model.as_ref().map(|model| self.value_request("model", &json!(model)))
    }

    fn hooks_off_request(&self) -> Option<String> {
        self.disables_hooks.then(|| format!("{}: disableAllHooks", self.source))
    }

    /// Turning the sandbox on only restricts. But commands in it then run without a rule, and that needs trust.
    fn sandbox_request(&self, own: &Values) -> Option<String> {
        let turns_it_on = self.values.get("sandbox") == true && own.get("sandbox") != true;
        let is_unasked = self.values.get("sandbox_auto_allow") != false && own.get("sandbox_auto_allow") != false;
        (turns_it_on && is_unasked).then(|| format!("{}: commands in the sandbox run without a rule", self.source))
    }

    /// Drops what the user has not trusted. Each thing is trusted by itself, so a guard stays on when something else changes.
    pub(super) fn keep_trusted(&mut self, trusted: &[String], own: &Values) {
        // Trust in a hook for every call covers the same hook with a condition.
        let is_covered = |hook: &Hook| {
            trusted.contains(&self.hook_request(hook)) || trusted.contains(&self.unconditional_request(hook))
        };
        let as_trusted = |hook: &Hook| if is_covered(hook) { Some(hook.clone()) } else { hook.clone().untrusted() };
        self.hooks = self.hooks.iter().filter_map(as_trusted).collect();
        self.servers =
            self.servers.iter().filter(|server| trusted.contains(&self.server_request(server))).cloned().collect();
        let is_trusted = |request: Option<String>| request.is_some_and(|request| trusted.contains(&request));
        for (key, value) in self.values.needing_trust(own).entries() {
            if !trusted.contains(&self.value_request(key, value)) {
                self.values.remove(key);
            }
        }
        self.disables_hooks = is_trusted(self.hooks_off_request());
        self.model = self.model.clone().filter(|_| is_trusted(self.model_request()));
        self.customisations.retain(|request| trusted.contains(request));
        if self.variables_request().is_some_and(|request| !trusted.contains(&request)) {
            let dropped = self.variables.extract_if(.., |(name, value)| !only_restricts(name, value));
            self.untrusted_destinations = dropped.filter(|(name, _)| chooses_destination(name)).collect();
        }
        if self.sandbox_request(own).is_some_and(|request| !trusted.contains(&request)) {
            // The key exists and takes a switch.
            let _ = self.values.set("sandbox_auto_allow", json!(false));
        }
    }
}
