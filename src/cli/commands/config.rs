//! `qport config`

use crate::cli::failure::{Exit, Outcome, warn_of};
use crate::cli::settings::Global;
use crate::cli::terminal;

pub(super) fn run(global: &Global) -> Outcome {
    let settings = global.config().load_settings()?;
    let ignored: Vec<_> =
        settings.ignored_keys.into_iter().map(|found| [found.key, "not honoured".to_owned(), found.source]).collect();
    warn_of(&settings.warnings);
    if global.json {
        // The array holds qport's own settings alone.
        for [key, _, source] in &ignored {
            terminal::note(&format!("{source}: {key} is not honoured"));
        }
        terminal::print_json(&settings.values)?;
    } else {
        let rows = settings.values.into_iter().map(|setting| {
            [
                setting.name,
                if setting.value.is_null() { "-".to_owned() } else { setting.value.to_string() },
                setting.source,
            ]
        });
        terminal::print_table(["Setting", "Value", "Source"], &[1, 2], rows.chain(ignored))?;
    }
    Ok(Exit::Done)
}
