//! Mends what a server sends before the client library reads it.
//!
//! The library skips a message that it cannot parse, so the call that it answers would wait until its time is up.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use futures_util::{StreamExt, TryStreamExt};
use regex::Regex;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse as Events;
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse};
use tokio::io::{self, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::system::text::{mend_surrogates, parse_json};

/// The client library's own limit.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// An ID stands within this distance of a response's start or end.
const EDGE_BYTES: usize = 256;
const PIPE_BYTES: usize = 64 << 10;

/// Finds the ID of a response that is no valid JSON. It has three members, in any order.
static RESPONSE_ID: LazyLock<Regex> = LazyLock::new(|| {
    let version = r#""jsonrpc"\s*:\s*"2\.0""#;
    let id = r#""id"\s*:\s*([0-9]+)"#;
    let outcome = format!(r#"(?:{version}\s*,\s*)?"(?:result|error)""#);
    let id_first = format!(r"(?:{version}\s*,\s*)?{id}\s*,\s*{outcome}");
    let id_last = format!(r"{outcome}(?s:.*),\s*{id}\s*(?:,\s*{version}\s*)?\}}\s*$");
    Regex::new(&format!(r"^\s*\{{\s*(?:{id_first}|{id_last})")).expect("the pattern is fixed")
});

/// The message in a form that parses. A response that has none becomes an error, and anything else is left out.
fn mended(mut message: Vec<u8>) -> Option<String> {
    mend_surrogates(&mut message);
    let text = String::from_utf8_lossy(&message);
    let text = text.trim_start_matches('\u{feff}').trim();
    match parse_json::<ServerJsonRpcMessage>(text) {
        Ok(_) => Some(text.to_owned()),
        Err(error) => error_in_place_of(text.as_bytes(), &error.to_string()),
    }
}

fn error_in_place_of(response: &[u8], cause: &str) -> Option<String> {
    let (start, rest) = response.split_at(EDGE_BYTES.min(response.len()));
    let edges = [start, &rest[rest.len().saturating_sub(EDGE_BYTES)..]].concat();
    let edges = String::from_utf8_lossy(&edges);
    let id = RESPONSE_ID.captures(&edges)?.iter().skip(1).flatten().next()?.as_str().parse().ok()?;
    let error = ErrorData::parse_error(format!("the server's answer cannot be read: {cause}"), None);
    serde_json::to_string(&ServerJsonRpcMessage::error(error, Some(RequestId::Number(id)))).ok()
}

/// A server's standard output, with each line mended.
pub(super) fn mended_lines(output: impl AsyncRead + Send + Unpin + 'static) -> DuplexStream {
    let (reader, writer) = io::duplex(PIPE_BYTES);
    // Whichever side fails, the client sees the end of the stream.
    tokio::spawn(copy_mended(BufReader::new(output), writer));
    reader
}

async fn copy_mended(mut output: BufReader<impl AsyncRead + Unpin>, mut client: DuplexStream) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        let mut is_too_long = false;
        while (&mut output).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await? == MAX_MESSAGE_BYTES
            && !line.ends_with(b"\n")
        {
            is_too_long = true;
            line.drain(EDGE_BYTES..line.len() - EDGE_BYTES);
        }
        if line.is_empty() {
            return Ok(());
        }
        let message = if is_too_long { error_in_place_of(&line, "it is longer than 16 MiB") } else { mended(line) };
        if let Some(message) = message {
            client.write_all((message + "\n").as_bytes()).await?;
        }
    }
}

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpResult<T> = Result<T, StreamableHttpError<reqwest::Error>>;

fn mended_events(events: Events) -> Events {
    let mended = events.map_ok(|mut event| {
        event.data = event.data.and_then(|data| mended(data.into_bytes()));
        event
    });
    mended.boxed()
}

/// An HTTP client that mends each event. A plain response that does not parse is an error already.
#[derive(Clone)]
pub(super) struct MendingClient(pub reqwest::Client);

impl StreamableHttpClient for MendingClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> HttpResult<StreamableHttpPostResponse> {
        Ok(match self.0.post_message(uri, message, session, token, headers).await? {
            StreamableHttpPostResponse::Sse(events, session) => {
                StreamableHttpPostResponse::Sse(mended_events(events), session)
            }
            other => other,
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> HttpResult<()> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> HttpResult<Events> {
        self.0.get_stream(uri, session, last_event, token, headers).await.map(mended_events)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    async fn received(sent: String) -> Vec<Value> {
        let mut lines = String::new();
        mended_lines(std::io::Cursor::new(sent)).read_to_string(&mut lines).await.unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[tokio::test]
    async fn a_response_that_cannot_be_read_becomes_an_error_for_its_request() {
        let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
        let many = format!("[{}0]", "0,".repeat(1_000_000));
        let long = format!("\"{}\"", "x".repeat(2 * MAX_MESSAGE_BYTES));
        for value in [&deep, &many, &long, "NaN", r#"{"id": 9"#] {
            let result = format!(r#""result": {{"content": [], "structuredContent": {{"id": 8, "v": {value}}}}}"#);
            let sent = [
                format!(r#"{{"jsonrpc": "2.0", "id": 1, {result}}}"#),
                format!(r#"{{{result},"jsonrpc":"2.0","id":2}}"#),
                format!(r#"{{"jsonrpc":"2.0","id":3,"method":"ping","params":{{"_meta":{value}}}}}"#),
                "Listening...".to_owned(),
                r#"{"jsonrpc":"2.0","id":4,"result":{}}"#.to_owned(),
            ];
            let messages = received(sent.join("\r\n")).await;
            let answers = messages.iter().filter(|message| message["method"].is_null());
            let answers: Vec<_> = answers.map(|answer| (answer["id"].clone(), answer["error"].is_object())).collect();
            assert_eq!(answers, [(1.into(), true), (2.into(), true), (4.into(), false)], "{value:.20}");
        }
    }

    #[tokio::test]
    async fn half_a_character_is_replaced() {
        let sent = r#"{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"cut \ud83d"}]}}"#;
        assert_eq!(received(sent.to_owned()).await[0]["result"]["content"][0]["text"], "cut \u{fffd}");
    }
}
