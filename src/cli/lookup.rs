//! Finds the session that a user means, here or on the remote.

use qport::remote::Transfer;
use qport::{Config, Error, SessionId, Store};

use super::failure::{Failure, Kind};
use super::{runtime, terminal};

/// The session that a user means. One that is not here is looked for on the remote of `config`, and pulled.
pub(super) fn resolve(
    store: &Store,
    query: &str,
    config: impl FnOnce() -> Option<Config>,
) -> Result<SessionId, Failure> {
    match store.resolve(query) {
        Err(missing @ Error::NoSuchSession { .. }) => match config().filter(|config| config.remote.is_some()) {
            Some(config) => runtime::block_on(fetch(store, &config, query, missing))?.map(announce),
            None => Err(missing.into()),
        },
        found => Ok(found?),
    }
}

/// The session that `--continue` means: that of the last turn here, or else the latest.
pub(super) fn to_continue(store: &Store) -> qport::Result<SessionId> {
    store.last_used().map_or_else(|| store.resolve("latest"), Ok)
}

/// Pulls the session that `query` means, unless it is in the trash. If the remote lacks it too, the error is `missing`.
pub(super) async fn fetch(store: &Store, config: &Config, query: &str, missing: Error) -> Result<Transfer, Failure> {
    if let Ok(id) = store.resolve_in_trash(query) {
        let hint = format!("`qport restore-session {id}` brings it back");
        return Err(Failure::new(Kind::NoSuchSession, format!("{id} is in the trash"), hint));
    }
    let Some(remote) = config.connect_remote()? else { return Err(missing.into()) };
    match remote.resolve(query).await {
        Err(Error::NoSuchSession { .. }) => Err(missing.into()),
        found => Ok(remote.pull(&found?).await?),
    }
}

fn announce(Transfer { session_id: id, has_new_files, .. }: Transfer) -> SessionId {
    terminal::note(&format!("pulled {id} from the remote"));
    if has_new_files {
        terminal::hint(&format!("`qport pull-session {id} --files` brings the files that it has changed"));
    }
    id
}
