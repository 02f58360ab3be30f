//! Tests a program that embeds qport, with a scripted model in place of Claude. It needs no server and no key.
//!
//!     cargo test --example scripted_model

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use qport::model::{Model, ModelError, Query, Reply, TextStream};
use qport::serde_json::json;
use qport::{Config, PermissionMode, QueryEnginePort, TurnStatus};

/// The program under test: it has a model write a project's release notes.
async fn write_release_notes(mut config: Config) -> qport::Result<TurnStatus> {
    config.permission_mode = PermissionMode::AcceptEdits;
    let mut engine = QueryEnginePort::from_workspace(config)?;
    Ok(engine.submit_message("Write NOTES.md").await?.status)
}

/// Gives its replies in order, and keeps what it was asked.
struct Script {
    replies: Mutex<VecDeque<Reply>>,
    queries: Mutex<Vec<Query>>,
}

impl Model for Script {
    async fn respond(&self, query: &Query, _: &mut TextStream<'_>) -> Result<Reply, ModelError> {
        self.queries.lock().expect("no test has panicked").push(query.clone());
        let next = self.replies.lock().expect("no test has panicked").pop_front();
        next.ok_or_else(|| ModelError::Failed("the script has no more replies".into()))
    }
}

#[cfg_attr(test, tokio::test)]
#[cfg_attr(not(test), tokio::main(flavor = "current_thread"))]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let project = tempfile::tempdir()?;
    let replies = [
        Reply::call("Write", json!({"file_path": "NOTES.md", "content": "Faster.\n"})),
        Reply::call("Bash", json!({"command": "git push"})),
        Reply::say("The notes are written."),
    ];
    let script = Arc::new(Script { replies: Mutex::new(replies.into()), queries: Mutex::default() });

    // A `Config` without an environment reads none of the user's settings.
    let status = write_release_notes(Config::new(project.path()).with_model(Arc::clone(&script))).await?;

    assert_eq!(status, TurnStatus::Success);
    assert_eq!(std::fs::read_to_string(project.path().join("NOTES.md"))?, "Faster.\n");
    // The calls have passed the real gate, which allows edits and nothing else.
    let queries = script.queries.lock().expect("no test has panicked");
    let results = queries[2].messages.iter().flat_map(|message| message.results());
    assert_eq!(results.map(|result| result.is_error).collect::<Vec<_>>(), [false, true]);
    Ok(())
}
