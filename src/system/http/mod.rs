//! HTTP clients, set up from the caller's environment alone.

#[cfg(any(feature = "clouds", feature = "web-fetch"))]
mod address;
mod client;

#[cfg(any(feature = "clouds", feature = "web-fetch"))]
pub(crate) use address::AddressScope;
pub(crate) use client::{certificate_fault, client_for, within_origin};
