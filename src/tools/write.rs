//! The `Write` tool.

use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::files::{self, Target};
use super::outcome::{CallError, CallResult};
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;
use crate::session::Digest;
use crate::system::blocking::unblock;
use crate::system::text::Redaction;
use crate::workspace::Workspace;

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct Write {
    file_path: PathBuf,
    content: String,
}

impl TypedTool for Write {
    const NAME: &str = "Write";
    const DESCRIPTION: &str = "Create a file, or replace one that you have read. To change a part, use Edit.";
    const KEYWORDS: &str = "write create generate add new file schreiben erstellen erzeugen anlegen neue datei";
}

#[async_trait]
impl Call for Write {
    fn access(&self) -> Access {
        Access::Write(self.file_path.clone())
    }

    fn diff(&self, workspace: &Workspace, redaction: &Redaction) -> Option<String> {
        let diff =
            Target::open(&self.file_path, workspace).map(|target| target.diff(&self.text_for(&target), redaction));
        Some(diff.unwrap_or_else(|error| error.to_string()))
    }

    fn rehearse(&self, workspace: &Workspace, _: &Redaction, seen: Option<&Digest>) -> Result<(), CallError> {
        let target = Target::open(&self.file_path, workspace)?;
        target.ensure_seen(seen)?;
        target.encoded(&self.text_for(&target)).map(drop)
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        unblock(move || self.write(&context)).await
    }
}

impl Write {
    fn write(&self, context: &Context) -> CallResult {
        let target = Target::open(&self.file_path, &context.workspace)?;
        target.ensure_seen(context.seen.as_ref())?;
        let text = self.text_for(&target);
        target.replace(&text, context)
    }

    fn text_for(&self, target: &Target) -> String {
        const BOM: &str = "\u{feff}";
        let old = target.text.as_deref().unwrap_or_default();
        // The model is shown neither the mark nor the carriage returns.
        let mark = if old.starts_with(BOM) && !self.content.starts_with(BOM) { BOM } else { "" };
        format!("{mark}{}", files::with_endings_of(old, &self.content))
    }
}
