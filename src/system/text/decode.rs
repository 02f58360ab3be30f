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

/// The bytes of a damaged file in UTF-8. Unless it is in UTF-16 they stay as they are, so that invalid ones still show.
pub(crate) fn as_utf8(bytes: &[u8]) -> Vec<u8> {
    match encoding_rs::Encoding::for_bom(bytes) {
        Some((encoding, _)) if encoding != UTF_8 => decode(bytes).into_owned().into_bytes(),
        _ => bytes.to_vec(),
    }
}

/// Decodes a name, or a piece of a program's output. Its first bytes are never taken for a byte order mark.
pub(crate) fn decode_piece(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode_without_bom_handling(bytes).0
}

/// Decodes a page in the character set that its server names, or else as [`decode`] does.
pub(crate) fn decode_as<'a>(bytes: &'a [u8], charset: &str) -> Cow<'a, str> {
    encoding_rs::Encoding::for_label(charset.as_bytes()).unwrap_or(UTF_8).decode(bytes).0
}

/// Decodes output that arrives in pieces, which may end inside a character.
pub(crate) struct StreamDecoder(encoding_rs::Decoder);

impl StreamDecoder {
    pub(crate) fn new() -> Self {
        Self(UTF_8.new_decoder_without_bom_handling())
    }

    /// An empty piece ends the stream.
    pub(crate) fn decode(&mut self, piece: &[u8]) -> String {
        let mut text = String::with_capacity(self.0.max_utf8_buffer_length(piece.len()).unwrap_or_default());
        // With that capacity it takes the whole piece.
        let _ = self.0.decode_to_string(piece, &mut text, piece.is_empty());
        text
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
            let text: String = bytes.chunks(len).chain([&[][..]]).map(|piece| decoder.decode(piece)).collect();
            assert_eq!(text, "größe 😀\u{fffd}");
        }
    }
}
