//! The commands that change how the engine works. They act during a turn too.

use qport::settings::Effort;
use qport::{PermissionMode, Rule};

use super::ui::Ui;
use crate::cli::failure::Failure;
use crate::cli::input::unquoted;
use crate::cli::render::joined;
use crate::cli::screen::Menu;
use crate::cli::settings::MODELS;
use crate::cli::terminal::{Label, inert_line};

const EFFORTS: [Effort; 5] = [Effort::Low, Effort::Medium, Effort::High, Effort::Xhigh, Effort::Max];

/// What was typed after the command, or else a choice from a menu, which would hide a running turn.
async fn typed_or_chosen(ui: &mut Ui, typed: &str, title: &str, names: Vec<String>) -> Result<Option<String>, Failure> {
    match typed {
        "" if ui.busy_since.is_some() => Err(Failure::usage(format!("name one, such as {}", names.join(", ")))),
        "" => Ok(Menu::numbered(names.clone()).ask(&mut ui.console, title).await.map(|row| names[row].clone())),
        _ if typed.contains(char::is_whitespace) => Err(Failure::usage(format!("\"{typed}\" is more than one name"))),
        _ => Ok(Some(typed.to_owned())),
    }
}

pub(super) async fn model(ui: &mut Ui, typed: &str) -> Result<(), Failure> {
    if let Some(name) = typed_or_chosen(ui, typed, "Which model?", MODELS.map(str::to_owned).into()).await? {
        ui.footer.model = ui.controls.set_model(&name)?;
        ui.chosen_model = Some(name);
        ui.tell(Label::Note, &format!("the model is now {}", ui.footer.model));
    }
    Ok(())
}

pub(super) async fn effort(ui: &mut Ui, typed: &str) -> Result<(), Failure> {
    let names = EFFORTS.map(|effort| effort.to_string());
    if let Some(name) = typed_or_chosen(ui, typed, "How much effort?", names.to_vec()).await? {
        let row = names.iter().position(|known| known.eq_ignore_ascii_case(&name));
        let row = row.ok_or_else(|| Failure::usage(format!("{name} is no effort; take {}", names.join(", "))))?;
        ui.tell(Label::Note, &format!("the effort is now {}", ui.controls.set_effort(EFFORTS[row])));
    }
    Ok(())
}

pub(super) fn plan(ui: &mut Ui) -> Result<(), Failure> {
    ui.controls.set_mode(PermissionMode::Plan)?;
    ui.tell(Label::Note, "Claude only reads until you approve its plan");
    Ok(())
}

pub(super) fn add_folder(ui: &mut Ui, typed: &str) -> Result<(), Failure> {
    if typed.is_empty() {
        return Err(Failure::usage("name the folder: /add-dir PATH"));
    }
    let folder = ui.controls.add_folder(unquoted(typed).as_deref().unwrap_or(typed).as_ref())?.display().to_string();
    ui.tell(Label::Note, &format!("{folder} counts as part of the workspace in this chat"));
    ui.config.additional_directories.push(folder);
    Ok(())
}

pub(super) fn jobs(ui: &mut Ui, typed: &str) -> Result<(), Failure> {
    let mut jobs = ui.controls.running_jobs();
    match typed.split_whitespace().collect::<Vec<_>>()[..] {
        [] | ["stop", "all"] if jobs.is_empty() => ui.tell(Label::Note, "no job is running"),
        [] => {
            for job in jobs {
                ui.console.print_line(format_args!("{:<6} {}", job.id, inert_line(&job.command)));
            }
            ui.tell(Label::Hint, "/jobs stop ID ends one");
        }
        ["stop", wanted] => {
            jobs.retain(|job| wanted == "all" || job.id == wanted);
            if jobs.is_empty() {
                return Err(Failure::usage(format!("no job {wanted} is running; /jobs lists them")));
            }
            for job in jobs {
                ui.controls.stop_job(&job.id);
                ui.tell(Label::Note, &format!("stopped {}: {}", job.id, job.command));
            }
        }
        _ => return Err(Failure::usage("type /jobs, /jobs stop ID, or /jobs stop all")),
    }
    Ok(())
}

pub(super) fn permissions(ui: &mut Ui, typed: &str) -> Result<(), Failure> {
    match typed.split_once(' ') {
        Some(("allow", rules)) => ui.controls.allow(Rule::parse_list(rules)?)?,
        Some(("deny", rules)) => ui.controls.forbid(Rule::parse_list(rules)?),
        None if typed.is_empty() => {}
        _ => return Err(Failure::usage("type /permissions allow RULE, or /permissions deny RULE")),
    }
    ui.console.print_line(format_args!("mode:  {}", ui.controls.mode()));
    let rules = ui.controls.rules();
    for (label, rules) in [("allow:", rules.allowed), ("ask:", rules.asked), ("deny:", rules.disallowed)] {
        let rules = if rules.is_empty() { "none".to_owned() } else { inert_line(&joined(&rules)) };
        ui.console.print_line(format_args!("{label:<6} {rules}"));
    }
    Ok(())
}
