//! How many images, and pages of PDFs, a request may hold.

use crate::session::{Block, Kind, Session};

/// The API takes 32 MB, and asks for smaller images once there are more than 20.
const MAX_IMAGES: usize = 20;
const MAX_PAGES: u64 = 100;
const MAX_BYTES: usize = 24 << 20;

/// What the images and PDFs of some blocks add up to.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Visuals {
    images: usize,
    pages: u64,
    bytes: usize,
}

impl Visuals {
    /// Counts a block, unless that would pass a limit.
    pub(super) fn admit(&mut self, block: &Block) -> bool {
        let Self { images, pages, bytes } = *self;
        let sum = match block {
            Block::Image(image) => Self { images: images + 1, pages, bytes: bytes + image.encoded_len() },
            Block::Document(pdf) => {
                Self { images, pages: pages.saturating_add(pdf.pages), bytes: bytes + pdf.encoded_len() }
            }
            _ => return true,
        };
        let fits = sum.images <= MAX_IMAGES && sum.pages <= MAX_PAGES && sum.bytes <= MAX_BYTES;
        if fits {
            *self = sum;
        }
        fits
    }
}

/// Whether the context holds more than a request may, and a compaction would drop some.
pub(crate) fn has_too_many_images(session: &Session) -> bool {
    let mut blocks = session.live().flat_map(|(_, message)| {
        let carried = if let Kind::Compaction(compaction) = &message.kind { &compaction.fresh[..] } else { &[] };
        message.content.iter().chain(carried).chain(message.results().flat_map(|result| result.content.blocks()))
    });
    let mut visuals = Visuals::default();
    !blocks.all(|block| visuals.admit(block))
}
