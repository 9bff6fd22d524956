//! Which of git's commands only read.

use std::path::PathBuf;

use super::programs::{Reads, has_option, operands};
use super::word::Word;

const UNSAFE_OPTIONS: &[&str] = &[
    "output",
    "ext-diff",
    "textconv",
    "open-files-in-pager",
    "no-index",
    "help",
    "untracked",
    "contents",
    "check",
    "line-prefix",
    "submodule",
    "recurse-submodules",
];
/// Settings that may hold a login, as parts of their names.
const PRIVATE_SETTINGS: &[&str] = &["credential", "http", "url.", "token", "pass", "secret", "key"];

/// A read-only git command, in one of the folders where it may run.
pub struct GitCall {
    pub folder: PathBuf,
    /// The arguments, starting with the subcommand.
    pub arguments: Vec<String>,
}

/// The folders that `-C` enters, and the words from the subcommand on.
pub fn split(mut arguments: &[Word]) -> (Vec<&Word>, &[Word]) {
    let mut folders = Vec::new();
    loop {
        arguments = match arguments {
            [option, folder, rest @ ..] if option.text == "-C" && folder.is_known() => {
                folders.push(folder);
                rest
            }
            [option, rest @ ..]
                if ["--no-pager", "-P", "--no-optional-locks"].contains(&&*option.text) =>
            {
                rest
            }
            _ => return (folders, arguments),
        };
    }
}

/// `None` unless the command provably changes nothing.
pub fn read_only(arguments: &[Word]) -> Option<Reads> {
    let [subcommand, rest @ ..] = split(arguments).1 else { return None };
    let is_one_of = |allowed: &str, word: &Word| allowed.split(' ').any(|known| known == word.text);
    let only = |allowed: &str| rest.iter().all(|word| is_one_of(allowed, word));
    let flags_only =
        |allowed: &str| rest.iter().all(|word| !word.is_flag() || is_one_of(allowed, word));
    let has = |wanted: &str| rest.iter().any(|word| is_one_of(wanted, word));
    if has_option(rest, "O", UNSAFE_OPTIONS) {
        return None;
    }
    let listing = "-l --list --contains --merged --no-merged --points-at";
    let is_list = has(listing) && flags_only(&format!("{listing} -a -r -v -vv --all --remotes"));
    match subcommand.text.as_str() {
        "status" if !has_option(rest, "v", &["verbose"]) => Some(Reads::Names),
        "rev-parse" | "ls-files" | "ls-tree" | "merge-base" | "rev-list" | "shortlog"
        | "describe" | "show-ref" | "for-each-ref" | "name-rev" | "check-ignore" => {
            Some(Reads::Names)
        }
        "log" | "diff" | "show" | "blame" | "grep" => Some(Reads::History),
        "branch" if is_list || only("-a -r -v -vv --all --remotes --show-current") => {
            Some(Reads::Nothing)
        }
        "tag" if is_list && !has("-a -v") || rest.is_empty() => Some(Reads::Nothing),
        "remote" if only("-v") || rest[0].text == "get-url" => Some(Reads::Nothing),
        "stash" | "worktree" if !rest.is_empty() && only("list") => Some(Reads::Nothing),
        "config" if flags_only("--get --get-all --local --global") => {
            let mut names = operands(rest);
            names.retain(|word| !std::ptr::eq(*word, &rest[0]) || word.text != "get");
            let is_public = |name: &Word| {
                let name = name.text.to_lowercase();
                name.contains('.') && !PRIVATE_SETTINGS.iter().any(|part| name.contains(part))
            };
            matches!(names[..], [name] if name.is_known() && is_public(name))
                .then_some(Reads::Nothing)
        }
        _ => None,
    }
}
