//! One question for the edits of one reply.

use crate::support::*;

const FIVE: &str = "one\ntwo\nthree\nfour\nfive\n";
const FILES: &[(&str, &str)] = &[("a.txt", FIVE), ("b.txt", FIVE), ("c.txt", FIVE)];

fn six_edits() -> Vec<(&'static str, Value)> {
    let both = |name| [("Edit", edit(name, "one", "1")), ("Edit", edit(name, "five", "5"))];
    FILES.iter().flat_map(|(name, _)| both(name)).collect()
}

fn texts(editor: &mut Editor) -> Vec<String> {
    FILES.iter().for_each(|(name, _)| editor.save_if_open(name));
    FILES.iter().map(|(name, _)| editor.project.read(name)).collect()
}

fn editors(project: &Project, number: usize) -> Editor<'_> {
    match number {
        // Released clients declare this, and the server ignores it.
        0 => project.editor_with(Kind::Glue, |params| {
            params["initializationOptions"] = json!({"mode": "ask"});
            params["capabilities"]["experimental"]["bufmate"]["changeSets"] = json!(true);
        }),
        1 => project.editor(Kind::NeovimPlugin, "ask"),
        2 => project.editor(Kind::Helix, "ask"),
        _ => project.editor(Kind::Neovim, "ask"),
    }
}

#[test]
fn six_edits_in_one_reply_are_one_question_and_one_undo_step_in_each_file() {
    for number in 0..4 {
        let project = Project::new(FILES);
        let mut editor = editors(&project, number);
        editor.ask("go");
        editor.model().calls(&six_edits());
        let asked = editor.event("approvalRequested");
        assert_eq!(asked["title"], "Change 3 files");
        asked["detail"].as_str().unwrap().has("=== c.txt").has("+5");
        editor.open("b.txt");
        editor.types("b.txt", "three", "three, mine");
        editor.reply(&asked, "once");
        let results = editor.peek().results();
        assert_eq!(results.len(), 6);
        for of_file in results.chunks(2) {
            of_file[0].has("with a later edit");
            of_file[1].has("Applied").has("+2 -2");
        }
        editor.done();
        assert!(editor.take_event("approvalRequested").is_none());
        let changed = "1\ntwo\nthree\nfour\n5\n";
        assert_eq!(texts(&mut editor), [changed, "1\ntwo\nthree, mine\nfour\n5\n", changed]);
        editor.undo("a.txt");
        assert_eq!(editor.text("a.txt"), FIVE);
    }
}

#[test]
fn a_hunk_and_a_file_can_be_left_out_and_the_model_hears_which() {
    let project = Project::new(FILES);
    let mut editor = editors(&project, 0);
    editor.ask("go");
    editor.model().calls(&six_edits());
    let asked = editor.event("approvalRequested");
    let hunks = editor.hunks();
    assert_eq!(hunks.len(), 6);
    editor.ok("bufmate/review/decide", json!({"hunkId": hunks[1]["id"], "decision": "reject"}));
    assert_eq!(editor.event("approvalChanged")["files"][0]["newText"], FIVE.replace("one", "1"));
    let whole_file = json!({"uri": editor.uri("b.txt"), "decision": "reject"});
    editor.ok("bufmate/review/decide", whole_file);
    let changed = editor.event("approvalChanged");
    assert_eq!(changed["title"], "Change 3 files, 1 left out");
    changed["detail"].as_str().unwrap().lacks("b.txt");
    editor.reply(&asked, "once");
    let results = editor.peek().results();
    results[..2].concat().has("declined").has("+5");
    results[2..4].iter().for_each(|result| _ = result.has("Left out"));
    results[5].has("Applied");
    editor.done();
    assert_eq!(
        texts(&mut editor),
        ["1\ntwo\nthree\nfour\nfive\n", FIVE, "1\ntwo\nthree\nfour\n5\n"]
    );
}

#[test]
fn an_answer_does_not_overtake_the_decision_before_it() {
    let project = Project::new(FILES);
    let mut editor = editors(&project, 0);
    editor.ask("go");
    editor.model().calls(&six_edits());
    let id = editor.event("approvalRequested")["approvalId"].clone();
    let messages = [
        ("bufmate/review/decide", json!({"uri": editor.uri("b.txt"), "decision": "reject"})),
        ("bufmate/approval/answer", json!({"approvalId": id, "decision": "once"})),
    ];
    let framed = messages.map(|(method, params)| {
        let body =
            json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}).to_string();
        format!("Content-Length: {}\r\n\r\n{body}", body.len())
    });
    editor.send_raw(framed.concat());
    editor.done();
    assert_eq!(texts(&mut editor)[1], FIVE);
}

#[test]
fn a_no_or_a_stop_changes_nothing_and_answers_every_call() {
    let project = Project::new(FILES);
    let mut editor = editors(&project, 0);
    editor.ask("go");
    editor.model().calls(&six_edits());
    editor.answer("deny: use words");
    let results = editor.peek().results();
    results.concat().has("use words").lacks("Applied");
    editor.model().calls(&six_edits());
    editor.event("approvalRequested");
    editor.cancel();
    editor.ask("next");
    editor.done();
    assert_eq!(texts(&mut editor), [FIVE; 3]);
}

#[test]
fn edits_build_on_each_other_and_one_that_misses_or_is_denied_fails_alone() {
    let project = Project::new(FILES).with_settings("permissions.deny = ['Write(c.txt)']");
    let mut editor = editors(&project, 0);
    editor.ask("go");
    editor.model().calls(&[
        ("Write", write("new.txt", "new\n")),
        ("Edit", edit("new.txt", "new", "newer")),
        ("Edit", edit("a.txt", "one", "uno")),
        ("Edit", edit("a.txt", "uno", "eins")),
        ("Edit", edit("b.txt", "absent", "x")),
        ("Edit", edit("c.txt", "one", "1")),
    ]);
    assert_eq!(editor.answer("once")["title"], "Change 2 files");
    let results = editor.peek().results();
    results[4].has("not found");
    results[5].has("Denied");
    editor.done();
    editor.save_if_open("new.txt");
    assert_eq!(project.read("new.txt"), "newer\n");
    assert_eq!(texts(&mut editor), [&FIVE.replace("one", "eins"), FIVE, FIVE]);
}

#[test]
fn allowing_all_edits_still_asks_for_commands_and_protected_files() {
    let project = Project::new(FILES);
    let mut editor = editors(&project, 0);
    editor.ask("go");
    let (asked, _) = editor.tool_answered("Edit", edit("a.txt", "one", "1"), "edits");
    let for_file = &asked["choices"][2];
    assert_eq!(for_file["label"], "Allow edits to a.txt in this chat");
    assert_eq!(for_file["rule"], "Write(./a.txt)");
    editor.tool("Edit", edit("b.txt", "one", "1")).has("Applied");
    editor.tool_answered("Bash", command("touch made"), "deny");
    editor.tool_answered("Write", write(".bufmate/config.toml", "mode = 'auto'"), "deny");
    editor.done();
    assert!(!project.has("made") && !project.has(".bufmate/config.toml"));
}

#[test]
fn questions_that_wait_in_line_are_counted() {
    let project = Project::new(&[]);
    let paths = ["a", "b", "c"].map(|name| project.outside.join(name));
    paths.iter().for_each(|path| project.write(path, "text"));
    let mut editor = editors(&project, 0);
    editor.ask("go");
    editor.model().calls(&paths.map(|path| ("Read", json!({"file_path": path}))));
    let first = editor.event("approvalRequested");
    (0..3).for_each(|_| _ = editor.event("toolStarted"));
    editor.reply(&first, "once");
    editor.answer("once")["title"].as_str().unwrap().has("(2 of ");
    editor.answer("once")["title"].as_str().unwrap().has("(3 of 3)");
    let (asked, _) = editor.tool_answered("Bash", command("touch made"), "once");
    assert_eq!(asked["title"], "Run touch made");
}
