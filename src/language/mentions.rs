//! Finds by text the files that a language server should look at.
//!
//! A server's index may be absent or unfinished, but it always knows the files that are open.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::definition::{self, extensions_beside};
use crate::permissions::Caller;
use crate::workspace::search::{Query, Reason, Scope};

/// How many files that hold a name are opened in a server.
pub const MAX_OPENED: usize = 60;
const MAX_LISTED: usize = 1000;
const MAX_DEPENDENTS: usize = 20;
/// The file stems that stand for their folder, so that other files import them by the folder's
/// name.
const FOLDER_FILES: &[&str] = &["__init__", "index", "init", "mod"];

/// The files that hold `word`, in the language of `file` or else in any.
pub async fn of_word(caller: &Caller, word: &str, file: Option<&Path>) -> Result<Vec<PathBuf>> {
    search(caller, whole(word), file, MAX_LISTED).await
}

/// The files that hold `part` anywhere in a word, ignoring case.
pub async fn of_part(caller: &Caller, part: &str, file: Option<&Path>) -> Result<Vec<PathBuf>> {
    search(caller, format!("(?i){}", regex::escape(part)), file, MAX_OPENED).await
}

/// Files that may import one of `files`, which share a language, and whether there are more.
pub async fn dependents(caller: &Caller, files: &[PathBuf]) -> Result<(Vec<PathBuf>, bool)> {
    let stands_for_folder =
        |file: &Path| FOLDER_FILES.iter().any(|name| file.file_stem() == Some(name.as_ref()));
    let module = |file: &PathBuf| {
        let named = if stands_for_folder(file) { file.parent()? } else { file };
        Some(whole(named.file_stem()?.to_str()?))
    };
    let (mut found, mut imported) = (Vec::<PathBuf>::new(), files.to_vec());
    while let Some(first) = imported.first() {
        let pattern = imported.iter().filter_map(module).collect::<Vec<_>>().join("|");
        let mut new = search(caller, pattern, Some(first), MAX_LISTED).await?;
        new.retain(|path| !files.contains(path) && !found.contains(path));
        found.extend(new.clone());
        // A file such as `index.ts` re-exports names, so its own importers count too.
        new.retain(|path| stands_for_folder(path) && found.len() <= MAX_DEPENDENTS);
        imported = new;
    }
    // Files that share the longest path with a changed file are the likeliest to import it.
    let shared =
        |path: &Path, file: &Path| path.iter().zip(file).take_while(|(a, b)| a == b).count();
    found.sort_by_key(|path| std::cmp::Reverse(files.iter().map(|file| shared(path, file)).max()));
    let has_more = found.len() > MAX_DEPENDENTS;
    found.truncate(MAX_DEPENDENTS);
    Ok((found, has_more))
}

fn whole(word: &str) -> String {
    format!(r"\b{{start-half}}{}\b{{end-half}}", regex::escape(word))
}

async fn search(
    caller: &Caller,
    pattern: String,
    file: Option<&Path>,
    limit: usize,
) -> Result<Vec<PathBuf>> {
    let rules = caller.rules();
    let extensions = match file {
        Some(file) => extensions_beside(file, &rules.settings),
        None => definition::all_extensions(&rules.settings),
    };
    let query = Query {
        pattern,
        globs: format!("*.{{{}}}", extensions.join(",")),
        file_type: None,
        ignore_case: false,
        multiline: false,
        before: 0,
        after: 0,
        lines: false,
        limit,
    };
    let workspace = rules.workspace.clone();
    let guard = move |path: &Path| (!rules.policy.may_show(path, true)).then_some(Reason::Denied);
    let scope = Scope::new(&workspace, workspace.roots(), guard, caller.cancel.clone())?;
    let found = tokio::task::spawn_blocking(move || scope.grep(&query)).await??;
    Ok(found.items.into_iter().map(|file| file.path).collect())
}
