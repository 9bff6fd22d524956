//! From downloaded bytes to Markdown.

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use scraper::{Html, Node, Selector};
use url::Url;

use super::download::Download;
use crate::text::charset;

const CLUTTER: &str = "head, script, style, noscript, template, svg, iframe, nav, body > header, body > footer, \
    [role=navigation], [role=banner], [role=contentinfo], [hidden], [aria-hidden=true], img[src^='data:']";
const MAIN_CONTENT: &[&str] = &["main", "[role=main]", "article", "#main-content", "#content"];
/// A deeper page is returned as plain text, because the Markdown converter recurses once for each
/// level.
const MAX_DEPTH: usize = 128;
/// A deeper page is refused, because the HTML parser takes quadratic time in the depth.
const MAX_UNCLOSED_TAGS: usize = 10_000;

pub fn text(download: &Download) -> Result<String> {
    let kind = download.content_type.split(';').next().unwrap_or_default().trim();
    let not_text = || {
        format!(
            "{} is not text: it is {}",
            download.url,
            if kind.is_empty() { "binary data" } else { kind }
        )
    };
    let binary = ["image/", "audio/", "video/", "font/", "application/zip"]
        .iter()
        .any(|start| kind.starts_with(start));
    ensure!(!binary || kind.ends_with("+xml"), not_text());

    let start =
        String::from_utf8_lossy(&download.bytes[..download.bytes.len().min(4096)]).to_lowercase();
    let is_html = kind.contains("html")
        || kind.is_empty() && (start.contains("<html") || start.contains("<!doctype html"));
    let in_meta = || {
        start
            .split("<meta")
            .skip(1)
            .find_map(|tag| declared_encoding(tag.split('>').next()?))
            .filter(|_| is_html)
    };
    let declared = declared_encoding(&download.content_type)
        .or_else(|| in_meta().map(Encoding::output_encoding));
    let source = charset::decode_declared(&download.bytes, declared).with_context(not_text)?;
    let mut text = if is_html { markdown(&source, &download.url)? } else { source };
    if download.is_cut {
        text.insert_str(0, "[The download was cut at 2 MB.]\n");
    }
    Ok(if text.trim().is_empty() { "[The page is empty.]".to_owned() } else { text })
}

fn declared_encoding(text: &str) -> Option<&'static Encoding> {
    let label = text.split_once("charset")?.1.trim_start_matches([' ', '=', '"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '/']).next()?.as_bytes())
}

fn markdown(source: &str, url: &Url) -> Result<String> {
    ensure!(
        unclosed_tags(source) <= MAX_UNCLOSED_TAGS,
        "the page nests more than {MAX_UNCLOSED_TAGS} elements"
    );
    let mut page = Html::parse_document(source);
    let title =
        page.select(&select("head > title")).next().map(|title| title.text().collect::<String>());
    let has_scripts = page.select(&select("script")).next().is_some();

    let clutter: Vec<_> = page.select(&select(CLUTTER)).map(|element| element.id()).collect();
    for id in clutter {
        page.tree.get_mut(id).into_iter().for_each(|mut node| node.detach());
    }
    for node in page.tree.values_mut() {
        let Node::Element(element) = node else { continue };
        for (_, value) in
            element.attrs.iter_mut().filter(|(name, _)| matches!(&*name.local, "href" | "src"))
        {
            if let Ok(absolute) = url.join(value) {
                *value = absolute.as_str().into();
            }
        }
    }

    let root = page.root_element();
    let body = if root.descendants().any(|node| node.ancestors().nth(MAX_DEPTH).is_some()) {
        let text = root.text().collect::<Vec<_>>().join(" ");
        format!(
            "{text}\n\n[The page is nested too deeply for Markdown, so this is its plain text.]"
        )
    } else {
        main_first(page)?
    };
    let mut parts: Vec<String> = Vec::new();
    parts.extend(
        title
            .map(|title| title.trim().to_owned())
            .filter(|title| !title.is_empty() && !body.contains(title))
            .map(|title| format!("# {title}")),
    );
    let needs_scripts = has_scripts && body.trim().chars().count() < 40;
    parts.push(body);
    parts.extend(needs_scripts.then(|| {
        "[The page shows little or nothing without JavaScript. The Browser tool can show it.]"
            .to_owned()
    }));
    Ok(parts.join("\n\n"))
}

/// Converts to Markdown with the main content first. Menus often come first in the source, and
/// would fill the first page of the result.
fn main_first(mut page: Html) -> Result<String> {
    let only_one = |selectors: &str| {
        let selectors = select(selectors);
        let mut found = page.select(&selectors);
        found
            .next()
            .filter(|_| found.next().is_none())
            .map(|element| (element.id(), element.html()))
    };
    let main = MAIN_CONTENT.iter().copied().find_map(only_one);
    let asides = select("aside");
    let moved: Vec<_> = match &main {
        Some(main) => vec![main.clone()],
        None => page.select(&asides).map(|aside| (aside.id(), aside.html())).collect(),
    };
    for (id, _) in &moved {
        page.tree.get_mut(*id).into_iter().for_each(|mut node| node.detach());
    }
    let moved: String = moved.into_iter().map(|(_, html)| html).collect();
    let (moved, left) = (htmd::convert(&moved)?, htmd::convert(page.root_element().html())?);
    let (first, rest) = if main.is_some() { (moved, left) } else { (left, moved) };
    Ok(match (first.trim(), rest.trim()) {
        (text, "") | ("", text) => text.to_owned(),
        (first, rest) => format!("{first}\n\n[The rest of the page, without its menus:]\n\n{rest}"),
    })
}

fn select(selectors: &str) -> Selector {
    Selector::parse(selectors).expect("the selectors are constants")
}

/// An estimate of the deepest nesting, without parsing.
fn unclosed_tags(source: &str) -> usize {
    const SELF_CLOSING: &[&str] = &[
        "p", "li", "br", "hr", "td", "th", "tr", "dd", "dt", "img", "input", "meta", "link",
        "option", "wbr", "path", "a",
    ];
    let (mut open, mut most) = (0usize, 0);
    for tag in source.split('<').skip(1) {
        let name = tag
            .trim_start_matches('/')
            .split(|c: char| !c.is_ascii_alphanumeric())
            .next()
            .unwrap_or_default();
        if !name.is_empty() && !SELF_CLOSING.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            open = if tag.starts_with('/') { open.saturating_sub(1) } else { open + 1 };
            most = most.max(open);
        }
    }
    most
}
