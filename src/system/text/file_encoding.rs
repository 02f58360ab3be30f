//! The encoding of a file that is edited, so that it can be written back as it was.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct FileEncoding(&'static Encoding);

impl FileEncoding {
    pub(crate) const UTF_8: Self = Self(UTF_8);

    /// What a byte order mark says, or UTF-8, or else the likeliest legacy encoding.
    pub(crate) fn of(bytes: &[u8]) -> Self {
        if let Some((encoding, _)) = Encoding::for_bom(bytes) {
            return Self(encoding);
        }
        if is_mostly_utf8(bytes) {
            return Self::UTF_8;
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, true);
        Self(detector.guess(None, Utf8Detection::Deny))
    }

    pub(crate) fn name(self) -> &'static str {
        self.0.name()
    }

    /// A byte order mark stays in the text, as U+FEFF.
    pub(crate) fn decode(self, bytes: &[u8]) -> String {
        self.0.decode_without_bom_handling(bytes).0.into_owned()
    }

    /// `None` if the encoding lacks one of the characters.
    pub(crate) fn encode(self, text: &str) -> Option<Vec<u8>> {
        // The library only decodes these two.
        if self.0 == UTF_16LE || self.0 == UTF_16BE {
            let to_bytes = if self.0 == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Some(text.encode_utf16().flat_map(to_bytes).collect());
        }
        let (bytes, _, has_unmappable) = self.0.encode(text);
        (!has_unmappable).then(|| bytes.into_owned())
    }
}

/// A stray byte does not make a file a legacy one.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let balance = |chunk: std::str::Utf8Chunk<'_>| {
        chunk.valid().chars().filter(|c| !c.is_ascii()).count() as i64 - 2 * chunk.invalid().len() as i64
    };
    str::from_utf8(bytes).is_ok() || bytes.utf8_chunks().map(balance).sum::<i64>() >= 0
}
