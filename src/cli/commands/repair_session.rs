//! `qport repair-session`

use crate::cli::failure::{Exit, Outcome};
use crate::cli::settings::{Global, SessionArg};
use crate::cli::terminal;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let repair = global.store()?.repair(&self.session.resolve(global)?)?;

        if global.json {
            terminal::print_json(&repair)?;
        } else {
            let mut fields =
                vec![("Session-ID", repair.session_id.to_string()), ("Messages", repair.message_count.to_string())];
            fields.push(match &repair.original {
                Some(path) => ("Original", path.display().to_string()),
                None => ("File", "not damaged".to_owned()),
            });
            let label = if repair.original.is_some() { "Not salvaged" } else { "Note" };
            fields.extend(repair.losses.into_iter().map(|loss| (label, loss)));
            terminal::print_fields(&fields)?;
        }
        Ok(Exit::Done)
    }
}
