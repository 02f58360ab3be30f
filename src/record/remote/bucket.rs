//! A remote on S3 or in a folder.

use std::io;
use std::path::{Path as LocalPath, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use super::segment::name_of;
use super::storage::{Layout, RemoteFile, Storage, Timeout, Upload, timed_out};
use crate::session::SessionId;
use crate::system::blocking::unblock;
use crate::system::disk;

/// R2 takes one write a second to a name.
const REWRITE_PAUSE: Duration = Duration::from_secs(1);
/// S3 lists this many names in one answer.
const PAGE: usize = 1000;
/// About what such an answer weighs.
const PAGE_BYTES: u64 = 300_000;

pub(super) struct Bucket {
    objects: Arc<dyn ObjectStore>,
    root: Path,
    /// The same as a local path. `None` for a server.
    folder: Option<PathBuf>,
    timeout: Timeout,
}

impl Bucket {
    pub(super) fn on_server(
        objects: Arc<dyn ObjectStore>,
        prefix: &str,
        layout: Layout,
        timeout: Timeout,
    ) -> io::Result<Self> {
        Ok(Self {
            objects,
            root: Path::parse(prefix).map_err(io::Error::other)?.join(<&str>::from(layout)),
            folder: None,
            timeout,
        })
    }

    pub(super) fn in_folder(folder: &LocalPath, layout: Layout, timeout: Timeout) -> io::Result<Self> {
        let objects = Arc::new(LocalFileSystem::new().with_fsync(true).with_automatic_cleanup(false));
        let root = Path::from_absolute_path(folder).map_err(io::Error::other)?.join(<&str>::from(layout));
        Ok(Self { objects, root, folder: Some(folder.join(layout.to_string())), timeout })
    }

    fn folder_of(&self, id: &SessionId) -> Path {
        self.root.clone().join("sessions").join(id.as_str())
    }

    fn summary_folder(&self) -> Path {
        self.root.clone().join("latest")
    }

    /// Makes one request that carries about this many bytes.
    async fn request<T>(&self, bytes: u64, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        #[cfg(test)]
        crate::system::disk::test_faults::step()?;
        let reach = async {
            // Without the folder around it, its disk is not mounted.
            if let Some(parent) = self.folder.as_ref().and_then(|root| root.ancestors().nth(2)).map(LocalPath::to_owned)
            {
                let missing = io::Error::other(format!("there is no folder {}", parent.display()));
                unblock(move || parent.is_dir()).await.then_some(()).ok_or(missing)?;
            }
            request.await.map_err(plain_error)
        };
        let limit = self.timeout.for_bytes(bytes);
        let answer = tokio::time::timeout(limit, reach).await.map_err(|_| timed_out(limit))?;
        // The request has had its effect, but the answer is lost.
        #[cfg(test)]
        crate::system::disk::test_faults::step()?;
        answer
    }

    async fn put(&self, path: &Path, bytes: Vec<u8>, mode: PutMode) -> io::Result<String> {
        let stored = self.request(bytes.len() as u64, self.objects.put_opts(path, bytes.into(), mode.into())).await?;
        Ok(stored.e_tag.unwrap_or_default())
    }

    async fn collect(
        &self,
        mut listing: BoxStream<'static, object_store::Result<ObjectMeta>>,
    ) -> io::Result<Vec<RemoteFile>> {
        let describe = |found: ObjectMeta| RemoteFile {
            key: found.location.to_string(),
            size: found.size,
            tag: found.e_tag.unwrap_or_else(|| found.last_modified.to_string()),
        };
        let mut files = Vec::new();
        loop {
            let expected = if files.is_empty() { 0 } else { PAGE_BYTES };
            let page: Vec<_> =
                self.request(expected, listing.by_ref().take(PAGE).map_ok(describe).try_collect()).await?;
            let is_last = page.len() < PAGE;
            files.extend(page);
            if is_last {
                return Ok(files);
            }
        }
    }

    async fn delete(&self, path: &Path) -> io::Result<()> {
        match self.request(0, self.objects.delete(path)).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            deleted => deleted,
        }
    }
}

#[async_trait]
impl Storage for Bucket {
    fn needs_check(&self) -> bool {
        self.folder.is_none()
    }

    async fn check(&self) -> io::Result<()> {
        let probe = self.root.clone().join(format!("check-{:016x}", rand::random::<u64>()));
        self.put(&probe, b"first".into(), PutMode::Create).await?;
        let second = self.put(&probe, b"second".into(), PutMode::Create).await;
        // Credentials may lack the right to delete, and a leftover does no harm.
        let _ = self.delete(&probe).await;
        match second {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
            Ok(_) => Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "this server ignores `If-None-Match`, so two machines could overwrite each other's turns; use another",
            )),
        }
    }

    async fn files(&self, id: &SessionId, first: u64) -> io::Result<Vec<RemoteFile>> {
        let folder = self.folder_of(id);
        let before = folder.clone().join(name_of(first.saturating_sub(1)));
        self.collect(self.objects.list_with_offset(Some(&folder), &before)).await
    }

    async fn summaries(&self) -> io::Result<Vec<RemoteFile>> {
        self.collect(self.objects.list(Some(&self.summary_folder()))).await
    }

    async fn read(&self, file: &RemoteFile) -> io::Result<Vec<u8>> {
        let path = Path::parse(&file.key).map_err(io::Error::other)?;
        let mut chunks = self.request(0, self.objects.get(&path)).await?.into_stream();
        let mut bytes = Vec::new();
        // Several downloads may share a slow link, so only a pause counts.
        let patience = self.timeout.0;
        while let Some(chunk) = tokio::time::timeout(patience, chunks.next()).await.map_err(|_| timed_out(patience))? {
            bytes.extend_from_slice(&chunk.map_err(plain_error)?);
        }
        Ok(bytes)
    }

    async fn publish(&self, id: &SessionId, Upload { parts, segment, summary }: Upload) -> io::Result<String> {
        // A part is named for its content, so writing it again changes nothing.
        for part in parts {
            self.put(&self.folder_of(id).join(part.name), part.bytes, PutMode::Overwrite).await?;
        }
        let tag = self.put(&self.folder_of(id).join(segment.name), segment.bytes, PutMode::Create).await?;
        let Some(summary) = summary else { return Ok(tag) };
        let path = self.summary_folder().join(id.as_str());
        match self.put(&path, summary.clone(), PutMode::Overwrite).await {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                tokio::time::sleep(REWRITE_PAUSE).await;
                self.put(&path, summary, PutMode::Overwrite).await
            }
            stored => stored,
        }
        .map(|_| tag)
    }

    async fn remove(&self, id: &SessionId) -> io::Result<()> {
        const AT_ONCE: usize = 16;
        let mut files = self.files(id, 1).await?;
        // Roughly from the end, and the summary last. A removal that stops half-way stays listed, and can be repeated.
        files.sort_by(|a, b| (b.name().split('.').next(), a.key.len()).cmp(&(a.name().split('.').next(), b.key.len())));
        let paths: Vec<_> = files.iter().filter_map(|file| Path::parse(&file.key).ok()).collect();
        let deletions: Vec<_> = paths.iter().map(|path| self.delete(path)).collect();
        stream::iter(deletions).buffered(AT_ONCE).try_collect::<()>().await?;
        if let Some(root) = self.folder.clone() {
            let id = id.clone();
            unblock(move || remove_drafts(&root, &id)).await.map_err(io::Error::other)?;
        }
        self.delete(&self.summary_folder().join(id.as_str())).await
    }
}

/// In a folder, a push that was killed leaves files such as `NAME#1`, which the crate does not list.
fn remove_drafts(root: &LocalPath, id: &SessionId) -> crate::Result<()> {
    disk::remove(&root.join("sessions").join(id.as_str()))?;
    let summaries = disk::entries(&root.join("latest")).into_iter().flatten();
    let mut drafts = summaries.filter(|file| file.file_name().to_string_lossy().starts_with(&format!("{id}#")));
    drafts.try_for_each(|draft| disk::remove(&draft.path()))
}

/// The crate's messages repeat the request at each level. The innermost cause says what went wrong.
fn plain_error(error: object_store::Error) -> io::Error {
    let kind = match &error {
        object_store::Error::AlreadyExists { .. } => io::ErrorKind::AlreadyExists,
        object_store::Error::NotFound { .. } => io::ErrorKind::NotFound,
        _ => io::ErrorKind::Other,
    };
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let kind = if cause.contains("429 Too Many Requests") { io::ErrorKind::ResourceBusy } else { kind };
    let in_xml = cause.split_once("<Message>").and_then(|(_, rest)| rest.split_once("</Message>"));
    io::Error::new(kind, in_xml.map_or(cause.as_str(), |(message, _)| message))
}
