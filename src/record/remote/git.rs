//! A remote in a git repository, under refs that no clone fetches.
//!
//! Each segment is a commit on `refs/qport/v1/sessions/ID`, and git refuses a push that is no fast-forward.
//! The `git` program does the talking. The objects pass through a bare repository in the store's cache, the *mirror*.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Duration;

use async_trait::async_trait;
use git2::{Oid, Repository, Signature};

use super::address::without_user;
use super::segment::number_in;
use super::storage::{Layout, NewFile, RemoteFile, Storage, Timeout, Upload, timed_out};
use crate::record::store::Store;
use crate::session::SessionId;
use crate::system::blocking::unblock;
use crate::system::process::{Environment, Launch};
use crate::system::text::one_line;

const LOCK_PAUSE: Duration = Duration::from_millis(10);
/// Packing is local, and seldom takes a second.
const PACKING_LIMIT: Duration = Duration::from_secs(60);
/// Git reports the progress of a fetch only if it keeps the pack. The mirror is packed once it has many packs or objects.
const SETTINGS: [&str; 4] = ["fetch.unpackLimit=1", "gc.auto=512", "gc.autoPackLimit=20", "gc.autoDetach=false"];
/// What the mirror calls the remote.
const NAME: &str = "qport";

pub(super) struct Git {
    pub url: String,
    pub env: Environment,
    /// Where a relative URL starts.
    pub folder: PathBuf,
    pub store: Store,
    pub mirror_name: String,
    pub layout: Layout,
    pub timeout: Timeout,
}

impl Git {
    fn session_ref(&self, id: &SessionId) -> String {
        format!("refs/qport/{}/sessions/{id}", self.layout)
    }

    fn summary_ref(&self, id: &str) -> String {
        format!("refs/qport/{}/latest/{id}", self.layout)
    }

    /// Runs `work` on the mirror, which is created if need be.
    async fn in_mirror<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Repository) -> Result<T, git2::Error> + Send + 'static,
    ) -> io::Result<T> {
        let store = self.store.clone();
        let name = self.mirror_name.clone();
        unblock(move || {
            let path = store.cache_folder().map_err(io::Error::other)?.join(name);
            let done = open_mirror(&path).and_then(|mirror| work(&mirror));
            // The mirror is not synced, so a power cut can damage it. The next attempt starts a new one.
            done.map_err(|error| io::Error::other(error.message()))
                .inspect_err(|_| drop(crate::system::disk::remove(&path)))
        })
        .await
    }

    /// Waits until no other process changes the mirror's refs.
    async fn lock(&self) -> io::Result<File> {
        let folder = self.in_mirror(|mirror| Ok(File::open(mirror.path()))).await??;
        let wait = async {
            while folder.try_lock().is_err() {
                tokio::time::sleep(LOCK_PAUSE).await;
            }
        };
        tokio::time::timeout(self.timeout.0, wait).await.map_err(|_| timed_out(self.timeout.0)).map(|()| folder)
    }

    async fn git(&self, args: &[&str]) -> io::Result<Launch> {
        let mirror = self.in_mirror(|mirror| Ok(mirror.path().to_owned())).await?;
        let mut git = Launch::new("git", &self.env, &self.folder);
        git.env("GIT_DIR", mirror).env_remove("GIT_WORK_TREE").env_remove("GIT_OBJECT_DIRECTORY");
        // Nobody is there to type a password, and one in the URL must not show in the list of processes.
        git.detach().env("GIT_TERMINAL_PROMPT", "0").env("QPORT_REMOTE_URL", &self.url);
        git.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        git.arg(format!("--config-env=remote.{NAME}.url=QPORT_REMOTE_URL")).args(args);
        Ok(git)
    }

    /// It is an error, in git's words, unless git has succeeded within `limit`.
    fn judge(&self, output: io::Result<Output>, limit: Duration) -> io::Result<()> {
        let output = output.map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => timed_out(limit),
            _ => io::Error::other(format!("cannot run git: {error}")),
        })?;
        if output.status.success() {
            return Ok(());
        }
        let complaint = String::from_utf8_lossy(&output.stderr).replace(&self.url, &without_user(&self.url));
        // A line of progress rewrites itself.
        let lines = complaint.lines().filter(|line| !line.starts_with("hint:") && !line.contains('\r'));
        Err(io::Error::other(one_line(&lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" "), 400)))
    }

    /// Brings the refs whose names start with `prefix` up to date. The server lists no others, and none is no error.
    async fn fetch(&self, prefix: &str) -> io::Result<()> {
        let _lock = self.lock().await?;
        let refspec = format!("+{prefix}*:{prefix}*");
        let args =
            ["fetch", "--progress", "--prune", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", NAME, &refspec];
        let attempt =
            || async { self.judge(self.git(&args).await?.output_while_active(self.timeout.0).await, self.timeout.0) };
        match attempt().await {
            Err(_) if self.in_mirror(|mirror| Ok(remove_stale_locks(mirror.path()))).await? => attempt().await,
            fetched => fetched,
        }?;
        // A mirror that is not packed still works.
        let _ = self.git(&["gc", "--auto", "--quiet"]).await?.output(b"", PACKING_LIMIT).await;
        Ok(())
    }

    async fn push(&self, refspecs: &[String], limit: Duration) -> io::Result<()> {
        let options = ["push", "--quiet", "--atomic", "--no-verify", "--no-follow-tags", "--no-signed", NAME];
        let mut git = self.git(&options).await?;
        git.args(refspecs);
        self.judge(git.output(b"", limit).await, limit)
    }
}

#[async_trait]
impl Storage for Git {
    async fn files(&self, id: &SessionId, first: u64) -> io::Result<Vec<RemoteFile>> {
        let name = self.session_ref(id);
        self.fetch(&name).await?;
        self.in_mirror(move |mirror| {
            let mut files = Vec::new();
            let newest = match mirror.find_reference(&name) {
                Err(error) if error.code() == git2::ErrorCode::NotFound => return Ok(files),
                found => found?.peel_to_commit()?,
            };
            for commit in std::iter::successors(Some(newest), |commit| commit.parent(0).ok()) {
                let added = files_of(mirror, &commit, &name)?;
                let is_first = added.iter().any(|file| number_in(file.name()).is_some_and(|number| number <= first));
                files.extend(added);
                if is_first {
                    break;
                }
            }
            Ok(files)
        })
        .await
    }

    async fn summaries(&self) -> io::Result<Vec<RemoteFile>> {
        self.fetch(&self.summary_ref("")).await?;
        let pattern = self.summary_ref("*");
        self.in_mirror(move |mirror| {
            let mut files = Vec::new();
            for reference in mirror.references_glob(&pattern)? {
                let Ok(commit) = reference?.peel_to_commit() else { continue };
                files.extend(files_of(mirror, &commit, "latest")?);
            }
            Ok(files)
        })
        .await
    }

    async fn read(&self, file: &RemoteFile) -> io::Result<Vec<u8>> {
        let tag = file.tag.clone();
        self.in_mirror(move |mirror| Ok(mirror.find_blob(tag.parse()?)?.content().to_vec())).await
    }

    async fn publish(&self, id: &SessionId, upload: Upload) -> io::Result<String> {
        let name = self.session_ref(id);
        let limit = self.timeout.for_bytes(upload.size());
        let summary_name = id.to_string();
        let known = name.clone();
        let write = move |mirror: &Repository| {
            let Upload { mut parts, segment, summary } = upload;
            let previous = number_in(&segment.name).map(|number| number - 1).filter(|number| *number > 0);
            let parent =
                mirror.find_reference(&known).and_then(|tip| tip.peel_to_commit()).ok().filter(|_| previous.is_some());
            // A commit on top of any other would be a fast-forward, and not be refused.
            let in_parent = parent.as_ref().map_or(Ok(Vec::new()), |parent| files_of(mirror, parent, &known))?;
            if in_parent.iter().find_map(|file| number_in(file.name())) != previous {
                return Ok(None);
            }
            let tag = Oid::hash_object(git2::ObjectType::Blob, &segment.bytes)?;
            parts.push(segment);
            let summary =
                summary.map(|bytes| commit(mirror, &[NewFile { name: summary_name, bytes }], None)).transpose()?;
            Ok(Some((commit(mirror, &parts, parent.as_ref())?, summary, tag)))
        };
        let (tip, summary, tag) =
            self.in_mirror(write).await?.ok_or_else(|| io::Error::other("the session has moved on"))?;
        let summary = summary.map(|commit| format!("+{commit}:{}", self.summary_ref(id.as_str())));
        self.push(&Vec::from_iter([format!("{tip}:{name}")].into_iter().chain(summary)), limit).await?;
        let _lock = self.lock().await?;
        self.in_mirror(move |mirror| mirror.reference(&name, tip, true, "push").map(|_| tag.to_string())).await
    }

    async fn remove(&self, id: &SessionId) -> io::Result<()> {
        self.push(&[self.session_ref(id), self.summary_ref(id.as_str())].map(|name| format!(":{name}")), self.timeout.0)
            .await
    }
}

/// Removes the lock files that a killed git has left, and tells whether there were any. The caller holds the mirror's lock.
fn remove_stale_locks(mirror: &Path) -> bool {
    let files = ignore::WalkBuilder::new(mirror).standard_filters(false).build().flatten();
    let locks = files.filter(|file| file.path().extension().is_some_and(|extension| extension == "lock"));
    locks.filter(|lock| std::fs::remove_file(lock.path()).is_ok()).count() > 0
}

/// Creates it under another name first, so that several processes can start at once.
fn open_mirror(path: &Path) -> Result<Repository, git2::Error> {
    if !path.exists() {
        let draft = crate::system::disk::unique_draft(path);
        Repository::init_opts(&draft, git2::RepositoryInitOptions::new().bare(true).external_template(false))?;
        if std::fs::rename(&draft, path).is_err() {
            let _ = crate::system::disk::remove(&draft);
        }
    }
    Repository::open_bare(path)
}

fn files_of(mirror: &Repository, commit: &git2::Commit<'_>, folder: &str) -> Result<Vec<RemoteFile>, git2::Error> {
    let objects = mirror.odb()?;
    let describe = |entry: git2::TreeEntry<'_>| {
        let (size, _) = objects.read_header(entry.id())?;
        let key = format!("{folder}/{}", String::from_utf8_lossy(entry.name_bytes()));
        Ok(RemoteFile { key, size: size as u64, tag: entry.id().to_string() })
    };
    commit.tree()?.iter().filter(|entry| entry.kind() == Some(git2::ObjectType::Blob)).map(describe).collect()
}

fn commit(mirror: &Repository, files: &[NewFile], parent: Option<&git2::Commit<'_>>) -> Result<Oid, git2::Error> {
    let mut tree = mirror.treebuilder(None)?;
    for file in files {
        tree.insert(&file.name, mirror.blob(&file.bytes)?, git2::FileMode::Blob.into())?;
    }
    let author = Signature::now("qport", "qport@localhost")?;
    mirror.commit(None, &author, &author, "qport", &mirror.find_tree(tree.write()?)?, parent.as_slice())
}
