//! The `/context` report: what fills the window.

use std::collections::HashMap;

use serde_json::json;

use super::blocks::blocks_for_model;
use super::plan::WindowPlan;
use super::tokens::{TokenEstimate, estimate};
use crate::session::{Kind, Message, Session, describe, handle};
use crate::system::text::one_line;

const BAR_WIDTH: u64 = 30;
const LARGEST: usize = 5;
const PARTS: [&str; 7] = ["System prompt", "Tools", "Compacted", "Pins", "Prompts", "Replies", "Tool results"];

pub(crate) fn chart(session: &Session, plan: WindowPlan) -> String {
    let mut sizes = [0; PARTS.len()];
    if let Some(preamble) = session.preamble() {
        sizes[0] = estimate(&preamble.system);
        sizes[1] = estimate(&json!(preamble.tools).to_string());
    }
    let mut items = Vec::new();
    for (number, message) in session.live() {
        let size = TokenEstimate::default().with_blocks(&blocks_for_model(message)).tokens();
        sizes[part_of(message)] += size;
        items.extend((size > 0).then_some((size, number, message)));
    }
    items.sort_by_key(|(size, ..)| std::cmp::Reverse(*size));

    // The total is the API's own count where there is one; the estimates only share it out.
    let total = TokenEstimate::of_context(session).tokens();
    let estimated = sizes.iter().sum::<u64>().max(1);
    let scaled = |size: u64| size.saturating_mul(total) / estimated;
    let WindowPlan { window, prompt_tokens, .. } = plan;
    let mut lines =
        vec![format!("Context: about {total} of {window} tokens; compaction starts at {prompt_tokens}"), String::new()];
    for (part, size) in PARTS.iter().zip(sizes).filter(|(_, size)| *size > 0) {
        let bar = "█".repeat((size * BAR_WIDTH).div_ceil(estimated) as usize);
        lines.push(format!("{part:<14}{:>8}  {bar}", scaled(size)));
    }
    let calls: HashMap<_, _> =
        session.live().flat_map(|(_, message)| message.calls()).map(|call| (&call.id, call)).collect();
    lines.extend((!items.is_empty()).then(|| "\nLargest items:".to_owned()));
    for (size, number, message) in items.into_iter().take(LARGEST) {
        let call = message.calls().next().or_else(|| calls.get(&message.results().next()?.tool_use_id).copied());
        let label = call.map_or_else(|| message.text(), describe);
        lines.push(format!("{:<14}{:>8}  {}", handle(number), scaled(size), one_line(&label, 54)));
    }
    lines.join("\n").trim_end().to_owned()
}

fn part_of(message: &Message) -> usize {
    match message.kind {
        Kind::Compaction(_) => 2,
        Kind::Pin | Kind::Unpin | Kind::Clear { .. } => 3,
        Kind::Reply(_) => 5,
        Kind::ToolResult { .. } => 6,
        _ => 4,
    }
}
