//! The command line: a thin client of the library.

mod answers;
mod chat;
mod commands;
mod export;
mod failure;
mod input;
mod lookup;
mod projects;
mod remote;
mod render;
mod runtime;
mod screen;
mod serve;
mod setting_flags;
mod settings;
mod setup_flags;
mod signals;
mod terminal;
mod turn;
mod wording;

#[cfg(test)]
mod reference_tests;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

use self::commands::{Cli, WithoutCommand};
use self::failure::{Exit, Failure, Outcome};

pub(crate) fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    if std::process::id() == 1 {
        return run_under_init(args.get(1..).unwrap_or_default())
            .unwrap_or_else(|failure| failure.report(false))
            .into();
    }
    // The arguments of `trim` are another command's.
    let own_args: Vec<_> = args.iter().take_while(|arg| *arg != "--" && *arg != "trim").collect();
    if serve::sdk::is_asked_for(&own_args) {
        let parsed = commands::print::Args::try_parse_from(&args).map_err(|error| Failure::of_arguments(&error));
        return parsed
            .and_then(commands::print::Args::run)
            .unwrap_or_else(|failure| serve::sdk::refuse_to_start(&failure))
            .into();
    }
    let is_print = own_args.into_iter().any(|arg| arg == "-p" || arg == "--print");
    let parsed = match is_print {
        true => commands::print::Args::try_parse_from(&args).map(commands::print::Args::run),
        false => Cli::try_parse_from(&args)
            .map(Cli::run)
            .or_else(|error| WithoutCommand::parse(&args).map(WithoutCommand::run).ok_or(error)),
    };
    let outcome = match parsed {
        Ok(outcome) => outcome,
        Err(error) if error.use_stderr() && wants_json(&args) => Err(Failure::of_arguments(&error)),
        Err(error) => error.exit(),
    };
    outcome.unwrap_or_else(|failure| failure.report(wants_json(&args))).into()
}

/// As a container's first process, qport would keep a zombie for each orphan. So it runs as its own child.
fn run_under_init(args: &[OsString]) -> Outcome {
    let status = runtime::block_on(qport::internal::run_as_init(&std::env::current_exe()?, args))??;
    Ok(Exit::Passed(failure::code_of(status)))
}

/// Looks at the raw arguments, because those that do not parse must fail in JSON too.
fn wants_json(args: &[OsString]) -> bool {
    let args: Vec<_> = args.iter().take_while(|arg| *arg != "--").filter_map(|arg| arg.to_str()).collect();
    let formats = args.iter().zip(args.iter().skip(1).chain([&""])).filter_map(|(flag, next)| match *flag {
        "--json" => Some("json"),
        "--output-format" => Some(next),
        _ => flag.strip_prefix("--output-format="),
    });
    formats.into_iter().any(|format| format.ends_with("json"))
}
