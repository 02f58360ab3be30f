//! How Claude Code's interactive screen looks. All that qport assumes of it is here.
//!
//! It is the classic screen of version 2.1.358, as that looks with an API key.

use serde::Serialize;

const PROMPT_MARKS: [char; 2] = ['>', '❯'];
const ANSWER_MARKS: [char; 2] = ['●', '⏺'];
const RESULT_MARK: char = '⎿';
/// The corners and edges of the boxes around the input and around dialogs.
const RULE_STARTS: [char; 3] = ['─', '╭', '╰'];
const BOX_SIDE: char = '│';
const BUSY_HINT: &str = "to interrupt";
const SPINNER_MARKS: [char; 7] = ['·', '✢', '✳', '✶', '✻', '✽', '*'];
/// Dialogs that have no numbered choice to be known by.
const DIALOG_HINTS: [&str; 5] =
    ["enter to confirm", "press enter to", "paste code here", "do you trust", "trust this folder"];
/// How a line ends that stands for thinking, or for several reads.
const FOLDED_HINT: &str = "(ctrl+o to expand)";
/// As its first character, these make a prompt a shell command, a slash command or a memory.
pub(super) const MODE_KEYS: [char; 5] = ['!', '/', '#', '?', '&'];

/// One entry of the conversation on the screen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ScreenTurn {
    /// Who or what it is from.
    pub role: ScreenRole,
    /// Its lines, without their mark and indentation.
    pub text: String,
}

/// The sorts of entry on the screen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ScreenRole {
    /// A prompt.
    User,
    /// Text from the model.
    Assistant,
    /// A tool call.
    ToolCall,
    /// Its result, as far as it is shown.
    ToolResult,
}

/// What a screen shows.
#[derive(Debug, Default, PartialEq)]
pub(super) struct View {
    /// From the last prompt on.
    pub turns: Vec<ScreenTurn>,
    /// The text in the input line, if there is one.
    pub input: Option<String>,
    pub is_busy: bool,
    pub has_dialog: bool,
}

fn unboxed(line: &str) -> &str {
    line.trim_start().strip_prefix(BOX_SIDE).map_or(line, |inner| inner.trim_end_matches(BOX_SIDE).trim())
}

/// The text after a mark at the start of a line.
fn after<'a>(marks: &[char], line: &'a str) -> Option<&'a str> {
    let rest = line.strip_prefix(marks)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix(' ') }
}

/// As in `Bash(ls)`, `Web Search("x")` or `github - list (MCP)`.
fn is_call(text: &str) -> bool {
    let is_name = |name: &str| {
        name.split(' ').all(|word| word.starts_with(char::is_uppercase) && word.chars().all(char::is_alphanumeric))
    };
    text.contains("(MCP)")
        || (text.split_once('(').is_some_and(|(name, _)| is_name(name)) && text.ends_with([')', '…']))
}

impl View {
    pub(super) fn of(lines: &[String]) -> Self {
        let is_numbered = |text: &str| text.split_once(". ").is_some_and(|(number, _)| number.parse::<u8>().is_ok());
        // A choice is indented or boxed; a prompt that starts with a number is neither.
        let is_choice = |line: &str| {
            !line.starts_with(PROMPT_MARKS) && after(&['❯'], unboxed(line).trim_start()).is_some_and(is_numbered)
        };
        let is_prompt = |line: &String| after(&PROMPT_MARKS, unboxed(line)).is_some() && !is_choice(line);
        let last_prompt = lines.iter().rposition(is_prompt);
        let below = &lines[last_prompt.map_or(0, |index| index + 1)..];
        // A prompt that has been answered, or has no box and holds text, is an echo and not the input line.
        let input_at = last_prompt.filter(|&index| {
            let is_boxed = index > 0 && lines[index - 1].trim_start().starts_with(RULE_STARTS);
            !below.iter().any(|line| line.starts_with(ANSWER_MARKS)) && (is_boxed || lines[index].chars().count() == 1)
        });

        let conversation = &lines[..input_at.unwrap_or(lines.len())];
        let start = conversation.iter().rposition(is_prompt).unwrap_or(conversation.len());
        let (turns, others) = entries(&conversation[start..]);
        let chrome = || {
            others
                .iter()
                .copied()
                .chain(if input_at.is_some() || start == lines.len() { below } else { &[] }.iter().map(String::as_str))
        };
        let is_spinner = |line: &str| line.starts_with(SPINNER_MARKS) && line.contains('…');
        Self {
            input: input_at.and_then(|index| after(&PROMPT_MARKS, unboxed(&lines[index])).map(str::to_owned)),
            is_busy: chrome().any(|line| line.contains(BUSY_HINT) || is_spinner(line)),
            has_dialog: chrome().any(|line| {
                after(&['❯'], unboxed(line).trim_start()).is_some_and(is_numbered)
                    || DIALOG_HINTS.iter().any(|hint| line.to_lowercase().contains(hint))
            }) || (turns.len() == 1
                && is_numbered(&turns[0].text)
                && input_at.is_none()
                && turns[0].text.contains("\n2. ")),
            turns,
        }
    }

    /// All that the model has said since the prompt.
    pub(super) fn answer(&self) -> String {
        self.turns
            .iter()
            .filter(|turn| turn.role == ScreenRole::Assistant)
            .map(|turn| turn.text.as_str())
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}

/// The entries among `lines`, and the lines after the last one that belong to none.
fn entries(lines: &[String]) -> (Vec<ScreenTurn>, Vec<&str>) {
    let mut turns = Vec::<ScreenTurn>::new();
    let mut others = Vec::new();
    let mut is_open = false;
    let is_folded = |line: &&String| {
        line.ends_with(FOLDED_HINT) && line.strip_prefix("  ").is_some_and(|rest| rest.starts_with(char::is_alphabetic))
    };
    for line in lines.iter().filter(|line| !is_folded(line)) {
        let answer = |text| (if is_call(text) { ScreenRole::ToolCall } else { ScreenRole::Assistant }, text);
        let result = || {
            Some((
                ScreenRole::ToolResult,
                line.trim_start().strip_prefix(RESULT_MARK).filter(|_| is_open)?.trim_start(),
            ))
        };
        let marked = after(&PROMPT_MARKS, line)
            .map(|text| (ScreenRole::User, text))
            .or_else(|| after(&ANSWER_MARKS, line).map(answer))
            .or_else(result);
        match (marked, turns.last_mut()) {
            (Some((role, text)), last) => {
                // Only a call has a result, whatever its line looked like.
                if let Some(call) =
                    last.filter(|last| role == ScreenRole::ToolResult && last.role == ScreenRole::Assistant)
                {
                    call.role = ScreenRole::ToolCall;
                }
                turns.push(ScreenTurn { role, text: text.to_owned() });
                others.clear();
                is_open = true;
            }
            (None, Some(last)) if is_open && (line.is_empty() || line.starts_with("  ")) => {
                let indent = if last.role == ScreenRole::ToolResult {
                    line.len() - line.trim_start().len()
                } else {
                    line.len().min(2)
                };
                last.text += &format!("\n{}", &line[indent..]);
            }
            (None, _) => {
                others.push(line.as_str());
                is_open = false;
            }
        }
    }
    for turn in &mut turns {
        turn.text.truncate(turn.text.trim_end().len());
    }
    (turns, others)
}
