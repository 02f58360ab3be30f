//! A session's messages as they are stored, for a reader that needs only some of them.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use super::continuation::Continuation;
use super::folders::Folders;
use super::master::{Master, Scope};
use super::reader;
use crate::session::{Head, SessionId};
use crate::system::disk;
use crate::{Error, Result};

pub(super) struct Lines {
    source: Source,
    path: PathBuf,
}

enum Source {
    Master(Master),
    /// All that could be read of a session whose master is damaged or not yet made.
    Loaded(Continuation),
}

impl Lines {
    pub(super) fn open(folders: &Folders, id: &SessionId) -> Result<Self> {
        let path = folders.master_path(id);
        let master = disk::open_if_present(&path)?.map(|file| Master::read(id, file, &path, Scope::Live));
        let source = match master.transpose()?.flatten() {
            Some(master) => Source::Master(master),
            None => Source::Loaded(reader::whole(folders, id)?.0),
        };
        Ok(Self { source, path })
    }

    pub(super) fn head(&self) -> &Head {
        match &self.source {
            Source::Master(master) => &master.state.session.head,
            Source::Loaded(copy) => &copy.head,
        }
    }

    /// Shows `take` the line of each message in this range of indices, as far as there are any.
    pub(super) fn each(&self, range: Range<usize>, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> Result<()> {
        let taken = match &self.source {
            Source::Master(master) => master.each_line(range, take),
            Source::Loaded(copy) => copy
                .messages
                .iter()
                .take(range.end)
                .skip(range.start)
                .try_for_each(|stored| take(stored.line.as_bytes())),
        };
        taken.map_err(Error::io("read", &self.path))
    }
}
