//! Generates the reference of the commands and their exit codes.

use clap::{Arg, Args, Command};
use strum::IntoEnumIterator;

use super::commands::documented_commands;
use super::failure::{Exit, Failure, Kind};
use super::settings::TurnFlags;
use crate::reference::assert_generated;

fn row(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|short| format!("-{short}, "));
    let mut help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    if arg.get_action().takes_values() {
        let values: Vec<_> = arg.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        help.extend((!values.is_empty()).then(|| format!(": {}", values.join(", "))));
        help.extend(arg.get_default_values().iter().map(|value| format!(" [default: {}]", value.display())));
    }
    format!(
        "| `{}{}` | {} |\n",
        short.unwrap_or_default(),
        arg.to_string().replace('|', "\\|"),
        help.replace('|', "\\|")
    )
}

fn table<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = args.filter(|arg| arg.get_id() != "help" && !arg.is_hide_set()).map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Does |\n|---|---|\n{rows}") }
}

/// A command and those below it. What it shares with others is only pointed to.
fn section(command: &Command, turn_flags: &Command) -> String {
    let is_in = |command: &Command, arg: &Arg| command.get_arguments().any(|other| other.get_id() == arg.get_id());
    let runs_turns = turn_flags.get_arguments().all(|flag| is_in(command, flag));
    let own = command.get_arguments().filter(|arg| !(arg.is_global_set() || runs_turns && is_in(turn_flags, arg)));
    let usage = command.clone().render_usage().to_string();
    format!(
        "\n## {}\n\n{}.{}\n\n    {}\n{}{}",
        command.get_bin_name().unwrap().trim_start_matches("qport "),
        command.get_about().unwrap(),
        if runs_turns { " It takes the [flags of a turn](#flags-of-a-turn)." } else { "" },
        usage.trim_start_matches("Usage: "),
        table(own),
        command
            .get_subcommands()
            .filter(|inner| !inner.is_hide_set())
            .map(|inner| section(inner, turn_flags))
            .collect::<String>()
    )
}

#[test]
fn the_command_reference_is_up_to_date() {
    let mut root = documented_commands();
    let mut turn_flags = TurnFlags::augment_args(Command::new("turn"));
    root.build();
    turn_flags.build();
    let page = format!(
        "## Global options\n{}\n## Flags of a turn\n{}{}",
        table(root.get_arguments()),
        table(turn_flags.get_arguments()),
        root.get_subcommands().map(|command| section(command, &turn_flags)).collect::<String>()
    );
    assert_generated("commands.md", "commands", &page);
}

#[test]
fn the_reference_of_exit_codes_is_up_to_date() {
    let meanings = [
        (Exit::Done, "The work was done"),
        (Exit::Failed, "The backend, the remote or the machine failed, or files are in conflict"),
        (Exit::Usage, "Wrong usage or configuration, or a prompt that cannot fit"),
        (Exit::NoSession, "There is no such session, or several fit"),
        (Exit::Busy, "Another process is writing the session"),
        (Exit::Damaged, "The session's file is damaged, or of a newer format"),
        (Exit::StoppedEarly, "The turn stopped early"),
        (Exit::Interrupted, "Ctrl-C, SIGTERM or SIGHUP"),
    ];
    let mut table = String::from("| Exit | Meaning | `error.kind` |\n|---|---|---|\n");
    for (exit, meaning) in meanings {
        let kinds = Kind::iter().filter(|kind| Failure::new(*kind, "", "").exit() == exit);
        let kinds: Vec<_> = kinds.map(|kind| serde_json::json!(kind).to_string().replace('"', "`")).collect();
        table += &format!("| {} | {meaning} | {} |\n", exit.code(), kinds.join(", "));
    }
    assert_generated("output.md", "exit codes", &table);
}
