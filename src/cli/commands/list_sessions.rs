//! `qport list-sessions`

use std::collections::HashSet;
use std::path::PathBuf;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};
use qport::history::SessionSummary;
use qport::remote::RemoteSession;

use crate::cli::failure::{Exit, Outcome};
use crate::cli::projects::InProject;
use crate::cli::settings::{Global, ProjectFlags};
use crate::cli::{remote, runtime, terminal, wording};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// Show only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Show only those changed since a date (2026-01-31) or for a time (3d, 12h)
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Show only those last on this branch
    #[arg(long)]
    branch: Option<String>,
    /// Show only those that read or changed this file, or one in this folder
    #[arg(long, value_name = "PATH", conflicts_with_all = ["trash", "all_projects"])]
    file: Option<PathBuf>,
    /// Show only those whose changes this commit holds, or this range, such as main..HEAD
    #[arg(long, value_name = "REV", conflicts_with_all = ["trash", "all_projects"])]
    commit: Option<String>,
    /// List the deleted sessions
    #[arg(long)]
    trash: bool,
    /// Show the sessions of subagents in the table too
    #[arg(long)]
    subagents: bool,
    /// List the sessions on the remote, and who wrote to each last
    #[arg(long, conflicts_with_all = ["trash", "file", "commit"])]
    remote: bool,
    #[command(flatten)]
    projects: ProjectFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        if self.remote {
            return self.list_remote(global);
        }
        let store = global.store()?;
        if self.commit.is_some() {
            remote::pull_teammates(global);
        }
        let mut sessions = self
            .projects
            .gather(global, |project| if self.trash { project.store.list_trash() } else { project.store.list() })?;
        sessions.sort_by_key(|session| std::cmp::Reverse(session.row.updated_at));
        let is_empty = sessions.is_empty();
        sessions.retain(|session| self.shows(&session.row, global));
        if let Some(path) = &self.file {
            let history = global.history()?;
            sessions.retain(|session| history.has_touched(&session.row.session_id, path).unwrap_or(false));
        }
        if let Some(revision) = &self.commit {
            let links = global.history()?.sessions_of(revision)?;
            let linked: HashSet<_> = links.iter().map(|link| &link.session_id).collect();
            sessions.retain(|session| linked.contains(&session.row.session_id));
        }
        sessions.truncate(self.limit.unwrap_or(usize::MAX));

        if global.json {
            terminal::print_json(&sessions)?;
        } else if sessions.is_empty() && self.commit.is_some() {
            terminal::print("No session here is known to have made those changes.")?;
        } else if is_empty {
            terminal::print(if self.trash {
                "The trash is empty."
            } else {
                "No sessions yet. Start one with `qport bootstrap PROMPT`."
            })?;
        } else {
            let current = store.current();
            let rows = sessions.into_iter().map(|InProject { row: session, project }| {
                let mark = if current.as_ref() == Some(&session.session_id) { " *" } else { "" };
                let updated = wording::local_time(session.updated_at);
                let count = session.message_count.to_string();
                let place = [project, session.branch].into_iter().flatten().collect::<Vec<_>>().join(" · ");
                [
                    format!("{}{mark}", session.session_id),
                    session.title,
                    place,
                    updated,
                    count,
                    session.status.to_string(),
                ]
            });
            let place = if self.projects.all_projects { "Project and branch" } else { "Branch" };
            terminal::print_table(["ID", "Title", place, "Updated", "Msgs", "Status"], &[1, 2], rows)?;
        }
        Ok(Exit::Done)
    }

    fn shows(&self, session: &SessionSummary, global: &Global) -> bool {
        (global.json || self.subagents || !session.is_subagent)
            && self.since.is_none_or(|since| session.updated_at >= since)
            && (self.branch.is_none() || session.branch == self.branch)
    }

    fn list_remote(&self, global: &Global) -> Outcome {
        let remote = remote::connect(global)?;
        let all_projects = self.projects.all_projects;
        let mut sessions = runtime::block_on(remote.list())??;
        let others = sessions.extract_if(.., |session| !all_projects && !session.is_of_this_project).count();
        sessions.retain(|session| self.shows(&session.summary, global));
        sessions.truncate(self.limit.unwrap_or(usize::MAX));
        if global.json {
            terminal::print_json(&sessions)?;
        } else if sessions.is_empty() {
            terminal::print(&format!("No sessions to show on {}.", remote.address()))?;
        } else {
            let rows = sessions.into_iter().map(|RemoteSession { summary, written_by, project, .. }| {
                let title = if all_projects { format!("{project} · {}", summary.title) } else { summary.title };
                let updated = wording::local_time(summary.updated_at);
                let count = summary.message_count.to_string();
                [summary.session_id.to_string(), title, written_by, updated, count, summary.status.to_string()]
            });
            terminal::print_table(["ID", "Title", "Written by", "Updated", "Msgs", "Status"], &[1, 2], rows)?;
        }
        if others > 0 {
            terminal::hint(&format!("--all-projects shows {} of other projects", wording::counted(others, "session")));
        }
        Ok(Exit::Done)
    }
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim().to_lowercase();
    let local = || TimeZone::system().to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let ago = || {
        let span: Span = text.replace("yesterday", "1d").parse().ok()?;
        Timestamp::now().checked_sub(span.abs().to_duration(SpanRelativeTo::days_are_24_hours()).ok()?).ok()
    };
    text.parse().ok().or_else(local).or_else(ago).ok_or("write a date as 2026-01-31, or a time span as 2w, 3d or 12h")
}
