//! The command line: a thin client of the library.

mod answers;
mod chat;
mod commands;
mod export;
mod failure;
mod init;
mod input;
mod invocation;
mod logging;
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
#[cfg(feature = "web")]
mod web;
mod wording;
mod worktree_flag;

#[cfg(test)]
mod reference_tests;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

use self::commands::{Cli, WithoutCommand, print};
use self::failure::{Exit, Failure, Outcome};
use self::invocation::{Dialect, Invocation};

pub(crate) fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    if std::process::id() == 1 {
        return run_under_init(args.get(1..).unwrap_or_default())
            .unwrap_or_else(|failure| failure.report(false))
            .into();
    }
    // Claude Code waits for this several times in each call, and building the parser would take a tenth of its time.
    if args.get(1..).is_some_and(|args| args == ["plugin", "hook"]) {
        commands::answer_hook(&settings::Global::default());
        return ExitCode::SUCCESS;
    }
    let Invocation { dialect, wants_json } = Invocation::of(&args);
    let parsed = match dialect {
        Dialect::Print | Dialect::Sdk => print::Args::try_parse_from(&args).map(print::Args::run),
        Dialect::Commands => match Cli::try_parse_from(&args) {
            Ok(cli) => Ok(cli.run()),
            Err(error) => WithoutCommand::parse(&args).map(WithoutCommand::run).ok_or(error),
        },
    };
    let outcome = match parsed {
        Ok(outcome) => outcome,
        Err(error) if dialect == Dialect::Sdk || (wants_json && error.use_stderr()) => {
            Err(Failure::of_arguments(&error))
        }
        Err(error) => error.exit(),
    };
    let exit = outcome.unwrap_or_else(|failure| match dialect {
        Dialect::Sdk => serve::sdk::refuse_to_start(&failure),
        Dialect::Print | Dialect::Commands => failure.report(wants_json),
    });
    exit.into()
}

/// As a container's first process, qport would keep a zombie for each orphan. So it runs as its own child.
fn run_under_init(args: &[OsString]) -> Outcome {
    let status = runtime::block_on(init::run_as_init(&std::env::current_exe()?, args))??;
    Ok(Exit::Passed(failure::code_of(status)))
}
