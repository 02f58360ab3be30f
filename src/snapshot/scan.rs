//! Looks at the whole work tree. Only the files whose stamps have changed since the last scan are read.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::xxh3_64;

use super::git_state::GitIndex;
use super::ignore_rules::Rules;
use super::object_id::ObjectId;
use super::objects::Objects;
use super::pack::{MAX_PART_BYTES, encode};
use super::record::{Entry, EntryKind, MAX_DEPTH, MAX_FILE_BYTES, Record, Skip};
use super::site::{Site, is_reserved, read_entry, skipped_file};
use crate::disk::{self, Stamp};
use crate::{Error, Result};

pub(super) const MAX_ENTRIES: u64 = 200_000;
const MAX_READ_BYTES: u64 = 2 << 30;
/// Opening a file costs about as much as reading this much of it.
const OPENING_COST: u64 = 16 * 1024;
/// From this cost on, a scan is worth threads, a cache, and a look at git's index.
const LARGE_COST: u64 = 4 << 20;
const LARGE_ENTRIES: u64 = 1000;

/// The work tree at one moment, with what lets the next scan pass over unchanged files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    root: Node,
    index: Option<Stamp>,
    /// What it has cost to get here from the cache on disk.
    #[serde(skip)]
    unsaved_cost: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Node {
    name: Box<[u8]>,
    entry: Entry,
    stamp: Stamp,
    /// False if it changed so shortly before the scan that it could change again and keep its stamp.
    is_settled: bool,
    /// Whether git's index has this content. Then it is copied from git only when a call changes it.
    is_in_git: bool,
    /// For a folder: the digest of the rules by which its entries were judged.
    rules: Option<u64>,
    /// For a folder: whether the rules ignore it, although git tracks a file in it.
    matches_rule: bool,
    /// In the order of their names.
    children: Vec<Node>,
}

/// Whether a scan precedes or follows a call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Before,
    /// A name stays ignored or not as it was before, whatever the call did to the rules.
    After,
}

/// What a scan works with. `started` is a file that was written just before, which gives the file system's time.
pub(super) struct Occasion<'a> {
    pub site: &'a Site,
    pub objects: &'a Objects,
    pub started: &'a Metadata,
    pub phase: Phase,
    pub cancel: &'a CancellationToken,
}

impl Scan {
    pub(super) fn take(occasion: &Occasion<'_>, previous: Option<&Self>) -> Result<Self> {
        let (site, index) = (occasion.site, GitIndex::of(&occasion.site.workspace));
        let (has_new_index, stamp) = (previous.is_none_or(|scan| scan.index != index.stamp), index.stamp);
        let (pool, entries, cost, has_borrowed) = Default::default();
        let walk = Walk { occasion, index, has_new_index, pool, entries, cost, has_borrowed };
        let rules = Rules::of_workspace(&site.workspace, stamp);
        let metadata = site.root().metadata().map_err(Error::io("read", site.root()))?;
        let place = Place { full: site.root(), rules: &rules, is_ignored: false, depth: 0 };
        let root = walk.folder(Box::default(), &metadata, &place, previous.map(|scan| &scan.root))?;
        if walk.has_borrowed.load(Relaxed) {
            walk.index.sync_objects()?;
        }
        let index_cost = if walk.index.was_read() { walk.entries.load(Relaxed) * OPENING_COST / 8 } else { 0 };
        Ok(Self {
            root,
            // Only a scan before a call checks that git still has what was borrowed.
            index: if occasion.phase == Phase::After { previous.and_then(|scan| scan.index) } else { stamp },
            unsaved_cost: previous.map_or(0, |scan| scan.unsaved_cost) + walk.cost.load(Relaxed) + index_cost,
        })
    }

    pub(super) fn root_id(&self) -> ObjectId {
        self.root.entry.id
    }

    pub(super) fn inode_of(&self, path: &Path) -> Option<u64> {
        path.iter().try_fold(&self.root, |node, name| node.child(name.as_bytes())).map(|node| node.stamp.inode())
    }

    /// The files that are too large or unreadable.
    pub(crate) fn unrecorded_files(&self) -> Vec<PathBuf> {
        let (mut found, mut folders) = (Vec::new(), vec![(PathBuf::new(), &self.root)]);
        while let Some((path, folder)) = folders.pop() {
            for node in &folder.children {
                let path = || path.join(OsStr::from_bytes(&node.name));
                match node.entry.kind {
                    EntryKind::Folder => folders.push((path(), node)),
                    EntryKind::Skipped(Skip::TooLarge | Skip::Unreadable) => found.push(path()),
                    _ => {}
                }
            }
        }
        found
    }

    pub(super) fn cache_folder(folder: &Path) -> PathBuf {
        folder.join("scans")
    }

    pub(super) fn read_cache(path: &Path) -> Option<Self> {
        let bytes = disk::read(path).ok().filter(|bytes| bytes.len() <= MAX_PART_BYTES)?;
        let (bytes, checksum) = bytes.split_last_chunk()?;
        (cache_checksum(path, bytes)? == *checksum).then(|| postcard::from_bytes(bytes).ok())?
    }

    pub(super) fn cached(site: &Site) -> Option<Self> {
        Self::read_cache(&Self::cache_folder(&site.folder).join(site.tree_key()))
    }

    /// Keeps the scan for the next process, if that spares it enough. Losing it only costs time, so it is not synced.
    pub(crate) fn save_if_worthwhile(&self, site: &Site) -> Result<()> {
        if self.unsaved_cost < LARGE_COST {
            return Ok(());
        }
        let folder = Self::cache_folder(&site.folder);
        disk::ensure_folder(&folder)?;
        let (path, mut bytes) = (folder.join(site.tree_key()), encode(self)?);
        bytes.extend(cache_checksum(&path, &bytes).unwrap_or_default());
        let draft = disk::unique_draft(&path);
        let written = disk::write(&mut disk::create(&draft)?, &bytes, &path);
        written
            .and_then(|()| disk::change("write", &path, || fs::rename(&draft, &path)))
            .or_else(|_| disk::remove(&draft))
    }
}

/// It depends on the inode of the cache's folder, so a cache that was copied or came with a checkout is not used.
fn cache_checksum(path: &Path, bytes: &[u8]) -> Option<[u8; 8]> {
    Some((xxh3_64(bytes) ^ Stamp::at(path.parent()?)?.inode()).to_le_bytes())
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
            children: Vec::new(),
        }
    }

    fn child(&self, name: &[u8]) -> Option<&Self> {
        self.children.binary_search_by(|child| (*child.name).cmp(name)).ok().map(|place| &self.children[place])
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

/// A scan in progress.
struct Walk<'a> {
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
struct Place<'a> {
    full: &'a Path,
    rules: &'a Rules<'a>,
    /// Whether the rules ignore it. It is then read only for the files in it that git tracks.
    is_ignored: bool,
    depth: usize,
}

impl Walk<'_> {
    fn folder(&self, name: Box<[u8]>, metadata: &Metadata, place: &Place<'_>, previous: Option<&Node>) -> Result<Node> {
        let listing = fs::read_dir(place.full).ok().filter(|_| place.depth < MAX_DEPTH);
        let Some(listing) = listing else { return Ok(Node::new(name, Entry::skipped(Skip::Unreadable), metadata)) };
        let named = listing.flatten().map(|entry| (entry.file_name().into_encoded_bytes().into_boxed_slice(), entry));
        let listing: Vec<_> = named.take(MAX_ENTRIES as usize + 1).collect();
        self.count(listing.len() as u64, 0)?;

        let has_rules = listing.iter().any(|(name, _)| **name == *b".gitignore");
        let own_rules = has_rules.then(|| place.rules.with_file_in(place.full));
        let place = Place { rules: own_rules.as_ref().unwrap_or(place.rules), ..*place };
        let has_same_rules = previous.is_some_and(|previous| previous.rules == Some(place.rules.digest));
        let keeps_verdicts = has_same_rules || self.occasion.phase == Phase::After;
        let children = self.map(listing, |(name, entry)| {
            let previous = previous.and_then(|previous| previous.child(&name));
            self.entry(name, &entry, &place, previous, keeps_verdicts)
        });
        let mut children: Vec<_> = children?.into_iter().flatten().collect();
        children.sort_unstable_by(|a, b| a.name.cmp(&b.name));

        let unchanged = previous.filter(|previous| {
            previous.entry.is_folder()
                && previous.children.iter().map(Node::listed).eq(children.iter().map(Node::listed))
                && self.occasion.objects.has(previous.entry.id)
        });
        let id = match unchanged {
            Some(previous) => previous.entry.id,
            None => {
                let entries = children.iter().map(|node| (OsString::from(OsStr::from_bytes(&node.name)), node.entry));
                self.occasion.objects.put_record(&Record::Folder(entries.collect()))?
            }
        };
        let entry = Entry { id, ..read_entry(place.full, metadata).0 };
        let is_judged = has_same_rules || !keeps_verdicts;
        Ok(Node { rules: is_judged.then_some(place.rules.digest), children, ..Node::new(name, entry, metadata) })
    }

    fn entry(
        &self,
        name: Box<[u8]>,
        entry: &DirEntry,
        place: &Place<'_>,
        previous: Option<&Node>,
        keeps_verdict: bool,
    ) -> Result<Option<Node>> {
        // It may have been removed since the folder was read.
        let Some(metadata) = entry.metadata().ok().filter(|_| !is_reserved(&name)) else { return Ok(None) };
        let (stamp, is_folder) = (Stamp::of(&metadata), metadata.is_dir());
        let previous = previous.filter(|previous| previous.is_folder() == is_folder);
        let verdict = previous.filter(|_| keeps_verdict).map(Node::is_ignored);
        let unchanged = previous.filter(|previous| !is_folder && previous.is_settled && previous.stamp == stamp);
        // Nearly every file ends here, before its path is even built.
        if let Some(node) = unchanged.filter(|node| verdict.is_some() && self.is_still_kept(node, entry)) {
            return Ok(Some(Node { name, children: Vec::new(), ..*node }));
        }

        let (full, site) = (entry.path(), self.occasion.site);
        if site.is_store(&full) {
            return Ok(None);
        }
        let matches_rule = || place.is_ignored || place.rules.ignore(&full, is_folder);
        let is_ignored = verdict.unwrap_or_else(|| matches_rule() && !self.index.tracks(&full));
        let node = match (is_folder, is_ignored) {
            (true, true) => Node::new(name, Entry::skipped(Skip::IgnoredFolder), &metadata),
            (true, false) => {
                let is_ignored = previous.filter(|_| keeps_verdict).map_or_else(matches_rule, |node| node.matches_rule);
                let inner = Place { full: &full, is_ignored, depth: place.depth + 1, ..*place };
                Node { matches_rule: is_ignored, ..self.folder(name, &metadata, &inner, previous)? }
            }
            (false, true) => Node::new(name, skipped_file(Skip::IgnoredFile, &metadata), &metadata),
            (false, false) => match unchanged.filter(|node| !node.is_ignored() && self.is_still_kept(node, entry)) {
                Some(node) => Node { name, children: Vec::new(), ..*node },
                None => self.file(name, &full, &metadata)?,
            },
        };
        Ok(Some(Node { is_settled: self.is_settled(&metadata), ..node }))
    }

    /// Whether the content that an earlier scan found can still be had.
    fn is_still_kept(&self, node: &Node, entry: &DirEntry) -> bool {
        if !node.entry.has_content() || self.occasion.phase == Phase::After {
            true
        } else if node.is_in_git {
            !self.has_new_index || self.index.holds(&entry.path(), node.entry.id)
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

    /// Adds to the totals, and tells whether the cost is large by now. It is an error if the scan must stop.
    fn count(&self, entries: u64, cost: u64) -> Result<bool> {
        let (entries, cost) =
            (self.entries.fetch_add(entries, Relaxed) + entries, self.cost.fetch_add(cost, Relaxed) + cost);
        let fault = if self.occasion.cancel.is_cancelled() {
            "the turn was interrupted"
        } else if entries > MAX_ENTRIES || cost.saturating_sub(entries * OPENING_COST) > MAX_READ_BYTES {
            "the folder has more than 200,000 files or 2 GiB that are not ignored"
        } else {
            return Ok(cost > LARGE_COST);
        };
        Err(Error::Checkpoint(fault.to_owned()))
    }

    /// Maps a folder's entries, on threads from the moment that the scan turns out to be large.
    fn map<T: Send, U: Send>(&self, items: Vec<T>, map: impl Fn(T) -> Result<U> + Sync) -> Result<Vec<U>> {
        let (mut items, mut mapped) = (items.into_iter(), Vec::new());
        while items.len() > 0 {
            let is_large = self.entries.load(Relaxed) > LARGE_ENTRIES || self.cost.load(Relaxed) > LARGE_COST;
            if let Some(pool) =
                is_large.then(|| self.pool.get_or_init(|| crate::blocking::pool().ok()).as_ref()).flatten()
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
