//! `qport web`

use std::io::{self, Write};
use std::net::Ipv4Addr;

use tempfile::NamedTempFile;
use tokio::net::TcpListener;

use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::settings::Global;
use crate::cli::signals::Signals;
use crate::cli::web::Viewer;
use crate::cli::{remote, runtime, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// Listen on this port of 127.0.0.1; without it, on a free one
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address, and start no browser
    #[arg(long)]
    no_open: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let viewer = Viewer::new(global)?;
        let port = self.port.unwrap_or(0);
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            Failure::usage(format!("cannot listen on port {port}: {error}; name another, or leave out --port"))
        })?;
        let url = format!("http://{}{}", listener.local_addr()?, viewer.home());
        global.report(&serde_json::json!({"url": url}), &url)?;
        remote::pull_teammates(global);
        runtime::block_on(async {
            let mut signals = Signals::listen()?;
            let opened = (!self.no_open).then(|| open_in_browser(&url)).transpose();
            let _page = opened.inspect_err(|error| {
                terminal::warn(&format!("no browser was started: {error}; open the address yourself"))
            });
            terminal::hint("Ctrl-C stops the viewer");
            listener.set_nonblocking(true)?;
            tokio::select! {
                served = axum::serve(TcpListener::from_std(listener)?, viewer.routes()).into_future() => served?,
                () = signals.next() => {}
            }
            Ok(Exit::Done)
        })?
    }
}

/// Other users can see a program's arguments, so the browser gets a private file that leads to the address.
fn open_in_browser(url: &str) -> io::Result<NamedTempFile> {
    let mut page = tempfile::Builder::new().prefix("qport-").suffix(".html").tempfile()?;
    let markup = maud::html! { meta http-equiv="refresh" content={ "0; url=" (url) }; a href=(url) { "qport" } };
    page.write_all(markup.0.as_bytes())?;
    open::that_detached(page.path()).map(|()| page)
}
