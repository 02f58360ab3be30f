//! Keeps a turn's session in step with the remote. Whatever goes wrong there is a warning.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::recorder::Recorder;
use crate::config::Config;
use crate::record::remote::{Exchange, Occasion, Pace, Push, Remote, Transfer};
use crate::record::store::{SharedWriter, Store};
use crate::{Error, Result, Warning, WarningKind};

/// After a failure the remote is left alone for this long, so that a dead one does not hold up every step.
const REST: Duration = Duration::from_secs(20);
/// An interrupted turn is pushed too, since a cancelled CI job ends that way, but not for longer than this.
const AFTER_INTERRUPT: Duration = Duration::from_secs(3);

/// It does nothing without a remote. Clones serve the same session.
#[derive(Debug, Clone)]
pub(super) struct RemoteSync {
    exchange: Option<Exchange>,
    pushes_calls: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Debug, Default)]
struct State {
    /// Whether the last exchange found the session there, so that a push need not look first.
    is_in_step: bool,
    /// The length of the transcript at the last push.
    pushed_messages: usize,
    failed_at: Option<Instant>,
}

/// The remote that turns are pushed to. `None` if there is none, or the settings turn pushing off.
///
/// It shares `store`, and with that the pack indexes that the caller has read already.
pub(super) fn remote_for_turns(config: &Config, store: &Store) -> Result<Option<Remote>> {
    if config.push == Push::Never {
        return Ok(None);
    }
    let remote = config.remote_for(Occasion::Turn)?;
    Ok(remote.map(|Remote(exchange)| Remote(exchange.with_store(store.clone()))))
}

impl RemoteSync {
    pub(super) fn new(config: &Config, store: &Store) -> Result<Self> {
        let exchange = remote_for_turns(config, store)?.map(|Remote(exchange)| exchange);
        Ok(Self { exchange, pushes_calls: config.push == Push::Call, state: Arc::default() })
    }

    /// A subagent's session is pushed only where it could be cut off with the machine. Its parent has its outcome.
    pub(super) fn for_subagent(&self) -> Self {
        let state = State { failed_at: self.state().failed_at, ..State::default() };
        let exchange = self.exchange.clone().filter(|_| self.pushes_calls);
        Self { exchange, pushes_calls: self.pushes_calls, state: Arc::new(Mutex::new(state)) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn if_awake(&self) -> Option<&Exchange> {
        self.exchange.as_ref().filter(|_| self.state().failed_at.is_none_or(|at| at.elapsed() > REST))
    }

    /// Takes in what other machines have added. It tries the remote even if that has just failed.
    pub(super) async fn pull(&self, writer: &mut SharedWriter, cancel: &CancellationToken) -> Vec<Warning> {
        let Some(exchange) = self.exchange.as_ref().filter(|_| writer.get().is_stored()) else { return Vec::new() };
        *self.state() = State::default();
        let mut report = Transfer::of(writer.id().clone());
        let Some(pulled) = cancel.run_until_cancelled(Box::pin(exchange.pull(writer, &mut report))).await else {
            return Vec::new();
        };
        let is_in_step = pulled.map(|is_there| is_there && report.fork.is_none());
        self.conclude(is_in_step, &report)
    }

    /// Before and after a call.
    pub(super) async fn push_call(&self, recorder: &mut Recorder<'_>, cancel: &CancellationToken) {
        // Without a new message there would be nothing to fork, and a rival's messages would land in this turn.
        if self.pushes_calls && recorder.session().head.metadata.message_count > self.state().pushed_messages {
            cancel.run_until_cancelled(self.push(recorder, Pace::MoreToCome)).await;
        }
    }

    /// At the end of a turn.
    pub(super) async fn push_turn(&self, recorder: &mut Recorder<'_>, cancel: &CancellationToken) {
        let interrupted = async {
            let was_interrupted_before = cancel.is_cancelled();
            cancel.cancelled().await;
            tokio::time::sleep(if was_interrupted_before { AFTER_INTERRUPT } else { Duration::ZERO }).await;
        };
        tokio::select! {
            biased;
            () = self.push(recorder, Pace::Last) => {}
            () = interrupted => {
                let kind = WarningKind::NotPushed(recorder.session().id().clone());
                recorder.warn(kind, "the turn is not on the remote yet, and goes there with the next one");
            }
        }
    }

    async fn push(&self, recorder: &mut Recorder<'_>, pace: Pace) {
        let Some(exchange) = self.if_awake().filter(|_| recorder.writer().get().is_stored()) else { return };
        let mut report = Transfer::of(recorder.writer().id().clone());
        let is_in_step = std::mem::take(&mut self.state().is_in_step);
        let pushed = Box::pin(exchange.push(recorder.writer(), is_in_step, pace, &mut report)).await;
        let metadata = recorder.session().head.metadata.clone();
        self.state().pushed_messages = metadata.message_count;
        recorder.settings.parent = metadata.settings.parent;
        recorder.report(self.conclude(pushed.map(|()| true), &report));
    }

    fn conclude(
        &self,
        is_in_step: Result<bool>,
        Transfer { session_id: id, fork, has_new_files, .. }: &Transfer,
    ) -> Vec<Warning> {
        let mut state = self.state();
        state.is_in_step = matches!(is_in_step, Ok(true));
        state.failed_at = is_in_step.is_err().then(Instant::now);
        let mut warnings = Vec::new();
        if let Some(fork) = fork {
            let message = format!("{id} has gone on elsewhere too, so this machine continues as its fork {fork}");
            warnings.push(Warning::new(WarningKind::Remote, message));
        }
        if *has_new_files {
            warnings.push(Warning::new(WarningKind::FilesElsewhere(id.clone()), "files were changed elsewhere"));
        }
        if let Err(error) = is_in_step {
            let kind = match &error {
                Error::RemovedFromRemote { id, .. } => WarningKind::NotPushed(id.clone()),
                _ => WarningKind::Remote,
            };
            warnings.push(Warning::new(
                kind,
                format!("the session is safe here, but not in step with the remote. {error}"),
            ));
        }
        warnings
    }
}
