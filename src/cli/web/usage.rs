//! What all projects have cost, by day and model.

use std::collections::BTreeMap;

use jiff::civil::Date;
use maud::{Markup, html};
use qport::History;
use qport::history::{UsageBy, UsageRow};
use qport::turn::{Cost, Usage};
use serde::Deserialize;

use super::layout;
use super::viewer::{Page, Viewer};

/// The chart has the days up to the last one with any usage.
const DAYS: usize = 30;
const CHART_HEIGHT: f64 = 100.0;
/// The style sheet has this many.
const COLOURS: usize = 6;

#[derive(Deserialize)]
pub(super) struct Query {}

struct Row<'a> {
    day: &'a str,
    model: &'a str,
    spent: &'a UsageRow,
}

pub(super) fn page(viewer: &Viewer, _: Query) -> Page {
    let mut errors = Vec::new();
    let histories =
        viewer.projects.iter().filter_map(|project| project.config.history().map_err(|error| errors.push(error)).ok());
    let report = History::usage_of_all(&histories.collect::<Vec<_>>(), UsageBy::DayAndModel)?;
    let rows: Vec<_> = (report.rows.iter())
        .filter_map(|spent| spent.key.split_once(' ').map(|(day, model)| Row { day, model, spent }))
        .collect();
    let mut by_model = BTreeMap::<_, (Usage, Cost)>::new();
    for Row { model, spent, .. } in &rows {
        let (usage, cost) = by_model.entry(*model).or_default();
        *usage += spent.usage;
        *cost += spent.cost_usd;
    }
    let colour_of =
        |model: &str| format!("colour-{}", by_model.keys().take_while(|other| **other != model).count() % COLOURS);
    let columns = html! { th { "Tokens in" } th { "Tokens out" } th { "Cost" } };
    let cells = |usage: &Usage, cost: &Cost| html! { td { (usage.prompt_tokens()) } td { (usage.output_tokens) } td { (cost) } };
    let body = html! {
        h1 { "Usage" }
        (layout::problems(&errors)) (layout::problems(&report.errors))
        @if rows.is_empty() { p { "No session has used a model yet." } } @else {
            (chart(&rows, colour_of))
            table.figures {
                tr { th { "Model" } (columns) }
                @for (model, (usage, cost)) in &by_model { tr { th { span.swatch.(colour_of(model)) {} (model) } (cells(usage, cost)) } }
            }
            table.figures {
                tr { th { "Day and model" } (columns) }
                @for row in rows.iter().rev() { tr { th { (row.day) " " span.faint { (row.model) } } (cells(&row.spent.usage, &row.spent.cost_usd)) } }
            }
        }
    };
    Ok(layout::page("Usage", &body))
}

/// A bar for each day, with a part for each model.
fn chart(rows: &[Row<'_>], colour_of: impl Fn(&str) -> String) -> Markup {
    let last = rows.iter().filter_map(|row| row.day.parse::<Date>().ok()).max();
    let mut days: Vec<_> =
        std::iter::successors(last, |day| day.yesterday().ok()).take(DAYS).map(|day| day.to_string()).collect();
    days.reverse();
    let on = |day: &str| rows.iter().filter(|row| row.day == day).collect::<Vec<_>>();
    let total_on = |day: &String| on(day).iter().map(|row| row.spent.cost_usd.usd().unwrap_or(0.0)).sum::<f64>();
    let peak = days.iter().map(total_on).fold(0.0, f64::max);
    let parts_of = |day: &str| {
        let mut top = CHART_HEIGHT;
        let mut parts = Vec::new();
        for row in on(day) {
            let height = row.spent.cost_usd.usd().unwrap_or(0.0) / peak * CHART_HEIGHT;
            top -= height;
            parts.push((row, top, height));
        }
        parts
    };
    html! {
        @if let Some((first, last)) = days.first().zip(days.last()).filter(|_| peak > 0.0) {
            figure.days {
                figcaption { "Cost on each day; the highest was " (format!("${peak:.2}")) }
                svg viewBox={ "0 0 " (DAYS) " " (CHART_HEIGHT) } preserveAspectRatio="none" role="img" aria-label="Cost by day and model" {
                    @for (place, day) in days.iter().enumerate() {
                        @for (row, top, height) in parts_of(day) {
                            rect.(colour_of(row.model)) x={ (place) ".1" } y=(top) width=".8" height=(height) {
                                title { (day) ", " (row.model) ": " (row.spent.cost_usd) }
                            }
                        }
                    }
                }
                p.axis { span { (first) } span { (last) } }
            }
        }
    }
}
