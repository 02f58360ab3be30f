//! Joins what calls that ran at the same time have recorded of one file.
//!
//! Each such call also saw the others' changes. Undone one by one, they would conflict with each other.

use std::collections::HashMap;
use std::ffi::OsString;

use jiff::Timestamp;

use crate::record::snapshot::ChangeSet;
use crate::session::Checkpoint;

/// Where the change lies that stands for a file so far, and until when it covers it.
struct Covering {
    set: usize,
    change: usize,
    until: Timestamp,
}

/// Extends the earliest change of each file over those that overlap it. `calls` are in the order of their starts.
pub(super) fn join_overlapping(calls: &[Checkpoint], sets: &mut [ChangeSet]) {
    let mut coverings = HashMap::<OsString, Covering>::new();
    for (place, call) in calls.iter().enumerate() {
        let Some(until) = call.until else { continue };
        for change in std::mem::take(&mut sets[place].changes) {
            match coverings.get_mut(&change.name).filter(|covering| covering.until > call.at) {
                Some(covering) => {
                    let joined = &mut sets[covering.set].changes[covering.change];
                    joined.uncertainty = joined.uncertainty.take().or(change.uncertainty);
                    if until > covering.until {
                        joined.after = change.after;
                        covering.until = until;
                    }
                }
                None => {
                    coverings
                        .insert(change.name.clone(), Covering { set: place, change: sets[place].changes.len(), until });
                    sets[place].changes.push(change);
                }
            }
        }
    }
}
