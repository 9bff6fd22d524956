//! A message is one stored value, and a failed turn can go on.

use crate::support::*;

const PNG: &[u8] = include_bytes!("../fixtures/dot.png");

fn send_with_all(editor: &mut Editor, text: &str) {
    use base64::prelude::{BASE64_STANDARD, Engine};
    editor.open("a.txt");
    let selection =
        json!({"start": {"line": 1, "character": 0}, "end": {"line": 1, "character": 6}});
    let params = json!({"chatId": editor.chat_id, "text": text, "context": {"uri": editor.uri("a.txt"), "selection": selection},
        "images": [{"name": "dot.png", "data": BASE64_STANDARD.encode(PNG)}]});
    editor.chat_id = editor.ok("bufmate/chat/send", params)["chatId"].take();
}

#[test]
fn a_message_that_never_reached_a_model_goes_whole_after_a_restart() {
    let project = Project::new(&[("a.txt", "one\nchosen\n")]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.slash("/mode ask");
    project.write(project.home.join(".config/bufmate/config.toml"), "tools = ['NoSuchTool']");
    send_with_all(&mut editor, "Look.");
    assert_eq!(editor.event("turnEnded")["canContinue"], true);
    project.write(project.home.join(".config/bufmate/config.toml"), "");
    editor.restart(End::Kill);
    for command in ["/continue", "/retry"] {
        editor.ask(command);
        let sent = editor.peek().body["messages"].to_string();
        for part in ["chosen", "Look.", "data:image/png"] {
            assert_eq!(sent.matches(part).count(), 1, "{part} in {sent}");
        }
        editor.done();
    }
    editor.ok("bufmate/chat/export", json!({"chatId": editor.chat_id}))["markdown"]
        .to_string()
        .has("You (replaced): Look.");
}

#[test]
fn a_selection_in_a_secret_file_is_neither_shown_as_sent_nor_stored() {
    let project = Project::new(&[("a.txt", "one\nchosen\n")])
        .with_settings("permissions.deny = ['Read(./a.txt)']");
    let mut editor = project.editor(Kind::Glue, "ask");
    send_with_all(&mut editor, "Look.");
    assert_eq!(
        editor.event("userMessage")["attached"],
        json!({"files": [], "images": ["dot.png"]})
    );
    editor.done();
    editor.notices_until("The selection was not sent");
    project.read(project.last_transcript()).lacks("chosen");
}

#[test]
fn only_what_is_meant_as_a_file_is_warned_of() {
    let project = Project::new(&[("src/a.py", "")]);
    let told = project
        .run(&["@pytest.fixture @types/node @ann me@x.py `@no.py` @src/gone @src/ @b.md,"])
        .done()
        .stderr;
    assert_eq!(told.matches("was not attached").count(), 3, "{told}");
    told.has("@src/gone was not")
        .has("@src/ was not attached: it is a folder")
        .has("@b.md was not");
}

#[test]
fn the_status_names_the_model_that_the_settings_name_now() {
    let project =
        Project::new(&[]).with_env("BUFMATE_MODEL", "").with_settings("model = 'compatible/first'");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("Go.");
    editor.done();
    project.write(project.home.join(".config/bufmate/config.toml"), "model = 'compatible/other'");
    assert_eq!(
        editor.ok("bufmate/chat/status", json!({"chatId": editor.chat_id}))["model"],
        "compatible/other"
    );
}

#[test]
fn a_model_without_an_address_is_a_problem_that_the_editor_can_mend() {
    let project = Project::new(&[]).with_env("BUFMATE_BASE_URL", "");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("Go.");
    assert_eq!(editor.event("turnEnded")["problem"], "noAddress");
}

#[test]
fn a_slow_command_says_how_long_it_has_run() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("Go.");
    editor.model().call("Bash", command("until [ -e done ]; do sleep 0.1; done"));
    editor.event("waiting")["text"].to_string().has("Bash has run for");
    project.write("done", "");
    editor.done();
}

#[test]
fn the_review_of_a_draft_says_when_the_agent_did_not_finish_it() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("Go.");
    editor.tool("Write", json!({"file_path": "a.txt", "content": "half\n"}));
    editor.ok("bufmate/chat/cancel", json!({"chatId": editor.chat_id}));
    editor.event("approvalRequested")["notes"]
        .to_string()
        .has("not finished this draft: it was stopped");
    editor.ok("bufmate/chat/list", json!({}))["chats"][0]["summary"]
        .to_string()
        .has("unfinished draft");
    drop(editor.model());
    editor.ask("/continue");
    editor.model().say("Done.");
    editor.event("approvalRequested")["notes"].to_string().lacks("not finished");
}

#[test]
fn a_chat_that_went_on_from_a_failure_is_no_longer_listed_as_failed() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.slash("/mode ask");
    project.write(project.home.join(".config/bufmate/config.toml"), "tools = ['NoSuchTool']");
    let state =
        |editor: &mut Editor| editor.ok("bufmate/chat/list", json!({}))["chats"][0]["state"].take();
    editor.ask("Go.");
    editor.event("turnEnded");
    assert_eq!(state(&mut editor), "failed");
    project.write(project.home.join(".config/bufmate/config.toml"), "");
    editor.ask("/continue");
    editor.done();
    assert_eq!(state(&mut editor), "idle");
}
