//! What must be known of a command line before it is parsed: which parser takes it, and how to report that it is wrong.

use std::ffi::OsString;

/// The three command lines that the binary understands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// qport's own commands, or a chat without one.
    Commands,
    /// That of `claude -p`.
    Print,
    /// That of `claude` as the Agent SDK starts it.
    Sdk,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Invocation {
    pub dialect: Dialect,
    /// Whether a failure is to be printed as JSON.
    pub wants_json: bool,
}

impl Invocation {
    pub(super) fn of(args: &[OsString]) -> Self {
        let words: Vec<_> = args.iter().map(|arg| arg.to_str().unwrap_or_default()).collect();
        let words = before("--", &words);
        // The arguments of `trim` are another command's.
        let own = before("trim", words);
        let dialect = if values_of("--input-format", own).any(|format| format == "stream-json") {
            Dialect::Sdk
        } else if own.contains(&"-p") || own.contains(&"--print") {
            Dialect::Print
        } else {
            Dialect::Commands
        };
        let has_json_format = values_of("--output-format", words).any(|format| format.ends_with("json"));
        Self { dialect, wants_json: has_json_format || words.contains(&"--json") }
    }
}

fn before<'a>(end: &str, words: &'a [&'a str]) -> &'a [&'a str] {
    words.split(|word| *word == end).next().unwrap_or_default()
}

/// The values that are given as `FLAG VALUE` or as `FLAG=VALUE`.
fn values_of<'a>(flag: &'a str, words: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().filter_map(move |(index, word)| match word.strip_prefix(flag)? {
        "" => words.get(index + 1).copied(),
        rest => rest.strip_prefix('='),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_qports_own_arguments_choose_the_dialect() {
        for (line, dialect, wants_json) in [
            ("list-sessions --json", Dialect::Commands, true),
            ("-p hi --output-format=stream-json", Dialect::Print, true),
            ("--output-format text --input-format stream-json", Dialect::Sdk, false),
            ("trim mkdir -p a", Dialect::Commands, false),
            ("send -- -p --json", Dialect::Commands, false),
            ("--input-format", Dialect::Commands, false),
        ] {
            let args: Vec<_> = line.split(' ').map(OsString::from).collect();
            assert_eq!(Invocation::of(&args), Invocation { dialect, wants_json }, "{line}");
        }
    }
}
