//! Finds the code that a build's settings leave out, of which silence says nothing.

use std::path::{Path, PathBuf};

use lsp_types as lsp;
use serde::Deserialize;
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

use super::definition::is_c_family;
use crate::host::{Findings, LeftOut};
use crate::text::diff;
use crate::text::position::line_of;
use crate::workspace::Workspace;

/// How rust-analyzer speaks of a file that belongs to no crate.
pub(super) const UNLINKED_FILE: &str = "file is not included";
/// The kinds of cargo target, with the folder in which each is found by its name.
const TARGETS: [(&str, &str); 4] =
    [("bin", "src/bin"), ("test", "tests"), ("bench", "benches"), ("example", "examples")];

/// rust-analyzer, gopls and pyright tell of such code in a diagnostic.
pub(super) fn in_diagnostic(file: &Path, item: &lsp::Diagnostic) -> Option<LeftOut> {
    let (range, cause) = if item.message.contains(UNLINKED_FILE) {
        (None, "a `cfg`, a missing `mod` line or `Cargo.toml`")
    } else if item.message.starts_with("code is inactive") {
        (Some(item.range), "a `cfg`")
    } else if item.message.starts_with("No packages found for open file") {
        (None, "a build tag or a missing `go.mod`")
    } else if item.message.starts_with("Code is not analyzed") {
        (Some(item.range), "a test of the platform, the version or `TYPE_CHECKING`")
    } else if item.message.starts_with("Type analysis indicates code is unreachable") {
        (Some(item.range), "types that rule it out")
    } else {
        return None;
    };
    Some(left_out(file, range, cause))
}

/// clangd tells of it in a notification of its own.
pub(super) fn in_inactive_regions(file: &Path, regions: &Value) -> Vec<LeftOut> {
    let regions = Vec::<lsp::Range>::deserialize(regions).unwrap_or_default();
    regions.into_iter().map(|range| left_out(file, Some(range), "an `#if`")).collect()
}

/// cargo silently skips a target that needs a feature which is off by default.
pub(super) fn by_required_features(file: &Path, workspace: &Workspace) -> Option<LeftOut> {
    let manifest_in = |folder: &Path| workspace.read(&folder.join("Cargo.toml")).ok().flatten();
    let (package, text) = file.ancestors().skip(1).find_map(|it| Some((it, manifest_in(it)?)))?;
    let manifest: DocumentMut = text.parse().ok()?;
    let mut enabled = vec!["default"];
    let mut next = 0;
    while let Some(name) = enabled.get(next) {
        let mut implied = strings(manifest.get("features").and_then(|it| it.get(name)));
        implied.retain(|it| !enabled.contains(it));
        enabled.extend(implied);
        next += 1;
    }
    let is_skipped = |target: &Item, folder: &str| {
        let text = |key| target.get(key).and_then(Item::as_str);
        let by_name = package.join(folder).join(text("name").unwrap_or_default());
        let root = text("path").map_or(by_name.with_extension("rs"), |it| package.join(it));
        (file == root || file.starts_with(by_name))
            && strings(target.get("required-features")).iter().any(|it| !enabled.contains(it))
    };
    let skips_file = |(kind, folder): (&str, &str)| {
        (0..).map_while(|index| manifest.get(kind)?.get(index)).any(|it| is_skipped(it, folder))
    };
    TARGETS.into_iter().any(skips_file).then(|| left_out(file, None, "`required-features`"))
}

fn strings(list: Option<&Item>) -> Vec<&str> {
    list.and_then(Item::as_array).into_iter().flatten().filter_map(|it| it.as_str()).collect()
}

fn left_out(file: &Path, range: Option<lsp::Range>, cause: &'static str) -> LeftOut {
    let lines = range.map(|it| it.start.line as usize + 1..=it.end.line as usize + 1);
    LeftOut { path: file.to_owned(), lines, cause }
}

/// Says which of `files` the build leaves out whole, if any.
pub fn whole_files(
    findings: &Findings,
    files: &[PathBuf],
    workspace: &Workspace,
) -> Option<String> {
    let is_named = |it: &&LeftOut| it.lines.is_none() && files.contains(&it.path);
    describe(findings.left_out.iter().filter(is_named), workspace)
}

/// The parts of `file` that are left out and have changed since it held `old`.
pub fn changed_parts<'a>(
    findings: &'a Findings,
    file: &Path,
    old: &str,
    workspace: &Workspace,
) -> Vec<&'a LeftOut> {
    let mut parts = Vec::from_iter(findings.left_out.iter().filter(|it| it.path == file));
    if parts.is_empty() {
        return parts;
    }
    let new = workspace.read(file).ok().flatten().unwrap_or_default();
    let changes = Vec::from_iter(diff::lines(&new, old).into_iter().map(|hunk| {
        let last_byte = hunk.range.end.saturating_sub(1).max(hunk.range.start);
        (line_of(&new, hunk.range.start) + 1, line_of(&new, last_byte) + 1)
    }));
    parts.retain(|part| {
        let mut lines = part.lines.iter();
        lines.any(|it| changes.iter().any(|(from, to)| from <= it.end() && to >= it.start()))
    });
    parts
}

pub fn describe<'a>(
    parts: impl IntoIterator<Item = &'a LeftOut>,
    workspace: &Workspace,
) -> Option<String> {
    const MAX_NAMED: usize = 5;
    let name = |part: &LeftOut| {
        let lines = part.lines.as_ref().map(|it| format!(":{}-{}", it.start(), it.end()));
        format!(
            "{}{} (by {})",
            workspace.display(&part.path),
            lines.unwrap_or_default(),
            part.cause
        )
    };
    let mut names = Vec::from_iter(parts.into_iter().map(name));
    if names.len() > MAX_NAMED {
        names.splice(MAX_NAMED.., [format!("{} more", names.len() - MAX_NAMED)]);
    }
    (!names.is_empty()).then(|| format!("the checked build leaves out {}", names.join(", ")))
}

/// Says why the types in `file` may go unchecked. The errors that are reported in it are still true.
pub fn why_types_go_unchecked(file: &Path, workspace: &Workspace) -> Option<String> {
    let name = workspace.display(file);
    let is_named = |ends: &[&str]| ends.iter().any(|end| name.ends_with(end));
    let asks_for_checks = || {
        let text = workspace.read(file).ok().flatten().unwrap_or_default();
        text.lines().take(5).any(|line| line.trim() == "// @ts-check")
    };
    if is_named(&[".d.ts", ".d.mts", ".d.cts"]) {
        Some(format!("TypeScript often skips the types in a declaration file such as {name}"))
    } else if is_named(&[".js", ".jsx", ".mjs", ".cjs"]) && !asks_for_checks() {
        Some(format!("the names and types in {name} are checked only if `checkJs` is on"))
    } else {
        None
    }
}

/// Whether an error in the Rust file `broken` can keep the compiler from one of `files`. cargo goes
/// on after a broken test, benchmark or example, since no other kind of target needs those.
pub fn may_hide(broken: &Path, files: &[PathBuf], workspace: &Workspace) -> bool {
    let is_leaf = |folder: &&Path| {
        TARGETS.iter().any(|(kind, name)| *kind != "bin" && folder.ends_with(name))
            && workspace.exists(&folder.with_file_name("Cargo.toml"))
    };
    let leaf = broken.ancestors().find(is_leaf);
    leaf.is_none_or(|folder| files.iter().any(|file| file.starts_with(folder)))
}

/// Whether `file` is C or C++, and nothing says which headers and macros the build gives it.
pub fn lacks_compile_flags(file: &Path, workspace: &Workspace) -> bool {
    let names =
        ["compile_commands.json", "build/compile_commands.json", "compile_flags.txt", ".clangd"];
    is_c_family(file)
        && !file
            .ancestors()
            .skip(1)
            .any(|folder| names.iter().any(|it| workspace.exists(&folder.join(it))))
}
