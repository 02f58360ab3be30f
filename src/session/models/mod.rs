//! What is known of models without asking one: their names, limits and prices.

mod effort;
pub(crate) mod names;
pub(crate) mod table;

pub use effort::Effort;
pub(crate) use table::Models;
