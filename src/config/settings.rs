//! Every setting, declared once: its field in [`Config`], its default, its key, its flag and its trust.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::declaration::{AUTO, Declaration, Flag, Form};
use super::guards::Guards;
use super::secrets::{Search, Secrets};
use crate::backend::model::ModelClient;
use crate::error::Input;
use crate::policy::hooks::{Hook, HostHook};
use crate::policy::permission::{PermissionMode, Rule};
use crate::record::remote::{self, Key, Occasion, Push, Remote, Terms};
use crate::record::store::Store;
use crate::session::models::Effort;
use crate::session::models::table::{self, ModelTable};
use crate::session::{BackendKind, Capabilities, SessionId};
use crate::system::process::Environment;
use crate::system::text::Redaction;
use crate::tools::HostTool;
use crate::tools::mcp::{HostServer, ServerConfig};
use crate::workspace::{SettingSource, Workspace, Worktree};
use crate::{Result, Warning};

pub(super) const MAX_TURNS: &str = "CLAUDE_CODE_MAX_TURNS";
pub(super) const SKIP_HISTORY: &str = "CLAUDE_CODE_SKIP_PROMPT_HISTORY";

const ANY_U32: Form = Form::Number(0, u32::MAX as u64);

/// Makes [`Config`], its defaults and [`SETTINGS`] from one list.
/// A field without `=> declaration` can be set only in code.
macro_rules! settings {
    ($($(#[doc = $doc:literal])* $visibility:vis $field:ident: $type:ty = $default:expr $(=> $declaration:expr)?;)*) => {
        /// The settings of a [`QueryEnginePort`](crate::QueryEnginePort). An engine never changes them.
        ///
        /// ```
        /// let mut config = qport::Config::new(".").with_env([("ANTHROPIC_API_KEY", "…")]);
        /// config.permission_mode = qport::PermissionMode::AcceptEdits;
        /// config.allowed_tools.push("Bash(cargo test:*)".parse()?);
        /// # Ok::<(), qport::Error>(())
        /// ```
        #[derive(Debug, Clone)]
        #[non_exhaustive]
        pub struct Config {
            $($(#[doc = $doc])* $visibility $field: $type,)*
        }

        fn defaults() -> Config {
            Config { $($field: $default,)* }
        }

        /// Every setting that a file, a variable or a flag can set.
        pub static SETTINGS: &[SettingField] = &[$($(SettingField {
            name: stringify!($field),
            declaration: $declaration,
            get: |config| serde_json::to_value(&config.$field).unwrap_or_default(),
            set: |config, value| serde_json::from_value(value).map(|value| config.$field = value),
        },)?)*];

        /// Each field's name and comment, for the manual.
        #[cfg(test)]
        pub(super) const COMMENTS: &[(&str, &str)] = &[$((stringify!($field), concat!($($doc),*)),)*];
    };
}

settings! {
    /// Where tools run. The workspace is the git work tree around it, or else this folder.
    pub working_dir: PathBuf = PathBuf::new();
    /// Where sessions are kept, in place of the workspace's `.port_sessions`.
    pub sessions_dir: Option<PathBuf> = None;
    /// Whether the host removes that folder when it is done. Settings that forbid keeping sessions stop a turn otherwise.
    pub is_store_temporary: bool = false;
    /// Whether opening a session blocks until another writer is done, rather than failing.
    pub wait: bool = false;
    /// Whether to leave out instructions, commands, skills and settings files, and to start Claude Code with `--bare`.
    pub bare: bool = false;
    /// Whether an engine [loads the settings](Self::load_settings) by itself, if it has an environment and the host has
    /// not loaded them. A field that the host has changed from its default wins, and lists of rules add up.
    pub loads_settings: bool = true;
    /// Whose files are read. `None` is everyone's.
    /// Like `extra_settings`, `mcp_configs` and `strict_mcp_config`, it must be set before the settings are loaded.
    pub setting_sources: Option<Vec<SettingSource>> = None;
    /// Further settings in Claude Code's format, each as JSON or as the path of a file. They need no trust.
    pub extra_settings: Vec<String> = Vec::new();
    /// Further MCP servers in the format of `.mcp.json`, each as JSON or as the path of a file.
    pub mcp_configs: Vec<String> = Vec::new();
    /// Whether those are the only servers.
    pub strict_mcp_config: bool = false;
    /// The folders of plugins to use beside the installed ones. They need no trust, and must be set before the settings are loaded.
    pub plugin_dirs: Vec<PathBuf> = Vec::new();
    /// The title that the session gets with its first turn in this engine.
    pub title: Option<String> = None;
    /// The ID for a new session or a fork, in place of a random one. It must not be in use.
    pub session_id: Option<SessionId> = None;
    /// The names of the built-in tools that the model gets. `None` is all of them.
    pub tools: Option<Vec<String>> = None;
    /// A JSON Schema for an object. The model then ends each turn with [one](crate::TurnResult::structured_output).
    pub json_schema: Option<Value> = None;
    /// The host's own tools. Like its hooks and servers, they need the api backend.
    pub host_tools: Vec<HostTool> = Vec::new();
    /// Hooks that the host answers in code.
    pub host_hooks: Vec<HostHook> = Vec::new();
    /// MCP servers that run inside the host.
    pub host_servers: Vec<HostServer> = Vec::new();
    /// What answers on the api backend in place of a server.
    pub(crate) host_model: Option<Arc<dyn ModelClient>> = None;
    /// Whether events carry the output of a command as it comes, and the diff of each edit. Both take time.
    pub reports_details: bool = false;
    /// Whether a turn may run offline when no model can be reached, rather than fail.
    pub allow_offline: bool = true;

    /// What carries out a turn. By default it is the first backend that is available; a named one never falls back.
    pub backend: Option<BackendKind> = None
        => Declaration::of(Form::Choice(&[AUTO, "api", "cli", "offline"])).key("backend")
            .harmless_if(|project, _| project == "offline")
            .flag("backend", "BACKEND", "Choose what carries out the turn; auto takes the first that is available");
    /// A model's ID or alias. `None` keeps the session's, or takes the default.
    pub model: Option<String> = None
        => Declaration::of(Form::Name)
            .flag("model", "MODEL", "Use this model from now on: an ID, or opus, sonnet, haiku or fable");
    /// The model for a session that has none yet.
    pub(crate) default_model: String = table::DEFAULT.to_owned()
        => Declaration::of(Form::Name).key("model").variable("ANTHROPIC_MODEL").harmless();
    /// The models that take over, for the rest of a turn, from one that is overloaded or unknown. Commas separate them.
    pub fallback_model: Option<String> = None
        => Declaration::of(Form::Name).key("fallback_model")
            .flag("fallback-model", "MODELS", "If the model is overloaded or unknown, finish the turn with one of these");
    /// Limits and prices of models, which are added to the built-in table.
    pub(crate) models: ModelTable = ModelTable::new()
        => Declaration::of(Form::Table).key("models");
    /// How hard the model works. By default the model decides.
    pub effort: Option<Effort> = None
        => Declaration::of(Form::Choice(&["low", "medium", "high", "xhigh", "max"])).key("effort").harmless()
            .flag("effort", "EFFORT", "Set how hard the model works");
    /// The context window in tokens, in place of the model's own.
    pub context_window: Option<u64> = None
        => Declaration::of(Form::Number(Config::MIN_CONTEXT_WINDOW, 1 << 32)).key("context_window").harmless()
            .at_least(Config::MIN_CONTEXT_WINDOW)
            .flag("context-window", "TOKENS", "From now on, compact to fit this many tokens instead of the model's own window");
    /// Whether a large context is compacted, without a model, before the first request after the prompt cache has expired.
    pub compact_when_cold: bool = true
        => Declaration::of(Form::Switch).key("compact_when_cold").harmless();
    /// Whether the prompt cache lasts an hour rather than five minutes. Writing to it then costs more.
    pub cache_one_hour: bool = false
        => Declaration::of(Form::Switch).key("cache_one_hour").harmless_if(|project, _| project == false);
    /// The most commands and tools that a prompt is routed to.
    pub route_limit: usize = 5
        => Declaration::of(Form::Number(0, u64::MAX)).key("limit").harmless()
            .flag("limit", "N", "Route the prompt to at most N commands and tools");
    /// The most requests in one turn.
    pub max_turns: u32 = 100
        => Declaration::of(Form::Number(1, u32::MAX as u64)).key("max_turns").variable(MAX_TURNS).harmless_if_lower()
            .flag("max-turns", "N", "Stop after N requests");
    /// A turn sends no further request once it has used this many tokens, cached ones included.
    pub max_budget_tokens: Option<u64> = None
        => Declaration::of(Form::Number(0, u64::MAX)).key("max_budget_tokens").harmless_if_lower()
            .flag("max-budget-tokens", "TOKENS", "Stop once the turn has used this many tokens");
    /// A turn sends no further request once it has cost this many dollars.
    pub max_budget_usd: Option<f64> = None
        => Declaration::of(Form::Dollars).key("max_budget_usd").harmless_if_lower()
            .flag("max-budget-usd", "USD", "Stop once the turn has cost this many dollars");
    /// How often a request is sent again after a temporary error.
    pub max_retries: u32 = 10
        => Declaration::of(ANY_U32).key("max_retries").harmless()
            .flag("max-retries", "N", "Retry a request up to N times after a temporary error");
    /// How many seconds a server's reply may go without progress before the request counts as broken.
    pub reply_timeout: u32 = 600
        => Declaration::of(ANY_U32).key("reply_timeout").harmless_if_lower().at_least(1);
    /// What may run without a rule.
    pub permission_mode: PermissionMode = PermissionMode::Default
        => Declaration::of(Form::Choice(&["default", "acceptEdits", "plan", "dontAsk", "bypassPermissions"])).key("permission_mode")
            .harmless_if(is_mode_as_strict)
            .flag("permission-mode", "MODE", "Choose what runs without asking");
    /// Calls that run unasked.
    pub allowed_tools: Vec<Rule> = Vec::new()
        => Declaration::of(Form::Rules).key("allowed_tools")
            .flag("allowed-tools", "RULES", "Run these calls without asking, as in \"Edit,Bash(cargo test:*)\"")
            .flag_alias("allowedTools");
    /// Calls that need the user's approval, in any mode.
    pub asked_tools: Vec<Rule> = Vec::new()
        => Declaration::of(Form::Rules).key("asked_tools").harmless();
    /// Calls that never run, in any mode.
    pub disallowed_tools: Vec<Rule> = Vec::new()
        => Declaration::of(Form::Rules).key("disallowed_tools").harmless()
            .flag("disallowed-tools", "RULES", "Never run these calls, in any mode")
            .flag_alias("disallowedTools");
    /// Folders that count as part of the workspace. A relative path starts at its root.
    pub additional_directories: Vec<String> = Vec::new()
        => Declaration::of(Form::Paths).key("additional_directories");
    /// Whether commands run in a sandbox. If there is none, opening a session fails.
    pub sandbox: bool = false
        => Declaration::of(Form::Switch).key("sandbox").harmless_if(|project, own| project == true || own == false)
            .flag("sandbox", "", "Run commands in a sandbox, where they need no rule");
    /// Whether a command in the sandbox runs without a rule.
    pub sandbox_auto_allow: bool = true
        => Declaration::of(Form::Switch).key("sandbox_auto_allow").harmless_if(|project, _| project == false);
    /// Whether commands in the sandbox reach the network, this machine's own ports included.
    pub sandbox_network: bool = false
        => Declaration::of(Form::Switch).key("sandbox_network").harmless_if(|project, _| project == false);
    /// What commands in the sandbox can write to, beside the workspace and a temporary folder.
    pub sandbox_write: Vec<String> = Vec::new()
        => Declaration::of(Form::Paths).key("sandbox_write");
    /// What commands in the sandbox cannot write to, although it lies in a writable folder.
    pub sandbox_read_only: Vec<String> = Vec::new()
        => Declaration::of(Form::Paths).key("sandbox_read_only").harmless();
    /// What commands in the sandbox cannot read, beside credentials and what rules forbid reading.
    pub sandbox_hide: Vec<String> = Vec::new()
        => Declaration::of(Form::Paths).key("sandbox_hide").harmless();
    /// Whether credentials in prompts and tool output are replaced before they are sent or stored.
    pub redact: bool = true
        => Declaration::of(Form::Switch).key("redact").harmless_if(|project, _| project == true)
            .flag("no-redact", "", "Send and store secrets as they are");
    /// Where sessions are kept for other machines: `s3://BUCKET/PREFIX`, `file:///FOLDER` or `git+URL`.
    pub remote: Option<String> = None
        => Declaration::of(Form::Name).key("remote");
    /// Whether the files that calls have changed go to the remote too. They are not redacted.
    pub remote_files: bool = false
        => Declaration::of(Form::Switch).key("remote_files").harmless_if(|project, _| project == false);
    /// A file with the key that makes the remote private. The variable `QPORT_REMOTE_KEY` comes before it.
    pub remote_key_file: Option<String> = None
        => Declaration::of(Form::Name).key("remote_key_file").harmless_if(|_, own| own.is_null());
    /// Whether sessions may go without a key to a git repository that also holds the project's code.
    pub remote_unencrypted: bool = false
        => Declaration::of(Form::Switch).key("remote_unencrypted").harmless_if(|project, _| project == false);
    /// When a turn exchanges its session with the remote.
    pub push: Push = Push::Turn
        => Declaration::of(Form::Choice(&["turn", "call", "never"])).key("push").harmless_if(|project, own| project == own || project == "never")
            .flag("push", "WHEN", "With a remote, push at the end of the turn, around each call too, or never");
    /// Whether the plugin records Claude Code's sessions.
    pub record: bool = true
        => Declaration::of(Form::Switch).key("record").harmless_if(|project, own| project == false || own == true);
    /// Whether the plugin replaces Claude Code's compaction with qport's, which calls no model.
    pub replace_compaction: bool = false
        => Declaration::of(Form::Switch).key("replace_compaction").harmless();
    /// Takes the place of qport's own words to the model. The workspace and the instructions still follow it.
    pub system_prompt: Option<String> = None
        => Declaration::of(Form::Text).flag("system-prompt", "TEXT", "Use this in place of qport's own system prompt");
    /// Instructions for the model, after those from files.
    pub append_system_prompt: Option<String> = None
        => Declaration::of(Form::Text).flag("append-system-prompt", "TEXT", "Add this to the instructions");
    /// A shell command that prints the API key, for when no variable holds one.
    pub api_key_helper: Option<String> = None
        => Declaration::of(Form::Name).key("api_key_helper");
    /// The `claude` program. By default it is looked for on `PATH`.
    pub claude_bin: Option<PathBuf> = None
        => Declaration::of(Form::Name).key("claude_bin").variable("CLAUDE_PATH")
            .flag("claude-bin", "PATH", "Use this `claude` program (or set CLAUDE_PATH)");
    /// Further arguments for it. Those that would break the protocol are refused.
    pub claude_args: Vec<String> = Vec::new()
        => Declaration::of(Form::Arguments).flag("claude-arg", "ARG", "Pass this argument on to `claude`; can be repeated");
    /// When a command fails in the same way this often in a turn, the model is told to stop and report. 0 is never.
    pub repeated_failure_limit: u32 = 3
        => Declaration::of(ANY_U32).key("repeated_failure_limit").harmless();
    /// Whether the model gets a hint when a failure looks like a missing variable or service.
    pub stop_on_missing_environment: bool = true
        => Declaration::of(Form::Switch).key("stop_on_missing_environment").harmless();

    pub(crate) guards: Guards = Guards::default();
    /// The keys in the settings files that qport does not honour, each after its file's name.
    pub(crate) ignored_keys: Vec<String> = Vec::new();
    pub(crate) hooks: Vec<Hook> = Vec::new();
    pub(crate) servers: Vec<(String, ServerConfig)> = Vec::new();
    /// What was skipped in the settings files. It is `None` until they are loaded.
    pub(crate) load_warnings: Option<Vec<Warning>> = None;
    pub(crate) env: Environment = Environment::default();
    pub(crate) secrets: Secrets = Secrets::default();
}

fn is_mode_as_strict(project: &Value, own: &Value) -> bool {
    let rank = |mode| PermissionMode::deserialize(mode).ok().map(PermissionMode::strictness);
    rank(project) >= rank(own)
}

impl Config {
    /// Below this, the tools' definitions leave no room for work.
    pub const MIN_CONTEXT_WINDOW: u64 = 4000;

    /// The defaults for a folder, with an empty environment: no credentials, and no `PATH` for tools.
    pub fn new(working_dir: impl Into<PathBuf>) -> Self {
        Self { working_dir: working_dir.into(), ..defaults() }
    }

    /// Sets the environment, usually to [`std::env::vars_os`].
    ///
    /// Credentials, the endpoint, proxies and the home folder are taken from it, and commands run
    /// in it, less the credentials. The user's and the managed settings then [hold too](Self::loads_settings).
    #[must_use]
    pub fn with_env(mut self, vars: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        self.env = Environment::new(vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        self
    }

    /// Whether the environment asks that nothing be kept of a session. The [store must then be temporary](Self::is_store_temporary).
    pub fn skips_history(&self) -> bool {
        self.env.is_on(SKIP_HISTORY)
    }

    /// qport's folder for what it keeps of this user outside any project. `None` if the environment names no home.
    pub fn state_dir(&self) -> Option<PathBuf> {
        self.env.state_dir()
    }

    /// The store that these settings lead to. What Claude Code's hooks have left there is taken in first.
    pub fn store(&self) -> Result<Store> {
        let (workspace, store) = self.locate()?;
        self.take_in_recordings(&workspace, &store);
        Ok(store)
    }

    /// The work tree `.claude/worktrees/NAME` of the main checkout. If there is none, it is made from the present commit.
    pub fn worktree(&self, name: &str) -> Result<Worktree> {
        Worktree::open(&self.locate()?.0, name)
    }

    /// The name of the [work tree](Self::worktree) in which a session last ran, if that is still there and this is the main checkout.
    pub fn worktree_of(&self, id: &SessionId) -> Option<String> {
        let (workspace, store) = self.locate().ok()?;
        Worktree::name_at(|| Some(store.peek(id)?.workspace_context.checkout.root.into()), &workspace)
    }

    /// The remote that these settings name, if any. It is an error if its credentials are missing.
    pub fn connect_remote(&self) -> Result<Option<Remote>> {
        self.remote_for(Occasion::Command)
    }

    pub(crate) fn remote_for(&self, occasion: Occasion) -> Result<Option<Remote>> {
        self.remote.as_ref().map(|address| self.remote_at(address, true, occasion)).transpose()
    }

    /// Another remote than the settings name, to [copy from](Remote::copy_from). Their key is used if that one is private.
    pub async fn open_remote(&self, address: &str) -> Result<Remote> {
        let is_private = self.remote_at(address, false, Occasion::Command)?.is_private().await?;
        self.remote_at(address, is_private, Occasion::Command)
    }

    fn remote_at(&self, address: &str, uses_key: bool, occasion: Occasion) -> Result<Remote> {
        let (workspace, store) = self.locate()?;
        let file = self.remote_key_file.as_ref().map(|file| workspace.resolve_from_root(file));
        let key = Key::find(&self.env, file.as_deref())?;
        if let Some(ignored) =
            self.ignored_keys.iter().find(|name| key.is_none() && name.contains("env.QPORT_REMOTE_KEY"))
        {
            let message = format!("{ignored} is not read by qport; set the variable itself, or remote_key_file");
            return Err(crate::Error::invalid(Input::Setting, message));
        }
        let key = key.filter(|_| uses_key);
        let terms = Terms { key, may_expose: self.remote_unencrypted, sends_files: self.remote_files, occasion };
        Remote::connect(address, &self.env, (workspace, store), terms)
    }

    /// What the named backend does by itself. Until one is chosen, qport expects to do everything.
    pub(crate) fn capabilities(&self) -> Capabilities {
        self.backend.unwrap_or(BackendKind::Api).capabilities()
    }

    /// It finds the secrets that have been learned, by then or later.
    pub(crate) fn redaction(&self) -> Redaction {
        if self.redact { Redaction::knowing(&self.secrets.known) } else { Redaction::new(false) }
    }

    /// It reads folders and files.
    pub(crate) fn learn_secrets(&self, workspace: &Workspace, search: Search) {
        self.learn_secrets_in(workspace, search, &[]);
    }

    /// The same, also in the files that a call has `named`.
    pub(crate) fn learn_secrets_in(&self, workspace: &Workspace, search: Search, named: &[PathBuf]) {
        if self.redact {
            self.secrets.learn_settings(&self.env, &self.servers);
            self.secrets.learn_files(workspace, search, named);
        }
    }

    pub(crate) fn locate(&self) -> Result<(Workspace, Store)> {
        let env = remote::without_credentials(&self.env, self.remote.as_deref());
        let mut workspace = Workspace::discover(&self.working_dir, env)?;
        workspace.is_bare = self.bare;
        workspace.sources.clone_from(&self.setting_sources);
        workspace.customisation = self.guards.customisation.clone();
        let store = Store::of(&workspace, self.sessions_dir.as_deref());
        Ok((workspace, store))
    }
}

/// A field of [`Config`] that is read and written as JSON.
#[derive(Debug)]
pub struct SettingField {
    name: &'static str,
    pub(super) declaration: Declaration,
    get: fn(&Config) -> Value,
    set: fn(&mut Config, Value) -> serde_json::Result<()>,
}

/// Why a value does not suit its setting.
#[derive(Debug, thiserror::Error)]
pub(super) enum ValueError {
    #[error(transparent)]
    Type(#[from] serde_json::Error),
    #[error(transparent)]
    Rule(#[from] crate::Error),
    #[error("it must be at least {0}")]
    TooSmall(u64),
}

impl SettingField {
    /// The name of the field.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How its value is written.
    pub fn form(&self) -> Form {
        self.declaration.form
    }

    /// Its flag, if it has one.
    pub fn flag(&self) -> Option<Flag> {
        self.declaration.flag
    }

    /// Its value in `config`, as a settings file would write it.
    pub fn value_in(&self, config: &Config) -> Value {
        match ((self.get)(config), self.form()) {
            (Value::Null, Form::Choice([AUTO, ..])) => AUTO.into(),
            (value, _) => value,
        }
    }

    /// Sets the field to a value as a user wrote it. A list of rules is added to those that are there.
    pub fn apply(&self, value: Value, config: &mut Config) -> Result<()> {
        let applied =
            self.normalise(value).and_then(|value| self.store(self.merge(self.value_in(config), value), config));
        applied.map_err(|error| crate::Error::invalid(Input::Setting, error.to_string()))
    }

    /// Checks a value, and returns it in its one spelling.
    pub(super) fn normalise(&self, value: Value) -> Result<Value, ValueError> {
        let value = match (value, self.form()) {
            (Value::String(list), Form::Rules) => return Ok(json!(Rule::parse_list(&list)?)),
            (Value::String(path), Form::Paths) => json!([path]),
            (Value::String(typed), Form::Choice(names)) => names
                .iter()
                .find(|name| name.eq_ignore_ascii_case(&typed))
                .map_or_else(|| json!(typed), |name| json!(name)),
            (Value::Number(digit), Form::Switch) if matches!(digit.as_u64(), Some(0 | 1)) => {
                json!(digit.as_u64() == Some(1))
            }
            (value, _) => value,
        };
        let minimum = self.declaration.minimum;
        if value.as_u64().is_some_and(|number| number < minimum) {
            return Err(ValueError::TooSmall(minimum));
        }
        let mut scratch = defaults();
        self.store(value, &mut scratch)?;
        Ok(self.value_in(&scratch))
    }

    /// The value when a `later` source follows an `earlier` one.
    pub(super) fn merge(&self, earlier: Value, later: Value) -> Value {
        match (self.form(), earlier, later) {
            (Form::Rules | Form::Paths, Value::Array(earlier), Value::Array(later)) => {
                earlier.into_iter().chain(later).collect()
            }
            (Form::Table, Value::Object(earlier), Value::Object(later)) => {
                Value::Object(earlier.into_iter().chain(later).collect())
            }
            (_, _, later) => later,
        }
    }

    pub(super) fn store(&self, value: Value, config: &mut Config) -> Result<(), ValueError> {
        let is_auto = matches!(self.form(), Form::Choice([AUTO, ..])) && value == AUTO;
        Ok((self.set)(config, if is_auto { Value::Null } else { value })?)
    }
}
