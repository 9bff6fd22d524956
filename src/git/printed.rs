//! Which files' text a reading git command would print. Git is asked the same for names only.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::distrust::{self, Programs};
use crate::process::Launch;

const TIMEOUT: Duration = Duration::from_secs(5);
/// With one of these, and none that asks for a patch, no file's text is printed.
const SUMMARIES: &[&str] = &[
    "--stat",
    "--numstat",
    "--shortstat",
    "--dirstat",
    "--summary",
    "--compact-summary",
    "--name-only",
    "--name-status",
    "--raw",
    "--no-patch",
    "--quiet",
    "-s",
];
const PATCHES: &[&str] = &[
    "--patch",
    "--unified",
    "--cc",
    "--dd",
    "--binary",
    "--word-diff",
    "--color-words",
    "--diff-merges",
    "--remerge-diff",
];
const NAMES_ONLY: &[&str] = &["--name-only", "-z", "--no-renames", "--no-relative", "--no-color"];
/// Git options that are dropped, because they would hide or decorate the file names.
const DROPPED: &[&str] = &["--graph", "--oneline", "--follow", "--exit-code", "--show-signature"];

/// `arguments` start with the subcommand. An error means that it cannot be told.
pub async fn files(
    folder: &Path,
    arguments: &[String],
    programs: Option<&Programs>,
) -> Result<Vec<PathBuf>> {
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let [subcommand, rest @ ..] = &arguments[..] else { return Ok(Vec::new()) };
    if !["diff", "show", "log", "grep", "blame"].contains(subcommand) {
        return Ok(Vec::new());
    }
    let top = distrust::paths(folder, &["rev-parse", "--show-toplevel"]).await.pop();
    let top = top.as_deref().unwrap_or(folder);
    let (before, paths) =
        rest.split_at(rest.iter().position(|word| *word == "--").unwrap_or(rest.len()));
    // As in `HEAD:name` and `-L1,5:name`.
    let is_named = |word: &&&str| {
        !word.starts_with("--")
            && !word.starts_with(":!")
            && !word.starts_with(":^")
            && !word.starts_with(":(")
    };
    let named = before.iter().filter(is_named).filter_map(|word| Some(word.rsplit_once(':')?.1));
    let mut files: Vec<PathBuf> =
        named.flat_map(|name| [top.join(name), folder.join(name)]).collect();

    let probe: Vec<&str> = match *subcommand {
        "blame" => {
            files.extend(
                rest.iter().filter(|word| !word.starts_with('-')).map(|name| folder.join(name)),
            );
            return Ok(files);
        }
        "grep" => [&["grep", "-l", "-z", "--full-name", "--no-color"], rest].concat(),
        _ if !prints_patch(subcommand, before) => Vec::new(),
        _ => {
            let is_kept = |word: &&str| {
                let is_object =
                    !word.starts_with(['-', ':']) && word.contains(':') && *subcommand == "show";
                !is_object && !DROPPED.contains(word) && !starts_with_any(word, SUMMARIES)
            };
            let mut kept: Vec<&str> = before.iter().copied().filter(is_kept).collect();
            let has_only_objects =
                kept.iter().all(|word| word.starts_with('-')) && !files.is_empty();
            kept.extend(NAMES_ONLY.iter().chain((*subcommand != "diff").then_some(&"--format=")));
            if has_only_objects && *subcommand == "show" {
                Vec::new()
            } else {
                [&[*subcommand], &kept[..], paths].concat()
            }
        }
    };
    // An object's id says nothing of the file that it was.
    for word in
        before.iter().filter(|word| word.len() >= 4 && word.bytes().all(|c| c.is_ascii_hexdigit()))
    {
        let blob = format!("{word}^{{blob}}");
        let found = distrust::paths(folder, &["rev-parse", "--verify", "--quiet", &blob]).await;
        ensure!(found.is_empty(), "{word} names a file by its id");
    }
    if !probe.is_empty() {
        for name in names(folder, &probe, programs).await? {
            // With a revision, `git grep` prints `REVISION:name`.
            files.extend(name.split_once(':').map(|(_, name)| top.join(name)));
            files.push(top.join(name));
        }
    }
    files.sort();
    files.dedup();
    Ok(files)
}

fn prints_patch(subcommand: &str, options: &[&str]) -> bool {
    let asks_for_patch = |word: &&str| match word.strip_prefix('-') {
        Some(long) if long.starts_with('-') => starts_with_any(word, PATCHES),
        Some(letters) => {
            !letters.starts_with(['S', 'G', 'L', 'n'])
                && letters.contains(['p', 'u', 'U', 'c', 'm'])
        }
        None => false,
    };
    let is_summary = |word: &&str| starts_with_any(word, SUMMARIES);
    options.iter().any(asks_for_patch) || subcommand != "log" && !options.iter().any(is_summary)
}

fn starts_with_any(word: &str, options: &[&str]) -> bool {
    options.iter().any(|option| word.starts_with(option))
}

/// A command that git refuses prints nothing, so the exit code does not count.
async fn names(
    folder: &Path,
    arguments: &[&str],
    programs: Option<&Programs>,
) -> Result<Vec<String>> {
    let environment = programs.map(Programs::environment).unwrap_or_default();
    let argv = ["git", "--no-optional-locks", "--no-pager"].iter().chain(arguments);
    let (child, tree) = Launch { environment, ..Launch::new(argv, folder) }
        .spawn(|command| _ = command.stdout(Stdio::piped()).stderr(Stdio::null()))?;
    let output = tokio::time::timeout(TIMEOUT, child.wait_with_output()).await;
    let printed = output.context("git took too long to list them")??.stdout;
    tree.release();
    let printed = String::from_utf8_lossy(&printed);
    let names = printed.split('\0').filter_map(|name| name.lines().last());
    Ok(names.filter(|name| !name.is_empty()).map(str::to_owned).collect())
}
