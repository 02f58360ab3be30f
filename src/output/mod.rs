//! Makes text fit to send and store: decoded, without secrets, and of bounded size.

mod cap;
mod redact;
mod surrogates;
mod trim;

pub(crate) use cap::{HeadAndTail, cap, one_line};
pub(crate) use redact::{Redaction, Redactor, contains_secret, placeholder_count};

pub(crate) use surrogates::mend_surrogates;
pub(crate) use trim::{Condenser, THRESHOLD_BYTES};

use std::borrow::Cow;

/// The text of a file that a person saved: UTF-8, or whatever its byte order mark says.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
