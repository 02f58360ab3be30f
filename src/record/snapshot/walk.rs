//! Walks the work tree. Only the files and folders whose stamps have changed since the last walk are read.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use rustix::fs::{AtFlags, Mode, OFlags};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::git_state::{GitIndex, is_linked_worktree};
use super::objects::Objects;
use super::record::{Entry, MAX_DEPTH, MAX_FILE_BYTES, Record, Skip};
use super::site::{Site, is_reserved, read_entry, skipped_file};
use crate::error::SnapshotFault;
use crate::system::disk::Stamp;
use crate::workspace::IgnoreRules;
use crate::{Error, Result};

pub(super) const MAX_ENTRIES: u64 = 200_000;
const MAX_READ_BYTES: u64 = 2 << 30;
/// Opening a file costs about as much as reading this much of it.
const OPENING_COST: u64 = 16 * 1024;
/// From this cost on, a walk is worth threads, a cache, and a look at git's index.
pub(super) const LARGE_COST: u64 = 4 << 20;
const LARGE_ENTRIES: u64 = 1000;

/// A file or a folder, with what lets the next walk pass over it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Node {
    pub name: Box<[u8]>,
    pub entry: Entry,
    pub stamp: Stamp,
    /// False if it changed so shortly before the walk that it could change again and keep its stamp.
    is_settled: bool,
    /// Whether git's index has this content. Then it is copied from git only when a call changes it.
    is_in_git: bool,
    /// For a folder: the digest of the rules by which its entries were judged.
    rules: Option<u64>,
    /// For a folder: whether the rules ignore it, although git tracks a file in it.
    matches_rule: bool,
    /// In the order of their names. Walks share what has not changed.
    children: Option<Arc<[Node]>>,
}

impl Node {
    fn new(name: Box<[u8]>, entry: Entry, metadata: &Metadata) -> Self {
        Self {
            name,
            entry,
            stamp: Stamp::of(metadata),
            is_settled: false,
            is_in_git: false,
            rules: None,
            matches_rule: false,
            children: None,
        }
    }

    pub(super) fn children(&self) -> &[Self] {
        self.children.as_deref().unwrap_or_default()
    }

    pub(super) fn child(&self, name: &[u8]) -> Option<&Self> {
        self.children().binary_search_by(|child| (*child.name).cmp(name)).ok().map(|place| &self.children()[place])
    }

    /// What its folder's record says of it.
    fn listed(&self) -> (&[u8], Entry) {
        (&self.name, self.entry)
    }

    fn is_ignored(&self) -> bool {
        matches!(self.entry.skip(), Some(Skip::IgnoredFile | Skip::IgnoredFolder))
    }

    fn is_folder(&self) -> bool {
        self.entry.is_folder() || self.entry.skip() == Some(Skip::IgnoredFolder)
    }
}

/// Whether a walk precedes or follows a call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Before,
    /// A name stays ignored or not as it was before, whatever the call did to the rules.
    After,
}

/// What a walk works with. `started` is a file that was written just before, which gives the file system's time.
pub(super) struct Occasion<'a> {
    pub site: &'a Site,
    pub objects: &'a Objects,
    pub started: &'a Metadata,
    pub phase: Phase,
    pub cancel: &'a CancellationToken,
}

/// A walk in progress.
pub(super) struct Walk<'a> {
    occasion: &'a Occasion<'a>,
    index: GitIndex<'a>,
    has_new_index: bool,
    pool: OnceLock<Option<rayon::ThreadPool>>,
    entries: AtomicU64,
    /// The bytes read, and [`OPENING_COST`] for each file.
    cost: AtomicU64,
    has_borrowed: AtomicBool,
}

/// A folder that is being read.
#[derive(Clone, Copy)]
struct Place<'a> {
    full: &'a Path,
    rules: &'a IgnoreRules<'a>,
    /// Whether the rules ignore it. It is then read only for the files in it that git tracks.
    is_ignored: bool,
    /// Whether the names that were there before stay ignored or not as they were.
    keeps_verdicts: bool,
    depth: usize,
}

/// What a name stands for, compared with the last walk.
enum Seen<'p> {
    Same(&'p Node),
    New(Box<Node>),
    Gone,
}

impl<'a> Walk<'a> {
    /// `known_index` is the stamp that git's index had for the last walk.
    pub(super) fn new(occasion: &'a Occasion<'a>, known_index: Option<Stamp>) -> Self {
        let index = GitIndex::of(&occasion.site.workspace);
        Self {
            occasion,
            has_new_index: known_index != index.stamp,
            index,
            pool: OnceLock::new(),
            entries: AtomicU64::new(0),
            cost: AtomicU64::new(0),
            has_borrowed: AtomicBool::new(false),
        }
    }

    pub(super) fn run(&self, previous: Option<&Node>) -> Result<Node> {
        let site = self.occasion.site;
        let rules = IgnoreRules::of_workspace(&site.workspace, self.index.stamp);
        let metadata = site.root().metadata().map_err(Error::io("read", site.root()))?;
        let place = Place { full: site.root(), rules: &rules, is_ignored: false, keeps_verdicts: false, depth: 0 };
        let root = self.folder(&[], &metadata, place, previous)?;
        if self.has_borrowed.load(Relaxed) {
            self.index.sync_objects()?;
        }
        Ok(root)
    }

    pub(super) fn index_stamp(&self) -> Option<Stamp> {
        self.index.stamp
    }

    /// What a later walk could spare by starting from this one.
    pub(super) fn cost(&self) -> u64 {
        let index_cost = if self.index.was_read() { self.entries.load(Relaxed) * OPENING_COST / 8 } else { 0 };
        self.cost.load(Relaxed) + index_cost
    }

    fn folder(&self, name: &[u8], metadata: &Metadata, place: Place<'_>, previous: Option<&Node>) -> Result<Node> {
        let previous = previous.filter(|previous| previous.entry.is_folder());
        // A folder's stamp changes whenever a name in it comes or goes.
        let same_names = previous.filter(|previous| previous.is_settled && previous.stamp == Stamp::of(metadata));
        let handle = rustix::fs::open(place.full, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok();
        let names = if same_names.is_some() { Some(Vec::new()) } else { names_in(place.full) };
        let Some((handle, names)) = handle.zip(names).filter(|_| place.depth < MAX_DEPTH) else {
            return Ok(Node::new(name.into(), Entry::skipped(Skip::Unreadable), metadata));
        };
        let listing: Vec<(&[u8], _)> = match same_names {
            Some(previous) => previous.children().iter().map(|node| (&*node.name, Some(node))).collect(),
            None => names.iter().map(|name| (&**name, previous.and_then(|previous| previous.child(name)))).collect(),
        };
        self.count(listing.len() as u64, 0)?;

        let has_rules = listing.iter().any(|(name, _)| *name == b".gitignore");
        let own_rules = has_rules.then(|| place.rules.with_file_in(place.full));
        let rules = own_rules.as_ref().unwrap_or(place.rules);
        let has_same_rules = previous.is_some_and(|previous| previous.rules == Some(rules.digest));
        let place = Place { rules, keeps_verdicts: has_same_rules || self.occasion.phase == Phase::After, ..place };
        let seen = self.map(listing, |(name, previous)| self.entry(name, &handle, place, previous))?;

        let untouched = same_names.filter(|_| seen.iter().all(|seen| matches!(seen, Seen::Same(_))));
        let shared = untouched.and_then(|previous| previous.children.clone());
        let children = shared.unwrap_or_else(|| seen.into_iter().filter_map(Seen::into_node).collect());
        let is_listed_alike = |previous: &&Node| {
            untouched.is_some() || previous.children().iter().map(Node::listed).eq(children.iter().map(Node::listed))
        };
        let id = match previous.filter(is_listed_alike).filter(|previous| self.occasion.objects.has(previous.entry.id))
        {
            Some(previous) => previous.entry.id,
            None => {
                let entries = children.iter().map(|node| (OsString::from(OsStr::from_bytes(&node.name)), node.entry));
                self.occasion.objects.put_record(&Record::Folder(entries.collect()))?
            }
        };
        Ok(Node {
            rules: (has_same_rules || !place.keeps_verdicts).then_some(rules.digest),
            matches_rule: place.is_ignored,
            is_settled: self.is_settled(metadata),
            children: Some(children),
            ..Node::new(name.into(), Entry { id, ..read_entry(place.full, metadata).0 }, metadata)
        })
    }

    fn entry<'p>(
        &self,
        name: &[u8],
        folder: &OwnedFd,
        place: Place<'_>,
        previous: Option<&'p Node>,
    ) -> Result<Seen<'p>> {
        let path = || place.full.join(OsStr::from_bytes(name));
        let unchanged = previous.filter(|node| {
            let stamp =
                || rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok().map(|stat| Stamp::of_stat(&stat));
            !node.is_folder() && node.is_settled && stamp() == Some(node.stamp) && self.is_still_kept(node, path)
        });
        // Nearly every file ends here, before its path is even built.
        if let Some(node) = unchanged.filter(|_| place.keeps_verdicts) {
            return Ok(Seen::Same(node));
        }

        let full = path();
        let Some(metadata) = full.symlink_metadata().ok().filter(|_| !self.occasion.site.is_store(&full)) else {
            return Ok(Seen::Gone);
        };
        let previous = previous.filter(|previous| previous.is_folder() == metadata.is_dir());
        let judged = previous.filter(|_| place.keeps_verdicts);
        let matches_rule = || place.is_ignored || place.rules.ignore(&full, metadata.is_dir());
        let is_ignored = judged.map_or_else(
            || (matches_rule() && !self.index.tracks(&full)) || (metadata.is_dir() && is_linked_worktree(&full)),
            Node::is_ignored,
        );
        let node = match (metadata.is_dir(), is_ignored, unchanged) {
            (false, _, Some(node)) if node.is_ignored() == is_ignored => return Ok(Seen::Same(node)),
            (true, true, _) => Node::new(name.into(), Entry::skipped(Skip::IgnoredFolder), &metadata),
            (true, false, _) => {
                let is_ignored = judged.map_or_else(matches_rule, |node| node.matches_rule);
                self.folder(
                    name,
                    &metadata,
                    Place { full: &full, is_ignored, depth: place.depth + 1, ..place },
                    previous,
                )?
            }
            (false, true, _) => Node::new(name.into(), skipped_file(Skip::IgnoredFile, &metadata), &metadata),
            (false, false, _) => self.file(name.into(), &full, &metadata)?,
        };
        Ok(Seen::New(Box::new(Node { is_settled: self.is_settled(&metadata), ..node })))
    }

    /// Whether the content that an earlier walk found can still be had.
    fn is_still_kept(&self, node: &Node, path: impl Fn() -> std::path::PathBuf) -> bool {
        if !node.entry.has_content() || self.occasion.phase == Phase::After {
            true
        } else if node.is_in_git {
            !self.has_new_index || self.index.holds(&path(), node.entry.id)
        } else {
            self.occasion.objects.has(node.entry.id)
        }
    }

    fn is_settled(&self, metadata: &Metadata) -> bool {
        // Another file system may count time in steps of two seconds.
        let slack = if metadata.dev() == self.occasion.started.dev() { 0 } else { 3 };
        let (seconds, nanoseconds) = Stamp::of(metadata).changed_at();
        (seconds + slack, nanoseconds) < Stamp::of(self.occasion.started).changed_at()
    }

    fn file(&self, name: Box<[u8]>, full: &Path, metadata: &Metadata) -> Result<Node> {
        let is_large_scan =
            self.count(0, OPENING_COST + Some(metadata.len()).filter(|len| *len <= MAX_FILE_BYTES).unwrap_or(0))?;
        let (entry, content) = read_entry(full, metadata);
        let may_borrow = is_large_scan && self.occasion.phase == Phase::Before;
        let is_in_git = may_borrow && content.is_some() && self.index.holds(full, entry.id);
        self.has_borrowed.fetch_or(is_in_git, Relaxed);
        if let Some(content) = content.filter(|_| !is_in_git) {
            self.occasion.objects.put_content(entry.id, &content)?;
        }
        Ok(Node { is_in_git, ..Node::new(name, entry, metadata) })
    }

    /// Adds to the totals, and tells whether the cost is large by now. It is an error if the walk must stop.
    fn count(&self, entries: u64, cost: u64) -> Result<bool> {
        let entries = self.entries.fetch_add(entries, Relaxed) + entries;
        let cost = self.cost.fetch_add(cost, Relaxed) + cost;
        let fault = if self.occasion.cancel.is_cancelled() {
            SnapshotFault::Interrupted
        } else if entries > MAX_ENTRIES || cost.saturating_sub(entries * OPENING_COST) > MAX_READ_BYTES {
            SnapshotFault::BeyondLimit("the folder has more than 200,000 files or 2 GiB that are not ignored")
        } else {
            return Ok(cost > LARGE_COST);
        };
        Err(fault.into())
    }

    /// Maps a folder's entries, on threads from the moment that the walk turns out to be large.
    fn map<T: Send, U: Send>(&self, items: Vec<T>, map: impl Fn(T) -> Result<U> + Sync) -> Result<Vec<U>> {
        let mut mapped = Vec::with_capacity(items.len());
        let mut items = items.into_iter();
        while items.len() > 0 {
            let is_large = self.entries.load(Relaxed) > LARGE_ENTRIES || self.cost.load(Relaxed) > LARGE_COST;
            if let Some(pool) =
                is_large.then(|| self.pool.get_or_init(|| crate::system::blocking::pool().ok()).as_ref()).flatten()
            {
                let rest: Vec<_> = items.collect();
                mapped.extend(pool.install(|| rest.into_par_iter().map(&map).collect::<Result<Vec<_>>>())?);
                break;
            }
            mapped.extend(items.next().map(&map).transpose()?);
        }
        Ok(mapped)
    }
}

impl Seen<'_> {
    fn into_node(self) -> Option<Node> {
        match self {
            Self::Same(node) => Some(node.clone()),
            Self::New(node) => Some(*node),
            Self::Gone => None,
        }
    }
}

/// The names in a folder, in order.
fn names_in(folder: &Path) -> Option<Vec<Vec<u8>>> {
    let names = folder.read_dir().ok()?.flatten().map(|entry| entry.file_name().into_encoded_bytes());
    let mut names: Vec<_> = names.filter(|name| !is_reserved(name)).take(MAX_ENTRIES as usize + 1).collect();
    names.sort_unstable();
    Some(names)
}
