//! HTTP clients, set up from the caller's environment alone.

mod client;
mod key_exchange;
mod tls;

pub(crate) use client::client_for;
