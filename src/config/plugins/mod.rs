//! Reads Claude Code's plugins: where they lie, and what they bring.

mod catalogue;
mod content;
mod plugin;

pub(super) use catalogue::{Catalogue, Marketplace, MarketplaceGuards, SKILLS_DIR, among_skills, in_folder};
pub(super) use plugin::Plugin;
