//! The `Edit` tool.

use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::files::{self, Target};
use super::matching;
use super::notebook::{Notebook, is_notebook};
use super::outcome::{CallError, CallResult};
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;
use crate::session::Digest;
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
            .and_then(|target| Ok(target.diff(&self.applied_to(&target, redaction)?, redaction)));
        Some(diff.unwrap_or_else(|error| format!("{error}\n- {}\n+ {}", self.old_string, self.new_string)))
    }

    fn rehearse(&self, workspace: &Workspace, redaction: &Redaction, _: Option<&Digest>) -> Result<(), CallError> {
        let target = Target::open(&self.file_path, workspace)?;
        target.encoded(&self.applied_to(&target, redaction)?).map(drop)
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        unblock(move || self.edit(&context)).await
    }
}

impl Edit {
    fn edit(&self, context: &Context) -> CallResult {
        let target = Target::open(&self.file_path, &context.workspace)?;
        if let Err(missing) = target.existing_text() {
            let hint = files::real_name_hint(&context.workspace.resolve(&self.file_path), context);
            return Err(format!("{missing}{hint}").into());
        }
        let text = self.applied_to(&target, &context.redaction)?;
        target.replace(&text, context)
    }

    /// The file's new text.
    fn applied_to(&self, target: &Target, redaction: &Redaction) -> Result<String, CallError> {
        let name = &target.name;
        let text = target.existing_text()?;
        let old = self.old_string.replace("\r\n", "\n");
        if old.is_empty() || self.old_string == self.new_string {
            return Err("old_string must not be empty, and must differ from new_string.".to_owned().into());
        }
        let places = matching::places(text, &old);
        match places.len() {
            0 if placeholder_count(&old) > 0 => return Err(files::PLACEHOLDER_REFUSAL.to_owned().into()),
            0 if is_notebook(&self.file_path) => {
                return Err(format!("old_string does not occur in {name}. Change a cell with NotebookEdit.").into());
            }
            0 => {
                let offer = |lines| format!(" The nearest lines, with their exact spaces and tabs:\n{lines}");
                let near =
                    redaction.excerpt(text, |text| matching::near_match(text, &old).map(offer).unwrap_or_default());
                return Err(format!("old_string does not occur in {name}.{near}").into());
            }
            count @ 2.. if !self.replace_all => {
                return Err(
                    format!("old_string occurs {count} times in {name}. Add context, or set replace_all.").into()
                );
            }
            _ => {}
        }

        let mut edited = String::new();
        let mut copied = 0;
        for place in places {
            let new = matching::with_quotes_of(&text[place.clone()], &old, &self.new_string);
            edited += &text[copied..place.start];
            edited += &with_endings_at(&text[place.start..], text, new);
            copied = place.end;
        }
        edited += &text[copied..];
        if is_notebook(&self.file_path) && Notebook::parse(text).is_ok() && Notebook::parse(&edited).is_err() {
            return Err(format!("That would break the JSON of {name}. Change a cell with NotebookEdit.").into());
        }
        Ok(edited)
    }
}

/// The new text with the ending of the line that it lands on, which is the first of `rest`.
fn with_endings_at(rest: &str, whole: &str, new: String) -> String {
    if !new.contains('\n') {
        return new;
    }
    files::with_endings_of(if rest.contains('\n') { rest } else { whole }, &new)
}
