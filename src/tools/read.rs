//! The `Read` tool.

use std::path::PathBuf;

use serde::Deserialize;

use super::{CallResult, Context, Outcome, Spec, Touch, files};
use crate::session::{Block, Content, Digest, Image};
use crate::text::decode;

pub(super) const SPEC: Spec = Spec {
    name: "Read",
    description: "Read a text file, with line numbers, or an image.",
    keywords: "read open view inspect analyse analyze explain file source code \
               lesen lies öffnen ansehen analysieren erklären datei quelltext",
    parameters: &[
        ("file_path", "string", ""),
        ("offset", "integer", "First line, from 1"),
        ("limit", "integer", "Number of lines"),
    ],
    required: &["file_path"],
};

const DEFAULT_LINES: usize = 2000;
const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

#[derive(Debug, Deserialize)]
pub(crate) struct Input {
    pub(super) file_path: PathBuf,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl Input {
    pub(super) fn run(self, context: &Context) -> CallResult {
        let path = context.workspace.resolve(&self.file_path);
        let name = self.file_path.display().to_string();
        let bytes = files::read(&path).map_err(|error| format!("Cannot read {name}: {error}"))?;

        let extension = path.extension().unwrap_or_default();
        let content = if IMAGE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            Content::Blocks(vec![Block::Image(Image::from_bytes(&name, &bytes).map_err(|error| error.to_string())?)])
        } else {
            let text = decode(&bytes);
            if text.contains('\0') {
                return Err(format!("{name} is a binary file of {} bytes", bytes.len()));
            }
            Content::Text(context.redaction.excerpt(&text, |text| self.numbered(text, context)))
        };
        let touched = Touch { path, digest: Digest::of(&bytes), is_written: false };
        Ok(Outcome { content, touched: Some(touched), ..Outcome::default() })
    }

    fn numbered(&self, text: &str, context: &Context) -> String {
        let first = self.offset.unwrap_or(1).max(1);
        let mut shown = String::new();
        for (number, line) in (1..).zip(text.lines()).skip(first - 1) {
            let line = format!("{number}\t{}\n", files::shortened(line, context));
            if number - first >= self.limit.unwrap_or(DEFAULT_LINES) || shown.len() + line.len() > context.output_bytes
            {
                return format!("{shown}[The file has {} lines. Continue with offset {number}.]", text.lines().count());
            }
            shown += &line;
        }
        if shown.is_empty() { format!("[The file has {} lines.]", text.lines().count()) } else { shown }
    }
}
