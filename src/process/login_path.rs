//! The `PATH` of the user's login shell. An editor that was started from a desktop launcher does
//! not inherit it.

use std::time::Duration;

use tokio::sync::OnceCell;

use super::launch::Launch;
use crate::config::dirs;
use crate::log::LogError;

const TIMEOUT: Duration = Duration::from_secs(5);
/// Marks where `PATH` starts in the output, because a shell profile may print other things.
const MARK: &str = "bufmate-login-path";

/// `PATH` for a command, if the login shell adds to ours. The shell runs once for each process.
pub async fn variable() -> Option<(String, String)> {
    static PATH: OnceCell<Option<String>> = OnceCell::const_new();
    Some(("PATH".to_owned(), PATH.get_or_init(find).await.clone()?))
}

async fn find() -> Option<String> {
    let shell = std::env::var("SHELL").ok().filter(|shell| shell.starts_with('/'));
    let script = format!("echo; echo {MARK}; /usr/bin/env printenv PATH");
    let argv = [shell.as_deref().unwrap_or("/bin/sh"), "-l", "-c", &script];
    let ran = Launch::new(argv, &dirs::home()).run(TIMEOUT, drop).await;
    let finished = ran.or_log("cannot run the login shell")?;
    let Some(login) = finished.output.lines().skip_while(|line| *line != MARK).nth(1) else {
        tracing::warn!("the login shell did not print its PATH: {}", finished.exit);
        return None;
    };
    let own = std::env::var("PATH").unwrap_or_default();
    Some(merge_search_paths(&own, login)).filter(|path| *path != own)
}

/// Adds the login shell's folders to our `PATH`. Our order is kept, so that an activated
/// environment still wins. Each new folder goes before the first of ours that follows it in the
/// login shell's.
fn merge_search_paths(own: &str, login: &str) -> String {
    let mut folders: Vec<&str> = own.split_terminator(':').collect();
    let login: Vec<&str> = login.split(':').filter(|folder| folder.starts_with('/')).collect();
    for (at, folder) in login.iter().enumerate() {
        if !folders.contains(folder) {
            let next = folders.iter().position(|known| login[at..].contains(known));
            folders.insert(next.unwrap_or(folders.len()), folder);
        }
    }
    folders.join(":")
}
