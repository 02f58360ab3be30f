//! What is known of models without asking: aliases, capabilities and list prices.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::effort::Effort;
use super::names::{bedrock_area, plain_id};
use crate::session::{Cost, Limits, Provider, Usage};
use crate::system::process::Environment;

pub(crate) const DEFAULT: &str = "default";
/// Assumed until a server says otherwise.
pub(crate) const ASSUMED_LIMITS: Limits = Limits { window: 200_000, max_output: 16_000 };
/// After a model's name, this asks for a window of a million tokens.
const LONG_SUFFIX: &str = "[1m]";
const LONG_WINDOW: u64 = 1_000_000;

/// Each alias with its family, which names the variable that can replace its ID.
const ALIASES: [(&str, &str, &str); 6] = [
    (DEFAULT, "OPUS", "claude-opus-5-6"),
    ("opus", "OPUS", "claude-opus-5-6"),
    ("opusplan", "OPUS", "claude-opus-5-6"),
    ("sonnet", "SONNET", "claude-sonnet-5-6"),
    ("haiku", "HAIKU", "claude-haiku-5-5"),
    ("fable", "FABLE", "claude-fable-5-2"),
];

/// Each family from its newest model down. A default that an account may not use gives way to the next.
const LINES: [&[&str]; 2] = [
    &["claude-opus-5-6", "claude-opus-5-5", "claude-opus-5", "claude-opus-4-8", "claude-opus-4-7", "claude-opus-4-6"],
    &["claude-sonnet-5-6", "claude-sonnet-5-5", "claude-sonnet-5", "claude-sonnet-4-6", "claude-sonnet-4-5"],
];

/// Writing to the cache costs this much of the input price.
const FIVE_MINUTE_WRITE_FACTOR: f64 = 1.25;
const ONE_HOUR_WRITE_FACTOR: f64 = 2.0;
const USD_FOR_A_SEARCH: f64 = 0.01;

static BUILT_IN: LazyLock<ModelTable> =
    LazyLock::new(|| toml::from_str(include_str!("models.toml")).expect("the file is part of the program"));

/// By ID.
pub(crate) type ModelTable = BTreeMap<String, ModelFacts>;

/// What is known of one model. Either part can be known without the other.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelFacts {
    capabilities: Option<Capabilities>,
    prices: Option<Prices>,
    long_prompt_prices: Option<Prices>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Capabilities {
    window: NonZeroU64,
    max_output: NonZeroU64,
    #[serde(default)]
    thinks_adaptively: bool,
    /// It thinks only if it is given a number of tokens for that.
    #[serde(default)]
    thinks_on_budget: bool,
    /// `None` if it takes them all.
    efforts: Option<Vec<Effort>>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Prices {
    /// They hold for a prompt of more tokens than this.
    #[serde(default)]
    above: u64,
    input: Price,
    output: Price,
    cache_read: Price,
}

/// Dollars for a million tokens.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "f64")]
struct Price(f64);

impl TryFrom<f64> for Price {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        if dollars >= 0.0 { Ok(Self(dollars)) } else { Err("a price cannot be negative") }
    }
}

/// A request's field `thinking`.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Thinking {
    Adaptive { display: &'static str },
    Enabled { budget_tokens: u64 },
}

/// The built-in table, with what the user's settings and variables add.
#[derive(Debug, Clone, Default)]
pub(crate) struct Models {
    own: Arc<ModelTable>,
    env: Environment,
}

impl Models {
    pub(crate) fn new(own: &ModelTable, env: &Environment) -> Self {
        Self { own: Arc::new(own.clone()), env: env.clone() }
    }

    /// The ID for an alias. Anything else is taken to be an ID. It keeps `[1m]` unless the model has that window anyway.
    pub(crate) fn resolve(&self, name: &str) -> String {
        let (name, is_long) = split_suffix(name);
        let named = self.alias(name).map(|(family, id)| self.pinned(family).unwrap_or(id));
        let (id, is_named_long) = split_suffix(named.unwrap_or(name));
        let needs_suffix =
            (is_long || is_named_long) && self.limits(id).is_none_or(|limits| limits.window < LONG_WINDOW);
        if needs_suffix { format!("{id}{LONG_SUFFIX}") } else { id.to_owned() }
    }

    /// An alias's family and ID. The clouds get new models later, so some aliases stand for older ones there.
    fn alias(&self, name: &str) -> Option<(&'static str, &'static str)> {
        let cloud = Provider::cloud_in(&self.env);
        let name = if cloud == Some(Provider::Foundry) && name.eq_ignore_ascii_case(DEFAULT) { "sonnet" } else { name };
        let (_, family, id) = *ALIASES.iter().find(|(alias, ..)| alias.eq_ignore_ascii_case(name))?;
        let region = self.env.get("AWS_REGION").or_else(|| self.env.get("AWS_DEFAULT_REGION")).unwrap_or_default();
        let is_in_europe = cloud == Some(Provider::Bedrock) && bedrock_area(region, &self.env) == "eu";
        let id = match family {
            "HAIKU" if cloud.is_some() => "claude-haiku-4-5",
            "OPUS" if is_in_europe => "claude-opus-5-5",
            "SONNET" if is_in_europe => "claude-sonnet-4-5",
            _ => id,
        };
        Some((family, id))
    }

    /// The ID that a variable gives to a family.
    fn pinned(&self, family: &str) -> Option<&str> {
        self.env.get(&format!("ANTHROPIC_DEFAULT_{family}_MODEL"))
    }

    /// The models to try in turn if `id` is refused. There are none unless the default, which no variable names, could have led to it.
    pub(crate) fn successors_of_default(&self, id: &str) -> &'static [&'static str] {
        let default = self.alias(DEFAULT).filter(|(family, _)| self.pinned(family).is_none());
        let line = LINES.into_iter().find(|line| default.is_some_and(|(_, default)| line.contains(&default)));
        line.and_then(|line| line.get(line.iter().position(|own| *own == id)? + 1..)).unwrap_or_default()
    }

    /// The model of a session that comes from another provider, unless only that one knows the name.
    pub(crate) fn carried_over(&self, model: &str) -> Option<String> {
        let (id, is_long) = split_suffix(model);
        BUILT_IN
            .contains_key(plain_id(id))
            .then(|| format!("{}{}", plain_id(id), if is_long { LONG_SUFFIX } else { "" }))
    }

    /// What is known of a model, the user's entries first.
    fn facts(&self, model: &str) -> impl Iterator<Item = &ModelFacts> {
        let (id, _) = split_suffix(model);
        // An ARN does not tell which model is behind it, but the variable that holds it does.
        let holds_arn =
            |family| id.starts_with("arn:") && self.pinned(family).is_some_and(|arn| split_suffix(arn).0 == id);
        let of_alias =
            ALIASES.iter().rfind(|(_, family, _)| holds_arn(family)).and_then(|(alias, ..)| self.alias(alias));
        let built_in = BUILT_IN.get(plain_id(id)).or_else(|| BUILT_IN.get(of_alias?.1));
        [self.own.get(id), self.own.get(plain_id(id)), built_in].into_iter().flatten()
    }

    fn capabilities(&self, model: &str) -> Option<&Capabilities> {
        self.facts(model).find_map(|facts| facts.capabilities.as_ref())
    }

    pub(crate) fn limits(&self, model: &str) -> Option<Limits> {
        let known = self.capabilities(model);
        let known = known.map(|known| Limits { window: known.window.get(), max_output: known.max_output.get() });
        let (_, is_long) = split_suffix(model);
        if is_long { Some(Limits { window: LONG_WINDOW, ..known.unwrap_or(ASSUMED_LIMITS) }) } else { known }
    }

    /// How to ask the model to think in a reply of at most `max_tokens`.
    pub(crate) fn thinking(&self, model: &str, max_tokens: u64) -> Option<Thinking> {
        const MIN_BUDGET: u64 = 1024;
        let known = self.capabilities(model)?;
        // The other half is left for the answer.
        let budget_tokens = max_tokens / 2;
        let on_budget =
            (known.thinks_on_budget && budget_tokens >= MIN_BUDGET).then_some(Thinking::Enabled { budget_tokens });
        known.thinks_adaptively.then_some(Thinking::Adaptive { display: "summarized" }).or(on_budget)
    }

    /// The highest effort up to `wanted` that the model takes.
    pub(crate) fn effort(&self, model: &str, wanted: Effort) -> Option<Effort> {
        match self.capabilities(model).and_then(|known| known.efforts.as_ref()) {
            Some(taken) => taken.iter().copied().filter(|effort| *effort <= wanted).max(),
            None => Some(wanted),
        }
    }

    /// Whether the model can load a tool's definition in the middle of a context. Every Claude in the table can.
    pub(crate) fn loads_tools(&self, model: &str) -> bool {
        let is_allowed = self.env.get("ENABLE_TOOL_SEARCH").is_none_or(|value| !["false", "0"].contains(&value));
        is_allowed && BUILT_IN.contains_key(plain_id(split_suffix(model).0))
    }

    pub(crate) fn is_priced(&self, model: &str) -> bool {
        self.facts(model).any(|facts| facts.prices.is_some())
    }

    /// The list price of one request.
    pub(crate) fn cost(&self, model: &str, usage: Usage) -> Cost {
        let prices = self.facts(model).find_map(|facts| {
            let long = facts.long_prompt_prices.filter(|long| usage.prompt_tokens() > long.above);
            long.or(facts.prices)
        });
        let Some(Prices { input: Price(input), output: Price(output), cache_read: Price(cache_read), .. }) = prices
        else {
            return if usage == Usage::default() { Cost::default() } else { Cost::UNKNOWN };
        };
        let one_hour_writes = usage.cache_creation_1h_input_tokens.min(usage.cache_creation_input_tokens);
        let millionths = usage.input_tokens as f64 * input
            + usage.output_tokens as f64 * output
            + (usage.cache_creation_input_tokens - one_hour_writes) as f64 * input * FIVE_MINUTE_WRITE_FACTOR
            + one_hour_writes as f64 * input * ONE_HOUR_WRITE_FACTOR
            + usage.cache_read_input_tokens as f64 * cache_read;
        Cost::from_usd(millionths / 1e6 + usage.web_search_requests as f64 * USD_FOR_A_SEARCH)
    }
}

/// The name that a server knows, and whether the long window is asked for.
pub(crate) fn split_suffix(model: &str) -> (&str, bool) {
    match model.split_at_checked(model.len().saturating_sub(LONG_SUFFIX.len())) {
        Some((id, suffix)) if suffix.eq_ignore_ascii_case(LONG_SUFFIX) => (id, true),
        _ => (model, false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_alias_and_every_listed_model_has_limits_and_a_price() {
        let models = Models::default();
        let aliases = ALIASES.iter().map(|(alias, ..)| *alias);
        for name in aliases.chain(LINES.concat()).chain(BUILT_IN.keys().map(String::as_str)) {
            let id = models.resolve(name);
            assert!(models.is_priced(&id) && models.limits(&id).is_some(), "{name}");
        }
    }

    #[test]
    fn a_long_prompt_has_its_own_prices() {
        let cost =
            |input_tokens| Models::default().cost("claude-haiku-5-5", Usage { input_tokens, ..Usage::default() });
        assert_eq!([cost(100_000).usd(), cost(200_000).usd()], [Some(0.01), Some(0.1)]);
    }
}
