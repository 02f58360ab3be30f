//! Credentials for AWS and Google, as reqsign finds them.

pub(crate) mod aws;
mod crypto;
mod machine;

pub(crate) use machine::{GOOGLE_ENDPOINT, Renewable, context, failure, read_file};
