//! Reads Claude Code's plugins: where they lie, and what they bring.

mod catalogue;
mod plugin;

pub(super) use catalogue::{Catalogue, Marketplace, MarketplaceGuards, SKILLS_DIR, among_skills};
pub(super) use plugin::Plugin;
