//! Permission rules, in Claude Code's notation.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use super::shell::Script;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// The names whose spelling is checked. A rule can name any other tool too.
const COMMON_TOOLS: [&str; 8] = ["Bash", "Read", "Write", "Edit", "Glob", "Grep", "Recall", "Task"];

/// A tool, or some of its calls: `Read`, `Bash(cargo test:*)`, `Edit(src/**)`.
///
/// ```
/// let rules = qport::Rule::parse_list("Edit(src/**), Bash(cargo test:*)")?;
/// assert_eq!(rules[1].to_string(), "Bash(cargo test:*)");
/// # Ok::<(), qport::Error>(())
/// ```
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Rule {
    tool: String,
    /// What stands in the parentheses.
    specifier: Option<String>,
    pattern: Pattern,
}

#[derive(Debug, Clone)]
enum Pattern {
    Everything,
    /// A command that starts with these words.
    Prefix(Vec<String>),
    /// A command with these words and no more.
    Words(Vec<String>),
    /// A command whose words, joined by spaces, fit a pattern with `*`.
    Wildcard(GlobMatcher),
    Path(Anchor, GlobMatcher),
    /// Only the specifier itself, letter for letter.
    Verbatim,
}

#[derive(Debug, Clone, Copy)]
enum Anchor {
    Filesystem,
    Home,
    Workspace,
}

impl Rule {
    /// Parses rules that are separated by commas or spaces.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let mut depth = 0_usize;
        let is_separator = |c: char| {
            match c {
                '(' => depth += 1,
                ')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && (c == ',' || c.is_whitespace())
        };
        text.split(is_separator).filter(|rule| !rule.is_empty()).map(str::parse).collect()
    }

    pub(super) fn for_tool(tool: &str) -> Self {
        Self { tool: tool.to_owned(), specifier: None, pattern: Pattern::Everything }
    }

    /// A rule for a program and, if it has one, its subcommand.
    pub(super) fn for_command(words: &[String]) -> Self {
        let is_bare = |word: &String| word.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
        let is_subcommand = |word: &String| {
            word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        };
        let prefix = match words {
            [program, second, ..] if is_bare(program) && is_subcommand(second) => format!("{program} {second}"),
            [program, ..] if is_bare(program) => program.clone(),
            _ => return Self::for_tool("Bash"),
        };
        format!("Bash({prefix}:*)").parse().unwrap_or_else(|_| Self::for_tool("Bash"))
    }

    pub(super) fn for_path(tool: &str, path: &Path, workspace: &Workspace) -> Self {
        let anchor = if path.starts_with(workspace.root()) { "./" } else { "/" };
        format!("{tool}({anchor}{})", globset::escape(&workspace.name_of(path)))
            .parse()
            .unwrap_or_else(|_| Self::for_tool(tool))
    }

    pub(super) fn is_for(&self, tool: &str) -> bool {
        // `mcp__server` stands for all of that server's tools.
        self.tool == tool
            || (self.tool.starts_with("mcp__")
                && tool.strip_prefix(&self.tool).is_some_and(|rest| rest.starts_with("__")))
    }

    pub(super) fn is_whole_tool(&self) -> bool {
        matches!(self.pattern, Pattern::Everything)
    }

    pub(super) fn is_exactly(&self, command: &str) -> bool {
        self.specifier.as_deref() == Some(command.trim())
    }

    pub(super) fn matches_words(&self, words: &[String]) -> bool {
        match &self.pattern {
            Pattern::Everything => true,
            Pattern::Prefix(prefix) => words.starts_with(prefix),
            Pattern::Words(all) => words == all,
            Pattern::Wildcard(wildcard) => wildcard.is_match(words.join(" ")),
            Pattern::Path(..) | Pattern::Verbatim => false,
        }
    }

    /// Whether anything that a script may run fits. A line that cannot be parsed may run anything.
    pub(super) fn may_match(&self, script: &Script) -> bool {
        self.is_whole_tool()
            || !script.is_understood
            || self.is_exactly(&script.text)
            || script.possible_commands().iter().any(|words| self.matches_words(words))
    }

    /// Whether the rule names this absolute path, or a folder above it.
    pub(super) fn matches_path(&self, path: &Path, workspace: &Workspace) -> bool {
        let Pattern::Path(anchor, matcher) = &self.pattern else { return self.is_whole_tool() };
        let base = match anchor {
            Anchor::Filesystem => "/".into(),
            Anchor::Home => workspace.resolve(Path::new("~")),
            Anchor::Workspace => workspace.root().to_owned(),
        };
        path.strip_prefix(base).is_ok_and(|relative| relative.ancestors().any(|path| matcher.is_match(path)))
    }

    /// For a rule that forbids: `/etc/**` starts at the workspace's root, but its author may have meant `/`.
    pub(super) fn may_mean_path(&self, path: &Path, workspace: &Workspace) -> bool {
        let looks_absolute = self.specifier.as_ref().is_some_and(|specifier| specifier.starts_with('/'));
        let as_if_below_root = || workspace.root().join(path.strip_prefix("/").unwrap_or(path));
        self.matches_path(path, workspace) || (looks_absolute && self.matches_path(&as_if_below_root(), workspace))
    }
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |cause: &dyn fmt::Display| {
            Error::Invalid(format!(
                "{text:?} is not a permission rule: {cause}; write it as Read, Bash(cargo test:*) or Edit(src/**)"
            ))
        };
        let (tool, specifier) = match text.trim().split_once('(') {
            Some((tool, rest)) => {
                (tool, Some(rest.strip_suffix(')').ok_or_else(|| invalid(&"it lacks its `)`"))?.trim()))
            }
            None => (text.trim().trim_end_matches("__*"), None),
        };
        if tool.is_empty() || !tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            return Err(invalid(&"it does not start with a tool's name"));
        }
        // A deny rule for `bash` or `Bahs` would match nothing, and its author would not notice.
        let tool = COMMON_TOOLS.into_iter().find(|name| name.eq_ignore_ascii_case(tool)).unwrap_or(tool);
        if let Some(name) = COMMON_TOOLS.iter().find(|name| strsim::damerau_levenshtein(name, tool) == 1) {
            return Err(invalid(&format_args!("the tool is called {name}")));
        }
        let pattern = match specifier {
            None | Some("*") => Ok(Pattern::Everything),
            Some("") => return Err(invalid(&"its parentheses are empty")),
            Some(specifier) if tool == "Bash" => command_pattern(specifier),
            Some(specifier) => path_pattern(specifier),
        };
        Ok(Self {
            tool: tool.to_owned(),
            specifier: specifier.map(str::to_owned),
            pattern: pattern.map_err(|error| invalid(&error))?,
        })
    }
}

fn command_pattern(specifier: &str) -> Result<Pattern, globset::Error> {
    let prefix = specifier.strip_suffix(":*").or_else(|| specifier.strip_suffix(" *"));
    let fixed = prefix.unwrap_or(specifier);
    if fixed.contains('*') {
        let parts: Vec<_> =
            specifier.trim_end_matches(":*").split('*').filter(|part| !part.is_empty()).map(globset::escape).collect();
        let star = |is_there| if is_there { "*" } else { "" };
        let glob = format!("{}{}{}", star(specifier.starts_with('*')), parts.join("*"), star(specifier.ends_with('*')));
        return Ok(Pattern::Wildcard(GlobBuilder::new(&glob).backslash_escape(false).build()?.compile_matcher()));
    }
    let mut script = Script::parse(fixed);
    Ok(match script.commands.pop().filter(|_| script.is_plain && script.commands.is_empty()) {
        Some(words) if prefix.is_some() => Pattern::Prefix(words),
        Some(words) => Pattern::Words(words),
        None => Pattern::Verbatim,
    })
}

fn path_pattern(specifier: &str) -> Result<Pattern, globset::Error> {
    let anchors =
        [("//", Anchor::Filesystem), ("~/", Anchor::Home), ("./", Anchor::Workspace), ("/", Anchor::Workspace)];
    let anchored =
        anchors.into_iter().find_map(|(mark, anchor)| Some((anchor, format!("./{}", specifier.strip_prefix(mark)?))));
    let (anchor, glob) = anchored.unwrap_or_else(|| (Anchor::Workspace, specifier.to_owned()));
    Ok(Pattern::Path(anchor, path_glob(if glob == "./" { "**" } else { glob.trim_end_matches('/') })?))
}

/// A glob that, like one in `.gitignore`, matches at any depth unless it has a slash.
pub(crate) fn path_glob(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    let pattern =
        if pattern.contains('/') { pattern.trim_start_matches("./").to_owned() } else { format!("**/{pattern}") };
    Ok(GlobBuilder::new(&pattern).literal_separator(true).build()?.compile_matcher())
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        (&self.tool, &self.specifier) == (&other.tool, &other.specifier)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.specifier {
            Some(specifier) => write!(f, "{}({specifier})", self.tool),
            None => f.write_str(&self.tool),
        }
    }
}

impl From<Rule> for String {
    fn from(rule: Rule) -> Self {
        rule.to_string()
    }
}

impl TryFrom<String> for Rule {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
