//! What a command changed, told apart from what everyone else did.

use crate::support::*;

fn undo(project: &Project) -> String {
    project.run(&["--resume", "last", "/undo"]).wait().stderr
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_that_changes_nothing_waits_for_no_git() {
    let project =
        Project::new(&[("src/a.txt", "a\n"), (".gitignore", "build/\n"), ("build/out", "")])
            .committed();
    let (git, log) = (project.sh("command -v git"), project.outside.join("log"));
    project.write(
        "../outside/git",
        format!("#!/bin/sh\necho \"$@\" >> {}\nexec {} \"$@\"\n", log.display(), git.trim()),
    );
    project.sh("chmod +x ../outside/git");
    let path = format!("{}:{}", project.outside.display(), std::env::var("PATH").unwrap());
    let project = project.with_env("PATH", path);

    let mut run = project.run_in("yolo");
    run.tool("Bash", command("touch build/first"));
    project.write(&log, "");
    run.tool("Bash", command("cp src/a.txt build/out")).has("exit code 0");
    assert_eq!(project.read(&log), "");

    run.tool("Bash", command("echo b > src/a.txt"));
    assert!(project.read(&log).lines().all(|call| call.contains(" cat-file ")));
    run.done();
}

#[test]
fn what_other_programs_change_between_commands_is_not_reverted() {
    let files = [("a.txt", "1\n"), ("old/b.txt", "1\n"), ("c.txt", "1\n"), ("gone.txt", "1\n")];
    let project = Project::new(&files).committed();
    let mut run = project.run_in("yolo");
    run.tool("Bash", command("sh -c :"));
    project.sh("echo mine >> a.txt; mv old moved; mkdir -p new/deep; echo mine > new/deep/d.txt; rm gone.txt");
    run.tool("Bash", command("sh -c :"));
    project.sh("echo mine >> moved/b.txt; echo mine >> c.txt; git commit -qm mine c.txt");
    run.tool(
        "Bash",
        command("git checkout -q a.txt; echo its | tee -a moved/b.txt c.txt new/deep/d.txt"),
    );
    run.done();

    undo(&project).lacks("Cannot restore");
    let texts = ["a.txt", "moved/b.txt", "c.txt", "new/deep/d.txt"].map(|name| project.read(name));
    assert_eq!(texts, ["1\nmine\n", "1\nmine\n", "1\nmine\n", "mine\n"]);
    assert!(!project.has("gone.txt") && !project.has("old"));
}

#[test]
fn a_file_that_git_did_not_list_before_is_not_taken_for_new() {
    let project =
        Project::new(&[(".gitignore", "data/\n"), ("data/kept.txt", "1\n"), ("a.txt", "1\n")])
            .committed();
    project.sh("git init -q nested; echo 1 > nested/inner.txt");
    let mut run = project.run_in("yolo");
    run.tool("Bash", command(": > .gitignore; echo 2 >> nested/inner.txt"));
    run.done();
    undo(&project).has("Reverted .gitignore").lacks("kept.txt");
    assert_eq!([project.read("data/kept.txt"), project.read("nested/inner.txt")], ["1\n"; 2]);
}

#[test]
fn a_tracked_file_in_an_ignored_folder_is_watched() {
    let project = Project::new(&[("build/deep/kept.txt", "1\n")]).committed();
    project.sh("echo build/ > .gitignore; touch build/out");
    let mut run = project.run_in("yolo");
    run.tool("Bash", command("echo 2 > build/deep/kept.txt"));
    run.done();
    undo(&project);
    assert_eq!(project.read("build/deep/kept.txt"), "1\n");
}

#[test]
fn a_flood_of_changes_hides_none() {
    let project = Project::new(&[(".gitignore", "*.o\n"), ("a.txt", "1\n")]).committed();
    let mut run = project.run_in("yolo");
    run.tool("Bash", command("seq -f %g.o 9000 | xargs touch; echo 2 > a.txt"));
    run.done();
    undo(&project).has("Reverted a.txt");
    assert_eq!(project.read("a.txt"), "1\n");
}
