//! Takes a text out of a stored session, and out of every file that the store keeps for it.

use std::path::Path;

use serde_json::{Value, json};

use super::continuation::{Continuation, StoredMessage};
use super::folders::{Area, Folders};
use super::lock::{self, Waiting};
use super::master::{Master, Scope};
use super::writer::Writer;
use super::{cache, frame, log, purge, reader};
use crate::error::Input;
use crate::session::SessionId;
use crate::system::disk;
use crate::system::text::KNOWN_SECRET_PLACEHOLDER as PLACEHOLDER;
use crate::{Error, Result};

/// Outside a call's input, these fields hold no text of anyone's. Changing one would break the session.
#[rustfmt::skip]
const STRUCTURAL_FIELDS: [&str; 21] = [
    "at", "backend", "changes", "claude_ids", "created_at", "data", "deferred_tools", "id", "kind", "log", "media_type", "model",
    "opening", "role", "session_id", "signature", "stop_reason", "tool_use_id", "tools", "type", "updated_at",
];

/// A shorter text would hit ordinary words, and a redaction cannot be undone.
pub(crate) const MIN_SECRET_CHARS: usize = 4;

/// Replaces `secrets` in a session and its subagents. Returns how often they stood in their transcripts and logs.
pub(super) fn redact(folders: &Folders, id: &SessionId, secrets: &[String]) -> Result<usize> {
    let mut ids = vec![id.clone()];
    ids.extend(purge::subagents_of(folders, id)?);
    let mut count = 0;
    for id in &ids {
        count += redact_one(folders, id, secrets)?;
    }
    cache::clear_cache(folders)?;
    ensure_none_in_other_vault(folders, &ids, secrets).map(|()| count)
}

fn redact_one(folders: &Folders, id: &SessionId, secrets: &[String]) -> Result<usize> {
    if !folders.has(id) && folders.trash().has(id) {
        let _lock = lock::lock(folders, id, Waiting::No)?;
        return redact_other_files(folders, id, secrets);
    }
    let mut writer = Writer::open(folders, id, Waiting::No, Scope::Live)?;
    let count = redact_open(&mut writer, secrets)?;
    writer.overwrite_copy().map(|()| count)
}

/// Redacts a session whose writer the caller holds, and its other files. The caller has to write its copy again.
pub(super) fn redact_open(writer: &mut Writer, secrets: &[String]) -> Result<usize> {
    let id = writer.id().clone();
    purge::remove_native_copies(&writer.folders, &id, Some(&writer.session().head))?;
    let mut count = 0;
    // The master is written anew even if no message has it, since an earlier title or a queued message may.
    writer.replace(redacted(reader::whole(&writer.folders, &id)?.0, secrets, &mut count)?)?;
    Ok(count + redact_other_files(&writer.folders, &id, secrets)?)
}

fn redact_other_files(folders: &Folders, id: &SessionId, secrets: &[String]) -> Result<usize> {
    let mut count = 0;
    let trash = folders.trash();
    if trash.has(id) {
        let copy = redacted(reader::whole(&trash, id)?.0, secrets, &mut count)?;
        Master::create(trash.master_path(id), copy)?.sync()?;
        disk::remove(&trash.copy_path(id))?;
    }
    for area in [Area::Logs, Area::Originals, Area::Remotes] {
        for path in disk::entries(&folders.part(area, id))?.map(|entry| entry.path()) {
            let mut bytes = disk::read(&path)?;
            let found = replace_in_bytes(&mut bytes, secrets);
            if found > 0 {
                disk::replace_shared(&path, &bytes)?;
            }
            if area == Area::Logs && !log::is_sealed_copy(&path) {
                count += found;
            }
        }
    }
    disk::remove(&folders.part(Area::Scratch, id)).map(|()| count)
}

/// Git's folder may hold the sessions as they were before it became read-only, or the store a mount.
fn ensure_none_in_other_vault(folders: &Folders, ids: &[SessionId], secrets: &[String]) -> Result<()> {
    let Some(vault) = folders.other_vault() else { return Ok(()) };
    let is_of_these = |path: &Path| {
        path.iter().any(|part| ids.iter().any(|id| Path::new(part).file_stem().is_some_and(|stem| stem == id.as_str())))
    };
    let holds_one = |path: &Path| disk::read(path).is_ok_and(|mut bytes| replace_in_bytes(&mut bytes, secrets) > 0);
    let mut files = ignore::WalkBuilder::new(&vault).standard_filters(false).build().flatten();
    let Some(holder) = files.find(|file| is_of_these(file.path()) && holds_one(file.path())) else { return Ok(()) };
    let cause = "the store here is redacted, but this earlier copy is out of reach; run this again where git's folder can \
                 be written and the store is no mount";
    Err(Error::io("redact", holder.path())(std::io::Error::other(cause)))
}

/// The copy without the secrets. `count` grows by how often its messages held them.
pub(super) fn redacted(copy: Continuation, secrets: &[String], count: &mut usize) -> Result<Continuation> {
    secrets.iter().try_fold(copy, |copy, secret| without(copy, secret, count))
}

fn without(mut copy: Continuation, secret: &str, count: &mut usize) -> Result<Continuation> {
    let unusable =
        || Error::invalid(Input::Query, "that text is part of the session's structure; name the whole secret");
    let mut messages = Vec::new();
    for stored in std::mem::take(&mut copy.messages) {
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
    copy.head = serde_json::from_value(head).map_err(|_| unusable())?;
    copy.messages = messages;
    for text in copy.logs.values_mut() {
        *text = text.replace(secret, PLACEHOLDER);
    }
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

/// Replaces the secrets in a file of any format that the store may hold. Returns how often they were there.
fn replace_in_bytes(bytes: &mut Vec<u8>, secrets: &[String]) -> usize {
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
    let mut count = 0;
    for spelling in secrets.iter().flat_map(|secret| crate::system::text::spellings_in_json(secret)) {
        for encode in encodings {
            let places: Vec<_> = memchr::memmem::find_iter(bytes, &encode(&spelling)).collect();
            let len = encode(&spelling).len();
            let mut start = 0;
            let mut replaced = Vec::new();
            for place in &places {
                replaced.extend([&bytes[start..*place], &encode(PLACEHOLDER)].concat());
                start = place + len;
            }
            bytes.splice(..start, replaced);
            count += places.len();
        }
    }
    count
}
