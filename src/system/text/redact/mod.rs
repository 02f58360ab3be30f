//! Replaces known secrets, and well-known shapes of credentials, with placeholders.

mod known_secrets;
mod secret_names;
mod shapes;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use regex::Captures;
use serde_json::Value;

pub(crate) use self::known_secrets::{KnownSecrets, spellings_in_json};
pub(crate) use self::secret_names::{is_secret_name, password_in_url};
use self::shapes::{PRIVATE_KEY, SHAPES, Shape, cued_lines, end_of_line, is_lookalike};

/// Below this, building the searchers for the cues would cost more than they save.
const LONG_TEXT_BYTES: usize = 16 * 1024;
/// The kind of a secret that is known by its value, and has no shape.
const KNOWN: &str = "known-secret";

/// What takes the place of a secret that is known by its value.
pub(crate) const KNOWN_SECRET_PLACEHOLDER: &str = "[REDACTED:known-secret]";

fn placeholder(name: &str) -> String {
    format!("[REDACTED:{name}]")
}

/// How many placeholders `text` holds.
pub(crate) fn placeholder_count(text: &str) -> usize {
    let kinds = SHAPES.iter().map(|shape| shape.name).chain([KNOWN]);
    kinds.map(|kind| text.matches(&placeholder(kind)).count()).sum()
}

/// Whether to redact, and a count of the secrets replaced so far. Clones share the count.
#[derive(Debug, Clone)]
pub(crate) struct Redaction {
    finds_shapes: bool,
    known: KnownSecrets,
    found: Arc<AtomicUsize>,
}

impl Redaction {
    /// It finds only shapes, or nothing.
    pub(crate) fn new(is_on: bool) -> Self {
        Self { finds_shapes: is_on, known: KnownSecrets::default(), found: Arc::default() }
    }

    /// It finds shapes, and whatever `known` holds or comes to hold.
    pub(crate) fn knowing(known: &KnownSecrets) -> Self {
        Self { known: known.clone(), ..Self::new(true) }
    }

    /// The same without the shapes, for text that may rightly hold an example of one.
    pub(crate) fn of_known_only(&self) -> Self {
        Self { finds_shapes: false, ..self.clone() }
    }

    /// See [`KnownSecrets::learn_variable`].
    pub(crate) fn learn_variable(&self, name: &str, value: &str) {
        self.known.learn_variable(name, value);
    }

    /// Whether a text holds a secret, also if redaction is off.
    pub(crate) fn finds_secret_in(&self, text: &str) -> bool {
        Self::knowing(&self.known).apply(text) != text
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
        match self.without_known(text) {
            Cow::Borrowed(text) => self.without_shapes(text),
            Cow::Owned(text) => self.without_shapes(&text).into_owned().into(),
        }
    }

    /// This comes first, since a shape may cover only a part of a known secret.
    fn without_known<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let places = self.redaction.known.find(text);
        if places.is_empty() {
            return text.into();
        }
        self.redaction.found.fetch_add(places.len(), Ordering::Relaxed);
        let mut redacted = String::new();
        let mut copied = 0;
        for place in places {
            let by_shape = Redaction::new(true).apply(&text[place.clone()]);
            let has_shape = SHAPES.iter().any(|shape| by_shape == placeholder(shape.name));
            redacted += &text[copied..place.start];
            redacted += &if has_shape { by_shape } else { placeholder(KNOWN) };
            copied = place.end;
        }
        (redacted + &text[copied..]).into()
    }

    fn without_shapes<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        match text.len() {
            _ if !self.redaction.finds_shapes => text.into(),
            ..LONG_TEXT_BYTES => self.all_of(text),
            _ => self.cued_lines_of(text),
        }
    }

    /// No secret spans lines but a private key, so the other lines need no closer look.
    fn cued_lines_of<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        let mut cued = cued_lines(text.as_bytes()).into_iter();
        let mut redacted = String::new();
        let mut copied = 0;
        let mut seen = 0;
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
        let redaction = Redaction { found: Arc::default(), ..self.redaction.clone() };
        Self { redaction, is_in_key: self.is_in_key }.lines(text).into_owned()
    }

    fn replace(&self, shape: &Shape, found: &Captures) -> String {
        let whole = found.get_match();
        let secret = found.get(1).unwrap_or(whole);
        let before = &whole.as_str()[..secret.start() - whole.start()];
        let after = &whole.as_str()[secret.end() - whole.start()..];
        if is_lookalike(shape, before, secret.as_str(), after) {
            return whole.as_str().to_owned();
        }
        self.redaction.found.fetch_add(1, Ordering::Relaxed);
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
mod tests;
