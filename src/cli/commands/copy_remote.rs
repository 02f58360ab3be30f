//! `qport copy-remote`

use crate::cli::failure::{Failure, Outcome};
use crate::cli::remote::{self, Report};
use crate::cli::settings::Global;
use crate::cli::{runtime, wording};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The remote to copy from: s3://BUCKET/PREFIX, file:///FOLDER or git+URL
    from: String,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let mut config = global.config();
        let remote = remote::load_and_connect(&mut config, global)?;
        let (report, source) = runtime::block_on(async {
            let source = config.open_remote(&self.from).await?;
            let copying = remote.copy_from(&source).await?;
            let report = Report::gather(&remote, &copying.sessions(), true, async |id| copying.copy(id).await).await?;
            Ok::<_, Failure>((report, source.address().to_owned()))
        })??;
        let count = report.sessions.len();
        let copied = report.sessions.iter().filter(|transfer| transfer.bytes > 0).count();
        let text = format!(
            "Copied {}; {} there already. {source} is as it was.",
            wording::counted(copied, "session"),
            if count - copied == 1 { "1 was".to_owned() } else { format!("{} were", count - copied) },
        );
        global.report(&report, &text)?;
        Ok(report.explain_failures())
    }
}
