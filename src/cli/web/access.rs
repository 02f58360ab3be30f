//! Lets only the user's own browser in, and keeps each page from loading or leaking anything.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Viewer;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
/// The token is in each address, so a link must not pass that on.
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(super) async fn guard(State(viewer): State<Arc<Viewer>>, request: Request, next: Next) -> Response {
    // Another site's name can be made to lead here. The port may be any, as through an SSH tunnel.
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_local = host.is_some_and(|host| ["127.0.0.1", "localhost"].contains(&host.host()));
    let token = request.uri().path().split('/').nth(1).unwrap_or_default();
    let has_token =
        aws_lc_rs::constant_time::verify_slices_are_equal(token.as_bytes(), viewer.token.as_bytes()).is_ok();
    let mut response = match is_local && has_token {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, "Open the whole address that `qport web` has printed.\n").into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
