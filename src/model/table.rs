//! What is known of models without asking: aliases, limits and list prices.

use crate::session::{Cost, Limits, Usage};

pub(crate) const DEFAULT: &str = "claude-opus-5-6";
/// Assumed until a server says otherwise.
pub(crate) const ASSUMED_LIMITS: Limits = Limits { window: 200_000, max_output: 16_000 };

const ALIASES: [(&str, &str); 5] = [
    ("default", DEFAULT),
    ("opus", DEFAULT),
    ("sonnet", "claude-sonnet-5-6"),
    ("haiku", "claude-haiku-5-5"),
    ("fable", "claude-fable-5-2"),
];

/// Writing to the five-minute cache costs this much of the input price.
const CACHE_WRITE_FACTOR: f64 = 1.25;

struct Known {
    id: &'static str,
    limits: Limits,
    thinks_adaptively: bool,
    /// Dollars per million tokens: input, output, and read from the cache.
    prices: (f64, f64, Option<f64>),
    /// Larger prompts cost more, by an unknown amount.
    priced_up_to: u64,
}

const fn model(id: &'static str, input: f64, output: f64, cache_read: Option<f64>) -> Known {
    let limits = Limits { window: 1_000_000, max_output: 128_000 };
    Known { id, limits, thinks_adaptively: true, prices: (input, output, cache_read), priced_up_to: u64::MAX }
}

const MODELS: [Known; 9] = [
    model("claude-opus-5-6", 4.0, 20.0, Some(0.20)),
    model("claude-opus-5-5", 4.0, 20.0, Some(0.20)),
    model("claude-opus-5", 5.0, 25.0, Some(0.50)),
    model("claude-sonnet-5-5", 2.0, 10.0, Some(0.10)),
    model("claude-sonnet-5", 2.0, 10.0, Some(0.20)),
    model("claude-fable-5-2", 8.0, 40.0, Some(0.20)),
    model("claude-fable-5-1", 10.0, 50.0, None),
    Known { priced_up_to: 100_000, ..model("claude-haiku-5-5", 0.10, 0.50, Some(0.01)) },
    Known {
        limits: Limits { window: 200_000, max_output: 64_000 },
        thinks_adaptively: false,
        ..model("claude-haiku-4-5", 1.0, 5.0, Some(0.10))
    },
];

/// The ID for an alias. Anything else is taken to be an ID.
pub(crate) fn resolve(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name)).map_or(name, |(_, id)| id)
}

fn find(id: &str) -> Option<&'static Known> {
    let undated =
        id.rsplit_once('-').filter(|(_, date)| date.len() == 8 && date.starts_with("20")).map_or(id, |(name, _)| name);
    MODELS.iter().find(|model| model.id == undated)
}

pub(crate) fn limits(id: &str) -> Option<Limits> {
    find(id).map(|model| model.limits)
}

pub(crate) fn is_priced(id: &str) -> bool {
    find(id).is_some()
}

pub(super) fn thinks_adaptively(id: &str) -> bool {
    find(id).is_some_and(|model| model.thinks_adaptively)
}

/// The list price of one request.
pub(crate) fn cost(id: &str, usage: Usage) -> Cost {
    let Some(model) = find(id).filter(|model| usage.prompt_tokens() <= model.priced_up_to) else {
        return if usage == Usage::default() { Cost::default() } else { Cost::UNKNOWN };
    };
    let (input, output, cache_read) = model.prices;
    let Some(cache_read) = cache_read.or((usage.cache_read_input_tokens == 0).then_some(0.0)) else {
        return Cost::UNKNOWN;
    };
    let millionths = usage.input_tokens as f64 * input
        + usage.output_tokens as f64 * output
        + usage.cache_creation_input_tokens as f64 * input * CACHE_WRITE_FACTOR
        + usage.cache_read_input_tokens as f64 * cache_read;
    Cost::from_usd(millionths / 1e6)
}
