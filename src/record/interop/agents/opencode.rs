//! Reads what `opencode export` prints. Its database is not opened, since that holds credentials too.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::builder::{Builder, COMPACTION, INJECTED, REASONING};
use crate::record::interop::claude_transcript::{Draft, UNREADABLE};
use crate::system::text::mend_surrogates;

#[derive(Deserialize)]
struct Export {
    info: Info,
    /// Each is read by itself, so that one of an unknown shape spoils no other.
    messages: Vec<Box<serde_json::value::RawValue>>,
}

#[derive(Deserialize)]
struct Said {
    info: Info,
    parts: Vec<Part>,
}

/// Of the session, or of a message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    id: String,
    title: String,
    directory: String,
    role: String,
    #[serde(rename = "modelID")]
    model: Option<String>,
    /// `true` on a reply that is a compaction's summary. On a prompt it is an object.
    summary: Value,
    time: Time,
}

#[derive(Default, Deserialize)]
struct Time {
    /// In milliseconds.
    created: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    #[serde(rename = "type")]
    kind: String,
    text: String,
    synthetic: bool,
    tool: String,
    #[serde(rename = "callID")]
    call_id: String,
    state: CallState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallState {
    input: Value,
    output: Option<String>,
    error: Option<String>,
}

/// `None` if the text is no such export.
pub(super) fn parse(text: &str) -> Option<Draft> {
    // The command announces the export on standard error, which a redirection may have caught too.
    let start = text.find('{').filter(|start| text[..*start].trim().is_empty() || text.starts_with("Exporting"))?;
    let Export { info, messages } = serde_json::from_str(&text[start..]).ok()?;
    let mut builder = Builder::default();
    builder.draft.counts_messages = true;
    builder.draft.id = info.id;
    builder.draft.title = info.title;
    builder.draft.folder = info.directory;
    for (number, message) in (1..).zip(messages) {
        let mut json = Vec::from(message.get());
        mend_surrogates(&mut json);
        builder.position = number;
        match serde_json::from_slice(&json) {
            Ok(said) => take_message(&mut builder, said),
            Err(_) => builder.remark(UNREADABLE),
        }
    }
    Some(builder.finish())
}

fn take_message(builder: &mut Builder, Said { info, parts }: Said) {
    builder.at = info.time.created.and_then(|time| Timestamp::from_millisecond(time).ok());
    builder.model = info.model;
    if info.summary == true {
        return builder.remark(COMPACTION);
    }
    let mut typed = Vec::new();
    let mut results = Vec::new();
    for Part { kind, text, synthetic, tool, call_id, state } in parts {
        match kind.as_str() {
            "text" if synthetic => builder.remark(INJECTED),
            "text" if info.role == "user" => typed.push(text),
            "text" => builder.say(text),
            "reasoning" => builder.remark(REASONING),
            "tool" => {
                builder.call(call_id.clone(), tool, &state.input);
                results.push((call_id, state));
            }
            "compaction" => builder.remark(COMPACTION),
            "file" => builder.remark("an attached file was left out"),
            "step-start" | "step-finish" | "patch" | "snapshot" => {}
            unknown => builder.skip_unknown(unknown),
        }
    }
    builder.prompt(&typed);
    for (id, CallState { output, error, .. }) in results {
        let is_error = output.is_none();
        builder.result(&id, output.or(error).unwrap_or_else(|| "The call did not finish.".to_owned()), is_error);
    }
}
