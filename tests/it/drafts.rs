//! A draft's edits and its review. These need no overlay; `tests/external/drafts.rs` has the rest.

use crate::support::*;

const FIVE: &str = "one\ntwo\nthree\nfour\nfive\n";
const FILES: &[(&str, &str)] = &[("a.txt", FIVE), ("b.txt", FIVE), ("dir/c.txt", "c\n")];
const NO_SANDBOX: &str = "[sandbox]\nkind = 'off'\n";

fn project() -> Project {
    Project::new(FILES).with_settings(NO_SANDBOX)
}

/// A whole turn of these calls. Returns the review.
fn draft(editor: &mut Editor, calls: &[(&str, Value)]) -> Value {
    editor.ask("go");
    for (tool, input) in calls {
        editor.tool(tool, input.clone()).lacks("Not ");
    }
    editor.done();
    editor.event("approvalRequested")
}

fn accept(editor: &mut Editor, review: &Value) -> String {
    editor.notices();
    editor.reply(review, "once");
    let ended = editor.event("turnEnded");
    editor.notices() + ended["message"].as_str().unwrap_or_default()
}

fn shown(editor: &mut Editor, name: &str) -> String {
    editor.save_if_open(name);
    editor.project.read(name)
}

fn leave_out(editor: &mut Editor, new_text: &str) {
    let hunk = editor.hunks().into_iter().find(|hunk| hunk["newText"] == new_text).unwrap();
    editor.ok("bufmate/review/decide", json!({"hunkId": hunk["id"], "decision": "reject"}));
}

#[test]
fn undo_offers_the_turn_that_accepted_the_draft() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    let review = draft(&mut editor, &[("Edit", edit("a.txt", "one", "1"))]);
    accept(&mut editor, &review);
    let offered = editor.ok("bufmate/chat/complete", json!({"text": "/undo "}))["items"].take();
    assert_eq!(offered, json!([{"label": "t2", "detail": "a.txt"}]));
    editor.slash("/undo t1").has("The latest is t2");
    editor.slash("/undo t2").has("Reverted a.txt");
    assert_eq!(shown(&mut editor, "a.txt"), FIVE);
}

#[test]
fn every_tool_sees_the_draft_over_the_buffers_and_nothing_lands_before_the_accept() {
    for kind in [Kind::Glue, Kind::NeovimPlugin, Kind::Helix, Kind::Neovim] {
        let project = project();
        let mut editor = project.editor(kind, "draft");
        editor.open("a.txt");
        editor.types("a.txt", "three", "three, mine");
        editor.ask("go");
        editor.tool("Edit", edit("a.txt", "one", "1")).has("in the draft");
        editor.tool("Edit", edit("a.txt", "five", "5"));
        editor.tool("Write", write("new/deep/n.txt", "fresh\n"));
        editor.tool("Delete", file("b.txt"));
        editor.tool("Move", json!({"file_path": "dir", "new_path": "moved"}));
        editor.tool("Edit", edit("moved/c.txt", "c", "see"));

        editor.tool("Read", file("a.txt")).has("1\t1\n").has("three, mine");
        editor.tool("Read", file("b.txt")).has("does not exist");
        editor.tool("Read", file("new")).has("deep/");
        editor.tool("Read", file(".")).has("moved/").has("new/").lacks("b.txt");
        let all = editor.tool("Glob", json!({"pattern": "**/*.txt"}));
        assert_eq!(all, "a.txt\nmoved/c.txt\nnew/deep/n.txt");
        editor
            .tool("Grep", json!({"pattern": "fresh|two"}))
            .has("n.txt")
            .has("a.txt")
            .lacks("b.txt");
        editor.tool("Grep", json!({"pattern": "fresh", "path": "new"})).has("n.txt");
        editor.done();

        let review = editor.event("approvalRequested");
        assert_eq!(review["title"], "Draft of 4 files");
        review["detail"]
            .as_str()
            .unwrap()
            .has("dir/c.txt → moved/c.txt")
            .has("+see")
            .lacks("+three, mine");
        assert_eq!(
            review["notes"],
            json!(["This draft is not tested: no test, linter or build has run on it."])
        );
        assert!(editor.received("workspace/applyEdit").is_empty());
        assert!(project.has("b.txt") && project.has("dir/c.txt") && !project.has("new"));

        editor.types("a.txt", "mine", "mine too");
        accept(&mut editor, &review).has("Accepted the draft");
        assert_eq!(editor.text("a.txt"), "1\ntwo\nthree, mine too\nfour\n5\n");
        assert_eq!(shown(&mut editor, "new/deep/n.txt"), "fresh\n");
        assert_eq!(shown(&mut editor, "moved/c.txt"), "see\n");
        assert!(!project.has("b.txt") && !project.has("dir"));
        assert!(editor.take_event("approvalRequested").is_none());
        assert!(editor.hunks().is_empty(), "what was reviewed is marked again");
        editor.undo("a.txt");
        assert_eq!(editor.text("a.txt"), "one\ntwo\nthree, mine too\nfour\nfive\n");
    }
}

#[test]
fn one_undo_takes_the_whole_draft_out() {
    let project = project();
    let mut run = project.run_in("draft");
    run.tool("Edit", edit("a.txt", "one", "1"));
    run.tool("Delete", file("b.txt"));
    run.tool("Move", json!({"file_path": "dir/c.txt", "new_path": "c.txt"}));
    run.tool("Write", write("n.txt", "fresh\n"));
    let drafted = run.done();
    drafted.stdout.has("-one\n+1\n").has("=== b.txt (deleted)");
    drafted.stderr.has(" /accept` lands it");
    assert_eq!(project.read("a.txt"), FIVE);

    let again = |command| project.run(&["--resume", "last", command]).wait();
    again("/undo").exits(1).stderr.has("`/discard` ends it");
    again("/accept").success();
    assert!(project.has("c.txt") && project.has("n.txt") && !project.has("b.txt"));
    again("/accept").exits(1).stderr.has("no draft");
    assert!(!project.last_transcript().with_extension("files").join("draft").exists());
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.chat_id = project.json(&["chats"])[0]["chatId"].clone();
    editor.slash_answered("/undo", "once");
    FILES.iter().for_each(|(name, text)| assert_eq!(shown(&mut editor, name), *text));
    assert!(!project.has("c.txt") && !project.has("n.txt"));
}

#[test]
fn a_reply_goes_on_in_the_same_draft_without_what_was_left_out() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    let calls = [
        ("Edit", edit("a.txt", "one", "1")),
        ("Edit", edit("a.txt", "five", "5")),
        ("Write", write("n.txt", "fresh\n")),
    ];
    draft(&mut editor, &calls);
    leave_out(&mut editor, "5\n");
    leave_out(&mut editor, "fresh\n");

    editor.ask("Change b too.");
    editor.peek().news().has("took this out of the draft").has("+5").has("Create n.txt");
    editor.tool("Read", file("a.txt")).has("1\t1\n").has("five");
    editor.tool("Edit", edit("b.txt", "two", "2"));
    editor.done();
    let review = editor.event("approvalRequested");
    editor.reply(&review, "deny: And three.");
    editor.peek().news().has("And three.");
    editor.tool("Edit", edit("b.txt", "four", "4"));
    editor.done();
    let review = editor.event("approvalRequested");
    leave_out(&mut editor, "2\n");
    accept(&mut editor, &review);
    assert_eq!(shown(&mut editor, "a.txt"), FIVE.replace("one", "1"));
    assert_eq!(shown(&mut editor, "b.txt"), FIVE.replace("four", "4"));
    assert!(!project.has("n.txt"));
}

#[test]
fn the_edit_of_a_file_whose_move_is_left_out_lands_under_its_old_name() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    let moving = json!({"file_path": "a.txt", "new_path": "z.txt"});
    let review = draft(&mut editor, &[("Move", moving), ("Edit", edit("z.txt", "one", "1"))]);
    leave_out(&mut editor, "");
    accept(&mut editor, &review);
    assert_eq!(shown(&mut editor, "a.txt"), FIVE.replace("one", "1"));
    assert!(!project.has("z.txt"));
}

#[test]
fn typing_in_a_file_that_the_draft_has_moved_goes_with_it() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    let moving = json!({"file_path": "a.txt", "new_path": "z.txt"});
    let review = draft(&mut editor, &[("Move", moving), ("Edit", edit("z.txt", "one", "1"))]);
    editor.open("a.txt");
    editor.types("a.txt", "five", "five, mine");
    accept(&mut editor, &review);
    assert_eq!(shown(&mut editor, "z.txt"), "1\ntwo\nthree\nfour\nfive, mine\n");
    assert!(!project.has("a.txt"));
}

#[test]
fn a_discarded_draft_leaves_nothing_and_the_model_hears_of_it() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    let review = draft(&mut editor, &[("Edit", edit("a.txt", "one", "1"))]);
    editor.slash("/changes").has("a.txt:1");
    editor.reply(&review, "deny");
    editor.event("turnEnded");
    editor.notices_until("Discarded");
    editor.slash("/discard").has("no draft");
    editor.ask("And now?");
    editor.peek().news().has("discarded the draft");
    editor.tool("Read", file("a.txt")).has("1\tone");
    editor.done();
    assert!(editor.received("workspace/applyEdit").is_empty());
    assert!(editor.take_event("approvalRequested").is_none());
}

#[test]
fn an_overlap_while_the_agent_works_goes_back_to_it() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.open("a.txt");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "1"));
    editor.tool("Edit", edit("a.txt", "five", "5"));
    editor.types("a.txt", "one", "mine");
    editor.hunks();
    editor.model().call("Glob", json!({"pattern": "a.txt"}));
    editor.peek().news().has("same lines of a.txt").has("-one\n+1");
    editor.done();
    let review = editor.event("approvalRequested");
    accept(&mut editor, &review);
    assert_eq!(editor.text("a.txt"), "mine\ntwo\nthree\nfour\n5\n");
}

#[test]
fn an_overlap_at_the_accept_asks_and_lands_nothing_until_it_is_settled() {
    for (decision, first_line) in [("once", "1"), ("deny", "mine")] {
        let project = project();
        let mut editor = project.editor(Kind::Glue, "draft");
        editor.open("a.txt");
        let calls = [("Edit", edit("a.txt", "one", "1")), ("Edit", edit("b.txt", "two", "2"))];
        let review = draft(&mut editor, &calls);
        editor.types("a.txt", "one", "mine");
        editor.types("a.txt", "four", "4");
        editor.event("approvalChanged")["notes"].to_string().has("same lines of a.txt");
        editor.reply(&review, "once");
        let overlap = editor.event("approvalRequested");
        overlap["detail"].as_str().unwrap().has("-mine\n+1\n").lacks("four");
        assert!(editor.received("workspace/applyEdit").is_empty());
        editor.reply(&overlap, decision);
        if decision == "deny" {
            editor.peek().news().has("same lines of a.txt");
            editor.done();
            editor.answer("once");
        }
        editor.event("turnEnded");
        assert_eq!(editor.text("a.txt"), format!("{first_line}\ntwo\nthree\n4\nfive\n"));
        assert_eq!(shown(&mut editor, "b.txt"), FIVE.replace("two", "2"));
    }
}

#[test]
fn with_nobody_to_ask_an_overlap_of_any_kind_lands_nothing() {
    let cases: [(_, _, fn(&Project)); 4] = [
        ("Edit", edit("a.txt", "one", "1"), |project| project.write("a.txt", "mine\n")),
        ("Edit", edit("a.txt", "one", "1"), |project| drop(project.sh("rm a.txt"))),
        ("Delete", file("a.txt"), |project| project.write("a.txt", "mine\n")),
        ("Write", write("n.txt", "fresh\n"), |project| project.write("n.txt", "mine\n")),
    ];
    for (tool, input, by_user) in cases {
        let project = project();
        let mut run = project.run_in("draft");
        run.tool(tool, input);
        run.tool("Edit", edit("b.txt", "two", "2"));
        run.done();
        by_user(&project);
        let before = project.sh("grep -r '' .");
        project.run(&["--resume", "last", "/accept"]).wait().exits(1).stderr.has("same lines");
        assert_eq!(project.sh("grep -r '' ."), before);
    }
}

#[test]
fn a_draft_and_its_mode_outlive_a_killed_server() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.slash("/mode draft").has("A command that may write first asks to land it");
    editor.open("a.txt");
    editor.types("a.txt", "five", "mine");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "1"));
    editor.restart(End::Kill);
    editor.ok("bufmate/chat/resume", json!({"chatId": editor.chat_id}));
    assert_eq!(editor.event("approvalRequested")["title"], "Draft of 1 file");
    let review = draft(&mut editor, &[("Edit", edit("a.txt", "three", "3"))]);
    accept(&mut editor, &review);
    assert_eq!(editor.text("a.txt"), "1\ntwo\n3\nfour\nmine\n");
}

#[test]
fn a_damaged_draft_is_named_and_kept_until_it_is_discarded() {
    let project = project();
    let mut run = project.run_in("draft");
    run.tool("Edit", edit("a.txt", "one", "1"));
    run.done();
    let index = project.last_transcript().with_extension("files").join("draft/draft.json");
    project.write(&index, project.read(&index).replace("\"version\":2", "\"version\":3"));
    let again = |command| project.run(&["--resume", "last", "--mode", "draft", command]).wait();
    again("/accept").exits(1).stderr.has("newer bufmate");
    again("go on").exits(1).stderr.has("cannot be read");
    assert!(index.exists());
    again("/discard").success();
    assert!(!index.exists());
}

#[test]
fn files_keep_their_encoding_and_line_endings() {
    let project = project();
    let files: [(&str, &[u8], &[u8]); 3] = [
        ("crlf.txt", b"one\r\ntwo", b"1\r\ntwo"),
        ("bom.txt", b"\xef\xbb\xbfone\n", b"\xef\xbb\xbf1\n"),
        ("latin.txt", b"caf\xe9 cr\xe8me\none\n", b"caf\xe9 cr\xe8me\n1\n"),
    ];
    files.iter().for_each(|(name, before, _)| project.write(name, before));
    let mut run = project.run_in("draft");
    files.iter().for_each(|(name, ..)| drop(run.tool("Edit", edit(name, "one", "1"))));
    run.done();
    project.run(&["--resume", "last", "/accept"]).wait().success();
    files.iter().for_each(|(name, _, after)| assert_eq!(project.bytes(name), *after, "{name}"));
}

#[test]
fn without_a_sandbox_a_command_that_may_write_first_asks_to_land_the_draft() {
    let project = project();
    project.write("show.sh", "cat a.txt b.txt");
    let project =
        project.with_settings("sandbox.kind = 'off'\npermissions.allow = ['Bash(sh show.sh)']");
    project.bufmate(&["doctor"]).stdout.has("edits only").has("`sandbox.kind` is `off`");
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    editor.peek().system().has("first asks them to land it");
    editor.tool("Edit", edit("a.txt", "one", "first"));
    editor.tool("Edit", edit("b.txt", "two", "second"));
    editor
        .tool("Bash", command("cat a.txt"))
        .has("one")
        .has("lacks the draft's changes to a.txt, b.txt");
    let (asked, told) = editor.tool_answered("Bash", command("sh show.sh"), "deny");
    assert_eq!(asked["title"], "Accept the draft, to run sh show.sh");
    told.has("declined");
    assert_eq!(project.read("a.txt"), FIVE);
    let (_, told) = editor.tool_answered("Bash", command("sh show.sh"), "once");
    told.has("first").has("second").has("accepted the draft first");
    editor.done();
    assert!(editor.take_event("approvalRequested").is_none());
}

#[test]
fn rules_hold_and_a_project_cannot_choose_between_edit_and_draft() {
    let project = project();
    let mut run = project.run(&["--mode", "draft", "--deny", "Write(./a.txt)", "go"]);
    run.tool("Edit", edit("a.txt", "one", "1")).has("Denied");
    run.tool("Write", write(".bufmate/config.toml", "")).has("Refused");
    run.tool("Write", write("../outside/x.txt", "")).has("Refused");
    run.tool("Edit", edit("b.txt", "one", "1")).has("Applied");
    run.done();
    let accepted = project.run(&["--resume", "last", "--deny", "Write(./b.txt)", "/accept"]).wait();
    accepted.exits(1).stderr.has("Nothing has landed").has("a rule denies the change to b.txt");
    assert_eq!(project.read("b.txt"), FIVE);

    for (users, projects) in [("draft", "edit"), ("edit", "draft")] {
        let project = Project::new(&[(".bufmate/config.toml", &format!("mode = '{projects}'"))]);
        let project = project.with_settings(&format!("mode = '{users}'"));
        let mut run = project.run(&["go"]);
        run.peek().system().has(&format!("Permission mode: {users}"));
    }
}

#[test]
fn a_waiting_draft_lets_other_modes_and_commands_work() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    draft(&mut editor, &[("Edit", edit("a.txt", "one", "1"))]);
    editor.slash("/rewind").has("The draft stays");
    editor.event("approvalRequested");
    editor.slash("/mode plan");
    editor.ask("Think.");
    editor.peek().news().has("already has changes to a.txt");
    editor.done();
    assert_eq!(editor.event("approvalRequested")["title"], "Draft of 1 file");
    editor.slash("/accept").has("plan mode");

    editor.slash("/mode edit").has("The draft still waits");
    editor.edit_once("b.txt", "two", "2");
    editor.slash("/undo").has("Reverted b.txt");
    let left = editor.chat_id.clone();
    editor.ok("bufmate/chat/leave", json!({"chatId": left}));
    let row = editor.ok("bufmate/chat/list", json!({}))["chats"][0].take();
    assert_eq!((&row["chatId"], &row["state"]), (&left, &json!("draft")));
}

#[test]
fn leaving_out_the_last_hunk_answers_nothing() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    let review = draft(&mut editor, &[("Edit", edit("a.txt", "one", "1"))]);
    leave_out(&mut editor, "1\n");
    editor.event("approvalChanged")["title"].to_string().has("1 left out");
    editor.notices();
    editor.reply(&review, "once");
    editor.event("notice")["text"].to_string().has("nothing has landed");
    editor.event("turnEnded");
    editor.ask("And now?");
    editor.peek().news().has("discarded the draft");
    editor.done();
    editor.slash("/restore");
    assert_eq!(editor.event("approvalRequested")["detail"], review["detail"]);
}
