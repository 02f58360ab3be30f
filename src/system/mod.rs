//! What any program needs of its machine: the disk, processes, HTTP and text. Nothing here knows of sessions.

pub(crate) mod blocking;
pub(crate) mod callback;
#[cfg(feature = "clouds")]
pub(crate) mod cloud;
pub(crate) mod disk;
pub(crate) mod http;
pub(crate) mod process;
pub(crate) mod text;
