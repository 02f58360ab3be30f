//! `qport flush-transcript`

use qport::remote::Push;

use crate::cli::failure::{Exit, Outcome, warn_of};
use crate::cli::settings::{Global, SessionFlags};
use crate::cli::{remote, terminal, turn};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The new title; without one, the title stays
    title: Option<String>,
    #[command(flatten)]
    target: SessionFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let mut config = global.config();
        let store = global.store()?;
        let loaded = global.loaded_config();
        config.wait = self.target.wait;
        // No turn runs, so neither a broken settings file nor a missing sandbox may keep a session from being saved.
        config.loads_settings = false;
        // With a remote, an open turn may still be running elsewhere, and the engine must leave it open.
        config.remote = loaded.as_ref().and_then(|loaded| loaded.remote.clone());
        config.push = Push::Never;
        // A session that was recorded from Claude Code is never the current one, and has no file until now.
        let recorded = || store.resolve("latest").ok().filter(|id| !store.path(id).exists());
        let session = self.target.choose(&store, || loaded.clone())?;
        let chosen = session.clone().or_else(recorded);
        let mut engine = turn::engine_for(config, chosen.as_ref())?;
        warn_of(&engine.take_warnings());
        let saved = engine.flush_transcript(self.title.as_deref())?;
        if session.is_none() {
            store.set_current(&saved.session_id)?;
        }
        drop(engine);
        remote::push_if_set(loaded, &saved.session_id);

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
