//! `qport rewind-session`

use qport::changes::Rewind;
use serde_json::json;

use crate::cli::failure::Outcome;
use crate::cli::render::rewind_preview;
use crate::cli::settings::{Global, SessionArg};
use crate::cli::{answers, terminal};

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
    /// Also take back the changes that the plan lists as uncertain, which may be someone else's
    #[arg(long, conflicts_with = "conversation_only")]
    include_uncertain: bool,
    /// Do it without asking; off a terminal, leaving this out only previews
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let id = self.session.resolve(global)?;
        let mut request = self.to.map_or_else(Rewind::undo, Rewind::to);
        request.files = !self.conversation_only;
        request.conversation = !self.files_only;
        request.uncertain = self.include_uncertain;
        let plan = global.history()?.plan_rewind(&id, request)?;
        if !global.json {
            terminal::print(&rewind_preview(&plan))?;
        }
        let is_applied = self.yes || (!global.json && plan.conflicts.is_empty() && answers::confirm("Rewind?"));
        let mut report = json!(plan);
        report["applied"] = json!(is_applied);
        let text = if is_applied {
            let hint = (request.conversation && plan.is_of_claude_code()).then(|| {
                format!("\nClaude Code still has its own conversation. To rewind that too, leave it, and run `qport load-session {id} --claude`.")
            });
            crate::cli::signals::held_back(|| plan.apply())??;
            format!("Done. `qport rewind-session {id} --undo` takes it back.{}", hint.unwrap_or_default())
        } else if plan.conflicts.is_empty() {
            "Nothing was changed. Pass --yes to rewind.".to_owned()
        } else {
            "Nothing was changed. Take those lines back by hand, or pass --conversation-only.".to_owned()
        };
        global.report(&report, &text)
    }
}
