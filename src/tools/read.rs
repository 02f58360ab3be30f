//! The `Read` tool.

use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::files;
use super::notebook::{Notebook, is_notebook};
use super::outcome::{CallResult, Outcome, Touch};
#[cfg(feature = "pdf")]
use super::pdf::excerpt;
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;
use crate::session::{Block, Content, Digest, Image};
use crate::system::blocking::unblock;
use crate::system::text::FileEncoding;

const DEFAULT_LINES: usize = 2000;
pub(super) const PDF_SIGNATURE: &[u8] = b"%PDF-";
const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct Read {
    file_path: PathBuf,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    /// Of a PDF, such as 3-5
    pages: Option<String>,
}

impl TypedTool for Read {
    const NAME: &str = "Read";
    const DESCRIPTION: &str = "Read a text file, with line numbers, an image, a PDF or a notebook.";
    const KEYWORDS: &str = "read open view inspect analyse analyze explain file source code \
        lesen lies öffnen ansehen analysieren erklären datei quelltext";
}

#[async_trait]
impl Call for Read {
    fn access(&self) -> Access {
        Access::Read(self.file_path.clone())
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        unblock(move || self.read(&context)).await
    }
}

#[cfg(not(feature = "pdf"))]
fn excerpt(name: &str, _bytes: &[u8], _pages: Option<&str>, _window: u64) -> Result<Content, String> {
    Err(format!("{name} is a PDF, and this program was built without qport's `pdf` feature."))
}

impl Read {
    fn read(&self, context: &Context) -> CallResult {
        let path = context.workspace.resolve(&self.file_path);
        let name = self.file_path.display().to_string();
        let bytes = files::read_file(&path)
            .map_err(|error| format!("Cannot read {name}: {error}.{}", files::real_name_hint(&path, context)))?;

        let extension = path.extension().unwrap_or_default();
        let content = if IMAGE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            Content::Blocks(vec![Block::Image(Image::from_bytes(&name, &bytes).map_err(|error| error.to_string())?)])
        } else if bytes.starts_with(PDF_SIGNATURE) || extension.eq_ignore_ascii_case("pdf") {
            excerpt(&name, &bytes, self.pages.as_deref(), context.window)?
        } else {
            let text = FileEncoding::of(&bytes).decode(&bytes);
            let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
            if text.contains('\0') {
                return Err(format!("{name} is a binary file of {} bytes", bytes.len()).into());
            }
            // A damaged notebook is shown as text, so that it can be mended.
            match is_notebook(&path).then(|| Notebook::parse(text)) {
                Some(Ok(notebook)) => Content::Blocks(self.cells(&notebook, context)),
                _ => Content::Text(context.redaction.excerpt(text, |text| self.numbered(text, context))),
            }
        };
        Ok(Outcome { content, touched: vec![Touch::Read(path, Digest::of(&bytes))], ..Outcome::default() })
    }

    fn cells(&self, notebook: &Notebook, context: &Context) -> Vec<Block> {
        let first = self.offset.unwrap_or(1).max(1);
        notebook
            .shown(first, self.limit.unwrap_or(usize::MAX), context.output_bytes, |text| context.redaction.apply(text))
    }

    fn numbered(&self, text: &str, context: &Context) -> String {
        let first = self.offset.unwrap_or(1).max(1);
        if let Some(line) = text.lines().nth(first - 1).filter(|_| self.limit == Some(1)) {
            let (start, rest) = line.split_at(line.floor_char_boundary(context.output_bytes));
            let advice =
                format!(" [… {} more bytes; take them with `cut -b {}-` in Bash]", rest.len(), start.len() + 1);
            return format!(
                "{first}\t{start}{}\n[The file has {} lines.]",
                if rest.is_empty() { "" } else { &advice },
                text.lines().count()
            );
        }
        let mut shown = String::new();
        for (number, line) in (1..).zip(text.lines()).skip(first - 1) {
            let line = format!("{number}\t{}\n", files::shortened(line, context));
            if number - first >= self.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES)
                || shown.len() + line.len() > context.output_bytes
            {
                return format!("{shown}[The file has {} lines. Continue with offset {number}.]", text.lines().count());
            }
            shown += &line;
        }
        if shown.is_empty() { format!("[The file has {} lines.]", text.lines().count()) } else { shown }
    }
}
