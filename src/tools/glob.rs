//! The `Glob` tool.

use std::path::PathBuf;

use serde::Deserialize;

use super::{CallResult, Context, Spec, files};

pub(super) const SPEC: Spec = Spec {
    name: "Glob",
    description: "List the files that match a glob such as src/**/*.rs. Ignored files are left out.",
    keywords: "glob list find locate file folder directory tree auflisten finden datei ordner verzeichnis",
    parameters: &[("pattern", "string", ""), ("path", "string", "Folder to search")],
    required: &["pattern"],
};

const MAX_FILES: usize = 1000;

#[derive(Debug, Deserialize)]
pub(crate) struct Input {
    pattern: String,
    #[serde(default = "files::working_folder")]
    pub(super) path: PathBuf,
}

impl Input {
    pub(super) fn run(self, context: &Context) -> CallResult {
        let found = files::walk(&self.path, Some(&self.pattern), None, context)?;
        Ok(files::listing(found.map(|path| context.redaction.apply(&files::shown(&path, context))), MAX_FILES, context))
    }
}
