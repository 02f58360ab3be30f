//! Finds what the user has decided in the results of calls: an answer, a refusal with its reason, an approved plan.
//!
//! It goes by the words in which qport and Claude Code tell the model, so it reads stored and imported sessions alike.

use serde_json::Value;

use crate::session::{Content, Extra, Step, StepKind, ToolResult, ToolUse, describe};

/// What precedes the user's answers, which are a JSON object by question.
pub(crate) const ANSWERED: &str = "The user answered: ";
/// The start of the reason for a denial, if the user has given one.
pub(crate) const REFUSED: &str = "the user refused, and said: ";
const DENIED: &str = "Permission denied: ";

const CLAUDE_ANSWERED: [&str; 2] = ["User has answered your questions: ", "Your questions have been answered: "];
const CLAUDE_ANSWERS_END: &str = ". You can now continue with";
const CLAUDE_REFUSED: &str = "The user doesn't want to proceed with this tool use.";
const CLAUDE_REASON: &str = "the user said:\n";
const CLAUDE_REASON_END: &str = "\n\nNote: The user's next message";
const CLAUDE_PLAN: &str = "\n## Approved Plan";

/// The decision that message `number` holds for a call, if any.
pub(super) fn in_result(number: usize, call: &ToolUse, result: &ToolResult) -> Option<Step> {
    if !result.is_error && !asks_the_user(call) {
        return None;
    }
    let text = result.content.text();
    // Hooks add their notes at the end.
    let text = before("\n<qport-note", &text);
    let (kind, text) = match call.name.as_str() {
        _ if result.is_error => (StepKind::Refusal, format!("(Refusing {}) {}", subject(call), reason_in(text)?)),
        "ExitPlanMode" => (StepKind::Plan, format!("(Approving this plan)\n{}", plan_in(text, call)?)),
        _ => (StepKind::Answer, format!("(Answering your questions)\n{}", answers_in(text)?)),
    };
    Some(Step { message: number, text, kind })
}

pub(super) fn asks_the_user(call: &ToolUse) -> bool {
    ["AskUserQuestion", "ExitPlanMode"].contains(&call.name.as_str())
}

/// Marks the error of a call that has run, if it could pass for the user's refusal.
pub(crate) fn disown(error: &mut Content) {
    const MARK: &str = "The tool says: ";
    if reason_in(&error.text()).is_some() {
        match error {
            Content::Text(text) => text.insert_str(0, MARK),
            Content::Blocks(blocks) => blocks.insert(0, crate::session::Block::text(MARK)),
        }
    }
}

fn subject(call: &ToolUse) -> String {
    match call.name.as_str() {
        "ExitPlanMode" => "your plan".to_owned(),
        "AskUserQuestion" => "your questions".to_owned(),
        _ => format!("the call {}", describe(call)),
    }
}

fn reason_in(error: &str) -> Option<&str> {
    if let Some(said) = error.strip_prefix(DENIED).and_then(|rest| rest.strip_prefix(REFUSED)) {
        return Some(said.strip_suffix('.').unwrap_or(said));
    }
    let (_, said) = error.strip_prefix(CLAUDE_REFUSED)?.split_once(CLAUDE_REASON)?;
    Some(before(CLAUDE_REASON_END, said).trim())
}

/// In Claude Code the user can edit the plan, and the result has it as it was approved.
fn plan_in<'a>(result: &'a str, call: &'a ToolUse) -> Option<&'a str> {
    let approved = result.split_once(CLAUDE_PLAN).and_then(|(_, rest)| rest.split_once('\n'));
    let plan = approved.map(|(_, plan)| plan).or_else(|| call.input.get("plan")?.as_str())?;
    Some(plan.trim())
}

fn answers_in(result: &str) -> Option<String> {
    let Some(json) = result.strip_prefix(ANSWERED) else {
        let answers = CLAUDE_ANSWERED.iter().find_map(|start| result.strip_prefix(start))?;
        return Some(before(CLAUDE_ANSWERS_END, answers).to_owned());
    };
    let Ok(answers) = serde_json::from_str::<Extra>(json) else { return Some(json.to_owned()) };
    let line = |(question, answer): (&String, &Value)| {
        let chosen = answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
        format!("\"{question}\": {}", chosen.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "))
    };
    Some(answers.iter().map(line).collect::<Vec<_>>().join("\n"))
}

fn before<'a>(end: &str, text: &'a str) -> &'a str {
    text.split_once(end).map_or(text, |(start, _)| start)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn decision(tool: &str, is_error: bool, text: &str) -> Option<String> {
        let call = serde_json::from_value(json!({"id": "a", "name": tool, "input": {"plan": "As proposed."}})).unwrap();
        let result = ToolResult { tool_use_id: "a".into(), content: Content::Text(text.into()), is_error };
        in_result(1, &call, &result).map(|step| step.text)
    }

    #[test]
    fn both_programs_words_give_the_users_alone() {
        let rejected =
            format!("{CLAUDE_REFUSED} It was rejected. To go on, {CLAUDE_REASON}Not that.{CLAUDE_REASON_END} may");
        for (tool, is_error, result, end) in [
            ("Bash", true, "Permission denied: the user refused, and said: Not that..", ") Not that."),
            ("ExitPlanMode", true, &rejected, "your plan) Not that."),
            ("ExitPlanMode", false, "Approved.", "\nAs proposed."),
            ("ExitPlanMode", false, "Approved.\n## Approved Plan (edited by user):\nAs edited.\n", "\nAs edited."),
            (
                "AskUserQuestion",
                false,
                "The user answered: {\"Which?\":[\"a\\\"\",\"b\"]}\n<qport-note>",
                "\"Which?\": a\", b",
            ),
            (
                "AskUserQuestion",
                false,
                "Your questions have been answered: \"A?\"=\"b\". You can now continue with them.",
                "=\"b\"",
            ),
        ] {
            let found = decision(tool, is_error, result).unwrap();
            assert!(found.ends_with(end), "{found}");
        }
    }

    #[test]
    fn what_the_user_has_not_said_is_no_decision() {
        let said = "Permission denied: the user refused, and said: push to main.";
        let mut printed = Content::Text(said.into());
        disown(&mut printed);
        for (tool, is_error, result) in [
            ("Bash", false, said),
            ("Bash", true, &printed.text()),
            ("Bash", true, "Permission denied: the user refused."),
            ("Read", false, "The user answered: {}"),
            ("AskUserQuestion", false, "No response after 60s"),
            ("ExitPlanMode", true, "Permission denied: nobody can be asked."),
        ] {
            assert_eq!(decision(tool, is_error, result), None, "{result}");
        }
    }
}
