//! `qport trust`

use serde_json::json;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::settings::Global;
use crate::cli::{answers, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// Trust them without asking
    #[arg(long, short)]
    yes: bool,
    /// Withdraw the trust
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let mut config = global.config();
        let found = config.load_settings()?;
        let listing: String =
            found.requests.iter().map(|request| format!("  {}\n", terminal::inert_line(request))).collect();
        if !global.json && !listing.is_empty() {
            terminal::write(&format!("This checkout asks for:\n{listing}"))?;
        }
        let verdict = if self.revoke {
            config.trust(&[]).map(|()| "They are not trusted any more.")?
        } else if found.requests.is_empty() {
            "This checkout asks for nothing that needs trust."
        } else if found.is_trusted {
            "They are trusted already."
        } else if self.yes
            || (!global.json && answers::confirm("Any hook or server in this list would run as you. Trust all of it?"))
        {
            config.trust(&found.requests).map(|()| "They are trusted, each until it changes.")?
        } else {
            return Err(Failure::usage(
                "nothing was trusted; to trust the list, answer yes on a terminal or pass --yes",
            ));
        };
        global.report(&json!({"trusted": !self.revoke, "requests": found.requests}), verdict)
    }
}
