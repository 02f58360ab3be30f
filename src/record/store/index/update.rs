//! Adds to the index what has changed in the store.

use std::fmt::Write;
use std::ops::ControlFlow;

use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::database::{Entry, Index, Key, Known};
use super::passages::Source;
use super::terms::Tokeniser;
use crate::record::store::derived::{Fault, Ledger};
use crate::record::store::folders::Folders;
use crate::record::store::lines::Lines;
use crate::record::store::listing;
use crate::record::store::receipt::Stamps;
use crate::session::{Message, SessionId};
use crate::{Error, Result};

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
pub(super) fn update(index: &Index<'_>, folders: &Folders, on_progress: OnProgress<'_>) -> Result<Vec<Error>, Fault> {
    let mut errors = Vec::new();
    let mut goes_on = |done, total| on_progress(IndexProgress { done, total }).is_continue();
    Ledger(index.0)
        .update(folders, &mut goes_on, |batch| update_batch(index, folders, batch).map(|more| errors.extend(more)))?;
    Ok(errors)
}

fn update_batch(index: &Index<'_>, folders: &Folders, batch: &[(SessionId, Stamps)]) -> Result<Vec<Error>, Fault> {
    let ledger = Ledger(index.0);
    let mut known = Vec::new();
    for (id, stamps) in batch {
        // Another process may have been quicker.
        if ledger.stamps(id)? != Some(*stamps) {
            known.push((id, *stamps, index.by_id(id)?));
        }
    }
    let read_one = |tokeniser: &mut Tokeniser, (id, stamps, known): (&SessionId, Stamps, Option<Known>)| {
        let number = known.as_ref().map(|known| known.number);
        (id.clone(), number, stamps, read(folders, id, known.map(|known| known.entry), tokeniser))
    };
    let all: Vec<_> =
        listing::in_parallel(folders, || known.into_par_iter().map_init(Tokeniser::new, read_one).collect())?;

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
                ledger.put(&id, Some(stamps), None)?;
                let session = index.put(&id, &news.entry)?;
                let keyed = |new: NewPassage| Some((Key::new(session, new.number, new.source, new.length)?, new.terms));
                passages.extend(news.passages.into_iter().filter_map(keyed));
            }
            Err(Error::NoSuchSession { .. }) if stamps == Stamps::default() => ledger.remove(&id)?,
            // The file of that name is some other program's.
            Err(Error::NoSuchSession { .. }) => ledger.put(&id, Some(stamps), None)?,
            Err(error) => {
                ledger.put(&id, None, None)?;
                errors.push(error);
            }
        }
    }
    passages.sort_by_key(|(key, _)| *key);
    index.add(passages)?;
    index.recount()?;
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
