//! What git can and cannot do in the sandbox, and what the user and the model hear of it.

use bufmate::config::SandboxChoice;
use libtest_mimic::Trial;

use super::{can_run, confined, script};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![
        || can_run(SandboxChoice::Bwrap) =>
        hooks_are_read_only_wherever_git_looks_for_them,
        a_signature_or_a_switch_that_the_sandbox_stops_is_named,
        discarded_work_is_told_and_kept_work_is_not,
    ]
}

fn hooks_are_read_only_wherever_git_looks_for_them() {
    for (mode, hooks) in [("auto", ".husky/_"), ("draft", ".husky/_"), ("auto", "absent")] {
        let project = confined("bwrap", "");
        project.write(".husky/_/pre-commit", "old");
        project.sh(&format!("git config core.hooksPath {hooks}"));
        let mut run = project.run_in(mode);
        script(&project, &mut run, &format!("echo new > {hooks}/pre-commit"))
            .has("hooks are read-only");
        script(&project, &mut run, &format!("mv {} moved", hooks.split('/').next().unwrap()))
            .lacks("exit code 0");
        run.tool("Write", write(&format!("{hooks}/post-merge"), "new")).has("approval");
        assert!(project.read(".husky/_/pre-commit") == "old" && !project.has("absent/pre-commit"));
    }
}

fn a_signature_or_a_switch_that_the_sandbox_stops_is_named() {
    let project = confined("bwrap", "");
    project.sh("echo {} > .mcp.json; git add -A; git commit -qm one; git branch other; echo '{ }' > .mcp.json; git commit -qam two");
    let mut run = project.run_in("auto");
    let signed =
        "git -c gpg.format=ssh -c user.signingkey=~/.ssh/id_rsa commit -S --allow-empty -m signed";
    script(&project, &mut run, signed).has("nothing can be signed");
    run.tool("Bash", command("git switch other")).has("ran in the sandbox").has("`.mcp.json`");
}

fn discarded_work_is_told_and_kept_work_is_not() {
    let discarding = [
        "git checkout -- a",
        "git restore .",
        "git reset -q --hard",
        "git show HEAD:a > a",
        "git stash -q",
    ];
    let keeping = [
        "git commit -qam all",
        "git add -A",
        "git mv a b",
        "echo more >> a; git commit -qam all",
        "echo more >> a; git add a",
    ];
    for line in discarding.iter().chain(&keeping).chain(&["git clean -fq"]) {
        let project = Project::new(&[("a", "old\n")]).committed();
        project.sh("echo mine >> a; echo mine > new");
        let mut editor = project.editor(Kind::Glue, "auto");
        editor.ask("go");
        let told = editor.tool("Bash", command(line));
        editor.done();
        if keeping.contains(line) {
            told.has("exit code 0").lacks("uncommitted");
            continue;
        }
        let what =
            format!("uncommitted work out of {}", if line.contains("clean") { "new" } else { "a" });
        told.has(&what);
        editor.notices_until(&what);
    }
}
