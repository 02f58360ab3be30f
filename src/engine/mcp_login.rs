//! Signing in to the MCP servers that the settings name.

use crate::config::Config;
use crate::error::Input;
use crate::tools::mcp::{McpLogin, ServerConfig, log_out};
use crate::{Error, Result};

impl Config {
    /// Starts signing in to the MCP server of this name, once the settings are [loaded](Self::load_settings).
    pub async fn log_in_to_mcp(&self, name: &str) -> Result<McpLogin> {
        McpLogin::begin(name, self.mcp_server(name)?, &self.env).await
    }

    /// Removes that server's tokens from this machine, and tells whether there were any.
    pub async fn log_out_of_mcp(&self, name: &str) -> Result<bool> {
        log_out(name, self.mcp_server(name)?, &self.env).await
    }

    fn mcp_server(&self, name: &str) -> Result<&ServerConfig> {
        self.servers.iter().find(|(own, _)| own == name).map(|(_, server)| server).ok_or_else(|| {
            let names: Vec<_> = self.servers.iter().map(|(name, _)| name.as_str()).collect();
            let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            let message =
                format!("there is no MCP server {name:?} (known: {known}); one of a checkout needs trust first");
            Error::invalid(Input::Setting, message)
        })
    }
}
