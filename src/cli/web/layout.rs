//! What all pages have in common.

use maud::{DOCTYPE, Markup, html};

pub(super) fn page(title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · qport" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="viewer.css";
                script src="viewer.js" defer {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                nav aria-label="Pages" { a href="./" { "Sessions" } a href="blame" { "Blame" } a href="usage" { "Usage" } }
                main #main { (body) }
            }
        }
    }
}

/// What could not be read, and is missing from a page.
pub(super) fn problems(errors: &[impl std::fmt::Display]) -> Markup {
    html! { @for error in errors { p.problem { (error) } } }
}

/// Links to the pages before and after this one.
pub(super) fn pager(links: &[(&str, Option<String>)]) -> Markup {
    html! {
        @if links.iter().any(|(_, link)| link.is_some()) {
            p.pager { @for (label, link) in links { @if let Some(link) = link { a href=(link) { (label) } } } }
        }
    }
}
