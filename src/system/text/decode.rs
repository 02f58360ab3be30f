//! Decodes files and streams. Bytes that are not valid become U+FFFD.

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

/// The bytes of a damaged file in UTF-8. Unless it is in UTF-16 they stay as they are, so that invalid ones still show.
pub(crate) fn as_utf8(bytes: &[u8]) -> Vec<u8> {
    match encoding_rs::Encoding::for_bom(bytes) {
        Some((encoding, _)) if encoding != UTF_8 => decode(bytes).into_owned().into_bytes(),
        _ => bytes.to_vec(),
    }
}

/// Decodes a page in the character set that its server names, or else as [`decode`] does.
#[cfg(feature = "web-fetch")]
pub(crate) fn decode_as<'a>(bytes: &'a [u8], charset: &str) -> Cow<'a, str> {
    encoding_rs::Encoding::for_label(charset.as_bytes()).unwrap_or(UTF_8).decode(bytes).0
}

/// Decodes output that arrives in pieces, which may end inside a character.
#[derive(Debug)]
pub(crate) struct StreamDecoder(encoding_rs::Decoder);

impl StreamDecoder {
    pub(crate) fn new() -> Self {
        Self(UTF_8.new_decoder_without_bom_handling())
    }

    /// Appends the whole characters that there are so far to `text`.
    pub(crate) fn decode(&mut self, piece: &[u8], text: &mut String) {
        self.take(piece, text, false);
    }

    /// Ends the stream. What follows is a new one.
    pub(crate) fn finish(&mut self, text: &mut String) {
        self.take(&[], text, true);
        *self = Self::new();
    }

    fn take(&mut self, piece: &[u8], text: &mut String, is_last: bool) {
        text.reserve(self.0.max_utf8_buffer_length(piece.len()).unwrap_or_default());
        // With that much room it takes the whole piece.
        let _ = self.0.decode_to_string(piece, text, is_last);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_the_same_wherever_it_is_cut() {
        let bytes = ["größe 😀".as_bytes(), b"\xf0\x9f"].concat();
        for len in 1..=bytes.len() {
            let mut decoder = StreamDecoder::new();
            let mut text = String::new();
            for piece in bytes.chunks(len) {
                decoder.decode(piece, &mut text);
            }
            decoder.finish(&mut text);
            assert_eq!(text, "größe 😀\u{fffd}");
        }
    }
}
