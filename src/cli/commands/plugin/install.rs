//! `qport plugin install`, `uninstall` and `status`.

use qport::plugin::{EarlierSession, Installation, PluginScope, PluginState, earlier_sessions};
use serde::Serialize;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::settings::Global;
use crate::cli::{answers, projects, terminal, wording};

const WHAT_IT_DOES: &str = "Its hooks record each session of Claude Code in that project's git folder, with secrets redacted, \
    and take snapshots around commands. It offers Claude the tool `recall`. It changes no setting.";
const WHAT_IT_IMPORTS: &str = "\nThe sessions that Claude Code still has can be imported, each into its own project.";

#[derive(Serialize)]
struct Installed {
    #[serde(flatten)]
    installation: Installation,
    imported: usize,
}

#[derive(Serialize)]
struct Status {
    installations: [Installation; 2],
    /// Whether the settings let this project be recorded.
    records: bool,
}

pub(super) fn install(scope: PluginScope, yes: bool, offers_import: bool, global: &Global) -> Outcome {
    let config = global.config();
    let place = config.plugin(scope)?;
    if !global.json && place.state != PluginState::Foreign {
        let files =
            place.files().into_iter().map(|file| format!("  {}\n", terminal::inert_line(&file.display().to_string())));
        let imports = if offers_import { WHAT_IT_IMPORTS } else { "" };
        terminal::print(&format!("The plugin is made of:\n{}{WHAT_IT_DOES}{imports}", files.collect::<String>()))?;
    }
    let agrees = |question: &str| yes || (!global.json && answers::confirm(question));
    if place.state != PluginState::Foreign && !agrees("Write it?") {
        return Err(Failure::usage("nothing was written; confirm on a terminal, or pass --yes"));
    }
    place.install(&std::env::current_exe()?)?;

    let mut earlier = if offers_import { earlier_sessions(&config) } else { Vec::new() };
    if scope == PluginScope::Project {
        let root = place.folder.ancestors().nth(3).unwrap_or(&place.folder);
        earlier.retain(|session| session.folder.starts_with(root));
    }
    let question = format!("Import the {} that Claude Code has kept?", wording::counted(earlier.len(), "session"));
    let imported = if !earlier.is_empty() && agrees(&question) { import(&earlier, global) } else { 0 };
    let imports =
        if imported > 0 { format!("Imported {}. ", wording::counted(imported, "session")) } else { String::new() };
    let text = format!("{imports}The plugin is installed, and records from the next start of Claude Code.");
    global.report(&Installed { installation: config.plugin(scope)?, imported }, &text)
}

/// Returns how many were new or had grown. One that fails does not hold up the others.
fn import(sessions: &[EarlierSession], global: &Global) -> usize {
    let mut count = 0;
    for session in sessions {
        let mut config = global.config();
        config.working_dir.clone_from(&session.folder);
        match session.import(&config) {
            Ok(imported) => count += usize::from(imported.is_some_and(|imported| imported.added_messages > 0)),
            Err(error) => terminal::warn(&error.to_string()),
        }
        if let Ok(store) = config.store() {
            projects::remember(&store);
        }
    }
    count
}

pub(super) fn uninstall(scope: PluginScope, global: &Global) -> Outcome {
    let config = global.config();
    let place = config.plugin(scope)?;
    place.uninstall()?;
    let mut text = match place.state {
        PluginState::NotInstalled => format!("The plugin was not in {}.", place.folder.display()),
        _ => format!("The plugin is no longer in {}. Every session stays.", place.folder.display()),
    };
    if config.plugin(PluginScope::Project).is_ok_and(|place| place.state != PluginState::NotInstalled) {
        text += " This checkout has a copy of its own, which `qport plugin uninstall --project` removes.";
    }
    global.report(&config.plugin(scope)?, &text)
}

pub(super) fn status(global: &Global) -> Outcome {
    let config = global.config_with_settings()?;
    let installations = [config.plugin(PluginScope::User)?, config.plugin(PluginScope::Project)?];
    let describe = |place: &Installation| {
        let program = place.program.as_ref().map(|program| format!(", runs {}", program.display()));
        format!("{}: {} ({}{})", place.scope, place.state, place.folder.display(), program.unwrap_or_default())
    };
    let mut lines: Vec<_> = installations.iter().map(describe).collect();
    let is_broken = |place: &Installation| matches!(place.state, PluginState::Outdated | PluginState::NoBinary);
    let [of_user, of_project] = &installations;
    let reason = config.reason_not_to_record();
    lines.push(match &reason {
        Some(reason) => format!("Nothing is recorded here, because {reason}."),
        None if installations.iter().any(is_broken) => "`qport plugin install` writes it anew.".to_owned(),
        None if of_user.state == PluginState::Installed => {
            "Claude Code's sessions in this project are recorded.".to_owned()
        }
        None if of_project.state == PluginState::Installed => {
            "Claude Code's sessions in this project are recorded once you have trusted the folder in Claude Code."
                .to_owned()
        }
        None => "Nothing is recorded; `qport plugin install` changes that.".to_owned(),
    });
    global.report(&Status { installations, records: reason.is_none() }, &lines.join("\n"))
}
