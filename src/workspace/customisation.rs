//! Which of the files that customise a session count.

use std::path::PathBuf;

use globset::GlobMatcher;

/// What the settings say of the commands, skills, agents and instructions in `.claude` folders.
#[derive(Debug, Clone, Default)]
pub(crate) struct Customisation {
    pub skips_instructions: bool,
    /// The absolute paths of instructions that are left out, unless they are an administrator's.
    pub excluded_instructions: Vec<GlobMatcher>,
    /// The instructions that stand in the managed settings themselves.
    pub managed_instructions: Vec<String>,
    pub skips_commands: bool,
    pub skips_agents: bool,
    pub disabled_skills: Vec<String>,
    /// These run only when the user names them.
    pub manual_skills: Vec<String>,
    pub skips_embedded_commands: bool,
    /// The requests of the project's commands and instructions that the user has trusted.
    pub trusted: Vec<String>,
    /// The plugins that are enabled.
    pub plugins: Vec<PluginContent>,
    /// Where an administrator's instructions are.
    pub managed_folder: Option<PathBuf>,
}

/// Whose settings, instructions, commands and servers are meant. The names are Claude Code's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SettingSource {
    /// Those in the user's home folder.
    User,
    /// Those that the project shares.
    Project,
    /// The user's own for this project.
    Local,
}

/// The sorts of Markdown files in a `.claude` folder or a plugin.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Component {
    Commands,
    Skills,
    Agents,
}

impl Component {
    pub(crate) fn folder(self) -> &'static str {
        match self {
            Self::Commands => "commands",
            Self::Skills => "skills",
            Self::Agents => "agents",
        }
    }
}

/// Where a plugin's commands, skills and agents lie.
#[derive(Debug, Clone)]
pub(crate) struct PluginContent {
    pub name: String,
    /// With links resolved.
    pub root: PathBuf,
    /// Folders, and single files.
    pub places: Vec<(Component, PathBuf)>,
    /// What `${NAME}` stands for in them.
    pub variables: Vec<(String, String)>,
    /// If it is the checkout that brings the plugin: its request for trust.
    pub request: Option<String>,
}

impl PluginContent {
    pub(crate) fn qualified(&self, name: String) -> String {
        format!("{}:{name}", self.name)
    }
}
