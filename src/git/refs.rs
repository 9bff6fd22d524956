//! A repository's branches, tags and stash, in whichever format git stores them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use super::distrust::Programs;
use super::run::{self as git, GIT_TIMEOUT};
use crate::process::Launch;
use crate::sandbox::{Mount, Sandbox};

pub const STASH: &str = "refs/stash";

/// What each name points at.
pub type Refs = BTreeMap<String, String>;

/// Lists the refs as a command behind `mount` sees them. There are none outside a repository.
pub async fn list(git_folder: &Path, sandbox: &Sandbox, mount: Option<Arc<Mount>>) -> Refs {
    let ask = async |arguments: &[&str]| {
        let place = ["--git-dir".as_ref(), git_folder.as_os_str(), "--work-tree=/".as_ref()];
        let all: Vec<&OsStr> = place.into_iter().chain(arguments.iter().map(OsStr::new)).collect();
        let launch = git::launch("/".as_ref(), Some(sandbox), &Programs::default(), &all);
        let printed = Launch { mount: mount.clone(), ..launch }.stdout(GIT_TIMEOUT).await;
        String::from_utf8_lossy(&printed.unwrap_or_default()).into_owned()
    };
    let (listing, branch) =
        tokio::join!(ask(&["show-ref", "--head"]), ask(&["symbolic-ref", "-q", "HEAD"]));
    let pairs = listing.lines().filter_map(|line| line.split_once(' '));
    let mut refs: Refs = pairs.map(|(id, name)| (name.into(), id.into())).collect();
    refs.extend((!branch.is_empty()).then(|| ("the branch of HEAD".to_owned(), branch)));
    refs
}
