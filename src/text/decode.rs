//! The one place where bytes become text. Bytes that are not valid become U+FFFD.

use std::borrow::Cow;

use encoding_rs::UTF_8;

/// Decodes a whole file or input: as UTF-8, or as whatever its byte order mark says.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    decode_checked(bytes).0
}

/// Like [`decode`], and also tells whether any bytes were invalid.
pub fn decode_checked(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _, has_errors) = UTF_8.decode(bytes);
    (text, has_errors)
}

/// Decodes a name, or a piece of a program's output. Its first bytes are never taken for a byte order mark.
pub(crate) fn decode_piece(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode_without_bom_handling(bytes).0
}

/// Decodes a page in the character set that its server names, or else as [`decode`] does.
pub(crate) fn decode_as<'a>(bytes: &'a [u8], charset: &str) -> Cow<'a, str> {
    encoding_rs::Encoding::for_label(charset.as_bytes()).unwrap_or(UTF_8).decode(bytes).0
}
