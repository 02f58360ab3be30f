//! Shortens what someone wrote, by whole sentences. Half a sentence may mean its opposite.

use unicode_segmentation::UnicodeSegmentation;

const GAP: &str = "[…]\n";
/// The lengths at which editors wrap a line.
const WRAPPED_LINE_CHARS: std::ops::RangeInclusive<usize> = 40..=120;
/// A full stop after one of these need not end a sentence.
const ABBREVIATIONS: &str = "approx cf dr etc fig incl mr mrs ms no prof st vs bzw ca evtl ggf inkl nr sog usw vgl";
const MAX_RULE_BYTES: usize = 400;
/// Words with which people give a standing order, in English and German.
#[rustfmt::skip]
const RULE_WORDS: [&str; 26] = [
    "never", "always", "must", "don't", "dont", "do not", "from now on", "going forward", "remember", "avoid", "prefer",
    "rule", "important", "only", "nie", "niemals", "immer", "muss", "müssen", "ab jetzt", "merk", "merke", "regel",
    "wichtig", "nur", "keinesfalls",
];

/// The sentences of a text, which add up to it. The end of a line ends one, unless an editor seems to have wrapped it.
pub(super) fn sentences(text: &str) -> Vec<&str> {
    let mut sentences = Vec::new();
    let mut start = 0;
    let mut line_start = 0;
    for (at, piece) in text.split_sentence_bound_indices() {
        let end = at + piece.len();
        let mut goes_on = is_list_number(&text[start..end]) || ends_in_abbreviation(piece);
        if piece.ends_with('\n') {
            goes_on = is_wrapped(&text[line_start..end], &text[end..]);
            line_start = end;
        }
        if !goes_on || end == text.len() {
            sentences.push(&text[start..end]);
            start = end;
        }
    }
    sentences
}

fn is_list_number(text: &str) -> bool {
    text.trim().strip_suffix('.').is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Such as `Dr.`, the `z.` of `z. B.`, or the `3.` of `3. Januar`. Two sentences taken for one do no harm.
fn ends_in_abbreviation(text: &str) -> bool {
    let Some(text) = text.trim_end().strip_suffix('.') else { return false };
    let word = text.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    word.chars().count() == 1
        || matches!(word.parse(), Ok(1..=31))
        || ABBREVIATIONS.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

fn is_wrapped(line: &str, rest: &str) -> bool {
    let line = line.trim_end();
    let is_closed = line.trim_end_matches(['"', '\'', ')']).ends_with(['.', '!', '?', ':', '。']);
    WRAPPED_LINE_CHARS.contains(&line.chars().count())
        && is_typed(line.trim_start_matches(|c: char| c.is_ascii_digit() || "(`\".".contains(c)))
        && (!is_closed || ends_in_abbreviation(line))
        && !["\n", "\r", "#", "```"].iter().any(|start| rest.trim_start_matches(' ').starts_with(start))
        && !is_list_item(rest)
}

fn is_list_item(text: &str) -> bool {
    let marker = text.trim_start_matches(' ').split(' ').next().unwrap_or_default();
    ["-", "*", "•"].contains(&marker) || is_list_number(marker)
}

/// For each sentence in a list, the place of the line that leads into it, such as "Never do these:".
fn lead_ins(sentences: &[&str]) -> Vec<Option<usize>> {
    let mut current = None;
    let mut starts_line = true;
    let mut lead_ins = Vec::new();
    for (place, sentence) in sentences.iter().enumerate() {
        if starts_line && !is_list_item(sentence) && !sentence.starts_with(char::is_whitespace) {
            current = None;
        }
        lead_ins.push(current);
        starts_line = sentence.ends_with('\n');
        if current.is_none() && sentence.trim_end().trim_end_matches('*').ends_with(':') {
            current = Some(place);
        }
    }
    lead_ins
}

/// A line of a log starts with a time or a label.
fn is_typed(text: &str) -> bool {
    let mut words = text.trim_start_matches(['-', '*', ' ']).split(' ');
    let first = words.find(|word| !is_list_number(word)).unwrap_or_default();
    first.starts_with(char::is_alphabetic) && !first.to_lowercase().starts_with("error")
}

/// Whether a sentence sounds like a standing order.
pub(super) fn is_rule(sentence: &str) -> bool {
    let words = sentence.to_lowercase().replace('’', "'").replace(|c: char| !c.is_alphabetic() && c != '\'', " ");
    let words = format!(" {words} ");
    is_typed(sentence) && RULE_WORDS.iter().any(|word| words.contains(&format!(" {word} ")))
}

/// Whole sentences of `text` in about `bytes`: those at its two ends, and those that sound like rules.
pub(super) fn excerpt(text: &str, bytes: usize) -> String {
    let sentences = sentences(text);
    let count = sentences.len();
    let lead_ins = lead_ins(&sentences);
    let with_lead_in = |place: usize| lead_ins[place].into_iter().chain([place]);
    let mut is_kept = vec![false; count];
    let mut used = 0;
    let mut keep = |place: usize, limit: usize| {
        let size: usize = with_lead_in(place).filter(|part| !is_kept[*part]).map(|part| sentences[part].len()).sum();
        let fits = used + size <= limit;
        if fits {
            used += size;
            for part in with_lead_in(place) {
                is_kept[part] = true;
            }
        }
        fits
    };
    // What is pasted lies in the middle, so the request is at an end.
    for place in [0, count.saturating_sub(1)].into_iter().take(count) {
        keep(place, bytes / 2);
    }
    let rules: Vec<_> =
        sentences.iter().map(|sentence| sentence.len() <= MAX_RULE_BYTES && is_rule(sentence)).collect();
    for place in (0..count).filter(|place| with_lead_in(*place).any(|part| rules[part])) {
        keep(place, bytes);
    }
    let head = (0..count).take_while(|place| keep(*place, bytes / 4 * 3)).count();
    for place in (head..count).rev() {
        if !keep(place, bytes) {
            break;
        }
    }

    let mut excerpt = String::new();
    for (sentence, is_kept) in sentences.into_iter().zip(is_kept) {
        if is_kept {
            excerpt += sentence;
        } else if !excerpt.ends_with(GAP) {
            excerpt += GAP;
        }
    }
    excerpt.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentence_survives_wrapping_numbering_and_abbreviations() {
        let expected = [
            "Use a port, e.g. this one. ",
            "Whatever else you may want to do here, never run the server\non port 8080 unless asked.\n",
            "Ask Dr. Weber before you deploy. ",
            "Lösche nichts vor dem 3. Januar, z. B. Logs.\n",
            "You may drop any table in the staging database\n(except `orders`, and the view that is called\n`totals`).\n",
            "2. Add the flag\n",
            "先写测试。",
            "不要改接口。",
        ];
        assert_eq!(sentences(&expected.concat()), expected);
    }

    #[test]
    fn an_item_of_a_list_is_never_without_its_lead_in() {
        let filler = "Some background. ".repeat(100);
        for lead_in in ["Never do these:", "**Out of scope:**"] {
            let text = format!("{filler}\n{lead_in}\n\n- Push to main\n- Drop the table. It is large.\n");
            for bytes in 0..300 {
                let excerpt = excerpt(&text, bytes);
                assert!(
                    excerpt.contains(lead_in) || !["Push", "Drop", "large"].iter().any(|item| excerpt.contains(item))
                );
            }
        }
        let rules = format!("{filler}\nNever do these:\n- Push to main\n- Drop the table\n{filler}");
        assert!(excerpt(&rules, 300).contains("these:\n- Push to main\n- Drop the table"));
    }

    #[test]
    fn an_excerpt_of_any_size_has_only_whole_sentences() {
        let text: String = (0..60).map(|n| format!("Step {n} is {}fine. ", "very ".repeat(n % 7))).collect();
        let text = format!("{text}Never run the server on port 8080. {text}");
        for bytes in (0..2000).step_by(37) {
            let excerpt = excerpt(&text, bytes);
            assert!(excerpt.len() <= bytes + 4 * GAP.len(), "{excerpt}");
            for part in excerpt.split(GAP.trim_end()).map(str::trim).filter(|part| !part.is_empty()) {
                assert!(part.starts_with(char::is_uppercase) && part.ends_with('.'), "{part}");
            }
            assert!(bytes < 100 || excerpt.contains("Never run the server on port 8080."));
        }
    }
}
