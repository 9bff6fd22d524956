//! Transcripts, resuming, compaction, instructions and slash commands.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn one_turn(project: &Project, arguments: &[&str], answer: &str) -> (String, Finished) {
    let mut run = project.run(arguments);
    let request = run.request();
    let body = request.body.to_string();
    request.say(answer);
    (body, run.wait().success())
}

#[test]
fn chats_are_listed_resumed_renamed_exported_replayed_and_deleted() {
    let project = Project::new(&[]);
    let mut run = project.run(&["--mode", "yolo", "Count once"]);
    run.tool("Bash", command("echo x >> count; echo counted"));
    run.done();
    let path = project.last_transcript();
    assert_eq!(
        [&path, path.parent().unwrap()]
            .map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
        [0o600, 0o700]
    );
    let first = project.read(&path);
    first.lines().next().unwrap().has(r#""version":1"#);

    one_turn(&project, &["--resume", "last", "More"], "Again.").0.has("Count once").has("counted");
    assert!(project.read(&path).starts_with(&first));
    assert_eq!(project.json(&["chats"])[0]["title"], "Count once");
    project.bufmate(&["chats", "rename", "last", "计数"]).success();
    project.bufmate(&["chats"]).stdout.has("计数");
    project
        .bufmate(&["chats", "export", "last"])
        .stdout
        .has("# 计数")
        .has("## You: More")
        .has("Again.");
    project
        .bufmate(&["chats", "replay", "last"])
        .stdout
        .has("> Count once")
        .has("Bash echo x")
        .has("counted")
        .has("Again.");
    assert_eq!(project.read("count"), "x\n");
    project.bufmate(&["chats", "delete", "last"]).success();
    assert!(!path.exists());
    project.run(&["--resume", "last", "x"]).wait().exits(2).stderr.has("no chats");
}

#[test]
fn an_editor_gets_a_resumed_chats_events_and_a_second_writer_is_refused() {
    let project = Project::new(&[]);
    one_turn(&project, &["Earlier"], "Indeed.");
    let mut editor = project.editor(Kind::Glue, "ask");
    let chat = editor.ok("bufmate/chat/list", json!({}))["chats"][0].clone();
    editor.ok("bufmate/chat/resume", chat.clone())["events"]
        .to_string()
        .has("Earlier")
        .has("Indeed.");
    project.run(&["--resume", "last", "x"]).wait().exits(2).stderr.has("open in another bufmate");
    project.bufmate(&["chats", "delete", "last"]).exits(2);

    editor.ok("bufmate/chat/rename", json!({"chatId": chat["chatId"], "title": "Named"}));
    editor.ok("bufmate/chat/export", chat.clone())["markdown"].as_str().unwrap().has("# Named");
    editor.ok("bufmate/chat/delete", chat);
    editor.slash("/chats").has("no chats");
}

#[test]
fn a_killed_command_is_interrupted_and_never_run_again() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("go");
    editor.model().calls(&[
        ("Bash", command("echo x >> count; echo started; exec sleep 300")),
        ("Bash", command("touch second")),
    ]);
    editor.event("toolOutput");
    editor.ask("typed meanwhile");
    drop(editor);
    let mut run = project.run(&["--mode", "yolo", "--resume", "last", "go on"]);
    assert!(run.peek().results().iter().all(|result| result.starts_with("Interrupted")));
    run.peek().news().has("typed meanwhile");
    run.done();
    assert!(project.read("count") == "x\n" && !project.has("second"));
}

#[test]
fn a_damaged_record_costs_that_record_alone() {
    let project = Project::new(&[("a.txt", "content\n")]);
    let mut run = project.run(&["First"]);
    run.tool("Read", file("a.txt"));
    run.done();
    let path = project.last_transcript();
    let whole = project.read(&path);
    for at in 0..whole.lines().count() {
        let lines = whole.lines().enumerate().map(|(number, line)| {
            format!("{}\n", if number == at { &line[..line.len() / 2] } else { line })
        });
        let damaged = lines.collect::<String>() + r#"{"ro"#;
        project.write(&path, &damaged);
        let (body, finished) = one_turn(&project, &["--resume", "last", "Second"], "Survived.");
        finished.stderr.has("Skipped 2 damaged records");
        assert!(
            ["First", "content", "Done."].iter().filter(|part| body.contains(*part)).count() >= 2,
            "line {at}: {body}"
        );
        assert!(project.read(&path).starts_with(&damaged));
    }
    one_turn(&project, &["--resume", "last", "Third"], "Yes.").0.has("Survived.");

    project.write(&path, whole.replacen(r#""version":1"#, r#""version":99"#, 1));
    project.run(&["--resume", "last", "x"]).wait().exits(2).stderr.has("newer bufmate");
}

#[test]
fn edits_that_died_in_an_unsaved_buffer_are_offered_again_once() {
    let project = Project::new(&[("lost.txt", "a\n"), ("saved.txt", "a\n")]);
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("saved.txt", "a", "b"));
    editor.save("saved.txt");
    editor.tool("Edit", edit("lost.txt", "a", "b"));
    editor.tool("Edit", edit("lost.txt", "b", "b\nc"));
    editor.tool("Write", write("new.txt", "new\n"));
    let chat = json!({"chatId": editor.chat_id});
    drop(editor);

    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ok("bufmate/chat/resume", chat.clone());
    editor.answer("once")["detail"].as_str().unwrap().has("-a\n+b\n+c");
    editor.answer("once")["title"].as_str().unwrap().has("new.txt");
    editor.event("turnEnded");
    assert_eq!([editor.text("lost.txt"), editor.text("new.txt")], ["b\nc\n", "new\n"]);
    drop(editor);

    let mut editor = project.editor(Kind::Helix, "edit");
    editor.chat_id = chat["chatId"].clone();
    editor.ask("next");
    editor.done();
}

#[test]
fn a_full_disk_is_reported_and_loses_nothing() {
    let big = "x".repeat(110_000);
    let project = Project::new(&[("a.txt", "a\n"), ("linked.txt", "a\n")]);
    project.sh("ln linked.txt other-name");
    // A limit on file size fails a write half-way, as a full disk does.
    let mut run = Run::start(|url| {
        let mut command = project.program("sh", Some(url));
        command.args([
            "-c",
            "trap '' XFSZ; ulimit -f 100; exec \"$0\" run --mode edit go",
            &Project::binary(),
        ]);
        command
    });
    for name in ["a.txt", "linked.txt"] {
        run.tool("Edit", edit(name, "a", &big)).has("cannot write").has("too large");
        assert_eq!(project.read(name), "a\n");
    }
    run.done().stderr.has("This chat is not being saved");
    project.sh("ls -A").lacks(".bufmate-");
    one_turn(&project, &["--resume", "last", "x"], "Ok.").1.stderr.lacks("damaged");
}

#[test]
fn two_thousand_calls_fit_in_a_32k_context_and_the_prefix_changes_only_at_compactions() {
    let project = Project::new(&[("a.txt", &"a line of text\n".repeat(20))])
        .with_settings("context_tokens = 32000\nmax_steps = 1000");
    let mut run = project.run(&["The goal is marmalade."]);
    let (mut calls, mut compactions, mut previous) = (0, 0, None::<Value>);
    while calls < 2000 {
        let request = run.request();
        assert!(request.body.to_string().len() < 32_000 * 4);
        if request.tool_names().is_empty() {
            compactions += 1;
            previous
                .iter_mut()
                .for_each(|body| body["messages"].as_array_mut().unwrap().truncate(1));
            request.say("We decided on oranges.");
            run.peek().news().has("marmalade").has("oranges").has("- a.txt");
            continue;
        }
        if let Some(previous) = &previous {
            assert!(
                request.messages().starts_with(previous["messages"].as_array().unwrap())
                    && request.body["tools"] == previous["tools"]
            );
        }
        previous = Some(request.body.clone());
        // The same call over and over would end the turn.
        request.calls(&vec![("Read", json!({"file_path": "a.txt", "limit": 20 + calls})); 10]);
        calls += 10;
    }
    run.done();
    assert!((5..40).contains(&compactions), "{compactions}");
    assert_eq!(project.read(project.last_transcript()).matches(r#""role":"tool""#).count(), 2000);
}

#[test]
fn an_overflow_and_a_command_each_compact() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("The goal.");
    editor.tool("Glob", json!({"pattern": "*"}));
    editor.model().respond(
        400,
        &[],
        include_str!("../fixtures/streams/llamacpp-chat-overflow.json"),
    );
    editor.model().say("First summary.");
    editor.peek().news().has("The goal.").has("First summary.");
    editor.done();

    editor.ask("/compact the tests");
    editor.peek().system().has("the tests");
    editor.model().say("Second summary.");
    editor.event("turnEnded");
    drop(editor);
    one_turn(&project, &["--resume", "last", "x"], "Ok.")
        .0
        .has("The goal.")
        .has("Second summary.")
        .lacks("First summary.");
}

#[test]
fn instructions_come_from_the_user_the_root_and_subfolders() {
    let project = Project::new(&[
        ("../home/.config/bufmate/AGENTS.md", "Mine."),
        ("agents.md", "\u{feff}Root.\r\nRule.\r\n"),
        ("CLAUDE.md", "Shadowed."),
        ("sub/CLAUDE.md", "Deep."),
        ("sub/a.txt", ""),
        ("linked/a.txt", ""),
        ("../outside/private", "Private."),
    ])
    .with_settings("instructions = 'Set.'");
    project.sh("ln -s ../../outside/private linked/AGENTS.md");
    let mut run = project.run(&["go"]);
    run.peek()
        .system()
        .has("Set.")
        .has("Mine.")
        .has(":\nRoot.\nRule.")
        .lacks("Shadowed.")
        .lacks("Deep.");
    run.tool("Read", file("sub/a.txt"));
    run.peek().news().has("sub/CLAUDE.md:\nDeep.");
    for name in ["sub/a.txt", "linked/a.txt"] {
        run.tool("Read", file(name));
        assert_eq!(run.peek().news(), "");
    }
}

#[test]
fn custom_commands_are_markdown_files() {
    let project = Project::new(&[
        (
            ".bufmate/commands/review.md",
            "\u{feff}---\r\nDescription: Look: closely\r\n---\r\nReview $ARGUMENTS now.\r\n",
        ),
        (".bufmate/commands/bad.md", "---\nname: x\n"),
    ]);
    assert_eq!(project.run(&["/Review a.rs"]).peek().prompt(), "Review a.rs now.");
    assert_eq!(project.run(&["/usr/bin/env fails"]).peek().prompt(), "/usr/bin/env fails");
    project.run(&["/reviw"]).wait().exits(2).stderr.has("Did you mean `review`");
    project.run(&["/bad"]).wait().exits(2).stderr.has("bad.md:1");
}

#[test]
fn rewinding_forgets_turns_and_leaves_files() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "edit");
    editor.ask("one");
    editor.done();
    let second = editor.ask("two");
    editor.tool("Write", write("a.txt", "a\n"));
    editor.done();
    editor.ask("three");
    editor.done();
    editor.slash(&format!("/rewind {}", second.as_str().unwrap())).has("forgotten “two”");
    editor.ask("four");
    json!(editor.peek().messages()[1..])
        .to_string()
        .has("one")
        .has("four")
        .lacks("two")
        .lacks("three");
    assert_eq!(editor.text("a.txt"), "a\n");
}

/// Later versions must open these. Add a folder for a new format; never change an old one.
#[test]
fn what_the_first_format_stored_still_opens() {
    let project = Project::new(&[("price.sh", "cost=2\n")]);
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
    project.sh(&format!(
        "mkdir -p ~/.local/state ~/.config && cp -R {fixtures}/state ~/.local/state/bufmate && cp -R {fixtures}/config ~/.config/bufmate
        cd ~/.local/state/bufmate; for f in *.json* chats/*.jsonl; do sed \"s|/PROJECT|$OLDPWD|g\" $f > new && mv new $f; done"
    ));
    assert_eq!(project.json(&["chats"])[0]["title"], "Raise the cost");
    assert_eq!(project.json(&["grants"]), ["Bash(touch stamp)"]);
    assert_eq!(project.json(&["audit"]).len(), 3);
    project.bufmate(&["chats", "replay", "last"]).stdout.has("+cost=2").has("Approved");

    let (body, finished) = one_turn(&project, &["--resume", "last", "And now?"], "Fine.");
    body.has("Raise the cost").has("cost=1").has("kept reasoning");
    finished.stderr.lacks("damaged");
    project.run(&["--resume", "last", "/undo"]).wait().success();
    assert_eq!(project.read("price.sh"), "cost=1\n");
}

/// Each chat edited a file, ran `mv b.txt d.txt; rm c.txt; echo three >> a.txt`, and undid a
/// second edit. The first was stored without a ledger.
#[test]
fn stored_commands_and_reverts_can_still_be_undone() {
    for folder in ["format-1-commands", "ledger-1"] {
        let project = Project::new(&[("a.txt", "two\nthree\n"), ("d.txt", "moved\n")]);
        let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
        project.sh(&format!(
            "mkdir -p ~/.local/state/bufmate && cd ~/.local/state/bufmate && cp -R {fixtures}/{folder}/chats .
            for f in $(find . -name '*.jsonl'); do sed \"s|/PROJECT|$OLDPWD|g\" $f > new && mv new $f; done"
        ));
        let slash = |text: &str| drop(project.run(&["--resume", "last", text]).wait().success());
        if folder == "ledger-1" {
            slash("/redo");
            assert_eq!(project.read("a.txt"), "two\nfour\n");
            slash("/undo");
        }
        slash("/undo");
        assert_eq!(project.sh("grep . *"), "a.txt:two\nb.txt:moved\nc.txt:gone\n");
        slash("/undo");
        assert_eq!(project.read("a.txt"), "one\n");
    }
}
