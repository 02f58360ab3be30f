//! `qport doctor`

use std::path::PathBuf;

use qport::doctor::{Finding, check_live, diagnose, probe_claude};

use crate::cli::failure::{Exit, Outcome, warn_of};
use crate::cli::settings::Global;
use crate::cli::{runtime, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// Check how Claude Code behaves by running it; this spends tokens
    #[arg(long)]
    probe: bool,
    /// Send a few short requests to the model's server; this spends tokens
    #[arg(long, conflicts_with = "probe")]
    live: bool,
    /// Use this `claude` program (or set CLAUDE_PATH)
    #[arg(long, value_name = "PATH")]
    claude_bin: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let mut config = global.config();
        warn_of(&config.load_settings()?.warnings);
        config.claude_bin = self.claude_bin.or(config.claude_bin);
        let mut checks = if self.probe {
            terminal::note("the probe runs four short turns, which spends tokens");
            runtime::block_on(probe_claude(&config))
        } else if self.live {
            runtime::block_on(check_live(&config))
        } else {
            runtime::block_on(diagnose(&config))
        }??;
        for check in &mut checks {
            match &check.damaged[..] {
                [] if check.name == "plugin" => {
                    check.fix = check.fix.take().map(|fix| format!("{fix}; see `qport plugin status`"));
                }
                [] => {}
                [id] => check.fix = Some(format!("run `qport repair-session {id}`")),
                _ => check.fix = Some("find them with `qport list-sessions`, and run `qport repair-session ID`".into()),
            }
        }

        if global.json {
            terminal::print_json(&checks)?;
        } else {
            let rows = checks.iter().map(|check| {
                let fix = check.fix.as_ref().map(|fix| format!(". Fix: {fix}")).unwrap_or_default();
                [check.name.clone(), check.status.to_string(), format!("{}{fix}", check.evidence)]
            });
            terminal::print_table(["Check", "Result", "Evidence"], &[0, 2], rows)?;
        }
        let is_broken = checks.iter().any(|check| matches!(check.status, Finding::Failure | Finding::Deviation));
        Ok(if is_broken { Exit::Failed } else { Exit::Done })
    }
}
