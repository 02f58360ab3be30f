//! Makes text fit to send and store (decoded, without secrets, of bounded size), and reads front matter, mentions and schemas.

mod cap;
mod decode;
mod diff;
mod file_encoding;
mod front_matter;
mod hash;
mod json;
mod mentions;
mod redact;
mod schema;
mod surrogates;
mod trim;
mod words;

pub(crate) use cap::{HeadAndTail, cap, one_line};
#[cfg(feature = "web-fetch")]
pub(crate) use decode::decode_as;
pub(crate) use decode::{StreamDecoder, as_utf8};
pub use decode::{decode, decode_checked};
pub(crate) use diff::diff_ops;
pub use diff::unified_diff;
pub(crate) use file_encoding::FileEncoding;
pub(crate) use front_matter::FrontMatter;
pub(crate) use hash::sha256;
pub(crate) use json::check_json_file;
pub use json::parse_json;
pub(crate) use mentions::{mentions, without_comments};
pub(crate) use redact::{
    KNOWN_SECRET_PLACEHOLDER, KnownSecrets, Redaction, Redactor, is_secret_name, password_in_url, placeholder_count,
    spellings_in_json,
};
pub(crate) use schema::{Schema, is_valid_schema};
pub use surrogates::mend_surrogates;
pub(crate) use trim::{Condenser, THRESHOLD_BYTES};
pub(crate) use words::{is_stop_word, without_umlauts};
