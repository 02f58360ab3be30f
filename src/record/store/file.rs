//! A session as one JSON file: the copy for people and `jq`, an export, or what another program wrote.

use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::continuation::{Continuation, StoredMessage};
use super::foreign;
use crate::session::{Extra, FORMAT_VERSION, Head, SessionId};
use crate::system::disk;
use crate::{Error, Result};

const OPENING: &str = "{\"format_version\":";
pub(super) const CLOSING: &str = "\n]}\n";

/// Writes a file in qport's layout: a field to a line, and then a message to a line.
pub(super) struct Layout<W> {
    output: W,
    has_message: bool,
}

impl<W: Write> Layout<W> {
    pub(super) fn begin(mut output: W, head: &Head) -> io::Result<Self> {
        output.write_all(b"{")?;
        for (key, value) in json!(head).as_object().into_iter().flatten() {
            writeln!(output, "{}:{value},", json!(key))?;
        }
        output.write_all(b"\"messages\":[\n")?;
        Ok(Self { output, has_message: false })
    }

    pub(super) fn message(&mut self, line: &[u8]) -> io::Result<()> {
        if std::mem::replace(&mut self.has_message, true) {
            self.output.write_all(b",\n")?;
        }
        self.output.write_all(line)
    }

    pub(super) fn end(mut self) -> io::Result<()> {
        self.output.write_all(CLOSING.as_bytes())?;
        self.output.flush()
    }
}

/// What a file holds.
pub(super) struct Parsed {
    pub copy: Continuation,
    /// Whether it is in another layout than qport's.
    pub is_foreign: bool,
    pub warnings: Vec<String>,
}

pub(super) fn read(id: &SessionId, path: &Path) -> Result<Parsed> {
    let file = disk::open(path)?;
    let metadata = file.metadata().map_err(Error::io("read", path))?;
    parse(id, path, disk::read_rest(&file, path)?, modified(&metadata))
}

fn parse(id: &SessionId, path: &Path, bytes: Vec<u8>, modified: Timestamp) -> Result<Parsed> {
    let damaged = |cause: String| Error::Damaged { id: id.clone(), path: path.to_owned(), cause };
    let is_in_layout = bytes.starts_with(OPENING.as_bytes()) && bytes.ends_with(CLOSING.as_bytes());
    let mut warnings = Vec::new();
    let text = foreign::text_of(bytes, &mut warnings).map_err(|error| damaged(error.to_string()))?;
    crate::system::text::check_json_file(text.as_bytes()).map_err(|error| damaged(error.to_string()))?;
    let outline = serde_json::from_str::<Outline>(&text);
    let version = match &outline {
        Ok(outline) => {
            outline.fields.get("format_version").and_then(Value::as_f64).map(|version| version.ceil() as u64)
        }
        // A later format may have another outline altogether.
        Err(_) => serde_json::from_str::<Versioned>(&text).ok().map(|file| file.format_version),
    };
    if let Some(version) = version.filter(|version| *version > FORMAT_VERSION) {
        return Err(Error::NewerFormat { path: path.to_owned(), version });
    }
    let Outline { fields, messages } = outline.map_err(|error| damaged(error.to_string()))?;
    let Some(messages) = messages else {
        // A folder that the user chose may hold a `package.json`.
        let is_session = id.as_str().starts_with("sess_") || fields.contains_key("session_id");
        let directory = path.parent().unwrap_or(path).to_owned();
        return Err(if is_session {
            damaged("it has no `messages`".to_owned())
        } else {
            Error::NoSuchSession { query: id.to_string(), directory }
        });
    };
    let is_ours = version.is_some_and(|version| version >= 1);
    let mut is_foreign = !is_in_layout || !warnings.is_empty();

    let mut entries = Vec::with_capacity(messages.len());
    for (index, raw) in messages.iter().map(|raw| raw.get()).enumerate() {
        let entry = StoredMessage::parse(raw).map_or_else(
            || {
                is_foreign = true;
                foreign::message(serde_json::from_str(raw)?, is_ours)
            },
            Ok,
        );
        entries.push(entry.map_err(|error| {
            let line = line_at(text.as_bytes(), raw.as_ptr().addr() - text.as_ptr().addr());
            damaged(format!("message {} at line {line}: {error}", index + 1))
        })?);
    }
    let head = foreign::head(id, fields, modified, &mut warnings);
    is_foreign |= !warnings.is_empty();
    let warnings = warnings.into_iter().map(|warning| format!("{}: {warning}", path.display())).collect();
    Ok(Parsed { copy: Continuation::whole(head, entries), is_foreign, warnings })
}

pub(super) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..offset]).count()
}

pub(super) fn modified(metadata: &std::fs::Metadata) -> Timestamp {
    metadata.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or_default()
}

#[derive(Deserialize)]
struct Versioned {
    format_version: u64,
}

/// A file's top level in any key order, with the messages left as text.
struct Outline<'a> {
    fields: Extra,
    messages: Option<Vec<&'a RawValue>>,
}

impl<'de> Deserialize<'de> for Outline<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Outline<'de>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a session object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut fields = Extra::new();
                let mut messages = None;
                while let Some(key) = map.next_key::<String>()? {
                    if key != "messages" {
                        fields.insert(key, map.next_value()?);
                    } else if messages.replace(map.next_value()?).is_some() {
                        return Err(de::Error::duplicate_field("messages"));
                    }
                }
                Ok(Outline { fields, messages })
            }
        }

        deserializer.deserialize_map(Visitor)
    }
}
