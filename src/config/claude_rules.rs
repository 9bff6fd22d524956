//! Reads the `deny` and `ask` rules of Claude Code's settings. They only tighten, so they need no trust.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Permissions, RuleText, ancestry, dirs, read_text};

/// Below a project's folder, or the home folder.
pub const FILES: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
/// Its names for our tools, where they differ.
const TOOLS: &[(&str, &str)] =
    &[("MultiEdit", "Edit"), ("Task", "Agent"), ("LS", "Read"), ("NotebookRead", "Read")];
const PATH_TOOLS: &[&str] = &["Read", "Edit", "Write", "Glob", "Grep", "NotebookEdit"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    permissions: Option<Lists>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lists {
    ask: Option<Vec<String>>,
    deny: Option<Vec<String>>,
}

pub(super) fn add_to(permissions: &mut Permissions, root: &Path) -> Result<()> {
    let of_project = ancestry::folders(root).into_iter().rev().zip(0..);
    let of_project =
        of_project.flat_map(|(folder, levels_up)| FILES.map(|name| (folder.join(name), levels_up)));
    for (path, levels_up) in of_project.chain([(dirs::home().join(FILES[0]), 0)]) {
        let Some(text) = read_text(&path)? else { continue };
        let read = || -> Result<File> {
            let value =
                jsonc_parser::parse_to_ast(&text, &Default::default(), &Default::default())?.value;
            let value = value.map(serde_json::Value::from);
            Ok(value.map(serde_path_to_error::deserialize).transpose()?.unwrap_or_default())
        };
        let file = read()
            .with_context(|| format!("{} may hold deny rules, and is not valid", path.display()))?;
        let Lists { ask, deny } = file.permissions.unwrap_or_default();
        let rule = |text: String| RuleText {
            text: translate(text.trim()),
            origin: path.display().to_string(),
            levels_up,
            is_foreign: true,
        };
        permissions.ask.extend(ask.into_iter().flatten().map(rule));
        permissions.deny.extend(deny.into_iter().flatten().map(rule));
    }
    Ok(())
}

/// There, `/path` starts at the project, and `//path` at the root of the file system.
fn translate(rule: &str) -> String {
    let (tool, rest) = rule.split_at(rule.find('(').unwrap_or(rule.len()));
    let tool = TOOLS.iter().find(|(theirs, _)| *theirs == tool).map_or(tool, |(_, ours)| ours);
    match rest.strip_prefix("(/").filter(|_| PATH_TOOLS.contains(&tool)) {
        Some(absolute) if absolute.starts_with('/') => format!("{tool}({absolute}"),
        Some(relative) => format!("{tool}(./{relative}"),
        None if rest == "()" => tool.to_owned(),
        None => format!("{tool}{rest}"),
    }
}
