//! Undo and accept, judged from outside by comparing folders byte for byte.
//!
//! The two laws are seeded tests. With `BUFMATE_PLAIN_TEXT=1` they keep to plain text in git, which
//! tells a fault in the basics from one in bytes, modes, links or folders.

mod accept_cases;
mod accept_law;
mod calls;
mod listing;
mod migrations;
mod random_calls;
mod templates;
mod undo_cases;
mod undo_law;
mod user;
mod worktree_cases;

use libtest_mimic::Trial;

use crate::needs::{Check, installed};
use crate::support::{Project, Run};

pub fn trials() -> Vec<Trial> {
    let modules = [
        undo_law::trials(),
        accept_law::trials(),
        undo_cases::trials(),
        accept_cases::trials(),
        worktree_cases::trials(),
        migrations::trials(),
    ];
    modules.into_iter().flatten().collect()
}

fn has_programs() -> Check {
    installed(&["git", "gzip", "iconv"])
}

pub fn can_run_drafts() -> Check {
    has_programs().and_then(|()| crate::drafts::has_working_copy())
}

fn project_made_by(script: &str) -> Project {
    let project = Project::new(&[]);
    project.sh(&format!("set -e\n{script}"));
    project
}

/// A limit of 1 MiB on the size of a file fails a write half-way, as a full disk does.
fn run_with_size_limit(project: &Project, arguments: &[&str]) -> Run {
    Run::start(|url| {
        let mut command = project.program("bash", Some(url));
        let script = "trap '' XFSZ; ulimit -f 1024; exec \"$0\" run \"$@\"";
        command.args(["-c", script, &Project::binary()]).args(arguments);
        command
    })
}
