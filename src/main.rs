//! The `qport` command.

mod cli;
#[cfg(test)]
mod reference;

fn main() -> std::process::ExitCode {
    cli::main()
}
