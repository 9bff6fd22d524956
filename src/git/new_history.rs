//! What commands behind an overlay have added to a repository, and a line that adds the same to the
//! real one once the files have landed. It is read from git, because repeating the commands would
//! repeat their edits, and would go wrong wherever the files between two commits mattered.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::distrust::Programs;
use super::run::{self as git, GIT_TIMEOUT};
use crate::process::Launch;
use crate::sandbox::{Mount, Sandbox};

const MAX_COMMITS: usize = 50;

/// Paths from the top of the checkout. The flag says that git did not know the path before.
type Paths = BTreeMap<String, bool>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NewHistory {
    /// The branch to create and switch to first.
    branch: Option<String>,
    /// The first commit replaces the user's latest.
    amends: bool,
    commits: Vec<Commit>,
    /// The arguments of each `git branch` or `git tag` for a commit that the user has.
    names: Vec<Vec<String>>,
    staged: Paths,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Commit {
    message: String,
    paths: Paths,
    /// The arguments of each `git branch` or `git tag` for this commit.
    names: Vec<Vec<String>>,
}

/// A checkout, as the user has it or as it is behind a mount.
struct View<'a> {
    top: &'a Path,
    sandbox: &'a Sandbox,
    programs: &'a Programs,
    mount: Option<Arc<Mount>>,
}

impl View<'_> {
    async fn git(&self, arguments: &[&str]) -> Result<String> {
        let launch = git::launch(self.top, Some(self.sandbox), self.programs, arguments);
        Ok(String::from_utf8(
            Launch { mount: self.mount.clone(), ..launch }.stdout(GIT_TIMEOUT).await?,
        )?)
    }

    /// `None` if git fails, as it does for a name that is not there.
    async fn word(&self, arguments: &[&str]) -> Option<String> {
        Some(self.git(arguments).await.ok()?.trim().to_owned())
    }

    /// Each branch and tag with its commit, and the message if it is an annotated tag.
    async fn names(&self) -> Result<BTreeMap<String, (String, Option<String>)>> {
        let format = "--format=%(refname)%00%(objectname)%00%(*objectname)%00%(contents)%00";
        let listing = self.git(&["for-each-ref", format, "refs/heads", "refs/tags"]).await?;
        let fields: Vec<&str> = listing.split('\0').map(str::trim).collect();
        let describe = |[name, id, tagged, message]: &[&str; 4]| match tagged.is_empty() {
            true => (name.to_string(), (id.to_string(), None)),
            false => (name.to_string(), (tagged.to_string(), Some(message.to_string()))),
        };
        Ok(fields.as_chunks().0.iter().map(describe).collect())
    }

    async fn paths(&self, command: &[&str]) -> Result<Paths> {
        let listing = self
            .git(&[&command[..1], &["-z", "--name-status", "--no-renames"], &command[1..]].concat())
            .await?;
        let fields: Vec<&str> = listing.split('\0').collect();
        Ok(fields
            .as_chunks()
            .0
            .iter()
            .map(|[status, path]| (path.to_string(), *status == "A"))
            .collect())
    }
}

impl NewHistory {
    /// Fails if the draft has done more than stage, commit, amend, branch and tag.
    pub async fn read(top: &Path, sandbox: &Sandbox, mount: Arc<Mount>) -> Result<Self> {
        let programs = &Programs::of_checkout(top).await?;
        let [users, drafts] =
            [None, Some(mount)].map(|mount| View { top, sandbox, programs, mount });
        let (head, branch) =
            (["rev-parse", "-q", "--verify", "HEAD"], ["symbolic-ref", "-q", "HEAD"]);
        let (users_head, drafts_head) = (users.word(&head).await, drafts.word(&head).await);
        let (users_branch, drafts_branch) = (users.word(&branch).await, drafts.word(&branch).await);
        let (mut users_names, mut drafts_names) = (users.names().await?, drafts.names().await?);

        let mut history = Self::default();
        if drafts_branch != users_branch {
            let name = drafts_branch.as_ref().filter(|name| !users_names.contains_key(*name));
            history.branch = Some(
                name.context("it has switched to another branch")?
                    .trim_start_matches("refs/heads/")
                    .into(),
            );
        }
        let mut ids = Vec::new();
        if drafts_head != users_head {
            let range = users_head.as_ref().map_or("HEAD".to_owned(), |id| format!("{id}..HEAD"));
            let listing = drafts.git(&["rev-list", "--reverse", "--parents", &range]).await?;
            let commits: Vec<Vec<&str>> =
                listing.lines().map(|line| line.split(' ').collect()).collect();
            ensure!(
                (1..=MAX_COMMITS).contains(&commits.len())
                    && commits.iter().all(|it| it.len() <= 2),
                "it has merged or reset"
            );
            history.amends = commits[0].get(1).copied() != users_head.as_deref();
            let users_parents = users.word(&["rev-parse", "HEAD^@"]).await.unwrap_or_default();
            ensure!(
                !history.amends || commits[0][1..].concat() == users_parents,
                "it has rewritten the history"
            );
            let mut previous = users_head;
            for id in commits.iter().map(|commit| commit[0]) {
                let from = previous.replace(id.to_owned()).unwrap_or("--root".to_owned());
                let paths = drafts.paths(&["diff-tree", "-r", "--no-commit-id", &from, id]).await?;
                let message = drafts
                    .word(&["log", "-1", "--no-show-signature", "--format=%B", id])
                    .await
                    .unwrap_or_default();
                history.commits.push(Commit { message, paths, names: Vec::new() });
                ids.push(id.to_owned());
            }
        }

        for names in [&mut users_names, &mut drafts_names] {
            names.retain(|name, _| Some(name) != drafts_branch.as_ref());
        }
        ensure!(
            users_names.iter().all(|(name, it)| drafts_names.get(name) == Some(it)),
            "it has moved or deleted a branch or tag"
        );
        for (name, (id, message)) in
            drafts_names.into_iter().filter(|(name, _)| !users_names.contains_key(name))
        {
            let mut words = match name.strip_prefix("refs/tags/") {
                Some(tag) => vec!["tag".to_owned(), tag.to_owned()],
                None => {
                    vec!["branch".to_owned(), name.trim_start_matches("refs/heads/").to_owned()]
                }
            };
            words.extend(message.into_iter().flat_map(|message| ["-m".to_owned(), message]));
            match ids.iter().position(|known| *known == id) {
                Some(at) => history.commits[at].names.push(words),
                None if users.git(&["cat-file", "-e", &id]).await.is_ok() => {
                    history.names.push([words, vec![id]].concat())
                }
                None => bail!("it has committed on a branch that it then left"),
            }
        }
        let staged = ["diff", "--cached", "--no-ext-diff"];
        let (staged_by_user, in_draft) =
            (users.paths(&staged).await?, drafts.paths(&staged).await?);
        history.staged =
            in_draft.into_iter().filter(|(path, _)| !staged_by_user.contains_key(path)).collect();
        history.join_commits_that_share_files();
        Ok(history)
    }

    /// Only a file's last text lands, so commits that changed one file in turn become one.
    fn join_commits_that_share_files(&mut self) {
        for commit in std::mem::take(&mut self.commits) {
            let shares =
                |earlier: &Commit| earlier.paths.keys().any(|path| commit.paths.contains_key(path));
            let first = self.commits.iter().position(shares).unwrap_or(self.commits.len());
            let joined = self.commits.split_off(first).into_iter().chain([commit]).reduce(
                |mut all, next| {
                    all.message += &format!("\n\n{}", next.message);
                    next.paths
                        .into_iter()
                        .for_each(|(path, is_new)| _ = all.paths.entry(path).or_insert(is_new));
                    all.names.extend(next.names);
                    all
                },
            );
            self.commits.extend(joined);
        }
    }

    /// The git commands that make it, each as its words. `exists` tells whether a path of the
    /// checkout is there, because the user may have left a new file out.
    pub fn commands(&self, exists: impl Fn(&str) -> bool) -> Vec<Vec<String>> {
        let words = |words: &[&str]| Vec::from_iter(words.iter().map(|word| word.to_string()));
        let remaining = |paths: &Paths| {
            let present = paths.iter().filter(|(path, is_new)| !**is_new || exists(path));
            let literal = |path: &String| {
                if path.contains(['*', '?', '[', ':']) {
                    format!(":(literal){path}")
                } else {
                    path.clone()
                }
            };
            BTreeSet::from_iter(present.map(|(path, is_new)| (literal(path), *is_new)))
        };
        let with_paths = |command: &[&str], paths: &mut dyn Iterator<Item = &(String, bool)>| {
            let paths: Vec<String> = paths.map(|(path, _)| path.clone()).collect();
            (!paths.is_empty()).then(|| [words(command), words(&["--"]), paths].concat())
        };
        let mut commands = self.names.clone();
        commands.extend(self.branch.iter().map(|name| words(&["switch", "-c", name])));
        for (commit, number) in self.commits.iter().zip(0..) {
            let (paths, mut command) = (remaining(&commit.paths), vec!["commit"]);
            command.extend((self.amends && number == 0).then_some("--amend"));
            command.extend(["-m", &commit.message]);
            commands.extend(with_paths(
                &["add", "-f"],
                &mut paths.iter().filter(|(_, is_new)| *is_new),
            ));
            // Naming the paths keeps what the user has staged out of it.
            let empty = || {
                commit
                    .paths
                    .is_empty()
                    .then(|| words(&[&command[..], &["--allow-empty", "--only"]].concat()))
            };
            commands.extend(with_paths(&command, &mut paths.iter()).or_else(empty));
            commands.extend(commit.names.clone());
        }
        commands.extend(with_paths(&["add", "-f"], &mut remaining(&self.staged).iter()));
        commands
    }
}
