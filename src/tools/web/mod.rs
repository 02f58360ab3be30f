//! The `WebFetch` tool: which addresses it may reach, how it gets a page, and what it makes of one.

mod address;
mod download;
mod fetch;
mod html;

pub(super) use fetch::WebFetch;
