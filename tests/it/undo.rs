//! `/undo` and `/redo` of what commands did to files.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const EDITORS: [Kind; 4] = [Kind::Helix, Kind::Neovim, Kind::Glue, Kind::NeovimPlugin];

fn run_turn(editor: &mut Editor, line: &str) {
    editor.ask("go");
    editor.tool("Bash", command(line)).has("exit code 0");
    editor.done();
}

fn run_slash(project: &Project, text: &str) -> Finished {
    project.run(&["--resume", "last", text]).wait()
}

fn said(finished: Finished) -> String {
    finished.stdout + &finished.stderr
}

fn with_files(count: usize) -> Project {
    let project = Project::new(&[]);
    (0..count).for_each(|number| project.write(format!("src/{number}.txt"), format!("{number}\n")));
    project.committed()
}

const REWRITE_ALL: &str = "for f in src/*; do echo new > $f; done";

#[test]
fn a_moved_or_deleted_open_file_comes_back_whole() {
    for (kind, line) in EDITORS.into_iter().flat_map(|k| [(k, "mv a.py b.py"), (k, "rm a.py")]) {
        let project = Project::new(&[("a.py", "committed\n")]).committed();
        project.write("a.py", "committed\nuncommitted\n");
        let mut editor = project.editor(kind, "yolo");
        editor.open("a.py");
        run_turn(&mut editor, line);

        let (asked, answer) = editor.slash_answered("/undo", "once");
        asked["detail"].as_str().unwrap().has("restore a.py");
        answer.has("Reverted a.py");
        assert_eq!(project.read("a.py"), "committed\nuncommitted\n", "{kind:?} {line}");
        assert!(!project.has("b.py"));

        editor.slash("/redo").has("Redid");
        assert!(!project.has("a.py"));
        assert_eq!(project.has("b.py"), line.starts_with("mv"));
    }
}

#[test]
fn a_copy_stays_when_its_original_cannot_be_restored() {
    let project = Project::new(&[("dir/a.py", "only copy\n")]).committed();
    let mut editor = project.editor(Kind::Helix, "yolo");
    run_turn(&mut editor, "mv dir/a.py b.py");
    project.sh("rmdir dir && ln -s nowhere/at/all dir");
    editor.slash_answered("/undo", "once").1.has("dir/a.py was not reverted").has("only copy");
    assert_eq!(project.read("b.py"), "only copy\n");
}

#[test]
fn a_deleted_file_comes_back_with_its_bytes_and_mode() {
    let project = Project::new(&[]);
    let bytes = b"\xff\xfeh\0i\0\r\0\n\0";
    project.write("run.sh", bytes);
    project.sh("chmod 755 run.sh");
    let project = project.committed();
    let mut run = project.run_in("yolo");
    run.tool("Bash", command("rm run.sh"));
    run.done();
    said(run_slash(&project, "/undo").success()).has("/redo");
    assert_eq!(project.bytes("run.sh"), bytes);
    assert_eq!(project.root.join("run.sh").metadata().unwrap().permissions().mode() & 0o111, 0o111);
}

#[test]
fn a_turn_whose_changes_are_unknown_is_never_stepped_over() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("first");
    editor.tool("Edit", edit("a.txt", "one", "two"));
    editor.done();
    project.sh("truncate -s 17M large.bin");
    run_turn(&mut editor, "echo x >> large.bin");

    editor.slash("/undo").has("t2's changes are unknown").has("Cannot restore large.bin");
    assert_eq!(editor.text("a.txt"), "two\n");
    editor.slash("/undo").has("Reverted a.txt");
    assert_eq!(project.read("a.txt"), "one\n");
}

#[test]
fn what_a_stopped_command_changed_is_restored() {
    let project = with_files(190);
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.ask("go");
    editor.model().call("Bash", command(&format!("{REWRITE_ALL}; echo ready; sleep 600")));
    editor.event("toolOutput");
    editor.cancel();
    editor.slash_answered("/undo", "once").0["title"].as_str().unwrap().has("190 files");
    assert_eq!(project.sh("git status --porcelain"), "");
}

#[test]
fn thousands_of_files_are_restored_and_redone_without_an_editor() {
    let project = with_files(2000);
    let mut run = project.run_in("yolo");
    run.tool("Bash", command(REWRITE_ALL));
    run.done();
    said(run_slash(&project, "/undo").success()).has("/redo");
    assert_eq!(project.sh("git status --porcelain"), "");
    run_slash(&project, "/redo").success();
    assert_eq!(project.sh("cat src/* | uniq -c").trim(), "2000 new");
}

#[test]
fn work_that_the_user_did_while_a_command_ran_is_asked_about_and_can_be_brought_back() {
    let project = Project::new(&[("mine.txt", "old\n")]).committed();
    project.sh("echo precious > mine.txt && git stash -q && mkfifo ~/go");
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.ask("go");
    editor.model().call("Bash", command("touch ~/ran; echo ready; cat ~/go"));
    editor.event("toolOutput");
    project.sh("git stash pop -q && : > ~/go");
    editor.done();

    editor.slash_answered("/undo", "deny").0["detail"].as_str().unwrap().has("revert mine.txt");
    assert_eq!(project.read("mine.txt"), "precious\n");
    editor.slash_answered("/undo", "once").1.has("/redo");
    assert_eq!(project.read("mine.txt"), "old\n");
    editor.restart(End::Kill);
    editor.slash("/redo").has("Redid mine.txt");
    assert_eq!(project.read("mine.txt"), "precious\n");
}

#[test]
fn an_editors_backup_file_is_no_part_of_the_turn() {
    let project = Project::new(&[("a.py", "a\n"), ("b.py", "b\n")]).committed();
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.open("a.py");
    project.write("a.pyZx81Qa.bck", "a\n");
    run_turn(&mut editor, "rm a.pyZx81Qa.bck; echo B > b.py");
    editor.slash_answered("/undo", "once").1.has("Reverted b.py.");
    assert_eq!(project.sh("git status --porcelain"), "");
}

#[test]
fn a_buffer_that_would_bring_a_deleted_file_back_is_named() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Write", write("new.txt", "new\n"));
    editor.done();
    editor.slash_answered("/undo", "once").1.has("Close new.txt without saving");
    assert!(!project.has("new.txt"));
}

#[test]
fn an_edit_that_is_gone_from_the_buffer_and_not_from_the_disk_is_named() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "two"));
    editor.done();
    editor.save("a.txt");
    editor.undo("a.txt");
    editor.slash("/undo").has("Save a.txt");
}

#[test]
fn only_the_versions_that_can_still_be_used_are_stored() {
    let big: String =
        (0..20_000).map(|line| format!("{:<49}\n", format!("line {line}."))).collect();
    let project = Project::new(&[("big.txt", &big)]);
    let mut run = project.run_in("edit");
    for line in 0..20 {
        run.tool("Edit", edit("big.txt", &format!("line {line}."), "changed.")).has("Applied");
    }
    run.done();
    let stored: usize =
        project.sh("find ~/.local/state -type f -exec cat {} + | wc -c").trim().parse().unwrap();
    assert!(stored < 3 * big.len(), "{stored} bytes");
    run_slash(&project, "/undo").success();
    assert!(project.read("big.txt") == big);
}

#[test]
fn the_last_fifty_turns_can_be_undone_and_the_limit_is_named() {
    let project = Project::new(&[("a.txt", "0\n")]);
    let mut editor = project.editor(Kind::Glue, "edit");
    for number in 0..51 {
        editor.ask("go");
        editor.tool("Edit", edit("a.txt", &number.to_string(), &(number + 1).to_string()));
        editor.done();
    }
    for _ in 0..50 {
        editor.slash("/undo").has("Reverted a.txt");
    }
    editor.slash("/undo").has("The last 50 turns");
    assert_eq!(project.read("a.txt"), "1\n");
}

#[test]
fn a_file_that_a_command_moved_goes_back_with_the_users_typing() {
    let project = Project::new(&[("a.py", "one\ntwo\n")]).committed();
    let mut editor = project.editor(Kind::Glue, "yolo");
    run_turn(&mut editor, "mv a.py z.py");
    editor.open("z.py");
    editor.types("z.py", "two\n", "two\nmine\n");
    editor.slash_answered("/undo", "once").1.has("z.py is a.py again");
    assert_eq!((editor.text("a.py"), project.has("z.py")), ("one\ntwo\nmine\n", false));
}

#[test]
fn a_rewritten_and_moved_file_that_the_user_has_changed_stays_whole() {
    let project = Project::new(&[("a.py", "1\ntwo\n")]).committed();
    let mut editor = project.editor(Kind::Glue, "yolo");
    run_turn(&mut editor, "sed s/1/one/ a.py > z.py; rm a.py");
    editor.open("z.py");
    editor.types("z.py", "two\n", "two\nmine\n");
    editor.slash_answered("/undo", "once").1.has("z.py was not reverted").has("stays whole");
    assert_eq!([&project.read("a.py"), editor.text("z.py")], ["1\ntwo\n", "one\ntwo\nmine\n"]);

    editor.open("a.py");
    editor.types("a.py", "two\n", "two\nalso mine\n");
    editor.slash("/redo").has("stays whole");
    assert_eq!(editor.text("a.py"), "1\ntwo\nalso mine\n");
}

#[test]
fn rejecting_a_moved_file_moves_it_back() {
    let project = Project::new(&[]).committed();
    project.write("mine.py", "untracked\n");
    let mut editor = project.editor(Kind::Glue, "yolo");
    run_turn(&mut editor, "mv mine.py z.py");
    editor.execute("bufmate.rejectChange", json!([editor.uri("z.py")]));
    editor.answer("once");
    editor.until(|_| (!project.has("z.py")).then_some(()));
    assert_eq!(project.read("mine.py"), "untracked\n");
}

#[test]
fn a_turn_can_be_undone_again_once_its_revert_is_undone_or_lost() {
    for is_lost in [false, true] {
        let project = Project::new(&[("a.txt", "one\n")]);
        let mut editor = project.editor(Kind::Helix, "edit");
        editor.ask("go");
        editor.tool("Edit", edit("a.txt", "one", "two"));
        editor.done();
        editor.save("a.txt");
        editor.slash("/undo").has("Reverted a.txt");
        if is_lost {
            editor.buffers.clear();
            editor.restart(End::Kill);
        } else {
            editor.undo("a.txt");
            editor.slash("/redo").has("taken back already");
        }
        editor.slash("/undo").has("Reverted a.txt");
        assert_eq!(editor.text("a.txt"), "one\n");
    }
}

#[test]
fn a_saved_hunk_that_was_undone_and_loaded_again_is_reverted() {
    let project = Project::new(&[("a.txt", "one\ntwo\nthree\n")]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "first")).has("Applied");
    editor.save("a.txt");
    editor.undo("a.txt");
    editor.hunks();
    editor.close("a.txt");
    editor.hunks();
    editor.tool("Edit", edit("a.txt", "three", "third")).has("Applied");
    editor.done();
    editor.slash("/undo").has("Reverted a.txt");
    assert_eq!(editor.text("a.txt"), "one\ntwo\nthree\n");
}

#[test]
fn a_commands_work_that_was_undone_only_in_the_buffer_is_named_after_a_restart() {
    let project = Project::new(&[("a.txt", "one\n")]).committed();
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.open("a.txt");
    run_turn(&mut editor, "echo two >> a.txt");
    editor.undo("a.txt");
    editor.hunks();
    editor.restart(End::Kill);
    editor.slash("/undo").has("Save a.txt: the turn's changes are still in the file on disk");
}

#[test]
fn a_turn_that_undo_went_past_comes_back_with_the_editors_redo() {
    let project = Project::new(&[("a.py", "x = 1\n")]);
    let mut editor = project.editor(Kind::Glue, "edit");
    editor.open("a.py");
    editor.edit_once("a.py", "x = 1", "x = 2");
    editor.undo("a.py");
    editor.slash("/undo").has("taken out already");
    editor.slash("/undo").has("no turn of this chat has changes left");
    editor.types("a.py", "x = 1", "x = 2");
    editor.slash("/undo").has("Reverted a.py");
    assert_eq!(editor.text("a.py"), "x = 1\n");
}

#[test]
fn undo_goes_past_a_turn_whose_new_file_the_user_has_deleted() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut editor = project.editor(Kind::Glue, "edit");
    for (tool, input) in
        [("Edit", edit("a.txt", "one", "two")), ("Write", write("new.txt", "new\n"))]
    {
        editor.ask("go");
        editor.tool(tool, input);
        editor.done();
    }
    editor.close("new.txt");
    std::fs::remove_file(project.root.join("new.txt")).unwrap();
    editor.slash("/undo").has("taken out already");
    editor.slash("/undo").has("Reverted a.txt");
}

#[test]
fn the_question_tells_what_commands_changed_from_what_the_agent_created() {
    let project = Project::new(&[("old.py", "x = 1\n")]).committed();
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("go");
    editor.tool("Write", write("new.py", "y = 2\n")).lacks("unknown (");
    editor.tool("Bash", command("rm old.py"));
    editor.done();
    let (asked, _) = editor.slash_answered("/undo", "once");
    assert_eq!(asked["title"], "Revert 1 file that changed while commands ran, and delete new.py");
}
