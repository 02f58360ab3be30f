//! PDFs, as a request carries them.

#[cfg(feature = "pdf")]
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Document {
    source: Source,
    /// qport's own field, for estimates of size. The API would refuse it.
    #[serde(skip_serializing_if = "is_unknown")]
    pub pages: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source {
    Base64 { media_type: String, data: String },
}

fn is_unknown(pages: &u64) -> bool {
    *pages == 0
}

impl Document {
    /// The model gets each page as text and as an image.
    pub(crate) const TOKENS_PER_PAGE: u64 = 2500;

    #[cfg(feature = "pdf")]
    pub(crate) fn of_pdf(bytes: &[u8], pages: u64) -> Self {
        Self {
            source: Source::Base64 { media_type: "application/pdf".to_owned(), data: BASE64_STANDARD.encode(bytes) },
            pages,
        }
    }

    /// As the API takes it.
    pub(crate) fn for_request(self) -> Self {
        Self { pages: 0, ..self }
    }

    pub(crate) fn encoded_len(&self) -> usize {
        let Source::Base64 { data, .. } = &self.source;
        data.len()
    }
}
