//! Flags that several commands share, and the [`Config`] that they make.

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use qport::{Config, SessionId, Store};
use serde::Serialize;

use super::failure::{Exit, Failure, Outcome, warn_of};
use super::projects::{self, InProject, Project};
use super::setting_flags::SettingFlags;
use super::setup_flags::SetupFlags;
use super::worktree_flag::EnteredWorktree;
use super::{lookup, terminal};

/// The models that a menu offers.
pub(super) const MODELS: [&str; 3] = ["opus", "sonnet", "haiku"];

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Global options")]
pub(super) struct Global {
    /// Run as if started in this folder
    #[arg(short = 'C', value_name = "DIR", global = true)]
    folder: Option<PathBuf>,
    /// Keep sessions here, not in .port_sessions (or set QPORT_SESSIONS_DIR)
    #[arg(long, value_name = "DIR", global = true)]
    directory: Option<PathBuf>,
    /// Print one JSON value, on failure too
    #[arg(long, global = true)]
    pub json: bool,
    /// Print what qport is waiting for to standard error (or set QPORT_LOG)
    #[arg(long, global = true)]
    pub debug: bool,
    #[arg(skip)]
    store: OnceCell<Store>,
    /// The stores of the command's `History` and `Remote` values. Each collects its own warnings.
    #[arg(skip)]
    watched: RefCell<Vec<Store>>,
    #[arg(skip)]
    worktree: OnceCell<EnteredWorktree>,
}

impl Drop for Global {
    /// Tells the user what else was mended in the store while the command ran.
    fn drop(&mut self) {
        for store in self.watched.get_mut() {
            report_mending(store);
        }
        if let Some(store) = self.store.get() {
            report_mending(store);
            projects::remember(store);
            // A command may have made the folder a repository, and the store then has to move before git cleans it.
            if let Ok(store) = self.config().store() {
                report_mending(&store);
            }
        }
    }
}

fn warn_of_unknown_remote(cause: &impl std::fmt::Display) {
    terminal::warn(&format!("no remote is used, because the settings cannot be loaded: {cause}"));
}

fn report_mending(store: &Store) {
    warn_of(&store.mend());
}

impl Global {
    pub(super) fn config(&self) -> Config {
        let mut config = Config::new(self.folder.as_deref().unwrap_or(".".as_ref())).with_env(std::env::vars_os());
        let from_env = || std::env::var_os("QPORT_SESSIONS_DIR").filter(|value| !value.is_empty()).map(PathBuf::from);
        config.sessions_dir = self.directory.clone().or_else(from_env);
        if let Some(entered) = self.worktree.get() {
            let start = std::mem::replace(&mut config.working_dir, entered.tree.path().to_owned());
            config.sessions_dir = config.sessions_dir.and_then(|folder| std::path::absolute(start.join(folder)).ok());
        }
        config
    }

    /// Somebody watches a chat, so its turns have no limit on requests unless a setting or a flag gives one.
    pub(super) fn config_for_chat(&self) -> Config {
        let mut config = self.config();
        config.max_turns = u32::MAX;
        config
    }

    /// Has the rest of the command run in a work tree.
    pub(super) fn move_to(&self, worktree: EnteredWorktree) {
        self.worktree.get_or_init(|| worktree);
    }

    pub(super) fn config_with_settings(&self) -> qport::Result<Config> {
        let mut config = self.config();
        config.load_settings()?;
        Ok(config)
    }

    /// For a command that needs the settings only to find the remote. If they cannot be loaded, it warns.
    pub(super) fn loaded_config(&self) -> Option<Config> {
        self.config_with_settings().inspect_err(warn_of_unknown_remote).ok()
    }

    /// Ends a command with its result: `value` under `--json`, else `text`.
    pub(super) fn report(&self, value: &impl Serialize, text: &str) -> Outcome {
        if self.json { terminal::print_json(value) } else { terminal::print(text) }?;
        Ok(Exit::Done)
    }

    /// Catches up with every session's files here, so that the user hears of what is set aside.
    pub(super) fn catch_up(&self) -> Result<(), Failure> {
        Ok(self.store()?.list().map(drop)?)
    }

    pub(super) fn history(&self) -> Result<qport::History, Failure> {
        self.store()?;
        let history = self.config().history()?;
        self.watch(history.store());
        Ok(history)
    }

    /// Has the store's notices shown when the command ends.
    pub(super) fn watch(&self, store: &Store) {
        self.watched.borrow_mut().push(store.clone());
    }

    pub(super) fn store(&self) -> Result<Store, Failure> {
        if let Some(store) = self.store.get() {
            return Ok(store.clone());
        }
        let store = self.config().store()?;
        report_mending(&store);
        Ok(self.store.get_or_init(|| store).clone())
    }
}

/// The session that a command is about.
#[derive(Debug, Args)]
pub(super) struct SessionArg {
    /// An ID, a unique prefix, a title or `latest`
    #[arg(value_name = "ID")]
    pub query: String,
}

impl SessionArg {
    pub(super) fn resolve(&self, global: &Global) -> Result<SessionId, Failure> {
        lookup::resolve(&global.store()?, &self.query, || global.loaded_config())
    }
}

/// Which projects a command looks at.
#[derive(Debug, Args)]
pub(super) struct ProjectFlags {
    /// Include every project in which you have used qport
    #[arg(long)]
    pub all_projects: bool,
}

impl ProjectFlags {
    /// Runs `read` on each project, this one first. Another project that fails is skipped with a warning.
    pub(super) fn gather<T>(
        &self,
        global: &Global,
        mut read: impl FnMut(&Project) -> qport::Result<Vec<T>>,
    ) -> Result<Vec<InProject<T>>, Failure> {
        let store = global.store()?;
        let mut all = Vec::new();
        let mut add = |project: &Project| {
            let name = self.all_projects.then(|| project.name.clone());
            read(project).map(|rows| all.extend(rows.into_iter().map(|row| InProject { row, project: name.clone() })))
        };
        add(&Project::of(global.config(), store.clone()))?;
        for project in self.all_projects.then(|| Project::others(&store)).into_iter().flatten() {
            add(&project).unwrap_or_else(|error| projects::warn_of_left_out(&project.name, &error));
        }
        Ok(all)
    }
}

/// Which session to write to.
#[derive(Debug, Args)]
pub(super) struct SessionFlags {
    /// Use this session: an ID, a unique prefix, a title or `latest`
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// If another process is writing the session, wait for it
    #[arg(long)]
    pub wait: bool,
}

impl SessionFlags {
    /// The session named by the flag, else by `QPORT_SESSION`, else the current one.
    pub(super) fn choose(
        &self,
        store: &Store,
        config: impl FnOnce() -> Option<Config>,
    ) -> Result<Option<SessionId>, Failure> {
        let from_env = || std::env::var("QPORT_SESSION").ok().filter(|query| !query.trim().is_empty());
        match self.session.clone().or_else(from_env) {
            Some(query) => lookup::resolve(store, &query, config).map(Some),
            None => Ok(store.current()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum OutputFormat {
    Text,
    Json,
    StreamJson,
}

#[derive(Debug, Args)]
pub(super) struct TurnFlags {
    #[command(flatten)]
    pub target: SessionFlags,
    #[command(flatten)]
    values: SettingFlags,
    #[command(flatten)]
    pub setup: SetupFlags,
    /// Send this image with the prompt; can be repeated
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// Ignore instructions, commands, skills and settings files; start Claude Code with --bare
    #[arg(long)]
    bare: bool,
    /// Print text, one JSON result, or a JSON line for each message
    #[arg(long, value_name = "FORMAT", value_enum, default_value = "text")]
    output_format: OutputFormat,
    /// With stream-json, also print text as it arrives
    #[arg(long)]
    pub include_partial_messages: bool,
}

impl TurnFlags {
    pub(super) fn config(&self, global: &Global) -> Result<Config, Failure> {
        self.configure(global.config())
    }

    /// Loads the settings for the folder of `config`, and applies the flags.
    pub(super) fn configure(&self, mut config: Config) -> Result<Config, Failure> {
        config.bare = self.bare;
        self.setup.choose_sources(&mut config);
        if let Err(error) = config.load_settings() {
            // If it works without the files, one of them is the cause.
            config.bare = true;
            let is_in_a_file = config.load_settings().is_ok();
            let way_out = if is_in_a_file { ", or ignore all settings files with --bare" } else { "" };
            return Err(Failure::usage(format!("{error}{way_out}")));
        }
        self.values.apply_to(&mut config)?;
        self.setup.apply_to(&mut config)?;
        config.wait = self.target.wait;
        Ok(config)
    }

    /// The session that a user means, here or on the remote.
    pub(super) fn resolve(&self, query: &str, global: &Global) -> Result<SessionId, Failure> {
        lookup::resolve(&global.store()?, query, || self.loaded_config(global))
    }

    /// Like [`Global::loaded_config`], with the flags.
    pub(super) fn loaded_config(&self, global: &Global) -> Option<Config> {
        self.config(global).inspect_err(warn_of_unknown_remote).ok()
    }

    pub(super) fn format(&self, global: &Global) -> OutputFormat {
        if global.json { OutputFormat::Json } else { self.output_format }
    }
}
