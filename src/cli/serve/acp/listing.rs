//! `session/list`

use agent_client_protocol_schema::v1::{ListSessionsRequest, ListSessionsResponse, SessionInfo};
use qport::Config;
use qport::history::{SessionStatus, SessionSummary};

use crate::cli::failure::Failure;
use crate::cli::projects::{Project, warn_of_left_out};

const PAGE: usize = 200;

/// The sessions of one folder's project, or of all that are known, newest first. A cursor counts those before its page.
pub(super) fn list(mut config: Config, request: ListSessionsRequest) -> Result<ListSessionsResponse, Failure> {
    let start = request
        .cursor
        .map_or(Ok(0), |cursor| cursor.parse().map_err(|_| Failure::usage(format!("{cursor:?} is no cursor"))))?;
    config.working_dir = request.cwd.clone().map_or_else(|| config.working_dir.canonicalize(), Ok)?;
    let store = config.store()?;
    let mut sessions: Vec<_> = store.list()?.into_iter().map(|session| (session, config.working_dir.clone())).collect();
    for Project { name, config, store } in request.cwd.is_none().then(|| Project::others(&store)).into_iter().flatten()
    {
        let listed = store.list().inspect_err(|error| warn_of_left_out(&name, error));
        sessions.extend(listed.into_iter().flatten().map(|session| (session, config.working_dir.clone())));
    }
    sessions.retain(|(session, _)| {
        !session.is_subagent && !matches!(session.status, SessionStatus::Damaged | SessionStatus::NewerFormat)
    });
    sessions.sort_by_key(|(session, _)| std::cmp::Reverse(session.updated_at));
    let next = Some(usize::saturating_add(start, PAGE)).filter(|next| *next < sessions.len());
    let describe = |(session, folder): (SessionSummary, _)| {
        SessionInfo::new(session.session_id.to_string(), folder)
            .title(session.title)
            .updated_at(session.updated_at.to_string())
    };
    Ok(ListSessionsResponse::new(sessions.into_iter().skip(start).take(PAGE).map(describe).collect())
        .next_cursor(next.map(|next| next.to_string())))
}
