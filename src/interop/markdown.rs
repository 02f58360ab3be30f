//! A transcript as Markdown, in which no text of the session's can break out of its place.

use pulldown_cmark::{Event, Parser};

use super::{Transcript, TranscriptItem};

/// A code block whose fence is longer than any run of backticks in the text.
fn fenced(text: &str, language: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

fn escaped(text: &str) -> String {
    let escape = |c: char| {
        ["\\", ""][usize::from(!r"\`*_[]<>#|&!".contains(c))].chars().chain([if c.is_control() { ' ' } else { c }])
    };
    text.chars().flat_map(escape).collect()
}

/// The model's own Markdown, in a quote, which ends any fence that it left open. Its HTML becomes text.
fn quoted(text: &str) -> String {
    let mut inert = text.replace("\r\n", "\n").replace('\r', "\n");
    // Each round may uncover tags that a block of HTML hid. Any that are left, a fence takes care of.
    for _ in 0..4 {
        let quote: String = inert.trim_end().lines().map(|line| format!("> {line}\n")).collect();
        if !Parser::new(&quote).any(|event| matches!(event, Event::Html(_) | Event::InlineHtml(_))) {
            return quote.trim_end().to_owned();
        }
        let tags = Parser::new(&inert)
            .into_offset_iter()
            .filter(|(event, _)| matches!(event, Event::Html(_) | Event::InlineHtml(_)));
        for range in tags.map(|(_, range)| range).collect::<Vec<_>>().into_iter().rev() {
            inert.replace_range(range.clone(), &inert[range].replace('<', "&lt;"));
        }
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
