//! `qport rewind-session`

use std::collections::BTreeMap;

use qport::{LeftFile, Rewind, RewindPlan};
use serde_json::json;

use crate::cli::failure::Outcome;
use crate::cli::settings::{Global, SessionArg};
use crate::cli::terminal;

/// A build or a merge can change thousands of files.
const LISTED_FOR_EACH_REASON: usize = 20;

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
    let has_uncertain = plan.left.iter().any(|left| left.is_uncertain);
    let flag = has_uncertain.then(|| "--include-uncertain takes back the uncertain changes too.".to_owned());
    let closing = "What the session's calls did not change stays as it is.".to_owned();
    files.chain(left_lines(&plan.left)).chain(turns).chain(flag).chain([closing]).collect::<Vec<_>>().join("\n")
}

fn left_lines(left: &[LeftFile]) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for file in left {
        let doubt = if file.is_uncertain { "uncertain: " } else { "" };
        by_reason.entry(format!("{doubt}{file}")).or_default().push(terminal::inert_line(&file.file));
    }
    let mut lines = Vec::new();
    for (reason, mut names) in by_reason {
        if names.len() > LISTED_FOR_EACH_REASON + 1 {
            let rest = names.split_off(LISTED_FOR_EACH_REASON);
            names.push(format!("{} more files", rest.len()));
        }
        lines.extend(names.iter().map(|name| format!("leave    {name} ({reason})")));
    }
    lines
}
