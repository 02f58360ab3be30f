//! The `Glob` tool.

use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::outcome::CallResult;
use super::search;
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;
use crate::system::blocking::unblock;

const MAX_FILES: usize = 1000;

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct Glob {
    pattern: String,
    /// Folder to search
    #[serde(default = "search::working_folder")]
    path: PathBuf,
}

impl TypedTool for Glob {
    const NAME: &str = "Glob";
    const DESCRIPTION: &str = "List the files that match a glob such as src/**/*.rs. Ignored files are left out.";
    const KEYWORDS: &str = "glob list find locate file folder directory tree auflisten finden datei ordner verzeichnis";
}

#[async_trait]
impl Call for Glob {
    fn access(&self) -> Access {
        Access::Read(self.path.clone())
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        unblock(move || self.list(&context)).await
    }
}

impl Glob {
    fn list(&self, context: &Context) -> CallResult {
        let found = search::walk(&self.path, Some(&self.pattern), None, context)?;
        Ok(search::listing(
            found.map(|path| context.redaction.apply(&search::shown(&path, context))),
            MAX_FILES,
            context.output_bytes,
            &context.cancel,
        ))
    }
}
