//! What was done to the store that the user has yet to hear of.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::session::SessionId;
use crate::{Warning, WarningKind};

/// One command can touch every session, and nobody reads a line for each.
const MAX_SHOWN: usize = 10;

/// Clones share them.
#[derive(Debug, Clone, Default)]
pub(super) struct Notices(Arc<Mutex<Pending>>);

#[derive(Debug, Default)]
struct Pending {
    texts: Vec<String>,
    restored_copies: HashSet<SessionId>,
}

impl Notices {
    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, text: String) {
        let texts = &mut self.pending().texts;
        if texts.last() != Some(&text) {
            texts.push(text);
        }
    }

    pub(super) fn has_any(&self) -> bool {
        !self.pending().texts.is_empty()
    }

    pub(super) fn add_restored_copy(&self, id: &SessionId) {
        self.pending().restored_copies.insert(id.clone());
    }

    pub(super) fn take(&self) -> Vec<Warning> {
        let Pending { mut texts, restored_copies } = std::mem::take(&mut *self.pending());
        if let more @ 1.. = texts.len().saturating_sub(MAX_SHOWN) {
            texts.splice(MAX_SHOWN.., [format!("{more} further notices about the store's files are left out")]);
        }
        let mut warnings = Warning::all(WarningKind::Store, texts);
        let restored = match restored_copies.len() {
            0 => return warnings,
            1 => "the file of 1 session had vanished, and was".to_owned(),
            count => format!("the files of {count} sessions had vanished, and were"),
        };
        warnings.push(Warning::new(WarningKind::CopyRestored, format!("{restored} written again")));
        warnings
    }
}
