//! Records what each call changes in the work tree.

use std::sync::Arc;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::engine::recorder::Recorder;
use crate::error::SnapshotFault;
use crate::record::history::close_unfinished;
use crate::record::snapshot::{Findings, Naming, PackCache, Reach, Scan, Watch, cache_scan};
use crate::record::store::{Change, Store};
use crate::session::{Checkpoint, CheckpointState, SessionId};
use crate::system::blocking::{unblock, with_grace};
use crate::system::text::one_line;
use crate::workspace::Workspace;
use crate::{Result, WarningKind};

/// A sync of less than this is awaited even after an interrupt, like that of the master.
const QUICK_SYNC_BYTES: u64 = 1 << 20;

/// Opens a checkpoint before a call, and closes it after. One that fails is reported, and the turn goes on.
pub(in crate::engine) struct Checkpointer {
    workspace: Workspace,
    store: Store,
    /// For a subagent, its parent. Other sessions know the two as one.
    parent: Option<SessionId>,
    cancel: CancellationToken,
    open: Vec<(Checkpoint, Watch, Naming)>,
    /// While background jobs run, a checkpoint stays open between the calls, for what they change.
    for_jobs: Option<Opened>,
    /// An agent does not tell when its jobs end.
    pub(super) has_agents_job: bool,
    last_scan: Option<Arc<Scan>>,
    /// Holding it spares each call of this turn the reading of every pack's index.
    _packs: PackCache,
    has_recorded: bool,
    /// Whether the calls belong to a turn whose prompt is not stored yet.
    is_before_prompt: bool,
    /// A work tree that could not be scanned is not tried again in this turn.
    has_scan_failed: bool,
    /// Nor is a merge.
    has_merge_failed: bool,
}

/// Names an open checkpoint by the time at which it began.
#[derive(Debug, Clone, Copy)]
pub(in crate::engine) struct Opened(Timestamp);

impl Checkpointer {
    pub(in crate::engine) fn new(
        workspace: &Workspace,
        store: &Store,
        parent: Option<SessionId>,
        cancel: &CancellationToken,
    ) -> Self {
        Self {
            workspace: workspace.clone(),
            store: store.clone(),
            parent,
            cancel: cancel.clone(),
            open: Vec::new(),
            for_jobs: None,
            has_agents_job: false,
            last_scan: None,
            _packs: store.pack_cache(),
            has_recorded: false,
            is_before_prompt: false,
            has_scan_failed: false,
            has_merge_failed: false,
        }
    }

    /// Another one for the same session, with nothing open.
    pub(super) fn sibling(&self, is_before_prompt: bool) -> Self {
        Self { is_before_prompt, ..Self::new(&self.workspace, &self.store, self.parent.clone(), &self.cancel) }
    }

    pub(super) fn store(&self) -> &Store {
        &self.store
    }

    /// Records what a call could change. An interrupt abandons that.
    #[tracing::instrument(name = "snapshot_before", level = "debug", skip_all)]
    pub(in crate::engine) async fn open(
        &mut self,
        recorder: &mut Recorder<'_>,
        reach: Reach,
        naming: Naming,
    ) -> Option<Opened> {
        let is_scan = reach == Reach::Anything;
        if is_scan && self.has_scan_failed {
            return None;
        }
        let workspace = self.workspace.clone();
        let store = self.store.clone();
        let cancel = self.cancel.clone();
        let session = self.parent.clone().unwrap_or_else(|| recorder.session().id().clone());
        let last_scan = self.last_scan.take_if(|_| is_scan);
        let is_first = last_scan.is_none() && recorder.session().head.workspace_context.checkpoints.is_empty();
        let beginning =
            unblock(move || Watch::begin(store.snapshot_site(&workspace)?, &session, reach, last_scan, &cancel));
        let begun = self.cancel.run_until_cancelled(beginning).await?.transpose()?;
        // A command of a template may come before anything else of a new session is stored.
        let recorded = recorder.ensure_stored().await.and(begun).and_then(|(watch, opening, _objects)| {
            Ok((record_new(recorder, CheckpointState::Open { opening }, watch.at, self.is_before_prompt)?, watch))
        });
        let (checkpoint, watch) = match recorded {
            Ok(recorded) => recorded,
            Err(_) if self.cancel.is_cancelled() => return None,
            Err(error) => {
                self.has_scan_failed |= is_scan;
                recorder.warn(WarningKind::Checkpoint, format!("this turn cannot be rewound: {error}"));
                return None;
            }
        };
        if let Some(scan) = watch.scan().filter(|_| is_first) {
            warn_of_unrecorded_files(recorder, scan);
        }
        let opened = Opened(checkpoint.at);
        self.has_recorded = true;
        self.open.push((checkpoint, watch, naming));
        Some(opened)
    }

    fn has_jobs(&self, recorder: &Recorder<'_>) -> bool {
        self.has_agents_job || !recorder.settings.jobs.is_empty()
    }

    /// It comes after a call, once that has said whether it started a job.
    pub(super) async fn watch_jobs(&mut self, recorder: &mut Recorder<'_>) {
        if self.has_jobs(recorder) && self.open.is_empty() && recorder.session().open_checkpoints().is_empty() {
            self.for_jobs = self.open(recorder, Reach::Anything, Naming::default()).await;
        }
    }

    /// It comes before a call that may write.
    pub(super) async fn stop_watching_jobs(&mut self, recorder: &mut Recorder<'_>) {
        if let Some(opened) = self.for_jobs {
            self.close(recorder, opened).await;
        }
    }

    /// Notes that a subagent is about to run as the session `subagent`, which records its calls by itself.
    pub(super) fn open_for_subagent(&self, recorder: &mut Recorder<'_>, subagent: SessionId) -> Result<()> {
        record_new(recorder, CheckpointState::Subagent { subagent }, Timestamp::now(), false).map(drop)
    }

    /// Records what a call has changed. If that would delay an interrupt, the checkpoint stays open.
    #[tracing::instrument(name = "snapshot_after", level = "debug", skip_all)]
    pub(super) async fn close(&mut self, recorder: &mut Recorder<'_>, Opened(at): Opened) {
        let Some(place) = self.open.iter().position(|(checkpoint, ..)| checkpoint.at == at) else { return };
        let (checkpoint, watch, naming) = self.open.remove(place);
        let has_jobs = self.for_jobs.take_if(|opened| opened.0 == at).is_some() || self.has_jobs(recorder);
        let mut is_merge_due = false;
        let recorded = match self.findings(watch, naming, has_jobs).await {
            Some(findings) => findings.and_then(|Findings { changes, scan, objects, until, .. }| {
                is_merge_due = objects.is_merge_due();
                self.last_scan = scan.or(self.last_scan.take());
                let until = self.parent.as_ref().map(|_| until);
                let closed = changes.map(|changes| Checkpoint {
                    state: CheckpointState::Closed { changes },
                    until,
                    ..checkpoint
                });
                recorder.record(Change::Closed { at, checkpoints: closed.into_iter().collect() })
            }),
            None => Err(SnapshotFault::Interrupted.into()),
        };
        if let Err(error) = recorded {
            recorder.warn(
                WarningKind::Checkpoint,
                format!("a rewind will list this call's changes to files as uncertain: {error}"),
            );
        }
        if is_merge_due {
            self.merge_packs(recorder).await;
        }
    }

    async fn merge_packs(&mut self, recorder: &mut Recorder<'_>) {
        if self.has_merge_failed {
            return;
        }
        let store = self.store.clone();
        let cancel = self.cancel.clone();
        let merging = unblock(move || store.merge_snapshots(&cancel));
        if let Some(Err(error)) = self.cancel.run_until_cancelled(merging).await {
            self.has_merge_failed = true;
            recorder.warn(WarningKind::Checkpoint, format!("the snapshots were not tidied: {error}"));
        }
    }

    /// What a call has changed, on disk. `None` if an interrupt has left no time for that.
    async fn findings(&self, watch: Watch, naming: Naming, has_jobs: bool) -> Option<Result<Findings>> {
        let abandoned = CancellationToken::new();
        let _abandon_on_return = abandoned.clone().drop_guard();
        let mut findings =
            match with_grace(&self.cancel, unblock(move || watch.finish(&naming, has_jobs, &abandoned))).await? {
                Ok(findings) if findings.objects.uncommitted_bytes() > 0 => findings,
                other => return Some(other),
            };
        let is_quick = findings.objects.uncommitted_bytes() < QUICK_SYNC_BYTES;
        let commit = unblock(move || findings.objects.commit().map(|()| findings));
        if is_quick { Some(commit.await) } else { with_grace(&self.cancel, commit).await }
    }

    /// Closes the checkpoints of turns that were cut off.
    pub(in crate::engine) async fn close_unfinished(&self, recorder: &mut Recorder<'_>) {
        let checkpoints = recorder.session().open_checkpoints();
        self.close_afterwards(recorder, checkpoints).await;
    }

    /// Takes over the checkpoints of a subagent that has ended. Others may still be running.
    pub(super) async fn close_for_subagent(&self, recorder: &mut Recorder<'_>, subagent: SessionId) {
        let mut checkpoints = recorder.session().open_checkpoints();
        let state = CheckpointState::Subagent { subagent };
        checkpoints.retain(|checkpoint| checkpoint.state == state);
        self.close_afterwards(recorder, checkpoints).await;
    }

    async fn close_afterwards(&self, recorder: &mut Recorder<'_>, checkpoints: Vec<Checkpoint>) {
        for checkpoint in checkpoints {
            let workspace = self.workspace.clone();
            let store = self.store.clone();
            let cancel = self.cancel.clone();
            let checkout = recorder.session().head.workspace_context.checkout.clone();
            let closing = unblock(move || close_unfinished(&workspace, &store, &checkpoint, &checkout, &cancel));
            let Some(closed) = with_grace(&self.cancel, closing).await else { return };
            let recorded = match closed {
                Ok(Some((change, _objects))) => recorder.with_writer(|writer| writer.record(change)).await,
                other => other.map(drop),
            };
            if let Some(error) = recorded.err().filter(|_| !self.cancel.is_cancelled()) {
                recorder.warn(
                    WarningKind::Checkpoint,
                    format!("the changes of a call that was cut off are not recorded yet: {error}"),
                );
            }
        }
    }

    /// Closes what the turn has left open, and tidies the snapshots.
    pub(in crate::engine) async fn finish(&mut self, recorder: &mut Recorder<'_>) {
        while let Some((checkpoint, ..)) = self.open.last() {
            self.close(recorder, Opened(checkpoint.at)).await;
        }
        if !self.has_recorded {
            return;
        }
        let workspace = self.workspace.clone();
        let store = self.store.clone();
        let cancel = self.cancel.clone();
        let scan = self.last_scan.take();
        let tidying = unblock(move || {
            scan.map_or(Ok(()), |scan| cache_scan(&store.snapshot_site(&workspace)?, &scan))?;
            store.prune_snapshots(&cancel)
        });
        if let Some(Err(error)) = self.cancel.run_until_cancelled(tidying).await {
            recorder.warn(WarningKind::Checkpoint, format!("the snapshots were not tidied: {error}"));
        }
    }
}

fn record_new(
    recorder: &mut Recorder<'_>,
    state: CheckpointState,
    at: Timestamp,
    is_before_prompt: bool,
) -> Result<Checkpoint> {
    let (turn, message) = {
        let metadata = &recorder.session().head.metadata;
        (Some(metadata.turn_count + usize::from(is_before_prompt)), metadata.message_count)
    };
    let checkpoint = Checkpoint { turn, message, at, until: None, state };
    recorder.record(Change::Checkpoint(checkpoint.clone())).map(|()| checkpoint)
}

fn warn_of_unrecorded_files(recorder: &mut Recorder<'_>, scan: &Scan) {
    let names: Vec<_> = scan.unrecorded_files().iter().map(|path| path.display().to_string()).collect();
    if !names.is_empty() {
        let names = one_line(&names.join(", "), 200);
        recorder.warn(
            WarningKind::Checkpoint,
            format!("checkpoints leave out ignored files, and these, which are over 8 MiB or unreadable: {names}"),
        );
    }
}
