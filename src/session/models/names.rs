//! What each provider calls a model. A session keeps Anthropic's own name, so that it can change provider.

use crate::session::Provider;
use crate::system::process::Environment;

/// The models whose names in the clouds have a date, as Claude Code 2.1.358 knows them.
const DATES: [(&str, &str); 6] = [
    ("claude-haiku-4-5", "20251001"),
    ("claude-opus-4", "20250514"),
    ("claude-opus-4-1", "20250805"),
    ("claude-opus-4-5", "20251101"),
    ("claude-sonnet-4", "20250514"),
    ("claude-sonnet-4-5", "20250929"),
];

/// An ID without a provider's prefix, its date and its revision: `us.anthropic.claude-haiku-4-5-20251001-v1:0` is `claude-haiku-4-5`.
pub(crate) fn plain_id(id: &str) -> &str {
    let id = id.find("claude-").map_or(id, |start| &id[start..]);
    let id = id.strip_suffix("-v1:0").or_else(|| id.strip_suffix("-v1")).unwrap_or(id);
    id.rsplit_once(['-', '@'])
        .filter(|(_, date)| date.len() == 8 && date.starts_with("20"))
        .map_or(id, |(name, _)| name)
}

/// The part of the world within which Bedrock may route the requests to a region.
pub(crate) fn bedrock_area<'a>(region: &str, env: &'a Environment) -> &'a str {
    let of_region = || ["us-gov", "us", "eu"].into_iter().find(|area| region.starts_with(&format!("{area}-")));
    env.get("ANTHROPIC_BEDROCK_REGION_PREFIX").or_else(of_region).unwrap_or("global")
}

/// The name to send. One that is not Anthropic's own is the user's choice, such as an ARN or a deployment, and stays.
pub(crate) fn at(provider: Provider, area: &str, id: &str) -> String {
    let name = plain_id(id);
    let date = DATES.iter().find(|(known, _)| *known == name).map(|(_, date)| date);
    match (provider, date) {
        _ if !id.starts_with("claude-") || id.contains('@') => id.to_owned(),
        (Provider::Anthropic | Provider::Foundry, _) | (Provider::Vertex, None) => id.to_owned(),
        (Provider::Vertex, Some(date)) => format!("{name}@{date}"),
        (Provider::Mantle, _) => format!("anthropic.{name}"),
        (Provider::Bedrock, _) => {
            let revision = if name == "claude-opus-4-6" {
                "-v1".to_owned()
            } else {
                date.map(|date| format!("-{date}-v1:0")).unwrap_or_default()
            };
            format!("{area}.anthropic.{name}{revision}")
        }
    }
}
