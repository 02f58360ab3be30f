//! Hears the exact text of the answer, and the end of the turn, from hooks that write their input to files.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use tempfile::TempDir;

const TEXT: &str = "MessageDisplay";
const STOP: &str = "Stop";
const FAILURE: &str = "StopFailure";

/// Its folder is removed with it.
pub(super) struct Listener(TempDir);

/// What the hooks have said so far. The user's settings may turn them off, and then it stays empty.
#[derive(Debug, Default)]
pub(super) struct Heard {
    /// All that the model has said. It only grows.
    pub text: String,
    /// Whether the model has ended its turn, and nothing that it started will wake it.
    pub has_stopped: bool,
    /// The error with which the turn has ended.
    pub failure: Option<String>,
}

#[derive(Deserialize)]
struct Piece {
    message_id: String,
    index: usize,
    delta: String,
    agent_id: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Ending {
    #[serde(default)]
    last_assistant_message: String,
    #[serde(default)]
    background_tasks: Vec<IgnoredAny>,
}

impl Listener {
    pub(super) fn new() -> io::Result<Self> {
        tempfile::Builder::new()
            .prefix("qport-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()
            .map(Self)
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.0.path().to_owned()
    }

    /// The value for `hooks` in Claude Code's settings.
    pub(super) fn hooks(&self) -> serde_json::Value {
        let group = |event: &'static str| {
            let file = self.0.path().join(event).display().to_string();
            let hook = json!({"type": "command", "command": "/bin/sh", "args": ["-c", "cat >> \"$0\"", file]});
            (event, json!([{"hooks": [hook]}]))
        };
        [TEXT, STOP, FAILURE].into_iter().map(group).collect()
    }
}

impl Heard {
    /// It reads the files in a listener's folder.
    pub(super) fn read(folder: &Path) -> Self {
        let last = |event| inputs::<Ending>(folder, event).pop();
        let stop = last(STOP);
        let text = text_of(inputs(folder, TEXT));
        // The last piece may come after the end.
        let is_whole =
            |stop: &Ending| text.trim_end().ends_with(stop.last_assistant_message.lines().last().unwrap_or_default());
        let has_stopped = stop.is_some_and(|stop| stop.background_tasks.is_empty() && is_whole(&stop));
        Self { text, has_stopped, failure: last(FAILURE).map(|ending| ending.last_assistant_message) }
    }
}

/// The inputs that the hook for `event` has written. One that is only half written is left out.
fn inputs<T: DeserializeOwned>(folder: &Path, event: &str) -> Vec<T> {
    let bytes = std::fs::read(folder.join(event)).unwrap_or_default();
    serde_json::Deserializer::from_slice(&bytes).into_iter().map_while(Result::ok).collect()
}

/// The messages, with an empty line between them. Hooks may overtake each other, so the text ends where a piece is missing.
fn text_of(pieces: Vec<Piece>) -> String {
    let mut messages = Vec::<(String, BTreeMap<usize, String>)>::new();
    for Piece { message_id, index, delta, .. } in pieces.into_iter().filter(|piece| piece.agent_id.is_none()) {
        match messages.iter_mut().rfind(|(id, _)| *id == message_id) {
            Some((_, deltas)) => drop(deltas.insert(index, delta)),
            None => messages.push((message_id, BTreeMap::from([(index, delta)]))),
        }
    }
    let in_order =
        |(_, deltas): &(_, BTreeMap<usize, String>)| (0..).map_while(|index| deltas.get(&index).cloned()).collect();
    let texts: Vec<String> = messages.iter().map(in_order).filter(|text: &String| !text.trim().is_empty()).collect();
    texts.join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_only_grows_and_the_turn_ends_with_its_last_piece() {
        let listener = Listener::new().unwrap();
        let mut written = String::new();
        std::fs::write(listener.folder().join(STOP), r#"{"last_assistant_message": "**a**\nb"}"#).unwrap();
        for (id, index, delta, expected, has_stopped) in [
            ("1", 0, "First.", "First.", false),
            ("2", 1, "b", "First.", false),
            ("2", 0, "**a**\n", "First.\n\n**a**\nb", true),
        ] {
            written += &json!({"message_id": id, "index": index, "delta": delta}).to_string();
            std::fs::write(listener.folder().join(TEXT), format!("{written}{{\"half")).unwrap();
            let heard = Heard::read(&listener.folder());
            assert_eq!((heard.text.as_str(), heard.has_stopped), (expected, has_stopped));
        }
    }
}
