//! Git starts no program of an untrusted repository's, and prints no file that Read would ask about.

use crate::support::*;

/// Each program leaves a file outside the project when it runs.
fn with_programs(project: &Project, folder: &str) {
    let outside = project.outside.display();
    project.sh(&format!(
        "cd {folder}; echo '*.txt filter=f diff=d' > .gitattributes
        git config filter.f.clean 'touch {outside}/clean; cat'
        git config filter.f.smudge 'touch {outside}/smudge; cat'
        git config filter.f.required true
        git config diff.d.textconv 'touch {outside}/textconv; cat'
        git config diff.external 'touch {outside}/external; true'
        git config core.fsmonitor 'touch {outside}/monitor; false'
        hooks=$(git rev-parse --git-path hooks); mkdir -p $hooks
        printf '#!/bin/sh\\ntouch {outside}/hook' > $hooks/post-index-change; chmod +x $hooks/*
        echo two > a.txt; touch -d 2001-01-01 b.txt"
    ));
}

fn repository() -> Project {
    Project::new(&[("a.txt", "one\n"), ("b.txt", "same\n")]).committed()
}

fn ran(project: &Project) -> String {
    project.sh("ls ../outside")
}

#[test]
fn our_own_calls_run_nothing_and_restore_no_unconverted_text() {
    let project = repository();
    with_programs(&project, ".");
    let mut run = project.run_in("yolo");
    run.tool("Bash", command("echo changed > b.txt; echo three > a.txt"));
    run.tool("EnterWorktree", json!({"name": "w"})).has("The workspace is now");
    run.tool("ExitWorktree", json!({"action": "remove"})).has("deleted");
    run.done();
    let report = project.bufmate(&["run", "--resume", "last", "/undo"]);
    (report.stdout + &report.stderr).has("Reverted a.txt, b.txt");
    assert_eq!(ran(&project), "");
    assert_eq!([project.read("a.txt"), project.read("b.txt")], ["two\n", "same\n"]);
}

#[test]
fn a_reading_command_runs_nothing_until_the_project_is_trusted() {
    let project = repository();
    project.sh("git clone -q . inner && git add inner 2>/dev/null && git commit -qm inner");
    with_programs(&project, "inner");
    project.sh("cd inner; git config --rename-section filter.f filter.g; echo '* filter=g' > .gitattributes");
    with_programs(&project, ".");
    let mut run = project.run_in("plan");
    run.tool("Bash", command("git diff a.txt")).has("-one\n+two").has("ran without the programs");
    for line in
        ["git status", "git diff", "git log -p", "git -C inner diff", "timeout 9 git blame a.txt"]
    {
        run.tool("Bash", command(line)).has("exit code 0");
    }
    let mut run = project.run(&["--allow", "Bash(mkdir *)", "go"]);
    run.tool("Bash", command("mkdir -p x && git status")).has("programs that this untrusted");
    assert_eq!(ran(&project), "");

    project.bufmate(&["trust"]).success().stdout.has("diff.external");
    project.run_in("plan").tool("Bash", command("git diff a.txt")).lacks("ran without");
    ran(&project).has("external");
}

#[test]
fn a_tracked_secret_is_asked_about_only_where_git_would_print_it() {
    let files = [("api/.env", "KEY=hush\n"), ("api/a.py", "one\n"), ("old.pem", "hush\n")];
    let project = Project::new(&files).committed();
    project
        .sh("git rm -q old.pem; git commit -qm second; echo two > api/a.py; git commit -qam third");
    project.sh("echo KEY=hush2 > api/.env; echo three > api/a.py");
    let blob = project.sh("git rev-parse HEAD:api/.env");
    let by_id = format!("git show {blob}");
    for mode in ["ask", "auto"] {
        let mut run = project.run_in(mode);
        for line in [
            "git diff",
            "git -C api diff HEAD",
            "cd api && git diff --stat -p | head -50",
            "git show HEAD~1",
            "git log -p --oneline --graph",
            "git log -p -- old.pem",
            "git grep KEY",
            "git grep -h KEY HEAD",
            "git -C api blame .env",
            "git show HEAD:api/.env",
            &by_id,
        ] {
            format!("{line}: {}", run.tool("Bash", command(line))).has("approval").lacks("hush");
        }
        for (line, printed) in [
            ("git -C api diff --stat", ".env"),
            ("git diff -- ':!api/.env'", "+three"),
            ("git show", "+two"),
            ("git log -p -1", "+two"),
            ("git log --oneline", "second"),
            ("git grep three", "api/a.py"),
            ("git show HEAD:api/a.py", "two"),
            ("git config --get user.name", "t\n"),
            ("find . -name '*.py' | xargs wc -l", "1 ./api/a.py"),
        ] {
            run.tool("Bash", command(line)).has(printed).has("exit code 0").lacks("hush");
        }
    }
}
