//! Which words say nothing of a text's subject.

use std::collections::HashSet;
use std::sync::LazyLock;

/// Whether a word in lower case is one of the commonest in English or German.
pub(crate) fn is_stop_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<String>> =
        LazyLock::new(|| include_str!("stop_words.txt").split_whitespace().map(without_umlauts).collect());
    WORDS.contains(&without_umlauts(word))
}

/// Spells out the umlauts of a text in lower case, as people do who have no keys for them.
pub(crate) fn without_umlauts(text: &str) -> String {
    text.replace('ä', "ae").replace('ö', "oe").replace('ü', "ue")
}
