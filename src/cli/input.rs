//! Reads a prompt from standard input, and its images from files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use qport::{Config, Image, Prompt};

use super::failure::Failure;
use super::settings::TurnFlags;
use super::terminal;

pub(super) fn with_images(text: String, flags: &TurnFlags, config: &Config) -> Result<Prompt, Failure> {
    let mut prompt = Prompt::from(text);
    for path in &flags.image {
        let bytes = read_image(&config.working_dir.join(path));
        let bytes =
            bytes.map_err(|error| Failure::usage(format!("cannot read the image {}: {error}", path.display())))?;
        prompt.images.push(Image::from_bytes(&path.display().to_string(), &bytes)?);
    }
    Ok(prompt)
}

/// Reads one byte more than the library takes, so that it can refuse the rest by name.
fn read_bounded(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes).map(|_| bytes)
}

fn read_image(path: &Path) -> io::Result<Vec<u8>> {
    read_bounded(File::open(path)?, Image::MAX_BYTES)
}

pub(super) fn read_stdin() -> Result<String, Failure> {
    let bytes = read_bounded(io::stdin(), Prompt::MAX_BYTES as u64)?;
    if bytes.len() > Prompt::MAX_BYTES {
        return Err(Failure::usage("standard input is longer than 32 MiB; put it in a file and name that"));
    }
    let (text, has_errors) = qport::internal::decode_checked(&bytes);
    if has_errors {
        terminal::warn("standard input is not all UTF-8; the other bytes became U+FFFD");
    }
    Ok(text.replace("\r\n", "\n").trim_end().to_owned())
}
