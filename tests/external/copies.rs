//! What is particular to drafts in a private copy. The other tests of drafts run on copies too.

use bufmate::config::SandboxChoice;
use libtest_mimic::Trial;

use crate::drafts::everything;
use crate::needs::{installed, trial};
use crate::sandbox::can_run;
use crate::support::*;

/// A project whose build holds its own path. Its test passes while `value` is `42`.
#[derive(Clone, Copy)]
struct Layout {
    program: &'static str,
    files: &'static [(&'static str, &'static str)],
    prepare: &'static str,
    value: &'static str,
    test: &'static str,
}

const LAYOUTS: [Layout; 4] = [
    Layout {
        program: "python3",
        files: &[
            ("src/answer.py", "VALUE = 42\n"),
            ("tests/it.py", "import answer\nassert answer.VALUE == 40 + 2\n"),
        ],
        prepare: r#"python3 -m venv --without-pip .venv; echo $PWD/src > $(echo .venv/lib/*/site-packages)/own.pth
            printf '#!%s\nexec(open("tests/it.py").read())' $PWD/.venv/bin/python > .venv/bin/runtests; chmod +x .venv/bin/runtests"#,
        value: "src/answer.py",
        test: ".venv/bin/runtests",
    },
    Layout {
        program: "cargo",
        files: &[
            ("Cargo.toml", "[workspace]\nmembers = ['own']\nresolver = '2'"),
            ("own/Cargo.toml", "[package]\nname = 'own'\nedition = '2021'\n[lib]\ndoctest = false"),
            ("own/fixture", "42"),
            (
                "own/src/lib.rs",
                r#"#[test] fn it() { assert_eq!(std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/fixture")).unwrap(), b"42"); }"#,
            ),
        ],
        prepare: "true",
        value: "own/fixture",
        test: "cargo test",
    },
    Layout {
        program: "npm",
        files: &[
            (
                "package.json",
                r#"{"workspaces": ["own"], "scripts": {"test": "node -e 'process.exit(require(\"own\") + require(\"linked\") - 84)'"}}"#,
            ),
            ("own/package.json", r#"{"name": "own", "version": "1.0.0"}"#),
            ("own/index.js", "module.exports = 42"),
        ],
        prepare: "npm install --offline --no-audit; ln -s $PWD/own node_modules/linked",
        value: "own/index.js",
        test: "npm test --no-update-notifier",
    },
    Layout {
        program: "cmake",
        files: &[
            (
                "CMakeLists.txt",
                "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(own SHARED own.c)\nadd_executable(t t.c)\ntarget_link_libraries(t own)\nenable_testing()\nadd_test(t t)",
            ),
            ("own.c", "int value(void) { return 42; }"),
            ("t.c", "int value(void); int main(void) { return value() != 40 + 2; }"),
        ],
        prepare: "cmake -B build",
        value: "own.c",
        test: "cmake --build build && ctest --test-dir build",
    },
];

pub fn trials() -> Vec<Trial> {
    let mut trials = trials![
           || can_run(SandboxChoice::Landlock) =>
           commands_see_the_projects_paths_and_cannot_reach_the_project,
           a_copy_is_reused_and_keeps_nothing_of_an_earlier_draft,
           a_project_that_cannot_be_copied_is_told_why,
    git_takes_the_copys_files_for_unchanged,
       ];
    trials.extend(trials![|| installed(&["cc"]).and_then(|()| can_run(SandboxChoice::Landlock)) =>
        a_program_loads_the_library_of_the_folder_that_it_is_in
    ]);
    trials.extend(LAYOUTS.map(|layout| {
        let check =
            move || installed(&[layout.program]).and_then(|()| can_run(SandboxChoice::Landlock));
        trial(format!("copies::a_planted_bug_fails_with_{}", layout.program), check, move || {
            a_planted_bug_fails(layout)
        })
    }));
    trials
}

fn relocated(files: &[(&str, &str)]) -> Project {
    Project::new(files).with_settings("sandbox.kind = 'landlock'")
}

fn a_planted_bug_fails(Layout { files, prepare, value, test, .. }: Layout) {
    let project = relocated(files).with_rustup();
    project.write(".gitignore", ".venv\ntarget\nnode_modules\nbuild\n__pycache__\n");
    project.sh(&format!("set -e; {prepare}; {test}"));
    let project = project.committed();
    let before = everything(&project);
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    editor.tool("Bash", command(test)).has("[exit code 0]").lacks("/copies/");
    editor.tool("Edit", edit(value, "42", "41"));
    editor.tool("Bash", command(test)).lacks("[exit code 0]").lacks("denied").lacks("/copies/");
    editor.tool("Edit", edit(value, "41", "42"));
    editor.tool("Write", write("NOTES", "new"));
    editor.tool("Bash", command(test)).has("[exit code 0]");
    editor.done();
    assert_eq!(everything(&project), before);
    assert_eq!(editor.answer("once")["tool"], "Draft");
    assert_eq!(editor.event("turnEnded")["outcome"], "finished");
    assert_eq!(project.sh("grep -rlI /copies/ . || true"), "");
    // The project's own build must now go by the project's files.
    project.sh(&format!(
        "{test}; sed -i s/42/430/ {value}; rm -r ~/.local/state/bufmate/copies; ! ({test})"
    ));
}

fn commands_see_the_projects_paths_and_cannot_reach_the_project() {
    let project = relocated(&[("a.txt", "old\n"), ("../outside/beside", "beside\n")]).committed();
    let root = project.root.display().to_string();
    project.write("full.sh", format!("cat {root}/a.txt || echo x > {root}/a.txt"));
    project
        .bufmate(&["doctor"])
        .stdout
        .has("copy at another path")
        .has("There is no overlay, because");
    let mut run = project.run_in("draft");
    run.tool("Edit", edit("a.txt", "old", "new"));
    let told = run.tool(
        "Bash",
        command(&format!("pwd; cat {root}/a.txt ../outside/beside; git rev-parse --show-toplevel")),
    );
    assert_eq!(told, format!("{root}\nnew\nbeside\n{root}\n[exit code 0]"));
    run.tool("Bash", command("sh full.sh"))
        .has("cannot read or write the project's own files")
        .lacks("old");
    run.tool("Bash", command("pwd > place; ln -s $PWD/a.txt link"));
    run.tool("Bash", command("cat link; wc -c < place")).has(&format!("new\n{}\n", root.len() + 1));
    run.done();
    project.run(&["--resume", "last", "/accept"]).wait().success();
    assert_eq!(project.sh("cat place; readlink link"), format!("{root}\n{root}/a.txt\n"));
}

fn a_copy_is_reused_and_keeps_nothing_of_an_earlier_draft() {
    let project = relocated(&[
        ("kept", "1"),
        ("changed", "1"),
        ("gone/a", "1"),
        ("node_modules/a", "1"),
        ("users", "1"),
    ]);
    let (mut inodes, look) =
        (Vec::new(), "ls -i kept; grep -r . . | sort; find . -printf '%p %y %m\\n' | sort");
    for ends_by_kill in [false, true, false] {
        project.write("users", format!("{}", inodes.len()));
        let mut run = project.run_in("draft");
        let told = run.tool("Bash", command(look));
        let (inode, files) = told.split_once('\n').unwrap();
        assert_eq!(
            files.trim_end_matches("[exit code 0]"),
            project.sh(look).split_once('\n').unwrap().1
        );
        inodes.push(inode.to_owned());
        run.tool(
            "Bash",
            command("echo 2 | tee changed new node_modules/a; mv gone moved; echo 3 > gone; mkfifo pipe; chmod 750 ."),
        );
        if ends_by_kill {
            run.signal(libc::SIGKILL);
            run.wait();
        } else {
            run.done();
        }
    }
    assert!(inodes.iter().all(|inode| *inode == inodes[0]), "{inodes:?}");
}

fn a_project_that_cannot_be_copied_is_told_why() {
    let project = relocated(&[("a.txt", "a")]);
    std::fs::File::create(project.root.join("huge")).unwrap().set_len(33 << 30).unwrap();
    let mut run = project.run_in("draft");
    run.tool("Bash", command("touch b")).has("the project cannot be copied").has("over 32 GiB");
    run.tool("Bash", command("cat a.txt")).has("exit code 0");
    assert!(!project.has("b"));
}

fn git_takes_the_copys_files_for_unchanged() {
    for (format, version) in [("sha1", 2), ("sha1", 4), ("sha256", 2)] {
        let project =
            relocated(&[("a", "1"), ("dir/longer-name", "2"), ("private", "3"), ("typed", "4")]);
        project.sh(&format!(
            "git init -q --object-format={format}; chmod 600 private; touch -d yesterday * dir/*"
        ));
        let project = project.committed();
        project.sh(&format!("git update-index --index-version {version}; echo more >> typed"));
        let mut run = project.run_in("draft");
        let told = run.tool(
            "Bash",
            command("git diff-files --name-only; git checkout -q .; stat -c %a private; cat typed"),
        );
        told.has("typed\n600\n4\n[exit code 0]").lacks("longer-name");
    }
}

fn a_program_loads_the_library_of_the_folder_that_it_is_in() {
    let files = [
        ("own.c", "int value(void) { return 1; }"),
        (
            "t.c",
            "#include <stdio.h>\nint value(void); int main(void) { printf(\"value %d\\n\", value()); }",
        ),
        (".gitignore", "out\n"),
    ];
    let (library, program) =
        ("cc -shared -fPIC own.c -o out/libown.so", "cc t.c -Lout -lown -Wl,-rpath,$PWD/out -o");
    let project = Project::new(&files).with_settings("sandbox.kind = 'landlock'");
    project.sh(&format!("mkdir out && {library} && {program} out/old"));
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    let line = format!("sed -i s/1/2/ own.c && {library} && {program} out/new && out/old");
    editor.tool("Bash", command(&line)).has("value 2");
    editor.restart(End::Kill);
    editor.ask("go on");
    editor.tool("Bash", command("out/new")).has("value 2");
    editor.done();
    editor.slash("/accept now").has("Accepted");

    editor.ask("go on");
    editor
        .tool("Bash", command(&format!("sed -i s/2/3/ own.c && {library} && out/new")))
        .has("value 3");
    assert_eq!(project.sh("out/new"), "value 2\n");
}
