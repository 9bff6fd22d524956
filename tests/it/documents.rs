//! Read on images and PDFs.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, ImageFormat, RgbImage};

use crate::support::*;

pub fn with_documents() -> Project {
    let project = Project::new(&[]);
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/documents"))
        .unwrap()
        .flatten()
    {
        project.write(entry.file_name(), std::fs::read(entry.path()).unwrap_or_default());
    }
    project
}

/// The size of every image in the request, each of which must decode as the type that it claims.
pub fn image_sizes(request: &Exchange) -> Vec<(u32, u32)> {
    let (body, pattern) = (
        request.body.to_string(),
        regex::Regex::new(r#"data:(image/\w+);base64,([^"]+)"#).unwrap(),
    );
    let size = |found: regex::Captures| {
        let (format, bytes) =
            (ImageFormat::from_mime_type(&found[1]).unwrap(), BASE64_STANDARD.decode(&found[2]));
        image::load_from_memory_with_format(&bytes.unwrap(), format).unwrap().to_rgb8().dimensions()
    };
    pattern.captures_iter(&body).map(size).collect()
}

fn picture(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let pixels = RgbImage::from_fn(width, height, |x, y| {
        [(x * y) as u8, (x * 7) as u8, (y * 13) as u8].into()
    });
    let mut bytes = Cursor::new(Vec::new());
    DynamicImage::from(pixels).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn first_half(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len() / 2]
}

fn pages(name: &str, pages: &str) -> Value {
    json!({"file_path": name, "pages": pages})
}

#[test]
fn four_image_formats_reach_the_model_and_large_ones_are_scaled() {
    let project = Project::new(&[]);
    let mut run = project.run_in("ask");
    for (name, width) in [("a.png", 11), ("b.JPG", 12), ("c.gif", 13), ("d.webp", 14)] {
        project.write(name, picture(width, 9, ImageFormat::from_path(name).unwrap()));
        run.tool("Read", file(name)).has(&format!("{width}×9 image"));
        assert_eq!(image_sizes(run.peek()).last(), Some(&(width, 9)));
    }
    project.write("wide.png", picture(3136, 20, ImageFormat::Png));
    run.tool("Read", file("wide.png")).has("3136×20 image, shown at 1568×10");
    assert_eq!(image_sizes(run.peek()).last(), Some(&(1568, 10)));
    project.write("misnamed.png", picture(15, 9, ImageFormat::Jpeg));
    run.tool("Read", file("misnamed.png"));
    assert_eq!(image_sizes(run.peek()).last(), Some(&(15, 9)));
    run.done();
}

#[test]
fn a_broken_image_is_never_sent_and_the_next_turn_works() {
    let project = Project::new(&[("text.png", "hello")]);
    project.write("half.png", first_half(&picture(90, 90, ImageFormat::Png)));
    project.write("half.jpg", first_half(&picture(90, 90, ImageFormat::Jpeg)));
    std::fs::File::create(project.root.join("huge.png")).unwrap().set_len(33 << 20).unwrap();
    let mut run = project.run_in("ask");
    run.tool("Read", file("text.png")).has("not PNG, JPEG, GIF or WebP");
    run.tool("Read", file("half.png")).has("half.png is not a usable image");
    run.tool("Read", file("half.jpg")).has("cut off");
    run.tool("Read", file("huge.png")).has("32 MiB");
    run.done();
    let mut next = project.run(&["--resume", "last", "Go on."]);
    next.peek().body.to_string().has("cut off").lacks("base64");
    next.done();
}

#[test]
fn pdfs_of_two_producers_are_read_by_page() {
    let project = with_documents();
    let mut run = project.run_in("ask");
    run.tool("Read", file("chromium.pdf"))
        .has("[Page 1 of 3]\nThe first ferry leaves the office at five.\nTickets cost 4.50 each.")
        .has("North pier\t12")
        .has("[Page 2 of 3]\n第一班渡轮早上五点出发，一人一票。")
        .has("at dusk")
        .lacks("Go on");
    run.tool("Read", pages("chromium.pdf", "2")).has("渡轮").lacks("ferry").lacks("Go on");
    run.tool("Read", pages("reportlab.pdf", "2-3"))
        .has("Tide table, day 2.\n明天的潮水比今天高。")
        .has("day 3.")
        .lacks("day 1.")
        .lacks("day 4.");
    run.tool("Read", file("reportlab.pdf")).has("day 20.").lacks("day 21.").has("pages=\"21-25\"");
    run.tool("Read", pages("reportlab.pdf", "24-")).has("day 25.").lacks("Go on");
    run.tool("Read", file("restricted.pdf")).has("day 1.");
    run.tool("Read", pages("reportlab.pdf", "26-30")).has("past the end: it has 25 pages");
    for wrong in ["0", "5-2", "-1", "1,3", "x"] {
        run.tool("Read", pages("reportlab.pdf", wrong)).has("pages must be like");
    }
    run.done();
}

#[test]
fn a_pdf_without_readable_text_names_the_cause() {
    let project = with_documents();
    project.write("text.pdf", "hello");
    project.write("noise.pdf", "%PDF-1.7\nnothing of use\n%%EOF");
    project.write("half.pdf", first_half(&project.bytes("chromium.pdf")));
    std::fs::File::create(project.root.join("huge.pdf")).unwrap().set_len(65 << 20).unwrap();
    let mut run = project.run_in("ask");
    run.tool("Read", file("scanned.pdf")).has("probably scanned").has("OCR");
    run.tool("Read", file("locked.pdf")).has("encrypted with a password");
    run.tool("Read", file("text.pdf")).has("not PDF");
    run.tool("Read", file("noise.pdf")).has("damaged");
    run.tool("Read", file("half.pdf")).has("cut off");
    run.tool("Read", file("huge.pdf")).has("limit of 64 MiB");
    run.tool("Read", file("chromium.pdf")).has("ferry");
    run.done();
}
