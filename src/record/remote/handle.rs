//! A remote as an embedder uses it.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::address::Address;
#[cfg(feature = "buckets")]
use super::bucket::Bucket;
use super::copy::Copying;
use super::exchange::{Exchange, Occasion, Pace, Transfer};
use super::git::Git;
use super::key::Key;
use super::link::Link;
use super::listing::{self, RemoteSession};
use super::privacy::Guarded;
use super::project::is_remote_of;
use super::segment::number_in;
use super::storage::{Layout, Storage, Timeout};
use crate::error::Input;
use crate::record::store::{Scope, SessionStatus, SessionSummary, SharedWriter, Store, choose};
use crate::session::{ClaudeId, Digest, SessionId};
use crate::system::blocking::unblock;
use crate::system::process::Environment;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// When a turn exchanges its session with the remote.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Push {
    /// It pulls at its start, and pushes at its end.
    #[default]
    Turn,
    /// It also pushes before and after each call, for a machine that can vanish.
    Call,
    /// It does neither.
    Never,
}

/// How a remote is used.
pub(crate) struct Terms {
    pub key: Option<Key>,
    /// Whether the readers of the project's code may read its sessions too.
    pub may_expose: bool,
    pub sends_files: bool,
    pub occasion: Occasion,
}

/// The storage that the setting `remote` names. Get one from [`Config::connect_remote`](crate::Config::connect_remote).
///
/// A push and a pull need the session's lock, so no engine may have it open.
#[derive(Debug, Clone)]
pub struct Remote(pub(crate) Exchange);

impl Remote {
    /// Nothing is sent yet. `env` still has the credentials that the workspace's own variables lack.
    pub(crate) fn connect(
        address: &str,
        env: &Environment,
        (workspace, store): (Workspace, Store),
        Terms { key, may_expose, sends_files, occasion }: Terms,
    ) -> Result<Self> {
        let address = Address::parse(address)?;
        let seconds = match (occasion, &address) {
            (Occasion::Command, _) => 30,
            // It has to log in for every request.
            (Occasion::Turn, Address::Git(_)) => 5,
            (Occasion::Turn, _) => 3,
        };
        let name = address.to_string();
        let timeout = Timeout(Duration::from_secs(seconds));
        let is_exposed = key.is_none()
            && !may_expose
            && matches!(&address, Address::Git(url) if is_remote_of(&workspace, &store, url));
        let layouts = [Layout::Plain, Layout::Private];
        let ([plain, private], place): ([io::Result<Arc<dyn Storage>>; 2], _) = match address {
            Address::Git(url) => {
                let git = |layout| Git {
                    url: url.clone(),
                    env: env.clone(),
                    folder: workspace.root().to_owned(),
                    store: store.clone(),
                    mirror_name: format!("remote-{}.git", Digest::of(name.as_bytes()).as_str()),
                    layout,
                    timeout,
                };
                (layouts.map(|layout| Ok(Arc::new(git(layout)) as _)), String::new())
            }
            #[cfg(feature = "buckets")]
            Address::S3 { bucket, prefix } => {
                let (server, endpoint) = super::s3::connect(&bucket, env)?;
                let server = Arc::new(server);
                (
                    layouts
                        .map(|layout| Ok(Arc::new(Bucket::on_server(server.clone(), &prefix, layout, timeout)?) as _)),
                    endpoint,
                )
            }
            #[cfg(feature = "buckets")]
            Address::Folder(folder) => {
                (layouts.map(|layout| Ok(Arc::new(Bucket::in_folder(&folder, layout, timeout)?) as _)), String::new())
            }
            #[cfg(not(feature = "buckets"))]
            _ => return Err(unusable(&name, &"qport was built without its feature `buckets`")),
        };
        // What the store knows under one key does not hold under another.
        let identity = format!("{name} {place}{}", key.as_ref().map(Key::fingerprint).unwrap_or_default());
        let storage = plain.and_then(|plain| Ok(Guarded::new(plain, private?, key)));
        Ok(Self(Exchange {
            storage: Arc::new(storage.map_err(|error| unusable(&name, &error))?),
            workspace,
            store,
            name,
            key: Digest::of(identity.as_bytes()).as_str().to_owned(),
            sends_files,
            is_exposed,
            occasion,
            unsaved_links: Arc::default(),
        }))
    }

    /// Whether it has been used with a key.
    pub(crate) async fn is_private(&self) -> Result<bool> {
        self.0.storage.marker().await.map(|marker| marker.is_some()).map_err(|error| self.0.failure(error))
    }

    /// Lists the sessions of `source`, to copy them here. That is how a plain remote becomes a private one.
    pub async fn copy_from<'a>(&'a self, source: &'a Self) -> Result<Copying<'a>> {
        Copying::start(&source.0, &self.0).await
    }

    /// Its address, without a password.
    pub fn address(&self) -> &str {
        &self.0.name
    }

    /// The store that it fills. [`Store::mend`] on this one returns what was done to that meanwhile.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// Makes one small request, to see whether it answers.
    pub(crate) async fn ping(&self) -> Result<()> {
        self.0.storage.files(&SessionId::random(), 1).await.map(drop).map_err(|error| self.0.failure(error))
    }

    /// Every session there, of any project, newest first.
    pub async fn list(&self) -> Result<Vec<RemoteSession>> {
        let Exchange { storage, workspace, store, key, .. } = self.0.clone();
        let listed = listing::list(&*storage, workspace, store, format!("remote-{key}-listing.json")).await;
        listed.map_err(|error| self.0.failure(error))
    }

    /// This project's sessions that the store lacks, or lacks the end of. None has gone on here too, or was deleted here.
    pub async fn news(&self) -> Result<Vec<SessionId>> {
        let there = self.list().await?.into_iter().filter(|session| session.is_of_this_project);
        let Exchange { store, key, .. } = self.0.clone();
        unblock(move || {
            let all_here = store.list()?.into_iter().map(|summary| (summary, true));
            let all_here = all_here.chain(store.list_trash()?.into_iter().map(|summary| (summary, false)));
            let here: HashMap<_, _> = all_here.map(|found| (found.0.session_id.clone(), found)).collect();
            let is_new = |there: &SessionSummary| match here.get(&there.session_id) {
                None => !store.is_left_out(&there.session_id),
                Some((here, is_kept)) => {
                    let link = || store.read_remote_note::<Link>(&here.session_id, &key);
                    *is_kept
                        && here.status != SessionStatus::Running
                        && here.message_count < there.message_count
                        && link().is_some_and(|link| link.messages() == here.message_count)
                }
            };
            let usable = there
                .map(|session| session.summary)
                .filter(|there| !there.is_subagent && there.status != SessionStatus::Damaged);
            Ok(usable.filter(is_new).map(|there| there.session_id).collect())
        })
        .await
    }

    /// Finds a session there by its ID or by Claude Code's, or one of this project by a unique prefix, an exact title or `latest`.
    pub async fn resolve(&self, query: &str) -> Result<SessionId> {
        let of_claude_code = uuid::Uuid::try_parse(query.trim()).ok().and_then(|uuid| uuid.to_string().parse().ok());
        for id in query.trim().parse().into_iter().chain(of_claude_code.as_ref().map(ClaudeId::session_id)) {
            let files = self.0.storage.files(&id, 1).await.map_err(|error| self.0.failure(error))?;
            if files.iter().any(|file| number_in(file.name()).is_some()) {
                return Ok(id);
            }
        }
        let own = self.list().await?.into_iter().filter(|session| session.is_of_this_project);
        let sessions: Vec<_> = own.map(|session| session.summary).collect();
        choose(query, &sessions, || sessions.iter().find(|session| !session.is_subagent), self.address().as_ref())
    }

    /// Sends what the remote lacks of a session, after taking in what this store lacks.
    pub async fn push(&self, id: &SessionId) -> Result<Transfer> {
        let mut report = Transfer::of(id.clone());
        let mut writer = self.open_stored(id).await?;
        self.0.push(&mut writer, false, Pace::Last, &mut report).await.map(|()| report)
    }

    async fn open_stored(&self, id: &SessionId) -> Result<SharedWriter> {
        let store = self.0.store.clone();
        let id = id.clone();
        unblock(move || store.open_writer(&id, false, Scope::Live)).await.map(SharedWriter::new)
    }

    /// Takes in what this store lacks of a session. After an error nothing here is lost, though a part may have arrived.
    pub async fn pull(&self, id: &SessionId) -> Result<Transfer> {
        let mut report = Transfer::of(id.clone());
        match self.0.pull(&mut self.0.open(id).await?, &mut report).await? {
            true => Ok(report),
            false => Err(Error::NoSuchSession { query: id.to_string(), directory: self.address().into() }),
        }
    }

    /// Puts this store's session in place of the one there, as after a redaction. So it does for its subagents that are there.
    pub async fn replace(&self, id: &SessionId) -> Result<()> {
        let mut ids = self.subagents_of(id).await?;
        ids.retain(|subagent| self.0.store.has(subagent));
        self.0.ensure_may_push()?;
        for id in ids.iter().chain([id]) {
            // The copy there goes only once it is certain that this store has one to send.
            let mut writer = self.open_stored(id).await?;
            self.remove(id).await?;
            self.0.push(&mut writer, false, Pace::Last, &mut Transfer::of(id.clone())).await?;
        }
        self.forget_removed().await
    }

    /// Removes a session there for good, with its subagents. A store that has it keeps it, and its turns do not push it again.
    pub async fn purge(&self, id: &SessionId) -> Result<()> {
        for id in self.subagents_of(id).await?.iter().chain([id]) {
            self.remove(id).await?;
        }
        self.forget_removed().await
    }

    /// The cached listing still has the titles.
    async fn forget_removed(&self) -> Result<()> {
        self.list().await.map(drop)
    }

    async fn remove(&self, id: &SessionId) -> Result<()> {
        self.0.storage.remove(id).await.map_err(|error| self.0.failure(error))
    }

    /// Those that are there. A summary of an earlier release names no parent, but this store may know it.
    async fn subagents_of(&self, id: &SessionId) -> Result<Vec<SessionId>> {
        let store = self.0.store.clone();
        let parent = id.clone();
        let known_here = unblock(move || store.subagents_of(&parent)).await?;
        let mut sessions = self.list().await?;
        sessions
            .retain(|found| found.started_by.as_ref() == Some(id) || known_here.contains(&found.summary.session_id));
        Ok(sessions.into_iter().map(|session| session.summary.session_id).collect())
    }
}

fn unusable(name: &str, cause: &dyn std::fmt::Display) -> Error {
    Error::invalid(Input::Setting, format!("the remote {name} cannot be used: {cause}"))
}
