//! Chooses and sets up the backend.

use super::{Config, QueryEnginePort};
use crate::backend::claude_cli::{Program, checked_args};
use crate::backend::{Api, Backend, ClaudeCli, ClaudeTui, PipeOptions};
use crate::session::BackendKind;
use crate::workspace::Workspace;
use crate::{Error, Result, interop};

impl QueryEnginePort {
    pub(super) async fn connect(&mut self) -> Result<()> {
        if self.backend.is_some() {
            return Ok(());
        }
        let (config, workspace) = (&self.config, &self.workspace);
        let with_credentials = Api::has_credentials(&workspace.env).then_some(BackendKind::Api);
        self.backend = match config.backend.or(with_credentials) {
            Some(BackendKind::Api) => Some(Box::new(Api::new(&workspace.env, config.max_retries)?)),
            Some(BackendKind::Cli) => Some(Box::new(config.cli(workspace)?)),
            Some(BackendKind::Tui) => Some(Box::new(config.tui(workspace, PipeOptions::default())?)),
            Some(BackendKind::Offline) => None,
            None => {
                let has_run_there = self.writer.session().head.metadata.settings.native_session.is_some();
                config.fallback(workspace, has_run_there).await?
            }
        };
        Ok(())
    }
}

impl Config {
    /// Without a key: Claude Code if it is signed in, else nothing.
    async fn fallback(&self, workspace: &Workspace, has_run_there: bool) -> Result<Option<Box<dyn Backend>>> {
        let signed_in = async {
            let claude = self.cli(workspace)?;
            // A session that ran there finds out by running.
            if has_run_there { Ok(claude) } else { claude.ensure_signed_in().await.map(|()| claude) }
        };
        match signed_in.await {
            Ok(claude) => Ok(Some(Box::new(claude))),
            Err(Error::NoCredentials(_)) if self.allow_offline => Ok(None),
            Err(Error::NoCredentials(cause)) => Err(Error::NoCredentials(format!("there is no API key, and {cause}"))),
            Err(error) => Err(error),
        }
    }

    fn cli(&self, workspace: &Workspace) -> Result<ClaudeCli> {
        let claude = ClaudeCli::new(workspace, self.claude_bin.as_deref(), &self.claude_args, self.max_retries)?;
        Ok(claude.with_trusted(&self.extensions.hooks, &self.extensions.servers))
    }

    pub(super) fn tui(&self, workspace: &Workspace, options: PipeOptions) -> Result<ClaudeTui> {
        let mut extra_args = checked_args(&self.claude_args, workspace)?;
        // No hook reaches qport from there, so Claude Code must apply the rules itself.
        for (flag, rules) in [("--allowedTools", &self.allowed_tools), ("--disallowedTools", &self.disallowed_tools)] {
            extra_args.extend(rules.iter().map(|rule| format!("{flag}={rule}")));
        }
        Ok(ClaudeTui {
            program: Program::find(workspace, self.claude_bin.as_deref(), self.max_retries)?,
            options,
            extra_args,
            projects: workspace.env.claude_dir().map(|folder| folder.join("projects")),
            read_transcript: interop::claude_messages,
        })
    }
}
