//! `qport load-session`

use qport::history::{Inspection, NextRequest, SessionStatus};
use qport::plugin::ResumableSession;
use qport::{Config, SessionId};
use serde::Serialize;

use crate::cli::failure::{Exit, Failure, Kind, Outcome, warn_of};
use crate::cli::screen::{Console, candidates, pick_session};
use crate::cli::settings::{Global, ProjectFlags};
use crate::cli::{lookup, projects, runtime, terminal, wording};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// An ID, a unique prefix, a title or `latest`; without one, pick from a list
    #[arg(conflicts_with = "all_projects")]
    id: Option<String>,
    /// Write Claude Code's files for it, and print the command that resumes it there
    #[arg(long)]
    claude: bool,
    #[command(flatten)]
    projects: ProjectFlags,
}

#[derive(Serialize)]
struct Loaded {
    #[serde(flatten)]
    inspection: Inspection,
    next_request: NextRequest,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let own = global.store()?;
        let (id, mut config) = match self.id {
            Some(query) => (lookup::resolve(&own, &query, || global.loaded_config())?, global.config()),
            None => pick(&self.projects, global)?,
        };
        if self.claude {
            return load_into_claude(&id, &config, global);
        }
        if let Err(error) = config.load_settings() {
            terminal::warn(&format!("the estimate leaves out your settings: {error}"));
        }
        let store = config.store()?;
        let history = config.history()?;
        let loaded = Loaded { inspection: history.inspect(&id)?, next_request: history.next_request(&id)? };
        warn_of(&loaded.inspection.warnings);
        store.hand_over(&id)?;
        if global.json { terminal::print_json(&loaded) } else { describe(loaded) }?;
        if store.directory() != own.directory()
            && let Some(way) = projects::way_to(id.as_str(), own.directory())
        {
            terminal::note(&way);
        }
        Ok(Exit::Done)
    }
}

fn load_into_claude(id: &SessionId, config: &Config, global: &Global) -> Outcome {
    #[derive(Serialize)]
    struct Resumable {
        #[serde(flatten)]
        session: ResumableSession,
        command: String,
    }
    let history = config.history()?;
    global.watch(history.store());
    let session = history.load_into_claude(id)?;
    let quoted = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
    let mut command = format!("claude --resume {}", quoted(&session.resume));
    // Claude Code looks for the session under the folder in which it starts.
    let folder = config.working_dir.canonicalize()?;
    if folder != std::env::current_dir()? {
        command = format!("cd {} && {command}", quoted(&folder.display().to_string()));
    }
    global.report(&Resumable { session, command: command.clone() }, &command)
}

/// The picked session, and the settings that lead to its project.
pub(super) fn pick(projects: &ProjectFlags, global: &Global) -> Result<(SessionId, Config), Failure> {
    let mut sessions = projects.gather(global, |project| candidates(&project.store, &project.config))?;
    if global.json || !terminal::can_ask() || sessions.is_empty() {
        return Err(Failure::usage("name a session; `qport list-sessions` shows them"));
    }
    sessions.sort_by_key(|session| std::cmp::Reverse(session.row.0.updated_at));
    let picked = runtime::block_on(async { Ok::<_, Failure>(pick_session(&mut Console::open()?, &sessions).await) })??;
    let (session, config) =
        &picked.ok_or_else(|| Failure::new(Kind::Interrupted, "no session was picked", "nothing has changed"))?.row;
    Ok((session.session_id.clone(), Config::clone(config)))
}

fn price(NextRequest { tokens, cost_usd, is_cached, compacted_from, .. }: NextRequest) -> String {
    let how = match compacted_from {
        Some(before) => format!("compacted first from {before}"),
        None if is_cached => "from the cache".to_owned(),
        None => "not cached".to_owned(),
    };
    format!("about {tokens} tokens ({how}), {cost_usd}")
}

fn describe(Loaded { inspection: Inspection { summary, drift, .. }, next_request }: Loaded) -> std::io::Result<()> {
    terminal::print_fields(&[
        ("Session-ID", summary.session_id.to_string()),
        ("Title", summary.title),
        ("Messages", summary.message_count.to_string()),
        ("Created", wording::local_time(summary.created_at)),
        ("Updated", wording::local_time(summary.updated_at)),
        ("Next request", price(next_request)),
    ])?;
    terminal::print(&match drift {
        Some(drift) => format!("Changed since:\n  {}", drift.to_string().replace('\n', "\n  ")),
        None => "Changed since: nothing".to_owned(),
    })?;
    terminal::print(match summary.status {
        SessionStatus::Running => {
            "A turn is running. Ready after it: `qport send --wait PROMPT` continues this session."
        }
        SessionStatus::Interrupted => {
            "Ready. Its last turn was interrupted; the next `qport bootstrap` or `qport send` continues it."
        }
        _ => "Ready. The next `qport bootstrap` or `qport send` continues this session.",
    })
}
