//! Jupyter notebooks: their cells for the model, and where each stands in the file.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::session::{Block, Image};
use crate::system::text::cap;

const MAX_OUTPUT_BYTES: usize = 2000;
const MAX_IMAGES: usize = 8;

pub(super) fn is_notebook(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

pub(super) struct Notebook {
    pub cells: Vec<Cell>,
    /// Where the list of cells stands in the file, with its brackets.
    pub list: Range<usize>,
    /// Cells have had IDs since version 4.5 of the format.
    pub has_ids: bool,
}

#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    cells: &'a RawValue,
    #[serde(default)]
    nbformat_minor: u32,
}

#[derive(Deserialize)]
pub(super) struct Cell {
    /// Its own ID, or else `cell-N` for its place.
    #[serde(default)]
    pub id: String,
    cell_type: String,
    source: Lines,
    #[serde(default)]
    outputs: Vec<Output>,
    #[serde(skip)]
    pub place: Range<usize>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a text is a string or a list of strings")]
enum Lines {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
struct Output {
    text: Option<Lines>,
    #[serde(default)]
    traceback: Vec<String>,
    #[serde(default)]
    data: OutputData,
}

#[derive(Default, Deserialize)]
struct OutputData {
    #[serde(rename = "text/plain")]
    text: Option<Lines>,
    #[serde(rename = "image/png")]
    png: Option<Lines>,
    #[serde(rename = "image/jpeg")]
    jpeg: Option<Lines>,
    #[serde(rename = "text/html")]
    html: Option<Lines>,
}

impl Lines {
    fn joined(&self) -> String {
        match self {
            Self::One(text) => text.clone(),
            Self::Several(lines) => lines.concat(),
        }
    }
}

impl Notebook {
    pub(super) fn parse(text: &str) -> serde_json::Result<Self> {
        let place_of = |part: &RawValue| {
            let start = part.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + part.get().len()
        };
        let outline: Outline<'_> = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        let mut cells = Vec::new();
        for raw in serde_json::from_str::<Vec<&RawValue>>(outline.cells.get())? {
            let cell: Cell = serde_json::from_str(raw.get())?;
            let id = if cell.id.is_empty() { format!("cell-{}", cells.len()) } else { cell.id };
            cells.push(Cell { id, place: place_of(raw), ..cell });
        }
        Ok(Self { cells, list: place_of(outline.cells), has_ids: outline.nbformat_minor >= 5 })
    }

    /// At most `count` cells from the one at `first`, counted from 1, in about `limit` bytes of text.
    pub(super) fn shown(
        &self,
        first: usize,
        count: usize,
        limit: usize,
        redact: impl Fn(&str) -> String,
    ) -> Vec<Block> {
        let mut blocks = Vec::new();
        let mut room = limit;
        let mut images = 0;
        for (number, cell) in (1..).zip(&self.cells).skip(first.saturating_sub(1)) {
            let text = cap(&cell.text(&redact), limit);
            if !blocks.is_empty() && (text.len() > room || number - first >= count || images >= MAX_IMAGES) {
                let total = self.cells.len();
                blocks.push(Block::text(format!("[The notebook has {total} cells. Continue with offset {number}.]")));
                break;
            }
            room = room.saturating_sub(text.len());
            blocks.push(Block::text(text));
            for encoded in
                cell.outputs.iter().filter_map(|output| output.data.png.as_ref().or(output.data.jpeg.as_ref()))
            {
                images += 1;
                let image = (images <= MAX_IMAGES).then(|| decoded_image(encoded)).flatten();
                blocks.push(image.map_or_else(|| Block::text("[An image, not shown]"), Block::Image));
            }
        }
        if blocks.is_empty() {
            vec![Block::text(format!("[The notebook has {} cells.]", self.cells.len()))]
        } else {
            blocks
        }
    }
}

impl Cell {
    fn text(&self, redact: impl Fn(&str) -> String) -> String {
        let mut text = redact(&format!("[Cell {}, {}]\n{}", self.id, self.cell_type, self.source.joined()));
        for Output { text: printed, traceback, data } in &self.outputs {
            let output = printed
                .as_ref()
                .or(data.text.as_ref())
                .or(data.html.as_ref())
                .map_or_else(|| traceback.join("\n"), Lines::joined);
            let output = redact(&console::strip_ansi_codes(&output));
            text += &format!("\n[Output]\n{}", cap(output.trim_end(), MAX_OUTPUT_BYTES));
        }
        text
    }
}

fn decoded_image(encoded: &Lines) -> Option<Image> {
    let bytes = STANDARD.decode(encoded.joined().split_whitespace().collect::<String>()).ok()?;
    Image::from_bytes("the cell's image", &bytes).ok()
}
