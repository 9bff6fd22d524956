//! Screenshots, and the scale between them and the screen.

use anyhow::{Context, Result, ensure};
use image::{DynamicImage, Rgb, RgbImage};
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{ConnectionExt, ImageFormat, ImageOrder, VisualClass};

use super::gesture::Point;
use super::x11::Desktop;
use crate::tools::Output;
use crate::tools::files::read::image::compress;

/// Providers shrink a larger image once more, and the model's coordinates would then be off.
const MAX_LONG_SIDE: f64 = 1456.0;
const MAX_SHORT_SIDE: f64 = 768.0;

/// The scale depends only on the screen's size, so no call needs to remember the last screenshot.
pub struct Scale {
    screen: (u32, u32),
    shown: (u32, u32),
}

impl Scale {
    pub fn of(desktop: &Desktop) -> Self {
        let (width, height) =
            (desktop.screen.width_in_pixels.max(1), desktop.screen.height_in_pixels.max(1));
        let factor = (MAX_LONG_SIDE / f64::from(width.max(height)))
            .min(MAX_SHORT_SIDE / f64::from(width.min(height)));
        let shrink = |side: u16| ((f64::from(side) * factor.min(1.0)).round() as u32).max(1);
        Self { screen: (width.into(), height.into()), shown: (shrink(width), shrink(height)) }
    }

    pub fn to_screen(&self, (x, y): Point) -> Result<(i16, i16)> {
        let (width, height) = self.shown;
        ensure!(
            x < width && y < height,
            "({x}, {y}) is outside the screenshot, which is {width}×{height}"
        );
        Ok((
            rescale(x, width, self.screen.0).try_into()?,
            rescale(y, height, self.screen.1).try_into()?,
        ))
    }

    fn to_shown(&self, x: i16, y: i16) -> Point {
        (
            rescale(x.max(0) as u32, self.screen.0, self.shown.0),
            rescale(y.max(0) as u32, self.screen.1, self.shown.1),
        )
    }
}

/// Maps the middle of a pixel.
fn rescale(position: u32, from: u32, to: u32) -> u32 {
    ((f64::from(position) + 0.5) * f64::from(to) / f64::from(from)) as u32
}

pub fn capture(desktop: &Desktop) -> Result<Output> {
    let scale = Scale::of(desktop);
    let (width, height) = scale.shown;
    let whole = DynamicImage::from(pixels(desktop)?);
    let shown =
        if scale.shown == scale.screen { whole } else { whole.thumbnail_exact(width, height) };
    let pointer = desktop.pointer()?;
    let text = format!(
        "A {width}×{height} screenshot. Give coordinates in its pixels. The pointer is at {:?}.",
        scale.to_shown(pointer.root_x, pointer.root_y)
    );
    Ok(Output::new(text, format!("{width}×{height}")).with_images(vec![compress(&shown)?]))
}

fn pixels(desktop: &Desktop) -> Result<RgbImage> {
    let (setup, screen) = (desktop.connection.setup(), &desktop.screen);
    let (width, height) = (screen.width_in_pixels, screen.height_in_pixels);
    let mut visuals = screen.allowed_depths.iter().flat_map(|depth| &depth.visuals);
    let visual = visuals.find(|visual| visual.visual_id == screen.root_visual);
    let format = setup.pixmap_formats.iter().find(|format| format.depth == screen.root_depth);
    let (visual, format) = visual
        .filter(|visual| visual.class == VisualClass::TRUE_COLOR)
        .zip(format.filter(|format| matches!(format.bits_per_pixel, 16 | 24 | 32)))
        .context("screenshots need a true-colour display of 16 bits or more")?;
    let data = desktop
        .connection
        .get_image(ImageFormat::Z_PIXMAP, screen.root, 0, 0, width, height, !0)?
        .reply()?
        .data;

    let pixel_bytes = usize::from(format.bits_per_pixel / 8);
    let row_bytes = (usize::from(width) * pixel_bytes)
        .next_multiple_of(usize::from(format.scanline_pad / 8).max(1));
    ensure!(
        data.len() >= row_bytes * usize::from(height),
        "the display sent an incomplete image; try again"
    );
    let is_big_endian = setup.image_byte_order == ImageOrder::MSB_FIRST;
    Ok(RgbImage::from_fn(width.into(), height.into(), |x, y| {
        let start = y as usize * row_bytes + x as usize * pixel_bytes;
        let bytes = data[start..start + pixel_bytes].iter();
        let append = |value: u32, byte: &u8| value << 8 | u32::from(*byte);
        let pixel = if is_big_endian { bytes.fold(0, append) } else { bytes.rfold(0, append) };
        let channel = |mask: u32| (u64::from(pixel & mask) * 255 / u64::from(mask.max(1))) as u8;
        Rgb([channel(visual.red_mask), channel(visual.green_mask), channel(visual.blue_mask)])
    }))
}
