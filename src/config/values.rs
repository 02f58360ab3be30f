//! The plain values that one source sets, or that several add up to.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::declaration::variable_of;
use super::file::{File, SourceError};
use super::settings::{Config, SETTINGS, SettingField, ValueError};
use crate::policy::permission::Rule;
use crate::session::Extra;
use crate::system::process::Environment;

/// Checked values, by their setting's place in [`SETTINGS`].
#[derive(Debug, Clone, Default)]
pub(super) struct Values(BTreeMap<usize, Value>);

#[derive(Debug, thiserror::Error)]
pub(super) enum KeyError {
    #[error("there is no such setting; the keys are {}", keyed_settings().map(|(.., key)| key).collect::<Vec<_>>().join(", "))]
    Unknown,
    #[error(transparent)]
    Value(#[from] ValueError),
}

/// The settings that files and variables can set, each with its place and its key.
fn keyed_settings() -> impl Iterator<Item = (usize, &'static SettingField, &'static str)> {
    SETTINGS.iter().enumerate().filter_map(|(place, setting)| Some((place, setting, setting.declaration.key?)))
}

impl Values {
    /// Every value of `config` that has a key.
    pub(super) fn of(config: &Config) -> Self {
        Self(keyed_settings().map(|(place, setting, _)| (place, setting.value_in(config))).collect())
    }

    pub(super) fn from_toml(file: &File) -> Result<Self, SourceError> {
        let table: Extra = toml::from_str(&file.text).map_err(|error| file.invalid(error))?;
        let mut values = Self::default();
        for (key, value) in table {
            let set = values.set(&key.to_lowercase().replace('-', "_"), value);
            set.map_err(|error| SourceError::Key { name: file.name.clone(), key, source: error.into() })?;
        }
        Ok(values)
    }

    /// What each variable sets, with its name. qport's own variables come last, so they win.
    pub(super) fn from_env(env: &Environment) -> Result<Vec<(String, Self)>, SourceError> {
        let foreign =
            keyed_settings().filter_map(|(_, setting, key)| Some((setting.declaration.variable?.to_owned(), key)));
        let own = keyed_settings().map(|(.., key)| (variable_of(key), key));
        let mut found = Vec::new();
        for (name, key) in foreign.chain(own) {
            let Some(text) = env.get(&name) else { continue };
            let mut values = Self::default();
            // `7` is a number for `max_turns`, but a name for `model`.
            let is_json = serde_json::from_str(text).is_ok_and(|typed| values.set(key, typed).is_ok());
            if !is_json && let Err(error) = values.set(key, json!(text)) {
                return Err(SourceError::Variable { name, source: error.into() });
            }
            found.push((name, values));
        }
        Ok(found)
    }

    /// Checks a value and takes it in. `null` and an empty list set nothing.
    pub(super) fn set(&mut self, key: &str, value: Value) -> Result<(), KeyError> {
        let (place, setting, _) = keyed_settings().find(|(.., known)| *known == key).ok_or(KeyError::Unknown)?;
        let value = if value.is_null() { value } else { setting.normalise(value)? };
        if !value.is_null() && value != json!([]) && value != json!({}) {
            self.merge_one(place, value);
        }
        Ok(())
    }

    fn merge_one(&mut self, place: usize, later: Value) {
        let slot = self.0.entry(place).or_default();
        *slot = SETTINGS[place].merge(slot.take(), later);
    }

    pub(super) fn get(&self, wanted: &str) -> &Value {
        self.entries().find(|(key, _)| *key == wanted).map_or(&Value::Null, |(_, value)| value)
    }

    pub(super) fn allow_rules(&self) -> Vec<Rule> {
        serde_json::from_value(self.get("allowed_tools").clone()).unwrap_or_default()
    }

    /// Takes over the values of a later source.
    pub(super) fn merge(&mut self, later: &Self) {
        for (place, value) in &later.0 {
            self.merge_one(*place, value.clone());
        }
    }

    /// Each key with its value, in the order of their declarations.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        keyed_settings().filter_map(|(place, _, key)| Some((key, self.0.get(&place)?)))
    }

    pub(super) fn remove(&mut self, key: &str) {
        self.0.retain(|place, _| SETTINGS[*place].declaration.key != Some(key));
    }

    /// Those of a project's values that are not harmless beside the user's `own`.
    pub(super) fn needing_trust(&self, own: &Self) -> Self {
        let needs_trust = |(place, value): &(usize, Value)| {
            SETTINGS[*place].declaration.trust.is_needed(value, own.0.get(place).unwrap_or_default())
        };
        Self(self.0.clone().into_iter().filter(needs_trust).collect())
    }

    /// Those that differ from the `defaults`, and that a later source would replace and not add to.
    pub(super) fn replacing(mut self, defaults: &Self) -> Self {
        self.0.retain(|place, value| !value.is_array() && !value.is_object() && defaults.0.get(place) != Some(value));
        self
    }

    /// Overwrites these settings in `config`.
    pub(super) fn store_in(self, config: &mut Config) -> Result<(), ValueError> {
        self.0.into_iter().try_for_each(|(place, value)| SETTINGS[place].store(value, config))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::declaration::{Declaration, Form};

    #[test]
    fn a_setting_that_says_nothing_of_trust_needs_it() {
        assert!(Declaration::of(Form::Switch).key("new").trust.is_needed(&json!(true), &json!(true)));
    }

    #[test]
    fn a_project_may_restrict_but_not_widen() {
        let own = Values::of(&Config::new("."));
        let needs_trust = |key: &str, value: Value| {
            let mut values = Values::default();
            values.set(key, value).unwrap();
            values.needing_trust(&own).entries().count() == 1
        };
        for (key, restricting, widening) in [
            ("max_turns", json!(100), json!(101)),
            ("permission_mode", json!("PLAN"), json!("acceptedits")),
            ("redact", json!(true), json!(false)),
            ("allowed_tools", json!([]), json!("Read")),
        ] {
            assert_eq!((needs_trust(key, restricting), needs_trust(key, widening)), (false, true), "{key}");
        }
        assert!(needs_trust("backend", json!("auto")) && !needs_trust("max_budget_usd", json!(5)));
    }

    #[test]
    fn every_choice_is_a_value_of_its_setting() {
        for setting in SETTINGS {
            let Form::Choice(names) = setting.form() else { continue };
            for name in names {
                assert_eq!(setting.normalise(json!(name.to_uppercase())).unwrap(), *name);
            }
        }
    }
}
