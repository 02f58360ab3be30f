//! `qport rewind-session`

use qport::{Rewind, RewindPlan};
use serde_json::json;

use crate::cli::failure::Outcome;
use crate::cli::settings::{Global, SessionArg};
use crate::cli::terminal;

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Go back to the end of this turn; 0 is the start
    #[arg(long, value_name = "TURN", group = "target")]
    to: Option<usize>,
    /// Take back the last rewind, and all that followed it
    #[arg(long, group = "target")]
    undo: bool,
    /// Rewind only the files
    #[arg(long, conflicts_with = "conversation_only")]
    files_only: bool,
    /// Rewind only the conversation
    #[arg(long)]
    conversation_only: bool,
    /// Do it without asking; off a terminal, leaving this out only previews
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let id = self.session.resolve(global)?;
        let mut request = self.to.map_or_else(Rewind::undo, Rewind::to);
        (request.files, request.conversation) = (!self.conversation_only, !self.files_only);
        let plan = global.history()?.plan_rewind(&id, request)?;
        if !global.json {
            terminal::print(&preview(&plan))?;
        }
        let is_applied = self.yes || (!global.json && plan.conflicts.is_empty() && terminal::confirm("Rewind?"));
        let mut report = json!(plan);
        report["applied"] = json!(is_applied);
        let text = if is_applied {
            plan.apply()?;
            format!("Done. `qport rewind-session {id} --undo` takes it back.")
        } else if plan.conflicts.is_empty() {
            "Nothing was changed. Pass --yes to rewind.".to_owned()
        } else {
            "Nothing was changed. Take those lines back by hand, or pass --conversation-only.".to_owned()
        };
        global.report(&report, &text)
    }
}

fn preview(plan: &RewindPlan) -> String {
    let files = [("restore", &plan.restored), ("remove", &plan.removed), ("conflict", &plan.conflicts)]
        .into_iter()
        .flat_map(|(verb, names)| names.iter().map(move |name| format!("{verb:<9}{name}")));
    let turns = plan.dropped_turns.iter().map(|turn| format!("drop     turn {turn} from the conversation"));
    let closing = "Ignored files, and those over 8 MiB, are never recorded and stay as they are.".to_owned();
    files.chain(turns).chain([closing]).collect::<Vec<_>>().join("\n")
}
