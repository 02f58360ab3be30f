//! The tool itself.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::download::{MAX_BYTES, Page, download};
use super::html::to_markdown;
use crate::policy::permission::Access;
use crate::session::{Block, Content, Image};
use crate::system::blocking::unblock;
use crate::system::text::{decode_as, one_line};
use crate::tools::context::Context;
use crate::tools::outcome::{CallResult, Outcome};
use crate::tools::pdf;
use crate::tools::read::PDF_SIGNATURE;
use crate::tools::tool::{Call, TypedTool};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ERROR_BYTES: usize = 1000;

#[derive(Debug, Deserialize, JsonSchema)]
pub(in crate::tools) struct WebFetch {
    #[serde(deserialize_with = "parse_url")]
    #[schemars(with = "String")]
    url: Url,
    /// Byte of the text to start at
    #[serde(default)]
    offset: usize,
}

fn parse_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

impl TypedTool for WebFetch {
    const NAME: &str = "WebFetch";
    const DESCRIPTION: &str = "Get a web page, as Markdown.";
    const IS_ESSENTIAL: bool = false;
}

#[async_trait]
impl Call for WebFetch {
    fn access(&self) -> Access {
        Access::of_url(&self.url)
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        let cancel = context.cancel.clone();
        let redaction = context.redaction.clone();
        let fetch = async {
            let page = download(self.url.clone(), &context.policy).await?;
            unblock(move || self.outcome_of(&page, &context)).await
        };
        match cancel.run_until_cancelled(tokio::time::timeout(TIMEOUT, fetch)).await {
            Some(Ok(outcome)) => Ok(outcome.map_err(|error| one_line(&redaction.apply(&error), MAX_ERROR_BYTES))?),
            Some(Err(_)) => Err(format!("The page did not arrive within {} s.", TIMEOUT.as_secs()).into()),
            None => Err("Interrupted.".to_owned().into()),
        }
    }
}

impl WebFetch {
    fn outcome_of(&self, page: &Page, context: &Context) -> Result<Outcome, String> {
        let of_content = |content| Ok(Outcome { content, ..Outcome::default() });
        if page.body.starts_with(PDF_SIGNATURE) {
            return of_content(pdf::excerpt("the page", &page.body, None, context.window)?);
        } else if let Ok(image) = Image::from_bytes("", &page.body) {
            return of_content(Content::Blocks(vec![Block::Image(image)]));
        }
        let text = decode_as(&page.body, &page.charset);
        let text = match page.media_type.as_str() {
            other if text.contains('\0') => return Err(format!("It is binary data ({other}).")),
            "text/html" | "application/xhtml+xml" => to_markdown(&text)?,
            _ => text.into_owned(),
        };
        let status = if page.status.is_success() { String::new() } else { format!("HTTP {}\n", page.status) };
        let excerpt = context.redaction.excerpt(&text, |text| self.excerpt(text, page.is_cut, context.output_bytes));
        Ok(Outcome { is_error: !status.is_empty(), ..Outcome::text(status + &excerpt) })
    }

    fn excerpt(&self, text: &str, is_cut: bool, limit: usize) -> String {
        let start = text.floor_char_boundary(self.offset);
        let end = text.floor_char_boundary(self.offset.saturating_add(limit));
        let notice = match end < text.len() {
            true => format!("\n[The page has {} bytes. Continue with offset {end}.]", text.len()),
            false if is_cut => format!("\n[The download ends here, at its limit of {} MiB.]", MAX_BYTES >> 20),
            false => String::new(),
        };
        format!("{}{notice}", &text[start..end])
    }
}
