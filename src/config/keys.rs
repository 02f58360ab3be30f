//! Takes the keys out of a JSON settings file one by one, so that those that are left can be listed.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::file::{Cause, File, SourceError};
use crate::session::Extra;

/// What is left of one object in a file.
pub(super) struct Keys<'f> {
    pub file: &'f File,
    /// The keys above, each with a dot after it.
    path: String,
    fields: Extra,
}

impl<'f> Keys<'f> {
    pub(super) fn of(file: &'f File) -> Result<Self, SourceError> {
        let fields = serde_json::from_str(&file.text).map_err(|error| file.invalid(error))?;
        Ok(Self { file, path: String::new(), fields })
    }

    pub(super) fn invalid(&self, key: &str, cause: impl Into<Cause>) -> SourceError {
        SourceError::Key { name: self.file.name.clone(), key: format!("{}{key}", self.path), source: cause.into() }
    }

    /// A key and its file, for messages.
    pub(super) fn describe(&self, key: &str) -> String {
        format!("`{}{key}` in {}", self.path, self.file.name)
    }

    /// A key's value, in whatever letter case the key is written. It stays among those that are left.
    pub(super) fn peek(&self, key: &str) -> Option<&Value> {
        let found = self
            .fields
            .get(key)
            .or_else(|| self.fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value));
        found.filter(|value| {
            !value.is_null() && **value != false && value.as_array().is_none_or(|list| !list.is_empty())
        })
    }

    pub(super) fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, SourceError> {
        let names: Vec<_> = self.fields.keys().filter(|name| name.eq_ignore_ascii_case(key)).cloned().collect();
        if names.len() > 1 {
            return Err(self.invalid(key, format!("it is there as {}", names.join(" and as "))));
        }
        let value = names.first().and_then(|name| self.fields.shift_remove(name)).unwrap_or_default();
        serde_json::from_value(value).map_err(|error| self.invalid(key, error))
    }

    pub(super) fn is_on(&mut self, key: &str) -> Result<bool, SourceError> {
        self.take(key).map(Option::unwrap_or_default)
    }

    pub(super) fn list<T: DeserializeOwned>(&mut self, key: &str) -> Result<Vec<T>, SourceError> {
        self.take(key).map(Option::unwrap_or_default)
    }

    /// The object under a key. If there is none, it is empty.
    pub(super) fn inner(&mut self, key: &str) -> Result<Self, SourceError> {
        Ok(Self { file: self.file, path: format!("{}{key}.", self.path), fields: self.take(key)?.unwrap_or_default() })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.fields.keys()
    }

    /// The keys that nobody has taken.
    pub(super) fn rest(self) -> Vec<String> {
        self.fields.keys().filter(|key| *key != "$schema").map(|key| format!("{}{key}", self.path)).collect()
    }
}
