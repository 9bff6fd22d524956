//! The page as text, frames included, with references that actions name.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use url::Url;

use super::connection::{BROWSER, items, text};
use super::driver::Driver;
use super::events::Tab;
use super::outline;
use crate::text::display::{counted, one_line};
use crate::tools::{Output, ToolContext};

const MAX_FRAME_DEPTH: usize = 4;
/// Longer text goes on in the next line, so that any line fits a page.
const MAX_LINE_CHARS: usize = 1000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Element {
    /// The session of its tab.
    pub tab: String,
    pub session: String,
    pub node: u64,
    /// The frames of other sites that it is in, outermost first, each as its owner's session and
    /// node.
    pub frames: Vec<(String, u64)>,
}

/// The element references of snapshots. A number is never used twice, so an old reference cannot
/// name an element of a new page.
#[derive(Default)]
pub struct References {
    numbers: HashMap<Element, u64>,
    last: u64,
    /// The session of each frame that runs in another process, by frame id.
    frame_sessions: HashMap<String, String>,
}

impl References {
    fn number(&mut self, element: Element) -> u64 {
        *self.numbers.entry(element).or_insert_with(|| {
            self.last += 1;
            self.last
        })
    }

    pub fn find(&self, reference: &str) -> Option<Element> {
        let wanted: u64 =
            reference.trim_matches(['[', ']', ' ']).trim_start_matches('e').parse().ok()?;
        self.numbers
            .iter()
            .find(|(_, number)| **number == wanted)
            .map(|(element, _)| element.clone())
    }

    pub fn forget(&mut self, session: &str) {
        self.numbers.retain(|element, _| element.tab != session && element.session != session);
        self.frame_sessions.retain(|_, known| known != session);
    }
}

impl Driver {
    pub async fn snapshot(&self, tab: &Tab) -> Result<Vec<String>> {
        let tree = self.call(&tab.session, "Accessibility.getFullAXTree", json!({})).await?;
        let (title, address) = self.title_and_address(tab).await?;
        let mut lines = vec![format!("Tab {}: {title} <{}>", tab.number, one_line(&address, 500))];
        let root = Element {
            tab: tab.session.clone(),
            session: tab.session.clone(),
            node: 0,
            frames: Vec::new(),
        };
        lines.extend(self.frame_lines(&tree, &root, MAX_FRAME_DEPTH).await);
        // Links within the site are shorter as paths.
        if let Ok(url) = Url::parse(&address) {
            let site = format!(" <{}/", url.origin().ascii_serialization());
            lines.iter_mut().skip(1).for_each(|line| *line = line.replace(&site, " </"));
        }
        Ok(lines)
    }

    async fn frame_lines(&self, tree: &Value, root: &Element, depth_left: usize) -> Vec<String> {
        let mut lines = Vec::new();
        for line in outline::of(items(&tree["nodes"])) {
            let indent = " ".repeat(line.depth);
            let element = line.node.map(|node| Element { node, ..root.clone() });
            let number =
                element.clone().map(|element| self.watcher.state.lock().references.number(element));
            let reference = number.map(|number| format!("[e{number}] ")).unwrap_or_default();
            let words: Vec<char> =
                line.words.split_whitespace().collect::<Vec<_>>().join(" ").chars().collect();
            let mut pieces = words.chunks(MAX_LINE_CHARS).map(String::from_iter);
            lines.push(match pieces.next() {
                Some(words) if line.is_text() => format!("{indent}{reference}{words}"),
                Some(words) => {
                    format!("{indent}{reference}{} \"{words}\"{}", line.role, line.details)
                }
                None => format!("{indent}{reference}{}{}", line.role, line.details),
            });
            lines.extend(pieces.map(|piece| format!("{indent} {piece}")));
            if let Some(owner) = element.filter(|_| line.role.starts_with("Iframe")) {
                let inner = match self.frame_tree(owner).await {
                    _ if depth_left == 0 => vec!["[nested too deeply to show]".to_owned()],

                    Ok((tree, root)) => {
                        Box::pin(self.frame_lines(&tree, &root, depth_left - 1)).await
                    }
                    Err(_) => vec!["[not loaded]".to_owned()],
                };
                lines.extend(inner.iter().map(|line| format!("{indent} {line}")));
            }
        }
        lines
    }

    async fn frame_tree(&self, mut owner: Element) -> Result<(Value, Element)> {
        let described = self
            .call(&owner.session, "DOM.describeNode", json!({"backendNodeId": owner.node}))
            .await?;
        let frame = described["node"]["frameId"].as_str().context("it has no frame")?;
        if !described["node"]["contentDocument"].is_object() {
            let known = self.watcher.state.lock().references.frame_sessions.get(frame).cloned();
            let session = match known {
                Some(session) => session,
                None => {
                    let params = json!({"targetId": frame, "flatten": true});
                    text(&self.call(BROWSER, "Target.attachToTarget", params).await?["sessionId"])
                        .to_owned()
                }
            };
            self.watcher
                .state
                .lock()
                .references
                .frame_sessions
                .insert(frame.to_owned(), session.clone());
            owner.frames.push((std::mem::replace(&mut owner.session, session), owner.node));
        }
        Ok((
            self.call(&owner.session, "Accessibility.getFullAXTree", json!({"frameId": frame}))
                .await?,
            owner,
        ))
    }
}

/// As many lines from `offset` on as a result has room for.
pub fn page(lines: &[String], offset: usize, context: &ToolContext) -> Result<Output> {
    let total = lines.len();
    ensure!(
        offset < total,
        "offset {offset} is past the end: the snapshot has {}",
        counted(total, "line")
    );
    let room = context.rules().settings.fetch_max_chars.min(context.output_room * 3 / 4);
    let sizes = lines[offset..].iter().scan(0, |size, line| {
        *size += line.len() + 1;
        Some(*size)
    });
    let end = offset + sizes.take_while(|size| *size <= room).count().max(1);
    let mut output = Output::new(lines[offset..end].join("\n"), counted(end - offset, "line"));
    output.note(
        (end < total).then(|| {
            format!("[Lines {offset}-{end} of {total}. Go on with snapshot, offset={end}.]")
        }),
    );
    Ok(output)
}
