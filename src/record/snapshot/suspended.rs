//! A watch that one process begins and another finishes, as the hooks before and after a call of Claude Code's do.

use std::fs::Metadata;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::activity::Activity;
use super::git_state::GitTraces;
use super::objects::{Objects, missing};
use super::record::Record;
use super::scan_cache;
use super::site::Site;
use super::watch::{Before, Reach, Watch};
use crate::Result;
use crate::session::{SessionId, SnapshotId};
use crate::system::process::ProcessId;

/// What a [`Watch`] has beside its opening record and the cached scan.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SuspendedWatch {
    pub opening: SnapshotId,
    pub at: Timestamp,
    activity: String,
    traces: Option<Box<GitTraces>>,
}

impl SuspendedWatch {
    /// Like [`Watch::begin`], for a call that runs in the process `holder`.
    pub(crate) fn begin(
        site: Site,
        session: &SessionId,
        reach: Reach,
        holder: ProcessId,
        cancel: &CancellationToken,
    ) -> Result<Option<(Self, Objects)>> {
        let cached = (reach == Reach::Anything).then(|| scan_cache::read(&site).map(Arc::new)).flatten();
        let Some((watch, opening, objects)) = Watch::begin(site, session, reach, cached.clone(), cancel)? else {
            return Ok(None);
        };
        match watch.scan() {
            Some(scan) if cached.is_some_and(|cached| cached.has_same_files(scan)) => {
                scan_cache::cache_scan(&watch.site, scan)?
            }
            // The look after the call must know which names were ignored before it, and which file had each name.
            Some(scan) => scan_cache::write(&watch.site, scan)?,
            None => {}
        }
        let activity = watch.activity.map(|activity| activity.suspend(holder)).transpose()?.unwrap_or_default();
        let traces = if let Before::Tree { traces, .. } = watch.before { Some(traces) } else { None };
        Ok(Some((Self { opening, at: watch.at, activity, traces }, objects)))
    }

    /// `started` is a file in the vault that was written just before the call.
    pub(crate) fn resume(&self, site: Site, session: &SessionId, started: Metadata) -> Result<Watch> {
        let (origin, before) = match (site.objects()?.named_record(&self.opening)?, self.traces.clone()) {
            (Record::TreeBefore { origin, root }, Some(traces)) => {
                (origin, Before::Tree { root, scan: scan_cache::read(&site).map(Arc::new), traces, started })
            }
            (Record::PathsBefore { origin, entries }, _) => (origin, Before::Paths(entries)),
            _ => return Err(missing()),
        };
        let activity = Activity::resume(&site, session, &self.activity);
        Ok(Watch { site, origin, activity, before, at: self.at, ran_from: None })
    }

    /// Tells other sessions that the call has changed nothing, because it never ran.
    pub(crate) fn withdraw(&self, site: &Site, session: &SessionId) -> Result<()> {
        Activity::resume(site, session, &self.activity).map_or(Ok(()), |activity| activity.end(Vec::new()))
    }
}
