//! Review by hunk, reverting a turn, and what the model hears of both.

use crate::support::*;

const FIVE: &str = "one\ntwo\nthree\nfour\nfive\n";

fn decide(editor: &mut Editor, hunk: &Value, decision: &str) {
    editor.ok("bufmate/review/decide", json!({"hunkId": hunk["id"], "decision": decision}));
}

fn revert(editor: &mut Editor, answers: &[&str]) -> Value {
    let id = editor.start_request("bufmate/turn/revert", json!({"chatId": editor.chat_id}));
    answers.iter().for_each(|answer| drop(editor.answer(answer)));
    editor.event("turnEnded");
    editor.until(|editor| editor.find_response(id))["result"].clone()
}

#[test]
fn a_pending_edit_can_be_accepted_hunk_by_hunk() {
    let project = Project::new(&[("a.txt", FIVE)]);
    let mut editor = project.editor(Kind::Helix, "ask");
    editor.ask("go");
    editor.tool("Read", file("a.txt"));
    editor.model().call("Write", write("a.txt", "1\ntwo\n3\nfour\n5\n"));
    let asked = editor.event("approvalRequested");
    editor.types("a.txt", "two", "two\ntyped");
    let proposed = editor.hunks();
    assert_eq!(
        proposed.iter().map(|hunk| hunk["startLine"].as_u64().unwrap()).collect::<Vec<_>>(),
        [0, 3, 5]
    );
    decide(&mut editor, &proposed[1], "reject");
    editor.reply(&asked, "once");
    editor.peek().result().has("Partly applied").has("declined the rest").has("+3");
    assert_eq!(editor.text("a.txt"), "1\ntwo\ntyped\nthree\nfour\n5\n");
}

#[test]
fn landed_hunks_follow_typing_and_can_be_kept_rejected_and_reverted() {
    for kind in [Kind::Neovim, Kind::Helix, Kind::Glue] {
        let project = Project::new(&[("a.txt", FIVE), ("b.txt", "b\n")]);
        let mut editor = project.editor(kind, "edit");
        editor.open("a.txt");
        editor.types("a.txt", "two", "two before");
        editor.ask("go");
        for (old, new) in [("one", "1"), ("three", "3"), ("five\n", "")] {
            editor.tool("Edit", edit("a.txt", old, new));
        }
        editor.tool("Edit", edit("a.txt", "3", "3\n3.5"));
        editor.tool("Edit", edit("b.txt", "b", "B"));
        editor.tool("Write", write("new.txt", "new\n"));
        editor.done();

        editor.types("a.txt", "two before", "two before\nsince");
        let landed = editor.hunks();
        assert_eq!(landed.len(), 5);
        assert_eq!(
            (&landed[1]["startLine"], &landed[1]["oldText"], &landed[1]["newText"]),
            (&json!(3), &json!("three\n"), &json!("3\n3.5\n"))
        );
        decide(&mut editor, &landed[3], "keep");
        decide(&mut editor, &landed[0], "reject");
        editor.until(|editor| editor.text("a.txt").starts_with("one\n").then_some(()));
        assert_eq!(editor.hunks().len(), 3);

        assert_eq!(revert(&mut editor, &["once"])["outcome"], "finished");
        assert_eq!(
            [editor.text("a.txt"), editor.text("b.txt")],
            ["one\ntwo before\nsince\nthree\nfour\nfive\n", "b\n"]
        );
        assert!(!project.has("new.txt") && editor.hunks().is_empty());
        editor.undo("b.txt");
        assert_eq!(editor.text("b.txt"), "B\n");
        editor.ask("next");
        editor.peek().news().has("reverted one of your turns");
    }
}

#[test]
fn plain_lsp_shows_a_hunk_as_a_diagnostic_and_a_hover() {
    let project = Project::new(&[("a.txt", FIVE)]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "three", "3"));
    editor.done();
    editor.types("a.txt", "one", "zero\none");
    editor.until(|editor| {
        (editor.received("textDocument/publishDiagnostics").pop()?["diagnostics"][0]["range"]["start"]["line"] == 3)
            .then_some(())
    });
    let hover = editor.ok(
        "textDocument/hover",
        json!({"textDocument": {"uri": editor.uri("a.txt")}, "position": {"line": 3, "character": 0}}),
    );
    hover["contents"]["value"].as_str().unwrap().has("-three\n+3");
}

#[test]
fn a_revert_asks_where_the_user_changed_the_same_lines() {
    let project = Project::new(&[("a.txt", FIVE)]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "uno"));
    editor.tool("Edit", edit("a.txt", "five", "cinco"));
    editor.done();
    editor.types("a.txt", "uno", "uno, mine");
    revert(&mut editor, &["deny"])["message"]
        .as_str()
        .unwrap()
        .has("1 hunk that you also changed stayed in");
    assert_eq!(editor.text("a.txt"), FIVE.replace("one", "uno, mine"));
    revert(&mut editor, &["once"]);
    assert_eq!(editor.text("a.txt"), FIVE);
    revert(&mut editor, &[])["message"].as_str().unwrap().has("no turn");
}

#[test]
fn undo_works_after_a_restart_and_covers_what_commands_changed() {
    let project = Project::new(&[
        ("a.txt", FIVE),
        ("dirty.txt", "1\n2\n3\n"),
        ("gone.txt", "gone\n"),
        ("moved.txt", "1\n"),
        ("data.bin", "\0\x01"),
    ])
    .committed();
    project.sh("echo staged >> dirty.txt; git add dirty.txt; echo unstaged >> dirty.txt");
    let git_state =
        || project.sh("cksum .git/index; git for-each-ref; git stash list; git count-objects");
    let (before, mut run) = (git_state(), project.run_in("yolo"));
    run.tool("Edit", edit("a.txt", "one", "1"));
    run.tool("Bash", command("sed 's/2/two/' dirty.txt > t; mv t dirty.txt; rm gone.txt; echo new > made.txt; printf '\\0\\2' > data.bin"));
    assert_eq!(git_state(), before);
    run.tool("Bash", command("echo 2 >> moved.txt; git commit -qm agent moved.txt"));
    run.done();
    project.write("a.txt", project.read("a.txt") + "mine\n");

    project.run(&["--resume", "last", "/undo"]).wait().success().stderr.lacks("Cannot restore");
    let texts =
        ["a.txt", "dirty.txt", "gone.txt", "moved.txt", "data.bin"].map(|it| project.read(it));
    assert_eq!(
        texts,
        [&format!("{FIVE}mine\n"), "1\n2\n3\nstaged\nunstaged\n", "gone\n", "1\n", "\0\x01"]
    );
    assert!(!project.has("made.txt"));
    project.run(&["--resume", "last", "/redo"]).wait().success();
    assert_eq!(project.read("made.txt"), "new\n");
}

#[test]
fn outside_git_a_revert_restores_what_commands_changed() {
    let project = Project::new(&[("a.txt", FIVE)]);
    let mut run = project.run_in("yolo");
    run.tool("Bash", command("touch x; echo 6 >> a.txt"));
    run.done();
    project.run(&["--resume", "last", "/undo"]).wait().success().stderr.has("Reverted a.txt, x.");
    assert_eq!((project.has("x"), project.read("a.txt")), (false, FIVE.to_owned()));
}

#[test]
fn the_model_hears_of_an_undo_and_cannot_quietly_redo_it() {
    let project = Project::new(&[("a.txt", FIVE), ("formatted.txt", "x=1\n")]);
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.ask("go");
    editor.tool("Read", file("formatted.txt"));
    editor.tool("Edit", edit("a.txt", "one", "1"));
    assert_eq!(editor.peek().news(), "");
    editor.undo("a.txt");
    editor.hunks();
    project.write("formatted.txt", "x = 1\n");
    editor.tool("Glob", json!({"pattern": "*"}));
    editor.peek().news().has("-1\n+one").has("Do not redo it").has("-x=1\n+x = 1");

    let (asked, told) = editor.tool_answered("Edit", edit("a.txt", "one", "1"), "deny");
    asked["reason"].as_str().unwrap().has("rejected or undid");
    told.has("declined");
    assert_eq!(editor.peek().news(), "");
    editor.tool("Write", write("formatted.txt", "x = 1\ny = 2\n")).has("Applied");
}

#[test]
fn an_edit_lists_the_diagnostics_that_it_introduced() {
    let project = Project::new(&[("a.ts", FIVE)]);
    let mut editor = project.editor_with(Kind::Glue, |params| {
        params["initializationOptions"] = json!({"mode": "edit"});
        params["capabilities"]["experimental"]["bufmate"]["diagnostics"] = true.into();
    });
    let uri = editor.uri("a.ts");
    let report = |fresh: bool, found: &[(u32, &str)]| {
        let item = |(line, message): &(u32, &str)| json!({"uri": uri, "message": message, "range": {"start": {"line": line, "character": 0}, "end": {"line": line, "character": 1}}});
        json!({"fresh": fresh, "diagnostics": found.iter().map(item).collect::<Value>()})
    };
    editor.ask("go");
    editor
        .diagnostics
        .extend([report(true, &[(3, "old")]), report(true, &[(0, "type error"), (4, "old")])]);
    editor
        .tool("Edit", edit("a.ts", "one", "1\n1"))
        .has("New diagnostics:\na.ts:1: error: type error")
        .lacks("old");
    editor.diagnostics.extend([report(true, &[]), report(true, &[])]);
    project.write("user.ts", "import './a';\n");
    let result = editor.tool("Edit", edit("a.ts", "two", "2"));
    result.has("none new").has("may be affected: user.ts.");
    editor.tool("Edit", edit("a.ts", "three", "3")).has("Diagnostics: unknown");
    editor.tool("Diagnostics", file("a.ts")).has("Unknown");
    editor.diagnostics.push_back(report(true, &[(4, "old")]));
    editor.tool("Diagnostics", file("a.ts")).has("a.ts:5: error: old");
}

#[test]
fn without_an_editors_diagnostics_the_check_command_speaks() {
    let project = Project::new(&[("a.txt", "one\nBAD old\n")])
        .with_settings("check_command = '! grep -n BAD a.txt'");
    let mut run = project.run_in("edit");
    run.tool("Edit", edit("a.txt", "one", "one\nBAD new")).has("2:BAD new").lacks("BAD old");
    run.tool("Edit", edit("a.txt", "one", "1")).has("fails as it did before");
    run.tool("Diagnostics", json!({})).has("fails").has("3:BAD old");
    run.tool("Edit", edit("a.txt", "BAD new\nBAD old\n", "")).has("Check: passes");

    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "1", "BAD")).has("unknown").has("needs the file saved");
    Project::new(&[]).run_in("edit").tool("Diagnostics", json!({})).has("Unknown");
}

#[test]
fn what_the_user_saves_while_a_command_runs_is_not_reverted() {
    let project = Project::new(&[("mine.txt", "a\n"), ("its.txt", "a\n")]).committed();
    project.sh("mkfifo ../gate");
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.open("mine.txt");
    editor.ask("go");
    editor.model().call("Bash", command("echo b > its.txt; echo started; cat ../gate"));
    editor.event("toolOutput");
    editor.types("mine.txt", "a", "typed");
    editor.save("mine.txt");
    editor.hunks();
    project.write("../gate", "");
    editor.done();
    editor
        .slash_answered("/undo", "once")
        .1
        .has("Reverted its.txt")
        .has("mine.txt, which you saved");
    assert_eq!([editor.text("mine.txt"), editor.text("its.txt")], ["typed\n", "a\n"]);
}

#[test]
fn a_save_that_is_reported_only_after_the_command_is_not_reverted() {
    let project = Project::new(&[("mine.txt", "a\n"), ("its.txt", "a\n")]).committed();
    project.sh("mkfifo ../gate");
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.open("mine.txt");
    editor.types("mine.txt", "a", "typed");
    editor.ask("go");
    editor.model().call("Bash", command("echo b > its.txt; echo started; cat ../gate"));
    editor.event("toolOutput");
    project.write("mine.txt", "typed\n");
    project.write("../gate", "");
    editor.done();
    editor.save("mine.txt");
    editor.slash_answered("/undo", "once").1.has("Reverted its.txt");
    assert_eq!([editor.text("mine.txt"), editor.text("its.txt")], ["typed\n", "a\n"]);
}
