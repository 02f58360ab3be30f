//! Finds every source of settings, and puts them in the order in which they count.

use super::claude;
use super::claude_state::ClaudeState;
use super::file::{File, SourceError, managed_folder, user_folder};
use super::guards::Guards;
use super::layer::Layer;
use super::plugin_layers::plugin_layers;
use super::settings::Config;
use super::values::Values;
use crate::workspace::{SettingSource, Workspace};

type Parser = fn(&File, &mut Guards) -> Result<Layer, SourceError>;

/// How much of the settings to load.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Extent {
    All,
    /// The settings files and the variables, without plugins, servers, subagents, commands and instructions.
    Files,
}

/// Every source that says something. A later one wins.
pub(super) fn read_layers(
    config: &Config,
    workspace: &Workspace,
    guards: &mut Guards,
    extent: Extent,
) -> Result<Vec<Layer>, SourceError> {
    let mut layers: Vec<Layer> = Vec::new();
    for (file, parse) in settings_files(workspace)? {
        let Some(file) = file else { continue };
        let mut layer = parse(&file, guards)?;
        layer.drop_repeated_hooks(&layers);
        layers.push(layer);
    }
    let variables = Values::from_env(&config.env)?;
    layers.extend(variables.into_iter().map(|(source, values)| Layer { source, values, ..Layer::default() }));
    for given in &config.extra_settings {
        layers.extend(
            File::given(given, "settings", workspace)?.map(|file| claude::settings(&file, guards)).transpose()?,
        );
    }
    for file in File::managed(workspace)? {
        layers.push(claude::settings(&file, guards)?);
    }
    if extent == Extent::All {
        let mut of_plugins = plugin_layers(&layers, config, workspace, guards)?;
        for layer in of_plugins.iter_mut().filter(|_| config.strict_mcp_config) {
            layer.servers.clear();
        }
        layers.extend(of_plugins);
        layers.extend(server_layers(config, workspace, guards)?);
        for layer in &mut layers {
            let forbidden = layer.servers.extract_if(.., |(name, server)| !guards.servers.admit(name, server));
            layer.ignored_keys.extend(forbidden.map(|(name, _)| format!("mcpServers.{name}")));
        }
    }
    Ok(layers)
}

fn settings_files(workspace: &Workspace) -> Result<Vec<(Option<File>, Parser)>, SourceError> {
    let toml: Parser = |file, _| Ok(Layer { values: Values::from_toml(file)?, ..Layer::of(file) });
    let claude_dir = workspace.env.claude_dir().map(|folder| workspace.resolve(&folder));
    let read = |path, source| File::read(path, workspace, source);
    let mut files: Vec<(_, Parser)> = vec![(
        read(claude_dir.as_ref().map(|folder| folder.join("settings.json")), SettingSource::User)?,
        claude::settings,
    )];
    // Git copies only what is committed into a linked work tree, so the main checkout's files hold there too.
    let of_main = |name: &str, source| {
        let main = workspace.main_root();
        let holds = main != workspace.root() && (source == SettingSource::Local || workspace.is_session_tree());
        let file = read(holds.then(|| main.join(name)), source)?;
        // Trust goes by a file's name.
        let renamed = |file| if workspace.is_session_tree() { File { name: name.to_owned(), ..file } } else { file };
        Ok::<_, SourceError>(file.map(renamed))
    };
    files.push((of_main(".claude/settings.json", SettingSource::Project)?, claude::settings));
    files.push((of_main(".claude/settings.local.json", SettingSource::Local)?, claude::settings));
    for folder in workspace.settings_folders().map(|folder| folder.join(".claude")) {
        // In the home folder, the project's file is the user's, and counts only once.
        let shared = Some(folder.join("settings.json")).filter(|_| claude_dir.as_ref() != Some(&folder));
        files.push((read(shared, SettingSource::Project)?, claude::settings));
        files.push((read(Some(folder.join("settings.local.json")), SettingSource::Local)?, claude::settings));
    }
    files.push((read(user_folder(workspace).map(|folder| folder.join("config.toml")), SettingSource::User)?, toml));
    files.push((of_main(".qport.toml", SettingSource::Project)?, toml));
    files.push((read(Some(workspace.root().join(".qport.toml")), SettingSource::Project)?, toml));
    Ok(files)
}

/// The MCP servers: the user's, the project's, the user's for this project, and those given for this run.
fn server_layers(config: &Config, workspace: &Workspace, guards: &mut Guards) -> Result<Vec<Layer>, SourceError> {
    let mut of_project = Vec::new();
    let mut given = Vec::new();
    for folder in workspace.settings_folders().filter(|_| !config.strict_mcp_config) {
        let file = File::read(Some(folder.join(".mcp.json")), workspace, SettingSource::Project)?;
        of_project.extend(file.as_ref().map(claude::servers).transpose()?);
    }
    if let Some(key) = guards.forbids_given_servers.as_ref().filter(|_| !config.mcp_configs.is_empty()) {
        guards.refusals.push(format!("{key} allows no MCP servers that are given for one run; leave them out"));
    }
    for text in &config.mcp_configs {
        given.extend(File::given(text, "MCP servers", workspace)?.as_ref().map(claude::servers).transpose()?);
    }
    let state = if config.strict_mcp_config { Ok(ClaudeState::default()) } else { ClaudeState::read(workspace) };
    let ClaudeState { user, local, turned_down } = match state {
        // With no server to start, the file holds no restriction that could be missed.
        Err(error) if of_project.is_empty() => ClaudeState {
            user: Layer { warnings: vec![error.to_string()], ..Layer::default() },
            ..ClaudeState::default()
        },
        state => state?,
    };
    let own = |layer, source| Some(layer).filter(|_| workspace.reads(source));
    let layers: Vec<_> = own(user, SettingSource::User)
        .into_iter()
        .chain(of_project)
        .chain(own(local, SettingSource::Local))
        .chain(given)
        .collect();

    guards.servers.denied.extend(turned_down);
    // An administrator's own list of servers rules out all others.
    guards.servers.allowed.extend(managed_folder(workspace).join("managed-mcp.json").exists().then(Vec::new));
    Ok(layers)
}
