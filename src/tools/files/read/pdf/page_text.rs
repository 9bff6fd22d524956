//! A PDF only places glyphs. This infers spaces and line breaks from where they land, in drawing
//! order.

use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::hayro_syntax::object::{self, Dict};
use hayro_interpret::kurbo::{Affine, BezPath, Point};
use hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, SoftMask,
};

use super::extract::Page;

/// Distances are in glyph units, of which the font's size has 1,000.
const WORD_GAP: f64 = 150.0;
const COLUMN_GAP: f64 = 1500.0;
const LINE_GAP: f64 = 600.0;
const PARAGRAPH_GAP: f64 = 1900.0;
const DEFAULT_WIDTH: f32 = 500.0;
const LIGATURES: &[(char, &str)] =
    &[('ﬀ', "ff"), ('ﬁ', "fi"), ('ﬂ', "fl"), ('ﬃ', "ffi"), ('ﬄ', "ffl")];

#[derive(Default)]
pub struct PageText {
    text: String,
    has_images: bool,
    /// Where the last glyph ended.
    pen: Option<Point>,
    /// The start and end of the last run of glyphs. It detects outlined text, which is drawn twice.
    last_run: Option<(Affine, Affine)>,
    /// For each open span, the text that it declares in place of its glyphs.
    spans: Vec<Option<String>>,
}

impl PageText {
    pub fn finish(self) -> Page {
        let text = LIGATURES
            .iter()
            .fold(self.text, |text, (ligature, letters)| text.replace(*ligature, letters));
        let lines: Vec<&str> = text.trim().lines().map(str::trim_end).collect();
        Page { text: lines.join("\n"), has_images: self.has_images }
    }

    fn add(&mut self, glyph: &Glyph, placement: Affine, is_vertical: bool) {
        if let Some(pen) = self.pen {
            // Measure in the glyph's own coordinates, so that size and rotation do not matter.
            let behind = placement.inverse() * pen;
            let (along, across) =
                if is_vertical { (0.0, behind.x.abs()) } else { (-behind.x, behind.y.abs()) };
            self.text += match () {
                () if across > PARAGRAPH_GAP => "\n\n",
                () if across > LINE_GAP => "\n",
                () if along > COLUMN_GAP => "\t",
                () if along > WORD_GAP && !self.text.ends_with(' ') => " ",
                () => "",
            };
        }
        match (self.spans.iter_mut().flatten().next(), glyph.as_unicode()) {
            (Some(declared), _) => self.text += &std::mem::take(declared),
            (None, Some(BfString::Char(' '))) if self.text.ends_with(' ') => {}
            (None, Some(BfString::Char(character))) if character != '\0' => {
                self.text.push(character)
            }
            (None, Some(BfString::String(text))) => self.text += &text,
            (None, _) => self.text.push(char::REPLACEMENT_CHARACTER),
        }
        let width = match glyph {
            Glyph::Outline(glyph) => glyph.advance_width(),
            Glyph::Type3(glyph) => glyph.advance_width(),
        };
        self.pen = Some(
            placement
                * Point::new(
                    if is_vertical { 0.0 } else { width.unwrap_or(DEFAULT_WIDTH).into() },
                    0.0,
                ),
        );
    }
}

impl<'a> Device<'a> for PageText {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        let (Some(first), Some(last)) = (run.glyphs().first(), run.glyphs().last()) else { return };
        let ends = (props.transform * first.transform(), props.transform * last.transform());
        if self.last_run.replace(ends) != Some(ends) {
            for glyph in run.glyphs() {
                self.add(
                    glyph,
                    props.transform * glyph.transform(),
                    matches!(run.writing_mode(), WritingMode::Vertical),
                );
            }
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let declared = properties
            .and_then(|properties| properties.get::<object::String>(b"ActualText".as_slice()));
        self.spans.push(
            declared.map(|text| encoding_rs::WINDOWS_1252.decode(text.as_bytes()).0.into_owned()),
        );
    }

    fn end_marked_content(&mut self) {
        self.spans.pop();
    }

    fn draw_image(&mut self, _: Image<'a, '_>, _: ImageDrawProps<'a>) {
        self.has_images = true;
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode) {}
    fn pop_transparency_group(&mut self) {}
}
