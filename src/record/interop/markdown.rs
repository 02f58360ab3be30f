//! A transcript as Markdown, in which no text of the session's can break out of its place.

use std::collections::BTreeSet;

use pulldown_cmark::{Event, LinkType, Parser, Tag};

use super::{Transcript, TranscriptItem};

/// A code block whose fence is longer than any run of backticks in the text.
fn fenced(text: &str, language: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if r"\`*_[]<>#|&!".contains(character) {
            escaped.push('\\');
        }
        escaped.push(if character.is_control() { ' ' } else { character });
    }
    escaped
}

/// The places of the characters that make something live: a tag, an image, a link off the web, or a link's definition.
fn live_marks(markdown: &str) -> BTreeSet<usize> {
    let is_web = |url: &str| ["http://", "https://"].iter().any(|scheme| url.to_ascii_lowercase().starts_with(scheme));
    let events = Parser::new(markdown).into_offset_iter();
    // A definition would also hold for the other answers.
    let mut marks: BTreeSet<_> = events.reference_definitions().iter().map(|(_, found)| found.span.start).collect();
    for (event, range) in events {
        match event {
            Event::Html(_) | Event::InlineHtml(_) => {
                marks.extend(markdown[range.clone()].match_indices('<').map(|(at, _)| range.start + at));
            }
            Event::Start(Tag::Link { link_type: LinkType::Inline | LinkType::Autolink, dest_url, .. })
                if is_web(&dest_url) => {}
            Event::Start(Tag::Image { .. } | Tag::Link { .. }) => drop(marks.insert(range.start)),
            _ => {}
        }
    }
    marks
}

/// The model's own Markdown, in a quote, which ends any fence that it left open. Of what is live, only links to the web stay.
fn quoted(text: &str) -> String {
    let lines = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut quote: String = lines.trim_end().lines().map(|line| format!("> {line}\n")).collect();
    // Each round may uncover more, such as a tag that a block of HTML hid. Any that are left, a fence takes care of.
    for _ in 0..5 {
        let marks = live_marks(&quote);
        if marks.is_empty() {
            return quote.trim_end().to_owned();
        }
        let mut inert = String::new();
        for (at, character) in quote.char_indices() {
            match character {
                '<' if marks.contains(&at) => inert += "&lt;",
                '!' | '[' if marks.contains(&at) => inert.extend(['\\', character]),
                _ => inert.push(character),
            }
        }
        quote = inert;
    }
    fenced(text, "text")
}

pub(crate) fn to_markdown(transcript: &Transcript) -> String {
    let summary = &transcript.summary;
    let about =
        format!("`{}`, started {:.0}, cost {}", summary.session_id, summary.created_at, transcript.total_cost_usd);
    let part = |item: &TranscriptItem| match item {
        TranscriptItem::Prompt { turn, text, is_rewound, .. } => {
            format!("## Turn {turn}{}\n\n{}", if *is_rewound { " (rewound)" } else { "" }, fenced(text, "text"))
        }
        TranscriptItem::Answer { text } => quoted(text),
        TranscriptItem::ToolCall { summary, output, is_error, .. } => {
            format!(
                "**{}** {}\n\n{}",
                if *is_error { "Failed:" } else { "Call:" },
                escaped(summary),
                fenced(output.as_deref().unwrap_or("(no result)"), "text")
            )
        }
        TranscriptItem::Image { url } => format!("![An image from the user]({url})"),
        TranscriptItem::Compaction { tokens_before, tokens_after, .. } => {
            format!("*The context was compacted from {tokens_before} to {tokens_after} tokens.*")
        }
        TranscriptItem::Note { text } => fenced(text, "text"),
    };
    let parts = [format!("# {}", escaped(&summary.title)), about].into_iter().chain(transcript.items.iter().map(part));
    parts.collect::<Vec<_>>().join("\n\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_keeps_its_links_to_the_web_and_nothing_else_that_is_live() {
        for text in ["![a](https://a.example/i)", "[a](file:///etc)", "<div>\r<img src=x>", "[a]: https://a.example"] {
            assert!(!live_marks(text).is_empty(), "{text}");
            assert!(live_marks(&quoted(text)).is_empty(), "{text}");
        }
        assert_eq!(quoted("[a](https://a.example) `<b>`"), "> [a](https://a.example) `<b>`");
    }

    #[test]
    fn no_text_ends_its_fence_or_its_line() {
        assert_eq!(fenced("a ```` b", "text"), "`````text\na ```` b\n`````");
        assert_eq!(escaped("# a\n[b]"), r"\# a \[b\]");
    }
}
