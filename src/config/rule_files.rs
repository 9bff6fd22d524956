//! Finds the instruction files that Claude Code, Cursor and Copilot keep in folders of rules.

use std::path::{Path, PathBuf};

use anyhow::Result;
use globset::Glob;

use super::Document;

/// Each folder, with the field that limits a rule there to some files.
const FOLDERS: [(&str, &str); 3] =
    [(".claude/rules", "paths"), (".cursor/rules", "globs"), (".github/instructions", "applyto")];

pub struct RuleFile {
    pub path: PathBuf,
    pub scope: Result<Scope>,
}

/// When the model gets a rule.
pub enum Scope {
    Always,
    Files(Vec<Glob>),
    /// It is told this description, and reads the rule if that fits its task.
    OnRequest(String),
}

pub fn find(folder: &Path) -> Vec<RuleFile> {
    let is_markdown = |path: &PathBuf| {
        path.extension()
            .is_some_and(|end| ["md", "mdc"].iter().any(|it| end.eq_ignore_ascii_case(it)))
    };
    let mut rules = Vec::new();
    for (place, field) in FOLDERS.into_iter().filter(|(place, _)| folder.join(place).is_dir()) {
        let mut walk = ignore::WalkBuilder::new(folder.join(place));
        let entries = walk.standard_filters(false).sort_by_file_path(Path::cmp).build().flatten();
        let files = entries.map(ignore::DirEntry::into_path).filter(is_markdown);
        rules.extend(files.map(|path| RuleFile { scope: scope_of(&path, field), path }));
    }
    rules
}

fn scope_of(path: &Path, field: &str) -> Result<Scope> {
    let is_claudes = field == FOLDERS[0].1;
    let document = match Document::read(path) {
        // A line of dashes at the top of such a rule need not open front matter.
        Err(_) if is_claudes => return Ok(Scope::Always),
        read => read?,
    };
    let patterns = document.list(field);
    let is_always =
        document.fields.get("alwaysapply").is_some_and(|it| it.eq_ignore_ascii_case("true"))
            || patterns.iter().any(|it| !is_claudes && ["**", "**/*"].contains(&it.as_str()));
    let glob = |pattern: &String| {
        Glob::new(pattern).map_err(|error| anyhow::anyhow!("{}: {error}", path.display()))
    };
    Ok(match patterns.is_empty() {
        _ if is_always => Scope::Always,
        false => Scope::Files(patterns.iter().map(glob).collect::<Result<_>>()?),
        true if is_claudes || document.fields.is_empty() => Scope::Always,
        true => Scope::OnRequest(document.fields.get("description").cloned().unwrap_or_default()),
    })
}
