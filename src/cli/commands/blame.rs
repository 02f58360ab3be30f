//! `qport blame`

use std::path::PathBuf;

use crate::cli::failure::Outcome;
use crate::cli::settings::Global;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// A file in the workspace
    file: PathBuf,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        global.catch_up()?;
        let lines = global.history()?.blame(&self.file)?;
        let origin = |line: &qport::changes::BlameLine| {
            line.session_id.as_ref().zip(line.turn).map(|(id, turn)| format!("{id} turn {turn}"))
        };
        let width = lines.iter().filter_map(origin).map(|origin| origin.len()).max().unwrap_or(0);
        let mut text: Vec<_> = lines
            .iter()
            .map(|line| format!("{:<width$} {:>4}  {}", origin(line).unwrap_or_default(), line.line, line.text))
            .collect();

        let prompts: std::collections::BTreeMap<_, _> =
            lines.iter().filter_map(|line| origin(line).zip(line.prompt.as_ref())).collect();
        text.push(if prompts.is_empty() { "\nNo session wrote any of these lines.".to_owned() } else { String::new() });
        text.extend(prompts.iter().map(|(origin, prompt)| format!("{origin}: {prompt}")));
        global.report(&lines, &text.join("\n"))
    }
}
