//! What a rewind would do, or a pull of files.

use std::collections::BTreeMap;

use qport::changes::{FilePlan, LeftFile, RewindPlan};

use crate::cli::terminal;

/// A build or a merge can change thousands of files.
const LISTED_FOR_EACH_REASON: usize = 20;

pub(in crate::cli) fn rewind_file_lines(plan: &RewindPlan) -> Vec<String> {
    let files = file_lines([("restore", &plan.restored), ("remove", &plan.removed), ("conflict", &plan.conflicts)]);
    files.chain(left_lines(&plan.left)).collect()
}

pub(in crate::cli) fn rewind_preview(plan: &RewindPlan) -> String {
    let turns = plan.dropped_turns.iter().map(|turn| format!("drop     turn {turn} from the conversation"));
    let has_uncertain = plan.left.iter().any(|left| left.is_uncertain);
    let flag =
        has_uncertain.then(|| "`rewind-session --include-uncertain` takes back the uncertain changes too.".to_owned());
    let closing = "What the session's calls did not change stays as it is.".to_owned();
    rewind_file_lines(plan).into_iter().chain(turns).chain(flag).chain([closing]).collect::<Vec<_>>().join("\n")
}

pub(in crate::cli) fn files_preview(plan: &FilePlan) -> String {
    let files = file_lines([("write", &plan.written), ("remove", &plan.removed), ("conflict", &plan.conflicts)]);
    let marked = plan.marked.iter().map(|name| format!("resolve  {} (between markers)", terminal::inert_line(name)));
    let lines: Vec<_> = files.chain(marked).chain(left_lines(&plan.left)).collect();
    if lines.is_empty() {
        "There are no files to bring; --again includes those that were brought before.".to_owned()
    } else {
        lines.join("\n")
    }
}

fn file_lines<'a>(by_verb: [(&'a str, &'a [String]); 3]) -> impl Iterator<Item = String> {
    by_verb
        .into_iter()
        .flat_map(|(verb, names)| names.iter().map(move |name| format!("{verb:<9}{}", terminal::inert_line(name))))
}

fn left_lines(left: &[LeftFile]) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for file in left {
        let uncertainty = if file.is_uncertain { "uncertain: " } else { "" };
        by_reason.entry(format!("{uncertainty}{file}")).or_default().push(terminal::inert_line(&file.file));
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
