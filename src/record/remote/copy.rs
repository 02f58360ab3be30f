//! Copies a session from one remote to another, file by file. The store takes no part.

use std::collections::BTreeMap;
use std::io;

use serde::de::IgnoredAny;

use super::exchange::{Exchange, Transfer};
use super::incoming::{ensure_unbroken, segments};
use super::segment::{MAX_FILE_BYTES, unpack};
use super::storage::{NewFile, RemoteFile, Storage, Upload};
use crate::session::SessionId;
use crate::system::blocking::unblock;
use crate::{Error, Result};

/// The sessions of one remote, on their way to another. Get it from [`Remote::copy_from`](super::Remote::copy_from).
#[derive(Debug)]
pub struct Copying<'a> {
    from: &'a Exchange,
    to: &'a Exchange,
    summaries: BTreeMap<SessionId, RemoteFile>,
}

impl<'a> Copying<'a> {
    pub(super) async fn start(from: &'a Exchange, to: &'a Exchange) -> Result<Self> {
        to.ensure_may_push()?;
        // A wrong key then fails once, and not for each session.
        to.storage.summaries().await.map_err(|error| to.failure(error))?;
        to.ensure_checked().await?;
        let files = from.storage.summaries().await.map_err(|error| from.failure(error))?;
        if files.is_empty() {
            return Err(from.failure("there are no sessions to copy; check the address"));
        }
        let summaries = files.into_iter().filter_map(|file| Some((file.name().parse().ok()?, file))).collect();
        Ok(Self { from, to, summaries })
    }

    /// All that there are, of any project.
    pub fn sessions(&self) -> Vec<SessionId> {
        self.summaries.keys().cloned().collect()
    }

    /// Adds what the other remote lacks of one of them, so a copy that was cut off can be repeated.
    pub async fn copy(&self, id: &SessionId) -> Result<Transfer> {
        let missing = || Error::NoSuchSession { query: id.to_string(), directory: self.from.name.clone().into() };
        copy(self.from, self.to, id, self.summaries.get(id).ok_or_else(missing)?).await
    }
}

async fn copy(from: &Exchange, to: &Exchange, id: &SessionId, summary: &RemoteFile) -> Result<Transfer> {
    let read = async |file: &RemoteFile| intact(&*from.storage, file).await.map_err(|error| from.failure(error));
    let files = from.storage.files(id, 1).await.map_err(|error| from.failure(error))?;
    ensure_unbroken(&files, 1).map_err(|error| from.failure(error))?;
    let mut wanted = segments(&files);
    let there = to.storage.files(id, 1).await.map_err(|error| to.failure(error))?;
    let there = segments(&there);
    // Each segment has the hash of the one before, so the last common one stands for all.
    if let Some((number, file)) = wanted.iter().rfind(|(number, _)| there.contains_key(number))
        && read(file).await?.bytes != to.storage.read(there[number]).await.map_err(|error| to.failure(error))?
    {
        return Err(to.failure(format!("{id} has gone on in another way there; pull it from each, which makes a fork")));
    }
    wanted.retain(|number, _| !there.contains_key(number));

    let mut report = Transfer::of(id.clone());
    let last = wanted.keys().last().copied();
    for (number, file) in wanted {
        let mut parts = Vec::new();
        for part in
            files.iter().filter(|part| part.name().split_once('.').is_some_and(|(start, _)| start == file.name()))
        {
            parts.push(read(part).await?);
        }
        let summary = if number == 1 || Some(number) == last { Some(read(summary).await?.bytes) } else { None };
        let upload = Upload { parts, segment: read(file).await?, summary };
        report.bytes += upload.size();
        to.storage.publish(id, upload).await.map_err(|error| to.failure(error))?;
    }
    Ok(report)
}

async fn intact(storage: &dyn Storage, file: &RemoteFile) -> io::Result<NewFile> {
    let damaged = |cause| io::Error::other(format!("{} is damaged: {cause}; mend the session there first", file.key));
    if file.size > MAX_FILE_BYTES {
        return Err(damaged("it is too large".to_owned()));
    }
    let bytes = storage.read(file).await?;
    let bytes = unblock(move || unpack::<IgnoredAny>(&bytes, MAX_FILE_BYTES).map(|_| bytes)).await.map_err(damaged)?;
    Ok(NewFile { name: file.name().to_owned(), bytes })
}
