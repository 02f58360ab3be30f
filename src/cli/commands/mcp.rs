//! `qport mcp`

use std::io::IsTerminal;
use std::time::Duration;

use qport::Config;
use serde_json::json;

use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::settings::Global;
use crate::cli::{runtime, serve, terminal};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Offer the tool `recall` to an MCP client, over standard input and output
    Serve,
    /// Sign in to an MCP server that uses OAuth
    Login {
        /// The server's name in the settings
        name: String,
    },
    /// Remove a server's tokens from this machine
    Logout {
        /// The server's name in the settings
        name: String,
    },
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        match self.action {
            Action::Serve => runtime::block_on(serve::mcp::serve(global.config()))?.map(|()| Exit::Done),
            Action::Login { name } => {
                runtime::block_on(log_in(&global.config_with_settings()?, &name))??;
                global.report(&json!({"name": name, "is_signed_in": true}), &format!("You are signed in to {name}."))
            }
            Action::Logout { name } => {
                let had_tokens = runtime::block_on(global.config_with_settings()?.log_out_of_mcp(&name))??;
                let text =
                    format!("You {} {name}.", if had_tokens { "are signed out of" } else { "were not signed in to" });
                global.report(&json!({"name": name, "is_signed_in": false}), &text)
            }
        }
    }
}

async fn log_in(config: &Config, name: &str) -> Result<(), Failure> {
    let login = config.log_in_to_mcp(name).await?;
    terminal::note(&format!("Open this address, and sign in:\n{}", login.url()));
    let (sender, pasted) = tokio::sync::oneshot::channel();
    if std::io::stdin().is_terminal() {
        terminal::note("If the browser is on another machine, paste the address at which it ends.");
        std::thread::spawn(move || std::io::stdin().lines().next().and_then(Result::ok).map(|line| sender.send(line)));
    }
    let address = tokio::select! {
        address = login.wait_for_browser() => address?,
        Ok(address) = pasted => address,
        () = tokio::time::sleep(LOGIN_TIMEOUT) => return Err(Failure::usage("nobody signed in within ten minutes; try again")),
    };
    Ok(login.finish(&address).await?)
}
