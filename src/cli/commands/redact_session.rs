//! `qport redact-session`

use qport::{Error, Redacted};

use super::delete_session::resolve_anywhere;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::settings::{Global, SessionArg};
use crate::cli::{input, remote, runtime, terminal, wording};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// The secret; without one, or with `-`, standard input, which keeps it out of your shell's history
    #[arg(allow_hyphen_values = true)]
    text: Option<String>,
    /// Also replace the session on the remote
    #[arg(long)]
    remote: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let secret = self.text.filter(|text| text != "-").map_or_else(input::read_stdin, Ok)?;
        let (store, history) = (global.store()?, global.history()?);
        let id = resolve_anywhere(&store, &self.session.query)?;
        let remote = self.remote.then(|| remote::connect(global)).transpose()?;
        if let Some(remote) = &remote {
            // What only the remote has would be lost with its copy there.
            match runtime::block_on(remote.pull(&id))? {
                Ok(pulled) => pulled
                    .fork
                    .iter()
                    .for_each(|fork| terminal::note(&format!("what only this machine had is now {fork}"))),
                Err(Error::NoSuchSession { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let remotes = store.remotes_of(&id);
        let redacted = history.redact(&id, &secret)?;
        match remote {
            Some(remote) => runtime::block_on(remote.replace(&id))?.map_err(Failure::from)?,
            None => {
                if let Some(remotes) = remote::listed(&remotes).filter(|_| redacted.replaced > 0) {
                    terminal::warn(&format!("{remotes} may still have it; run this again with --remote"));
                }
            }
        }
        warn_of_other_places(&redacted);
        global.report(&redacted, &format!("Replaced it {} in {id}.", wording::counted(redacted.replaced, "time")))
    }
}

fn warn_of_other_places(redacted: &Redacted) {
    let Redacted { session_id: id, in_snapshots_of, in_sessions, .. } = redacted;
    if !in_snapshots_of.is_empty() {
        let files = in_snapshots_of.join(", ");
        terminal::warn(&format!(
            "the snapshots of {files} hold it; only `qport delete-session {id} --purge` removes those"
        ));
    }
    for other in in_sessions {
        terminal::warn(&format!("the session {other} holds it too"));
    }
}
