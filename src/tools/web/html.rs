//! Turns HTML into Markdown.

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::{Element, HtmlToMarkdown};

/// Parsing takes longer with each open element, and converting takes stack.
const MAX_DEPTH: usize = 512;
/// Tags that are never closed look deeper than they are.
const MAX_OPEN_TAGS: usize = 2000;
const STACK_BYTES: usize = 64 << 20;
/// The library trims the space at the end of a cell, unless something follows it.
const CELL_END: char = '\0';
const SKIPPED: [&str; 6] = ["script", "style", "svg", "template", "iframe", "noscript"];
/// These have no end tag, or need none.
#[rustfmt::skip]
const SELF_CLOSING: [&str; 23] = [
    "area", "base", "br", "col", "dd", "dt", "embed", "hr", "img", "input", "li", "link", "meta", "option", "p", "param",
    "source", "tbody", "td", "th", "tr", "track", "wbr",
];

pub(super) fn to_markdown(html: &str) -> Result<String, String> {
    let too_deep = || format!("Its elements are nested more than {MAX_DEPTH} deep.");
    if looks_too_deep(html) {
        return Err(too_deep());
    }
    let convert = || {
        let converter = HtmlToMarkdown::builder()
            .skip_tags(SKIPPED.to_vec())
            .add_handler(vec!["table", "thead", "tbody", "tfoot", "tr", "th", "td"], table_part)
            .add_handler(vec!["img"], image)
            .build();
        let tree = converter.html_to_tree(html).map_err(|error| error.to_string())?;
        let mut pending = vec![(tree.root(), 0)];
        while let Some((node, depth)) = pending.pop() {
            if depth > MAX_DEPTH {
                return Err(too_deep());
            }
            let children = std::iter::successors(node.first_child(), htmd::node::Node::next_sibling);
            pending.extend(children.map(|child| (child, depth + 1)));
        }
        converter.convert(&tree).map_err(|error| error.to_string())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, convert);
        thread
            .map_err(|error| error.to_string())?
            .join()
            .unwrap_or_else(|_| Err("Its HTML cannot be converted.".to_owned()))
    })
}

/// Keeps every cell in its place. The library's own tables lose the headers of rows.
fn table_part(handlers: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let rows = || content.lines().map(str::trim).filter(|row| !row.is_empty());
    let text = match element.tag {
        "th" | "td" => format!("| {} {CELL_END}", rows().collect::<Vec<_>>().join(" ").replace('|', "\\|")),
        "tr" => format!("\n{}|\n", content.trim().replace(CELL_END, "")),
        "table" => {
            let mut rows: Vec<_> = rows().map(str::to_owned).collect();
            if let Some(header) = rows.iter().position(|row| row.starts_with('|')) {
                rows.insert(header + 1, "|---".repeat(rows[header].matches("| ").count().max(1)) + "|");
            }
            format!("\n\n{}\n\n", rows.join("\n"))
        }
        _ => content,
    };
    Some(text.into())
}

/// An image that is embedded in the page would crowd out its text.
fn image(handlers: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    match element.node.attr("src").is_some_and(|source| source.starts_with("data:")) {
        true => Some(format!("![{}]()", element.node.attr("alt").as_deref().unwrap_or_default()).into()),
        false => handlers.fallback(element),
    }
}

/// A quick look at the tags, so that the parser is spared a page on which it would spend minutes.
fn looks_too_deep(html: &str) -> bool {
    let mut open: Vec<&str> = Vec::new();
    for tag in html.split('<').skip(1) {
        let (is_end, rest) = tag.strip_prefix('/').map_or((false, tag), |rest| (true, rest));
        let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next().unwrap_or_default();
        let is_same = |other: &&str| other.eq_ignore_ascii_case(name);
        let is_in_script = open.last().is_some_and(|last| last.eq_ignore_ascii_case("script"));
        let is_opening = rest.split_once('>').is_some_and(|(inside, _)| !inside.ends_with('/'));
        if is_end && (!is_in_script || is_same(&"script")) {
            open.truncate(open.iter().rposition(is_same).unwrap_or(open.len()));
        } else if !is_in_script
            && is_opening
            && name.starts_with(char::is_alphabetic)
            && !SELF_CLOSING.iter().any(is_same)
        {
            open.push(name);
        }
        if open.len() > MAX_OPEN_TAGS {
            return true;
        }
    }
    false
}
