//! Draws a Markdown table.

use comfy_table::{Attribute, Cell, CellAlignment, ContentArrangement, Table, presets};

/// `None` if the rows are no table. `text_of` takes the marks out of a cell.
pub(super) fn drawn(rows: &[String], width: usize, text_of: impl Fn(&str) -> String) -> Option<String> {
    let [header, rule, body @ ..] = rows else { return None };
    let alignments: Vec<_> = cells(rule).iter().map(|cell| alignment(cell)).collect::<Option<_>>()?;
    let row = |line: &str| cells(line).iter().map(|cell| Cell::new(text_of(cell))).collect::<Vec<_>>();
    let mut table = Table::new();
    table
        .load_style(presets::UTF8_FULL_CONDENSED)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(u16::try_from(width).ok()?)
        .set_header(row(header).into_iter().map(|cell| cell.add_attribute(Attribute::Bold)))
        .add_rows(body.iter().map(|line| row(line)));
    for (column, alignment) in table.column_iter_mut().zip(alignments) {
        column.set_cell_alignment(alignment);
    }
    Some(format!("{table}\n"))
}

fn cells(line: &str) -> Vec<String> {
    let line = line.trim().replace('\t', " ");
    // Inert text has no NUL, so one can stand in for an escaped bar.
    let line = line.strip_prefix('|').unwrap_or(&line).replace("\\|", "\0");
    line.split_terminator('|').map(|cell| cell.trim().replace('\0', "|")).collect()
}

fn alignment(rule: &str) -> Option<CellAlignment> {
    let dashes = rule.trim_matches(':');
    (!dashes.is_empty() && dashes.chars().all(|c| c == '-')).then(|| {
        match (rule.starts_with(':'), rule.ends_with(':')) {
            (true, true) => CellAlignment::Center,
            (false, true) => CellAlignment::Right,
            _ => CellAlignment::Left,
        }
    })
}
