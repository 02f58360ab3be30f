//! Cuts text to size, always between characters, and says what was cut.

/// Keeps the start and the end of a text that arrives in pieces, in bounded memory.
#[derive(Debug)]
pub(crate) struct HeadAndTail {
    limit: usize,
    head: String,
    tail: String,
    total: u64,
}

impl HeadAndTail {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, head: String::new(), tail: String::new(), total: 0 }
    }

    pub(crate) fn push(&mut self, text: &str) {
        self.total += text.len() as u64;
        let room = if self.tail.is_empty() { self.limit / 2 - self.head.len() } else { 0 };
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(head);
        // Of a long piece, only the end can be kept.
        self.tail.push_str(&tail[tail.floor_char_boundary(tail.len().saturating_sub(self.limit))..]);
        if self.tail.len() > 4 * self.limit {
            self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len() - self.limit));
        }
    }

    /// At least the last `bytes` of the text, as far as they are kept.
    pub(crate) fn end(&self, bytes: usize) -> String {
        let end_of =
            |text: &str, bytes: usize| text[text.floor_char_boundary(text.len().saturating_sub(bytes))..].to_owned();
        end_of(&self.head, if self.is_cut() { 0 } else { bytes.saturating_sub(self.tail.len()) })
            + &end_of(&self.tail, bytes)
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.total > self.limit as u64
    }

    pub(crate) fn finish(self) -> String {
        if !self.is_cut() {
            return self.head + &self.tail;
        }
        let tail = &self.tail[self.tail.ceil_char_boundary(self.tail.len().saturating_sub(self.limit / 2))..];
        // Whole lines read better, unless they cost half of what is kept.
        let head =
            self.head.rfind('\n').filter(|end| *end > self.limit / 4).map_or(&*self.head, |end| &self.head[..end]);
        let tail = tail.find('\n').filter(|start| *start < self.limit / 4).map_or(tail, |start| &tail[start + 1..]);
        let omitted = self.total - (head.len() + tail.len()) as u64;
        format!("{head}\n[… {omitted} bytes left out …]\n{tail}")
    }
}

/// The start and the end of `text`, in about `limit` bytes.
pub(crate) fn cap(text: &str, limit: usize) -> String {
    let mut kept = HeadAndTail::new(limit);
    kept.push(text);
    kept.finish()
}

/// The start of `text` on one line, in about `limit` bytes.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for word in text.split_whitespace() {
        if !line.is_empty() {
            line.push(' ');
        }
        let room = limit.saturating_sub(line.len());
        if word.len() > room {
            return format!("{line}{}…", &word[..word.floor_char_boundary(room)]);
        }
        line.push_str(word);
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters_at_every_limit() {
        let text = "a🦀ö\n".repeat(40);
        for limit in 0..text.len() {
            let capped = cap(&text, limit);
            let (head, rest) = capped.split_once("\n[… ").unwrap();
            let (omitted, tail) = rest.split_once(" bytes left out …]\n").unwrap();
            assert!(text.starts_with(head) && text.ends_with(tail));
            assert_eq!(head.len() + omitted.parse::<usize>().unwrap() + tail.len(), text.len());
            assert!(one_line(&text, limit).len() <= limit + " …".len());
        }
    }

    #[test]
    fn pieces_give_the_same_as_the_whole() {
        let text: String = (0..500).map(|n| format!("Zeile {n} 🦀\n")).collect();
        for limit in [10, 333, text.len() - 1, text.len()] {
            let mut kept = HeadAndTail::new(limit);
            for piece in text.split_inclusive(' ') {
                kept.push(piece);
            }
            assert_eq!(kept.finish(), cap(&text, limit));
        }
        assert_eq!(cap(&text, text.len()), text);
    }
}
