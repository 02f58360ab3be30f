//! Images, and the limits that the API puts on them.

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;
use serde::{Deserialize, Serialize};

use crate::error::Input;
use crate::{Error, Result};

/// The strictest of the providers' limits, which count the base64 text.
const MAX_BASE64_BYTES: usize = 5 * 1024 * 1024;
const MAX_SIDE_PIXELS: usize = 8000;

/// A JPEG, PNG, GIF or WebP image.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    source: Source,
}

/// The contents of an image or a PDF, as the API takes them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Source {
    Base64 { media_type: String, data: String },
}

impl Source {
    pub(super) fn of(media_type: &str, bytes: &[u8]) -> Self {
        Self::Base64 { media_type: media_type.to_owned(), data: BASE64_STANDARD.encode(bytes) }
    }
}

impl Image {
    /// The size of the largest file that the API takes.
    pub const MAX_BYTES: u64 = MAX_BASE64_BYTES as u64 / 4 * 3;

    /// Checks the contents of an image file against the API's limits. `name` is for the error.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self> {
        let media_type =
            inspect(bytes).map_err(|fault| Error::invalid(Input::Prompt, format!("the image {name} {fault}")))?;
        Ok(Self { source: Source::of(media_type, bytes) })
    }

    /// The same for contents in base64.
    pub fn from_base64(name: &str, data: &str) -> Result<Self> {
        Self::from_bytes(name, &BASE64_STANDARD.decode(data).unwrap_or_default())
    }

    /// Why the API would refuse this image. One that came from a file was never checked.
    pub(crate) fn fault(&self) -> Option<String> {
        let Source::Base64 { media_type, data } = &self.source;
        match BASE64_STANDARD.decode(data).as_deref().map(inspect) {
            Ok(Ok(actual)) if actual == media_type => None,
            Ok(Ok(actual)) => Some(format!("is {actual}, not {media_type}")),
            Ok(Err(fault)) => Some(fault.to_string()),
            Err(_) => Some("is not valid base64".to_owned()),
        }
    }

    /// The image as a URL, if it is one that a browser can safely be given.
    pub(crate) fn data_url(&self) -> Option<String> {
        let Source::Base64 { media_type, data } = &self.source;
        self.fault().is_none().then(|| format!("data:{media_type};base64,{data}"))
    }

    pub(crate) fn encoded_len(&self) -> usize {
        let Source::Base64 { data, .. } = &self.source;
        data.len()
    }
}

/// Why the API would refuse an image. Each message follows the image's name.
#[derive(Debug, thiserror::Error)]
enum BadImage {
    #[error("is larger than {} bytes; scale it down", Image::MAX_BYTES)]
    TooManyBytes,
    #[error("is not a JPEG, PNG, GIF or WebP file; convert it")]
    OtherFormat,
    #[error("has a damaged header; save it again")]
    Damaged(#[from] imagesize::ImageError),
    #[error("is {width}x{height} pixels; scale it down to {MAX_SIDE_PIXELS} a side")]
    TooManyPixels { width: usize, height: usize },
}

/// The media type of an acceptable image.
fn inspect(bytes: &[u8]) -> Result<&'static str, BadImage> {
    if bytes.len() as u64 > Image::MAX_BYTES {
        return Err(BadImage::TooManyBytes);
    }
    let media_type = match imagesize::image_type(bytes) {
        Ok(ImageType::Jpeg) => "image/jpeg",
        Ok(ImageType::Png) => "image/png",
        Ok(ImageType::Gif) => "image/gif",
        Ok(ImageType::Webp) => "image/webp",
        _ => return Err(BadImage::OtherFormat),
    };
    let size = imagesize::blob_size(bytes)?;
    if size.width.max(size.height) > MAX_SIDE_PIXELS {
        return Err(BadImage::TooManyPixels { width: size.width, height: size.height });
    }
    Ok(media_type)
}
