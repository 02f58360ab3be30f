//! JSON-RPC's envelopes, and the way to the editor.

use agent_client_protocol_schema::v1::{Error, ErrorCode, SessionId, SessionNotification, SessionUpdate};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cli::failure::{Exit, Failure};
use crate::cli::serve::peer::Peer;

pub(super) enum Message {
    /// A notification has no ID.
    Call {
        id: Option<Value>,
        method: String,
        params: Value,
    },
    Answer {
        id: String,
        answer: Result<Value, String>,
    },
}

impl Message {
    /// The error comes with the ID to send it under.
    #[expect(clippy::result_large_err, reason = "the protocol's own error is large, and is sent at once")]
    pub(super) fn of(line: Result<Value, String>) -> Result<Self, (Value, Error)> {
        let line = line.map_err(|cause| (Value::Null, error(ErrorCode::ParseError, cause)))?;
        let mut fields = if let Value::Object(fields) = line { fields } else { serde_json::Map::new() };
        let mut take = |key: &str| fields.remove(key);
        match (take("method"), take("id"), take("result"), take("error")) {
            (Some(Value::String(method)), id, ..) => {
                Ok(Self::Call { id, method, params: take("params").unwrap_or_else(|| json!({})) })
            }
            (None, Some(id), result, failure) if result.is_some() || failure.is_some() => {
                let answer = result.ok_or_else(|| failure.unwrap_or_default()["message"].to_string());
                Ok(Self::Answer { id: id.as_str().unwrap_or_default().to_owned(), answer })
            }
            (_, id, ..) => Err((
                id.unwrap_or_default(),
                error(ErrorCode::InvalidRequest, "a line must be one request or one response"),
            )),
        }
    }
}

pub(super) fn error(code: ErrorCode, message: impl Into<String>) -> Error {
    Error::new(code.into(), message)
}

pub(super) fn error_of(failure: impl Into<Failure>) -> Error {
    let failure = failure.into();
    let code = match failure.exit() {
        _ if failure.lacks_credentials() => ErrorCode::AuthRequired,
        Exit::NoSession => ErrorCode::ResourceNotFound,
        Exit::Usage => ErrorCode::InvalidParams,
        _ => ErrorCode::InternalError,
    };
    error(code, failure.to_string()).data(json!(failure))
}

pub(super) fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    serde_json::from_value(params).map_err(|cause| error(ErrorCode::InvalidParams, cause.to_string()))
}

pub(super) fn withdrawal(id: String) -> Value {
    json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": id}})
}

pub(super) fn respond(peer: &Peer, id: &Value, outcome: Result<impl Serialize, Error>) {
    peer.output.send(&match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
    });
}

/// The editor, as one session sees it.
#[derive(Clone)]
pub(super) struct Editor {
    pub peer: Peer,
    pub session: SessionId,
    /// Whether it can show a notice apart from the answer.
    pub shows_notices: bool,
}

impl Editor {
    pub(super) fn update(&self, update: SessionUpdate) {
        let params = SessionNotification::new(self.session.clone(), update);
        self.peer.output.send(&json!({"jsonrpc": "2.0", "method": "session/update", "params": params}));
    }

    pub(super) async fn ask<T: DeserializeOwned>(&self, method: &str, params: impl Serialize) -> Option<T> {
        let answer = self.peer.ask(|id| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).await;
        serde_json::from_value(answer.ok()?).ok()
    }
}
