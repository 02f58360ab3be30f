//! Reads a prompt from standard input, and its images from files.

use std::fs::File;
use std::io::{self, BufRead, IsTerminal, Read};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use qport::turn::Image;
use qport::{Config, Prompt};

use super::failure::Failure;
use super::settings::TurnFlags;
use super::terminal;

/// How long standard input may stay silent before qport asks whether anyone means to write to it.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(3);

/// The typed prompt, followed by what is piped in. Without one, or with `-`, standard input is the prompt.
pub(super) fn with_piped_input(typed: Option<&str>) -> Result<String, Failure> {
    let Some(typed) = typed.filter(|typed| *typed != "-") else { return read_stdin() };
    let piped = if has_piped_input() { read_stdin()? } else { String::new() };
    Ok([typed, &piped].into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n"))
}

/// Many programs hand their children an open pipe and never write to it, so silence cannot be waited out.
fn has_piped_input() -> bool {
    if io::stdin().is_terminal() {
        return false;
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(io::stdin().lock().fill_buf().is_ok_and(|bytes| !bytes.is_empty())));
    if let Ok(has_input) = receiver.recv_timeout(SILENCE_TIMEOUT) {
        return has_input;
    }
    if is_output_of_a_program() {
        terminal::note("waiting for the program that writes to standard input");
        return receiver.recv().unwrap_or(false);
    }
    // The writer may have ended while it was looked for.
    receiver.try_recv().unwrap_or_else(|_| {
        terminal::warn("nothing came from standard input, so the turn runs without it; redirect it from /dev/null to skip the wait");
        false
    })
}

/// Whether standard input is a pipe from another program's standard output, as in a shell's pipeline. Only Linux tells.
fn is_output_of_a_program() -> bool {
    let is_pipe = |target: &std::path::PathBuf| target.as_os_str().as_encoded_bytes().starts_with(b"pipe:");
    let Some(input) = std::fs::read_link("/proc/self/fd/0").ok().filter(is_pipe) else { return false };
    let mut processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.any(|process| process.path().join("fd/1").read_link().is_ok_and(|output| output == input))
}

/// The next line, or `None` at the end.
pub(super) fn read_line() -> Result<Option<String>, Failure> {
    let mut line = Vec::new();
    io::stdin().lock().take(Prompt::MAX_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
    if line.len() > Prompt::MAX_BYTES {
        return Err(Failure::usage("a line is longer than 32 MiB; put the text in a file and name that"));
    }
    Ok((!line.is_empty()).then(|| qport::io::decode(&line).trim_end_matches(['\r', '\n']).to_owned()))
}

/// The text without its shell quotes and escapes. `None` unless a shell would read it as one word.
pub(super) fn unquoted(text: &str) -> Option<String> {
    shlex::split(text).filter(|words| words.len() == 1)?.pop()
}

pub(super) fn with_images(text: String, flags: &TurnFlags, config: &Config) -> Result<Prompt, Failure> {
    let mut prompt = Prompt::from(text);
    for path in &flags.image {
        prompt.images.push(image_at(path, &config.working_dir)?);
    }
    Ok(prompt)
}

/// Reads at most one byte more than `limit`, so that the caller can tell that the input is too long.
fn read_bounded(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// A relative `path` starts at `folder`.
pub(super) fn image_at(path: &Path, folder: &Path) -> Result<Image, Failure> {
    let bytes = File::open(folder.join(path)).and_then(|file| read_bounded(file, Image::MAX_BYTES));
    let bytes = bytes.map_err(|error| Failure::usage(format!("cannot read the image {}: {error}", path.display())))?;
    Ok(Image::from_bytes(&path.display().to_string(), &bytes)?)
}

#[tracing::instrument(level = "debug")]
pub(super) fn read_stdin() -> Result<String, Failure> {
    let bytes = read_bounded(io::stdin(), Prompt::MAX_BYTES as u64)?;
    if bytes.len() > Prompt::MAX_BYTES {
        return Err(Failure::usage("standard input is longer than 32 MiB; put it in a file and name that"));
    }
    let (text, has_errors) = qport::io::decode_checked(&bytes);
    if has_errors {
        terminal::warn("standard input is not all UTF-8; the other bytes became U+FFFD");
    }
    Ok(text.replace("\r\n", "\n").trim_end().to_owned())
}
