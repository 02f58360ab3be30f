//! A session in a temporary folder, for the unit tests of the parts.

use super::budget::Budget;
use super::event::EventSink;
use super::recorder::Recorder;
use super::state::{OpenSession, Setup};
use crate::config::Config;
use crate::record::store::Scope;
use crate::session::Session;

pub(super) struct TestSession {
    pub open: OpenSession,
    pub budget: Budget,
    pub folder: tempfile::TempDir,
}

impl TestSession {
    pub(super) fn new(configure: impl FnOnce(&mut Config)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::new(folder.path());
        configure(&mut config);
        let budget = Budget::new(&config);
        let setup = Setup::new(config).unwrap();
        let writer = setup.store.create_writer(crate::session::SessionId::random());
        Self { open: OpenSession::new(setup, writer), budget, folder }
    }

    pub(super) fn recorder<'a>(&'a mut self, emit: EventSink<'a>) -> Recorder<'a> {
        Recorder::new(&mut self.open.writer, emit, self.open.setup.config.redaction(), self.budget.clone())
    }

    /// The session as another process would read it.
    pub(super) fn on_disk(&self) -> Session {
        self.open.setup.store.read(self.open.writer.id(), Scope::Whole).unwrap().0
    }
}
