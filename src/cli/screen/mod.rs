//! A terminal in raw mode, with a few changing lines below its own scrollback.

mod console;
mod editor;
mod menu;
mod picker;
mod region;

pub(super) use self::console::{Console, Input};
pub(super) use self::editor::Editor;
pub(super) use self::menu::{Choice, Menu};
pub(super) use self::picker::{Candidate, candidates, pick_session, show_indexing};
pub(super) use self::region::Frame;
