//! Validates and scales images. Each is decoded first, because a broken or oversized one would fail
//! every later request of the chat.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, metadata::Orientation};

use crate::model::Image;

pub const EXTENSIONS: &[&str] = &["png", "jpg", "jpeg", "gif", "webp"];
const MAX_FILE_BYTES: usize = 32 << 20;
const MAX_SIDE: u32 = 1568;
const MAX_SENT_BYTES: usize = 1 << 20;

pub struct Picture {
    pub image: Image,
    pub description: String,
}

pub fn prepare(bytes: &[u8]) -> Result<Picture> {
    ensure!(bytes.len() <= MAX_FILE_BYTES, "it is larger than 32 MiB");
    let format =
        image::guess_format(bytes).ok().context("its content is not PNG, JPEG, GIF or WebP")?;
    // The JPEG decoder silently fills in what is missing, so check for the end marker.
    ensure!(format != ImageFormat::Jpeg || has_jpeg_end(bytes), "it is cut off");
    let mut limits = Limits::default();
    (limits.max_image_width, limits.max_image_height) = (Some(20_000), Some(20_000));
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    ensure!(decoder.total_bytes() <= 400 << 20, "it has too many pixels: over 400 MiB decoded");
    let orientation = decoder.orientation()?;
    let mut decoded = DynamicImage::from_decoder(decoder)?;
    decoded.apply_orientation(orientation);

    let (width, height) = (decoded.width(), decoded.height());
    let fits = width.max(height) <= MAX_SIDE;
    // Not every model server takes GIF and WebP.
    if fits
        && bytes.len() <= MAX_SENT_BYTES
        && matches!(format, ImageFormat::Png | ImageFormat::Jpeg)
        && orientation == Orientation::NoTransforms
    {
        return Ok(Picture {
            image: encoded(bytes, format),
            description: format!("{width}×{height} image"),
        });
    }
    let scaled = if fits { decoded } else { decoded.thumbnail(MAX_SIDE, MAX_SIDE) };
    let note = if fits {
        String::new()
    } else {
        format!(", shown at {}×{}", scaled.width(), scaled.height())
    };
    Ok(Picture { image: compress(&scaled)?, description: format!("{width}×{height} image{note}") })
}

pub fn compress(picture: &DynamicImage) -> Result<Image> {
    let mut bytes = Cursor::new(Vec::new());
    picture.write_to(&mut bytes, ImageFormat::Png)?;
    if bytes.get_ref().len() <= MAX_SENT_BYTES {
        return Ok(encoded(bytes.get_ref(), ImageFormat::Png));
    }
    let mut bytes = Cursor::new(Vec::new());
    picture.to_rgb8().write_to(&mut bytes, ImageFormat::Jpeg)?;
    Ok(encoded(bytes.get_ref(), ImageFormat::Jpeg))
}

fn encoded(bytes: &[u8], format: ImageFormat) -> Image {
    Image { media_type: format.to_mime_type().to_owned(), data: BASE64_STANDARD.encode(bytes) }
}

/// Whether an end marker follows the last scan. An embedded thumbnail has its own markers, so only
/// the last scan counts.
fn has_jpeg_end(bytes: &[u8]) -> bool {
    let last = |marker: u8| bytes.windows(2).rposition(|pair| pair == [0xFF, marker]);
    last(0xD9) > last(0xDA)
}
