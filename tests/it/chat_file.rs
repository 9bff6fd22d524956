//! The chat as a Markdown buffer, in a client without our glue.

use crate::support::*;

const CHAT: &str = ".bufmate/chat/chat.md";
const DIVIDER: &str = "<!-- bufmate:";

fn open_chat(project: &Project) -> Editor<'_> {
    let mut editor = project.editor(Kind::Helix, "ask");
    editor.open("a.txt");
    editor.execute("bufmate.openChat", json!([]));
    shown(&mut editor, "Ask anything");
    editor
}

#[track_caller]
fn shown(editor: &mut Editor, text: &str) -> String {
    editor.until(|editor| {
        let chat = editor.buffers.contains_key(CHAT).then(|| editor.text(CHAT))?;
        chat.contains(text).then(|| chat.to_owned())
    })
}

fn write_prompt(editor: &mut Editor, text: &str) {
    editor.change(CHAT, vec![(0..0, text.to_owned())]);
}

fn actions(editor: &mut Editor, name: &str) -> Vec<Value> {
    let start = json!({"line": 0, "character": 0});
    let params = json!({"textDocument": {"uri": editor.uri(name)}, "range": {"start": start, "end": start}, "context": {"diagnostics": []}});
    editor.ok("textDocument/codeAction", params).as_array().unwrap().clone()
}

#[track_caller]
fn pick(editor: &mut Editor, title: &str) {
    let menu = actions(editor, CHAT);
    let action =
        menu.iter().find(|action| action["title"].as_str().unwrap().contains(title)).expect(title);
    editor.execute(
        action["command"]["command"].as_str().unwrap(),
        action["command"]["arguments"].clone(),
    );
}

#[test]
fn the_newest_step_stands_under_the_question_and_export_keeps_the_order() {
    let project = Project::new(&[("a.txt", "one\n")]).committed();
    let mut editor = open_chat(&project);
    write_prompt(&mut editor, "what is in it?");
    pick(&mut editor, "Send");
    editor.tool("Read", file("a.txt"));
    editor.model().say("One line.");
    let chat = shown(&mut editor, "One line.");
    chat.has(
        "## You: what is in it?\n\nOne line.\n\n*Before that, newest first:*\n\n**Read** `a.txt` ✓",
    );
    assert!(chat.trim_start().starts_with(DIVIDER), "{chat}");
    assert_eq!(project.sh("git status --porcelain"), "");

    let id = project.json(&["chats"])[0]["chatId"].clone();
    let exported = editor.ok("bufmate/chat/export", json!({"chatId": id}))["markdown"].to_string();
    assert!(exported.find("**Read**").unwrap() < exported.find("One line.").unwrap());
}

#[test]
fn the_first_action_never_approves_and_the_prompt_is_the_reason() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut editor = open_chat(&project);
    editor.execute("bufmate.ask", json!(["go"]));
    editor.model().call("Edit", edit("a.txt", "one", "two"));
    shown(&mut editor, "# Waiting for you: Edit a.txt").has("-one\n+two");
    assert_eq!(actions(&mut editor, CHAT)[0]["title"], "bufmate: Send");
    assert_eq!(actions(&mut editor, "a.txt")[0]["title"], "bufmate: Ask…");
    write_prompt(&mut editor, "keep it");
    pick(&mut editor, "Reject, saying “keep it”");
    editor.peek().result().has("keep it");
    editor.until(|editor| editor.text(CHAT).trim_start().starts_with(DIVIDER).then_some(()));
    assert_eq!(editor.text("a.txt"), "one\n");
}

#[test]
fn typing_below_the_divider_moves_to_the_prompt() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut editor = open_chat(&project);
    editor.types(CHAT, "Ask anything", "stray words\nAsk anything");
    editor.execute("bufmate.ask", json!(["go"]));
    editor.model().say("Gone.");
    shown(&mut editor, "Gone.").split(DIVIDER).next().unwrap().has("stray words");
}

#[test]
fn a_key_binding_names_the_file_and_lines() {
    let project = Project::new(&[("a.txt", "one\ntwo\nthree\nfour\n")]);
    let mut editor = open_chat(&project);
    editor.execute("bufmate.ask", json!(["why?", "a.txt", 2, 3]));
    editor.peek().news().has("two\nthree").lacks("four");
    editor.model().say("Because.");
    shown(&mut editor, "Because.");
    editor.execute("bufmate.ask", json!(["and?", "[scratch]", 0, 99]));
    editor.peek().news().has("and?").lacks("scratch");
}

#[test]
fn an_open_chat_is_shown_again_only_when_asked_for_twice() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut editor = open_chat(&project);
    editor.execute("bufmate.openChat", json!(["a.txt", 1]));
    shown(&mut editor, "about `a.txt:1`");
    assert_eq!(editor.received("window/showDocument").len(), 1);
    editor.execute("bufmate.openChat", json!(["a.txt", 1]));
    editor.until(|editor| (editor.received("window/showDocument").len() == 2).then_some(()));
}

#[test]
fn lines_trimmed_on_save_do_not_become_the_prompt() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut editor = open_chat(&project);
    editor.execute("bufmate.ask", json!(["go"]));
    editor.model().say("Hard break  \nhere.");
    shown(&mut editor, "here.");
    editor.types(CHAT, "break  ", "break");
    editor
        .error("workspace/executeCommand", json!({"command": "bufmate.send"}))
        .has("write a message");
}

#[test]
fn an_edit_that_the_editor_never_answers_does_not_freeze_it() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let mut editor = open_chat(&project);
    editor.holds_edits = true;
    editor.execute("bufmate.ask", json!(["go"]));
    editor.until(|editor| editor.held.pop_front());
    editor.holds_edits = false;
    editor.model().say("Still here.");
    assert_eq!(shown(&mut editor, "Still here.").matches("## You: go").count(), 1);
}
