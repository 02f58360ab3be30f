//! Which session a work tree is on.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Area, Store, disk};
use crate::Result;
use crate::session::SessionId;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Pointer {
    session_id: SessionId,
    is_handed_over: bool,
}

impl Store {
    /// This work tree's current session, if it has one that still exists.
    pub fn current(&self) -> Option<SessionId> {
        self.pointer().map(|pointer| pointer.session_id)
    }

    /// The session that [`Self::hand_over`] left for the next turn, until one has used it up.
    #[doc(hidden)]
    pub fn handed_over(&self) -> Option<SessionId> {
        self.pointer().filter(|pointer| pointer.is_handed_over).map(|pointer| pointer.session_id)
    }

    /// Makes a session the current one of this work tree, which `qport send` continues.
    pub fn set_current(&self, id: &SessionId) -> Result<()> {
        self.point_to(&Pointer { session_id: id.clone(), is_handed_over: false })
    }

    /// Makes a session the current one, and offers it to whoever would next start a new one.
    #[doc(hidden)]
    pub fn hand_over(&self, id: &SessionId) -> Result<()> {
        self.point_to(&Pointer { session_id: id.clone(), is_handed_over: true })
    }

    fn pointer_path(&self) -> PathBuf {
        self.area(Area::Current).join(&self.tree_key)
    }

    fn pointer(&self) -> Option<Pointer> {
        let pointer: Pointer = serde_json::from_slice(&disk::read(&self.pointer_path()).ok()?).ok()?;
        self.path(&pointer.session_id).exists().then_some(pointer)
    }

    fn point_to(&self, pointer: &Pointer) -> Result<()> {
        if self.pointer().as_ref() == Some(pointer) {
            return Ok(());
        }
        self.prepare(Area::Current)?;
        disk::replace_shared(&self.pointer_path(), pointer)
    }
}
