//! `qport import-session`

use std::path::PathBuf;

use qport::History;
use qport::history::{AgentKind, ImportableSession};

use crate::cli::failure::{Exit, Failure, Kind, Outcome, warn_of};
use crate::cli::settings::Global;
use crate::cli::{terminal, wording};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// A file, or the ID of a session of Claude Code, Codex or pi; without one, list those of this workspace
    #[arg(value_name = "PATH|ID")]
    source: Option<String>,
    /// Import all their sessions of this workspace
    #[arg(long, conflicts_with = "source")]
    all: bool,
    /// Put a session's JSON file in that session's place, although it has changed or left out messages
    #[arg(long, requires = "source")]
    replace: bool,
    /// Store secrets as they are
    #[arg(long)]
    no_redact: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        // Catching up with the store could set aside the very file that is to replace its session.
        if !self.replace {
            global.store()?;
        }
        let mut config = global.config();
        config.redact = !self.no_redact;
        let history = config.history()?;
        let sources = match self.source {
            Some(path) if config.working_dir.join(&path).exists() || path.contains(['/', '.']) => {
                vec![PathBuf::from(path)]
            }
            Some(id) => vec![find(&history, &id)?],
            None if self.all => history.importable_sessions().into_iter().map(|session| session.source).collect(),
            None => return list(history.importable_sessions(), global),
        };

        let mut imports = Vec::new();
        let mut exit = Exit::Done;
        for source in sources {
            let imported = if self.replace { history.import_replacing(&source) } else { history.import(&source) };
            match imported.map_err(Failure::from) {
                Ok(import) => imports.push(import),
                // One session that is busy or damaged must not hold up the others.
                Err(failure) if self.all => exit = failure.report(false),
                Err(failure) => return Err(failure),
            }
        }
        if global.json {
            terminal::print_json(&imports)?;
            return Ok(exit);
        }
        if imports.is_empty() {
            terminal::print("Nothing was imported.")?;
        }
        for import in imports {
            let added =
                format!("{} from {}", wording::counted(import.added_messages, "message"), import.source.display());
            terminal::print_fields(&[("Session-ID", import.session_id.to_string()), ("Added", added)])?;
            warn_of(&import.warnings);
        }
        Ok(exit)
    }
}

fn find(history: &History, prefix: &str) -> Result<PathBuf, Failure> {
    const HINT: &str = "`qport import-session` lists the other agents' sessions of this workspace";
    let mut found = history.importable_sessions();
    found.retain(|session| !prefix.is_empty() && session.source_id.starts_with(&prefix.to_lowercase()));
    match &found[..] {
        [session] => Ok(session.source.clone()),
        [] => Err(Failure::new(
            Kind::NoSuchSession,
            format!("Claude Code, Codex and pi have no session {prefix:?} here"),
            HINT,
        )),
        _ => {
            let ids: Vec<_> = found.iter().map(|session| session.source_id.as_str()).collect();
            Err(Failure::new(
                Kind::AmbiguousSession,
                format!("{prefix:?} matches several sessions: {}", ids.join(", ")),
                HINT,
            ))
        }
    }
}

fn list(sessions: Vec<ImportableSession>, global: &Global) -> Outcome {
    if global.json {
        terminal::print_json(&sessions)?;
    } else if sessions.is_empty() {
        terminal::print("Claude Code, Codex and pi have no sessions for this workspace.")?;
    } else {
        let rows = sessions.into_iter().map(|session| {
            let copy = session.session_id.map(|id| id.to_string()).unwrap_or_default();
            // The others' IDs start with the time, and agree in their first part for a minute.
            let width = if session.agent == AgentKind::ClaudeCode { 8 } else { 13 };
            [
                format!("{:.width$}", session.source_id),
                session.agent.to_string(),
                session.title,
                wording::local_time(session.updated_at),
                copy,
            ]
        });
        terminal::print_table(["ID", "Agent", "Title", "Updated", "Imported as"], &[2], rows)?;
        terminal::hint("import one with `qport import-session ID`, or all with --all");
    }
    Ok(Exit::Done)
}
