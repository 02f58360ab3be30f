//! Flags that several commands share, and the [`Config`] that they make.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use qport::{BackendKind, Config, Effort, Error, PermissionMode, Rule, SessionId, Store};

use super::failure::Failure;

const EFFORTS: &[(&str, Effort)] = &[
    ("low", Effort::Low),
    ("medium", Effort::Medium),
    ("high", Effort::High),
    ("xhigh", Effort::Xhigh),
    ("max", Effort::Max),
];
const MODES: &[(&str, PermissionMode)] = &[
    ("default", PermissionMode::Default),
    ("acceptEdits", PermissionMode::AcceptEdits),
    ("plan", PermissionMode::Plan),
    ("bypassPermissions", PermissionMode::BypassPermissions),
];

#[derive(Debug, Args)]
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
}

impl Global {
    pub(super) fn config(&self) -> Config {
        let mut config = Config::new(self.folder.as_deref().unwrap_or(".".as_ref())).with_env(std::env::vars_os());
        let from_env = || std::env::var_os("QPORT_SESSIONS_DIR").filter(|value| !value.is_empty()).map(PathBuf::from);
        config.sessions_dir = self.directory.clone().or_else(from_env);
        config
    }

    pub(super) fn history(&self) -> Result<qport::History, Failure> {
        Ok(self.config().history()?)
    }

    pub(super) fn store(&self) -> Result<Store, Failure> {
        Ok(self.config().store()?)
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
        Ok(global.store()?.resolve(&self.query)?)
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
    pub(super) fn choose(&self, store: &Store) -> Result<Option<SessionId>, Error> {
        let from_env = || std::env::var("QPORT_SESSION").ok().filter(|query| !query.trim().is_empty());
        match self.session.clone().or_else(from_env) {
            Some(query) => store.resolve(&query).map(Some),
            None => Ok(store.current()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum BackendChoice {
    Auto,
    Api,
    Cli,
    /// Experimental; see `qport pipe`
    Tui,
    Offline,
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
    /// Route the prompt to at most N commands and tools [default: 5]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Choose what carries out the turn (by default, the first that is available)
    #[arg(long, value_enum, ignore_case = true)]
    backend: Option<BackendChoice>,
    /// Use this model from now on: an ID, or opus, sonnet, haiku or fable
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// Set how hard the model works
    #[arg(long, value_parser = one_of(EFFORTS), ignore_case = true)]
    effort: Option<Effort>,
    /// Compact to fit this many tokens from now on, not the model's own window
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u64).range(Config::MIN_CONTEXT_WINDOW..=1 << 32))]
    context_window: Option<u64>,
    /// Stop after N requests [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// Stop once the turn has used this many tokens
    #[arg(long, value_name = "TOKENS")]
    max_budget_tokens: Option<u64>,
    /// Stop once the turn has cost this many dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_budget_usd: Option<f64>,
    /// Send a request that failed in passing again up to N times [default: 2]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
    /// Choose what runs without asking
    #[arg(long, value_name = "MODE", value_parser = one_of(MODES), ignore_case = true)]
    permission_mode: Option<PermissionMode>,
    /// Run these calls without asking, as in "Edit,Bash(cargo test:*)"
    #[arg(long, value_name = "RULES", alias = "allowedTools")]
    allowed_tools: Vec<String>,
    /// Never run these calls, in any mode
    #[arg(long, value_name = "RULES", alias = "disallowedTools")]
    disallowed_tools: Vec<String>,
    /// Send this image with the prompt; can be repeated
    #[arg(long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// Add this to the instructions
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    append_system_prompt: Option<String>,
    /// Ignore instructions, commands, skills and settings files; start Claude Code with --bare
    #[arg(long)]
    bare: bool,
    /// Use this `claude` program (or set CLAUDE_PATH)
    #[arg(long, value_name = "PATH")]
    claude_bin: Option<PathBuf>,
    /// Pass this argument on to `claude`; can be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    claude_arg: Vec<String>,
    /// Send and store secrets as they are
    #[arg(long)]
    no_redact: bool,
    /// Print text, one JSON result, or a JSON line for each message
    #[arg(long, value_name = "FORMAT", value_enum, default_value = "text")]
    output_format: OutputFormat,
    /// With stream-json, also print text as it arrives
    #[arg(long)]
    pub include_partial_messages: bool,
}

impl TurnFlags {
    pub(super) fn config(&self, global: &Global) -> Result<Config, Failure> {
        let rules = |lists: &[String]| {
            lists.iter().map(|list| Rule::parse_list(list)).collect::<Result<Vec<_>, _>>().map(|rules| rules.concat())
        };
        let mut config = global.config();
        config.bare = self.bare;
        config.load_settings()?;
        config.backend = self.backend.map_or(config.backend, |choice| match choice {
            BackendChoice::Auto => None,
            BackendChoice::Api => Some(BackendKind::Api),
            BackendChoice::Cli => Some(BackendKind::Cli),
            BackendChoice::Tui => Some(BackendKind::Tui),
            BackendChoice::Offline => Some(BackendKind::Offline),
        });
        config.model.clone_from(&self.model);
        config.effort = self.effort.or(config.effort);
        config.context_window = self.context_window.or(config.context_window);
        config.max_turns = self.max_turns.unwrap_or(config.max_turns);
        config.max_budget_tokens = self.max_budget_tokens.or(config.max_budget_tokens);
        config.max_budget_usd = self.max_budget_usd.or(config.max_budget_usd);
        config.max_retries = self.max_retries.unwrap_or(config.max_retries);
        config.permission_mode = self.permission_mode.unwrap_or(config.permission_mode);
        config.allowed_tools.extend(rules(&self.allowed_tools)?);
        config.disallowed_tools.extend(rules(&self.disallowed_tools)?);
        config.route_limit = self.limit.unwrap_or(config.route_limit);
        config.redact &= !self.no_redact;
        config.append_system_prompt.clone_from(&self.append_system_prompt);
        config.claude_bin = self.claude_bin.clone().or(config.claude_bin);
        config.claude_args.clone_from(&self.claude_arg);
        config.wait = self.target.wait;
        Ok(config)
    }

    pub(super) fn format(&self, global: &Global) -> OutputFormat {
        if global.json { OutputFormat::Json } else { self.output_format }
    }
}

/// Parses one of the library's enums, which know nothing of clap.
pub(super) fn one_of<T: Copy + Send + Sync>(choices: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name)).try_map(|typed| {
        let choice = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&typed));
        choice.map(|(_, value)| *value).ok_or("it is not one of the possible values")
    })
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok();
    amount.filter(|amount| amount.is_finite() && *amount >= 0.0).ok_or("write an amount such as 2.50")
}
