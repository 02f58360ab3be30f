//! The `Write` tool.

use std::path::PathBuf;

use serde::Deserialize;

use super::files::{self, Target};
use super::{CallResult, Context, Spec};
use crate::session::Digest;

pub(super) const SPEC: Spec = Spec {
    name: "Write",
    description: "Create a file, or replace one that you have read. To change a part, use Edit.",
    keywords: "write create generate add new file schreiben erstellen erzeugen anlegen neue datei",
    parameters: &[("file_path", "string", ""), ("content", "string", "")],
    required: &["file_path", "content"],
};

#[derive(Debug, Deserialize)]
pub(crate) struct Input {
    pub(super) file_path: PathBuf,
    content: String,
}

impl Input {
    pub(super) fn preview(&self, context: &Context) -> String {
        Target::open(&self.file_path, context)
            .map_or_else(|fault| fault, |target| target.diff(&self.text_for(&target), context))
    }

    pub(super) fn run(self, context: &Context, seen: Option<&Digest>) -> CallResult {
        let target = Target::open(&self.file_path, context)?;
        if seen.is_none() && target.text.as_ref().is_some_and(|text| !text.is_empty()) {
            return Err(format!("{} exists. Read it before you replace it.", target.name));
        }
        target.ensure_unchanged(seen)?;
        let text = self.text_for(&target);
        target.replace(&text, context)
    }

    fn text_for(&self, target: &Target) -> String {
        files::with_endings_of(target.text.as_deref().unwrap_or_default(), &self.content)
    }
}
