//! `qport plugin`: qport inside Claude Code.

mod hook;
mod install;

use qport::plugin::PluginScope;

pub(in crate::cli) use self::hook::answer as answer_hook;
use crate::cli::failure::{Exit, Outcome};
use crate::cli::settings::Global;
use crate::cli::{projects, runtime};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show what the plugin is made of, write it, and offer to import the existing sessions
    Install {
        #[command(flatten)]
        place: Place,
        /// Install and import without asking
        #[arg(long, short)]
        yes: bool,
        /// Leave the existing sessions alone
        #[arg(long)]
        no_import: bool,
    },
    /// Remove the plugin; every session stays
    Uninstall(Place),
    /// Show where the plugin is installed, and whether this project is recorded
    Status,
    /// Answer a hook of Claude Code's from standard input
    #[command(hide = true)]
    Hook,
    /// Take a session's journal into the store, and push it
    #[command(hide = true)]
    Sync {
        session: String,
        #[arg(long)]
        sweep: bool,
    },
}

#[derive(Debug, clap::Args)]
struct Place {
    /// Use this checkout's .claude folder, not the user's
    #[arg(long)]
    project: bool,
}

impl Place {
    fn scope(&self) -> PluginScope {
        if self.project { PluginScope::Project } else { PluginScope::User }
    }
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        match self.action {
            Action::Install { place, yes, no_import } => install::install(place.scope(), yes, !no_import, global),
            Action::Uninstall(place) => install::uninstall(place.scope(), global),
            Action::Status => install::status(global),
            Action::Hook => {
                hook::answer(global);
                Ok(Exit::Done)
            }
            Action::Sync { session, sweep } => {
                let store = runtime::block_on(qport::plugin::sync(&global.config(), &session, sweep))??;
                projects::remember(&store);
                Ok(Exit::Done)
            }
        }
    }
}
