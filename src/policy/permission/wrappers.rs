//! What may stand before a command without changing what it does.

use super::word::Word;

/// These only time a command, or change its priority or its buffering.
pub(super) const HARMLESS_WRAPPERS: [&str; 5] = ["nice", "nohup", "stdbuf", "time", "timeout"];

/// None of these variables can make a program load or run something else.
#[rustfmt::skip]
const HARMLESS_VARIABLES: [&str; 24] = [
    "CGO_ENABLED", "CI", "COLORTERM", "COLUMNS", "FORCE_COLOR", "GO111MODULE", "GOARCH", "GOEXPERIMENT", "GOOS", "LANG",
    "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_TIME", "NODE_ENV", "NO_COLOR", "PYTEST_DISABLE_PLUGIN_AUTOLOAD",
    "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "RUST_BACKTRACE", "RUST_LOG", "TERM", "TZ",
];

/// Whether `NAME=value` may stand before a command.
pub(super) fn is_harmless_assignment(source: &str) -> bool {
    let is_plain = |value: &str| Word::parse(value).is_literal() && !value.contains(['~', '.']);
    source.split_once('=').is_some_and(|(name, value)| HARMLESS_VARIABLES.contains(&name) && is_plain(value))
}

/// The command behind the harmless wrappers that it starts with.
pub(super) fn unwrapped(mut command: &[Word]) -> &[Word] {
    while let Some(inner) = behind_wrapper(command) {
        command = inner;
    }
    command
}

fn behind_wrapper(command: &[Word]) -> Option<&[Word]> {
    // The shell could make several words of one that is not literal.
    let texts: Vec<_> = command.iter().take_while(|word| word.is_literal()).map(|word| word.text.as_str()).collect();
    let is_amount = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    let taken = match texts[..] {
        ["timeout", "-s" | "-k", _, duration, ..] if is_amount(duration) => 4,
        ["timeout", duration, ..] if is_amount(duration) => 2,
        ["nice", "-n", amount, ..] if is_amount(amount) => 3,
        ["stdbuf", "-oL" | "-o0", "-eL" | "-e0", ..] => 3,
        ["stdbuf", "-oL" | "-o0", ..] => 2,
        ["nice" | "nohup" | "time", ..] => 1,
        _ => return None,
    };
    texts.get(taken).filter(|program| !program.starts_with('-')).map(|_| &command[taken..])
}
