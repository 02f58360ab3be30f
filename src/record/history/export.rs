//! A session for others to read: without its secrets, and without the contents of files that git ignores.

use std::path::Path;

use serde_json::{Value, json};

use super::changes;
use crate::record::interop::{self, Transcript, TranscriptItem};
use crate::record::store::Store;
use crate::session::SessionId;
use crate::system::text::Redaction;
use crate::workspace::{Workspace, is_env_file, is_ignored, variables_in};
use crate::{Error, Result};

const LEFT_OUT: &str = "(The file is not in the repository, so its contents are left out.)";

/// What an export must not show. With redaction turned off, that is nothing.
pub(crate) struct Censor<'a> {
    pub workspace: &'a Workspace,
    pub redaction: Redaction,
    pub hides_files: bool,
}

impl Censor<'_> {
    pub(crate) fn markdown(&self, transcript: Transcript) -> String {
        interop::to_markdown(&self.censored(transcript))
    }

    pub(crate) fn html(&self, transcript: Transcript, store: &Store, id: &SessionId) -> Result<String> {
        let is_private = |name: &Path| self.is_private(&self.workspace.root().join(name));
        let diffs = match changes::diff(self.workspace, store, id, None, &is_private) {
            Ok(diff) => diff.turns,
            // An imported or a pulled session may have no snapshots.
            Err(Error::Checkpoint { .. }) => Vec::new(),
            Err(error) => return Err(error),
        };
        let diffs: Vec<_> = diffs.into_iter().filter(|diff| !diff.files.is_empty()).collect();
        // A diff is made from the files as they were, so it may hold a secret that no `.env` has any more.
        for (name, value) in diffs.iter().flat_map(|diff| variables_in(&diff.patch.readable())) {
            let is_constant = name == name.to_uppercase() && !value.contains(['(', '[']);
            if is_constant && self.hides_files {
                self.redaction.learn_variable(&name, &value);
            }
        }
        let diffs = diffs.into_iter();
        let patches = diffs.map(|diff| (diff.turn, diff.files.clone(), self.redaction.apply(&diff.patch.readable())));
        Ok(interop::to_html(&self.censored(transcript), &patches.collect::<Vec<_>>()))
    }

    /// The file is for going on elsewhere, so it loses only secrets that have become known since they were stored.
    pub(crate) fn json(&self, text: String) -> String {
        let Ok(mut session) = serde_json::from_str::<Value>(&text) else { return text };
        self.redaction.of_known_only().apply_within(&mut session);
        if !self.redaction.has_found() {
            return text;
        }
        if let Some(metadata) = session["metadata"].as_object_mut() {
            metadata.extend(["has_redacted", "needs_preamble"].map(|key| (key.to_owned(), true.into())));
        }
        format!("{session:#}\n")
    }

    fn is_private(&self, path: &Path) -> bool {
        self.hides_files && (is_ignored(self.workspace, path) || is_env_file(path)) && !self.workspace.is_tracked(path)
    }

    /// The folder that a relative path started from is not on record, so both likely ones count.
    fn names_private_file(&self, input: &Value) -> bool {
        let starts = [self.workspace.root(), self.workspace.cwd()];
        let path = ["file_path", "notebook_path", "path"].iter().find_map(|key| input[key].as_str());
        path.is_some_and(|path| starts.iter().any(|start| self.is_private(&self.workspace.resolve(&start.join(path)))))
    }

    fn censored(&self, mut transcript: Transcript) -> Transcript {
        let redact = |text: &mut String| *text = self.redaction.apply(text);
        redact(&mut transcript.summary.title);
        for item in &mut transcript.items {
            match item {
                TranscriptItem::Prompt { text, .. }
                | TranscriptItem::Answer { text }
                | TranscriptItem::Note { text }
                | TranscriptItem::Compaction { summary: text, .. } => redact(text),
                TranscriptItem::ToolCall { summary, input, output, .. } => {
                    if self.names_private_file(input) {
                        *input = json!({});
                        *output = Some(LEFT_OUT.to_owned());
                    }
                    self.redaction.apply_within(input);
                    for text in output.iter_mut().chain([summary]) {
                        redact(text);
                    }
                }
                TranscriptItem::Image { .. } => {}
            }
        }
        transcript
    }
}
