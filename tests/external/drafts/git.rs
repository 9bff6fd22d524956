//! Git in a draft: stashes, commits, and the commands that are put off until the accept.

use super::*;

pub fn trials() -> Vec<Trial> {
    trials![
        || installed(&["git"]).and_then(|()| has_working_copy()) =>
        a_commit_and_an_install_are_offered_for_real_after_the_accept,
        every_layout_of_a_repository_stays_as_it_is,
        a_stash_outlasts_the_users_git_status_and_one_that_is_left_is_named,
        a_stash_that_ends_with_the_working_copy_gives_its_work_back,
        the_review_says_when_git_has_taken_out_the_users_work,
        new_files_beside_committed_packages_land_unless_git_ignores_them,
        no_command_that_was_put_off_is_forgotten,
        staging_and_a_submodules_commit_are_offered_for_real,
    ]
}

fn a_commit_and_an_install_are_offered_for_real_after_the_accept() {
    let project = Project::new(FILES).committed();
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "first"));
    bash(&mut editor, "git stash -q && git stash pop -q").lacks("Not done");
    bash(&mut editor, "git commit -qam first").has("a commit, branch or tag does not last");
    let install = "mkdir -p node_modules/left && echo 1 > node_modules/left/index.js";
    bash(&mut editor, install).has("installed into an ignored folder does not last");
    let outside = json!({"command": "touch ../outside/made", "unsandboxed": true});
    editor.tool("Bash", outside).has("This has not happened in the project");
    let asked = review(&mut editor);
    asked["notes"]
        .to_string()
        .has("`git commit -m first -- a.txt`: a commit")
        .has("run it for real");
    assert_eq!(project.sh("git log --format=%s; git status --porcelain"), "start\n");

    editor.reply(&asked, "once");
    editor.answer("once")["detail"].to_string().has("git commit");
    editor.answer("deny")["detail"].to_string().has("node_modules");
    editor.answer("once");
    editor.event("turnEnded");
    assert_eq!(project.sh("git log --format=%s; git status --porcelain"), "first\nstart\n");
    assert!(project.has("../outside/made") && !project.has("node_modules"));
    editor.ask("And now?");
    editor
        .peek()
        .news()
        .has("Ran `git commit -m first -- a.txt` in the project: exit code 0")
        .has("Not run");
}

fn every_layout_of_a_repository_stays_as_it_is() {
    for folder in ["dir", "../outside/linked"] {
        let mut project = Project::new(FILES).committed();
        project.sh("git worktree add -q ../outside/linked");
        project.root = project.root.join(folder).canonicalize().unwrap();
        let mut run = project.run_in("draft");
        run.tool("Write", write("n.txt", "fresh\n"));
        run.tool("Bash", command("git add . && git commit -qm drafted && git log -1 --format=%s"))
            .has("drafted\n")
            .has("does not last");
        assert_eq!(project.sh("git log --all --format=%s; git status --porcelain"), "start\n");
        project.sh("git commit -qm mine --allow-empty");
        run.tool("Bash", command("git log --format=%s")).has("mine\nstart");
        run.done();
    }
}

fn a_stash_outlasts_the_users_git_status_and_one_that_is_left_is_named() {
    let project = Project::new(FILES).committed();
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.open("a.txt");
    editor.types("a.txt", "five", "typed");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "first"));
    bash(&mut editor, "git stash").has("Pop it");
    project.sh("touch -d 2020-01-01 b.txt; git status");
    bash(&mut editor, "git stash pop; cat a.txt").has("first").has("typed");
    assert!(!review(&mut editor)["notes"].to_string().contains("stash"));
    editor.ask("more");
    bash(&mut editor, "git stash");
    review(&mut editor)["notes"]
        .to_string()
        .has("was not popped")
        .has("text that you have not saved in a.txt");
    editor.slash("/accept").has("Nothing has landed").has("git stash pop");
    editor.slash("/run git stash pop");
    editor.slash("/accept");
    editor.text("a.txt").has("first").has("typed");
}

fn a_stash_that_ends_with_the_working_copy_gives_its_work_back() {
    let project = Project::new(FILES).committed();
    project.sh("echo mine >> b.txt; echo untracked > mine.txt");
    let mut run = project.run_in("draft");
    run.tool("Edit", edit("a.txt", "one", "first"));
    run.tool("Bash", command("git stash -u")).has("Pop it");
    run.tool("Write", write("second.txt", "second\n"));
    run.tool("Bash", command("git stash -u")).has("Pop it");
    run.tool("Edit", edit("a.txt", "five", "later"));
    run.tool("Write", write("mine.txt", "in its place\n"));
    run.done();
    project.sh("echo more >> b.txt");
    let accept = || project.bufmate(&["run", "--resume", "last", "/accept"]);
    accept()
        .stderr
        .has("again as they were")
        .has("done to mine.txt since")
        .has("changed since you saw it");
    accept().success();
    project.read("a.txt").has("first").has("later");
    project.read("b.txt").has("mine\nmore\n");
    assert_eq!(project.sh("cat mine.txt second.txt"), "untracked\nsecond\n");
}

fn the_review_says_when_git_has_taken_out_the_users_work() {
    for (lines, lost) in [
        (["git stash -u", "git stash drop"], Some("b.txt, mine.txt")),
        (["git checkout .", "true"], Some("b.txt.")),
        (["echo 'git reset --hard' > reset.sh", "sh reset.sh"], Some("b.txt.")),
        (["git reset --hard; sed -i 1itop b.txt", "true"], Some("b.txt.")),
        (["mv mine.txt moved.txt; git status", "sed -i s/mine/ours/ b.txt"], None),
        (["git stash -u", "git stash pop"], None),
        (
            [
                "echo more >> b.txt; git -c user.name=a -c user.email=a@localhost commit -am all",
                "true",
            ],
            None,
        ),
        (["echo more >> b.txt; git status", "git checkout a.txt"], None),
    ] {
        let project = Project::new(FILES).committed();
        project.sh("echo mine >> b.txt; echo untracked > mine.txt");
        let mut editor = project.editor(Kind::Glue, "draft");
        editor.ask("go");
        bash(&mut editor, "echo new >> a.txt");
        lines.iter().for_each(|line| _ = bash(&mut editor, line));
        editor.tool("Write", write("new.txt", "new\n"));
        let notes = review(&mut editor)["notes"].to_string();
        match lost {
            Some(names) => notes.has(&format!("takes your uncommitted work out of {names}")),
            None => notes.lacks("uncommitted"),
        };
    }
}

fn new_files_beside_committed_packages_land_unless_git_ignores_them() {
    let project = Project::new(&[
        ("test/node_modules/old.js", "old\n"),
        ("Cargo.toml", ""),
        ("target/keep", ""),
        (".gitignore", "target/*\n!target/keep\n"),
    ])
    .committed();
    let mut run = project.run_in("draft");
    let line = "echo built > target/out; cd test/node_modules; mkdir more; echo new | tee new.js more/index.js";
    run.tool("Bash", command(line));
    run.done();
    accept(&project);
    assert_eq!(project.sh("cd test/node_modules; cat new.js more/index.js"), "new\nnew\n");
    assert_eq!(project.sh("ls target"), "keep\n");
}

fn no_command_that_was_put_off_is_forgotten() {
    let project = Project::new(FILES);
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    editor.tool("Write", write("n.txt", "fresh\n"));
    for number in 0..22 {
        bash(&mut editor, &format!("jj() {{ :; }}; jj describe -m step{number}."))
            .has(".jj does not last");
    }
    review(&mut editor)["notes"].to_string().has("step0.").has("step21.");
}

fn staging_and_a_submodules_commit_are_offered_for_real() {
    let project = Project::new(FILES).committed();
    project.sh("git clone -q . ../outside/lib && git -c protocol.file.allow=always submodule -q add ../outside/lib lib && git commit -qm lib");
    project.sh("git -C lib config user.name t; git -C lib config user.email t@example.invalid");
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    bash(&mut editor, "sh -c 'echo FileNotFoundError; exit 1' > /dev/stderr").lacks("Not done");
    editor.tool("Write", write("n.txt", "fresh\n"));
    bash(&mut editor, "git add n.txt").has("what git stages does not last");
    project.sh("touch -d 2020-01-01 b.txt; git status");
    bash(&mut editor, "git commit -qm new").has("[exit code 0]");
    bash(&mut editor, "cd lib && git -c user.name=t -c user.email=t@example.invalid commit -qm inner --allow-empty").has("does not last");
    let asked = review(&mut editor);
    editor.reply(&asked, "once");
    editor.answer("once");
    editor.event("turnEnded");
    project.sh("git show --stat").has("n.txt");
    project.sh("git -C lib log -1").has("inner");
}
