//! The results of a search, by session.

use console::style;
use qport::history::{RankedHit, SearchHit};

use crate::cli::terminal::inert_line;

const LISTED_FILES: usize = 3;

pub(in crate::cli) fn ranked_lines(found: &RankedHit) -> String {
    let mut text = hit_lines(std::slice::from_ref(&found.hit));
    if let Some(files) = found.changed_files.as_ref().filter(|files| !files.is_empty()) {
        let (listed, others) = files.split_at(files.len().min(LISTED_FILES));
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        text += &format!("  {} {}{more}\n", style("changed since:").dim(), inert_line(&listed.join(", ")));
    }
    text
}

pub(in crate::cli) fn hit_lines(hits: &[SearchHit]) -> String {
    let mut text = String::new();
    for session in hits.chunk_by(|a, b| a.session_id == b.session_id) {
        text += &format!("{}  {}\n", style(&session[0].session_id).cyan(), style(inert_line(&session[0].title)).bold());
        for hit in session {
            let [before, found, after] =
                [0..hit.highlight.start, hit.highlight.clone(), hit.highlight.end..hit.snippet.len()]
                    .map(|part| inert_line(&hit.snippet[part]));
            let place = if hit.turn == 0 { "start".to_owned() } else { format!("turn {}", hit.turn) };
            text +=
                &format!("  {} {before}{}{after}\n", style(format!("{place}:")).dim(), style(found).yellow().bold());
        }
    }
    text
}
