//! What a plugin brings beside its hooks: commands, skills, agents and MCP servers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::plugin::{Plugin, Sources};
use crate::config::file::{File, SourceError};
use crate::policy::hooks::{fill_options, fill_variables, is_option_variable};
use crate::session::Extra;
use crate::tools::mcp::{PLUGIN_SERVER_PREFIX, ServerConfig};
use crate::workspace::{Component, PluginContent, Workspace};

const USUAL_SERVERS: &str = ".mcp.json";

/// The keys that a manifest and an entry in a marketplace share.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::config) struct Components {
    pub(super) hooks: Option<Sources>,
    mcp_servers: Option<Sources>,
    commands: Option<Places>,
    skills: Option<Places>,
    agents: Option<Places>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(untagged)]
enum Places {
    One(PathBuf),
    Several(Vec<PathBuf>),
    /// Definitions in the manifest itself.
    Inline(IgnoredAny),
}

impl Components {
    fn places(&self, component: Component) -> Option<&Places> {
        match component {
            Component::Commands => self.commands.as_ref(),
            Component::Skills => self.skills.as_ref(),
            Component::Agents => self.agents.as_ref(),
        }
    }
}

impl Plugin {
    /// Where its commands, skills and agents lie. What qport cannot use of them goes into `ignored_keys`.
    pub(in crate::config) fn content(&self, workspace: &Workspace, ignored_keys: &mut Vec<String>) -> PluginContent {
        let mut places = Vec::new();
        for component in [Component::Commands, Component::Skills, Component::Agents] {
            let mut paths = Vec::new();
            for named in [&self.listed, &self.manifest.components].into_iter().filter_map(|keys| keys.places(component))
            {
                match named {
                    Places::One(path) => paths.push(path.clone()),
                    Places::Several(several) => paths.extend(several.iter().cloned()),
                    Places::Inline(_) => ignored_keys.push(component.folder().to_owned()),
                }
            }
            // A manifest's skills add to the usual folder. All else that is named takes its place.
            if paths.is_empty() || (component == Component::Skills && self.listed.skills.is_none()) {
                paths.insert(0, component.folder().into());
            }
            let paths = paths.iter().map(|path| workspace.normalise(&self.root.join(path)));
            places.extend(
                paths.filter(|path| path.starts_with(&self.root) && path.exists()).map(|path| (component, path)),
            );
        }
        PluginContent {
            name: self.name().to_owned(),
            root: workspace.resolve(&self.root),
            places,
            variables: self
                .variables(&Extra::new(), workspace)
                .into_iter()
                .filter(|(name, _)| !is_option_variable(name))
                .collect(),
            request: None,
        }
    }

    /// Its servers, by the names that Claude Code gives them. `options` are the values that the user has given it.
    pub(in crate::config) fn servers(
        &self,
        options: &Extra,
        workspace: &Workspace,
    ) -> Result<Vec<(String, ServerConfig)>, SourceError> {
        let named = self.listed.mcp_servers.iter().chain(&self.manifest.components.mcp_servers);
        let mut variables = self.variables(options, workspace);
        variables.insert("CLAUDE_PROJECT_DIR".to_owned(), workspace.root().display().to_string());
        let mut all = Vec::new();
        for (path, mut object) in self.objects(named.collect(), USUAL_SERVERS, workspace)? {
            let servers = object.shift_remove("mcpServers").unwrap_or(Value::Object(object));
            let servers: BTreeMap<String, ServerConfig> =
                serde_json::from_value(servers).map_err(|error| File::named(&path, workspace).invalid(error))?;
            let name = |name| format!("{PLUGIN_SERVER_PREFIX}{}:{name}", self.name());
            all.extend(servers.into_iter().map(|(own, server)| (name(own), with_variables(server, &variables))));
        }
        Ok(all)
    }
}

/// Fills in the plugin's variables, and hands a program those that are no options.
fn with_variables(mut server: ServerConfig, variables: &BTreeMap<String, String>) -> ServerConfig {
    let texts: Vec<_> = match &mut server {
        ServerConfig::Stdio { command, args, env } => {
            let own = variables.iter().filter(|(name, _)| !is_option_variable(name));
            env.extend(own.map(|(name, value)| (name.clone(), value.clone())));
            args.iter_mut().chain(env.values_mut()).chain([command]).collect()
        }
        ServerConfig::Http { url, headers, .. } => headers.values_mut().chain([url]).collect(),
        ServerConfig::Host(_) => Vec::new(),
    };
    for text in texts {
        fill_options(text, variables);
        fill_variables(text, variables);
    }
    server
}
