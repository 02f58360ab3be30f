//! Brings files that other programs wrote or re-saved into the current format.
//!
//! A value that does not fit is never dropped: it moves to a field named `original_…`.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::rfc2822;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde::de::{DeserializeOwned, Error as _};
use serde_json::{Value, json};

use super::continuation::StoredMessage;
use crate::session::{Extra, Head, Kind, Message, SessionId};

#[derive(Debug, thiserror::Error)]
pub(super) enum NotText {
    #[error("line {0} is not UTF-8")]
    Line(usize),
    #[error(transparent)]
    AfterMending(#[from] std::string::FromUtf8Error),
}

/// Decodes a file and mends what `serde_json` would refuse although it is JSON.
pub(super) fn text_of(bytes: Vec<u8>, warnings: &mut Vec<String>) -> Result<String, NotText> {
    let (text, has_errors) = crate::system::text::decode_checked(&bytes);
    if has_errors {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(NotText::Line(1 + before.matches('\n').count()));
    }
    let text = match text {
        Cow::Borrowed(text) if text.len() == bytes.len() => bytes,
        other => other.into_owned().into_bytes(),
    };
    Ok(String::from_utf8(without_lone_surrogates(text, warnings))?)
}

pub(super) fn without_lone_surrogates(mut json: Vec<u8>, warnings: &mut Vec<String>) -> Vec<u8> {
    if let count @ 1.. = crate::system::text::mend_surrogates(&mut json) {
        warnings.push(format!("half a character became U+FFFD, {count} in all"));
    }
    json
}

/// A head from whatever top-level fields a file has. The file's name is the ID, whatever it says inside.
pub(super) fn head(id: &SessionId, mut fields: Extra, modified: Timestamp, warnings: &mut Vec<String>) -> Head {
    let mut reader = Fields { fields: &mut fields, warnings };
    reader.fields.shift_remove("format_version");
    reader
        .take("session_id", "differs from the file's name, which counts", |inner| (inner == id.as_str()).then_some(()));
    let created_at = reader.take("created_at", "is not a time; write it as 2026-01-31T12:00:00Z", timestamp);
    let updated_at = reader.take("updated_at", "is not a time; write it as 2026-01-31T12:00:00Z", timestamp);

    let mut head = Head::new(id.clone(), created_at.or(updated_at).unwrap_or(modified));
    head.updated_at = updated_at.unwrap_or(modified);
    head.title = reader.typed("title");
    head.metadata = reader.typed("metadata");
    // It only helped earlier releases to skip lines of that very file.
    head.metadata.extra.shift_remove("archive");
    head.workspace_context = reader.typed("workspace_context");
    // The Python port keeps its counts at the top.
    let usage = &mut head.metadata.usage;
    for (key, count) in [("input_tokens", &mut usage.input_tokens), ("output_tokens", &mut usage.output_tokens)] {
        *count = reader.take(key, "is not a count", Value::as_u64).unwrap_or(*count);
    }
    head.extra = fields;
    head
}

struct Fields<'a> {
    fields: &'a mut Extra,
    warnings: &'a mut Vec<String>,
}

impl Fields<'_> {
    fn take<T>(&mut self, key: &str, fault: &str, convert: impl FnOnce(&Value) -> Option<T>) -> Option<T> {
        let value = self.fields.shift_remove(key).filter(|value| !value.is_null())?;
        let converted = convert(&value);
        if converted.is_none() {
            self.warnings.push(format!("`{key}` {fault} (it is kept as `original_{key}`)"));
            self.fields.insert(format!("original_{key}"), value);
        }
        converted
    }

    fn typed<T: DeserializeOwned + Default>(&mut self, key: &str) -> T {
        if let Some(Value::Object(inner)) = self.fields.get_mut(key).filter(|value| T::deserialize(&**value).is_err()) {
            inner.values_mut().for_each(restore_integers);
            let misfits = inner.iter().filter(|(name, value)| T::deserialize(json!({*name: value})).is_err());
            for name in misfits.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
                self.warnings.push(format!("`{key}.{name}` has an unknown shape (it is kept as `original_{name}`)"));
                set_aside(inner, &name);
            }
        }
        self.take(key, "has an unknown shape", |value| T::deserialize(value).ok()).unwrap_or_default()
    }
}

/// Some programs write every number with a point.
fn restore_integers(value: &mut Value) {
    match value {
        Value::Number(number) => {
            if let Some(whole) =
                number.as_f64().filter(|whole| number.is_f64() && whole.fract() == 0.0 && (0.0..1e15).contains(whole))
            {
                *number = (whole as u64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Object(fields) => fields.values_mut().for_each(restore_integers),
        _ => {}
    }
}

/// A time as programs write it. One without an offset is taken as UTC.
fn timestamp(value: &Value) -> Option<Timestamp> {
    /// As seconds this is the year 5138, as milliseconds 1973.
    const MILLISECONDS_FROM: f64 = 1e11;
    if let Some(number) = value.as_f64() {
        let milliseconds = if number < MILLISECONDS_FROM { number * 1000.0 } else { number };
        return Timestamp::from_millisecond(milliseconds as i64).ok();
    }
    let text = value.as_str()?.trim().trim_end_matches(" UTC");
    let civil = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse().ok().or_else(civil).or_else(|| Some(rfc2822::parse(text).ok()?.timestamp()))
}

/// A message, and its line, from a bare prompt or an object with a role and content.
pub(super) fn message(value: Value, is_ours: bool) -> serde_json::Result<StoredMessage> {
    let mut fields = match value {
        Value::String(_) => Extra::from_iter([("role".to_owned(), json!("user")), ("content".to_owned(), value)]),
        Value::Object(fields) => fields,
        _ => return Err(serde_json::Error::custom("it is neither text nor an object")),
    };
    for (key, value) in &mut fields {
        if key != "content" {
            restore_integers(value);
        }
    }
    match fields.get_mut("content") {
        Some(content @ Value::String(_)) => *content = json!([{"type": "text", "text": content}]),
        Some(content @ Value::Null) => *content = json!([]),
        _ => {}
    }
    let role = fields.get("role").and_then(Value::as_str).map(str::to_lowercase);
    let role = role.ok_or_else(|| serde_json::Error::missing_field("role"))?;
    let mut blocks = fields.get("content").and_then(Value::as_array).into_iter().flatten();
    let (role, kind) = match role.as_str() {
        "assistant" => ("assistant", "reply"),
        _ if blocks.any(|block| block["type"] == "tool_result") => ("user", "tool_result"),
        "user" | "human" => ("user", "prompt"),
        _ => ("user", "note"),
    };
    set(&mut fields, "role", role);
    // In our own files a kind that does not parse is damage, and must not pass for a prompt.
    if !fields.contains_key("kind") || (!is_ours && Kind::deserialize(&fields).is_err()) {
        set(&mut fields, "kind", kind);
    }
    if !is_ours {
        for key in ["id", "model", "usage", "stop_reason", "at"] {
            let Some(value) = fields.get(key) else { continue };
            let alone = json!({"role": "assistant", "content": [], "kind": "reply", key: value});
            if Message::deserialize(alone).is_err() {
                set_aside(&mut fields, key);
            }
        }
    }
    Ok(StoredMessage { message: Message::deserialize(&fields)?, line: Value::Object(fields).to_string() })
}

fn set(fields: &mut Extra, key: &str, value: &str) {
    if fields.get(key).is_some_and(|old| old != value) {
        set_aside(fields, key);
    }
    fields.insert(key.to_owned(), value.into());
}

fn set_aside(fields: &mut Extra, key: &str) {
    if let Some(old) = fields.shift_remove(key) {
        fields.insert(format!("original_{key}"), old);
    }
}
