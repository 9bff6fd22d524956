//! A chat from its first message to its closing.

use crate::support::*;

#[test]
fn a_message_sent_right_after_stop_starts_a_new_turn_with_its_context() {
    let project = Project::new(&[("a.txt", "selected words\n")]).committed();
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.open("a.txt");
    let first = editor.ask("go");
    editor.model().call("Bash", command("touch x; echo ready; sleep 600"));
    editor.event("toolOutput");

    let (start, end) = (json!({"line": 0, "character": 0}), json!({"line": 0, "character": 14}));
    let context = json!({"uri": editor.uri("a.txt"), "selection": {"start": start, "end": end}});
    editor.start_request("bufmate/chat/cancel", json!({"chatId": editor.chat_id}));
    let message = json!({"chatId": editor.chat_id, "text": "this instead", "context": context});
    assert_ne!(editor.ok("bufmate/chat/send", message)["turnId"], first);
    assert_eq!(editor.event("turnEnded")["outcome"], "cancelled");
    editor.peek().news().has("this instead").has("selected words");
    editor.done();
}

#[test]
fn a_compaction_without_a_whole_summary_keeps_the_history() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("The goal.");
    editor.model().say("A detail.");
    editor.event("turnEnded");

    editor.ask("/compact");
    editor.model().say(" \n");
    let mut retry = editor.model();
    retry.delta(json!({"content": "Half a summ"}));
    retry.finish("length");
    let ended = editor.event("turnEnded");
    ended["message"].as_str().unwrap().has("stays as it is").has("cut off");
    editor.notices().lacks("Compacted");

    editor.restart(End::Kill);
    editor.ask("next");
    editor.peek().body.to_string().has("The goal.").has("A detail.").lacks("Half a summ");
}

#[test]
#[cfg(target_os = "linux")]
fn chats_that_are_left_let_go_of_their_descriptors_locks_and_jobs() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "yolo");
    let descriptors = format!("/proc/{}/fd", editor.pid());
    let descriptors = || std::fs::read_dir(&descriptors).unwrap().count();
    let leave = |editor: &mut Editor| {
        editor.slash("/new");
        editor.chat_id = editor.event("chatSwitched")["to"].clone();
    };

    editor.ask("go");
    let job =
        json!({"command": "echo $$ > new; mv new pid; exec sleep 600", "run_in_background": true});
    editor.tool("Bash", job);
    editor.done();
    eventually("the job runs", || project.has("pid"));
    let (first, at_first) = (editor.chat_id.as_str().unwrap().to_owned(), descriptors());
    for _ in 0..200 {
        leave(&mut editor);
        editor.ask("hello");
        editor.done();
    }
    editor.message("stopped 1 job");
    assert!(!is_alive(&project.read("pid")));
    eventually("the chats are closed", || descriptors() <= at_first);
    project.bufmate(&["chats", "delete", &first]).success();
}
