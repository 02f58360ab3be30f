//! What a line that the user sends asks for.

use strum::{EnumIter, EnumMessage, EnumString, IntoEnumIterator, IntoStaticStr};

/// The chat's own commands. Each one's comment is its line in `/help`.
#[derive(Debug, Clone, Copy, PartialEq, EnumIter, EnumMessage, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Command {
    /// Choose the model
    Model,
    /// Choose how hard it works
    Effort,
    /// Go into plan mode; text after it is a prompt
    Plan,
    /// List the rules, or add one: allow RULE, deny RULE
    Permissions,
    /// Let Claude work in a further folder
    #[strum(serialize = "add-dir")]
    AddDir,
    /// List the background jobs, or stop one: stop ID, stop all
    Jobs,
    /// Copy the last answer to the clipboard
    Copy,
    /// Give the session a title
    Title,
    /// Go on in another session
    Resume,
    /// Go on in a copy of this session
    Fork,
    /// Find text in all sessions
    Search,
    /// Write the session to a .md, .html or .json file
    Export,
    /// Go back to an earlier turn; `/rewind undo` returns
    Rewind,
    /// Leave
    #[strum(serialize = "quit", to_string = "exit")]
    Exit,
}

const KEYS: &str = "\
Shift-Enter, Alt-Enter, Ctrl-J or \\ then Enter: a new line
Ctrl-G: $EDITOR · Ctrl-R: search what you sent
Up: take back a queued message, or recall a prompt
Ctrl-O: the whole output of the last call
Tab: complete /commands and @files · Shift-Tab: mode
!command: run it, and show Claude its output
Esc: stop the turn · Ctrl-D: leave";

#[derive(Debug, PartialEq)]
pub(super) enum Line<'a> {
    Own(Command, &'a str),
    Shell(&'a str),
    /// A command that the engine knows.
    Routed,
    Message,
}

impl<'a> Line<'a> {
    /// A project's command hides one of the chat's that has its name.
    pub(super) fn parse(text: &'a str, engine_commands: &[String]) -> Self {
        let text = text.trim();
        let (word, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        match (word.strip_prefix('/'), text.strip_prefix('!')) {
            (Some(name), _) if engine_commands.iter().any(|known| known == name) => Self::Routed,
            (Some(name), _) => name.parse().map_or(Self::Message, |command| Self::Own(command, argument.trim())),
            (_, Some(line)) if !line.is_empty() => Self::Shell(line.trim()),
            _ => Self::Message,
        }
    }
}

pub(super) fn names() -> impl Iterator<Item = String> {
    Command::iter().map(|command| <&str>::from(command).to_owned())
}

pub(super) fn help() -> String {
    let line = |command: Command| {
        format!("/{:<12} {}\n", <&str>::from(command), command.get_documentation().unwrap_or_default())
    };
    format!("\nIn this chat:\n{}\n{KEYS}\n", Command::iter().map(line).collect::<String>())
}
