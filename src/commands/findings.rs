//! Comparing and listing diagnostics.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::time::Duration;

use crate::host::Diagnostic;
use crate::text::display::clip;
use crate::workspace::Workspace;

/// How long to wait for the editor's other language servers to report.
pub const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_LISTED: usize = 30;
const MAX_MESSAGE_BYTES: usize = 500;

/// The items of `after` that `before` has no counterpart for.
pub(super) fn added<T, K: Eq + Hash>(
    before: impl Iterator<Item = T>,
    after: impl Iterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut unmatched: HashMap<K, usize> = HashMap::new();
    before.for_each(|item| *unmatched.entry(key(&item)).or_default() += 1);
    let mut new = Vec::new();
    for item in after {
        match unmatched.get_mut(&key(&item)) {
            Some(left @ 1..) => *left -= 1,
            _ => new.push(item),
        }
    }
    new
}

/// cargo reports a finding once for the library and once for its tests.
pub fn distinct<'a>(items: impl IntoIterator<Item = &'a Diagnostic>) -> Vec<&'a Diagnostic> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert((&item.path, item.line, &item.message))).collect()
}

/// What follows a list: a `doubt` about its findings, or else a `gap` in what was checked.
pub fn caveat(doubt: Option<&str>, gap: Option<&str>) -> Option<String> {
    let doubt = doubt.map(|why| format!("[These are unconfirmed, and there may be more: {why}.]"));
    doubt.or_else(|| gap.map(|why| format!("[There may be more: {why}.]")))
}

pub fn list(workspace: &Workspace, items: Vec<&Diagnostic>) -> String {
    let items = distinct(items);
    let line = |item: &&Diagnostic| {
        let (name, severity) = (workspace.display(&item.path), item.severity.name());
        format!("{name}:{}: {severity}: {}", item.line, clip(&item.message, MAX_MESSAGE_BYTES))
    };
    let unlisted = items.len().saturating_sub(MAX_LISTED);
    let more = (unlisted > 0).then(|| format!("[{unlisted} more]"));
    items.iter().take(MAX_LISTED).map(line).chain(more).collect::<Vec<_>>().join("\n")
}
