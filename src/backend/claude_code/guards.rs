//! Hands Claude Code the guards that it has to enforce itself.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::backend::AgentGuards;
use crate::policy::hooks::Hook;
use crate::policy::sandbox::Sandbox;
use crate::tools::mcp::PLUGIN_SERVER_PREFIX;

impl AgentGuards {
    /// The arguments that give `claude` these guards and what the user has trusted of the project.
    /// Claude Code loads the user's own files by itself. This blocks while it reads folders.
    pub(super) fn claude_args(&self) -> Vec<String> {
        let mut settings = serde_json::Map::new();
        let mut events = BTreeMap::<_, Vec<_>>::new();
        let is_unknown_to_it = |hook: &&Hook| (hook.is_from_project || hook.is_given) && hook.agent.is_none();
        for hook in self.hooks.iter().filter(|hook| hook.is_trusted).filter(is_unknown_to_it) {
            events
                .entry(hook.event.to_string())
                .or_default()
                .push(json!({"matcher": hook.matcher.text, "hooks": [hook.definition_for_settings()]}));
        }
        settings.extend((!events.is_empty()).then(|| ("hooks".to_owned(), json!(events))));
        settings.extend(self.deny_rules().map(|deny| ("permissions".to_owned(), json!({"deny": deny}))));
        settings.extend(self.sandbox.as_deref().map(|sandbox| ("sandbox".to_owned(), self.sandbox_settings(sandbox))));
        let mut servers: BTreeMap<_, _> = self.servers.iter().cloned().collect();
        servers.retain(|name, _| !name.starts_with(PLUGIN_SERVER_PREFIX));
        let settings = (!settings.is_empty()).then(|| format!("--settings={}", Value::from(settings)));
        settings
            .into_iter()
            .chain((!servers.is_empty()).then(|| format!("--mcp-config={}", json!({"mcpServers": servers}))))
            .collect()
    }

    /// Paths are made absolute, in each of their meanings. A rule for a whole tool would hide the tool from the model.
    fn deny_rules(&self) -> Option<Vec<String>> {
        let workspace = &self.policy.workspace;
        let mut rules = Vec::new();
        for rule in self.policy.disallowed.iter().filter(|rule| !rule.is_whole_tool()) {
            let tool = if ["Read", "Grep", "Glob"].iter().any(|tool| rule.is_for(tool)) { "Read" } else { "Edit" };
            let paths = rule.places(workspace).into_iter().map(|(folder, glob)| {
                let folder = folder.display().to_string().replace('[', r"\[").replace(']', r"\]");
                format!("{folder}/{glob}").trim_end_matches('/').to_owned()
            });
            rules.extend(paths.flat_map(|path| [format!("{tool}(/{path})"), format!("{tool}(/{path}/**)")]));
            rules.extend(rule.is_for("Bash").then(|| rule.to_string()));
        }
        (!rules.is_empty()).then_some(rules)
    }

    fn sandbox_settings(&self, sandbox: &Sandbox) -> Value {
        let settings = sandbox.settings();
        let [read_only, hidden] = sandbox.guarded_paths(&self.policy);
        let writable: Vec<_> =
            settings.writable.iter().map(|path| self.policy.workspace.resolve_from_root(path)).collect();
        // Claude Code's commands load their shell's set-up from its own folder.
        let own_folder = self.policy.workspace.env.claude_dir().map(|folder| self.policy.workspace.resolve(&folder));
        let hidden: Vec<_> = hidden.into_iter().filter(|path| Some(path) != own_folder.as_ref()).collect();
        let variables: Vec<_> =
            settings.unset_variables.iter().map(|name| json!({"name": name, "mode": "deny"})).collect();
        let names =
            |paths: Vec<std::path::PathBuf>| paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>();
        json!({
            "enabled": true,
            "failIfUnavailable": true,
            "filesystem": {"allowWrite": names(writable), "denyWrite": names(read_only), "denyRead": names(hidden)},
            "credentials": {"envVars": variables},
        })
    }
}
