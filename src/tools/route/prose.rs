//! The sentences that a user wrote, without what they pasted or quoted.

/// The question stands before a long paste, or after it.
const END_BYTES: usize = 2048;
/// Stands for a path that ends in a slash.
const FOLDER: &str = "<folder>";
/// Stands for any other path, an identifier, a URL or some code.
const NAME: &str = "<name>";
/// Ends a sentence that had a question mark.
pub(super) const QUESTION: &str = "?";

/// Each sentence as its words, in lower case and with umlauts spelled out.
pub(super) fn sentences(prompt: &str) -> Vec<Vec<String>> {
    let head = END_BYTES;
    let tail = prompt.len().saturating_sub(END_BYTES);
    let mut sentences = Vec::new();
    let mut is_in_fence = false;
    let mut offset = 0;
    for line in prompt.split_inclusive('\n') {
        let start = offset;
        offset += line.len();
        if line.trim_start().starts_with("```") {
            is_in_fence ^= line.matches("```").count() == 1;
        } else if !is_in_fence && (start < head || start >= tail) {
            let line = &line[..line.floor_char_boundary(END_BYTES)];
            sentences.extend(Some(line).filter(|line| !is_output(line)).into_iter().flat_map(sentences_of));
        }
    }
    sentences
}

fn is_output(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or_default();
    let is_stamp = first.starts_with(|c: char| c.is_ascii_digit()) && first.contains([':', '-']);
    let is_level = first.len() > 3 && !first.contains(char::is_lowercase) && line.contains(char::is_lowercase);
    let is_label = ["error", "fatal", "warning", "hint"].iter().any(|label| first.to_lowercase().contains(label));
    line.starts_with(['\t', '>', '$', '[', '{', '<', '#'])
        || line.starts_with("  ") && !["-", "*"].contains(&first)
        || is_stamp
        || is_level && first != "TODO"
        || is_label && first.ends_with(':')
}

fn sentences_of(line: &str) -> Vec<Vec<String>> {
    // Between backticks, only a git command says what is wanted.
    let is_kept = |(place, part): &(usize, &str)| place % 2 == 0 || part.starts_with("git ");
    let parts = line.split(['`', '"']).enumerate().map(|part| if is_kept(&part) { part.1 } else { " a_name " });
    let text = parts.collect::<String>();
    let mut sentences = Vec::new();
    let mut words = Vec::new();
    for token in text.split_whitespace() {
        let word = token.trim_matches(|c: char| !c.is_alphanumeric() && !"/_".contains(c));
        let has_hump = word.chars().zip(word.chars().skip(1)).any(|(a, b)| a.is_lowercase() && b.is_uppercase());
        let is_name = word.contains(|c: char| !c.is_alphanumeric() && !"-'’".contains(c));
        match word {
            _ if word.ends_with('/') => words.push(FOLDER.to_owned()),
            _ if is_name || (has_hump && !word.ends_with("ToolUse")) => words.push(NAME.to_owned()),
            _ => words.extend(word.split('-').filter(|part| !part.is_empty()).map(plain)),
        }
        if token.ends_with(['.', '?', '!', ';']) {
            words.extend(token.ends_with('?').then(|| QUESTION.to_owned()));
            sentences.push(std::mem::take(&mut words));
        }
    }
    sentences.push(words);
    sentences
}

fn plain(word: &str) -> String {
    let word = word.to_lowercase().replace(['\'', '’'], "");
    word.replace('ä', "ae").replace('ö', "oe").replace('ü', "ue").replace('ß', "ss")
}
