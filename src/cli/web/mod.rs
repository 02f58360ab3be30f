//! The viewer: pages that only read, made on the server from the parts of the HTML export.

mod access;
mod blame;
mod layout;
mod list;
mod session;
mod usage;
mod viewer;

pub(super) use viewer::Viewer;
