//! Takes a text out of a stored session, and out of every file that the store keeps for it.

use std::path::Path;

use serde_json::{Value, json};

use super::continuation::{Continuation, StoredMessage};
use super::folders::{Area, Folders};
use super::lock::Waiting;
use super::master::Scope;
use super::writer::Writer;
use super::{cache, frame, log, purge, reader};
use crate::session::SessionId;
use crate::text::KNOWN_SECRET_PLACEHOLDER as PLACEHOLDER;
use crate::{Error, Result, disk};

/// Outside a call's input, these fields hold no text of anyone's. Changing one would break the session.
#[rustfmt::skip]
const STRUCTURAL_FIELDS: [&str; 19] = [
    "at", "backend", "changes", "created_at", "data", "id", "kind", "log", "media_type", "model", "opening", "role", "session_id",
    "signature", "stop_reason", "tool_use_id", "tools", "type", "updated_at",
];

/// Replaces `secret` in a session and its subagents. Returns how often it stood in their transcripts and logs.
pub(super) fn redact(folders: &Folders, id: &SessionId, secret: &str) -> Result<usize> {
    let mut count = redact_one(folders, id, secret)?;
    for subagent in purge::subagents_of(folders, id)? {
        count += redact_one(folders, &subagent, secret)?;
    }
    cache::clear_cache(folders).map(|()| count)
}

fn redact_one(folders: &Folders, id: &SessionId, secret: &str) -> Result<usize> {
    let mut count = 0;
    let trash = folders.trash();
    let _lock = if folders.has(id) || !trash.has(id) {
        let mut writer = Writer::open(folders, id, Waiting::No, Scope::Live)?;
        purge::remove_native_copies(folders, id, Some(&writer.session().head))?;
        // The master is written anew even if no message has it, since an earlier title or a queued message may.
        writer.replace(redacted(reader::whole(folders, id)?.0, secret, &mut count)?)?;
        writer.overwrite_copy()?;
        writer.into_lock()
    } else {
        Some(super::lock::lock(folders, id, Waiting::No)?)
    };
    if trash.has(id) {
        let copy = redacted(reader::whole(&trash, id)?.0, secret, &mut count)?;
        super::master::Master::create(trash.master_path(id), copy)?.sync()?;
        disk::remove(&trash.copy_path(id))?;
    }
    for path in disk::entries(&folders.part(Area::Logs, id))?.map(|entry| entry.path()) {
        let found = redact_file(&path, secret)?;
        if path.extension().is_none_or(|extension| extension != log::SEALED) {
            count += found;
        }
    }
    for area in [Area::Originals, Area::Remotes] {
        for entry in disk::entries(&folders.part(area, id))? {
            redact_file(&entry.path(), secret)?;
        }
    }
    disk::remove(&folders.part(Area::Scratch, id)).map(|()| count)
}

fn redacted(copy: Continuation, secret: &str, count: &mut usize) -> Result<Continuation> {
    let unusable = || Error::Invalid("that text is part of the session's structure; name the whole secret".to_owned());
    let mut messages = Vec::new();
    for stored in copy.messages {
        let mut value: Value = serde_json::from_str(&stored.line).map_err(|_| unusable())?;
        let found = replace_within(&mut value, secret, false);
        *count += found;
        messages.push(if found == 0 {
            stored
        } else {
            StoredMessage::parse(&value.to_string()).ok_or_else(unusable)?
        });
    }
    let mut head = json!(copy.head);
    replace_within(&mut head, secret, false);
    let mut copy = Continuation::whole(serde_json::from_value(head).map_err(|_| unusable())?, messages);
    // A title is cut from the first prompt, perhaps in the middle of the secret.
    if let Some(title) = copy.head.title.strip_suffix('…')
        && let Some(start) = (0..title.len())
            .find(|start| title.get(*start..).is_some_and(|end| end.len() > 3 && secret.starts_with(end)))
    {
        copy.head.title = format!("{}…", &title[..start]);
    }
    let settings = &mut copy.head.metadata.settings;
    settings.native_session = None;
    if *count > 0 {
        settings.has_redacted = true;
        // Thinking was signed over the messages as they were.
        settings.needs_preamble = true;
    }
    Ok(copy)
}

fn replace_within(value: &mut Value, secret: &str, is_input: bool) -> usize {
    match value {
        Value::String(text) => {
            let count = text.matches(secret).count();
            *text = text.replace(secret, PLACEHOLDER);
            count
        }
        Value::Array(items) => items.iter_mut().map(|item| replace_within(item, secret, is_input)).sum(),
        Value::Object(fields) => {
            let texts = fields.iter_mut().filter(|(key, _)| is_input || !STRUCTURAL_FIELDS.contains(&key.as_str()));
            texts.map(|(key, field)| replace_within(field, secret, is_input || key == "input")).sum()
        }
        _ => 0,
    }
}

/// Replaces the secret in a file of any format that the store may hold. Returns how often it was there.
fn redact_file(path: &Path, secret: &str) -> Result<usize> {
    type Encoding = fn(&str) -> Vec<u8>;
    let as_in_master: Encoding = |text| {
        let mut bytes = text.as_bytes().to_vec();
        frame::invert(&mut bytes);
        bytes
    };
    let encodings: [Encoding; 4] = [
        |text| text.into(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        as_in_master,
    ];
    let mut bytes = disk::read(path)?;
    let mut count = 0;
    for spelling in crate::text::spellings_in_json(secret) {
        for encode in encodings {
            let places: Vec<_> = memchr::memmem::find_iter(&bytes, &encode(&spelling)).collect();
            let (len, mut start, mut replaced) = (encode(&spelling).len(), 0, Vec::new());
            for place in &places {
                replaced.extend([&bytes[start..*place], &encode(PLACEHOLDER)].concat());
                start = place + len;
            }
            bytes.splice(..start, replaced);
            count += places.len();
        }
    }
    if count > 0 {
        disk::replace_shared(path, &bytes)?;
    }
    Ok(count)
}
