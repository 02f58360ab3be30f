//! Runs a turn in the current folder, saves the session, and continues it from disk.
//!
//!     cargo run --example session -- "Explain this project"
//!
//! With `ANTHROPIC_API_KEY` set, Claude answers; without it, the turn runs offline.

use std::io::{self, Write};

use qport::{Config, Event, QueryEnginePort};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let prompt = std::env::args().nth(1).unwrap_or_else(|| "Analyse this project".to_owned());
    let config = Config::new(".").with_env(std::env::vars_os());
    let mut out = io::stdout();

    let mut engine = QueryEnginePort::from_workspace(config.clone())?;
    for found in engine.route_prompt(&prompt)? {
        writeln!(out, "matched the {} {}", found.kind, found.name)?;
    }
    let show = |event| {
        if let Event::Text(text) = event {
            let _ =
                write!(out, "{}", text.replace(|c: char| c.is_control() && c != '\n', " ")).and_then(|()| out.flush());
        }
    };
    engine.stream_submit_message(prompt, show).await?;
    let saved = engine.flush_transcript(Some("Example"))?;
    writeln!(out, "\n\nsaved {} messages to {}", saved.message_count, saved.path.display())?;

    // An engine is its session's only writer for as long as it lives.
    drop(engine);
    let mut engine = QueryEnginePort::from_saved_session(config, &saved.session_id)?;
    writeln!(out, "{}", engine.submit_message("/cost").await?.text)?;
    Ok(())
}
