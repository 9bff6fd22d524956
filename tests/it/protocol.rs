//! The server as a client sees it: framing, sync, commands, and how it ends.

use crate::support::*;

fn frame(body: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("Content-Length: {}\r\n\r\n", body.as_ref().len()).as_bytes(), body.as_ref()].concat()
}

#[test]
fn bad_frames_are_named_and_the_server_goes_on() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Helix, "ask");
    for (bytes, cause) in [
        (frame("{not json"), "not valid JSON"),
        (b"Content-Length: many\r\n\r\n".to_vec(), "not a number"),
        (b"Content-Type: text\r\n\r\n{}".to_vec(), "no Content-Length"),
        (b"Content-Length: 999999999999\r\n\r\n".to_vec(), "over the limit"),
        (frame("[1]"), "neither a request"),
        (frame("[".repeat(100_000)), "recursion limit"),
    ] {
        let before = editor.log.len();
        editor.send_raw(bytes);
        editor.ok("bufmate/chat/list", Value::Null);
        editor.log[before]["error"]["message"].as_str().unwrap().has(cause);
    }
    editor.error("bufmate/nothing", json!({})).has("unknown method bufmate/nothing");
    editor.error("bufmate/chat/send", json!({})).has("`text` is missing");
    editor.error("bufmate/chat/send", json!({"chatId": "../x", "text": "hi"})).has("not a chat id");
    editor
        .error("bufmate/approval/answer", json!({"approvalId": "a1", "decision": "sure"}))
        .has("`decision`");
    editor
        .error("bufmate/approval/answer", json!({"approvalId": "a1", "decision": "once"}))
        .has("not waiting");
}

#[test]
fn odd_documents_do_not_break_the_mirror() {
    let project = Project::new(&[("a.txt", "")]);
    let mut editor = project.editor(Kind::VsCode, "ask");
    let uri = editor.uri("a.txt");
    let open = |uri: &Value| {
        format!(
            r#"{{"jsonrpc":"2.0","method":"textDocument/didOpen","params":{{"textDocument":{{"uri":{uri},"languageId":"","version":1,"text":"\ud83dx\u2028y\n"}}}}}}"#
        )
    };
    editor.send_raw(frame(open(&uri)));
    editor.send_raw(frame(open(&json!("untitled:one"))));
    let at = |line: u32, character: u32| json!({"start": {"line": line, "character": character}, "end": {"line": line, "character": character}});
    let changes = json!([{"range": at(0, 1), "text": "!"}, {"range": at(0, 99), "text": "?"}, {"range": at(50, 0), "text": "end"}]);
    editor.notify(
        "textDocument/didChange",
        json!({"textDocument": {"uri": uri, "version": 2}, "contentChanges": changes}),
    );
    editor.ask("look");
    assert_eq!(editor.tool("Read", file("a.txt")), "1\t\u{fffd}!x\u{2028}y?\n2\tend\n");
    editor.received("window/logMessage")[0]["message"].as_str().unwrap().has("past the end");
}

#[test]
fn positions_are_counted_in_the_agreed_unit() {
    for (encoding, column) in [("utf-8", 6), ("utf-16", 3), ("utf-32", 2)] {
        let project = Project::new(&[("a.txt", "é😀x\n")]).with_env("BUFMATE_MODE", "edit");
        let mut editor = project.editor_with(Kind::Helix, |params| {
            params["capabilities"]["general"]["positionEncodings"] = json!([encoding])
        });
        editor.open("a.txt");
        editor.ask("go");
        editor.tool("Edit", edit("a.txt", "x", "中")).has("Applied");
        assert_eq!(
            editor.received("workspace/applyEdit")[0]["edit"]["documentChanges"][0]["edits"][0]["range"]
                ["start"]["character"],
            column
        );
        editor.types("a.txt", "中", "中文");
        editor.tool("Read", file("a.txt")).has("é😀中文");
    }
}

#[test]
fn a_prompt_carries_the_file_selection_and_diagnostics() {
    let project = Project::new(&[("a.rs", "one\ntwo\nthree\n"), ("my notes.md", "remember\n")]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.open("a.rs");
    editor.types("a.rs", "two", "unsaved two");
    let range = json!({"start": {"line": 1, "character": 0}, "end": {"line": 2, "character": 0}});
    let context = json!({"uri": editor.uri("a.rs"), "selection": range, "diagnostics": [{"range": range, "message": "not a number", "severity": 2}]});
    editor.ok(
        "bufmate/chat/send",
        json!({"text": "Why, given @\"my notes.md\"? Mail a@b.c", "context": context}),
    );
    editor
        .peek()
        .news()
        .has("line 2 of a.rs")
        .has("unsaved two")
        .has("a.rs:2: warning: not a number")
        .has("1\tremember")
        .lacks("three");
}

#[test]
fn a_turn_streams_events_after_the_response_and_reports_progress() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::VsCode, "ask");
    editor.ask("hello");
    assert!(editor.received("bufmate/chat/event").is_empty());
    let mut reply = editor.model();
    reply.delta(json!({"content": "Hel"}));
    assert_eq!(editor.event("text")["text"], "Hel");
    reply.say("lo");
    assert_eq!(editor.event("turnEnded")["chatId"], editor.chat_id);
    editor.until(|editor| {
        editor
            .received("$/progress")
            .iter()
            .find(|progress| progress["value"]["kind"] == "end")
            .map(drop)
    });
    assert_eq!(editor.received("$/progress")[0]["value"]["kind"], "begin");
}

#[test]
fn commands_alone_can_ask_approve_reject_and_stop() {
    let project = Project::new(&[("a.txt", "a\n")]);
    let mut editor = project.editor(Kind::Helix, "ask");
    editor.open("a.txt");
    editor.execute("bufmate.ask", json!(["make files"]));
    for (name, answer) in
        [("yes", "bufmate.approve"), ("no", "bufmate.reject"), ("never", "bufmate.stop")]
    {
        let line = format!("touch {name}");
        editor.model().call("Bash", command(&line));
        editor.until(|editor| {
            editor
                .received("textDocument/publishDiagnostics")
                .iter()
                .find(|published| published.to_string().contains(&line))
                .map(drop)
        });
        let start = json!({"line": 0, "character": 0});
        let params = json!({"textDocument": {"uri": editor.uri("a.txt")}, "range": {"start": start, "end": start}, "context": {"diagnostics": []}});
        let actions = editor.ok("textDocument/codeAction", params);
        assert_eq!(actions[0]["title"], "bufmate: Ask…");
        let action = actions
            .as_array()
            .unwrap()
            .iter()
            .find(|action| action["command"]["command"] == answer)
            .unwrap();
        editor.execute(answer, action["command"]["arguments"].clone());
    }
    let chat = ".bufmate/chat/chat.md";
    editor.until(|editor| editor.text(chat).contains("**Stopped**").then_some(()));
    editor
        .text(chat)
        .has("## You: make files")
        .has("`touch yes` ✓")
        .has("`touch no` ✗")
        .lacks("Waiting for you");
    assert!(project.has("yes") && !project.has("no") && !project.has("never"));
    assert!(editor.received("bufmate/chat/event").is_empty());
}

#[test]
fn every_workspace_folder_is_inside() {
    let project = Project::new(&[("a.txt", "needle\n"), ("../outside/b.txt", "needle\n")]);
    let mut editor = project.editor(Kind::Helix, "ask");
    let folder =
        json!([{"uri": url::Url::from_file_path(&project.outside).unwrap(), "name": "second"}]);
    editor.notify(
        "workspace/didChangeWorkspaceFolders",
        json!({"event": {"added": folder, "removed": []}}),
    );
    editor.ask("find");
    editor.tool("Grep", json!({"pattern": "needle"})).has("a.txt:1").has("outside/b.txt:1");
    editor.tool("Read", file("b.txt")).has("needle");
    editor.done();
    editor.notify(
        "workspace/didChangeWorkspaceFolders",
        json!({"event": {"added": [], "removed": folder}}),
    );
    editor.ask("again");
    editor.tool_answered("Read", file("../outside/b.txt"), "deny").1.has("declined");
}

#[test]
fn exit_end_of_input_and_a_signal_each_leave_no_child() {
    let endings: [fn(&mut Editor); 3] = [
        |editor| {
            editor.ok("shutdown", Value::Null);
            editor.notify("exit", Value::Null);
        },
        |editor| editor.close_input(),
        |editor| assert_eq!(unsafe { libc::kill(editor.pid() as i32, libc::SIGTERM) }, 0),
    ];
    for end in endings {
        let project = Project::new(&[]);
        let mut editor = project.editor(Kind::Helix, "yolo");
        editor.ask("go");
        editor.tool("Bash", command("sleep 300 & echo $! > background"));
        editor.model().call(
            "Bash",
            command("trap '' TERM; sleep 300 & echo $! > foreground; echo started; wait"),
        );
        editor.event("toolOutput");
        end(&mut editor);
        assert_eq!(editor.exit_code(), Some(0));
        eventually("both are gone", || {
            !is_alive(&project.read("background")) && !is_alive(&project.read("foreground"))
        });
    }
}

#[test]
fn a_dead_model_server_fails_the_turn_and_not_the_server() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let project = Project::new(&[])
        .with_env("BUFMATE_BASE_URL", format!("http://{closed}/v1"))
        .with_settings("retries = 0");
    let mut editor = project.editor(Kind::Neovim, "ask");
    editor.ask("hello");
    let ended = editor.event("turnEnded");
    assert_eq!(ended["outcome"], "failed");
    ended["message"].as_str().unwrap().has(&closed.to_string()).has("refused");
    editor.slash("/help").has("/model");
}

#[test]
fn completion_offers_commands_arguments_and_files() {
    let project = Project::new(&[
        ("src/main.rs", ""),
        ("my main.txt", ""),
        ("hidden/main.c", ""),
        (".bufmate/commands/Ship.md", "Ship it"),
    ])
    .with_settings("models = ['openai/other']\npermissions.deny = ['Read(hidden/**)']");
    let mut editor = project.editor(Kind::Glue, "ask");
    let mut complete = |text: &str| {
        let found = editor.ok("bufmate/chat/complete", json!({"text": text}));
        let labels: Vec<&str> = found["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["label"].as_str().unwrap())
            .collect();
        format!("{} -> {}", found["replace"].as_str().unwrap(), labels.join(" "))
    };
    assert_eq!(complete("/mo"), "/mo -> /model /mode");
    assert_eq!(complete("/sh"), "/sh -> /ship");
    assert_eq!(complete("/mode y"), "y -> yolo");
    assert_eq!(complete("/model "), " -> compatible/scripted openai/other");
    assert_eq!(complete("see @mai"), "@mai -> @src/main.rs @\"my main.txt\"");
    assert_eq!(complete("mail a@mai"), " -> ");
}

#[test]
fn a_built_in_command_keeps_its_name_and_the_custom_one_gets_a_prefix() {
    let project = Project::new(&[
        (".bufmate/commands/tasks.md", "List my $ARGUMENTS."),
        (".bufmate/commands/ship.md", "Ship it."),
        (".bufmate/skills/redo/SKILL.md", "---\ndescription: Again\n---\nDo it again."),
    ]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.slash("/tasks").has("Nothing runs in the background");
    editor.slash("/help").has("`/custom:tasks`").has("`/custom:redo`").has("`/ship`");
    for (typed, labels) in [
        ("/tas", &["/tasks", "/custom:tasks"][..]),
        ("/shi", &["/ship"]),
        ("/custom:", &["/custom:redo", "/custom:ship", "/custom:tasks"]),
    ] {
        let found = editor.ok("bufmate/chat/complete", json!({"text": typed}));
        let items = found["items"].as_array().unwrap().iter();
        assert_eq!(Vec::from_iter(items.map(|item| item["label"].as_str().unwrap())), labels);
    }
    for (typed, sent) in [
        ("/custom:tasks chores", "List my chores."),
        ("/custom:ship", "Ship it."),
        ("/custom:redo", "Follow the skill `redo`"),
    ] {
        editor.ask(typed);
        editor.peek().news().has(sent);
        editor.done();
    }
    project.run(&["/custom:undo"]).wait().stderr.has("there is no command /custom:undo");
}

#[test]
fn a_lone_cr_ends_a_line_for_a_client_that_counts_as_lsp_says() {
    let project = Project::new(&[("a.txt", "one\ntwo\n")]);
    let mut editor = project.editor(Kind::VsCode, "yolo");
    editor.open("a.txt");
    for (version, (line, text)) in [(0, "0"), (0, "cr\r"), (1, "1"), (2, "2")].iter().enumerate() {
        let at = json!({"line": line, "character": 0});
        let document = json!({"uri": editor.uri("a.txt"), "version": 10 + version});
        let changes = json!([{"range": {"start": at, "end": at}, "text": text}]);
        editor.notify(
            "textDocument/didChange",
            json!({"textDocument": document, "contentChanges": changes}),
        );
    }
    editor.ask("go");
    editor.tool("Read", file("a.txt")).has("10one\n2\t2two\n");
}
