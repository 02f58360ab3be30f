//! Keeps out of a rewind what the session has changed in other work trees.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::error::Input;
use crate::record::snapshot::{Change, ChangeSet, Place, Site, Spared, Uncertainty};
use crate::session::SessionId;
use crate::{Error, Result};

pub(super) struct OtherTrees<'a> {
    site: &'a Site,
    session: &'a SessionId,
    /// The root of one of them.
    root: Option<OsString>,
    files: BTreeMap<PathBuf, Spared>,
    has_changes_here: bool,
}

impl<'a> OtherTrees<'a> {
    pub(super) fn new(site: &'a Site, session: &'a SessionId) -> Self {
        Self { site, session, root: None, files: BTreeMap::new(), has_changes_here: false }
    }

    /// What is left of a call's changes for this work tree.
    pub(super) fn sift(&mut self, mut set: ChangeSet) -> Result<ChangeSet> {
        let place = self.site.place_of(&set.origin);
        self.has_changes_here |= place != Place::OtherTree;
        match place {
            Place::Here => {}
            Place::RemovedTree => {
                for change in &mut set.changes {
                    change.uncertainty = Some(Uncertainty::RemovedTree);
                }
            }
            Place::OtherTree => {
                self.root = Some(set.origin.root.clone());
                let files = set.changes.drain(..).filter(Change::has_contents);
                self.files.extend(files.map(|change| (change.path().to_owned(), Spared::OtherTree)));
            }
            Place::OtherProject => return Err(self.belongs_in(&set.origin.root)),
        }
        Ok(set)
    }

    /// The files that are left. It is an error if no call ran here.
    pub(super) fn finish(self) -> Result<BTreeMap<PathBuf, Spared>> {
        match &self.root {
            Some(root) if !self.has_changes_here => Err(self.belongs_in(root)),
            _ => Ok(self.files),
        }
    }

    fn belongs_in(&self, root: &OsString) -> Error {
        Error::invalid(
            Input::Rewind,
            format!(
                "{} changed files in another project or work tree, {}; rewind it there, or rewind only its conversation",
                self.session,
                root.display()
            ),
        )
    }
}
