//! A transcript as one page that needs nothing else, loads nothing and runs nothing.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::Value;

use super::{Transcript, TranscriptItem};
use crate::system::text::one_line;

const CHART_HEIGHT: u64 = 100;

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// The model's Markdown. Its HTML becomes text, its images links, and only web links stay links.
fn from_markdown(text: &str) -> String {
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
            other => Some(other),
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

fn patch(text: &str) -> String {
    let line = |line: &str| {
        let class = match line.as_bytes() {
            [b'd', b'i', b'f', b'f', ..] => "file",
            [b'@' | b'i' | b'n' | b'd', ..] | [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => "hunk",
            [b'+', ..] => "added",
            [b'-', ..] => "removed",
            _ => "kept",
        };
        format!("<span class=\"{class}\">{}</span>", escaped(line))
    };
    format!("<pre class=\"patch\">{}</pre>", text.lines().map(line).collect::<String>())
}

fn call(summary: &str, input: &Value, output: Option<&str>, is_error: bool) -> String {
    let text = |key: &str| input[key].as_str();
    let shown = match (text("old_string"), text("new_string"), text("command").or(text("content"))) {
        (Some(old), Some(new), _) => {
            patch(&similar::TextDiff::from_lines(old, new).unified_diff().missing_newline_hint(false).to_string())
        }
        (_, _, Some(body)) => format!("<pre>{}</pre>", escaped(body)),
        // It stands above, as text.
        _ if ["AskUserQuestion(", "ExitPlanMode("].iter().any(|start| summary.starts_with(start)) => String::new(),
        _ => format!("<pre>{}</pre>", escaped(&format!("{input:#}"))),
    };
    let class = if is_error { "call failed" } else { "call" };
    let output = escaped(output.unwrap_or("(no result)"));
    format!("<details class=\"{class}\"><summary>{}</summary>{shown}<pre>{output}</pre></details>", escaped(summary))
}

fn chart(sizes: &[u64]) -> String {
    let Some(&peak) = sizes.iter().max().filter(|_| sizes.len() > 1) else { return String::new() };
    let bar = |(index, size): (usize, &u64)| {
        let height = size.saturating_mul(CHART_HEIGHT).div_ceil(peak);
        format!(
            "<rect x=\"{index}.1\" y=\"{}\" width=\".8\" height=\"{height}\"><title>Request {}: {size} tokens</title></rect>",
            CHART_HEIGHT - height,
            index + 1
        )
    };
    let (bars, count): (String, _) = (sizes.iter().enumerate().map(bar).collect(), sizes.len());
    format!(
        "<figure><svg viewBox=\"0 0 {} {CHART_HEIGHT}\" preserveAspectRatio=\"none\" role=\"img\" aria-label=\"Context size\">{bars}</svg>\
         <figcaption>Context size in each of {count} requests; the largest had {peak} tokens</figcaption></figure>",
        count.max(30)
    )
}

/// `patches` has the number, the files and the changes of each turn that made any.
pub(crate) fn to_html(transcript: &Transcript, patches: &[(usize, Vec<String>, String)]) -> String {
    let changes_of = |turn: usize| -> String {
        let details = |(_, files, text): &(usize, Vec<String>, String)| {
            format!(
                "<details class=\"changes\"><summary>Changed {}</summary>{}</details>",
                escaped(&one_line(&files.join(", "), 200)),
                patch(text)
            )
        };
        patches.iter().filter(|(number, ..)| *number == turn).map(details).collect()
    };
    let mut body = String::from("<section>");
    let mut current = 0;
    for item in &transcript.items {
        body += &match item {
            TranscriptItem::Prompt { turn, text, at, is_rewound } => {
                let changes = changes_of(std::mem::replace(&mut current, *turn));
                let (class, mark) = if *is_rewound { ("rewound", " · rewound") } else { ("", "") };
                let time = at.map(|at| at.strftime(" · %Y-%m-%d %H:%M UTC").to_string()).unwrap_or_default();
                let heading = format!("<h2><a href=\"#turn-{turn}\">Turn {turn}</a>{time}{mark}</h2>");
                format!(
                    "{changes}</section><section id=\"turn-{turn}\" class=\"{class}\">{heading}<div class=\"prompt\">{}</div>",
                    escaped(text)
                )
            }
            TranscriptItem::Answer { text } => format!("<div class=\"answer\">{}</div>", from_markdown(text)),
            TranscriptItem::ToolCall { summary, input, output, is_error, .. } => {
                call(summary, input, output.as_deref(), *is_error)
            }
            TranscriptItem::Image { url } => format!("<img alt=\"An image from the user\" src=\"{}\">", escaped(url)),
            TranscriptItem::Compaction { tokens_before, tokens_after, summary } => {
                let summary = if summary.is_empty() {
                    "<p>Old tool output became stubs.</p>".to_owned()
                } else {
                    from_markdown(summary)
                };
                format!(
                    "<details class=\"compaction\"><summary>Compacted from {tokens_before} to {tokens_after} tokens</summary>{summary}</details>"
                )
            }
            TranscriptItem::Note { text } => format!("<pre class=\"note\">{}</pre>", escaped(text)),
        };
        body.push('\n');
    }
    let summary = &transcript.summary;
    let usage = transcript.usage;
    let facts = [
        ("Turns", current.to_string()),
        ("Tokens in", usage.prompt_tokens().to_string()),
        ("Tokens out", usage.output_tokens.to_string()),
        ("From the cache", format!("{:.0}%", usage.cache_hit_rate() * 100.0)),
        ("Cost", transcript.total_cost_usd.to_string()),
    ];
    format!(
        include_str!("templates/page.html"),
        title = escaped(&summary.title),
        style = include_str!("templates/page.css"),
        id = summary.session_id,
        started = summary.created_at.strftime("%Y-%m-%d"),
        facts = facts.map(|(name, value)| format!("<div><dt>{name}</dt><dd>{value}</dd></div>")).concat(),
        chart = chart(&transcript.context_sizes),
        body = body + &changes_of(current) + "</section>",
    )
}
