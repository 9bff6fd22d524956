//! Globs and file types, as models write them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobSet};
use ignore::types::{Types, TypesBuilder};

/// Matches any of `patterns`. As in `.gitignore`, one without a slash matches at any depth.
pub(super) fn matcher(patterns: &[&str]) -> Result<GlobSet> {
    let mut globs = Vec::new();
    for pattern in patterns {
        let pattern = anchored(pattern);
        let build = |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).build();
        // Also match brackets literally, because `[id]` is a folder's name in many web projects.
        let escaped = pattern.split('[').map(|part| part.replace(']', "[]]"));
        let literal = escaped.collect::<Vec<_>>().join("[[]");
        match (build(&pattern), build(&literal).ok().filter(|_| literal != pattern)) {
            (Err(_), Some(literal)) if pattern.contains(']') => globs.push(literal),
            (glob, literal) => {
                globs.push(glob.with_context(|| format!("`{pattern}` is not a valid glob"))?);
                globs.extend(literal);
            }
        }
    }
    // Unlike a lone glob, a set needs no regular expression for the usual `*.rs`.
    Ok(GlobSet::new(globs)?)
}

/// How many levels below the start a match can be.
pub(super) fn depth(pattern: &str) -> usize {
    let pattern = anchored(pattern);
    if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() }
}

fn anchored(pattern: &str) -> String {
    match pattern.strip_prefix("./") {
        Some(pattern) => pattern.to_owned(),
        None if pattern.contains('/') || pattern == "*" => pattern.to_owned(),
        None => format!("**/{pattern}"),
    }
}

/// Which files Grep searches.
pub(super) struct FileFilter {
    included: Option<GlobSet>,
    excluded: GlobSet,
    types: Option<Types>,
}

impl FileFilter {
    /// `globs` may be several, with `!` before those that exclude.
    pub fn new(globs: &str, file_type: Option<&str>) -> Result<Self> {
        let mut depth = 0;
        let is_separator = |c: char| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0 && (c == ',' || c == ' ')
        };
        let mut patterns: Vec<&str> = globs.split(is_separator).collect();
        // Also try the whole text as one glob, because a space or comma may be part of a name.
        patterns.extend((patterns.len() > 1 && !globs.contains('!')).then_some(globs));
        patterns.retain(|pattern| !pattern.is_empty());
        let (excluded, included): (Vec<&str>, Vec<&str>) =
            patterns.into_iter().partition(|pattern| pattern.starts_with('!'));
        let excluded: Vec<&str> =
            excluded.iter().map(|pattern| pattern[1..].trim_end_matches('/')).collect();
        Ok(Self {
            included: (!included.is_empty()).then(|| matcher(&included)).transpose()?,
            excluded: matcher(&excluded)?,
            types: file_type.filter(|name| !name.is_empty()).map(types).transpose()?,
        })
    }

    pub fn passes(&self, relative: &Path) -> bool {
        self.included.as_ref().is_none_or(|globs| globs.is_match(relative))
            && (self.excluded.is_empty()
                || !relative.ancestors().any(|part| self.excluded.is_match(part)))
            && self.types.as_ref().is_none_or(|types| types.matched(relative, false).is_whitelist())
    }
}

/// One of ripgrep's types, or else an extension.
fn types(name: &str) -> Result<Types> {
    let name = name.trim_start_matches('.').to_lowercase().replace("javascript", "js");
    let mut builder = TypesBuilder::new();
    builder.add_defaults();
    let is_added = builder.add(&name, &format!("*.{name}")).is_ok();
    ensure!(is_added, "`{name}` is no file type; give one such as py or rust, or use `glob`");
    Ok(builder.select(&name).build()?)
}
