//! Tells what a line in the user's role is. Claude Code writes much there that the user did not type.

use crate::session::{Kind, PromptInfo};

const INTERRUPT_SENTINEL: &str = "[Request interrupted by user";
/// Claude Code's fixed warning before each command that it answers itself.
const CAVEAT_TAG: &str = "<local-command-caveat>";
/// The start of a command that Claude Code answers itself, and of its output.
const LOCAL_COMMAND_TAGS: [&str; 4] = ["<command-name>", "<local-command-", "<bash-input>", "<bash-stdout>"];
/// The start of a command that stands for a prompt.
const PROMPT_COMMAND_TAG: &str = "<command-message>";
const NOTIFICATION_TAG: &str = "<task-notification>";

/// `None` if the text says nothing.
pub(crate) fn kind_of_input(text: &str, is_from_user: bool) -> Option<Kind> {
    Some(match text {
        _ if text.starts_with(INTERRUPT_SENTINEL) || text.starts_with(CAVEAT_TAG) => return None,
        _ if LOCAL_COMMAND_TAGS.iter().any(|tag| text.starts_with(tag)) => Kind::Command,
        _ if !is_from_user || text.starts_with(NOTIFICATION_TAG) => Kind::Note,
        _ if text.starts_with(PROMPT_COMMAND_TAG) => {
            Kind::Prompt(PromptInfo { typed: typed_command(text), ..PromptInfo::default() })
        }
        _ => Kind::Prompt(PromptInfo::default()),
    })
}

fn typed_command(text: &str) -> Option<String> {
    let inside = |tag: &str| Some(text.split_once(&format!("<{tag}>"))?.1.rsplit_once(&format!("</{tag}>"))?.0);
    let line = format!("{} {}", inside("command-name")?, inside("command-args").unwrap_or_default());
    Some(line.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_user_typed_for_claude_is_a_prompt() {
        let command = "<command-message>review</command-message>\n<command-name>/review</command-name>\n\
            <command-args>a </command-args> b</command-args>";
        let Some(Kind::Prompt(prompt)) = kind_of_input(command, true) else { panic!("no prompt") };
        assert_eq!(prompt.typed.as_deref(), Some("/review a </command-args> b"));
        assert_eq!(kind_of_input("<command-name>/model</command-name>", true), Some(Kind::Command));
        assert_eq!(kind_of_input("<task-notification>\ndone", true), Some(Kind::Note));
        assert_eq!(kind_of_input("A message from another agent", false), Some(Kind::Note));
        assert_eq!(kind_of_input("[Request interrupted by user for tool use]", true), None);
    }
}
