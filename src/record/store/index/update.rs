//! Adds to the index what has changed in the store.

use std::fmt::Write;
use std::ops::ControlFlow;

use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::database::{Entry, FolderStamps, Index, Key, Known};
use super::passages::Source;
use super::search::Fault;
use super::terms::Tokeniser;
use crate::record::store::folders::{Area, Folders};
use crate::record::store::lines::Lines;
use crate::record::store::receipt::Stamps;
use crate::record::store::{catch_up, listing};
use crate::session::{Message, SessionId};
use crate::system::disk::Stamp;
use crate::{Error, Result};

/// So much is read for one transaction. An update that is stopped keeps the earlier ones.
const BATCH_BYTES: u64 = 16 << 20;

/// How far the index has come with the sessions that are new or changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexProgress {
    /// How many are done.
    pub done: usize,
    /// How many there are.
    pub total: usize,
}

pub(super) type OnProgress<'a> = &'a mut dyn FnMut(IndexProgress) -> ControlFlow<()>;

/// Brings the index up to date, and returns why some sessions could not be read.
pub(super) fn update(index: &Index, folders: &Folders, on_progress: OnProgress<'_>) -> Result<Vec<Error>, Fault> {
    // Every writer makes a file among the locks, and so changes that folder. So does a file that someone puts among the others.
    let now: FolderStamps =
        [folders.area(Area::Locks), folders.master_folder(), folders.copy_folder()].map(|folder| Stamp::at(&folder));
    let is_trustworthy = now.iter().flatten().all(has_settled);
    let is_unchanged = index.folder_stamps()? == Some(now);
    let mut stale = if is_unchanged { stale_among_open(index, folders)? } else { stale_among_all(index, folders)? };
    stale.sort_by_key(|(_, stamps)| stamps.copy.or(stamps.master).map(Stamp::changed_at));

    let mut errors = Vec::new();
    let mut done = 0;
    while done < stale.len() {
        if on_progress(IndexProgress { done, total: stale.len() }).is_break() {
            return Err(Fault::Stopped);
        }
        let mut bytes = 0;
        let batch = stale[done..].iter().take_while(|(_, stamps)| {
            let has_room = bytes < BATCH_BYTES;
            bytes += stamps.master.or(stamps.copy).map_or(0, Stamp::size);
            has_room
        });
        let ids: Vec<_> = batch.map(|(id, _)| id).collect();
        errors.extend(update_batch(index, folders, &ids)?);
        done += ids.len();
    }
    if !is_unchanged || !stale.is_empty() {
        // If this cannot be noted, as in a store that is read-only, the next search only looks again.
        let noted = index.finish(is_trustworthy.then_some(now));
        noted.or_else(|error| if stale.is_empty() { Ok(()) } else { Err(error) })?;
    }
    Ok(errors)
}

/// Whether another change would get another stamp. A file system's clock may tick only every few milliseconds, or seconds.
fn has_settled(stamp: &Stamp) -> bool {
    let (seconds, nanoseconds) = stamp.changed_at();
    let tick = if nanoseconds == 0 { SignedDuration::from_secs(3) } else { SignedDuration::from_millis(50) };
    Timestamp::new(seconds, nanoseconds as i32).is_ok_and(|changed| Timestamp::now().duration_since(changed) > tick)
}

/// Those that have changed of the sessions that are running, have crashed or could not be read.
fn stale_among_open(index: &Index, folders: &Folders) -> Result<Vec<(SessionId, Stamps)>, Fault> {
    let mut ids = listing::ids_in(folders, Area::Locks)?;
    ids.extend(index.unreadable()?);
    let mut stale = Vec::new();
    for id in ids {
        let stamps = Stamps::of(folders, &id);
        if index.by_id(&id)?.map_or(Some(Stamps::default()), |known| known.stamps) != Some(stamps) {
            stale.push((id, stamps));
        }
    }
    Ok(stale)
}

fn stale_among_all(index: &Index, folders: &Folders) -> Result<Vec<(SessionId, Stamps)>, Fault> {
    let mut known = index.all_stamps()?;
    let all = listing::in_parallel(folders, || listing::stamps_of_all(folders))??;
    let mut stale: Vec<_> = all.into_iter().filter(|(id, stamps)| known.remove(id) != Some(Some(*stamps))).collect();
    // These are gone.
    stale.extend(known.into_keys().map(|id| (id, Stamps::default())));
    Ok(stale)
}

fn update_batch(index: &Index, folders: &Folders, ids: &[&SessionId]) -> Result<Vec<Error>, Fault> {
    let change = index.begin()?;
    let known = ids.iter().map(|id| Ok((*id, index.by_id(id)?))).collect::<rusqlite::Result<Vec<_>>>()?;
    let read_one = |tokeniser: &mut Tokeniser, (id, known): (&SessionId, Option<Known>)| {
        catch_up::session(folders, id);
        let stamps = Stamps::of(folders, id);
        let number = known.as_ref().map(|known| known.number);
        match known {
            // Another process has been quicker.
            Some(known) if known.stamps == Some(stamps) => None,
            known => Some((id.clone(), number, stamps, read(folders, id, known.map(|known| known.entry), tokeniser))),
        }
    };
    let all: Vec<_> =
        listing::in_parallel(folders, || known.into_par_iter().map_init(Tokeniser::new, read_one).flatten().collect())?;

    let mut errors = Vec::new();
    let mut passages = Vec::new();
    for (id, number, stamps, news) in all {
        match (number, &news) {
            (Some(number), Ok(News { is_whole: true, .. }) | Err(_)) => index.remove(number)?,
            (Some(number), Ok(News { has_new_title: true, .. })) => index.remove_title(number)?,
            _ => {}
        }
        match news {
            Ok(news) => {
                let session = index.put(&id, Some(stamps), &news.entry)?;
                let keyed = |new: NewPassage| Some((Key::new(session, new.number, new.source, new.length)?, new.terms));
                passages.extend(news.passages.into_iter().filter_map(keyed));
            }
            Err(Error::NoSuchSession { .. }) if stamps == Stamps::default() => {}
            // The file of that name is some other program's.
            Err(Error::NoSuchSession { .. }) => drop(index.put(&id, Some(stamps), &Entry::default())?),
            Err(error) => {
                index.put(&id, None, &Entry::default())?;
                errors.push(error);
            }
        }
    }
    passages.sort_by_key(|(key, _)| *key);
    index.add(passages)?;
    change.commit()?;
    Ok(errors)
}

/// What the index lacks of one session.
struct News {
    entry: Entry,
    passages: Vec<NewPassage>,
    /// Whether it takes the place of all that the index has.
    is_whole: bool,
    has_new_title: bool,
}

struct NewPassage {
    number: usize,
    source: Source,
    /// With a space after each.
    terms: String,
    length: usize,
}

impl NewPassage {
    fn of(number: usize, source: Source, text: &str, tokeniser: &mut Tokeniser) -> Self {
        let mut found = Vec::new();
        tokeniser.scan(text, |term, _| found.push(term));
        found.sort_unstable();
        found.dedup();
        let mut terms = String::new();
        for term in &found {
            // Writing to a string cannot fail.
            let _ = write!(terms, "{term} ");
        }
        Self { number, source, terms, length: found.len() }
    }
}

fn read(folders: &Folders, id: &SessionId, known: Option<Entry>, tokeniser: &mut Tokeniser) -> Result<News> {
    let lines = Lines::open(folders, id)?;
    let count = lines.head().metadata.message_count;
    let mut kept = None;
    if let Some(entry) = known.filter(|entry| entry.outline.message_count() <= count) {
        let mut digest = 0;
        lines.each(0..entry.outline.message_count(), |line| {
            digest = xxh3_64_with_seed(line, digest);
            Ok(())
        })?;
        kept = Some(entry).filter(|entry| entry.digest == digest);
    }
    let is_whole = kept.is_none();
    let mut entry = kept.unwrap_or_default();
    let mut passages = Vec::new();

    let title = &lines.head().title;
    let has_new_title = entry.title_digest != xxh3_64(title.as_bytes());
    if has_new_title {
        entry.title_digest = xxh3_64(title.as_bytes());
        passages.push(NewPassage::of(0, Source::Said, title, tokeniser));
    }
    let mut number = entry.outline.passage_count();
    lines.each(entry.outline.message_count()..count, |line| {
        entry.digest = xxh3_64_with_seed(line, entry.digest);
        for passage in entry.outline.add(&serde_json::from_slice::<Message>(line)?) {
            passages.extend(passage.map(|passage| NewPassage::of(number, passage.source, &passage.text, tokeniser)));
            number += 1;
        }
        Ok(())
    })?;
    Ok(News { entry, passages, is_whole, has_new_title })
}
