//! Turns HTML into Markdown.

use htmd::HtmlToMarkdown;

/// Parsing takes longer with each open element, and converting takes stack.
const MAX_DEPTH: usize = 256;
const STACK_BYTES: usize = 64 << 20;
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
        let converter = HtmlToMarkdown::builder().skip_tags(SKIPPED.to_vec()).build();
        let tree = converter.html_to_tree(html).map_err(|error| error.to_string())?;
        let mut pending = vec![(tree.root(), 0)];
        while let Some((node, depth)) = pending.pop() {
            if depth > 2 * MAX_DEPTH {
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
        if open.len() > MAX_DEPTH {
            return true;
        }
    }
    false
}
