//! Keeps a turn's requests inside the model's window.

mod compactor;
mod summariser;
mod window;

pub(super) use compactor::{Compactor, Occasion};
pub(super) use window::Window;
