//! Token counts and what they cost.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Tokens billed for one request, or summed over several.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Prompt tokens that were neither read from the cache nor written to it.
    pub input_tokens: u64,
    /// Tokens that the model wrote, thinking included.
    pub output_tokens: u64,
    /// Prompt tokens written to the cache.
    pub cache_creation_input_tokens: u64,
    /// Prompt tokens read from the cache.
    pub cache_read_input_tokens: u64,
    /// The part of the cache writes that is kept for an hour, and costs more.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_creation_1h_input_tokens: u64,
    /// The searches of the web that the server ran. Each is billed beside the tokens.
    #[serde(skip_serializing_if = "is_zero")]
    pub web_search_requests: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// The usage of a request that used no cache.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// The size of the prompt: all input, cached or not.
    pub fn prompt_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.cache_creation_input_tokens).saturating_add(self.cache_read_input_tokens)
    }

    /// What is left of these counts once `part` is taken away.
    pub(crate) fn less(self, part: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(part.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(part.output_tokens),
            cache_creation_input_tokens: self
                .cache_creation_input_tokens
                .saturating_sub(part.cache_creation_input_tokens),
            cache_read_input_tokens: self.cache_read_input_tokens.saturating_sub(part.cache_read_input_tokens),
            cache_creation_1h_input_tokens: self
                .cache_creation_1h_input_tokens
                .saturating_sub(part.cache_creation_1h_input_tokens),
            web_search_requests: self.web_search_requests.saturating_sub(part.web_search_requests),
        }
    }

    /// The share of the prompt tokens that came from the cache, from 0 to 1.
    pub fn cache_hit_rate(&self) -> f64 {
        self.cache_read_input_tokens as f64 / self.prompt_tokens().max(1) as f64
    }

    /// The prompt and the output together.
    pub fn total_tokens(&self) -> u64 {
        self.prompt_tokens().saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        // The counts come from files and servers, so they may be anything.
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        add(&mut self.input_tokens, other.input_tokens);
        add(&mut self.output_tokens, other.output_tokens);
        add(&mut self.cache_creation_input_tokens, other.cache_creation_input_tokens);
        add(&mut self.cache_read_input_tokens, other.cache_read_input_tokens);
        add(&mut self.cache_creation_1h_input_tokens, other.cache_creation_1h_input_tokens);
        add(&mut self.web_search_requests, other.web_search_requests);
    }
}

/// An amount in US dollars, or unknown (`null` in JSON). A sum with an unknown part is unknown.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cost(Option<f64>);

impl Cost {
    pub(crate) const UNKNOWN: Self = Self(None);

    pub(crate) fn from_usd(usd: f64) -> Self {
        Self(Some(usd))
    }

    pub(crate) fn less(self, part: Self) -> Self {
        Self(self.0.zip(part.0).map(|(whole, part)| whole - part))
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        Self(self.0.map(|usd| usd * factor))
    }

    /// The amount, if the price of every model involved is known.
    pub fn usd(self) -> Option<f64> {
        self.0
    }
}

impl Default for Cost {
    fn default() -> Self {
        Self::from_usd(0.0)
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.0 = self.0.zip(other.0).map(|(sum, more)| sum + more);
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(usd) => write!(f, "${usd:.4}"),
            None => f.write_str("unknown"),
        }
    }
}

/// Usage as the API reports it. Counts are cumulative: those that are present replace the earlier ones.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub(crate) struct UsageUpdate {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation: Option<CacheCreation>,
    inference_geo: Option<Region>,
    server_tool_use: Option<ServerToolUse>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
struct ServerToolUse {
    web_search_requests: Option<u64>,
}

/// Where the model ran.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Region {
    Us,
    #[serde(other)]
    Anywhere,
}

#[derive(Debug, Clone, Copy, Deserialize)]
struct CacheCreation {
    ephemeral_1h_input_tokens: Option<u64>,
}

impl UsageUpdate {
    /// What the list price is multiplied by, if this update tells.
    pub(crate) fn price_factor(self) -> Option<f64> {
        self.inference_geo.map(|region| match region {
            Region::Us => 1.1,
            Region::Anywhere => 1.0,
        })
    }

    pub(crate) fn over(self, earlier: Usage) -> Usage {
        Usage {
            input_tokens: self.input_tokens.unwrap_or(earlier.input_tokens),
            output_tokens: self.output_tokens.unwrap_or(earlier.output_tokens),
            cache_creation_input_tokens: self
                .cache_creation_input_tokens
                .unwrap_or(earlier.cache_creation_input_tokens),
            cache_read_input_tokens: self.cache_read_input_tokens.unwrap_or(earlier.cache_read_input_tokens),
            cache_creation_1h_input_tokens: self
                .cache_creation
                .and_then(|writes| writes.ephemeral_1h_input_tokens)
                .unwrap_or(earlier.cache_creation_1h_input_tokens),
            web_search_requests: self
                .server_tool_use
                .and_then(|used| used.web_search_requests)
                .unwrap_or(earlier.web_search_requests),
        }
    }
}
