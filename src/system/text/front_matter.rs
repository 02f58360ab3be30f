//! The YAML between the two `---` lines at the top of a Markdown file.
//!
//! Each key is parsed by itself, because real files are seldom valid YAML as a whole: `argument-hint: [a] [b]`.

use serde_json::Value;
use yaml_rust2::scanner::{Scanner, TokenType};
use yaml_rust2::{Yaml, YamlLoader};

const MAX_NESTING: usize = 32;

pub(crate) struct FrontMatter<'a>(&'a str);

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadYaml {
    #[error("{0}")]
    Syntax(#[from] yaml_rust2::ScanError),
    /// An alias could expand without bound.
    #[error("it has an alias, or is nested too deeply")]
    TooInvolved,
}

impl<'a> FrontMatter<'a> {
    /// The front matter, and the body.
    pub(crate) fn split(text: &'a str) -> (Self, &'a str) {
        let parts = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
        parts.map_or((Self(""), text), |(front, body)| (Self(front), body.trim()))
    }

    /// What follows a key, with the lines that belong to it. `disallowed-tools` is `disallowedTools`.
    fn raw(&self, key: &str) -> Option<String> {
        let plain = |name: &str| name.replace(['-', '_', '"', '\''], "").trim_end().to_lowercase();
        // The whole may be indented.
        let content = self.0.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
        let indent = content.map(|line| line.len() - line.trim_start_matches(' ').len()).min().unwrap_or(0);
        let margin = " ".repeat(indent);
        let key = plain(key);
        let lines = self.0.lines().map(|line| line.strip_prefix(&margin).unwrap_or(line));
        let mut lines = lines.skip_while(|line| line.split_once(':').is_none_or(|(name, _)| plain(name) != key));
        let (_, first) = lines.next()?.split_once(':')?;
        let more = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t', '-', '#', ']', '}']));
        Some([first.trim()].into_iter().chain(more).collect::<Vec<_>>().join("\n"))
    }

    /// A value as text. One that is no valid YAML is taken as it stands.
    pub(crate) fn text(&self, key: &str) -> Option<String> {
        let raw = self.raw(key)?;
        let is_marked_scalar = raw.starts_with(['"', '\'', '>', '|']);
        let parsed = is_marked_scalar.then(|| Some(self.value(key).ok()??.as_str()?.to_owned())).flatten();
        let lines = || raw.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n");
        Some(parsed.unwrap_or_else(lines).trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// A value that is one word, without the comment after it.
    pub(crate) fn word(&self, key: &str) -> Option<String> {
        Some(without_comment(&self.text(key)?).to_owned())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.trim().is_empty()
    }

    /// A list of texts, or one text. Globs and rules are seldom valid YAML without quotes, and are taken all the same.
    pub(crate) fn list(&self, key: &str) -> Vec<String> {
        if let Some(texts) = self.value(key).ok().flatten().and_then(|value| serde_json::from_value(value).ok()) {
            return texts;
        }
        let text = self.text(key).unwrap_or_default().lines().map(without_comment).collect::<Vec<_>>().join("\n");
        let text = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(&text);
        let mut depth = 0_usize;
        let is_separator = |c: char| {
            depth = if "({".contains(c) { depth + 1 } else { depth.saturating_sub(usize::from(")}".contains(c))) };
            c == '\n' || (c == ',' && depth == 0)
        };
        let items =
            text.split(is_separator).map(|item| item.trim().trim_start_matches("- ").trim().trim_matches(['"', '\'']));
        items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// A value as JSON. `None` if the key is absent or has no value.
    pub(crate) fn value(&self, key: &str) -> Result<Option<Value>, BadYaml> {
        let Some(raw) = self.raw(key) else { return Ok(None) };
        let document = format!("key: {}", raw.replace('\t', "  "));
        let mut depth = 0_usize;
        for token in Scanner::new(document.chars()) {
            match token.1 {
                TokenType::BlockSequenceStart
                | TokenType::BlockMappingStart
                | TokenType::FlowSequenceStart
                | TokenType::FlowMappingStart => depth += 1,
                TokenType::BlockEnd | TokenType::FlowSequenceEnd | TokenType::FlowMappingEnd => {
                    depth = depth.saturating_sub(1)
                }
                TokenType::Alias(_) => depth = usize::MAX,
                _ => {}
            }
            if depth > MAX_NESTING {
                return Err(BadYaml::TooInvolved);
            }
        }
        Ok(YamlLoader::load_from_str(&document)?
            .first()
            .map(|document| as_json(&document["key"]))
            .filter(|value| !value.is_null()))
    }
}

fn without_comment(line: &str) -> &str {
    line.split(" #").next().unwrap_or(line).trim_end()
}

fn as_json(yaml: &Yaml) -> Value {
    match yaml {
        Yaml::String(text) => text.as_str().into(),
        Yaml::Integer(number) => (*number).into(),
        Yaml::Real(_) => yaml.as_f64().into(),
        Yaml::Boolean(value) => (*value).into(),
        Yaml::Array(items) => items.iter().map(as_json).collect(),
        Yaml::Hash(fields) => {
            fields.iter().map(|(key, value)| (key.as_str().unwrap_or_default(), as_json(value))).collect()
        }
        _ => Value::Null,
    }
}
