//! Reads the binary frames in which Bedrock's InvokeModel wraps a reply's events.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use aws_smithy_eventstream::smithy::parse_response_headers;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Bytes, BytesMut};
use futures_util::{Stream, StreamExt, stream};
use reqwest::header::HeaderMap;
use serde::Deserialize;

use super::failure::Attempt;

pub(super) const CONTENT_TYPE: &str = "application/vnd.amazon.eventstream";

#[derive(Deserialize)]
struct Chunk {
    bytes: String,
}

/// The JSON of each event. `sent` are the request's headers.
pub(super) fn events(
    body: impl Stream<Item = reqwest::Result<Bytes>>,
    sent: HeaderMap,
) -> impl Stream<Item = Result<String, Attempt>> {
    let mut decoder = MessageFrameDecoder::new_with_size_limits();
    let mut pending = BytesMut::new();
    body.flat_map(move |chunk| {
        let broken = chunk.map(|chunk| pending.extend_from_slice(&chunk)).err();
        let mut events: Vec<_> =
            broken.map(|error| Err(Attempt::broken("the stream broke", error))).into_iter().collect();
        while events.last().is_none_or(Result::is_ok)
            && let Some(event) = next_event(&mut decoder, &mut pending, &sent).transpose()
        {
            events.push(event);
        }
        stream::iter(events)
    })
}

/// `None` until a whole frame has arrived.
fn next_event(
    decoder: &mut MessageFrameDecoder,
    pending: &mut BytesMut,
    sent: &HeaderMap,
) -> Result<Option<String>, Attempt> {
    const MALFORMED: &str = "the stream holds a malformed frame";
    loop {
        let frame = decoder.decode_frame(&mut *pending).map_err(|error| Attempt::broken(MALFORMED, error))?;
        let DecodedFrame::Complete(message) = frame else { return Ok(None) };
        let headers = parse_response_headers(&message).map_err(|error| Attempt::broken(MALFORMED, error))?;
        match (headers.message_type.as_str(), headers.smithy_type.as_str()) {
            ("event", "chunk") => {}
            ("event", _) => continue,
            (_, exception) => return Err(Attempt::of_exception(exception, message.payload(), sent)),
        }
        let chunk: Chunk =
            serde_json::from_slice(message.payload()).map_err(|error| Attempt::broken(MALFORMED, error))?;
        let json = BASE64_STANDARD.decode(chunk.bytes).map_err(|error| Attempt::broken(MALFORMED, error))?;
        return String::from_utf8(json).map(Some).map_err(|error| Attempt::broken(MALFORMED, error));
    }
}
