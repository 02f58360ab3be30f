//! Images whose paths were pasted, as a terminal does when a file is dropped on it.

use std::path::{Path, PathBuf};

use qport::turn::Image;

use crate::cli::failure::Failure;
use crate::cli::input::{image_at, unquoted};

const EXTENSIONS: [&str; 5] = ["gif", "jpeg", "jpg", "png", "webp"];

/// Each with the text that was pasted.
#[derive(Default)]
pub(super) struct PastedImages(Vec<(String, Image)>);

impl PastedImages {
    /// Reads the image that `pasted` is the path of, and returns its name. `None` if it is no such path.
    pub(super) fn take_in(&mut self, pasted: &str, folder: &Path) -> Option<Result<String, Failure>> {
        let pasted = pasted.trim();
        let has_extension = |path: &PathBuf| {
            path.extension()
                .is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
        };
        // A terminal may quote it, escape its spaces, or make a URL of it.
        let from_shell = unquoted(pasted).map(PathBuf::from);
        let from_url = pasted.parse::<reqwest::Url>().ok().and_then(|url| url.to_file_path().ok());
        let from_home = pasted.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        let readings = [PathBuf::from(pasted)].into_iter().chain(from_shell).chain(from_url).chain(from_home);
        let path = readings.filter(has_extension).find(|path| folder.join(path).is_file())?;
        Some(image_at(&path, folder).map(|image| {
            self.0.retain(|(earlier, _)| earlier != pasted);
            self.0.push((pasted.to_owned(), image));
            path.file_name().unwrap_or_default().display().to_string()
        }))
    }

    pub(super) fn are_in(&self, message: &str) -> bool {
        self.0.iter().any(|(pasted, _)| message.contains(pasted))
    }

    /// Those whose paths are still in a message.
    pub(super) fn take_from(&mut self, message: &str) -> Vec<Image> {
        self.0.extract_if(.., |(pasted, _)| message.contains(&*pasted)).map(|(_, image)| image).collect()
    }
}
