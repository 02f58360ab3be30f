//! PDFs, as a request carries them.

use serde::{Deserialize, Serialize};

use super::image::Source;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Document {
    source: Source,
    /// qport's own field, for estimates of size. The API would refuse it.
    #[serde(skip_serializing_if = "is_unknown")]
    pub pages: u64,
}

fn is_unknown(pages: &u64) -> bool {
    *pages == 0
}

impl Document {
    /// The model gets each page as text and as an image.
    pub(crate) const TOKENS_PER_PAGE: u64 = 2500;

    #[cfg(feature = "pdf")]
    pub(crate) fn of_pdf(bytes: &[u8], pages: u64) -> Self {
        Self { source: Source::of("application/pdf", bytes), pages }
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
