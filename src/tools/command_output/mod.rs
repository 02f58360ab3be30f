//! What becomes of a command's output, for the `Bash` tool and for `qport trim`.

mod capture;
mod runners;
mod trimmer;

pub(super) use capture::{Capture, Captured, MAX_RESULT_BYTES};
pub(super) use runners::Source;
pub use runners::prefix_runners;
pub use trimmer::Trimmer;
