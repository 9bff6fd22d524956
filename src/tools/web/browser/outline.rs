//! Condenses a frame's accessibility tree to the lines that carry content.

use std::collections::HashMap;

use serde_json::Value;

use super::connection::{items, text};
use crate::text::display::one_line;

/// Roles that only wrap or style their content.
const WRAPPERS: &[&str] = &[
    "RootWebArea",
    "generic",
    "none",
    "paragraph",
    "LabelText",
    "MenuListPopup",
    "rowgroup",
    "strong",
    "emphasis",
    "code",
    "mark",
    "time",
    "LayoutTable",
    "LayoutTableRow",
    "LayoutTableCell",
    "Legend",
    "caption",
];
const INLINE: &[&str] = &["strong", "emphasis", "code", "mark", "time"];
const NOISE: &[&str] = &["InlineTextBox", "LineBreak", "ListMarker"];
const CELLS: &[&str] = &["cell", "gridcell", "columnheader", "rowheader"];
const STATES: &[&str] =
    &["checked", "pressed", "selected", "expanded", "disabled", "required", "invalid"];
/// The depth limit of the tree, because reading it recurses once for each level.
const MAX_DEPTH: usize = 200;

pub struct Line {
    pub depth: usize,
    pub role: String,
    /// The name, or the text.
    pub words: String,
    /// The value, states and address.
    pub details: String,
    pub node: Option<u64>,
}

impl Line {
    pub fn is_text(&self) -> bool {
        self.role == "text"
    }
}

pub fn of(nodes: &[Value]) -> Vec<Line> {
    let tree = AccessibilityTree(nodes.iter().map(|node| (text(&node["nodeId"]), node)).collect());
    nodes.first().map(|root| tree.lines(root, 0)).unwrap_or_default()
}

struct AccessibilityTree<'a>(HashMap<&'a str, &'a Value>);

impl AccessibilityTree<'_> {
    fn lines(&self, node: &Value, level: usize) -> Vec<Line> {
        let (role, name) = (role_of(node), text(&node["name"]["value"]));
        let line = |role: &str, words: &str| Line {
            depth: 0,
            role: role.to_owned(),
            words: words.to_owned(),
            details: details(node),
            node: node["backendDOMNodeId"].as_u64(),
        };
        match role {
            "StaticText" => return vec![line("text", name)],
            _ if NOISE.contains(&role) => return Vec::new(),
            _ if level > MAX_DEPTH => return vec![line("text", "[nested too deeply to show]")],
            // What is inside a field only repeats its value.
            _ if !property(node, "editable").is_null() && property(node, "focusable") == true => {
                return vec![line(if WRAPPERS.contains(&role) { "textbox" } else { role }, name)];
            }
            _ => {}
        }
        let mut inner = self.children(node, level);
        let is_control =
            role == "generic" && (property(node, "focusable") == true || !name.is_empty());
        if WRAPPERS.contains(&role) && !is_control {
            return inner;
        }
        let mut own = line(role, name);
        if role == "row" && inner.iter().all(|cell| CELLS.contains(&cell.role.as_str())) {
            own.words = inner.drain(..).map(|cell| cell.words).collect::<Vec<_>>().join(" | ");
        } else if let [only] = &inner[..]
            && only.is_text()
            && (name.is_empty() || name.split_whitespace().eq(only.words.split_whitespace()))
        {
            own.words = inner.remove(0).words;
        } else if !inner.is_empty() && (role == "row" || CELLS.contains(&role)) {
            own.words.clear();
        }
        inner.iter_mut().for_each(|line| line.depth += 1);
        inner.insert(0, own);
        inner
    }

    /// Runs of text that only styling separates become one line.
    fn children(&self, node: &Value, level: usize) -> Vec<Line> {
        let (mut lines, mut in_run) = (Vec::<Line>::new(), false);
        for child in items(&node["childIds"]).iter().filter_map(|id| self.0.get(text(id))) {
            let inner = self.lines(child, level + 1);
            let is_inline = role_of(child) == "StaticText" || INLINE.contains(&role_of(child));
            let is_run = is_inline && matches!(&inner[..], [only] if only.is_text());
            match lines.last_mut() {
                Some(last) if in_run && is_run => last.words += &inner[0].words,
                _ => lines.extend(inner),
            }
            in_run = is_run;
        }
        lines.retain(|line| !line.is_text() || !line.words.trim().is_empty());
        lines
    }
}

fn role_of(node: &Value) -> &str {
    if node["ignored"] == true { "none" } else { text(&node["role"]["value"]) }
}

fn property<'a>(node: &'a Value, name: &str) -> &'a Value {
    let found = items(&node["properties"]).iter().find(|property| property["name"] == name);
    found.map_or(&Value::Null, |property| &property["value"]["value"])
}

fn details(node: &Value) -> String {
    let mut details = match &node["value"]["value"] {
        Value::String(value) if !value.is_empty() => format!(" value={:?}", one_line(value, 1000)),
        Value::Number(value) => format!(" value={value}"),
        _ => String::new(),
    };
    for state in STATES {
        match property(node, state) {
            value if value == true || value == "true" => details += &format!(" {state}"),
            value if value == "mixed" => details += &format!(" partly {state}"),
            _ => {}
        }
    }
    if let ("link", Some(url)) = (role_of(node), property(node, "url").as_str()) {
        details += &format!(" <{}>", one_line(url, 200));
    }
    details
}
