//! The well-known shapes of credentials.
//!
//! Only shapes with a fixed prefix or frame are matched. Guessing by entropy would also take
//! commit hashes and checksums, which the model needs.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use regex::Regex;

use super::secret_names::is_digest;

pub(super) const PRIVATE_KEY: &str = "private-key";
const URL_PASSWORD: &str = "url-password";

/// What a leading `\b` stands for: a word also starts after a colour code or an escaped line break.
const WORD_START: &str = r"(?:\b|\[[0-9;]*[mK]|\\[nrt])";

pub(super) struct Shape {
    pub name: &'static str,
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
pub(super) static SHAPES: [Shape; 18] = [
    // A whole key on one line, as in a JSON file. Keys over several lines are followed by `Redactor`.
    shape(PRIVATE_KEY, &["PRIVATE KEY"], r"PRIVATE KEY(?: BLOCK)?-----((?:\\[nr]| )*[A-Za-z0-9+/=]{16}[A-Za-z0-9+/=\\ ]*)"),
    shape("anthropic-key", &["sk-ant-"], r"(sk-ant-[\w-]{16,})"),
    shape("qport-key", &["qport-key-1-"], r"(qport-key-1-[\w-]{43})"),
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
    shape(URL_PASSWORD, &["://"], r#"://[!$-+\-.0-9;=@A-Z_a-z~]*:([!%&(-+\-.0-9;=A-Z^_a-z~][!#-&(-+\-.0-;=@-Z^_a-z~]*)@(?:sha\d+:|[\w\[])"#),
];

impl Shape {
    pub(super) fn regex_for(&self, text: &str) -> Option<&Regex> {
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
pub(super) fn cued_lines(text: &[u8]) -> Vec<usize> {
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

pub(super) fn end_of_line(text: &[u8], at: usize) -> usize {
    memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |len| at + len + 1)
}

/// Whether this is what source code and manuals put in a secret's place: a format, or the name of a variable.
fn stands_for_secret(text: &str) -> bool {
    static STAND_IN: LazyLock<Regex> = LazyLock::new(|| {
        let format = r"%(\(\w+\)|\d\$|\[\d\])?[a-zA-Z@]|%[A-Za-z_]{3,}%|\*+";
        let name = r"[A-Z]+(_[A-Z]+)+|__\w+__|(?i:pass(word)?|pwd?|secret|token)";
        Regex::new(&format!("(?-u)^({format}|{name})$")).expect("the pattern is fixed")
    });
    STAND_IN.is_match(text)
}

/// Whether this is a name such as the end of `flask-ant-design-admin-template`. A key has a long or a mixed part.
fn is_made_of_words(text: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let word = r"([A-Za-z][a-z]{0,13}\d{0,2}|\d{1,4})";
        Regex::new(&format!("(?-u)^{word}([-_]+{word}){{3,}}[-_]*$")).expect("the pattern is fixed")
    });
    WORDS.is_match(text)
}

/// Whether what matched a shape is no secret after all. `before` and `after` are the rest of the match.
pub(super) fn is_lookalike(shape: &Shape, before: &str, secret: &str, after: &str) -> bool {
    match shape.name {
        _ if stands_for_secret(secret) => true,
        // A password that is the user's name stands there in the open anyway.
        URL_PASSWORD => is_digest(&after[1..]) || before == format!("://{secret}:"),
        "anthropic-key" | "openai-key" | "gitlab-token" => is_made_of_words(secret),
        _ => false,
    }
}
