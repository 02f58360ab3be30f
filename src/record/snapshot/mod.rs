//! Records what each call changes in the work tree, and takes it back.
//!
//! A [`Watch`] looks at the work tree before and after one call, and yields a [`ChangeSet`]. A [`Restoration`]
//! undoes change sets. Both keep their data in [`Objects`]. The user's repository is only ever read.

mod activity;
mod attribution;
mod changes;
mod checkpoint;
mod format_1;
mod git_state;
mod looks;
mod merge;
mod object_id;
mod objects;
mod pack;
mod packs;
mod patch;
mod prune;
mod record;
mod restore;
mod scan;
mod scan_cache;
mod site;
mod suspended;
pub(crate) mod sync_object;
mod walk;
mod watch;
mod write_back;

pub(crate) use activity::{Activity, Claim};
pub(crate) use attribution::Naming;
pub(crate) use checkpoint::changes_of;
pub(crate) use looks::Looks;
pub(crate) use merge::{merge_packs, take_in_old_packs};
pub(crate) use objects::Objects;
pub(crate) use packs::{PackCache, SharedPackCache};
pub use patch::Patch;
pub(crate) use prune::Pruning;
pub(crate) use record::{Change, ChangeSet, Entry, MAX_FILE_BYTES, Origin, Record, Skip, Uncertainty};
pub(crate) use restore::{Restoration, Spared};
pub(crate) use scan::Scan;
pub(crate) use scan_cache::cache_scan;
pub(crate) use site::{Place, Site};
pub(crate) use suspended::SuspendedWatch;
pub(crate) use watch::{Findings, Reach, Watch};
pub(crate) use write_back::carry_out;
