//! The projects that the viewer shows, and the address of each page.

use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect};
use axum::routing::{MethodRouter, get};
use maud::{Markup, html};
use qport::SessionId;
use serde::de::DeserializeOwned;

use super::{access, blame, layout, list, session, usage};
use crate::cli::failure::{Failure, Kind};
use crate::cli::projects::Project;
use crate::cli::settings::Global;

pub(in crate::cli) struct Viewer {
    /// The first part of every path.
    pub(super) token: String,
    /// The one in which it was started comes first. An address names each by its place here.
    pub(super) projects: Vec<Project>,
}

pub(super) type Page = Result<Markup, Failure>;

impl Viewer {
    pub(in crate::cli) fn new(global: &Global) -> Result<Self, Failure> {
        let store = global.store()?;
        let mut config = global.config();
        // A patch names its files from the root, and so do these pages.
        let start = std::path::absolute(&config.working_dir)?;
        config.working_dir = start.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&start).to_owned();
        config.sessions_dir = config.sessions_dir.map(|_| store.directory().to_owned());
        let projects = [Project::of(config, store.clone())].into_iter().chain(Project::others(&store)).collect();
        Ok(Self { token: format!("{:032x}", rand::random::<u128>()), projects })
    }

    pub(in crate::cli) fn routes(self) -> Router {
        let file = |kind: &'static str, text: String| get(async move || ([(header::CONTENT_TYPE, kind)], text));
        let style = [qport::html::STYLE, include_str!("viewer.css")].concat();
        let home = self.home();
        let at = |name: &str| format!("{home}{name}");
        let to_home = Redirect::temporary(&home);
        let viewer = Arc::new(self);
        Router::new()
            .route(home.trim_end_matches('/'), get(async || to_home))
            .route(&home, page(list::page))
            .route(&at("session"), page(session::page))
            .route(&at("entries"), page(session::entries))
            .route(&at("changes"), page(session::changes))
            .route(&at("commits"), page(session::commits))
            .route(&at("subagents"), page(session::subagents))
            .route(&at("blame"), page(blame::page))
            .route(&at("usage"), page(usage::page))
            .route(&at("viewer.css"), file("text/css; charset=utf-8", style))
            .route(&at("viewer.js"), file("text/javascript; charset=utf-8", include_str!("viewer.js").to_owned()))
            .layer(axum::middleware::from_fn_with_state(Arc::clone(&viewer), access::guard))
            .with_state(viewer)
    }

    /// The path of the first page. All others lie beside it, so links are relative.
    pub(in crate::cli) fn home(&self) -> String {
        format!("/{}/", self.token)
    }

    pub(super) fn project(&self, number: usize) -> Result<&Project, Failure> {
        self.projects.get(number).ok_or_else(|| Failure::usage("there is no such project; go back to the list"))
    }
}

/// A page is made from its query alone. That reads files, so it runs beside the server.
fn page<Q: DeserializeOwned + Send + 'static>(make: fn(&Viewer, Q) -> Page) -> MethodRouter<Arc<Viewer>> {
    get(async move |State(viewer): State<Arc<Viewer>>, Query(query): Query<Q>| {
        match qport::io::unblock(move || make(&viewer, query)).await {
            Ok(markup) => Html(markup.0).into_response(),
            Err(failure) => {
                let status = match failure.kind {
                    Kind::NoSuchSession => StatusCode::NOT_FOUND,
                    Kind::Usage => StatusCode::BAD_REQUEST,
                    _ => StatusCode::INTERNAL_SERVER_ERROR,
                };
                let body = html! { h1 { "This cannot be shown" } p.problem { (failure) } };
                (status, Html(layout::page("Error", &body).0)).into_response()
            }
        }
    })
}

/// What people call a project: its folder's own name.
pub(super) fn short_name(project: &Project) -> String {
    Path::new(&project.name).file_name().map_or_else(|| project.name.clone(), |name| name.display().to_string())
}

/// A relative address.
pub(super) fn link(page: &str, query: &[(&str, &dyn ToString)]) -> String {
    let pairs = query.iter().map(|(name, value)| (name, value.to_string()));
    format!("{page}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

/// Turn 0 is the top of the session.
pub(super) fn link_to_turn(project: usize, id: &SessionId, turn: usize) -> String {
    match turn {
        0 => link("session", &[("project", &project), ("id", id)]),
        _ => format!("{}#turn-{turn}", link("session", &[("project", &project), ("id", id), ("turn", &turn)])),
    }
}
