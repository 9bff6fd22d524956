//! What a worktree holds besides text.

use std::os::unix::fs::MetadataExt;

use libtest_mimic::Trial;

use super::calls::Call;
use super::user::User;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![super::has_programs => a_merge_lands_a_mode, removing_ignored_results_asks_first]
}

/// Runs `line` in a new worktree and leaves it by `action`. Returns how many questions that took.
fn work_and_leave(project: &Project, line: &str, action: &str) -> usize {
    let mut user = User::new(project, Some(Kind::Glue), "yolo");
    user.start_turn();
    user.tool("EnterWorktree", json!({"name": "try"}));
    user.call(&Call::command(line));
    user.questions.clear();
    user.tool("ExitWorktree", json!({"action": action}));
    user.end_turn();
    user.questions.len()
}

fn a_merge_lands_a_mode() {
    let project = Project::new(&[("run.sh", "echo\n")]).committed();
    work_and_leave(&project, "chmod 755 run.sh", "merge");
    assert_eq!(project.root.join("run.sh").metadata().unwrap().mode() & 0o777, 0o755);
}

fn removing_ignored_results_asks_first() {
    let project = Project::new(&[(".gitignore", "results/\n")]).committed();
    assert_eq!(work_and_leave(&project, "mkdir results; echo 1 > results/run.csv", "remove"), 1);
}
