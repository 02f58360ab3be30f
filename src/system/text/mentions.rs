//! What stands outside the code in a Markdown text: `@file`, and comments.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

/// A pasted log may have any number of `@`, and each costs a look at the disk.
const MAX_MENTIONS: usize = 200;
const MAX_SEARCHED_BYTES: usize = 1 << 20;

/// For each `@name` or `@"a name"`, the readings of the name: as it stands, then without the punctuation after it.
pub(crate) fn mentions(text: &str) -> Vec<Vec<String>> {
    let text = &text[..text.floor_char_boundary(MAX_SEARCHED_BYTES)];
    let starts_word =
        |at: &usize| text[..*at].chars().next_back().is_none_or(|c| c.is_whitespace() || "([*".contains(c));
    let starts: Vec<_> = text.match_indices('@').map(|(at, _)| at).filter(starts_word).collect();
    let code = if starts.is_empty() {
        Vec::new()
    } else {
        ranges(text, |event| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))))
    };
    let is_prose =
        |at: &usize| code.get(code.partition_point(|range| range.end <= *at)).is_none_or(|range| range.start > *at);
    starts.into_iter().filter(is_prose).take(MAX_MENTIONS).map(|at| readings(&text[at + 1..])).collect()
}

fn readings(rest: &str) -> Vec<String> {
    let line = rest.lines().next().unwrap_or_default();
    if let Some((quoted, _)) = line.strip_prefix('"').and_then(|rest| rest.split_once('"')) {
        return vec![quoted.to_owned()];
    }
    let ends_word = |(at, c): &(usize, char)| c.is_whitespace() && !line[..*at].ends_with('\\');
    let word = line[..line.char_indices().find(ends_word).map_or(line.len(), |(at, _)| at)].replace("\\ ", " ");
    let trimmed = word
        .split("](")
        .next()
        .unwrap_or_default()
        .trim_end_matches(['*', ']', '.', ',', ';', ':', '!', '?', ')', '"', '\''])
        .to_owned();
    let mut readings = vec![word, trimmed];
    readings.dedup();
    readings.retain(|name| name.contains(char::is_alphanumeric));
    readings
}

/// The text without the HTML comments that stand on lines of their own.
pub(crate) fn without_comments(text: &str) -> String {
    let blocks = if text.contains("<!--") {
        ranges(text, |event| matches!(event, Event::Start(Tag::HtmlBlock)))
    } else {
        Vec::new()
    };
    let mut kept = String::new();
    let mut copied = 0;
    for block in blocks.into_iter().filter(|block| text[block.clone()].trim_start().starts_with("<!--")) {
        if let Some(len) = text[block.clone()].find("-->") {
            kept += &text[copied..block.start];
            copied = block.start + len + "-->".len();
        }
    }
    kept + &text[copied..]
}

fn ranges(text: &str, is_wanted: impl Fn(&Event<'_>) -> bool) -> Vec<Range<usize>> {
    Parser::new(text).into_offset_iter().filter(|(event, _)| is_wanted(event)).map(|(_, range)| range).collect()
}
