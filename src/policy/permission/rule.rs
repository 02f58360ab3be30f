//! Permission rules, in Claude Code's notation.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::command_pattern::CommandPattern;
use super::domain::DomainPattern;
use super::path_pattern::PathPattern;
use super::wildcard::fits_wildcard;
use crate::error::Input;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// The names whose spelling is checked. A rule can name any other tool too.
const COMMON_TOOLS: [&str; 9] = ["Bash", "Read", "Write", "Edit", "Glob", "Grep", "Recall", "Task", "Agent"];
const FILE_TOOLS: [&str; 7] = ["Read", "Write", "Edit", "Glob", "Grep", "MultiEdit", "NotebookEdit"];
const MAX_RULE_BYTES: usize = 256 * 1024;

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
    pub(super) specifier: Option<String>,
    pub(super) pattern: Pattern,
}

#[derive(Debug, Clone)]
pub(super) enum Pattern {
    Everything,
    Command(CommandPattern),
    Path(PathPattern),
    Domain(DomainPattern),
    /// The specifier means something to the tool, such as an agent's name.
    Other,
}

impl Rule {
    /// Parses rules that are separated by commas or spaces.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let mut depth = 0_usize;
        let mut is_escaped = false;
        let is_separator = |c: char| {
            match c {
                '(' if !is_escaped => depth += 1,
                ')' if !is_escaped => depth = depth.saturating_sub(1),
                _ => {}
            }
            is_escaped = c == '\\' && !is_escaped;
            depth == 0 && (c == ',' || c.is_whitespace())
        };
        text.split(is_separator).filter(|rule| !rule.is_empty()).map(str::parse).collect()
    }

    pub(crate) fn for_tool(tool: &str) -> Self {
        Self { tool: tool.to_owned(), specifier: None, pattern: Pattern::Everything }
    }

    /// For a rule that allows: whether it is for this tool. A wildcard counts only after a whole MCP server's name.
    pub(crate) fn is_for(&self, tool: &str) -> bool {
        let server = self.tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")).map(|(server, _)| server);
        let may_be_wild = server.is_some_and(|server| !server.contains('*'));
        (may_be_wild || !self.tool.contains('*')) && names_fit(&self.tool, tool, server.is_none())
    }

    /// For a rule that forbids: whether it may be for this tool.
    pub(crate) fn may_be_for(&self, tool: &str) -> bool {
        names_fit(&self.tool.to_lowercase(), &tool.to_lowercase(), true)
    }

    pub(crate) fn is_whole_tool(&self) -> bool {
        matches!(self.pattern, Pattern::Everything)
    }

    /// For a rule that allows: whether its pattern names this resolved path.
    pub(super) fn allows_path(&self, path: &Path, workspace: &Workspace) -> bool {
        matches!(&self.pattern, Pattern::Path(pattern) if pattern.allows(path, workspace))
    }

    /// Every place that a rule against files may mean, as a folder and a glob below it.
    pub(crate) fn places(&self, workspace: &Workspace) -> Vec<(PathBuf, String)> {
        if let Pattern::Path(pattern) = &self.pattern { pattern.meanings(workspace) } else { Vec::new() }
    }
}

/// `mcp__server` stands for all of that server's tools. A name can be written as its server gives it.
fn names_fit(pattern: &str, tool: &str, may_be_server: bool) -> bool {
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-*".contains(c), "_");
    let pattern = plain(pattern);
    let tool = plain(tool);
    fits_wildcard(&pattern, &tool)
        || (may_be_server && pattern.starts_with("mcp__") && fits_wildcard(&format!("{pattern}__*"), &tool))
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |cause: &dyn fmt::Display| {
            Error::invalid(
                Input::Rule,
                format!(
                    "{:?} is not a permission rule: {cause}; write it as Read, Bash(cargo test:*) or Edit(src/**)",
                    &text[..text.floor_char_boundary(200)]
                ),
            )
        };
        if text.len() > MAX_RULE_BYTES {
            return Err(invalid(&"it is longer than 256 KiB"));
        }
        let (tool, specifier) = match text.trim().split_once('(') {
            Some((tool, rest)) => {
                (tool, Some(rest.strip_suffix(')').ok_or_else(|| invalid(&"it lacks its `)`"))?.trim()))
            }
            None => (text.trim(), None),
        };
        let is_name = |c: char| c.is_ascii_alphanumeric() || "_-*".contains(c);
        let is_remote =
            tool.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("mcp__")) && !tool.contains([')', ',']);
        if tool.is_empty() || !(is_remote || tool.chars().all(is_name)) {
            return Err(invalid(&"it does not start with a tool's name"));
        }
        // A deny rule for `Bahs` would match nothing, and its author would not notice.
        let tool = COMMON_TOOLS
            .into_iter()
            .chain(FILE_TOOLS)
            .chain(["WebFetch", "WebSearch", "Skill"])
            .find(|name| name.eq_ignore_ascii_case(tool))
            .unwrap_or(tool);
        let is_typo = |name: &&&str| !tool.contains('*') && strsim::damerau_levenshtein(name, tool) == 1;
        if let Some(name) = COMMON_TOOLS.iter().find(is_typo) {
            return Err(invalid(&format_args!("the tool is called {name}")));
        }
        let pattern = match specifier {
            None | Some("*") => Pattern::Everything,
            Some("") => return Err(invalid(&"its parentheses are empty")),
            Some(specifier) if tool == "Bash" => Pattern::Command(CommandPattern::parse(specifier)),
            Some(specifier) if FILE_TOOLS.contains(&tool) => {
                Pattern::Path(PathPattern::parse(specifier).map_err(|error| invalid(&error))?)
            }
            Some(specifier) if tool == "WebFetch" => {
                DomainPattern::parse(specifier).map_or(Pattern::Other, Pattern::Domain)
            }
            Some(_) => Pattern::Other,
        };
        Ok(Self { tool: tool.to_owned(), specifier: specifier.map(str::to_owned), pattern })
    }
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
