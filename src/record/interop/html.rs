//! A transcript as one page that needs nothing else, loads nothing and runs nothing; and the parts of that page.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, Event, Options, Parser, Tag, TagEnd};
use serde_json::Value;

use super::{Transcript, TranscriptItem, TranscriptTurn};
use crate::system::text::{one_line, unified_diff};

/// The style sheet for all these parts, in light and dark.
pub const STYLE: &str = include_str!("templates/page.css");
const CHART_HEIGHT: u64 = 100;
/// With more requests than this, each bar stands for the largest of several.
const MAX_BARS: usize = 300;

/// The model's Markdown. Its HTML becomes text, its images links, and only web links stay links.
fn from_markdown(text: &str) -> Markup {
    let mut is_link_open = false;
    let events =
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).filter_map(|event| match event {
            Event::Html(html) | Event::InlineHtml(html) => Some(Event::Text(html)),
            Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::Paragraph)),
            Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::Paragraph)),
            Event::Start(
                Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
            ) => {
                let is_web = !is_link_open && ["https://", "http://"].iter().any(|scheme| dest_url.starts_with(scheme));
                is_link_open |= is_web;
                is_web.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                std::mem::take(&mut is_link_open).then_some(Event::End(TagEnd::Link))
            }
            // An alignment would be an inline style, which a strict page forbids.
            Event::Start(Tag::Table(columns)) => Some(Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))),
            other => Some(other),
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    PreEscaped(html)
}

/// A [readable](crate::changes::Patch::readable) patch, in colours.
pub fn patch(text: &str) -> String {
    let mut is_in_hunk = false;
    let mut class_of = |line: &str| {
        let is_file = line.starts_with("diff");
        is_in_hunk = line.starts_with('@') || (is_in_hunk && !is_file);
        match line.as_bytes() {
            _ if is_file => "file",
            [b'+', ..] if is_in_hunk => "added",
            [b'-', ..] if is_in_hunk => "removed",
            [b' ' | b'\\', ..] | [] => "kept",
            _ => "hunk",
        }
    };
    html! { pre.patch { @for line in text.lines() { span class=(class_of(line)) { (line) } } } }.into()
}

fn input_of(summary: &str, input: &Value) -> Markup {
    let text = |key: &str| input[key].as_str();
    match (text("old_string"), text("new_string"), text("command").or(text("content"))) {
        (Some(old), Some(new), _) => PreEscaped(patch(&unified_diff(&format!("{old}\n"), &format!("{new}\n"), 3))),
        (_, _, Some(body)) => html! { pre { (body) } },
        // It stands above, as text.
        _ if ["AskUserQuestion(", "ExitPlanMode("].iter().any(|start| summary.starts_with(start)) => html! {},
        _ => html! { pre { (format!("{input:#}")) } },
    }
}

fn chart(sizes: &[u64]) -> Markup {
    let Some(&peak) = sizes.iter().max().filter(|_| sizes.len() > 1) else { return html! {} };
    let step = sizes.len().div_ceil(MAX_BARS);
    let bars: Vec<_> = sizes.chunks(step).filter_map(|some| some.iter().max()).collect();
    html! {
        figure {
            svg viewBox={ "0 0 " (bars.len().max(30)) " " (CHART_HEIGHT) } preserveAspectRatio="none" role="img" aria-label="Context size" {
                @for (index, size) in bars.iter().enumerate() {
                    @let height = size.saturating_mul(CHART_HEIGHT).div_ceil(peak);
                    rect x={ (index) ".1" } y=(CHART_HEIGHT - height) width=".8" height=(height) {
                        title { "Request " (index * step + 1) ": " (size) " tokens" }
                    }
                }
            }
            figcaption { "Context size in each of " (sizes.len()) " requests; the largest had " (peak) " tokens" }
        }
    }
}

/// A session's title and totals.
pub fn header(transcript: &Transcript) -> String {
    let Transcript { summary, usage, items, .. } = transcript;
    let facts = [
        ("Turns", items.iter().filter(|item| matches!(item, TranscriptItem::Prompt { .. })).count().to_string()),
        ("Tokens in", usage.prompt_tokens().to_string()),
        ("Tokens out", usage.output_tokens.to_string()),
        ("From the cache", format!("{:.0}%", usage.cache_hit_rate() * 100.0)),
        ("Cost", transcript.total_cost_usd.to_string()),
    ];
    let header = html! {
        header {
            h1 { (summary.title) }
            p { (summary.session_id) " · started " (summary.created_at.strftime("%Y-%m-%d")) }
            dl { @for (name, value) in facts { div { dt { (name) } dd { (value) } } } }
            (chart(&transcript.context_sizes))
        }
    };
    header.into()
}

/// One thing that happened. A turn's heading has the ID `turn-N`, and links to `link_to(N)`.
pub fn item(item: &TranscriptItem, link_to: impl Fn(usize) -> String) -> String {
    let markup = html! {
        @match item {
            TranscriptItem::Prompt { turn, text, at, is_rewound } => {
                h2.turn id={ "turn-" (turn) } {
                    a href=(link_to(*turn)) { "Turn " (turn) }
                    @if let Some(at) = at { (at.strftime(" · %Y-%m-%d %H:%M UTC")) }
                    @if *is_rewound { " · rewound" }
                }
                div.prompt { (text) }
            }
            TranscriptItem::Answer { text } => div.answer { (from_markdown(text)) },
            TranscriptItem::ToolCall { summary, input, output, is_error, .. } => details.call.failed[*is_error] {
                summary { (summary) }
                (input_of(summary, input))
                pre { (output.as_deref().unwrap_or("(no result)")) }
            },
            TranscriptItem::Image { url } => img alt="An image from the user" src=(url);,
            TranscriptItem::Compaction { tokens_before, tokens_after, summary } => details.compaction {
                summary { "Compacted from " (tokens_before) " to " (tokens_after) " tokens" }
                @if summary.is_empty() { p { "Old tool output became stubs." } } @else { (from_markdown(summary)) }
            },
            TranscriptItem::Note { text } => pre.note { (text) },
        }
    };
    markup.into()
}

/// `patches` has the number, the files and the changes of each turn that made any.
pub(crate) fn to_html(transcript: &Transcript, patches: &[(usize, Vec<String>, String)]) -> String {
    let section = |TranscriptTurn { number: turn, is_rewound, items }| {
        html! {
            section.rewound[is_rewound] {
                @for one in items { (PreEscaped(item(one, |turn| format!("#turn-{turn}")))) "\n" }
                @for (_, files, text) in patches.iter().filter(|(number, ..)| *number == turn) {
                    details.changes { summary { "Changed " (one_line(&files.join(", "), 200)) } (PreEscaped(patch(text))) }
                }
            }
        }
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (transcript.summary.title) }
                style { (PreEscaped(STYLE)) }
            }
            body { (PreEscaped(header(transcript))) main { @for turn in transcript.turns() { (section(turn)) } } }
        }
        "\n"
    };
    page.into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_changed_line_that_looks_like_a_header_keeps_its_colour() {
        let page = super::patch(
            "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n--- note\n+++i\ndiff --git a/g b/g\n--- a/g\n",
        );
        let classes: Vec<_> = page.split("<span class=\"").skip(1).filter_map(|span| span.split('"').next()).collect();
        assert_eq!(classes, ["file", "hunk", "hunk", "hunk", "removed", "added", "file", "hunk"]);
    }
}
