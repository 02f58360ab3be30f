//! Keeps what the user has typed and decided for as long as any room allows. It needs no model.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::blocks::step_line;
use super::lasting::{self, size};
use super::sentences::{is_rule, sentences};
use crate::session::{Step, StepKind};

/// Long prompts are cut to these sizes, one after the other, until all fit.
const BULK_BYTES: [usize; 4] = [4_000, 1_500, 600, 300];
/// The first prompts say what the session is for.
const OPENING_PROMPTS: usize = 5;
/// Lines that differ only in their numbers are a log if there are this many.
const MIN_LOG_LINES: usize = 20;

/// Shrinks the user's words to `limit` tokens, giving up the least telling text first.
pub(super) fn fitted(mut prompts: Vec<Step>, limit: u64) -> Vec<Step> {
    // No token is shorter than a byte, so this spares the tokeniser.
    if prompts.iter().map(|prompt| step_line(prompt).len() as u64).sum::<u64>() <= limit {
        return prompts;
    }
    // The plan that holds now is the last to give way, but leaves the others a third.
    let Some(place) = prompts.iter().rposition(|prompt| prompt.kind == StepKind::Plan) else {
        return shrunk(prompts, limit);
    };
    let plan = prompts.remove(place);
    let others = prompts.iter().map(size).sum::<u64>().min(limit / 3);
    let plan = lasting::within(plan, limit - others);
    let mut kept = shrunk(prompts, limit.saturating_sub(size(&plan)));
    kept.insert(kept.partition_point(|prompt| prompt.message < plan.message), plan);
    kept
}

fn shrunk(mut prompts: Vec<Step>, limit: u64) -> Vec<Step> {
    let total_of = |prompts: &[Step]| prompts.iter().map(size).sum::<u64>();
    if total_of(&prompts) <= limit {
        return prompts;
    }
    prompts = without_repeats(prompts);
    let mut total = total_of(&prompts);
    for bytes in BULK_BYTES {
        // No more are shortened than must be: the longest first, and prompts before decisions.
        let mut long: Vec<_> = prompts.iter_mut().filter(|prompt| prompt.text.len() > bytes).collect();
        long.sort_by_key(|prompt| (prompt.kind.is_decision(), Reverse(prompt.text.len())));
        for prompt in long {
            if total <= limit {
                break;
            }
            let shorter = lasting::shortened(prompt, &without_log_lines(&prompt.text), bytes);
            total = total + size(&shorter) - size(prompt);
            *prompt = shorter;
        }
    }
    without_the_least(prompts, total, limit)
}

/// Of the prompts that say the same, keeps the first and the last.
fn without_repeats(prompts: Vec<Step>) -> Vec<Step> {
    let keys: Vec<_> = prompts.iter().map(|prompt| prompt.text.trim().to_lowercase()).collect();
    let mut ends = HashMap::new();
    for (place, key) in keys.iter().enumerate() {
        ends.entry(key).or_insert([place; 2])[1] = place;
    }
    let kept = prompts.into_iter().enumerate().filter(|(place, _)| ends[&keys[*place]].contains(place));
    kept.map(|(_, prompt)| prompt).collect()
}

/// Of many lines that differ only in their numbers, keeps the first and says how many there were.
fn without_log_lines(text: &str) -> String {
    let kind_of = |line: &str| line.replace(|c: char| c.is_ascii_digit(), "");
    let mut counts = HashMap::<_, usize>::new();
    for line in text.lines() {
        *counts.entry(kind_of(line)).or_default() += 1;
    }
    let shown = |line: &str| match counts.get_mut(&kind_of(line)).filter(|_| !line.trim().is_empty()) {
        Some(0) => None,
        Some(count @ MIN_LOG_LINES..) => Some(format!("{line} [and {} like it]", std::mem::take(count) - 1)),
        _ => Some(line.to_owned()),
    };
    text.lines().filter_map(shown).collect::<Vec<_>>().join("\n")
}

/// How much a prompt is worth keeping, from the least up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Bulk,
    Ordinary,
    /// It sounds like a rule.
    Rule,
    /// A decision, or one of the first prompts.
    Settled,
}

/// Leaves prompts out by their worth, and of equal ones those in the middle first. They have `total` tokens.
fn without_the_least(prompts: Vec<Step>, mut total: u64, limit: u64) -> Vec<Step> {
    let mut by_worth = BTreeMap::<_, Vec<_>>::new();
    for (place, prompt) in prompts.into_iter().enumerate() {
        let worth = match &prompt.text {
            _ if place < OPENING_PROMPTS || prompt.kind.is_decision() => Worth::Settled,
            text if sentences(text).into_iter().any(is_rule) => Worth::Rule,
            text if text.contains('\n') => Worth::Bulk,
            _ => Worth::Ordinary,
        };
        by_worth.entry(worth).or_default().push(prompt);
    }
    for equals in by_worth.values_mut() {
        while total > limit && !equals.is_empty() {
            total -= size(&equals.remove(equals.len() / 2));
        }
    }
    let mut kept: Vec<_> = by_worth.into_values().flatten().collect();
    kept.sort_by_key(|prompt| prompt.message);
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(texts: impl IntoIterator<Item = String>, limit: u64) -> String {
        let kept = fitted((1..).zip(texts).map(|(message, text)| Step::new(message, text)).collect(), limit);
        assert!(kept.iter().map(size).sum::<u64>() <= limit);
        kept.iter().map(step_line).collect()
    }

    #[test]
    fn repeats_and_bulk_go_before_any_other_word() {
        let log = "12:00 worker started\n".repeat(500);
        let pasted = format!("Why is this slow?\n{log}Never restart the worker.\n{log}Any idea?");
        let texts = ["go on"; 200].into_iter().chain(["Use tabs", &pasted, "go on"]).map(str::to_owned);
        let kept = fit(texts, 500);
        for text in ["[m1] go on\n[m201] Use tabs\n[m202] Why is this slow?", "Never restart", "Any idea?", "[m203]"] {
            assert!(kept.contains(text), "{text} is not in {kept}");
        }
    }

    #[test]
    fn logs_do_not_pass_for_rules_nor_hide_them() {
        let log =
            |turn| (0..120).map(|line| format!("{turn}:{line} error: value must be positive\n")).collect::<String>();
        let text = |turn| match turn {
            8 => "Use tabs".to_owned(),
            9 => format!("{0}Never touch billing.py. {0}", "Background. ".repeat(600)),
            10 => format!("{0}Leave the rest alone\n{0}", log(turn)),
            _ => format!("Why {turn}?\n{}", log(turn)),
        };
        let kept = fit((1..=60).map(text), 1_000);
        for text in ["Use tabs", "Never touch billing.py", "Leave the rest alone"] {
            assert!(kept.contains(text), "{text} is not in {kept}");
        }
    }

    fn fit_beside_a_decision(prompts: Vec<String>, decision: &str, limit: u64) -> String {
        let mut steps: Vec<_> = (1..).zip(prompts).map(|(message, text)| Step::new(message, text)).collect();
        let middle = steps.len() / 2;
        steps[middle] = Step { text: decision.to_owned(), kind: StepKind::Refusal, ..steps[middle] };
        fitted(steps, limit).iter().map(step_line).collect()
    }

    #[test]
    fn a_decision_gives_way_neither_to_a_paste_nor_to_what_only_sounds_like_a_rule() {
        let long = "This has to stay as it is. ".repeat(250);
        let pasted = "Some background. ".repeat(20_000);
        assert!(fit_beside_a_decision(vec![pasted, String::new()], &long, 5_000).contains(&long));
        let orders = (0..300).map(|turn| format!("Only mend fault {turn}")).collect();
        assert!(fit_beside_a_decision(orders, "Use tabs", 400).contains("Use tabs"));
    }

    #[test]
    fn rules_and_both_ends_outlast_the_rest() {
        let text = |turn| if turn == 150 { "Ab jetzt Deutsch".to_owned() } else { format!("Mend fault {turn}") };
        let kept = fit((1..=300).map(text), 400);
        assert!(["[m2] ", "Deutsch", "[m300] "].iter().all(|text| kept.contains(text)) && !kept.contains("[m149]"));
    }
}
