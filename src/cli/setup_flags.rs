//! Claude Code's flags that choose a run's settings, servers, tools and folders.

use std::path::{Path, PathBuf};

use clap::Args;
use qport::settings::SettingSource;
use qport::{Config, SessionId};

use super::failure::Failure;

const MAX_PROMPT_FILE_BYTES: u64 = 1 << 20;

#[derive(Debug, Args)]
pub(super) struct SetupFlags {
    /// Take the system prompt from this file
    #[arg(long, value_name = "FILE", conflicts_with = "system_prompt")]
    system_prompt_file: Option<PathBuf>,
    /// Add this file to the instructions
    #[arg(long, value_name = "FILE", conflicts_with = "append_system_prompt")]
    append_system_prompt_file: Option<PathBuf>,
    /// Give the model only these built-in tools, as in "Bash,Read"; "" is none, and "default" all
    #[arg(long, value_name = "NAMES")]
    tools: Option<Vec<String>>,
    /// Treat this folder as part of the workspace; can be repeated
    #[arg(long, value_name = "DIR")]
    add_dir: Vec<PathBuf>,
    /// Apply these settings of Claude Code's too, as JSON or a file
    #[arg(long, value_name = "JSON|FILE")]
    settings: Vec<String>,
    /// Read only the files of these: user, project, local
    #[arg(long, value_name = "SOURCES", value_parser = parse_sources)]
    setting_sources: Option<Sources>,
    /// Add these MCP servers, as JSON or a file; can be repeated
    #[arg(long, value_name = "JSON|FILE")]
    pub mcp_config: Vec<String>,
    /// Use no other MCP servers than those
    #[arg(long)]
    strict_mcp_config: bool,
    /// Use the plugin in this folder too; can be repeated
    #[arg(long, value_name = "DIR")]
    plugin_dir: Vec<PathBuf>,
    /// Give the session this title
    #[arg(short, long, value_name = "TITLE")]
    name: Option<String>,
    /// Have the answer be an object that fits this JSON Schema
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    json_schema: Option<serde_json::Value>,
    /// Give the new session or the fork this ID
    #[arg(long, value_name = "ID")]
    pub session_id: Option<SessionId>,
    /// Continue in a copy, and leave the session as it is
    #[arg(long)]
    pub fork_session: bool,
}

#[derive(Debug, Clone)]
struct Sources(Vec<SettingSource>);

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ']).filter(|word| !word.is_empty())
}

fn parse_sources(list: &str) -> Result<Sources, String> {
    let source = |word: &str| match word.to_lowercase().as_str() {
        "user" => Ok(SettingSource::User),
        "project" => Ok(SettingSource::Project),
        "local" => Ok(SettingSource::Local),
        _ => Err(format!("{word} is none of user, project and local")),
    };
    words(list).map(source).collect::<Result<_, _>>().map(Sources)
}

fn parse_json(text: &str) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
}

impl SetupFlags {
    /// Keeps the meaning of relative paths when the command leaves the folder `start`.
    pub(super) fn start_paths_at(&mut self, start: &Path) {
        let is_relative = |text: &str| !text.trim_start().starts_with(['{', '~']);
        let files = self.system_prompt_file.iter_mut().chain(&mut self.append_system_prompt_file);
        for path in files.chain(&mut self.add_dir).chain(&mut self.plugin_dir).filter(|path| !path.starts_with("~")) {
            *path = start.join(&path);
        }
        for text in self.settings.iter_mut().chain(&mut self.mcp_config).filter(|text| is_relative(text)) {
            *text = start.join(&text).display().to_string();
        }
    }

    /// Sets what decides which settings are loaded.
    pub(super) fn choose_sources(&self, config: &mut Config) {
        config.setting_sources = self.setting_sources.clone().map(|Sources(sources)| sources);
        config.extra_settings.extend(self.settings.iter().cloned());
        config.mcp_configs.extend(self.mcp_config.iter().cloned());
        config.plugin_dirs.extend(self.plugin_dir.iter().cloned());
        config.strict_mcp_config = self.strict_mcp_config;
    }

    /// Sets the rest, once they are loaded.
    pub(super) fn apply_to(&self, config: &mut Config) -> Result<(), Failure> {
        let read = |path: &PathBuf| {
            let bytes = config
                .working_dir
                .join(path)
                .canonicalize()
                .and_then(|path| qport::io::read_regular(&path, MAX_PROMPT_FILE_BYTES));
            let bytes = bytes.map_err(|error| Failure::usage(format!("cannot read {}: {error}", path.display())))?;
            Ok::<_, Failure>(qport::io::decode(&bytes).replace("\r\n", "\n"))
        };
        let own = self.system_prompt_file.as_ref().map(read).transpose()?;
        let appended = self.append_system_prompt_file.as_ref().map(read).transpose()?;
        config.system_prompt = own.or(config.system_prompt.take());
        config.append_system_prompt = appended.or(config.append_system_prompt.take());
        for folder in &self.add_dir {
            let real = config.working_dir.join(folder).canonicalize().ok().filter(|real| real.is_dir());
            let real = real.and_then(|real| real.into_os_string().into_string().ok());
            config.additional_directories.push(real.ok_or_else(|| {
                Failure::usage(format!("{} is not a folder; name an existing one", folder.display()))
            })?);
        }
        let tools =
            self.tools.as_ref().map(|lists| lists.iter().flat_map(|list| words(list)).map(str::to_owned).collect());
        config.tools = tools.filter(|names: &Vec<String>| !names.iter().any(|name| name == "default"));
        config.json_schema.clone_from(&self.json_schema);
        config.title.clone_from(&self.name);
        config.session_id.clone_from(&self.session_id);
        Ok(())
    }

    /// The session that the turn is to run in: `chosen`, or a fork of it that is made now.
    pub(super) fn session_for(&self, chosen: Option<SessionId>, config: &Config) -> Result<Option<SessionId>, Failure> {
        match chosen {
            Some(id) if self.fork_session => Ok(Some(config.history()?.fork(&id, None, None)?.session_id)),
            Some(id) if self.session_id.is_some() => Err(Failure::usage(format!(
                "--session-id names a new session, but {id} would be continued; add --fork-session"
            ))),
            chosen => Ok(chosen),
        }
    }
}
