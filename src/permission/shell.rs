//! Finds out what a command line would run, by parsing it.

use tree_sitter::{Node, Parser, Tree};

const MAX_SCRIPT_BYTES: usize = 128 * 1024;
const MAX_NESTED_SHELLS: usize = 2;
/// Within this many words of a wrapper, its own options have ended.
const MAX_WRAPPER_WORDS: usize = 32;

/// Syntax that only strings simple commands together, or spells their words.
const PLAIN_SYNTAX: [&str; 17] = [
    "program",
    "list",
    "pipeline",
    "comment",
    "command",
    "command_name",
    "redirected_statement",
    "file_descriptor",
    "word",
    "number",
    "string",
    "string_content",
    "raw_string",
    "concatenation",
    "simple_expansion",
    "variable_name",
    "file_redirect",
];
const HARMLESS_REDIRECTS: [&str; 8] =
    ["2>&1", ">&2", "1>&2", ">/dev/null", "1>/dev/null", "2>/dev/null", "&>/dev/null", "</dev/null"];
/// Programs that run their arguments as a command.
const WRAPPERS: [&str; 20] = [
    "busybox", "chronic", "flock", "ionice", "stdbuf", "taskset", "watch", "command", "builtin", "doas", "env", "exec",
    "find", "nice", "nohup", "setsid", "sudo", "time", "timeout", "xargs",
];
/// Programs that run their arguments as a script.
const SHELLS: [&str; 5] = ["bash", "dash", "eval", "sh", "zsh"];

#[derive(Debug)]
pub(crate) struct Script {
    pub text: String,
    /// The words of every simple command, however deeply it is nested.
    pub commands: Vec<Vec<String>>,
    /// Here-documents and here-strings, which a shell would run.
    inputs: Vec<String>,
    /// Whether running those commands is all that the line does.
    pub is_plain: bool,
    pub is_understood: bool,
}

impl Script {
    pub(crate) fn parse(text: &str) -> Self {
        let mut script = Self {
            text: text.to_owned(),
            commands: Vec::new(),
            inputs: Vec::new(),
            is_plain: false,
            is_understood: false,
        };
        let Some(tree) = syntax_tree(text) else { return script };
        script.is_understood = !tree.root_node().has_error();
        script.is_plain = script.is_understood && !has_doubtful_spacing(text);

        let mut pending = vec![tree.root_node()];
        while let Some(node) = pending.pop() {
            script.is_plain &= is_plain(node, text);
            let children: Vec<_> = node.named_children(&mut node.walk()).collect();
            if node.kind() == "command" {
                let words =
                    children.iter().filter(|child| !matches!(child.kind(), "variable_assignment" | "file_redirect"));
                let words = words.copied().chain(words_after_redirects(node));
                script.commands.push(words.map(|word| unquoted(source(word, text))).collect());
            } else if matches!(node.kind(), "heredoc_body" | "herestring_redirect") {
                script.inputs.push(unquoted(source(node, text).trim_start_matches('<')));
            }
            pending.extend(children.into_iter().rev());
        }
        script.is_plain &= !script.commands.is_empty();
        script
    }

    /// The commands, and those that wrappers and nested shells may run, with folders cut from
    /// the programs' names. It errs towards too many, and cannot see into script files.
    pub(crate) fn possible_commands(&self) -> Vec<Vec<String>> {
        let mut found = Vec::new();
        let mut pending: Vec<_> = self.commands.iter().map(|words| (words.clone(), 0)).collect();
        while let Some((words, depth)) = pending.pop() {
            let is_wrapped = words.first().is_some_and(|first| WRAPPERS.contains(&program(first)));
            for start in 0..words.len().min(if is_wrapped { MAX_WRAPPER_WORDS } else { 1 }) {
                let (name, arguments) = (program(&words[start]), &words[start + 1..]);
                if SHELLS.contains(&name) && depth < MAX_NESTED_SHELLS {
                    // The script may be any one argument, all of them together, or the input.
                    let scripts = arguments.iter().chain(&self.inputs).cloned().chain([arguments.join(" ")]);
                    let commands = scripts.take(MAX_WRAPPER_WORDS).flat_map(|script| Self::parse(&script).commands);
                    pending.extend(commands.map(|words| (words, depth + 1)));
                }
                found.push([&[name.to_owned()], arguments].concat());
            }
            found.push(words);
        }
        found
    }
}

fn syntax_tree(text: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().filter(|()| text.len() <= MAX_SCRIPT_BYTES)?;
    parser.parse(text, None)
}

/// The simple commands whose output is the line's own, each with the offset of its program's name.
pub(crate) fn printing_commands(text: &str) -> Vec<(usize, Vec<String>)> {
    let Some(tree) = syntax_tree(text).filter(|tree| !tree.root_node().has_error()) else { return Vec::new() };
    let (mut found, mut pending) = (Vec::new(), vec![tree.root_node()]);
    while let Some(node) = pending.pop() {
        let children: Vec<_> = node.named_children(&mut node.walk()).collect();
        let is_in_background = node.next_sibling().is_some_and(|next| next.kind() == "&");
        let is_diverted =
            children.iter().any(|child| child.kind().ends_with("_redirect") && source(*child, text) != "2>&1");
        match (node.kind(), node.child_by_field_name("name")) {
            _ if is_in_background || is_diverted => {}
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

/// In `git 2>/dev/null tag`, the grammar gives `tag` to the redirect.
fn words_after_redirects(command: Node<'_>) -> Vec<Node<'_>> {
    let redirects = std::iter::successors(command.next_named_sibling(), Node::next_named_sibling);
    let redirects = redirects.take_while(|node| node.kind() == "file_redirect");
    redirects
        .flat_map(|redirect| {
            redirect.children_by_field_name("destination", &mut redirect.walk()).skip(1).collect::<Vec<_>>()
        })
        .collect()
}

pub(crate) fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn source<'a>(node: Node<'_>, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}

fn is_plain(node: Node<'_>, text: &str) -> bool {
    let source = source(node, text);
    match node.kind() {
        "file_redirect" => HARMLESS_REDIRECTS.contains(&source.replacen(" /dev/null", "/dev/null", 1).as_str()),
        "word" => !source.contains(['\n', '`']),
        "string_content" => !source.contains('`') && !["$(", "${", "$["].iter().any(|opening| source.contains(opening)),
        kind => PLAIN_SYNTAX.contains(&kind),
    }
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

/// A word as the program would receive it, expansions aside.
fn unquoted(word: &str) -> String {
    match shlex::split(word).as_deref() {
        Some([one]) => one.clone(),
        _ => word.to_owned(),
    }
}
