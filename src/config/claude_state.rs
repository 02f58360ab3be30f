//! Reads what Claude Code keeps of MCP servers in `~/.claude.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::file::{Cause, File, SourceError};
use super::guards::ServerPattern;
use super::layer::Layer;
use crate::session::Extra;
use crate::workspace::Workspace;

const MAX_BYTES: u64 = 256 << 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    mcp_servers: Extra,
    projects: BTreeMap<PathBuf, Project>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Project {
    mcp_servers: Extra,
    disabled_mcpjson_servers: Vec<String>,
    disabled_mcp_servers: Vec<String>,
}

#[derive(Default)]
pub(super) struct ClaudeState {
    /// The user's servers for all projects.
    pub user: Layer,
    /// Those for this project alone.
    pub local: Layer,
    /// The servers that the user has turned down in Claude Code's dialogs for this project.
    pub turned_down: Vec<ServerPattern>,
}

impl ClaudeState {
    pub(super) fn read(workspace: &Workspace) -> Result<Self, SourceError> {
        let folder =
            workspace.env.get("CLAUDE_CONFIG_DIR").or(workspace.env.get("HOME")).filter(|_| !workspace.is_bare);
        let Some(path) = folder.map(|folder| Path::new(folder).join(".claude.json")).filter(|path| path.exists())
        else {
            return Ok(Self::default());
        };
        let file = File::named(&path, workspace);
        let invalid = |cause: Cause| file.invalid(cause);
        let bytes = crate::system::disk::read_regular(&path, MAX_BYTES).map_err(|error| invalid(error.into()))?;
        crate::system::text::check_json_file(&bytes).map_err(|error| invalid(error.into()))?;
        let mut stored: Stored =
            serde_json::from_str(&crate::system::text::decode(&bytes)).map_err(|error| invalid(error.into()))?;
        let mut local = Extra::new();
        let mut turned_down = Vec::new();
        let folders = [workspace.main_root()].into_iter().chain(workspace.settings_folders());
        for project in folders.filter_map(|folder| stored.projects.remove(folder)) {
            local.extend(project.mcp_servers);
            turned_down.extend(
                [project.disabled_mcpjson_servers, project.disabled_mcp_servers]
                    .into_iter()
                    .flatten()
                    .map(ServerPattern::Name),
            );
        }
        Ok(Self { user: layer(stored.mcp_servers, &file), local: layer(local, &file), turned_down })
    }
}

/// A server of a sort that only Claude Code knows is listed as not honoured.
fn layer(servers: Extra, file: &File) -> Layer {
    let mut layer = Layer::of(file);
    for (name, definition) in servers {
        match serde_json::from_value(definition) {
            Ok(server) => layer.servers.push((name, server)),
            Err(_) => layer.ignored_keys.push(format!("mcpServers.{name}")),
        }
    }
    layer
}
