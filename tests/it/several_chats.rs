//! Several chats at once: switching, the list, notices, stopping, tries, and guests.

use crate::support::*;

fn project() -> Project {
    Project::new(&[("a.txt", "one\n2\n3\n4\nfive\n"), ("b.txt", "b\n")])
}

/// Sends the text to a new chat, and returns that chat's id.
fn start(editor: &mut Editor, text: &str) -> Value {
    editor.chat_id = Value::Null;
    editor.ask(text);
    editor.chat_id.clone()
}

/// A new chat whose draft changes one word of `a.txt`, and the review of that.
fn drafted(editor: &mut Editor, title: &str, old: &str, new: &str) -> (Value, Value) {
    let chat = start(editor, title);
    editor.tool("Edit", edit("a.txt", old, new));
    editor.done();
    (chat, editor.event("approvalRequested"))
}

fn listed(editor: &mut Editor, chat: &Value) -> Value {
    let list = editor.ok("bufmate/chat/list", json!({}));
    list["chats"].as_array().unwrap().iter().find(|it| it["chatId"] == *chat).unwrap().clone()
}

fn titled(project: &Project, start: &str) -> Value {
    let mut chats = project.json(&["chats"]).into_iter();
    chats.find(|chat| chat["title"].as_str().unwrap().starts_with(start)).unwrap()
}

fn actions(editor: &mut Editor, uri: &Value) -> String {
    let start = json!({"line": 0, "character": 0});
    let params = json!({"textDocument": {"uri": uri}, "range": {"start": start, "end": start}, "context": {"diagnostics": []}});
    editor.ok("textDocument/codeAction", params).to_string()
}

#[test]
fn a_new_chat_starts_while_a_turn_runs_and_each_state_is_told_by_name() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "ask");
    let mut held = Vec::new();
    for title in ["Finisher", "Failer", "Asker"] {
        editor.ask(title);
        held.push((editor.chat_id.clone(), editor.model()));
        editor.ask("/new");
        editor.chat_id = editor.event("chatSwitched")["to"].clone();
    }
    editor.ok("bufmate/chat/resume", json!({"chatId": editor.chat_id}));
    let (ids, mut requests): (Vec<Value>, Vec<Exchange>) = held.into_iter().unzip();
    assert_eq!(titled(&project, "Asker")["state"], "running");

    requests.pop().unwrap().call("Bash", command("touch made"));
    editor.message("“Asker” needs an answer").has(ids[2].as_str().unwrap());
    requests.pop().unwrap().finish("content_filter");
    editor.message("“Failer” failed");
    requests.pop().unwrap().say("Done.");
    editor.message("“Finisher” has finished");
    for (id, state) in ids.iter().zip(["idle", "failed", "waiting"]) {
        assert_eq!(listed(&mut editor, id)["state"], state);
    }
    assert_eq!(titled(&project, "Asker")["state"], "waiting");
    assert_eq!(listed(&mut editor, &ids[0])["tokens"], 110);

    editor.restart(End::Kill);
    titled(&project, "Asker")["summary"].to_string().has("failed: bufmate ended");
}

#[test]
fn stop_in_an_idle_chat_names_what_it_stops_and_never_guesses() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "ask");
    let first = start(&mut editor, "First");
    let _first = editor.model();
    let second = start(&mut editor, "Second");
    let _second = editor.model();
    editor.chat_id = Value::Null;
    editor.slash("/stop").has("nothing is stopped").has("“First”").has("“Second”");
    editor.ask(&format!("/stop {}", first.as_str().unwrap()));
    editor.notices_until("Stopped “First”.");
    editor.until(|it| it.take_event("turnEnded").filter(|it| it["chatId"] == first));
    assert_eq!(listed(&mut editor, &second)["state"], "running");
    editor.execute("bufmate.stop", json!([]));
    editor.message("Stopped “Second”.");
}

#[test]
fn a_key_answers_only_the_chat_in_view() {
    let project = project();
    let mut editor = project.editor(Kind::Helix, "draft");
    let (first, _) = drafted(&mut editor, "First", "one", "1");
    let (second, _) = drafted(&mut editor, "Second", "five", "5");
    assert_eq!(editor.hunks().len(), 1);
    editor.open("a.txt");
    let uri = editor.uri("a.txt");
    assert_eq!(
        actions(&mut editor, &uri).matches("Accept: ").count(),
        2,
        "a title and its command"
    );

    editor.execute("bufmate.approve", json!([]));
    assert_eq!(editor.event("turnEnded")["chatId"], second);
    // A repeated key brings the other draft into view, and lands nothing.
    editor.execute("bufmate.approve", json!([]));
    assert_eq!(listed(&mut editor, &first)["state"], "draft");
    assert_eq!(editor.text("a.txt"), "one\n2\n3\n4\n5\n");
    editor.execute("bufmate.approve", json!([]));
    assert_eq!(editor.event("turnEnded")["chatId"], first);
    assert_eq!(editor.text("a.txt"), "1\n2\n3\n4\n5\n");
}

#[test]
fn the_list_shows_drafts_on_the_same_lines_and_hands_a_conflict_back() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    let (first, _) = drafted(&mut editor, "First", "one", "1");
    let (second, _) = drafted(&mut editor, "Second", "one", "uno");
    let (third, _) = drafted(&mut editor, "Third", "five", "5");
    let row = listed(&mut editor, &first);
    assert_eq!((&row["overlaps"], &row["files"]), (&json!([second]), &json!(["a.txt"])));
    row["summary"].to_string().has("a.txt +1 -1").has("same lines as “Second”");
    assert_eq!(listed(&mut editor, &third)["overlaps"], json!([]));

    editor.execute("bufmate.actOnChat", json!([first, "accept"]));
    editor.message("“Second” conflicts with the project");
    assert_eq!(listed(&mut editor, &second)["actions"], json!(["open", "adapt", "discard"]));
    editor.execute("bufmate.actOnChat", json!([second, "adapt"]));
    editor.peek().news().has("changed the same lines of a.txt").has("+uno");
    editor.tool("Read", file("a.txt"));
    editor.tool("Edit", edit("a.txt", "1\n", "1 uno\n"));
    editor.model().say("Adapted.");
    editor.message("“Second” has a draft to review");
    editor.execute("bufmate.actOnChat", json!([third, "discard"]));
    editor.message("discarded “Third”");
    editor.execute("bufmate.actOnChat", json!([second, "accept"]));
    editor.message("“Second” has landed");
    assert_eq!(project.read("a.txt"), "1 uno\n2\n3\n4\nfive\n");
}

#[test]
fn a_draft_that_takes_out_the_users_work_does_not_land_from_the_list() {
    let project = project().committed();
    project.write("b.txt", "b\nmine\n");
    let mut editor = project.editor(Kind::Glue, "draft");
    let chat = start(&mut editor, "Tidy");
    editor.tool("Edit", edit("b.txt", "mine\n", ""));
    editor.done();
    editor.event("approvalRequested");
    let row = listed(&mut editor, &chat);
    row["summary"].to_string().has("takes out your uncommitted work");
    assert_eq!(row["actions"], json!(["open", "discard"]));

    editor.execute("bufmate.actOnChat", json!([chat, "accept"]));
    editor.slash("/discard").has("None of it has reached the project");
    assert_eq!(project.read("b.txt"), "b\nmine\n");
}

#[test]
fn a_finished_chat_that_the_user_leaves_is_not_listed_as_news() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("Seen");
    editor.done();
    // An editor goes on at once, so the turn of that command ends out of view.
    editor.start_request("bufmate/chat/send", json!({"chatId": editor.chat_id, "text": "/new"}));
    start(&mut editor, "Working");
    let _request = editor.model();
    let list = editor.until(|it| {
        let list = it.received("bufmate/chat/listChanged").last()?.to_string();
        list.contains("Working").then_some(list)
    });
    list.lacks("Seen");
}

#[test]
fn a_headless_drafts_hint_lands_that_draft_and_an_editor_announces_the_other() {
    let project = project();
    let hints = [("First", "one", "1"), ("Second", "five", "5")].map(|(title, old, new)| {
        let mut run = project.run(&["--mode", "draft", title]);
        run.tool("Edit", edit("a.txt", old, new));
        let printed = run.done().stderr;
        printed.split("`bufmate run ").nth(1).unwrap().split('`').next().unwrap().to_owned()
    });
    project.run(&Vec::from_iter(hints[0].split(' '))).wait().success();
    assert_eq!(project.read("a.txt"), "1\n2\n3\n4\nfive\n");
    assert_eq!(titled(&project, "Second")["state"], "draft");
    project.editor(Kind::Glue, "ask").message("“Second” has a draft to review: /resume");
}

#[test]
fn an_editor_lets_go_of_a_draft_that_is_out_of_view() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    let (first, _) = drafted(&mut editor, "First", "one", "1");
    let accept = ["--resume", first.as_str().unwrap(), "/accept"];
    project.run(&accept).wait().exits(2).stderr.has("open in another bufmate");
    drafted(&mut editor, "Second", "five", "5");
    project.run(&accept).wait().success();
    assert_eq!(project.read("a.txt"), "1\n2\n3\n4\nfive\n");
}

#[test]
fn tries_know_the_chat_and_accepting_one_discards_the_rest_restorably() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("The word is teal.");
    editor.done();
    editor
        .error("bufmate/chat/send", json!({"chatId": editor.chat_id, "text": "/try 2 /undo"}))
        .has("only a task");
    editor.ask("/try compatible/red, compatible/blue Use the word");
    for _ in 0..4 {
        let request = editor.model();
        request.body["messages"].to_string().has("The word is teal.");
        let model = request.body["model"].as_str().unwrap().to_owned();
        match request.results().is_empty() {
            true => request.call("Edit", edit("a.txt", "one", &model)),
            false => request.say("Done."),
        }
    }
    let told = editor.notices_until("Nothing has landed");
    told.has("Try 1 of 2, compatible/red: draft · a.txt +1 -1").lacks("same lines");
    let [red, blue] = ["Try 1", "Try 2"].map(|title| titled(&project, title)["chatId"].clone());
    while editor.take_event("turnEnded").is_some() {}

    editor.execute("bufmate.actOnChat", json!([blue, "accept"]));
    editor.notices_until("Discarded “Try 1 of 2");
    assert_eq!(project.read("a.txt"), "blue\n2\n3\n4\nfive\n");
    assert_eq!(listed(&mut editor, &red)["state"], "idle");
    editor.chat_id = red.clone();
    editor.ask("/restore");
    editor.notices_until("is back");
    assert_eq!(listed(&mut editor, &red)["conflicts"], json!(["a.txt"]));
}

#[test]
fn one_budget_covers_all_tries_and_nothing_lands() {
    let project = project().with_settings("budget.tokens = 300");
    let mut run = project.run(&["--try", "2", "Write files"]);
    let mut requests = 0;
    while let Some(request) = run.try_request() {
        requests += 1;
        request.call("Write", write(&format!("{requests}.txt"), "new\n"));
    }
    // Each reply counts 110 tokens, so a budget for each try would allow six.
    assert!((3..=4).contains(&requests), "{requests}");
    run.wait().exits(3).stderr.has("Try 2 of 2").has("/accept` lands it");
    assert!(!project.has("1.txt"));
    project.run(&["--try", "9", "go"]).wait().exits(2).stderr.has("1 to 8 tries");
    project.run(&["--try", "2", "--mode", "yolo", "go"]).wait().exits(2).stderr.has("--mode");
}

#[test]
fn two_guests_are_told_apart_and_one_in_a_worktree_edits_its_own_files() {
    let project = project().committed();
    project.sh("git worktree add -q .trees/own");
    let mut editor = project.editor(Kind::Glue, "draft");
    eventually("the editor is listed", || !project.listed_editors().is_empty());
    let mut in_worktree = project.program(&Project::binary(), None);
    let folder = in_worktree.get_current_dir().unwrap().join(".trees/own");
    in_worktree.current_dir(folder);
    let mut guests = [project.guest(), Guest::start(in_worktree)];
    for (guest, new) in guests.iter_mut().zip(["1", "uno"]) {
        guest.tool(&mut editor, "Edit", edit("a.txt", "one", new)).lacks("not at your folder");
    }
    editor.chat_id = titled(&project, "visitor 2")["chatId"].clone();
    editor.ask("/accept");
    editor.notices_until("Accepted");
    assert_eq!(project.read(".trees/own/a.txt"), "uno\n2\n3\n4\nfive\n");
    assert_eq!(project.read("a.txt"), "one\n2\n3\n4\nfive\n");
}

#[test]
fn a_model_in_a_worktree_is_told_what_it_lacks_and_when_it_reaches_the_checkout() {
    let project = project();
    project.write(".gitignore", "node_modules\n.venv\n");
    project.sh("git init -q library && git -C library -c user.name=a -c user.email=a@b commit -q --allow-empty -m a");
    let project = project.committed();
    project.write("node_modules/left/index.js", "");
    project.write(".venv/bin/check", "echo passed");
    let root = project.sh("pwd -P").trim().to_owned();
    let mut run = project.run_in("yolo");
    run.tool("EnterWorktree", json!({"name": "w"}))
        .has("library")
        .has("node_modules/")
        .has(".venv/");
    run.tool("Bash", command("cat ./a.txt")).lacks("checkout");
    run.tool("Bash", command(&format!("sh {root}/.venv/bin/check")))
        .has("passed")
        .has("not your worktree");
    run.tool("Edit", edit("a.txt", "one", "1")).lacks("checkout");
    run.tool("Edit", edit(&format!("{root}/b.txt"), "b", "c"))
        .has("This changed the user's checkout");
    run.done();
}

#[test]
fn a_draft_of_another_process_is_listed_as_it_changes() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.start_other_chats(1);
    let mut run = project.run(&["--mode", "draft", "Elsewhere"]);
    run.tool("Edit", edit("a.txt", "one", "1"));
    let until_listed_as = |editor: &mut Editor, state: &str| {
        editor.until(|it| {
            let list = (*it.received("bufmate/chat/listChanged").last()?).clone();
            let mut chats = list["params"]["chats"].as_array().or(list["chats"].as_array())?.iter();
            chats.any(|it| it["title"] == "Elsewhere" && it["state"] == state).then_some(())
        })
    };
    until_listed_as(&mut editor, "running");
    run.done();
    until_listed_as(&mut editor, "draft");
    editor.message("“Elsewhere” has a draft to review");
}
