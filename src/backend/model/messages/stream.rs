//! Reads the events of a response.

use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;
use reqwest::header::HeaderMap;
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

/// A server may hold a call's input back until it is whole. Pings then prolong the wait up to this many times.
const HELD_INPUT_PATIENCE: u32 = 6;

/// `stall_timeout` is the longest time without progress. A ping shows only that the connection is open.
pub(super) async fn read(
    response: Response,
    sent: &HeaderMap,
    mut assembly: Assembly,
    stall_timeout: Duration,
    sink: &mut dyn ProgressSink,
) -> Result<Reply, Attempt> {
    let mut events = events_of(response, sent)?;
    let mut last_progress = Instant::now();
    let mut deadline = last_progress + stall_timeout;
    while let Some(data) =
        timeout_at(deadline, events.try_next()).await.map_err(|_| Attempt::stalled(stall_timeout))??
    {
        match parse_json(&data).map_err(|error| Attempt::broken("the stream holds a malformed event", error))? {
            Event::MessageStop => {
                let _ = tokio::time::timeout(END_TIMEOUT, events.next()).await;
                return Ok(assembly.finish());
            }
            Event::Error { error } => assembly.take(Event::Error { error: error.without_credentials(sent) }, sink)?,
            Event::Other if assembly.is_in_call() => {
                deadline = (Instant::now() + stall_timeout).min(last_progress + stall_timeout * HELD_INPUT_PATIENCE);
            }
            Event::Other => {}
            event => {
                last_progress = Instant::now();
                deadline = last_progress + stall_timeout;
                assembly.take(event, sink)?;
            }
        }
    }
    Err(Attempt::malformed("the stream ended before the reply did".to_owned()))
}

/// The JSON of each event, however the response frames them.
#[cfg_attr(not(feature = "clouds"), expect(unused_variables))]
fn events_of(response: Response, sent: &HeaderMap) -> Result<BoxStream<'static, Result<String, Attempt>>, Attempt> {
    let content_type = response.headers().get("content-type").and_then(|value| value.to_str().ok()).unwrap_or_default();
    if ["text/html", "application/json"].iter().any(|wrong| content_type.starts_with(wrong)) {
        let server = response.url().origin().ascii_serialization();
        return Err(Error::backend(format!(
            "{server} answered with {content_type}, not an event stream; check the base URL"
        ))
        .into());
    }
    #[cfg(feature = "clouds")]
    let is_binary = content_type.starts_with(super::frames::CONTENT_TYPE);
    let mut received = 0;
    let bytes = response.bytes_stream().take_while(move |chunk| {
        received += chunk.as_ref().map_or(0, |chunk| chunk.len());
        std::future::ready(received <= MAX_STREAM_BYTES)
    });
    #[cfg(feature = "clouds")]
    if is_binary {
        return Ok(super::frames::events(bytes, sent.clone()).boxed());
    }
    // A gateway may close the stream without the empty line after its last event.
    let bytes = bytes.chain(futures_util::stream::iter([Ok("\n\n".into())]));
    let events = SseByteStream::new(bytes).map_err(|error| Attempt::broken("the stream broke", error));
    Ok(events.try_filter_map(|event| std::future::ready(Ok(event.data))).boxed())
}
