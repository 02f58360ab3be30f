//! Takes some pages out of a PDF, for the model to read.

use std::ops::RangeInclusive;

use crate::session::{Block, Content, Document};

const MAX_PAGES: u64 = 20;
/// Two of this size fit into one request.
const MAX_BYTES: usize = 8 << 20;
const MAX_STREAM_BYTES: usize = 64 << 20;

/// The `wanted` pages or else the first ones, as many as suit a window of this many tokens.
pub(super) fn excerpt(name: &str, bytes: &[u8], wanted: Option<&str>, window: u64) -> Result<Content, String> {
    let unreadable = |cause: &dyn std::fmt::Display| format!("Cannot read the PDF {name}: {cause}");
    let options = lopdf::LoadOptions::with_max_decompressed_size(MAX_STREAM_BYTES);
    let mut pdf = lopdf::Document::load_mem_with_options(bytes, options).map_err(|error| unreadable(&error))?;
    let total = u32::try_from(pdf.get_pages().len()).unwrap_or(u32::MAX);
    if pdf.is_encrypted() || total == 0 {
        return Err(unreadable(&"it is locked with a password, or has no pages"));
    }
    let range = wanted.filter(|text| !text.trim().is_empty()).map_or(Some(1..=total), |text| page_range(text, total));
    let range = range
        .ok_or_else(|| format!("{name} has {total} pages. Give pages as one number or a range, such as 1-{total}."))?;
    let most = (window / 4 / Document::TOKENS_PER_PAGE).clamp(1, MAX_PAGES) as u32;
    let first = *range.start();
    let last = (*range.end()).min(range.start().saturating_add(most - 1));

    let mut kept = bytes.to_vec();
    if (first, last) != (1, total) || pdf.was_encrypted() {
        pdf.delete_pages(&(1..first).chain(last + 1..=total).collect::<Vec<_>>());
        pdf.prune_objects();
        kept.clear();
        pdf.save_to(&mut kept).map_err(|error| unreadable(&error))?;
    }
    if kept.len() > MAX_BYTES {
        return Err(format!("Pages {first}-{last} of {name} are larger than 8 MiB. Ask for fewer."));
    }
    let document = Document::of_pdf(&kept, u64::from(last - first + 1));
    Ok(Content::Blocks(vec![
        Block::text(format!("{name}: pages {first}-{last} of {total}")),
        Block::Document(document),
    ]))
}

/// `3`, `3-5` or `3-`.
fn page_range(text: &str, total: u32) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.trim().is_empty() { total } else { last.trim().parse::<u32>().ok()?.min(total) };
    Some(first.trim().parse().ok().filter(|first| (1..=last).contains(first))?..=last)
}
