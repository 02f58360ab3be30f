//! The instructions that reach the model only once it works on a file that they are for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::session::Digest;
use crate::workspace::{Instruction, Instructions, Workspace};

/// The digest of each instruction that the model has, and a file that it is for.
pub(super) type Given = BTreeMap<Digest, String>;

#[derive(Default)]
pub(super) struct Scoped {
    pub instructions: Vec<Instruction>,
    pub given: Given,
    pub warnings: Vec<String>,
}

impl Scoped {
    /// The instructions for `files` that are not among those `given`. It reads files.
    pub(super) fn for_files(files: impl IntoIterator<Item = PathBuf>, given: Given, workspace: &Workspace) -> Self {
        let mut scoped = Self { given, ..Self::default() };
        for file in files {
            let Instructions { found, warnings, .. } = Instructions::scoped(workspace, &file);
            // A warning is remembered like an instruction, so that it comes only once.
            let mut is_new =
                |text: &str| scoped.given.insert(Digest::of(text.as_bytes()), workspace.name_of(&file)).is_none();
            scoped.instructions.extend(found.into_iter().filter(|instruction| is_new(&instruction.text)));
            scoped.warnings.extend(warnings.into_iter().filter(|warning| is_new(warning)));
        }
        scoped
    }

    /// All that were `given`, as their files stand now, for a context that starts anew.
    pub(super) fn again(given: &Given, workspace: &Workspace) -> Self {
        let mut files: Vec<_> = given.values().map(|name| workspace.normalise(&workspace.root().join(name))).collect();
        files.sort();
        files.dedup();
        Self::for_files(files, Given::new(), workspace)
    }

    /// `None` if there are none.
    pub(super) fn text(&self) -> Option<String> {
        let sections: Vec<_> = self.instructions.iter().map(ToString::to_string).collect();
        (!sections.is_empty())
            .then(|| format!("These hold for a part of the project that you work on:\n\n{}", sections.join("\n\n")))
    }
}
