//! A chat goes on when a server refuses a part of a request.

use crate::support::*;

fn project(model: &str, settings: &str) -> Project {
    let files = [("a.txt", "a\n"), ("sub/b.txt", "b\n"), ("sub/AGENTS.md", "Be kind.\n")];
    let project = Project::new(&files).with_env("BUFMATE_MODEL", model).with_settings(settings);
    project.write("dot.png", include_bytes!("../fixtures/dot.png"));
    project
}

fn refuse(request: Exchange, status: u16, message: &str) {
    request.respond(status, &[], json!({"error": {"message": message}}).to_string());
}

fn has_image(request: &Exchange) -> bool {
    request.body.to_string().contains("base64")
}

fn roles(request: &Exchange) -> String {
    request.messages().iter().map(|it| it["role"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_refused_image_becomes_a_note_for_that_model_from_then_on() {
    for (status, message) in [
        (400, "Invalid content type. image_url is only supported by certain models."),
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
        (404, "No endpoints found that support image input"),
    ] {
        let project = project("compatible/m", "");
        let mut editor = project.editor(Kind::Glue, "ask");
        editor.ask("go");
        editor.model().call("Read", file("dot.png"));
        refuse(editor.model(), status, message);
        assert!(!has_image(editor.peek()));
        editor.peek().result().has("An image is left out");
        editor.tool("Read", file("dot.png")).has("An image is left out");
        editor.done();
        assert_eq!(editor.notices().matches("takes no images").count(), 1);

        editor.ask("again");
        assert!(!has_image(editor.peek()));
        editor.done();
        editor.notices().lacks("images");
        editor.slash("/model compatible/other");
        editor.ask("and you?");
        assert!(has_image(editor.peek()));
        editor.done();

        project.bufmate(&["models", "--forget"]).stdout.has("1 model");
        editor.slash("/model compatible/m");
        editor.ask("once more");
        assert!(has_image(editor.peek()));
    }
}

#[test]
fn one_refused_image_does_not_end_all_images_and_three_do() {
    for message in
        ["image exceeds 5 MB maximum", "You uploaded an unsupported image.", "Bad request"]
    {
        let project = project("compatible/m", "");
        for shade in [1, 2, 3] {
            let parts: [&[u8]; 3] = [
                b"GIF89a\x01\0\x01\0\x80\0\0",
                &[shade; 6],
                b",\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;",
            ];
            project.write(format!("{shade}.gif"), parts.concat());
        }
        let mut run = project.run(&["go"]);
        for name in ["dot.png", "1.gif", "2.gif"] {
            run.request().call("Read", file(name));
            assert!(has_image(run.peek()), "{name}");
            refuse(run.request(), 400, message);
            assert!(!has_image(run.peek()));
        }
        run.tool("Read", file("3.gif")).has("An image is left out");
        run.done().stderr.has("refuses an image").has("takes no images");
    }
}

#[test]
fn what_concerns_one_request_is_not_held_against_the_model() {
    let project = project("anthropic/claude-haiku-4-5", "");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    refuse(
        editor.model(),
        400,
        "Expected `thinking`, but found `tool_use`. A final `assistant` message must start with a thinking block",
    );
    assert_eq!(editor.peek().body.get("thinking"), None);
    refuse(
        editor.model(),
        400,
        "input length and `max_tokens` exceed context limit: 170000 + 50000 > 200000",
    );
    assert_eq!(editor.peek().body["max_tokens"], 15_000);
    editor.model().respond(200, &[], "data: {\"type\": \"content_block_start\", \"content_block\": {\"text\": \"Hi.\"}}\n\ndata: {\"type\": \"message_stop\"}\n\n");
    editor.event("turnEnded");
    editor.ask("again");
    let body = editor.model().body;
    assert_eq!(
        (&body["thinking"]["type"], &body["max_tokens"]),
        (&json!("enabled"), &json!(50_000))
    );
}

#[test]
fn a_mend_that_does_not_help_is_neither_told_nor_kept() {
    let project = project("compatible/m", "");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("Look at @dot.png");
    (0..2).for_each(|_| refuse(editor.model(), 400, "Something else"));
    editor.event("turnEnded")["message"].to_string().has("Something else").has("/rewind");
    editor.notices().lacks("images");
    editor.ask("again");
    assert!(has_image(editor.peek()));
}

#[test]
fn where_a_user_may_not_follow_a_tool_a_note_travels_with_the_result() {
    for (model, refusal) in
        [("compatible/m", Some("Unexpected role 'user' after role 'tool'")), ("mistral/m", None)]
    {
        let project = project(model, "");
        let mut editor = project.editor(Kind::Glue, "ask");
        editor.ask("go");
        editor.model().call("Read", file("sub/b.txt"));
        refusal.into_iter().for_each(|message| refuse(editor.model(), 400, message));
        assert_eq!(roles(editor.peek()), "system user assistant tool");
        editor.peek().result().has("1\tb").has("Be kind.");

        let reply = editor.model();
        editor.ask("My own words.");
        reply.call("Read", file("a.txt"));
        assert!(roles(editor.peek()).ends_with("tool assistant user"));
        editor.peek().news().has("My own words.");
        editor.model().call("Read", file("dot.png"));
        roles(editor.peek()).lacks("tool user");
    }
}

#[test]
fn mistral_gets_ids_of_nine_characters_and_its_thinking_back() {
    let project = project("mistral/m", "");
    let mut run = project.run(&["--json", "go"]);
    let mut reply = run.request();
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]});
    let text = json!({"type": "text", "text": "Looking."});
    reply.delta(json!({"content": [thinking, text]}));
    reply.call("Read", file("a.txt"));
    let said = run.peek().messages()[2].clone();
    assert_eq!(
        (&said["content"], said["tool_calls"][0]["id"].as_str().unwrap().len()),
        (&json!([thinking, text]), 9)
    );
    let finished = run.done();
    assert_eq!(
        [&finished.events("reasoning")[0]["text"], &finished.events("text")[0]["text"]],
        ["Hmm.", "Looking."]
    );
}

#[test]
fn a_refused_field_is_left_out_and_the_rest_stays() {
    let warm = "temperature = 0.5\nreasoning = 'high'\nmax_output_tokens = 9000";
    for (model, message, gone, kept) in [
        (
            "compatible/m",
            "Unsupported parameter: 'temperature'",
            "/temperature",
            "/reasoning_effort",
        ),
        (
            "compatible/m",
            "body.stream_options: Extra inputs are not permitted",
            "/stream_options",
            "/temperature",
        ),
        (
            "compatible/m",
            "Model m does not support parameter reasoningEffort.",
            "/reasoning_effort",
            "/temperature",
        ),
        (
            "compatible/m",
            "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
            "/max_tokens",
            "/max_completion_tokens",
        ),
        (
            "openai/gpt-5.4",
            "Your organization must be verified to generate reasoning summaries.",
            "/reasoning/summary",
            "/reasoning/effort",
        ),
        (
            "anthropic/claude",
            "This model does not support the effort parameter.",
            "/output_config",
            "/thinking",
        ),
        (
            "anthropic/claude",
            "adaptive thinking is not supported on this model",
            "/thinking",
            "/output_config",
        ),
    ] {
        let project = project(model, warm);
        let mut run = project.run(&["go"]);
        assert!(run.peek().body.pointer(gone).is_some(), "{gone}");
        refuse(run.request(), 400, message);
        let body = run.request().body;
        assert!(body.pointer(gone).is_none() && body.pointer(kept).is_some(), "{message}: {body}");
    }
}

#[test]
fn a_refusal_outlasts_the_process_and_another_value_is_tried() {
    let (project, server) = (project("compatible/m", "reasoning = 'xhigh'"), Server::start());
    let project = project.with_env("BUFMATE_BASE_URL", &server.url);
    let mut run = project.run(&["go"]);
    refuse(server.next(), 400, "reasoning_effort does not support 'xhigh'");
    server.next().say("Hi.");
    run.wait().success().stderr.has("refuses `reasoning_effort`");

    let _run = project.run(&["go"]);
    assert_eq!(server.next().body.get("reasoning_effort"), None);
    let project = project.with_settings("reasoning = 'low'");
    let _run = project.run(&["go"]);
    assert_eq!(server.next().body["reasoning_effort"], "low");
}

#[test]
fn a_limit_that_the_server_names_is_kept_to() {
    let project = project("anthropic/claude", "");
    let mut run = project.run(&["go"]);
    refuse(
        run.request(),
        400,
        "max_tokens: 50000 > 8192, which is the maximum allowed number of output tokens for claude-20240620",
    );
    assert_eq!(run.request().body["max_tokens"], 8192);

    let project = project.with_env("BUFMATE_MODEL", "compatible/m");
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    editor.model().call("Read", file("a.txt"));
    refuse(
        editor.model(),
        400,
        "This model's maximum context length is 16384 tokens. Please reduce the length of the messages.",
    );
    editor.model().say("A summary.");
    editor.done();
    editor.notices_until("a context of only 16384 tokens").has("Compacted");
    editor.ask("more");
    editor.done();
    assert_eq!(
        editor.ok("bufmate/chat/status", json!({"chatId": editor.chat_id}))["contextLimit"],
        16384
    );
}

#[test]
fn reasoning_that_is_no_longer_taken_back_is_left_out() {
    let project = project("compatible/m", "");
    let mut run = project.run(&["go"]);
    let think_and_read = |run: &mut Run, thought: &str| {
        let mut reply = run.request();
        reply.delta(json!({"reasoning_content": thought}));
        reply.call("Read", file("a.txt"));
    };
    think_and_read(&mut run, "Stale.");
    refuse(run.request(), 400, "Invalid `signature` in `thinking` block");
    think_and_read(&mut run, "Fresh.");
    run.peek().body.to_string().has("Fresh.").lacks("Stale.");
    refuse(run.request(), 400, "property 'reasoning_content' is unsupported");
    run.peek().body.to_string().lacks("reasoning_content");
}

#[test]
fn a_server_without_a_system_role_or_the_responses_format_is_still_served() {
    let project = project("openai/m", "");
    let mut run = project.run(&["go"]);
    run.request().respond(404, &[], "Not Found");
    assert_eq!(run.peek().path, "/v1/chat/completions");
    refuse(run.request(), 400, "System role not supported");
    assert_eq!(roles(run.peek()), "user");
    run.peek().news().has("You are bufmate").has("go");
    run.done().stderr.has("no Responses endpoint").has("no system message");
}

#[test]
fn what_cannot_be_mended_names_the_way_out() {
    let project = project("compatible/m", "");
    let upstream = json!({"error": {"message": "Provider returned error", "metadata": {"raw": r#"{"error": {"message": "The real cause"}}"#}}});
    for (status, body, told) in [
        (400, r#"{"error": "m does not support tools"}"#.to_owned(), "profile = \"chat\""),
        (400, "The input is too long".to_owned(), "larger context"),
        (400, upstream.to_string(), "Provider returned error: The real cause"),
        (429, "You have reached your monthly spend limit".to_owned(), "spend limit"),
        (
            500,
            r#"{"error": {"code": "cyber_policy", "message": "Flagged."}}"#.to_owned(),
            "Flagged.",
        ),
    ] {
        let mut run = project.run(&["go"]);
        run.request().respond(status, &[], body);
        run.wait().exits(1).stderr.has(told).lacks("Retrying");
    }
}
