//! `qport redact-session`

use qport::history::Redacted;
use qport::remote::{Remote, Transfer};
use qport::{Error, SessionId};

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
        let store = global.store()?;
        let history = global.history()?;
        let id = resolve_anywhere(&store, &self.session.query)?;
        let remote = self.remote.then(|| remote::connect(global)).transpose()?;
        let remotes = remote::listed(&store.remotes_of(&id));
        // It comes first, so that it is done here even if the remote is down.
        let mut redacted = history.redact(&id, &secret)?;
        if let Some(remote) = &remote {
            pull(remote, &id).inspect_err(|_| terminal::note("it is replaced here, but not yet on the remote"))?;
            let replaced_before = redacted.replaced;
            redacted = history.redact(&id, &secret)?;
            redacted.replaced += replaced_before;
            runtime::block_on(remote.replace(&id))??;
        } else if let Some(remotes) = &remotes {
            terminal::warn(&format!("{remotes} may still have it; run this again with --remote"));
        }
        warn_of_other_places(&redacted, remotes.is_some() || remote.is_some());
        let text = match redacted.replaced {
            0 => format!("The transcript and the logs of {id} do not hold that text."),
            count => format!("Replaced it {} in {id}.", wording::counted(count, "time")),
        };
        global.report(&redacted, &text)
    }
}

/// Takes in what only the remote has, which would be lost with its copy there.
fn pull(remote: &Remote, id: &SessionId) -> Result<(), Failure> {
    match runtime::block_on(remote.pull(id))? {
        Ok(Transfer { fork: Some(fork), .. }) => terminal::note(&format!("what only this machine had is now {fork}")),
        Ok(_) | Err(Error::NoSuchSession { .. }) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

fn warn_of_other_places(redacted: &Redacted, is_on_remote: bool) {
    let Redacted { session_id: id, in_snapshots_of, in_sessions, .. } = redacted;
    if !in_snapshots_of.is_empty() {
        let files = in_snapshots_of.join(", ");
        terminal::warn(&format!(
            "the snapshots of {files} hold it; only `qport delete-session {id} --purge` removes those"
        ));
        if is_on_remote {
            terminal::warn("with `remote_files`, the remote has them too, until you purge the session with --remote");
        }
    }
    for other in in_sessions {
        terminal::warn(&format!("the session {other} holds it too"));
    }
}
