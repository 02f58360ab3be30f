//! The `NotebookEdit` tool. It rewrites one cell, and leaves every other byte of the file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::context::Context;
use super::files::{self, Target};
use super::notebook::Notebook;
use super::outcome::{CallError, CallResult};
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;
use crate::session::Digest;
use crate::system::blocking::unblock;
use crate::system::text::Redaction;
use crate::workspace::Workspace;

/// Jupyter indents by one space a level, and a cell stands at the second.
const CELL_START: &str = "\n  ";

/// A cell's fields, in Jupyter's order.
type Fields = BTreeMap<String, Field>;

#[derive(Serialize)]
#[serde(untagged)]
enum Field {
    /// As it was written, so that no number is rounded or respelled.
    Kept(Box<RawValue>),
    New(Value),
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct NotebookEdit {
    notebook_path: PathBuf,
    cell_id: Option<String>,
    #[serde(default)]
    new_source: String,
    cell_type: Option<CellType>,
    #[serde(default)]
    edit_mode: EditMode,
}

#[derive(Debug, Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CellType {
    Code,
    Markdown,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum EditMode {
    #[default]
    Replace,
    Insert,
    Delete,
}

impl TypedTool for NotebookEdit {
    const NAME: &str = "NotebookEdit";
    const DESCRIPTION: &str = "Replace or delete a cell of a Jupyter notebook, or insert one after it.";
    const IS_ESSENTIAL: bool = false;
}

#[async_trait]
impl Call for NotebookEdit {
    fn access(&self) -> Access {
        Access::Write(self.notebook_path.clone())
    }

    fn diff(&self, workspace: &Workspace, redaction: &Redaction) -> Option<String> {
        let diff = Target::open(&self.notebook_path, workspace)
            .and_then(|target| Ok(target.diff(&self.applied_to(&target)?, redaction)));
        Some(diff.unwrap_or_else(|error| error.to_string()))
    }

    fn rehearse(&self, workspace: &Workspace, _: &Redaction, seen: Option<&Digest>) -> Result<(), CallError> {
        self.prepare(workspace, seen).map(drop)
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        unblock(move || {
            let (target, text) = self.prepare(&context.workspace, context.seen.as_ref())?;
            target.replace(&text, &context)
        })
        .await
    }
}

impl NotebookEdit {
    /// A cell is replaced whole, so the model must have seen what it holds now.
    fn prepare(&self, workspace: &Workspace, seen: Option<&Digest>) -> Result<(Target, String), CallError> {
        let target = Target::open(&self.notebook_path, workspace)?;
        target.ensure_seen(seen)?;
        self.applied_to(&target).map(|text| (target, text))
    }

    fn applied_to(&self, target: &Target) -> Result<String, CallError> {
        let name = &target.name;
        let text = target.existing_text()?;
        let Notebook { cells, list, has_ids } =
            Notebook::parse(text).map_err(|error| format!("{name} is no valid notebook: {error}."))?;
        let find = |id: &String| {
            let unknown = || format!("{name} has no cell {id:?}. Read shows the IDs.");
            cells.iter().position(|cell| cell.id == *id).ok_or_else(unknown)
        };
        let index = self.cell_id.as_ref().map(find).transpose()?;
        let new_cell = || self.cell_text(new_cell(has_ids));
        let (place, replacement) = match (self.edit_mode, index.map(|index| (index, cells[index].place.clone()))) {
            (EditMode::Insert, Some((_, cell))) => (cell.end..cell.end, format!(",{CELL_START}{}", new_cell())),
            (EditMode::Insert, None) => match cells.first() {
                Some(first) => (first.place.start..first.place.start, format!("{},{CELL_START}", new_cell())),
                None => (list, format!("[{CELL_START}{}\n ]", new_cell())),
            },
            (EditMode::Replace, Some((_, cell))) => {
                let unindented = text[cell.clone()].replace(CELL_START, "\n");
                let fields: BTreeMap<_, _> = serde_json::from_str(&unindented).map_err(|error| error.to_string())?;
                (cell, self.cell_text(fields.into_iter().map(|(key, raw)| (key, Field::Kept(raw))).collect()))
            }
            (EditMode::Delete, Some((index, cell))) => match (index.checked_sub(1), cells.get(index + 1)) {
                (Some(before), _) => (cells[before].place.end..cell.end, String::new()),
                (None, Some(next)) => (cell.start..next.place.start, String::new()),
                (None, None) => (list, "[]".to_owned()),
            },
            (EditMode::Replace | EditMode::Delete, None) => return Err("Name the cell in cell_id.".to_owned().into()),
        };
        Ok([&text[..place.start], &files::with_endings_of(text, &replacement), &text[place.end..]].concat())
    }

    /// The cell with its new source, as Jupyter writes it. Outputs of the old source would mislead, so they go.
    fn cell_text(&self, mut cell: Fields) -> String {
        cell.extend(self.cell_type.map(|kind| ("cell_type".to_owned(), Field::New(json!(kind)))));
        cell.insert("source".to_owned(), Field::New(self.new_source.split_inclusive('\n').collect()));
        let results = [("execution_count", Value::Null), ("outputs", json!([]))];
        cell.retain(|key, _| results.iter().all(|(result, _)| result != key));
        if json!(cell.get("cell_type")) == "code" {
            cell.extend(results.map(|(key, value)| (key.to_owned(), Field::New(value))));
        }
        let mut bytes = Vec::new();
        // Writing JSON into memory cannot fail.
        let _ = cell.serialize(&mut Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(b" ")));
        String::from_utf8_lossy(&bytes).replace('\n', CELL_START)
    }
}

fn new_cell(has_id: bool) -> Fields {
    let id = has_id.then(|| ("id", json!(format!("{:08x}", rand::random::<u32>()))));
    let fields = [("cell_type", json!(CellType::Code)), ("metadata", json!({}))].into_iter().chain(id);
    fields.map(|(key, value)| (key.to_owned(), Field::New(value))).collect()
}
