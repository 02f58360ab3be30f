//! Fits styled lines into a width.

use console::{AnsiCodeIterator, measure_text_width};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

const RESET: &str = "\x1b[0m";

/// Breaks a line between words where it can. The rows after the first start with `hanging`.
pub(in crate::cli) fn wrapped(line: &str, hanging: &str, width: usize) -> Vec<String> {
    let margin = measure_text_width(hanging);
    let (hanging, margin) = if margin < width / 2 { (hanging, margin) } else { ("", 0) };
    let mut rows = Vec::new();
    let mut row = String::new();
    let mut column = 0;
    let mut style = String::new();
    for word in line.replace('\t', "    ").split_inclusive(' ') {
        let len = measure_text_width(word.trim_end());
        let mut needs_break = column > margin && column + len > width && margin + len <= width;
        for (part, is_code) in AnsiCodeIterator::new(word) {
            if is_code {
                style = if part == RESET { String::new() } else { style + part };
                row += part;
                continue;
            }
            for letter in part.graphemes(true) {
                let is_full = column + letter.width() > width;
                if is_full && letter == " " {
                    continue;
                } else if is_full || std::mem::take(&mut needs_break) {
                    // Each row carries its own style, since it may be painted alone.
                    rows.push(format!("{}{}", row.trim_end(), if style.is_empty() { "" } else { RESET }));
                    row = format!("{hanging}{style}");
                    column = margin;
                    needs_break = false;
                }
                row += letter;
                column += letter.width();
            }
        }
    }
    rows.push(row);
    rows
}

/// Cuts a line that is too long, and marks the cut.
pub(in crate::cli) fn cut(line: &str, width: usize) -> String {
    console::truncate_str(&line.replace('\t', "    "), width.max(1), "…").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_fit_and_keep_their_words_and_style() {
        assert_eq!(wrapped("- one two three four", "  ", 10), ["- one two", "  three", "  four"]);
        assert_eq!(wrapped("日本語のテキスト", "", 7), ["日本語", "のテキ", "スト"]);
        assert_eq!(wrapped("\x1b[1maaa bbb\x1b[0m c", "", 5), ["\x1b[1maaa\x1b[0m", "\x1b[1mbbb\x1b[0m c"]);
    }
}
