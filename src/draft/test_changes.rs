//! Points out the tests that a draft deletes or changes, because a ✓ means less after that.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::state::{Entry, MadeBy};
use crate::text::diff;
use crate::tree::Node;
use crate::workspace::Workspace;

const FILES_NAMED: usize = 3;
const MAX_COMPARED_BYTES: u64 = 1 << 20;

static TEST_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata)/|(^|[/_.-])(tests?|specs?|conftest)[_.-][^/]*$|[a-z]Tests?\.\w+$")
        .expect("the pattern is valid")
});
/// Finds the tests that stand in a source file, as Rust's do.
static TEST_MARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"#\[(\w+::)?test\b|#\[cfg\(test\)\]|@Test\b|\bdef test_")
        .expect("the pattern is valid")
});
static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\A(use [\w:]+\{?[\w\s,]*\}?;|from [\w.]+ import [\w ,]+|import \{[\w\s,]+\} from ["'][^"']+["'];?)\s*\z"#).expect("the pattern is valid")
});
static SKIP_MARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(skip(if|test)?|xfail|xit|xdescribe|disabled)\b|#\[ignore|\.only\(")
        .expect("the pattern is valid")
});

pub(super) fn notes(changes: &[(PathBuf, Entry)], workspace: &Workspace) -> Vec<String> {
    let moved: HashSet<&PathBuf> = changes.iter().flat_map(|(_, it)| &it.moved_from).collect();
    let (mut deleted, mut changed) = (Vec::new(), Vec::new());
    for (path, entry) in
        changes.iter().filter(|(path, it)| it.made_by != MadeBy::Build && !moved.contains(path))
    {
        let Some(base) = entry.base.as_ref().filter(|it| it.is_file()) else {
            // pytest reads this for the tests that are there already.
            changed.extend(
                (path.ends_with("conftest.py")
                    && SKIP_MARK.is_match(&Node::for_display(&entry.now)))
                .then(|| path.clone()),
            );
            continue;
        };
        let is_test_path = |path: &Path| TEST_PATH.is_match(&workspace.display(path));
        let old_name = entry.moved_from.as_ref().unwrap_or(path);
        let text =
            |node: &Node| (node.size() <= MAX_COMPARED_BYTES).then(|| node.text().ok()?)?;
        let old = text(base).unwrap_or_default();
        let first_test = if is_test_path(old_name) {
            Some(0)
        } else {
            TEST_MARK.find(&old).map(|it| it.start())
        };
        let Some(first_test) = first_test else { continue };
        match &entry.now {
            // A test that is moved out of the tests no longer runs.
            Some(_)
                if is_test_path(old_name)
                    && (!is_test_path(path) || path.extension() != old_name.extension()) =>
            {
                deleted.push(old_name.clone())
            }
            None => deleted.push(path.clone()),
            Some(now) => {
                // New tests beside the old ones weaken nothing.
                let weakens = |new: String| {
                    diff::lines(&old, &new).iter().any(|hunk| {
                        hunk.range.end >= first_test
                            && !only_imports_more(&old[hunk.range.clone()], &hunk.text)
                            && (!old[hunk.range.clone()].trim().is_empty()
                                || SKIP_MARK.is_match(&hunk.text))
                    })
                };
                changed.extend(
                    text(now).map_or(!now.has_same_content(base), weakens).then(|| path.clone()),
                );
            }
        }
    }
    let kinds = [("It deletes the tests in", deleted), ("It changes existing tests in", changed)];
    let found = kinds.into_iter().filter(|(_, paths)| !paths.is_empty());
    let describe =
        |(what, paths): (&str, Vec<PathBuf>)| match paths.len().checked_sub(FILES_NAMED + 1) {
            Some(more @ 1..) => format!(
                "{what} {} and {} more files.",
                workspace.display_all(&paths[..FILES_NAMED]),
                more + 1
            ),
            _ => format!("{what} {}.", workspace.display_all(&paths)),
        };
    found.map(describe).collect()
}

/// Whether the lines are one import, which now has further names.
fn only_imports_more(old: &str, new: &str) -> bool {
    let words = |text: &str| {
        HashSet::<String>::from_iter(
            text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned),
        )
    };
    IMPORT.is_match(old) && IMPORT.is_match(new) && words(old).is_subset(&words(new))
}
