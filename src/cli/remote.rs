//! What the commands need of the remote.

use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use qport::remote::{Remote, Transfer};
use qport::{Config, SessionId};
use serde::Serialize;

use super::failure::{Exit, Failure, Outcome};
use super::settings::Global;
use super::wording;
use super::{runtime, terminal};

const SESSIONS_AT_ONCE: usize = 8;

/// The remote, for a command that cannot do without one.
pub(super) fn connect(global: &Global) -> Result<Remote, Failure> {
    load_and_connect(&mut global.config(), global)
}

/// Like [`connect`], and leaves the settings loaded in `config`.
pub(super) fn load_and_connect(config: &mut Config, global: &Global) -> Result<Remote, Failure> {
    global.store()?;
    let is_trusted = config.load_settings()?.is_trusted;
    config.connect_remote()?.inspect(|remote| global.watch(remote.store())).ok_or_else(|| {
        let or_trust = if is_trusted { "" } else { ", or allow this checkout's settings with `qport trust`" };
        Failure::usage(format!(
            "no remote is set; set QPORT_REMOTE to s3://BUCKET/PREFIX, file:///FOLDER or git+URL{or_trust}"
        ))
    })
}

/// Pushes a change that no turn has made, as a turn would: a failure is a warning.
pub(super) fn push_if_set(config: Option<Config>, id: &SessionId) {
    let Some(config) = config.filter(|config| config.remote.is_some() && config.push != qport::remote::Push::Never)
    else {
        return;
    };
    match runtime::block_on(config.push_briefly(id)) {
        Ok(Ok(Some(transfer))) => tell_of_fork(&transfer),
        Ok(Ok(None)) => {}
        Ok(Err(error)) => {
            terminal::warn(&format!("the session is safe here, but not in step with the remote. {error}"))
        }
        Err(error) => terminal::warn(&error.to_string()),
    }
}

/// With `remote_files`, brings in the sessions that teammates have pushed. A failure is a warning.
pub(super) fn pull_teammates(global: &Global) {
    let has_files = |config: &Config| config.remote_files && config.push != qport::remote::Push::Never;
    let Some(config) = global.loaded_config().filter(has_files) else { return };
    let pull = async {
        let Some(remote) = config.connect_remote()? else { return Ok(None) };
        Report::gather(&remote, &remote.news().await?, true, async |id| remote.pull(id).await).await.map(Some)
    };
    let failure = match runtime::block_on(pull).unwrap_or_else(|error| Err(error.into())) {
        Ok(report) => report.and_then(|report| report.failures.into_iter().next()).map(|failed| failed.error),
        Err(failure) => Some(failure),
    };
    if let Some(failure) = failure {
        terminal::warn(&format!("sessions of other machines may be missing here: {failure}"));
    }
}

fn tell_of_fork(Transfer { session_id, fork, .. }: &Transfer) {
    if let Some(fork) = fork {
        terminal::warn(&format!(
            "{session_id} has gone on elsewhere too, so this machine continues as its fork {fork}"
        ));
    }
}

/// What `push-session` and `pull-session` print.
#[derive(Serialize)]
pub(super) struct Report {
    remote: String,
    pub sessions: Vec<Transfer>,
    failures: Vec<FailedSession>,
}

#[derive(Serialize)]
struct FailedSession {
    session_id: SessionId,
    error: Failure,
}

impl Report {
    /// Runs `transfer` for each session, and shows how far it is. Among several, one that fails does not stop the others.
    pub(super) async fn gather(
        remote: &Remote,
        ids: &[SessionId],
        goes_on: bool,
        transfer: impl AsyncFn(&SessionId) -> qport::Result<Transfer>,
    ) -> Result<Self, Failure> {
        let style = ProgressStyle::with_template("{spinner} {pos}/{len} sessions {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(ids.len() as u64).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
        bar.enable_steady_tick(std::time::Duration::from_millis(100));
        let mut report = Self { remote: remote.address().to_owned(), sessions: Vec::new(), failures: Vec::new() };
        let mut outcomes =
            stream::iter(ids).map(async |id| (id, transfer(id).await)).buffer_unordered(SESSIONS_AT_ONCE);
        let mut bytes = 0;
        while let Some((id, outcome)) = outcomes.next().await {
            match outcome {
                Ok(transfer) => {
                    bytes += transfer.bytes;
                    report.sessions.push(transfer);
                }
                Err(error) if goes_on => {
                    report.failures.push(FailedSession { session_id: id.clone(), error: error.into() })
                }
                Err(error) => return Err(error.into()),
            }
            bar.set_message(bytesize::ByteSize(bytes).to_string());
            bar.inc(1);
        }
        report.sessions.sort_by(|a, b| a.session_id.cmp(&b.session_id));
        Ok(report)
    }

    /// Prints it for people, unless `--json` is given, and tells of forks and failures in any case.
    pub(super) fn show(&self, global: &Global) -> Outcome {
        for transfer in &self.sessions {
            tell_of_fork(transfer);
        }
        let exit = self.explain_failures();
        let moved: Vec<_> = self.sessions.iter().filter(|transfer| transfer.bytes > 0).collect();
        if !global.json {
            for Transfer { session_id, pulled_messages, pushed_messages, bytes, .. } in &moved {
                let pulled = wording::counted(*pulled_messages, "message");
                let size = bytesize::ByteSize(*bytes);
                terminal::print(&format!("{session_id}: {pulled} pulled, {pushed_messages} pushed ({size})"))?;
            }
            if moved.is_empty() && self.failures.is_empty() {
                terminal::print("No message was new.")?;
            }
        }
        Ok(exit)
    }

    pub(super) fn explain_failures(&self) -> Exit {
        for failed in &self.failures {
            failed.error.explain();
        }
        self.failures.first().map_or(Exit::Done, |failed| failed.error.exit())
    }
}

/// Some remotes' addresses in a sentence. `None` if there are none.
pub(super) fn listed(addresses: &[String]) -> Option<String> {
    let names: Vec<_> = addresses.iter().map(|address| if address.is_empty() { "a remote" } else { address }).collect();
    (!names.is_empty()).then(|| names.join(" and "))
}
