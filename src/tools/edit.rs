//! The `Edit` tool.

use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::files::{self, Target};
use super::outcome::{CallError, CallResult};
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;
use crate::system::blocking::unblock;
use crate::system::text::{Redaction, placeholder_count};
use crate::workspace::Workspace;

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct Edit {
    file_path: PathBuf,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

impl TypedTool for Edit {
    const NAME: &str = "Edit";
    const DESCRIPTION: &str = "Replace exact text in a file. old_string must occur once, unless replace_all is set.";
    const KEYWORDS: &str = "edit change modify fix replace rename refactor update implement \
        ändern bearbeiten beheben korrigieren ersetzen umbenennen aktualisieren implementieren";
}

#[async_trait]
impl Call for Edit {
    fn access(&self) -> Access {
        Access::Write(self.file_path.clone())
    }

    fn diff(&self, workspace: &Workspace, redaction: &Redaction) -> Option<String> {
        let diff = Target::open(&self.file_path, workspace)
            .and_then(|target| Ok(target.diff(&self.applied_to(&target)?, redaction)));
        Some(diff.unwrap_or_else(|error| format!("{error}\n- {}\n+ {}", self.old_string, self.new_string)))
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        unblock(move || self.edit(&context)).await
    }
}

impl Edit {
    fn edit(&self, context: &Context) -> CallResult {
        let target = Target::open(&self.file_path, &context.workspace)?;
        target.ensure_unchanged(context)?;
        if target.text.is_none() {
            let hint = files::real_name_hint(&context.workspace.resolve(&self.file_path), context);
            return Err(format!("{} does not exist. Create it with Write.{hint}", target.name).into());
        }
        let text = self.applied_to(&target)?;
        target.replace(&text, context)
    }

    /// The file's new text. The model sees no carriage returns, so matching ignores them.
    fn applied_to(&self, Target { name, text, .. }: &Target) -> Result<String, CallError> {
        let text = text.as_deref().ok_or_else(|| format!("{name} does not exist."))?;
        let old = self.old_string.replace("\r\n", "\n");
        if old.is_empty() || self.old_string == self.new_string {
            return Err("old_string must not be empty, and must differ from new_string.".to_owned().into());
        }
        let starts: Vec<_> = text.replace("\r\n", "\n").match_indices(&old).map(|(start, _)| start).collect();
        match starts.len() {
            0 if placeholder_count(&old) > 0 => return Err(files::PLACEHOLDER_REFUSAL.to_owned().into()),
            0 => return Err(format!("old_string does not occur in {name}.").into()),
            count @ 2.. if !self.replace_all => {
                return Err(
                    format!("old_string occurs {count} times in {name}. Add context, or set replace_all.").into()
                );
            }
            _ => {}
        }

        // Where each removed carriage return was, in the text without them.
        let removed: Vec<_> = text.match_indices("\r\n").enumerate().map(|(earlier, (at, _))| at - earlier).collect();
        let in_file = |offset: usize| offset + removed.partition_point(|at| *at < offset);
        let mut edited = String::new();
        let mut copied = 0;
        for start in starts {
            edited += &text[copied..in_file(start)];
            edited += &self.replacement_in(&text[in_file(start)..], text);
            copied = in_file(start + old.len());
        }
        Ok(edited + &text[copied..])
    }

    /// The new text with the ending of the line that it lands on.
    fn replacement_in(&self, rest: &str, whole: &str) -> String {
        if !self.new_string.contains('\n') {
            return self.new_string.clone();
        }
        files::with_endings_of(if rest.contains('\n') { rest } else { whole }, &self.new_string)
    }
}
