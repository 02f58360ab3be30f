//! Looks at the work tree before and after one call.

use std::ffi::OsString;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use super::activity::{Activity, Claim};
use super::attribution::Naming;
use super::git_state::GitTraces;
use super::object_id::ObjectId;
use super::objects::Objects;
use super::record::{Change, ChangeSet, Entry, MAX_FILE_BYTES, Origin, Record, Uncertainty};
use super::scan::Scan;
use super::site::Site;
use super::walk::{Occasion, Phase};
use super::{attribution, changes, scan_cache};
use crate::Result;
use crate::error::SnapshotFault;
use crate::session::{SessionId, SnapshotId};

/// During a call that takes this long, a person may well save a file.
const LONG_CALL: SignedDuration = SignedDuration::from_secs(3);

/// What a call can change.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Reach {
    Anything,
    /// One file, by its resolved path, and the folders that it needs.
    File(PathBuf),
}

/// A call that is running.
#[derive(Debug)]
pub(crate) struct Watch {
    pub(super) site: Site,
    pub(super) origin: Origin,
    /// `None` if other sessions have lost track of the call, so that it knows of no rivals.
    pub(super) activity: Option<Activity>,
    pub(super) before: Before,
    /// When it looked at the work tree.
    pub at: Timestamp,
    /// When the call began to run, if it had to wait for the user after that look.
    pub ran_from: Option<Timestamp>,
}

#[derive(Debug)]
pub(super) enum Before {
    /// `scan` spares reading what has not changed. After a suspension it may be missing, or be a later one than `root`.
    Tree {
        root: ObjectId,
        scan: Option<Arc<Scan>>,
        traces: Box<GitTraces>,
        started: Metadata,
    },
    Paths(Vec<(OsString, Option<Entry>)>),
}

/// What a call changed. It is not durable until the objects are committed.
#[derive(Debug)]
pub(crate) struct Findings {
    /// `None` if nothing changed.
    pub changes: Option<SnapshotId>,
    /// The files that the call itself is known to have changed.
    pub files: Vec<PathBuf>,
    pub objects: Objects,
    /// The scan to start the next one from.
    pub scan: Option<Arc<Scan>>,
    /// When it looked at the work tree again.
    pub until: Timestamp,
}

impl Watch {
    /// Records durably what the call could change, and returns the record's name. `None` if snapshots do not cover that.
    ///
    /// The objects keep the record from being pruned, so they must be held until a session names it.
    pub(crate) fn begin(
        site: Site,
        session: &SessionId,
        reach: Reach,
        last_scan: Option<Arc<Scan>>,
        cancel: &CancellationToken,
    ) -> Result<Option<(Self, SnapshotId, Objects)>> {
        let file = match &reach {
            Reach::File(full) => match full.strip_prefix(site.root()).ok().filter(|path| site.covers(path)) {
                None => return Ok(None),
                covered => covered,
            },
            Reach::Anything => None,
        };
        let activity = Activity::begin(&site, session)?;
        let mut objects = site.objects()?;
        let origin = site.origin();
        let look = site.looks.begin();
        let (before, record, claim) = if let Some(file) = file {
            let entries = paths_before(&site, &objects, file)?;
            let claim = Claim::Paths(entries.iter().map(|(name, _)| name.display().to_string()).collect());
            (Before::Paths(entries.clone()), Record::PathsBefore { origin: origin.clone(), entries }, claim)
        } else {
            let traces = GitTraces::of(&site.workspace);
            let started = activity.started()?;
            let previous = last_scan.or_else(|| scan_cache::read(&site).map(Arc::new));
            let occasion = Occasion { site: &site, objects: &objects, started: &started, phase: Phase::Before, cancel };
            let scan = Arc::new(Scan::take(&occasion, previous.as_deref())?);
            let root = scan.root_id();
            (
                Before::Tree { root, scan: Some(scan), traces: Box::new(traces), started },
                Record::TreeBefore { origin: origin.clone(), root },
                Claim::Since(root),
            )
        };
        let at = site.next_instant();
        drop(look);
        let name = objects.put_record(&record)?.into();
        objects.commit()?;
        activity.announce(claim)?;
        Ok(Some((Self { site, origin, activity: Some(activity), before, at, ran_from: None }, name, objects)))
    }

    /// The scan before the call, if it may change anything.
    pub(crate) fn scan(&self) -> Option<&Arc<Scan>> {
        if let Before::Tree { scan, .. } = &self.before { scan.as_ref() } else { None }
    }

    /// Looks again, now that the call has ended. `has_jobs` says that a background job may have run beside it.
    pub(crate) fn finish(self, naming: &Naming, has_jobs: bool, cancel: &CancellationToken) -> Result<Findings> {
        let Self { site, origin, activity, before, at, ran_from } = self;
        let is_long = Timestamp::now().duration_since(ran_from.unwrap_or(at)) >= LONG_CALL;
        let of_unnamed = has_jobs.then_some(Uncertainty::Job).or(is_long.then_some(Uncertainty::Unnamed));
        let objects = site.objects()?;
        let look = site.looks.begin();
        let (mut changes, scan) = match before {
            Before::Paths(entries) => (paths_changed(&site, &objects, entries)?, None),
            Before::Tree { root, scan: before, traces, started } => {
                let occasion =
                    Occasion { site: &site, objects: &objects, started: &started, phase: Phase::After, cancel };
                let after = Scan::take(&occasion, before.as_deref())?;
                let mut changes = changes::between(&objects, root, after.root_id())?;
                if !changes.is_empty() {
                    match &activity {
                        Some(own) => attribution::doubt_rivals(&mut changes, &objects, after.root_id(), own.rivals()?),
                        None => attribution::mark_all_uncertain(&mut changes, &Uncertainty::Unfinished),
                    }
                    if let Some(ran_from) = ran_from {
                        attribution::doubt_earlier(&mut changes, &site, ran_from);
                    }
                    let origin_now = site.origin();
                    if traces.have_commits_arrived(&site.workspace, origin_now.commit != origin.commit) {
                        attribution::doubt_commits(&mut changes, &site, origin.commit.as_deref());
                    }
                    if traces.was_stash_dropped(&site.workspace) {
                        attribution::mark_all_uncertain(&mut changes, &Uncertainty::Commit);
                    }
                    attribution::doubt_inner_repositories(&mut changes, &site, &started);
                    if let Some(uncertainty) = &of_unnamed {
                        attribution::doubt_unnamed(&mut changes, &site, naming, uncertainty);
                    }
                    attribution::doubt_moved_in(&mut changes, &site, before.as_deref(), &started);
                    copy_from_git(&site, &objects, &changes, cancel)?;
                    // The next call most likely starts from this tree. Its opening record then needs no pack of its own.
                    objects.put_record(&Record::TreeBefore { origin: origin_now, root: after.root_id() })?;
                }
                (changes, Some(Arc::new(after)))
            }
        };
        if let Some(ran_from) = ran_from.filter(|_| scan.is_none()) {
            attribution::doubt_earlier(&mut changes, &site, ran_from);
        }
        let until = site.next_instant();
        drop(look);
        if let Some(activity) = activity {
            activity.end(changes.iter().map(|change| change.path().display().to_string()).collect())?;
        }
        let own = changes.iter().filter(|change| change.is_own_edit());
        let files = own.map(|change| site.root().join(change.path())).collect();
        let record = (!changes.is_empty()).then_some(Record::Changes(ChangeSet { origin, changes }));
        let changes = record.map(|record| objects.put_record(&record)).transpose()?.map(SnapshotId::from);
        Ok(Findings { changes, files, objects, scan, until })
    }
}

/// A file, and the folders above it that do not exist yet.
fn paths_before(site: &Site, objects: &Objects, file: &Path) -> Result<Vec<(OsString, Option<Entry>)>> {
    let absent = file.ancestors().skip(1).take_while(|folder| !site.root().join(folder).exists());
    let mut entries: Vec<_> = absent.map(|folder| (folder.into(), None)).collect();
    entries.reverse();
    entries.push((file.into(), site.look(file, objects)?));
    Ok(entries)
}

pub(super) fn paths_changed(
    site: &Site,
    objects: &Objects,
    entries: Vec<(OsString, Option<Entry>)>,
) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for (name, before) in entries.into_iter().filter(|(name, _)| site.covers(Path::new(name))) {
        let after = site.look(Path::new(&name), objects)?;
        changes.extend((before != after).then_some(Change { name, before, after, uncertainty: None }));
    }
    Ok(changes)
}

/// Fetches the contents that a scan has left to git, so that the changes stand by themselves.
pub(super) fn copy_from_git(
    site: &Site,
    objects: &Objects,
    changes: &[Change],
    cancel: &CancellationToken,
) -> Result<()> {
    let sides = changes.iter().flat_map(Change::entries);
    let mut absent = sides.filter(|entry| entry.has_content() && !objects.has(entry.id)).peekable();
    let repository = absent.peek().and_then(|_| git2::Repository::open(site.root()).ok());
    for entry in absent {
        if cancel.is_cancelled() {
            return Err(SnapshotFault::Interrupted.into());
        }
        let in_git = || Some(repository.as_ref()?.find_blob(entry.id.for_git()).ok()?.content().to_vec());
        // If the call has had git prune it, a rewind will say that the copy is gone.
        if let Some(content) =
            objects.content(entry.id).or_else(in_git).filter(|content| content.len() as u64 <= MAX_FILE_BYTES)
        {
            objects.put_content(entry.id, &content)?;
        }
    }
    Ok(())
}
