//! What a restart of the server, or `kill -9`, must not lose.

use std::time::Duration;

use crate::support::*;

const ENDS: [End; 2] = [End::Shutdown, End::Kill];

#[test]
fn an_edit_that_reached_the_disk_just_before_a_kill_is_reverted() {
    for_seeds(60, 4, |random| {
        let project = Project::new(&[("a.txt", "one\n")]);
        let mut run = project.run_in("edit");
        run.request().call("Edit", edit("a.txt", "one", "two"));
        if random.bool() {
            while project.read("a.txt") != "two\n" {
                std::thread::yield_now();
            }
        } else {
            std::thread::park_timeout(Duration::from_micros(random.u64(..8000)));
        }
        run.signal(libc::SIGKILL);
        run.wait();
        let has_landed = project.read("a.txt") == "two\n";
        let undone = project.run(&["--resume", "last", "/undo"]).wait();
        assert_eq!(project.read("a.txt"), "one\n");
        assert_eq!(undone.code == Some(0), has_landed, "{}", undone.stderr);
    });
}

#[test]
fn a_command_ends_with_a_killed_server_and_its_changes_are_known() {
    let job = "echo started > a.txt; setsid sleep 600 & echo $! $$ > ~/new; mv ~/new ~/pids; wait";
    let project = Project::new(&[("a.txt", "one\n"), ("job.sh", job)]).committed();
    let mut run = project.run_in("yolo");
    run.request().call("Bash", command("sh job.sh"));
    eventually("the job runs", || project.home.join("pids").exists());
    run.signal(libc::SIGKILL);
    let pids = project.read(project.home.join("pids"));
    eventually("the job ends", || !pids.split_whitespace().any(is_alive));
    project.run(&["--resume", "last", "/undo"]).wait().success();
    assert_eq!(project.read("a.txt"), "one\n");
}

#[test]
fn an_edit_that_lands_after_a_stop_or_a_kill_is_found() {
    for end in [None, Some(End::Kill)] {
        let project = Project::new(&[("a.txt", "one\n")]);
        let mut editor = project.editor(Kind::Helix, "edit");
        editor.open("a.txt");
        editor.holds_edits = true;
        editor.ask("go");
        editor.model().call("Edit", edit("a.txt", "one", "two"));
        let held = editor.until(|editor| editor.held.pop_front());
        editor.holds_edits = false;
        match end {
            None => {
                editor.cancel();
                editor.apply(&held);
            }
            Some(end) => {
                editor.apply_unanswered(&held);
                editor.restart(end);
            }
        }
        assert_eq!(editor.text("a.txt"), "two\n");
        editor.slash("/undo").has("Reverted a.txt");
        assert_eq!(editor.text("a.txt"), "one\n");
    }
}

#[test]
fn the_agents_unsaved_edit_is_still_saved_before_a_command() {
    for (end, is_same_chat) in ENDS.into_iter().flat_map(|end| [(end, true), (end, false)]) {
        let project = Project::new(&[("t.sh", "exit 1\n")]);
        let mut editor = project.editor(Kind::Glue, "yolo");
        editor.open("t.sh");
        editor.edit_once("t.sh", "exit 1", "exit 0");
        assert_eq!(project.read("t.sh"), "exit 1\n");
        editor.restart(end);
        if !is_same_chat {
            editor.chat_id = Value::Null;
        }
        editor.ask("test it");
        editor.tool("Bash", command("sh t.sh")).has("exit code 0").lacks("user's unsaved");
    }
}

#[test]
fn review_marks_are_there_before_any_chat_is_resumed() {
    for end in ENDS {
        let project = Project::new(&[("a.txt", "one\ntwo\nthree\n")]);
        let mut editor = project.editor(Kind::Helix, "edit");
        editor.ask("go");
        editor.tool("Edit", edit("a.txt", "one", "1"));
        editor.tool("Edit", edit("a.txt", "three", "3"));
        editor.done();
        let kept = editor.hunks()[0]["id"].clone();
        editor.ok("bufmate/review/decide", json!({"hunkId": kept, "decision": "keep"}));
        editor.restart(end);

        editor.until(|editor| {
            let published = editor.received("textDocument/publishDiagnostics").pop()?;
            (published["diagnostics"][0]["range"]["start"]["line"] == 2).then_some(())
        });
        let [hunk] = editor.hunks().try_into().unwrap();
        editor.ok("bufmate/review/decide", json!({"hunkId": hunk["id"], "decision": "reject"}));
        editor.until(|editor| (editor.text("a.txt") == "1\ntwo\nthree\n").then_some(()));
    }
}

#[test]
fn a_chat_stays_as_strict_as_it_was_and_says_when_its_mode_changes() {
    for end in ENDS {
        let project = Project::new(&[("a.txt", "one\n")]);
        let mut editor = project.editor(Kind::Glue, "edit");
        editor.slash("/mode plan");
        editor.restart(end);
        editor.ask("go");
        editor.tool("Edit", edit("a.txt", "one", "two")).has("plan");
        editor.done();
        assert_eq!(project.read("a.txt"), "one\n");

        editor.slash("/mode ask");
        editor.restart(end);
        editor.ask("go");
        editor.tool_answered("Edit", edit("a.txt", "one", "two"), "deny");
        editor.done();
    }
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.slash("/mode edit");
    editor.ask("go");
    editor.done();
    editor.restart(End::Kill);
    editor.ask("again");
    editor.done();
    editor.notices_until("was in edit mode, and is now in ask mode");
}

#[test]
fn an_edit_that_was_undone_on_purpose_is_not_offered_again() {
    for (end, keeps_buffer) in ENDS.into_iter().flat_map(|end| [(end, true), (end, false)]) {
        let project = Project::new(&[("a.txt", "one\n")]);
        let mut editor = project.editor(Kind::Helix, "edit");
        editor.edit_once("a.txt", "one", "two");
        editor.undo("a.txt");
        assert!(editor.hunks().is_empty());
        if !keeps_buffer {
            editor.buffers.clear();
        }
        editor.restart(end);
        editor.ask("next");
        editor.done();
        assert!(editor.take_event("approvalRequested").is_none());
        assert!(editor.received("window/showMessage").is_empty());
    }
}

#[test]
fn edits_that_can_be_recovered_are_announced_at_start_up() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.edit_once("a.txt", "one", "two");
    let chat_id = editor.chat_id.as_str().unwrap().to_owned();
    editor.buffers.clear();
    editor.restart(End::Kill);
    editor.message(&format!("/resume {chat_id}"));
}

#[test]
fn a_buffer_that_is_behind_its_file_is_not_taken_for_unsaved_work() {
    for line in ["rm a.txt", "echo more >> a.txt"] {
        let project = Project::new(&[("a.txt", "one\n")]).committed();
        let mut editor = project.editor(Kind::Helix, "yolo");
        editor.open("a.txt");
        editor.ask("go");
        editor.tool("Bash", command(line));
        editor.done();
        editor.restart(End::Shutdown);
        editor.slash_answered("/undo", "once").1.has("Reverted a.txt");
        assert_eq!(project.read("a.txt"), "one\n");
    }

    let project = Project::new(&[("a.txt", "one\ntwo\nthree\n")]);
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.open("a.txt");
    editor.edit_once("a.txt", "one", "1");
    project.write("a.txt", "one\ntwo\nfrom a branch\n");
    editor.restart(End::Kill);
    editor.ask("test it");
    let asked = editor.tool_answered("Bash", command("cat a.txt"), "deny").0;
    asked["title"].as_str().unwrap().has("changed on disk");
    project.read("a.txt").has("from a branch");
}

#[test]
fn what_the_user_changes_after_a_kill_is_not_taken_for_the_commands_work() {
    let project = Project::new(&[("a.txt", "a\n"), ("mine.txt", "old\n")]).committed();
    let mut run = project.run_in("yolo");
    run.request().call("Bash", command("echo A > a.txt; sleep 600"));
    eventually("the command has written", || project.read("a.txt") == "A\n");
    run.signal(libc::SIGKILL);
    let ended = || std::fs::read_dir(project.state().join("ended")).ok()?.next()?.ok();
    eventually("the command has been ended", || ended().is_some());
    let modified = |file: std::io::Result<std::fs::Metadata>| file.unwrap().modified().unwrap();
    eventually("the clock has moved on", || {
        project.write("mine.txt", "precious\n");
        modified(project.root.join("mine.txt").metadata()) > modified(ended().unwrap().metadata())
    });
    project.sh(&format!("chmod -R go-rwx {}", project.state().display()));
    let undone = project.run(&["--resume", "last", "/undo"]).wait().success();
    (undone.stdout + &undone.stderr).has("mine.txt, which changed after bufmate ended");
    assert_eq!([project.read("a.txt"), project.read("mine.txt")], ["a\n", "precious\n"]);
}

#[test]
fn an_insertion_that_landed_unseen_is_found_beside_typing() {
    let project = Project::new(&[("a.txt", "one\ntwo\n")]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.open("a.txt");
    editor.holds_edits = true;
    editor.ask("go");
    editor.model().call("Edit", edit("a.txt", "one", "one\nadded"));
    let held = editor.until(|editor| editor.held.pop_front());
    editor.holds_edits = false;
    editor.apply_unanswered(&held);
    editor.types_unreported("a.txt", "one", "one, mine");
    editor.restart(End::Kill);
    editor.slash("/undo").has("Reverted a.txt");
    assert_eq!(editor.text("a.txt"), "one, mine\ntwo\n");
}

#[test]
fn an_unsaved_edit_is_still_the_agents_if_the_editor_closed_its_document_to_the_old_server() {
    let project = Project::new(&[("a.txt", "one\ntwo\n")]);
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.open("a.txt");
    editor.edit_once("a.txt", "two", "2");
    editor.notify("textDocument/didClose", json!({"textDocument": {"uri": editor.uri("a.txt")}}));
    assert!(editor.hunks().is_empty());
    editor.restart(End::Kill);
    editor.ask("run it");
    editor.model().call("Bash", command("cat a.txt"));
    editor.event("approvalRequested")["title"].as_str().unwrap().has("Save a.txt");
}
