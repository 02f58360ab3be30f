//! Parses a command line into its simple commands and redirects.

use std::collections::BTreeMap;

use tree_sitter::{Node, Parser, Tree};

pub(crate) use super::word::program;
use super::word::{Word, heredoc_text, quoted_heredoc, unquoted};
use super::wrappers::is_harmless_assignment;

/// Linux takes no longer argument.
const MAX_SCRIPT_BYTES: usize = 128 * 1024;
/// Levels of the syntax tree. Each `&&` of a list is one, and each substitution three.
const MAX_DEPTH: usize = 300;

/// Syntax that only strings simple commands together, or spells their words.
const PLAIN_SYNTAX: [&str; 19] = [
    "program",
    "list",
    "pipeline",
    "comment",
    "command",
    "command_name",
    "redirected_statement",
    "file_descriptor",
    "heredoc_start",
    "heredoc_body",
    "heredoc_end",
    "word",
    "number",
    "string",
    "string_content",
    "raw_string",
    "concatenation",
    "simple_expansion",
    "variable_name",
];
const FILE_OPERATORS: [&str; 5] = [">", ">>", "<", "&>", "&>>"];
const HARMLESS_REDIRECTS: [&str; 8] =
    ["2>&1", ">&2", "1>&2", ">/dev/null", "1>/dev/null", "2>/dev/null", "&>/dev/null", "</dev/null"];

#[derive(Debug, Default)]
pub(super) struct Script {
    pub text: String,
    /// The words of every simple command, however deeply it is nested.
    pub commands: Vec<Vec<Word>>,
    /// Here-documents and here-strings, which a shell would run.
    pub inputs: Vec<Word>,
    /// The target of each redirect, and whether it is written.
    pub redirects: Vec<(Word, bool)>,
    /// Those of them that are a file, and not another stream or `/dev/null`.
    pub redirected_files: Vec<(Word, bool)>,
    /// The places of the commands that follow a `|`.
    pub piped_commands: Vec<usize>,
    /// What variables are set to, in assignments and loops.
    pub variables: BTreeMap<String, Vec<Word>>,
    /// Whether the line only runs those commands, with its redirects and with harmless variables.
    pub is_plain: bool,
    pub is_understood: bool,
    /// Whether the shell may find commands in it that the grammar takes for text.
    pub is_murky: bool,
    /// Whether it is too long, or nested too deeply, to be looked at.
    pub is_beyond_limits: bool,
}

impl Script {
    pub(super) fn parse(text: &str) -> Self {
        let mut script = Self { text: text.to_owned(), ..Self::default() };
        let Some(tree) = syntax_tree(text) else { return Self { is_beyond_limits: true, ..script } };
        script.is_understood = !tree.root_node().has_error();
        // Arithmetic runs a substitution in an index, even one that was quoted.
        script.is_murky = has_doubtful_spacing(text) || text.contains("[$(") || text.contains("[`");
        script.is_plain = script.is_understood && !has_doubtful_spacing(text);

        let mut pending = vec![tree.root_node()];
        while let Some(node) = pending.pop() {
            if node.kind() == "string" && quoted_heredoc(source(node, text)).is_some() {
                continue;
            }
            script.is_plain &= is_plain(node, text);
            script.is_murky |= hides_substitution(node, text);
            let children: Vec<_> = node.named_children(&mut node.walk()).collect();
            script.take_in(node, &children, text);
            pending.extend(children.into_iter().rev());
        }
        script.is_plain &= !script.commands.is_empty();
        script
    }

    fn take_in(&mut self, node: Node<'_>, children: &[Node<'_>], text: &str) {
        let word = |node: Node<'_>| Word::parse(source(node, text));
        match node.kind() {
            "command" => {
                let is_word =
                    |child: &Node<'_>| child.kind() != "variable_assignment" && !child.kind().ends_with("_redirect");
                let words = children.iter().copied().filter(is_word).chain(words_after_redirects(node));
                let before = text[..node.start_byte()].trim_end();
                self.piped_commands
                    .extend((before.ends_with('|') && !before.ends_with("||")).then_some(self.commands.len()));
                self.commands.push(words.map(word).collect());
            }
            "declaration_command" | "unset_command" => {
                self.commands.push(node.children(&mut node.walk()).map(word).collect());
            }
            "file_redirect" => {
                let is_written = operator_of(node).is_none_or(|operator| operator.contains('>'));
                let redirect = node.child_by_field_name("destination").map(|target| (word(target), is_written));
                self.redirected_files.extend(redirect.clone().filter(|_| !is_harmless_redirect(source(node, text))));
                self.redirects.extend(redirect);
            }
            "variable_assignment" | "for_statement" => {
                let name = node.child_by_field_name("name").or_else(|| node.child_by_field_name("variable"));
                let values = self.variables.entry(name.map_or("", |name| source(name, text)).to_owned()).or_default();
                values.extend(node.children_by_field_name("value", &mut node.walk()).map(word));
            }
            "herestring_redirect" => self.inputs.extend(children.last().copied().map(word)),
            "heredoc_body" => {
                let body = source(node, text);
                let is_expanded = !is_quoted_heredoc(node, text) && body.contains(['$', '`', '\\']);
                self.inputs.push(if is_expanded { Word::unknown() } else { Word::literal(body) });
            }
            _ => {}
        }
    }
}

/// The words of every simple command in a line.
pub(crate) fn simple_commands(text: &str) -> Vec<Vec<String>> {
    let texts = |words: Vec<Word>| words.into_iter().map(|word| word.text).collect();
    Script::parse(text).commands.into_iter().map(texts).collect()
}

/// `None` beyond the limits.
fn syntax_tree(text: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().filter(|()| text.len() <= MAX_SCRIPT_BYTES)?;
    parser.parse(text, None).filter(|tree| !is_too_deep(tree))
}

fn is_too_deep(tree: &Tree) -> bool {
    let mut level = vec![tree.root_node()];
    for _ in 0..MAX_DEPTH {
        level = level.iter().flat_map(|node| node.named_children(&mut node.walk()).collect::<Vec<_>>()).collect();
        if level.is_empty() {
            return false;
        }
    }
    true
}

/// The simple commands whose output is the line's own, each with the offset of its program's name.
pub(crate) fn printing_commands(text: &str) -> Vec<(usize, Vec<String>)> {
    let Some(tree) = syntax_tree(text).filter(|tree| !tree.root_node().has_error()) else { return Vec::new() };
    let mut found = Vec::new();
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        let children: Vec<_> = node.named_children(&mut node.walk()).collect();
        let is_diverted =
            children.iter().any(|child| child.kind().ends_with("_redirect") && source(*child, text) != "2>&1");
        match (node.kind(), node.child_by_field_name("name")) {
            _ if is_in_background(node) || is_diverted => {}
            ("program" | "list" | "redirected_statement", _) => pending.extend(children.into_iter().rev()),
            ("command", Some(name)) => {
                let words = children.iter().filter(|word| word.start_byte() >= name.start_byte());
                found.push((name.start_byte(), words.map(|word| unquoted(source(*word, text))).collect()));
            }
            _ => {}
        }
    }
    found
}

/// In `git 2>/dev/null tag`, the grammar gives `tag` to the redirect, which may follow a whole list or pipeline.
fn words_after_redirects(command: Node<'_>) -> Vec<Node<'_>> {
    let ends_with_command = |node: &Node<'_>| node.end_byte() == command.end_byte();
    let outermost =
        std::iter::successors(Some(command), Node::parent).take_while(ends_with_command).last().unwrap_or(command);
    let mut redirects: Vec<_> = std::iter::successors(outermost.next_named_sibling(), Node::next_named_sibling)
        .take_while(|node| node.kind().ends_with("_redirect"))
        .collect();
    redirects.reverse();
    let mut words = Vec::new();
    while let Some(redirect) = redirects.pop() {
        words.extend(redirect.children_by_field_name("destination", &mut redirect.walk()).skip(1));
        words.extend(redirect.children_by_field_name("argument", &mut redirect.walk()));
        redirects.extend(redirect.children_by_field_name("redirect", &mut redirect.walk()));
    }
    words
}

fn is_quoted_heredoc(body: Node<'_>, text: &str) -> bool {
    let start = std::iter::successors(Some(body), Node::prev_sibling).find(|node| node.kind() == "heredoc_start");
    start.is_some_and(|start| source(start, text).contains(['\'', '"', '\\']))
}

/// Whether a node holds a substitution that the grammar has not parsed, or not as the shell will.
fn hides_substitution(node: Node<'_>, text: &str) -> bool {
    let source = source(node, text);
    let has_substitution = || ["`", "$(", "<(", ">("].iter().any(|opening| source.contains(opening));
    match node.kind() {
        "heredoc_body" => !is_quoted_heredoc(node, text) && has_substitution(),
        "command_substitution" => source.starts_with('`') && source.contains(['\\', '#', '\'']),
        "expansion" | "arithmetic_expansion" | "subscript" | "test_command" => has_substitution(),
        "word" | "regex" | "extglob_pattern" => has_substitution() || source.contains('\n'),
        "string_content" => source.replace("\\\\", "").replace("\\`", "").contains('`'),
        _ => false,
    }
}

fn source<'a>(node: Node<'_>, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}

fn is_in_background(node: Node<'_>) -> bool {
    node.next_sibling().is_some_and(|next| next.kind() == "&")
}

fn operator_of(redirect: Node<'_>) -> Option<&str> {
    redirect.children(&mut redirect.walk()).find(|child| !child.is_named()).map(|child| child.kind())
}

fn is_harmless_redirect(source: &str) -> bool {
    HARMLESS_REDIRECTS.contains(&source.replacen(" /dev/null", "/dev/null", 1).as_str())
}

fn is_plain(node: Node<'_>, text: &str) -> bool {
    let source = source(node, text);
    match node.kind() {
        _ if is_in_background(node) => false,
        "file_redirect" => {
            let has_one_file = node.children_by_field_name("destination", &mut node.walk()).count() == 1;
            is_harmless_redirect(source)
                || (has_one_file && operator_of(node).is_some_and(|operator| FILE_OPERATORS.contains(&operator)))
        }
        "heredoc_redirect" => is_plain_heredoc(node, text),
        "variable_assignment" => {
            node.parent().is_some_and(|parent| parent.kind() == "command") && is_harmless_assignment(source)
        }
        "special_variable_name" => source == "?",
        "word" => !source.contains(['\n', '`']),
        "string_content" => !source.contains('`') && !["$(", "${", "$["].iter().any(|opening| source.contains(opening)),
        kind => PLAIN_SYNTAX.contains(&kind),
    }
}

/// Whether a here-document is mere text, and ends where the grammar says.
fn is_plain_heredoc(node: Node<'_>, text: &str) -> bool {
    let part = |kind| node.children(&mut node.walk()).find(|child| child.kind() == kind);
    let (Some(start), Some(body)) = (part("heredoc_start"), part("heredoc_body")) else { return false };
    let Some((opening, rest)) = source(node, text).split_once('\n') else { return false };
    let starts_at_next_line =
        text[node.start_byte() + opening.len()..].trim_start().starts_with(source(body, text).trim_start());
    let ends_its_line = text[node.end_byte()..].lines().next().is_none_or(str::is_empty);
    operator_of(node) == Some("<<")
        && starts_at_next_line
        && ends_its_line
        && heredoc_text(source(start, text), rest).is_some()
}

/// The grammar and bash disagree on where words end around odd blanks and escaped ones.
fn has_doubtful_spacing(text: &str) -> bool {
    let has_odd_blank = text.chars().any(|c| (c.is_whitespace() || c.is_control()) && !" \t\n".contains(c));
    let is_continuation = |at: usize| {
        text[..at].strip_suffix(' ').is_some_and(|line| !line.trim_end_matches([' ', '\t']).ends_with('\n'))
    };
    let has_odd_escape = text.match_indices('\\').any(|(at, _)| match text.as_bytes().get(at + 1) {
        Some(b' ' | b'\t') => true,
        Some(b'\n') => !is_continuation(at),
        _ => false,
    });
    has_odd_blank || has_odd_escape
}
