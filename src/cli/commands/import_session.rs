//! `qport import-session`

use std::path::PathBuf;

use qport::{ClaudeSession, History};

use crate::cli::failure::{Exit, Failure, Kind, Outcome};
use crate::cli::settings::Global;
use crate::cli::terminal;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// A file, or the ID of a Claude Code session; without one, list those of this workspace
    #[arg(value_name = "PATH|ID")]
    source: Option<String>,
    /// Import every Claude Code session of this workspace
    #[arg(long, conflicts_with = "source")]
    all: bool,
    /// Store secrets as they are
    #[arg(long)]
    no_redact: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let mut config = global.config();
        config.redact = !self.no_redact;
        let history = config.history()?;
        let sources = match self.source {
            Some(path) if config.working_dir.join(&path).exists() || path.contains(['/', '.']) => {
                vec![PathBuf::from(path)]
            }
            Some(id) => vec![find(&history, &id)?],
            None if self.all => history.claude_sessions().into_iter().map(|session| session.source).collect(),
            None => return list(history.claude_sessions(), global),
        };

        let (mut imports, mut exit) = (Vec::new(), Exit::Done);
        for source in sources {
            match history.import(&source).map_err(Failure::from) {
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
                format!("{} from {}", terminal::counted(import.added_messages, "message"), import.source.display());
            terminal::print_fields(&[("Session-ID", import.session_id.to_string()), ("Added", added)])?;
            import.warnings.iter().for_each(|warning| terminal::warn(warning));
        }
        Ok(exit)
    }
}

fn find(history: &History, prefix: &str) -> Result<PathBuf, Failure> {
    const HINT: &str = "`qport import-session` lists Claude Code's sessions of this workspace";
    let mut found = history.claude_sessions();
    found.retain(|session| !prefix.is_empty() && session.source_id.starts_with(&prefix.to_lowercase()));
    match &found[..] {
        [session] => Ok(session.source.clone()),
        [] => Err(Failure::new(Kind::NoSuchSession, format!("Claude Code has no session {prefix:?} here"), HINT)),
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

fn list(sessions: Vec<ClaudeSession>, global: &Global) -> Outcome {
    if global.json {
        terminal::print_json(&sessions)?;
    } else if sessions.is_empty() {
        terminal::print("Claude Code has no sessions for this workspace.")?;
    } else {
        let rows = sessions.into_iter().map(|session| {
            let copy = session.session_id.map(|id| id.to_string()).unwrap_or_default();
            [format!("{:.8}", session.source_id), session.title, terminal::local_time(session.updated_at), copy]
        });
        terminal::print_table(["ID", "Title", "Updated", "Imported as"], &[1], rows)?;
        terminal::hint("import one with `qport import-session ID`, or all with --all");
    }
    Ok(Exit::Done)
}
