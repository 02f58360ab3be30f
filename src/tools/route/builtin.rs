//! The commands that qport brings along.

use super::entry::{Action, Control, Entry, Report};
use super::template::Template;

#[rustfmt::skip]
pub(super) fn entries() -> Vec<Entry> {
    let template = |body: &str| Action::Template(Template { body: body.to_owned(), is_trusted: true, ..Template::default() });
    let table = [
        ("overview", Action::Report(Report::Overview), "Show the workspace: branch, folders and kinds of file",
         "overview analyse analyze analysis structure codebase analysiere analysieren überblick übersicht struktur codebasis"),
        ("status", Action::Report(Report::Status), "Show the branch and the changed files",
         "status branch staged untracked modified"),
        ("diff", Action::Report(Report::Diff), "Show the uncommitted changes",
         "diff changes changed uncommitted änderungen geändert"),
        ("log", Action::Report(Report::Log), "Show the latest commits",
         "log commits history historie verlauf"),
        ("cost", Action::Report(Report::Cost), "Show the session's tokens and cost",
         "cost costs spent tokens kosten gekostet"),
        ("context", Action::Report(Report::Context), "Show what fills the context window",
         "context window kontext kontextfenster"),
        ("pins", Action::Report(Report::Pins), "List the pins", "pins pinned"),
        ("hooks", Action::Report(Report::Hooks), "List the hooks that are in effect", "hooks"),
        ("mcp", Action::Control(Control::Mcp), "Start the MCP servers and list their tools",
         ""),
        ("help", Action::Report(Report::Help), "List the commands", "commands slash befehle"),
        ("compact", Action::Control(Control::Compact), "Compact the context now; text after it is a focus for the summary",
         "compaction verdichten komprimieren"),
        ("pin", Action::Control(Control::Pin), "Keep the text after it in every request, through all compactions",
         "anheften"),
        ("unpin", Action::Control(Control::Unpin), "Remove a pin by its number",
         "loslösen"),
        ("clear", Action::Control(Control::Clear), "Start a fresh context in this session; pins stay",
         "leeren"),
        ("review", template(include_str!("templates/review.md")), "Have Claude review the changes, or what you name",
         "audit critique bugs prüfen überprüfen begutachten durchsicht"),
        ("test", template(include_str!("templates/test.md")), "Have Claude run the tests and explain the failures",
         "failing suite coverage testen fehlschlagen"),
        ("explain", template(include_str!("templates/explain.md")), "Have Claude explain the project, or what you name",
         "understand describe walkthrough erklären erläutern verstehen beschreiben"),
        ("init", template(include_str!("templates/init.md")), "Have Claude write a CLAUDE.md for the project",
            ""),
    ];
    let entry = |(name, action, description, keywords): (&str, Action, &str, &str)| Entry {
        name: name.to_owned(), description: description.to_owned(), keywords: keywords.to_owned(), action,
        is_manual: name == "init",
    };
    table.into_iter().map(entry).collect()
}
