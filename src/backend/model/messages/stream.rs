//! Reads the server-sent events of a response.

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Response;
use sse_stream::SseByteStream;
use tokio::time::{Instant, timeout_at};

use super::assembly::{Assembly, Event};
use super::failure::Attempt;
use crate::Error;
use crate::backend::model::interface::{ProgressSink, Reply};
use crate::system::text::parse_json;

/// Far beyond any `max_tokens`, framing included.
const MAX_STREAM_BYTES: usize = 256 << 20;
/// The connection is reused only if the body is read to its end.
const END_TIMEOUT: Duration = Duration::from_millis(50);

/// `stall_timeout` is the longest time without progress. A ping shows only that the connection is open.
pub(super) async fn read(
    response: Response,
    mut assembly: Assembly,
    stall_timeout: Duration,
    sink: &mut dyn ProgressSink,
) -> Result<Reply, Attempt> {
    let content_type = response.headers().get("content-type").and_then(|value| value.to_str().ok()).unwrap_or_default();
    if ["text/html", "application/json"].iter().any(|wrong| content_type.starts_with(wrong)) {
        let server = response.url().origin().ascii_serialization();
        return Err(Error::backend(format!(
            "{server} answered with {content_type}, not an event stream; check the base URL"
        ))
        .into());
    }
    let mut received = 0;
    let bytes = response.bytes_stream().take_while(move |chunk| {
        received += chunk.as_ref().map_or(0, |chunk| chunk.len());
        std::future::ready(received <= MAX_STREAM_BYTES)
    });
    let mut events = std::pin::pin!(SseByteStream::new(bytes));
    let mut deadline = Instant::now() + stall_timeout;
    while let Some(event) = timeout_at(deadline, events.next()).await.map_err(|_| Attempt::stalled(stall_timeout))? {
        let Some(data) = event.map_err(|error| Attempt::broken("the stream broke", error))?.data else { continue };
        match parse_json(&data).map_err(|error| Attempt::broken("the stream holds a malformed event", error))? {
            Event::MessageStop => {
                let _ = tokio::time::timeout(END_TIMEOUT, events.next()).await;
                return Ok(assembly.finish());
            }
            Event::Other => {}
            event => {
                deadline = Instant::now() + stall_timeout;
                assembly.take(event, sink)?;
            }
        }
    }
    Err(Attempt::malformed("the stream ended before the reply did".to_owned()))
}
