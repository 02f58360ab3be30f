//! `qport flush-transcript`

use qport::QueryEnginePort;

use crate::cli::failure::{Exit, Outcome};
use crate::cli::settings::{Global, SessionFlags};
use crate::cli::terminal;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The new title; without one, the title stays
    title: Option<String>,
    #[command(flatten)]
    target: SessionFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let (mut config, store) = (global.config(), global.store()?);
        config.wait = self.target.wait;
        let (mut engine, is_new) = match self.target.choose(&store)? {
            None => (QueryEnginePort::from_workspace(config)?, true),
            Some(id) => (QueryEnginePort::from_saved_session(config, &id)?, false),
        };
        engine.take_warnings().iter().for_each(|warning| terminal::warn(warning));
        let saved = engine.flush_transcript(self.title.as_deref())?;
        if is_new {
            store.set_current(&saved.session_id)?;
        }

        if global.json {
            terminal::print_json(&saved)?;
        } else {
            terminal::print_fields(&[
                ("Session-ID", saved.session_id.to_string()),
                ("Title", saved.title),
                ("Path", saved.path.display().to_string()),
                ("Messages", saved.message_count.to_string()),
                ("Size", bytesize::ByteSize(saved.size_bytes).to_string()),
            ])?;
        }
        Ok(Exit::Done)
    }
}
