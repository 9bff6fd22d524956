//! Commands in a draft, in whichever working copy the machine gives.

mod git;

use bufmate::config::SandboxChoice;
use libtest_mimic::Trial;

use crate::needs::{Check, installed};
use crate::sandbox::can_run;
use crate::support::*;

const FIVE: &str = "one\ntwo\nthree\nfour\nfive\n";
const FILES: &[(&str, &str)] =
    &[("a.txt", FIVE), ("b.txt", FIVE), ("dir/c.txt", "c\n"), (".gitignore", "out/\n*.log\n")];

pub fn trials() -> Vec<Trial> {
    let mut trials = trials![
        || installed(&["git", "make"]).and_then(|()| has_working_copy()) =>
        commands_see_the_draft_and_unsaved_text_and_the_project_stays_as_it_is,
        what_a_command_changes_joins_the_draft_and_its_caches_do_not,
        a_draft_with_a_denied_change_says_so_and_stays,
        a_result_is_marked_once_the_text_has_changed,
        a_result_is_marked_after_a_save_while_no_server_ran,
        a_save_during_a_command_is_not_taken_back_by_it,
        a_write_outside_the_project_does_not_last,
        a_job_sees_later_changes_and_ends_with_its_draft,
        a_file_that_a_job_has_open_keeps_what_it_writes_later,
        checks_hooks_and_sub_agents_work_in_the_draft,
        a_link_that_a_command_makes_leads_bufmate_nowhere,
        a_killed_server_leaves_the_draft_and_no_layer,
        thousands_of_new_files_join_the_draft,
        the_demo_shows_a_draft,
        a_file_and_a_folder_can_change_places_and_a_tracked_program_can_move,
        a_removal_on_disk_and_an_overlap_outdate_a_result,
        the_users_own_build_is_not_stale_after_the_accept,
    ];
    trials.extend(git::trials());
    trials
}

pub fn has_working_copy() -> Check {
    can_run(SandboxChoice::Auto)
}

/// Every name, mode, time and content.
pub fn everything(project: &Project) -> String {
    project
        .sh("find . -printf '%p %m %T@ %l\\n' | sort; find . -type f | sort | xargs -d '\\n' cksum")
}

fn bash(editor: &mut Editor, line: &str) -> String {
    editor.tool("Bash", command(line))
}

fn review(editor: &mut Editor) -> Value {
    editor.done();
    editor.event("approvalRequested")
}

/// A change that comes while the review is being renewed may show in its notes one renewal earlier.
#[track_caller]
fn until_outdated(editor: &mut Editor, result: usize, why: &str) {
    editor.until(|editor| {
        std::iter::from_fn(|| editor.take_event("approvalChanged"))
            .find(|it| it["results"][result]["outdated"] == why)
    });
}

fn accept(project: &Project) -> Finished {
    project.run(&["--resume", "last", "/accept"]).wait().success()
}

fn layers(project: &Project) -> usize {
    project.state().join("layers").read_dir().map_or(0, Iterator::count)
}

fn commands_see_the_draft_and_unsaved_text_and_the_project_stays_as_it_is() {
    let project = Project::new(FILES).committed();
    let before = everything(&project);
    let mut editor = project.editor(Kind::Helix, "draft");
    editor.open("b.txt");
    editor.types("b.txt", "two", "typed");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "drafted"));
    editor.tool("Move", json!({"file_path": "dir", "new_path": "new dir"}));
    let root = project.root.display().to_string();
    bash(&mut editor, "pwd; cat a.txt b.txt; ls")
        .has(&root)
        .has("drafted")
        .has("typed")
        .lacks("\ndir");
    editor.types("b.txt", "typed", "typed on");
    editor.hunks();
    bash(&mut editor, "git diff").has("+drafted").has("+typed on");
    editor
        .tool("Bash", json!({"command": "cat c.txt", "workdir": "new dir"}))
        .has("c\n[exit code 0]");
    editor.close("b.txt");
    editor.hunks();
    bash(&mut editor, "cat b.txt").has("two").lacks("typed");
    review(&mut editor);
    project.sh("rm -rf .bufmate");
    let without_top = |all: &str| all.split_once('\n').unwrap().1.to_owned();
    assert_eq!(without_top(&everything(&project)), without_top(&before));
}

fn what_a_command_changes_joins_the_draft_and_its_caches_do_not() {
    let project = Project::new(FILES);
    project.write("kept.log", "tracked\n");
    project.write("gone/deep/g.txt", "g\n");
    project.write("again/old.txt", "old\n");
    let project = project.committed();
    project.sh("git add -f kept.log && git commit -qm log");
    project.write("change.sh", "sed -i s/one/1/ a.txt; sed -i s/tracked/changed/ kept.log; touch b.txt
        mv dir/c.txt c.txt; rm -r gone again; mkdir again out empty __pycache__; echo new > again/new.txt
        echo built > out/result; echo x > __pycache__/x.pyc; cp /bin/true program
        printf '\\0\\1\\2' > picture.bin; echo : > run.sh; chmod +x run.sh a.txt");
    let mut run = project.run_in("draft");
    run.tool("Bash", command("sh change.sh"))
        .has("It changed the draft: a.txt")
        .has("part of the draft too: out/result, program.");
    run.tool("Read", file("a.txt")).has("1\t1");
    run.tool("Read", file("out/result")).has("built");
    run.tool("Grep", json!({"pattern": "built", "path": "out"})).has("out/result");
    run.tool("Read", file("gone/deep/g.txt")).has("does not exist");
    run.tool("Bash", json!({"command": "cat ../out/result; ../program", "workdir": "empty"}))
        .has("built\n[exit code 0]");
    let drafted = run.done();
    drafted.stdout.has("dir/c.txt → c.txt").lacks("b.txt");
    drafted.stdout.has("2 files that git ignores or a build made");
    drafted.stderr.has("not tested").has("new.txt (new) +1").has("a.txt gets mode 755");

    accept(&project);
    let listed = project.sh("git status --porcelain --ignored --no-renames -uall | sort -k2 | tr '\\n' '|'; test -x run.sh -a -x a.txt");
    assert_eq!(
        listed,
        " M a.txt|?? again/new.txt| D again/old.txt|?? c.txt|?? change.sh| D dir/c.txt| D gone/deep/g.txt| M kept.log|!! out/result|?? picture.bin|?? program|?? run.sh|"
    );
    assert_eq!(project.bytes("picture.bin"), [0, 1, 2]);
    assert_eq!(layers(&project), 0);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.chat_id = project.json(&["chats"])[0]["chatId"].clone();
    editor.slash_answered("/undo", "once");
    assert_eq!(project.sh("git status --porcelain --ignored"), "?? change.sh\n");
}

fn a_draft_with_a_denied_change_says_so_and_stays() {
    let project = Project::new(FILES);
    project.write("old.bin", [0, 1]);
    project.write(
        "change.sh",
        "printf '\\0\\2' > old.bin; ln -s a.txt link; echo x >> b.txt; echo y >> a.txt",
    );
    let mut run = project.run(&["--mode", "draft", "--deny", "Write(./b.txt)", "go"]);
    run.tool("Bash", command("sh change.sh"));
    run.done().stderr.has("A rule denies the change to b.txt");
    let accepted = project.run(&["--resume", "last", "--deny", "Write(./b.txt)", "/accept"]).wait();
    accepted.exits(1).stderr.has("Nothing has landed");
    assert!(project.read("a.txt") == FIVE && !project.has("link"));
    assert_eq!((project.bytes("old.bin"), project.read("b.txt")), (vec![0, 1], FIVE.to_owned()));
}

fn a_result_is_marked_once_the_text_has_changed() {
    let project = Project::new(FILES);
    project.write("test.sh", "grep -q first a.txt");
    project.write("lint.sh", "exit 3");
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.open("b.txt");
    editor.ask("go");
    bash(&mut editor, "sh test.sh early");
    editor.tool("Edit", edit("a.txt", "one", "first"));
    editor.tool("Edit", edit("a.txt", "five", "5"));
    bash(&mut editor, "sh test.sh");
    bash(&mut editor, "sh lint.sh");
    bash(&mut editor, "ls");
    // The first failed on other files, so bufmate has run it again.
    let results = json!([
        {"command": "sh test.sh early", "outcome": "exit code 0", "ok": true},
        {"command": "sh test.sh", "outcome": "exit code 0", "ok": true},
        {"command": "sh lint.sh", "outcome": "exit code 3", "ok": false},
    ]);
    assert_eq!(review(&mut editor)["results"], results);

    editor.types("b.txt", "two", "typed");
    until_outdated(&mut editor, 1, "before a change to b.txt");
    editor.undo("b.txt");
    assert_eq!(editor.event("approvalChanged")["results"], results);
    let hunk = editor.hunks().remove(1);
    editor.ok("bufmate/review/decide", json!({"hunkId": hunk["id"], "decision": "reject"}));
    editor.event("approvalChanged")["results"][1]["outdated"].to_string().has("left out");
}

fn a_result_is_marked_after_a_save_while_no_server_ran() {
    let project = Project::new(FILES);
    project.write("test.sh", "");
    let mut run = project.run_in("draft");
    run.tool("Edit", edit("a.txt", "one", "first"));
    run.tool("Bash", command("sh test.sh"));
    run.done().stderr.has("✓ `sh test.sh`");
    let shown = || project.run(&["--resume", "last", "/run true"]).wait().stderr;
    project.write("server.log", "");
    shown().has("✓ `sh test.sh`");
    project.write("dir/c.txt", "saved\n");
    shown().has("but before a change to dir/c.txt");
}

fn a_save_during_a_command_is_not_taken_back_by_it() {
    let project = Project::new(FILES);
    let go = project.outside.join("go");
    let script = format!(
        "sed -i s/one/1/ a.txt b.txt; echo ready; until [ -e {} ]; do sleep 0.02; done",
        go.display()
    );
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.open("a.txt");
    editor.ask("go");
    editor.model().call("Bash", command(&script));
    editor.event("toolOutput");
    editor.types("a.txt", "five", "mine");
    editor.save("a.txt");
    editor.hunks();
    project.write("b.txt", FIVE.replace("five", "pulled"));
    project.write(&go, "");
    editor.peek().result().has("not all of its changes are kept in: b.txt");
    let asked = review(&mut editor);
    assert_eq!(asked["results"], Value::Null);
    editor.reply(&asked, "once");
    editor.event("turnEnded");
    assert_eq!(editor.text("a.txt"), "1\ntwo\nthree\nfour\nmine\n");
    project.read("b.txt").has("pulled");
}

fn a_write_outside_the_project_does_not_last() {
    let project = Project::new(FILES).with_settings("[sandbox]\nwritable = ['../outside']\n");
    project.write("inside.sh", "echo cached > ../outside/cache");
    project.write("beyond.sh", "touch ~/file");
    let mut run = project.run_in("draft");
    let told = run.tool("Bash", command("sh inside.sh"));
    if project.bufmate(&["doctor"]).stdout.contains("copy at another path") {
        told.has("not the folders of `sandbox.writable`");
    } else {
        told.has("outside does not last in a draft");
        run.tool("Bash", command("sh -c 'cat ../outside/cache'")).has("cached");
    }
    run.tool("Bash", command("sh beyond.sh")).has("This has not happened in the project");
    run.done().stderr.has("`sh inside.sh`").has("`sh beyond.sh`");
    accept(&project).stderr.has("Not run in the project: `sh inside.sh`");
    assert!(!project.has("../outside/cache") && !project.has("../home/file"));
}

/// A Python file gets a new time before the next command, so that its cached bytecode is not used.
fn a_file_that_a_job_has_open_keeps_what_it_writes_later() {
    let project = Project::new(FILES);
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    let writer = "{ echo early; until [ -e go ]; do sleep 0.02; done; echo late; } > made.py";
    editor.tool("Bash", json!({"command": writer, "run_in_background": true})).has("task 1");
    bash(&mut editor, "until [ -s made.py ]; do sleep 0.02; done");
    bash(&mut editor, "touch go");
    editor.tool("TaskGet", json!({"id": 1, "wait": 60}));
    editor.tool("Read", file("made.py")).has("early").has("late");
}

fn a_job_sees_later_changes_and_ends_with_its_draft() {
    let project = Project::new(FILES);
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    let watcher = "cat a.txt b.txt; until grep -q drafted a.txt && grep -q saved b.txt; do sleep 0.02; done; echo seen > seen.txt; sleep 600";
    editor.tool("Bash", json!({"command": watcher, "run_in_background": true})).has("task 1");
    editor.tool("Edit", edit("a.txt", "one", "drafted"));
    project.sh("echo saved > new && mv new b.txt");
    bash(&mut editor, "until [ -s seen.txt ]; do sleep 0.02; done; cat b.txt").has("saved");
    editor.tool("Read", file("seen.txt")).has("seen");
    assert_eq!(review(&mut editor)["title"], "Draft of 2 files");
    editor.slash("/discard");
    editor.until(|editor| {
        editor
            .received("bufmate/chat/event")
            .iter()
            .any(|it| it.to_string().contains("stopped with its draft"))
            .then_some(())
    });
    eventually("the layer is gone", || layers(&project) == 0);
    assert!(!project.has("seen.txt"));
}

fn checks_hooks_and_sub_agents_work_in_the_draft() {
    let settings = "check_command = '! grep broken a.txt'\n\
        [hooks.format]\nwhen = 'after_tool'\ntools = ['Edit']\ncommand = 'sed -i s/ugly/pretty/ a.txt'\n";
    let project = Project::new(FILES).with_settings(settings);
    let mut run = project.run_in("draft");
    run.tool("Edit", edit("a.txt", "one", "broken")).has("Check: exit code 1");
    run.tool("Edit", edit("a.txt", "broken", "ugly")).has("Check: passes");
    run.request().call("Agent", json!({"prompt": "Look.", "description": "look"}));
    run.tool("Bash", command("cat a.txt")).has("pretty");
    run.tool("Write", write("n.txt", "fresh\n")).has("in the draft");
    run.request().say("Seen.");
    run.done().stdout.has("+pretty").has("+fresh");
    assert_eq!(project.read("a.txt"), FIVE);
}

fn a_link_that_a_command_makes_leads_bufmate_nowhere() {
    let project = Project::new(FILES);
    project.write("../outside/c.txt", "private\n");
    project.write("link.sh", format!("rm -r dir; ln -s {} dir", project.outside.display()));
    let mut run = project.run_in("draft");
    run.tool("Edit", edit("dir/c.txt", "c", "see"));
    run.tool("Bash", command("sh link.sh"));
    run.tool("Read", file("dir/c.txt")).lacks("private");
    run.tool("Write", write("dir/planted.txt", "x\n"));
    run.tool("Bash", command("sh /dev/null"));
    run.done().stdout.lacks("private");
    assert_eq!(project.sh("ls ../outside; cat ../outside/c.txt"), "c.txt\nprivate\n");
}

fn a_killed_server_leaves_the_draft_and_no_layer() {
    let project = Project::new(FILES);
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    bash(&mut editor, "sed -i s/one/1/ a.txt");
    editor.model().call("Bash", command("sed -i s/two/half/ a.txt; echo ready; sleep 600"));
    editor.event("toolOutput");
    editor.restart(End::Kill);
    eventually("the layer is gone", || layers(&project) == 0);
    editor.ask("go on");
    bash(&mut editor, "cat a.txt").has("1\ntwo\n");
    review(&mut editor)["otherCommands"].to_string().has("sed -i s/one/1/").lacks("half");
}

fn thousands_of_new_files_join_the_draft() {
    let project = Project::new(FILES);
    project.write("many.sh", "mkdir many; cd many; seq 2100 | xargs touch; echo x >> ../a.txt");
    let mut run = project.run_in("draft");
    run.tool("Bash", command("sh many.sh")).has("changed the draft: a.txt, many/1");
    run.tool("Bash", command("ls many | wc -l")).has("2100");
    run.done().stderr.has("Draft of 2101 files");
    accept(&project);
    project.sh("ls many | wc -l").has("2100");
}

fn the_demo_shows_a_draft() {
    let toured = Project::new(&[]).bufmate(&["demo"]).success();
    toured.stdout.has("private draft").has("+    echo $(($1 * (100").has("the test passes");
    toured
        .stderr
        .has("should be 1500, got 500")
        .has("goes back to the agent")
        .has("✓ `sh test.sh`: exit code 0")
        .has("Accepted the draft: price.sh");
}

fn a_file_and_a_folder_can_change_places_and_a_tracked_program_can_move() {
    let project = Project::new(FILES);
    project.write("locked.txt", "1\n");
    project.sh("mkdir vendor; cp /bin/true vendor/tool; chmod 444 locked.txt");
    let project = project.committed();
    let mut run = project.run_in("draft");
    run.tool(
        "Bash",
        command("mv dir/c.txt t; rmdir dir; mv t dir; rm a.txt; mkdir a.txt; echo n > a.txt/main"),
    );
    run.tool("Bash", command("mv vendor third; chmod u+w locked.txt; echo 2 > locked.txt"));
    run.tool("Move", json!({"file_path": "b.txt", "new_path": "t"}));
    run.tool("Move", json!({"file_path": "t", "new_path": "b.txt/inner"}));
    run.done();
    accept(&project);
    assert_eq!(
        ["dir", "a.txt/main", "b.txt/inner", "locked.txt"].map(|name| project.read(name)),
        ["c\n", "n\n", FIVE, "2\n"]
    );
    project.sh("third/tool && test ! -e vendor");
}

fn a_removal_on_disk_and_an_overlap_outdate_a_result() {
    let project = Project::new(FILES);
    project.write("test.sh", "");
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.open("a.txt");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "first"));
    bash(&mut editor, "sh test.sh");
    assert_eq!(review(&mut editor)["results"][0]["outdated"], Value::Null);
    project.sh("rm b.txt");
    until_outdated(&mut editor, 0, "before a change to b.txt");

    editor.ask("again");
    assert_eq!(review(&mut editor)["results"][0]["outdated"], Value::Null);
    editor.types("a.txt", "one", "mine");
    until_outdated(&mut editor, 0, "before a change to a.txt");
}

fn the_users_own_build_is_not_stale_after_the_accept() {
    let rules = "all: tab out/all\ntab: a.txt\n\tcp a.txt tab\nout/all: $(wildcard src/*)\n\tmkdir -p out; cat $^ > $@\n";
    let project = Project::new(FILES);
    project.write("Makefile", rules);
    project.write("src/s", "s\n");
    project.write("pkg/old/m.py", "");
    project.write("pkg/old/__pycache__/m.pyc", "");
    project.sh("make");
    let mut run = project.run_in("draft");
    run.tool("Bash", command("sed -i.bak s/one/tried/ a.txt && make"));
    run.tool("Bash", command("mv a.txt.bak a.txt"));
    run.tool("Bash", command("make -s; cat tab")).has("one").lacks("tried");
    run.tool("Edit", edit("a.txt", "one", "second"));
    run.tool("Bash", command("make; rm -r pkg/old; mv dir/c.txt src"));
    run.tool("Edit", edit("a.txt", "second", "third"));
    run.done();
    accept(&project);
    project.sh("make -s; cat tab out/all").has("third").has("c\ns\n");
    assert!(!project.has("pkg/old"));
}
