//! A transcript of another program's while it is being read, and when that is done.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;

use crate::error::Input;
use crate::session::{Message, redact_message, title_from};
use crate::system::text::{Redaction, decode, mend_surrogates};
use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 2 << 30;
const LISTED_PLACES: usize = 5;
pub(crate) const UNREADABLE: &str = "unreadable text was skipped";

#[derive(Debug)]
pub(crate) struct NativeTranscript {
    pub id: String,
    pub title: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub folder: String,
    pub messages: Vec<Message>,
    pub has_redacted: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Draft {
    pub id: String,
    pub title: String,
    /// Where the program was started.
    pub folder: String,
    pub messages: Vec<Message>,
    /// Whether a remark's places count messages, in a file that is not made of lines.
    pub counts_messages: bool,
    /// The places that each remark applies to.
    remarks: BTreeMap<String, Vec<usize>>,
}

fn unusable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    let remedy = match path.extension() {
        Some(extension) if extension == "zst" => "unpack it with `unzstd` first",
        _ => "name a whole JSON export of qport or opencode, or a .jsonl transcript of Claude Code, Codex or pi",
    };
    Error::invalid(Input::File, format!("cannot import {}: {cause}; {remedy}", path.display()))
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = crate::system::disk::read_regular(path, MAX_FILE_BYTES).map_err(|error| unusable(path, &error))?;
    let text = decode(&bytes).into_owned();
    crate::system::text::check_json_file(text.as_bytes()).map_err(|error| unusable(path, &error))?;
    Ok(text)
}

impl Draft {
    pub(crate) fn remark(&mut self, remark: &str, place: usize) {
        let places = self.remarks.entry(remark.to_owned()).or_default();
        if places.last() != Some(&place) {
            places.push(place);
        }
    }

    /// The JSON values on a line. After a power cut, NUL bytes can stand between two.
    pub(crate) fn pieces_of(&mut self, line: &str, number: usize) -> Vec<Vec<u8>> {
        if line.contains('\0') {
            self.remark("NUL bytes were skipped", number);
        }
        let mut pieces: Vec<_> = line.split('\0').filter(|piece| !piece.trim().is_empty()).map(Vec::from).collect();
        if pieces.iter_mut().map(|piece| mend_surrogates(piece)).sum::<usize>() > 0 {
            self.remark("half a character became U+FFFD", number);
        }
        pieces
    }

    /// It is an error if there is nothing to import.
    pub(crate) fn ensure_usable(&self, path: &Path) -> Result<()> {
        match self.messages.is_empty() {
            false => Ok(()),
            true if self.remarks.contains_key(UNREADABLE) => {
                Err(unusable(path, &"it holds no messages that can be read, and may be cut off"))
            }
            true => Err(unusable(path, &"it holds no messages")),
        }
    }

    /// The program's own ID for the session, or else its file's path.
    pub(crate) fn source_id(&self, path: &Path) -> String {
        if self.id.is_empty() { path.canonicalize().unwrap_or_default().display().to_string() } else { self.id.clone() }
    }

    /// What was skipped, and how many `secrets` were replaced.
    pub(crate) fn warnings(&self, secrets: usize) -> Vec<String> {
        let unit = if self.counts_messages { "message" } else { "line" };
        let describe = |(remark, places): (&String, &Vec<usize>)| {
            let listed: Vec<_> = places.iter().take(LISTED_PLACES).map(usize::to_string).collect();
            match places.len() - listed.len() {
                0 => format!("{unit} {}: {remark}", listed.join(", ")),
                more => format!("{unit} {} and {more} more: {remark}", listed.join(", ")),
            }
        };
        let redacted = (secrets > 0).then(|| format!("secrets were redacted, {secrets} in all"));
        self.remarks.iter().map(describe).chain(redacted).collect()
    }

    pub(crate) fn finish(mut self, path: &Path, redaction: &Redaction) -> Result<NativeTranscript> {
        self.ensure_usable(path)?;
        let mut messages = std::mem::take(&mut self.messages);
        for message in &mut messages {
            redact_message(message, redaction);
        }
        let first_prompt = messages.iter().find(|message| message.is_prompt()).map(Message::typed);
        let title = Some(redaction.apply(&self.title)).filter(|title| !title.is_empty()).or(first_prompt);
        let modified = || path.metadata().and_then(|metadata| metadata.modified()).ok()?.try_into().ok();
        let times = || messages.iter().filter_map(|message| message.at);
        let secrets = redaction.take_count();
        Ok(NativeTranscript {
            id: self.source_id(path),
            title: title_from(&title.unwrap_or_default()),
            created_at: times().min().or_else(modified).unwrap_or_default(),
            updated_at: times().max().or_else(modified).unwrap_or_default(),
            messages,
            has_redacted: secrets > 0,
            warnings: self.warnings(secrets),
            folder: self.folder,
        })
    }
}
