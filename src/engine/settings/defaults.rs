//! The plain values that a TOML file or a `QPORT_*` variable can set.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{File, Setting, invalid};
use crate::engine::Config;
use crate::model::{Effort, table};
use crate::permission::{PermissionMode, Rule};
use crate::process::Environment;
use crate::session::{BackendKind, Extra};
use crate::{Error, Result};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Defaults {
    backend: Option<BackendChoice>,
    model: Option<String>,
    effort: Option<Effort>,
    context_window: Option<u64>,
    limit: Option<usize>,
    max_turns: Option<u32>,
    max_budget_tokens: Option<u64>,
    max_budget_usd: Option<f64>,
    max_retries: Option<u32>,
    pub permission_mode: Option<PermissionMode>,
    pub allowed_tools: Vec<Rule>,
    pub asked_tools: Vec<Rule>,
    pub disallowed_tools: Vec<Rule>,
    redact: Option<bool>,
    claude_bin: Option<PathBuf>,
    repeated_failure_limit: Option<u32>,
    stop_on_missing_environment: Option<bool>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum BackendChoice {
    Auto,
    #[serde(untagged)]
    Named(BackendKind),
}

impl Defaults {
    pub(super) fn parse(file: &File) -> Result<Self> {
        let table: Extra = toml::from_str(&file.text).map_err(|error| invalid(&file.name, &error))?;
        let mut defaults = Self::default();
        for (key, value) in table {
            let parsed = Self::one(&key.to_lowercase().replace('-', "_"), &value);
            defaults.merge(&parsed.map_err(|cause| invalid(&file.name, &format_args!("`{key}`: {cause}")))?);
        }
        Ok(defaults)
    }

    fn one(key: &str, value: &Value) -> Result<Self, String> {
        let value = match value.as_str() {
            Some(list) if key.ends_with("_tools") => json!(Rule::parse_list(list).map_err(|error| error.to_string())?),
            Some(name) if ["backend", "effort", "permission_mode"].contains(&key) => json!(name.to_lowercase()),
            _ => value.clone(),
        };
        let parsed = Self::deserialize(json!({key: value})).map_err(|error| error.to_string())?;
        if parsed.context_window.is_some_and(|window| window < Config::MIN_CONTEXT_WINDOW) {
            return Err(format!("it must be at least {}", Config::MIN_CONTEXT_WINDOW));
        }
        Ok(parsed)
    }

    /// What each variable sets, with its name.
    pub(super) fn from_env(env: &Environment) -> Result<Vec<(String, Self)>> {
        let keys = Self::default().fields().into_iter().map(|(key, _)| (format!("QPORT_{}", key.to_uppercase()), key));
        let aliases = [("ANTHROPIC_MODEL", "model"), ("CLAUDE_PATH", "claude_bin")]
            .map(|(name, key)| (name.to_owned(), key.to_owned()));
        let parse = |(name, key): (String, String)| {
            let text = env.get(&name)?;
            let parsed = serde_json::from_str(text)
                .ok()
                .and_then(|typed| Self::one(&key, &typed).ok())
                .map_or_else(|| Self::one(&key, &json!(text)), Ok);
            Some(
                parsed
                    .map_err(|cause| Error::Invalid(format!("cannot use {name}: {cause}; correct or unset it")))
                    .map(|parsed| (name, parsed)),
            )
        };
        aliases.into_iter().chain(keys).filter_map(parse).collect()
    }

    pub(super) fn of(config: &Config) -> Self {
        Self {
            backend: Some(config.backend.map_or(BackendChoice::Auto, BackendChoice::Named)),
            model: Some(table::DEFAULT.to_owned()),
            effort: config.effort,
            context_window: config.context_window,
            limit: Some(config.route_limit),
            max_turns: Some(config.max_turns),
            max_budget_tokens: config.max_budget_tokens,
            max_budget_usd: config.max_budget_usd,
            max_retries: Some(config.max_retries),
            permission_mode: Some(config.permission_mode),
            allowed_tools: config.allowed_tools.clone(),
            asked_tools: config.asked_tools.clone(),
            disallowed_tools: config.disallowed_tools.clone(),
            redact: Some(config.redact),
            claude_bin: config.claude_bin.clone(),
            repeated_failure_limit: Some(config.repeated_failure_limit),
            stop_on_missing_environment: Some(config.stop_on_missing_environment),
        }
    }

    pub(super) fn apply_to(self, config: &mut Config) {
        config.backend = if let Some(BackendChoice::Named(kind)) = self.backend { Some(kind) } else { None };
        config.extensions.default_model = self.model;
        (config.effort, config.context_window, config.claude_bin) = (self.effort, self.context_window, self.claude_bin);
        (config.max_budget_tokens, config.max_budget_usd) = (self.max_budget_tokens, self.max_budget_usd);
        (config.allowed_tools, config.asked_tools, config.disallowed_tools) =
            (self.allowed_tools, self.asked_tools, self.disallowed_tools);
        config.route_limit = self.limit.unwrap_or(config.route_limit);
        config.max_turns = self.max_turns.unwrap_or(config.max_turns);
        config.max_retries = self.max_retries.unwrap_or(config.max_retries);
        config.permission_mode = self.permission_mode.unwrap_or(config.permission_mode);
        config.redact = self.redact.unwrap_or(config.redact);
        config.repeated_failure_limit = self.repeated_failure_limit.unwrap_or(config.repeated_failure_limit);
        config.stop_on_missing_environment =
            self.stop_on_missing_environment.unwrap_or(config.stop_on_missing_environment);
    }

    fn fields(&self) -> Extra {
        serde_json::from_value(json!(self)).unwrap_or_default()
    }

    /// The values that are set.
    pub(super) fn entries(&self) -> Vec<(String, Value)> {
        self.fields().into_iter().filter(|(_, value)| !value.is_null() && *value != json!([])).collect()
    }

    pub(super) fn keys(&self) -> Vec<String> {
        self.entries().into_iter().map(|(key, _)| key).collect()
    }

    /// Takes over the values that `later` sets. Lists of rules add up.
    pub(super) fn merge(&mut self, later: &Self) {
        macro_rules! take_over {
            ($($field:ident)*) => { $(self.$field = later.$field.clone().or(self.$field.take());)* };
        }
        take_over!(backend model effort context_window limit max_turns max_budget_tokens max_budget_usd max_retries);
        take_over!(permission_mode redact claude_bin repeated_failure_limit stop_on_missing_environment);
        self.allowed_tools.extend_from_slice(&later.allowed_tools);
        self.asked_tools.extend_from_slice(&later.asked_tools);
        self.disallowed_tools.extend_from_slice(&later.disallowed_tools);
    }

    /// Removes and returns the values that would allow more than the user's `own` do.
    pub(super) fn take_widening(&mut self, own: &Self) -> Self {
        fn if_higher<T: PartialOrd + Copy>(limit: &mut Option<T>, own: Option<T>) -> Option<T> {
            limit.take_if(|limit| own.is_some_and(|own| *limit > own))
        }
        Self {
            backend: self.backend.take(),
            claude_bin: self.claude_bin.take(),
            allowed_tools: std::mem::take(&mut self.allowed_tools),
            permission_mode: self
                .permission_mode
                .take_if(|mode| *mode != PermissionMode::Plan && Some(*mode) != own.permission_mode),
            redact: self.redact.take_if(|redact| !*redact),
            max_turns: if_higher(&mut self.max_turns, own.max_turns),
            max_budget_tokens: if_higher(&mut self.max_budget_tokens, own.max_budget_tokens),
            max_budget_usd: if_higher(&mut self.max_budget_usd, own.max_budget_usd),
            ..Self::default()
        }
    }

    /// Every value with its source. `sources` lists who set which key, the earliest first.
    pub(super) fn describe(&self, sources: &[(String, String)]) -> Vec<Setting> {
        let setting = |(name, value): (String, Value)| {
            let setters: Vec<_> =
                sources.iter().filter(|(key, _)| *key == name).map(|(_, source)| source.as_str()).collect();
            let source = setters.last().map_or("default".to_owned(), |last| {
                if value.is_array() { setters.join(", ") } else { (*last).to_owned() }
            });
            Setting { name, value, source }
        };
        self.fields().into_iter().map(setting).collect()
    }
}
