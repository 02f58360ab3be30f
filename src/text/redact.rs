//! Replaces well-known credential shapes with placeholders.
//!
//! Only shapes with a fixed prefix or frame are matched. Guessing by entropy would also take
//! commit hashes and checksums, which the model needs.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};

use regex::{Captures, Regex};
use serde_json::Value;

use crate::session::{Block, Content};

/// Below this, building the searchers for the cues would cost more than they save.
const LONG_TEXT_BYTES: usize = 16 * 1024;
const PRIVATE_KEY: &str = "private-key";

/// What a leading `\b` stands for: a word also starts after a colour code or an escaped line break.
const WORD_START: &str = r"(?:\b|\[[0-9;]*[mK]|\\[nrt])";

struct Shape {
    name: &'static str,
    /// Every match contains one of these, so ordinary text never pays for compiling the pattern.
    cues: &'static [&'static str],
    /// Group 1 is the secret.
    pattern: &'static str,
    regex: OnceLock<Regex>,
}

const fn shape(name: &'static str, cues: &'static [&'static str], pattern: &'static str) -> Shape {
    Shape { name, cues, pattern, regex: OnceLock::new() }
}

#[rustfmt::skip]
static SHAPES: [Shape; 17] = [
    // A whole key on one line, as in a JSON file. Keys over several lines are followed by `Redactor`.
    shape(PRIVATE_KEY, &["PRIVATE KEY"], r"PRIVATE KEY(?: BLOCK)?-----((?:\\[nr]| )*[A-Za-z0-9+/=]{16}[A-Za-z0-9+/=\\ ]*)"),
    shape("anthropic-key", &["sk-ant-"], r"(sk-ant-[\w-]{16,})"),
    shape("openai-key", &["sk-"], r"\b(sk-(?:proj|svcacct|admin|or-v1)-[\w-]{20,}|sk-[A-Za-z0-9]{32,})"),
    shape("github-token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], r"(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,})"),
    shape("gitlab-token", &["glpat-"], r"(glpat-[\w-]{20,})"),
    shape("aws-key", &["AKIA", "ASIA"], r"(A[KS]IA[A-Z0-9]{16})\b"),
    shape("aws-secret", &["ccess_key", "ccess_Key", "CCESS_KEY", "ccesskey", "ccessKey", "CCESSKEY"], r#"(?i:secret_?access_?key)["']?[ \t]*[=:][ \t]*["']?([A-Za-z0-9+/]{40})"#),
    shape("google-key", &["AIza"], r"(AIza[\w-]{35})"),
    shape("slack-token", &["xox", "xapp-"], r"((?:xox[abeprs]|xapp)-[0-9][A-Za-z0-9-]{10,})"),
    shape("slack-webhook", &["hooks.slack.com"], r"hooks\.slack\.com/services/([A-Za-z0-9/]{20,})"),
    shape("stripe-key", &["k_live_", "k_test_", "whsec_"], r"\b((?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{20,})"),
    shape("npm-token", &["npm_"], r"\b(npm_[A-Za-z0-9]{36})\b"),
    shape("pypi-token", &["pypi-Ag"], r"(pypi-Ag[\w-]{40,})"),
    shape("huggingface-token", &["hf_"], r"\b(hf_[A-Za-z0-9]{34,})\b"),
    shape("jwt", &[".eyJ"], r"(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})"),
    shape("authorization", &["uthorization", "UTHORIZATION"], r#"(?i:authorization["']?[ \t]*[=:][ \t]*["']?(?:bearer|basic|token)) +([\w.~+/-]{16,}=*)"#),
    // `$VAR`, `{var}` and `<password>` only stand for one.
    shape("url-password", &["://"], r#"://[!$-+\-.0-9;=@A-Z_a-z~]*:([!%&(-+\-.0-9;=A-Z^_a-z~][!#-&(-+\-.0-;=@-Z^_a-z~]*)@[\w\[]"#),
];

impl Shape {
    fn regex_for(&self, text: &str) -> Option<&Regex> {
        let is_cued = self.cues.iter().any(|cue| text.contains(cue));
        is_cued.then(|| {
            let pattern = || {
                self.pattern
                    .strip_prefix(r"\b")
                    .map_or_else(|| self.pattern.to_owned(), |rest| format!("{WORD_START}{rest}"))
            };
            self.regex.get_or_init(|| Regex::new(&format!("(?-u){}", pattern())).expect("the patterns are fixed"))
        })
    }
}

/// Finds any shape's cue. A searcher for few cues is so much quicker that several passes beat one.
static CUES: LazyLock<Vec<AhoCorasick>> = LazyLock::new(|| {
    let cues: Vec<_> = SHAPES.iter().flat_map(|shape| shape.cues).collect();
    let searcher = |cues| AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(cues);
    cues.chunks(9).map(|cues| searcher(cues).expect("the cues are fixed")).collect()
});

/// Where each line that holds a cue starts, in order.
fn cued_lines(text: &[u8]) -> Vec<usize> {
    let mut starts = Vec::new();
    for searcher in &*CUES {
        let mut rest = 0;
        while let Some(at) = searcher.find(&text[rest..]).map(|found| rest + found.start()) {
            starts.push(memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1));
            rest = end_of_line(text, at);
        }
    }
    starts.sort_unstable();
    starts
}

fn end_of_line(text: &[u8], at: usize) -> usize {
    memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |len| at + len + 1)
}

/// Whether this is what source code and manuals put in a secret's place: a format, or the name of a variable.
fn stands_for_secret(text: &str) -> bool {
    static STAND_IN: LazyLock<Regex> = LazyLock::new(|| {
        let format = r"%(\(\w+\)|\d\$|\[\d\])?[a-zA-Z@]|%[A-Za-z_]{3,}%|\*+";
        let name = r"[A-Z]+(_[A-Z]+)+|__\w+__|PASSWORD";
        Regex::new(&format!("(?-u)^({format}|{name})$")).expect("the pattern is fixed")
    });
    STAND_IN.is_match(text)
}

fn placeholder(name: &str) -> String {
    format!("[REDACTED:{name}]")
}

/// How many placeholders `text` holds.
pub(crate) fn placeholder_count(text: &str) -> usize {
    SHAPES.iter().map(|shape| text.matches(&placeholder(shape.name)).count()).sum()
}

pub(crate) fn contains_secret(text: &str) -> bool {
    Redaction::new(true).apply(text) != text
}

/// Whether to redact, and a count of the secrets replaced so far. Clones share the count.
#[derive(Debug, Clone)]
pub(crate) struct Redaction {
    is_on: bool,
    found: Arc<AtomicUsize>,
}

impl Redaction {
    pub(crate) fn new(is_on: bool) -> Self {
        Self { is_on, found: Arc::default() }
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        self.stream().lines(text).into_owned()
    }

    /// Redacts every string in a JSON value.
    pub(crate) fn apply_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.apply(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply_within(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.apply_within(field)),
            _ => {}
        }
    }

    /// Redacts blocks that another program made. Their thinking is never replayed, so it may change.
    pub(crate) fn apply_to_blocks(&self, blocks: &mut [Block]) {
        for block in blocks {
            match block {
                Block::Text { text } | Block::Thinking { thinking: text, .. } => *text = self.apply(text),
                Block::ToolUse(call) => call.input.values_mut().for_each(|value| self.apply_within(value)),
                Block::ToolResult(result) => match &mut result.content {
                    Content::Text(text) => *text = self.apply(text),
                    Content::Blocks(blocks) => self.apply_to_blocks(blocks),
                },
                Block::Other(fields) => fields.values_mut().for_each(|value| self.apply_within(value)),
                Block::Image(_) | Block::Document(_) | Block::RedactedThinking { .. } => {}
            }
        }
    }

    /// Takes an excerpt of a text that was redacted whole, since a key's lines are only known by
    /// its frame. Only the secrets in the excerpt are counted.
    pub(crate) fn excerpt(&self, text: &str, take: impl FnOnce(&str) -> String) -> String {
        let redacted = self.stream().preview(text);
        let excerpt = take(&redacted);
        if redacted != text {
            self.found.fetch_add(placeholder_count(&excerpt), Ordering::Relaxed);
        }
        excerpt
    }

    pub(crate) fn stream(&self) -> Redactor {
        Redactor { redaction: self.clone(), is_in_key: false }
    }

    /// Whether [`Self::take_count`] would give more than zero.
    pub(crate) fn has_found(&self) -> bool {
        self.found.load(Ordering::Relaxed) > 0
    }

    /// The number of secrets replaced since the last call.
    pub(crate) fn take_count(&self) -> usize {
        self.found.swap(0, Ordering::Relaxed)
    }
}

/// Redacts one text that arrives as runs of whole lines. The number of lines is kept.
#[derive(Debug)]
pub(crate) struct Redactor {
    redaction: Redaction,
    is_in_key: bool,
}

impl Redactor {
    pub(crate) fn lines<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        match text.len() {
            _ if !self.redaction.is_on => text.into(),
            ..LONG_TEXT_BYTES => self.all_of(text),
            _ => self.cued_lines_of(text),
        }
    }

    /// No secret spans lines but a private key, so the other lines need no closer look.
    fn cued_lines_of<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        let mut cued = cued_lines(text.as_bytes()).into_iter();
        let (mut redacted, mut copied, mut seen) = (String::new(), 0, 0);
        while seen < text.len() {
            let Some(start) = self.is_in_key.then_some(seen).or_else(|| cued.find(|start| *start >= seen)) else {
                break;
            };
            seen = end_of_line(text.as_bytes(), start);
            if let Cow::Owned(line) = self.all_of(&text[start..seen]) {
                redacted.extend([&text[copied..start], &line]);
                copied = seen;
            }
        }
        if copied == 0 { text.into() } else { (redacted + &text[copied..]).into() }
    }

    fn all_of<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        if self.is_in_key || text.contains("PRIVATE KEY") {
            text = Cow::Owned(text.split_inclusive('\n').map(|line| self.key_line(line)).collect());
        }
        for shape in &SHAPES {
            let Some(regex) = shape.regex_for(&text) else { continue };
            if let Cow::Owned(replaced) = regex.replace_all(&text, |found: &Captures| self.replace(shape, found)) {
                text = Cow::Owned(replaced);
            }
        }
        text
    }

    /// An unfinished line as it would be redacted if it ended here. Nothing is counted or changed.
    pub(crate) fn preview(&self, text: &str) -> String {
        Self { redaction: Redaction::new(self.redaction.is_on), is_in_key: self.is_in_key }.lines(text).into_owned()
    }

    fn replace(&self, shape: &Shape, found: &Captures) -> String {
        let whole = found.get_match();
        let secret = found.get(1).unwrap_or(whole);
        if stands_for_secret(secret.as_str()) {
            return whole.as_str().to_owned();
        }
        self.redaction.found.fetch_add(1, Ordering::Relaxed);
        let before = &whole.as_str()[..secret.start() - whole.start()];
        let after = &whole.as_str()[secret.end() - whole.start()..];
        format!("{before}{}{after}", placeholder(shape.name))
    }

    /// Hides the base64 on the lines of a PEM block, whatever a diff or a listing put around it.
    fn key_line<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        if line.contains("PRIVATE KEY") && line.contains("-----") {
            self.is_in_key = line.rfind("-----BEGIN") > line.rfind("-----END");
            return line.into();
        }
        if !self.is_in_key {
            return line.into();
        }
        let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
        let run = line.split(|c| !is_base64(c)).max_by_key(|run| run.len()).unwrap_or_default();
        let is_last_line = run.len() >= 4 && line.trim_end().ends_with(run) && !line.contains(": ");
        if run.len() >= 20 || is_last_line {
            self.redaction.found.fetch_add(1, Ordering::Relaxed);
            return line.replacen(run, &placeholder(PRIVATE_KEY), 1).into();
        }
        // Headers and blank lines belong to a block. Anything else means that its frame was only quoted.
        self.is_in_key = run.len() < 2 || line.contains(": ");
        line.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redact(text: &str) -> String {
        Redaction::new(true).apply(text)
    }

    /// Built at run time, so that no scanner takes this file for a leak.
    fn filler(len: usize) -> String {
        "aB3dE6gH9k".chars().cycle().take(len).collect()
    }

    #[test]
    fn every_shape_is_replaced_and_its_surroundings_stay() {
        let cases = [
            ("-----BEGIN PRIVATE KEY-----", format!("\\n{}\\n", filler(64)), "-----END PRIVATE KEY-----"),
            ("KEY=", format!("sk-ant-api03-{}", filler(40)), ";"),
            ("'", format!("sk-proj-{}", filler(40)), "'"),
            ("token ", format!("ghp_{}", filler(36)), "."),
            ("", format!("glpat-{}", filler(20)), ""),
            ("id: ", format!("AKIA{}", filler(16).to_uppercase()), ""),
            ("aws_secret_access_key = ", filler(40), "\r\n"),
            ("?key=", format!("AIza{}", filler(35)), "&x"),
            ("", format!("xoxb-123-{}", filler(24)), ""),
            ("https://hooks.slack.com/services/", format!("T0/B0/{}", filler(24)), ""),
            ("", format!("sk_live_{}", filler(24)), ""),
            (":_authToken=", format!("npm_{}", filler(36)), ""),
            ("", format!("pypi-Ag{}", filler(60)), ""),
            ("", format!("hf_{}", filler(34)), ""),
            ("", format!("eyJ{0}.eyJ{0}.{0}", filler(20)), ""),
            ("Authorization: Bearer ", filler(32), "\""),
            ("postgres://app:", "p@ss:w0rd".to_owned(), "@db.example:5432/app"),
        ];
        assert_eq!(cases.len(), SHAPES.len());
        for ((before, secret, after), shape) in cases.iter().zip(&SHAPES) {
            let redacted = redact(&format!("{before}{secret}{after}"));
            assert_eq!(redacted, format!("{before}{}{after}", placeholder(shape.name)));
            assert_eq!(redact(&redacted), redacted);
            let padding = "A plain line with http://example.org in it\n".repeat(LONG_TEXT_BYTES / 20);
            let in_a_long_text = |line: &str| format!("{line}\n{padding}{line}\n{line}\n{padding}{line}");
            assert!(
                redact(&in_a_long_text(&format!("{before}{secret}{after}"))) == in_a_long_text(&redacted),
                "{secret}"
            );
        }
    }

    #[test]
    fn a_secret_is_found_after_whatever_a_program_prints_before_it() {
        for secret in
            [format!("sk-proj-{}", filler(40)), format!("hf_{}", filler(34)), format!("sk_live_{}", filler(24))]
        {
            for before in ["\x1b[01;31m", "\x1b[m\x1b[K", "key:\\n", "\\t", "=", "🦀"] {
                assert!(!redact(&format!("{before}{secret}")).contains(&secret), "{before:?}");
            }
        }
        let joined =
            format!("-----END CERTIFICATE----------BEGIN {} KEY-----\n{}\n{}\n", "PRIVATE", filler(64), filler(8));
        assert!(!redact(&joined).contains(&filler(8)));
    }

    #[test]
    fn a_name_is_known_in_each_usual_letter_case() {
        let names =
            "secret_access_key Secret_Access_Key SECRET_ACCESS_KEY secretaccesskey secretAccessKey SECRETACCESSKEY";
        let headers = ["authorization: bearer", "Authorization: Basic", "AUTHORIZATION: TOKEN"].map(str::to_owned);
        for before in names.split(' ').map(|name| format!("{name} =")).chain(headers) {
            assert!(!redact(&format!("{before} {}", filler(40))).contains(&filler(40)), "{before}");
        }
    }

    #[test]
    fn hashes_and_lookalikes_stay() {
        for text in [
            "commit 08106b0c4f1e9a7b2d3c5e6f708192a3b4c5d6e7",
            "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
            "task-runner-with-a-very-long-name-in-kebab-case, disk-0123456789abcdef0123456789abcdef",
            "https://example.org:8443/users/@me git@example.org:a/b.git ssh://git@example.org:22/x",
            "postgres://app:${PASSWORD}@db postgres://app:<password>@db",
            "[\"http://localhost:80\",\"me@example.org\"]",
            "if pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") {\n    parse(pem);\n    AVeryLongIdentifierInCamelCase\n",
        ] {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn a_key_is_followed_across_pieces_and_keeps_its_lines() {
        let mut redactor = Redaction::new(true).stream();
        let padding = "\n".repeat(LONG_TEXT_BYTES);
        let lines =
            ["-----BEGIN RSA PRIVATE KEY-----", &filler(64), "aB3d==", "-----END RSA PRIVATE KEY-----", &filler(64)];
        let seen: Vec<_> = lines.iter().map(|line| redactor.lines(&format!("> {line}\r\n")).into_owned()).collect();
        let hidden = "[REDACTED:private-key]";
        assert_eq!(seen, [lines[0], hidden, hidden, lines[3], lines[4]].map(|line| format!("> {line}\r\n")));

        let (whole, expected) = (lines.join("\n"), [lines[0], hidden, hidden, lines[3], lines[4]].join("\n"));
        for cut in whole.match_indices('\n').map(|(newline, _)| newline + 1) {
            let pieces = [format!("{padding}{}", &whole[..cut]), format!("{}{padding}", &whole[cut..])];
            assert_eq!(pieces.map(|piece| redactor.lines(&piece).into_owned()).concat().trim(), expected);
        }
    }
}
