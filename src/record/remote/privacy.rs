//! Encrypts what goes to a private remote, and keeps private and plain remotes apart.
//!
//! A private remote has a *marker*, a small file that only its key opens. It is looked at whenever a session is not
//! found, and so before each session's first push. A session that is found has passed that check already.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::key::Key;
use super::segment::name_of;
use super::storage::{NewFile, RemoteFile, Storage, Upload};
use crate::session::SessionId;
use crate::system::blocking::unblock;

/// The marker is the only segment of this session, so that two machines cannot both create it.
const MARKER: &str = "sess_qport-private-remote";

/// One address in both layouts. The key decides which is used.
pub(super) struct Guarded {
    plain: Arc<dyn Storage>,
    private: Arc<dyn Storage>,
    key: Option<Key>,
    /// Whether the marker was there.
    checked: OnceCell<bool>,
}

fn marker_id() -> io::Result<SessionId> {
    MARKER.parse().map_err(io::Error::other)
}

/// What a file is encrypted under: its name, and that of its folder.
fn name_in_folder(file: &RemoteFile) -> String {
    format!("{}/{}", file.key.rsplit('/').nth(1).unwrap_or_default(), file.name())
}

impl Guarded {
    pub(super) fn new(plain: Arc<dyn Storage>, private: Arc<dyn Storage>, key: Option<Key>) -> Self {
        Self { plain, private, key, checked: OnceCell::new() }
    }

    fn own(&self) -> &dyn Storage {
        if self.key.is_some() { &*self.private } else { &*self.plain }
    }

    pub(super) async fn marker(&self) -> io::Result<Option<RemoteFile>> {
        Ok(self.private.files(&marker_id()?, 1).await?.into_iter().find(|file| file.name() == name_of(1)))
    }

    /// It is an error unless the key, or the lack of one, suits the remote. Returns whether the marker is there.
    async fn check_key(&self) -> io::Result<bool> {
        let refusal = match (self.marker().await?, &self.key) {
            (None, None) => return Ok(false),
            (None, Some(_)) if self.plain.summaries().await?.is_empty() => return Ok(false),
            (None, Some(_)) => {
                "it holds sessions that are not encrypted; use the key with a new remote, and copy them there"
            }
            (Some(_), None) => "it is private; set QPORT_REMOTE_KEY or remote_key_file to its key",
            (Some(marker), Some(key)) => match key.decrypt(&name_in_folder(&marker), self.private.read(&marker).await?)
            {
                Some(_) => return Ok(true),
                None => "it has another key; set QPORT_REMOTE_KEY or remote_key_file to that one",
            },
        };
        Err(io::Error::new(io::ErrorKind::PermissionDenied, refusal))
    }

    async fn check_key_once(&self) -> io::Result<bool> {
        self.checked.get_or_try_init(|| self.check_key()).await.copied()
    }

    async fn ensure_marked(&self, key: &Key) -> io::Result<()> {
        if self.check_key_once().await? || self.check_key().await? {
            return Ok(());
        }
        let segment = NewFile { name: name_of(1), bytes: Vec::new() };
        let id = marker_id()?;
        let upload = encrypted(key, &id, Upload { parts: Vec::new(), segment, summary: None })?;
        match self.private.publish(&id, upload).await {
            // Another machine may have been quicker.
            Err(error) if !self.check_key().await? => Err(error),
            _ => Ok(()),
        }
    }
}

fn encrypted(key: &Key, id: &SessionId, Upload { parts, segment, summary }: Upload) -> io::Result<Upload> {
    let encrypt = |NewFile { name, bytes }| Ok(NewFile { bytes: key.encrypt(&format!("{id}/{name}"), bytes)?, name });
    Ok(Upload {
        parts: parts.into_iter().map(encrypt).collect::<io::Result<_>>()?,
        segment: encrypt(segment)?,
        summary: summary.map(|bytes| key.encrypt(&format!("latest/{id}"), bytes)).transpose()?,
    })
}

#[async_trait]
impl Storage for Guarded {
    fn needs_check(&self) -> bool {
        self.own().needs_check()
    }

    async fn check(&self) -> io::Result<()> {
        self.own().check().await
    }

    async fn files(&self, id: &SessionId, first: u64) -> io::Result<Vec<RemoteFile>> {
        let files = self.own().files(id, first).await?;
        if files.is_empty() {
            self.check_key_once().await?;
        }
        Ok(files)
    }

    async fn summaries(&self) -> io::Result<Vec<RemoteFile>> {
        tokio::try_join!(self.check_key_once(), self.own().summaries()).map(|(_, files)| files)
    }

    async fn read(&self, file: &RemoteFile) -> io::Result<Vec<u8>> {
        let bytes = self.own().read(file).await?;
        let Some(key) = self.key.clone() else { return Ok(bytes) };
        let name = name_in_folder(file);
        let forged =
            format!("{name} is damaged, or was not written with the key; purge the session there, and push it again");
        match unblock(move || key.decrypt(&name, bytes)).await {
            Some(bytes) => Ok(bytes),
            None => self.check_key_once().await.and(Err(io::Error::new(io::ErrorKind::InvalidData, forged))),
        }
    }

    async fn publish(&self, id: &SessionId, upload: Upload) -> io::Result<String> {
        let Some(key) = self.key.clone() else { return self.plain.publish(id, upload).await };
        if upload.segment.name == name_of(1) {
            self.ensure_marked(&key).await?;
        }
        let own_id = id.clone();
        self.private.publish(id, unblock(move || encrypted(&key, &own_id, upload)).await?).await
    }

    async fn remove(&self, id: &SessionId) -> io::Result<()> {
        self.check_key_once().await?;
        self.own().remove(id).await
    }
}
