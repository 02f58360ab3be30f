//! Brings one session and its copy on a remote into step.

use std::collections::HashMap;
use std::io;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

use super::incoming::{self, Found, Incoming};
use super::link::{Link, Unapplied, digest_of_message};
use super::outgoing::{self, Outgoing, store_name};
use super::privacy::Guarded;
use super::segment::portable;
use super::storage::Storage;
use crate::record::history::AUTHORSHIP_INDEX;
use crate::record::snapshot::sync_object;
use crate::record::store::{Joined, Origin, Scope, SharedWriter, Store, Writer};
use crate::session::SessionId;
use crate::system::blocking::unblock;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// A push that has lost to a rival needs a second attempt, for its fork. The others are for lost connections.
const MAX_ATTEMPTS: usize = 4;

/// What a push or a pull did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Transfer {
    /// The session that was asked for.
    pub session_id: SessionId,
    /// The number of messages that came from the remote.
    pub pulled_messages: usize,
    /// The number that went there.
    pub pushed_messages: usize,
    /// The size of what travelled, both ways.
    pub bytes: u64,
    /// The new session that has what this machine had added, if another had gone on too.
    pub fork: Option<SessionId>,
    /// Whether changes to files have come, which [`History::plan_files`](crate::History::plan_files) brings here.
    pub has_new_files: bool,
}

impl Transfer {
    pub(crate) fn of(session_id: SessionId) -> Self {
        Self { session_id, pulled_messages: 0, pushed_messages: 0, bytes: 0, fork: None, has_new_files: false }
    }
}

/// Who wants an exchange.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// It waits only briefly for an answer, and leaves a session that was removed there alone.
    Turn,
    Command,
}

/// Whether a push will soon be followed by another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    Last,
    /// The link stays in memory, since saving it takes longer as the session grows.
    /// After a crash, the next pull finds the segments again.
    MoreToCome,
}

/// The way between a store and a remote.
#[derive(Clone)]
pub(crate) struct Exchange {
    pub(super) storage: Arc<Guarded>,
    pub(super) workspace: Workspace,
    pub(super) store: Store,
    /// The remote's address, for messages.
    pub(super) name: String,
    /// Tells this remote from others in the names of files.
    pub(super) key: String,
    pub(super) sends_files: bool,
    /// Whether a push would show sessions to the readers of the project's code, which the user has not agreed to.
    pub(super) is_exposed: bool,
    pub(super) occasion: Occasion,
    /// The links that the store does not have yet. Clones share them.
    pub(super) unsaved_links: Arc<Mutex<HashMap<SessionId, Link>>>,
}

impl std::fmt::Debug for Exchange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Exchange {
    /// The same exchange through another handle for the same store.
    pub(crate) fn with_store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    pub(super) fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::Remote { address: self.name.clone(), cause: cause.to_string() }
    }

    /// Takes in what the remote has more, and tells whether it has the session at all.
    /// If both have gone on, the writer goes on in a fork.
    #[tracing::instrument(level = "debug", skip_all, fields(remote = self.name))]
    pub(crate) async fn pull(&self, writer: &mut SharedWriter, report: &mut Transfer) -> Result<bool> {
        let this = self.clone();
        let id = writer.id().clone();
        if let Some(link) = self.take_unsaved_link(&id) {
            self.save(id.clone(), link).await?;
        }
        let read = move |writer: &mut Writer| {
            (Link::read(&this.store, &this.key, writer), store_name(&this.workspace, &this.store))
        };
        let (link, own_name) = writer.run(read).await;
        let found =
            incoming::fetch(&*self.storage, &id, link.as_ref(), &own_name, self.occasion == Occasion::Command).await;
        match (found.map_err(|error| self.failure(error))?, link) {
            (Found::Absent, Some(_)) if self.occasion == Occasion::Turn => {
                Err(Error::RemovedFromRemote { address: self.name.clone(), id })
            }
            (Found::Absent, _) => Ok(false),
            (Found::Same { tag }, Some(link)) if tag != link.tag => {
                self.save(id, Link { tag, ..link }).await.map(|()| true)
            }
            (Found::Same { .. }, _) => Ok(true),
            (Found::New(incoming), link) => {
                let this = self.clone();
                let mut next = report.clone();
                let (taken, next) =
                    writer.run(move |writer| (this.take_in(writer, *incoming, link, &mut next), next)).await;
                // A fork must be reported even if a later step has failed.
                *report = next;
                taken?;
                Box::pin(self.pull_running_subagents(writer, report)).await.map(|()| true)
            }
        }
    }

    /// A subagent that was cut off has its changes to files in its own session.
    async fn pull_running_subagents(&self, parent: &SharedWriter, report: &mut Transfer) -> Result<()> {
        let is_subagent = parent.session().head.is_subagent();
        let open = parent.session().open_checkpoints();
        for id in open.iter().filter_map(|checkpoint| checkpoint.subagent()).filter(|_| !is_subagent) {
            let mut own_report = Transfer::of(id.clone());
            self.pull(&mut self.open(id).await?, &mut own_report).await?;
            let store = self.store.clone();
            let id = id.clone();
            let parent = parent.id().clone();
            unblock(move || Unapplied::add(&store, &parent, Unapplied::read(&store, &id).0)).await?;
            report.has_new_files |= own_report.has_new_files;
        }
        Ok(())
    }

    /// The writer of a session, which need not be here yet.
    pub(super) async fn open(&self, id: &SessionId) -> Result<SharedWriter> {
        let store = self.store.clone();
        let id = id.clone();
        let open = move || match store.open_writer(&id, false, Scope::Live) {
            Err(Error::NoSuchSession { .. }) => Ok(store.create_writer(id)),
            opened => opened,
        };
        unblock(open).await.map(SharedWriter::new)
    }

    fn take_in(
        &self,
        writer: &mut Writer,
        incoming: Incoming,
        link: Option<Link>,
        report: &mut Transfer,
    ) -> Result<()> {
        let Incoming { mut copy, sync_objects, made_elsewhere, number, hash, tag, is_own, bytes } = incoming;
        let id = writer.session().id().clone();
        let own = portable(&writer.session().head);
        let own_len = own.metadata.message_count;
        let their_len = copy.len();
        let their_head = copy.head.clone();
        // The objects keep what has arrived from being pruned until the session names it.
        let mut objects =
            (!sync_objects.is_empty()).then(|| self.store.snapshot_site(&self.workspace)?.objects()).transpose()?;
        if let Some(objects) = &mut objects {
            let imported = sync_objects.iter().try_for_each(|object| sync_object::import(objects, object));
            imported.map_err(|error| {
                if let Error::Checkpoint { .. } = error {
                    self.failure(format!("a snapshot of {id} is damaged"))
                } else {
                    error
                }
            })?;
            objects.commit()?;
        }

        let unapplied_before = Unapplied::read(&self.store, &id).0;
        Unapplied::add(&self.store, &id, made_elsewhere)?;
        // A title that was given here since the last exchange stays, and goes with the next push.
        if link.as_ref().is_some_and(|link| link.head.title != own.title) {
            copy.head.title.clone_from(&own.title);
        }
        let is_ahead = link.as_ref().is_some_and(|link| link.head == own);
        let Joined { added, fork, .. } = writer.join(copy, Origin::Remote { is_ahead })?;
        if added == 0 && !sync_objects.is_empty() {
            // Changes that come after their messages leave the session's files as they are, so no index would notice.
            self.store.remove_cached(AUTHORSHIP_INDEX)?;
        }
        let owes_files = link.map_or(own_len > 0, |link| link.owes_files);
        let last_message = digest_of_message(writer, their_len);
        let owes_summary = is_own && added == 0;
        let link = Link {
            remote: self.name.clone(),
            number,
            hash,
            tag,
            head: their_head,
            last_message,
            owes_files,
            owes_summary,
        };
        let saved = writer.sync().and_then(|()| self.store.write_remote_note(&id, &self.key, &link));

        report.pulled_messages += added;
        report.bytes += bytes;
        report.has_new_files |= !sync_objects.is_empty() && !is_own && fork.is_none();
        if let Some(fork) = fork {
            report.fork = Some(fork.session().id().clone());
            *writer = fork;
            Unapplied::add(&self.store, writer.session().id(), unapplied_before)?;
        }
        saved
    }

    fn take_unsaved_link(&self, id: &SessionId) -> Option<Link> {
        self.unsaved_links.lock().unwrap_or_else(PoisonError::into_inner).remove(id)
    }

    async fn keep(&self, id: SessionId, link: Link, pace: Pace) -> Result<()> {
        // The first link is saved at once, so that a purge knows of the remote.
        if pace == Pace::Last || link.number == 1 {
            return self.save(id, link).await;
        }
        self.unsaved_links.lock().unwrap_or_else(PoisonError::into_inner).insert(id, link);
        Ok(())
    }

    async fn save(&self, id: SessionId, link: Link) -> Result<()> {
        let store = self.store.clone();
        let key = self.key.clone();
        unblock(move || store.write_remote_note(&id, &key, &link)).await
    }

    /// Sends what the remote lacks. Unless a pull has just `found` the session there, it pulls first.
    #[tracing::instrument(level = "debug", skip_all, fields(remote = self.name))]
    pub(crate) async fn push(
        &self,
        writer: &mut SharedWriter,
        mut found: bool,
        pace: Pace,
        report: &mut Transfer,
    ) -> Result<()> {
        self.ensure_may_push()?;
        let mut last_error = None;
        for _ in 0..MAX_ATTEMPTS {
            let id = writer.id().clone();
            // After a failure, this finds the segment that arrived after all, or a rival's.
            found = found || self.pull(writer, report).await?;
            let this = self.clone();
            let is_there = std::mem::take(&mut found) && *writer.id() == id;
            let unsaved = self.take_unsaved_link(&id).filter(|_| is_there);
            let is_saved = unsaved.is_none();
            let prepare = move |writer: &mut Writer| {
                let link = unsaved.or_else(|| is_there.then(|| Link::read(&this.store, &this.key, writer)).flatten());
                match link {
                    Some(link) if outgoing::is_pushed(writer, &link, this.sends_files, pace) => {
                        Ok(ControlFlow::Break(link))
                    }
                    link => outgoing::prepare(&this.workspace, &this.store, writer, link, this.sends_files, pace)
                        .map(ControlFlow::Continue),
                }
            };
            let Outgoing { upload, messages, link } = match writer.run(prepare).await? {
                ControlFlow::Continue(outgoing) => outgoing,
                ControlFlow::Break(_) if is_saved => return Ok(()),
                ControlFlow::Break(link) => return self.keep(id, link, pace).await,
            };
            self.ensure_checked().await?;
            let bytes = upload.size();
            match self.storage.publish(writer.id(), upload).await {
                Ok(tag) => {
                    report.pushed_messages += messages;
                    report.bytes += bytes;
                    return self.keep(writer.id().clone(), Link { tag, remote: self.name.clone(), ..link }, pace).await;
                }
                Err(error) if matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::PermissionDenied) => {
                    return Err(self.failure(error));
                }
                Err(error) => last_error = Some(error),
            }
        }
        Err(self.failure(last_error.map(|error| error.to_string()).unwrap_or_default()))
    }

    pub(super) fn ensure_may_push(&self) -> Result<()> {
        const EXPOSED: &str = "it is a remote of this checkout too, so whoever can read the code could read the sessions; \
            set QPORT_REMOTE_KEY, or set remote_unencrypted if they may";
        if self.is_exposed { Err(self.failure(EXPOSED)) } else { Ok(()) }
    }

    /// Has the server prove, once for each store, that it would refuse the second of two rivals.
    pub(super) async fn ensure_checked(&self) -> Result<()> {
        let name = format!("remote-{}-checked.json", self.key);
        let store = self.store.clone();
        let known = name.clone();
        if !self.storage.needs_check() || unblock(move || store.read_cached(&known) == Some(true)).await {
            return Ok(());
        }
        self.storage.check().await.map_err(|error| self.failure(error))?;
        let store = self.store.clone();
        unblock(move || store.write_cached(&name, &true)).await;
        Ok(())
    }
}
