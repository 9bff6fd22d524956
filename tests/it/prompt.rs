//! The prompt's history, retries and images, and what a chat shows of its work.

use base64::Engine;

use crate::support::*;

const DOT: &[u8] = include_bytes!("../fixtures/dot.png");

fn exchange(editor: &mut Editor, text: &str, reply: &str) -> Value {
    let turn = editor.ask(text);
    editor.model().say(reply);
    editor.event("turnEnded");
    turn
}

#[test]
fn a_retry_sends_a_message_again_without_what_followed_it() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.error("bufmate/chat/send", json!({"text": "/retry"})).has("no message");
    let first = exchange(&mut editor, "first", "Reply A");
    exchange(&mut editor, "second", "Reply B");
    editor.ask("/retry");
    let request = editor.model();
    request.body.to_string().has("Reply A").lacks("Reply B").lacks("/retry");
    request.news().has("second");
    request.say("Reply C");
    editor.event("turnEnded");

    editor.ask(&format!("/retry {} other words", first.as_str().unwrap()));
    let request = editor.model();
    request.body["messages"].to_string().has("other words").lacks("Reply A").lacks("second");
    request.say("Reply D");
    editor.event("turnEnded");
    editor.restart(End::Kill);
    editor.ask("on");
    editor.model().body.to_string().has("Reply D").lacks("Reply A");
}

#[test]
fn the_history_spans_chats_and_restarts_with_the_newest_first() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "ask");
    ["one", "two\nlines", "one"].iter().for_each(|text| _ = exchange(&mut editor, text, "Yes."));
    editor.restart(End::Kill);
    editor.chat_id = Value::Null;
    exchange(&mut editor, "three", "Yes.");
    let history = editor.ok("bufmate/chat/history", json!({}));
    assert_eq!(history["prompts"], json!(["three", "one", "two\nlines"]));
}

#[test]
fn an_image_is_attached_from_its_bytes_or_its_pasted_path() {
    let project = Project::new(&[]);
    let path = project.outside.join("Screen shot.png");
    project.write(&path, DOT);
    let mut editor = project.editor(Kind::Glue, "ask");
    let encoded = |bytes: &[u8]| base64::engine::general_purpose::STANDARD.encode(bytes);
    let images = json!([{"name": "dot.png", "data": encoded(DOT)}]);
    editor.ok("bufmate/chat/send", json!({"text": "", "images": images}));
    assert_eq!(editor.event("userMessage")["text"], "[image: dot.png]");
    editor.peek().news().has("data:image/png");
    editor.done();

    let shown = path.display().to_string();
    let url = url::Url::from_file_path(&path).unwrap();
    for pasted in [format!("'{shown}'"), shown.replace(' ', "\\ "), url.to_string()] {
        editor.ask(&format!("what is {pasted} about?"));
        editor.peek().news().has("data:image/png");
        editor.done();
    }
    let broken = json!({"text": "look", "images": [{"data": "not base64!"}]});
    editor.error("bufmate/chat/send", broken).has("base64");
}

#[test]
fn a_background_job_shows_in_the_status_until_it_is_stopped() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("Serve it");
    let job = json!({"command": "echo $$ > pid; exec sleep 600", "run_in_background": true});
    editor.tool_answered("Bash", job, "once");
    editor.done();
    let status = editor.ok("bufmate/chat/status", json!({"chatId": editor.chat_id}));
    assert_eq!(status["title"], "Serve it");
    status["tasks"][0]["title"].as_str().unwrap().has("sleep 600");
    eventually("it has started", || project.has("pid") && project.read("pid").ends_with('\n'));

    let stop = format!("/tasks stop {}", status["tasks"][0]["id"]);
    editor.slash("/tasks").has(&stop);
    editor.slash("/tasks stop 99").has("no such task");
    editor.ask(&stop);
    editor.event("turnEnded");
    editor.notices_until("Stopped 1 task");
    eventually("it has ended", || !is_alive(&project.read("pid")));
    assert!(editor.ok("bufmate/chat/status", json!({"chatId": editor.chat_id}))["tasks"].is_null());
}

#[test]
fn a_stopped_command_keeps_its_output() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    editor.model().call("Bash", command("echo $((6 * 7)) so far; sleep 600"));
    editor.answer("once");
    editor.event("toolOutput");
    editor.cancel();
    editor.event("toolFinished")["output"].as_str().unwrap().has("42 so far");
    editor.ask("and?");
    editor.model().body.to_string().has("42 so far");
}

#[test]
fn the_end_of_a_turn_says_whether_files_changed_and_whether_a_model_is_missing() {
    let project = Project::new(&[("a.txt", "a\n")]);
    let mut editor = project.editor(Kind::Glue, "edit");
    editor.ask("talk");
    editor.model().say("Yes.");
    assert!(editor.event("turnEnded")["changedFiles"].is_null());
    editor.ask("edit");
    editor.tool("Edit", edit("a.txt", "a", "b"));
    editor.model().say("Done.");
    assert_eq!(editor.event("turnEnded")["changedFiles"], true);

    let project = Project::new(&[]).with_env("BUFMATE_MODEL", "").with_env("BUFMATE_BASE_URL", "");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("hello");
    assert_eq!(editor.event("turnEnded")["problem"], "noModel");
    let opened = editor.execute("bufmate.openSettings", json!([]));
    project.read(opened["path"].as_str().unwrap()).has("model");
}
