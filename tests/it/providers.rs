//! What each vendor needs from a client, against mocks built from their specifications.

use crate::support::*;

const PNG: &[u8] = include_bytes!("../fixtures/dot.png");

fn with(model: &str) -> Project {
    let project = Project::new(&[("a.txt", "a\n")])
        .with_env("BUFMATE_MODEL", model)
        .with_env("BUFMATE_API_KEY", "the-key");
    project.write("dot.png", PNG);
    project
}

fn events(mut exchange: Exchange, events: &[Value]) {
    events.iter().for_each(|event| exchange.event(event.clone()));
}

fn claude_thinks_and_reads(exchange: Exchange) {
    let start = |index: u8, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index: u8, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200});
    events(
        exchange,
        &[
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "ping"}),
            start(0, json!({"type": "thinking", "thinking": ""})),
            delta(0, json!({"type": "thinking_delta", "thinking": "Hmm."})),
            delta(0, json!({"type": "signature_delta", "signature": "signed"})),
            start(1, json!({"type": "redacted_thinking", "data": "sealed"})),
            start(2, json!({"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {}})),
            start(3, json!({"type": "tool_use", "id": "toolu_2", "name": "Read", "input": {}})),
            delta(2, json!({"type": "input_json_delta", "partial_json": "{\"file_path\":"})),
            delta(3, json!({"type": "input_json_delta", "partial_json": ""})),
            delta(2, json!({"type": "input_json_delta", "partial_json": "\"dot.png\"}"})),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 50}}),
            json!({"type": "message_stop"}),
        ],
    );
}

fn claude_stops(exchange: Exchange, reason: &str) {
    let text = json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "So."}});
    events(
        exchange,
        &[
            text,
            json!({"type": "message_delta", "delta": {"stop_reason": reason}}),
            json!({"type": "message_stop"}),
        ],
    );
}

#[test]
fn anthropic_gets_its_thinking_back_with_caching_images_and_costs() {
    let project = with("anthropic/claude").with_settings(
        "reasoning = 'high'\n[price]\ninput = 3\noutput = 15\ncache_read = 0.3\ncache_write = 3.75",
    );
    let mut run = project.run(&["--json", "go"]);
    let first = run.request();
    assert_eq!(
        (
            first.path.as_str(),
            first.headers["x-api-key"].as_str(),
            first.headers["anthropic-version"].as_str()
        ),
        ("/v1/messages", "the-key", "2023-06-01")
    );
    assert_eq!(
        (
            &first.body["thinking"]["type"],
            &first.body["output_config"]["effort"],
            &first.body["cache_control"]["type"]
        ),
        (&json!("adaptive"), &json!("high"), &json!("ephemeral"))
    );
    assert!(first.body.get("temperature").is_none());
    let prefix = (first.body["system"].clone(), first.body["tools"].clone());
    claude_thinks_and_reads(first);

    let second = run.request();
    let [_, said, results] = second.messages() else { panic!("{}", second.body) };
    assert_eq!(
        (&said["content"][0], &said["content"][1]),
        (
            &json!({"type": "thinking", "thinking": "Hmm.", "signature": "signed"}),
            &json!({"type": "redacted_thinking", "data": "sealed"})
        )
    );
    assert_eq!(
        (
            &results["content"][0]["content"][1]["source"]["media_type"],
            &results["content"][1]["is_error"]
        ),
        (&json!("image/png"), &json!(true))
    );
    let history = second.messages().to_vec();
    claude_stops(second, "pause_turn");
    claude_stops(run.request(), "end_turn");
    let finished = run.wait().success();
    assert_eq!(finished.events("reasoning")[0]["text"], "Hmm.");
    finished.events("status").pop().unwrap()["summary"]
        .as_str()
        .unwrap()
        .has("1.2k in (1.0k cached), 50 out")
        .has("$0.002");

    let mut run = project.run(&["--resume", "last", "again"]);
    let resumed = run.request();
    assert_eq!(
        (&resumed.messages()[..3], (resumed.body["system"].clone(), resumed.body["tools"].clone())),
        (&history[..], prefix)
    );
    claude_stops(resumed, "refusal");
    run.wait().exits(1).stderr.has("refused");

    let mut run = project.run(&["--resume", "last", "--model", "gemini/flash", "now you"]);
    let foreign = run.request();
    foreign
        .body
        .to_string()
        .lacks("signed")
        .lacks("sealed")
        .has("skip_thought_signature_validator");
    let roles: Vec<&str> = foreign
        .messages()
        .iter()
        .take(6)
        .map(|message| message["role"].as_str().unwrap())
        .collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "tool", "user"]);
    foreign.messages()[5]["content"][1]["image_url"]["url"]
        .as_str()
        .unwrap()
        .has("data:image/png;base64,");
}

#[test]
fn openai_gets_its_items_back_unchanged() {
    let project = with("openai/gpt-5.4");
    let mut run = project.run(&["Look at @dot.png"]);
    let first = run.request();
    assert_eq!(
        (first.path.as_str(), &first.body["store"], &first.body["include"][0]),
        ("/v1/responses", &json!(false), &json!("reasoning.encrypted_content"))
    );
    assert_eq!(
        (first.headers["authorization"].as_str(), &first.messages()[1]["content"][1]["type"]),
        ("Bearer the-key", &json!("input_image"))
    );
    assert_eq!(
        (&first.messages()[0]["role"], first.body.get("instructions")),
        (&json!("system"), None)
    );
    let cache_key = first.body["prompt_cache_key"].clone();
    let items = [
        json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "sealed", "summary": []}),
        json!({"type": "message", "role": "assistant", "phase": "commentary", "content": [{"type": "output_text", "text": "Looking."}]}),
        json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "Read", "arguments": "{\"file_path\": \"a.txt\"}"}),
    ];
    let done = items.iter().map(|item| json!({"type": "response.output_item.done", "item": item}));
    events(
        first,
        &done.chain([json!({"type": "response.completed", "response": {}})]).collect::<Vec<_>>(),
    );
    let second = run.request();
    assert_eq!(
        (
            &second.messages()[2..5],
            &second.messages()[5]["output"],
            &second.body["prompt_cache_key"]
        ),
        (&items[..], &json!("1\ta\n"), &cache_key)
    );

    let unfinished = json!({"type": "response.output_item.added", "item": {"type": "function_call", "call_id": "c2", "name": "Diagnostics", "arguments": ""}});
    events(
        second,
        &[
            unfinished,
            json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}}),
        ],
    );
    run.request().messages().last().unwrap()["output"]
        .as_str()
        .unwrap()
        .has("did not run")
        .has("cut off");
}

#[test]
fn ollama_is_told_a_context_that_the_model_has() {
    let project = with("ollama/small");
    let mut run = project.run(&["go"]);
    run.try_request().unwrap().respond(
        200,
        &[],
        json!({"model_info": {"llama.context_length": 8192}}).to_string(),
    );
    let first = run.request();
    assert_eq!(
        (first.path.as_str(), &first.body["options"]["num_ctx"]),
        ("/api/chat", &json!(8192))
    );
    let call = |name: &str| json!({"message": {"thinking": "So.", "tool_calls": [{"function": {"index": 0, "name": "Read", "arguments": file(name)}}]}});
    first.respond(
        200,
        &[],
        format!("{}\n{}\n{}\n", call("a.txt"), call("dot.png"), json!({"done": true})),
    );
    let second = run.request();
    assert_eq!(
        (
            &second.messages()[2]["thinking"],
            second.results().len(),
            second.messages()[4]["images"].as_array().unwrap().len()
        ),
        (&json!("So.So."), 2, 1)
    );
    drop(run);

    let mut run = project.run(&[&"word ".repeat(10_000)]);
    run.try_request().unwrap().respond(
        200,
        &[],
        json!({"model_info": {"llama.context_length": 8192}}).to_string(),
    );
    run.wait().exits(1).stderr.has("does not fit in the context of 8192");
}

#[test]
fn gemini_calls_have_no_index_and_a_signature_that_may_come_alone() {
    let project = with("gemini/flash");
    let mut run = project.run(&["go"]);
    let (mut reply, signature) =
        (run.request(), json!({"google": {"thought_signature": "signed"}}));
    let read = json!({"name": "Read", "arguments": file("a.txt").to_string()});
    reply.delta(json!({"tool_calls": [{"id": "", "function": read}]}));
    reply.delta(json!({"tool_calls": [{"extra_content": signature}]}));
    reply.delta(json!({"tool_calls": [{"id": "", "function": read}]}));
    reply.finish("stop");
    let next = run.request();
    assert_eq!(
        (next.results(), &next.messages()[2]["tool_calls"][0]["extra_content"]),
        (vec!["1\ta\n".to_owned(); 2], &signature)
    );
}

#[test]
fn deepseek_gets_reasoning_content_on_every_tool_turn() {
    let project = with("deepseek/flash");
    let mut run = project.run(&["--json", "go"]);
    let mut reply = run.request();
    reply.delta(json!({"reasoning_content": "Think."}));
    reply.call("Read", file("a.txt"));
    run.request().call("Read", file("a.txt"));
    let mut last = run.request();
    assert_eq!([2, 4].map(|at| last.messages()[at]["reasoning_content"].clone()), ["Think.", ""]);
    last.event(json!({"choices": [{"delta": {"content": "Ok."}, "finish_reason": "stop"}]}));
    events(
        last,
        &[
            json!({"choices": [], "usage": {"prompt_tokens": 90, "completion_tokens": 1, "prompt_cache_hit_tokens": 64}}),
        ],
    );
    assert_eq!(run.wait().success().events("status").pop().unwrap()["usage"]["cachedTokens"], 64);
}

#[test]
fn openrouter_has_comments_reasoning_details_costs_and_errors_inside_200() {
    let project = with("openrouter/vendor/model").with_settings("budget.usd = 1");
    let mut run = project.run(&["go"]);
    let mut reply = run.request();
    assert_eq!(reply.body["model"], "vendor/model");
    reply.send(": OPENROUTER PROCESSING\n\n");
    reply.delta(
        json!({"reasoning": "a", "reasoning_details": [{"type": "reasoning.text", "text": "a"}]}),
    );
    reply.delta(json!({"reasoning": "b", "reasoning_details": [{"type": "reasoning.text", "text": "b", "signature": "s"}, {"type": "reasoning.encrypted", "data": "e"}]}));
    let call = json!({"index": 0, "id": "c", "function": {"name": "Read", "arguments": file("a.txt").to_string()}});
    events(
        reply,
        &[
            json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}], "usage": {"prompt_tokens": 1, "cost": 0.25}}),
        ],
    );
    let next = run.request();
    assert_eq!(
        next.messages()[2]["reasoning_details"],
        json!([{"type": "reasoning.text", "text": "ab", "signature": "s"}, {"type": "reasoning.encrypted", "data": "e"}])
    );
    events(next, &[json!({"error": {"code": 402, "message": "Insufficient credits"}})]);
    run.wait().exits(1).stderr.has("Insufficient credits").has("$0.250");
}

#[test]
fn calls_with_repeated_indexes_and_ids_stay_apart() {
    let project = with("compatible/o3-mini").with_settings("max_output_tokens = 500");
    let mut run = project.run(&["go"]);
    for _ in 0..2 {
        let mut reply = run.request();
        assert_eq!(
            (&reply.body["max_completion_tokens"], reply.body.get("max_tokens")),
            (&json!(500), None)
        );
        for id in ["call_0", "call_1"] {
            reply.delta(json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": "Read", "arguments": "{\"file_path\":"}}]}));
            reply.delta(
                json!({"tool_calls": [{"index": 0, "function": {"arguments": "\"a.txt\"}"}}]}),
            );
        }
        reply.finish("tool_calls");
        assert_eq!(run.peek().results(), ["1\ta\n"; 2]);
    }
}

#[test]
fn passing_failures_are_retried_with_the_same_request_and_no_repeated_text() {
    let project = with("compatible/m").with_settings("idle_timeout = 1\nretries = 9");
    let mut run = project.run(&["--json", "--mode", "yolo", "go"]);
    let first = run.request();
    let body = first.body.clone();
    first.respond(429, &["Retry-After: 100", "retry-after-ms: 7"], "slow down");
    run.request().respond(529, &["Retry-After: Wed, 21 Oct 2015 07:28:00 GMT"], "overloaded");
    let mut cut = run.request();
    cut.delta(json!({"content": "One two "}));
    cut.delta(json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "Bash", "arguments": "{\"command\": \"touch ran\"}"}}]}));
    drop(cut);
    let mut stalled = run.request();
    stalled.delta(json!({"content": "One "}));
    run.request().respond(400, &["x-should-retry: true", "Retry-After: 0"], "odd");
    let last = run.request();
    assert_eq!(last.body, body);
    last.say("One two three.");

    let finished = run.wait().success();
    assert_eq!(
        finished
            .events("text")
            .iter()
            .map(|event| event["text"].as_str().unwrap())
            .collect::<String>(),
        "One two three."
    );
    let retries = finished.events("retry");
    assert_eq!(
        (retries.len(), &retries[0]["delayMs"], &retries[1]["delayMs"]),
        (5, &json!(7), &json!(0))
    );
    retries[3]["reason"].as_str().unwrap().has("sent nothing for 1 s");
    assert!(!project.has("ran"));
}

#[test]
fn a_retry_that_goes_another_way_takes_the_old_text_back() {
    let project = with("compatible/m");
    let mut run = project.run(&["go"]);
    events(
        run.request(),
        &[
            json!({"choices": [{"delta": {"content": "First try"}}]}),
            json!({"type": "error", "error": {"type": "overloaded_error"}}),
        ],
    );
    run.request().say("Second try");
    run.wait().success();
    project.bufmate(&["chats", "export", "last"]).stdout.has("Second try").lacks("First try");
}

#[test]
fn lasting_failures_fail_the_turn_at_once() {
    let project = with("compatible/m").with_env("BUFMATE_API_KEY", "a-key-that-is-echoed");
    for (status, header, body, told) in [
        (
            401,
            "A: b",
            r#"{"error": {"message": "a-key-that-is-echoed is wrong"}}"#,
            "[redacted] is wrong",
        ),
        (402, "A: b", "", "no credit"),
        (429, "Retry-After: 3600", "", "wait 3600 s"),
        (500, "x-should-retry: false", "broken", "broken"),
        (200, "Content-Type: text/html", "<html>Welcome</html>", "not a model's stream"),
        (200, "A: b", "data: [DONE]\n\n", "empty reply"),
    ] {
        let mut run = project.run(&["go"]);
        run.request().respond(status, &[header], body);
        run.wait().exits(1).stderr.has(told);
    }
}

#[test]
fn every_known_overflow_message_is_told_from_a_rate_limit() {
    use bufmate::model::{Failure, FailureKind};
    let kind = |status, body: &str| Failure::from_response(status, &Default::default(), body).kind;
    for body in [
        "context_length_exceeded",
        "prompt is too long: 9 tokens",
        "maximum context length is 9",
        "exceeds the context window",
        "The input token count (9) exceeds the maximum",
    ] {
        assert_eq!(
            (kind(400, body), kind(429, body)),
            (FailureKind::Overflow, FailureKind::Transient { wait: None }),
            "{body}"
        );
    }
    assert_eq!(
        [413, 408, 409, 422].map(|status| kind(status, "")),
        [FailureKind::Overflow, kind(503, ""), kind(503, ""), FailureKind::Final]
    );
}

#[test]
fn a_budget_stops_a_turn() {
    let project = with("compatible/m").with_settings("budget.tokens = 200");
    let mut run = project.run(&["go"]);
    (0..2).for_each(|_| run.request().call("Read", file("a.txt")));
    run.wait().exits(3).stderr.has("budget of 200 tokens");
}

#[test]
fn a_key_comes_from_a_command_and_stays_out_of_the_transcript() {
    let project = Project::new(&[("leak.txt", "key-from-a-command\n")])
        .with_settings("api_key_command = 'echo key-from-a-command'");
    let mut run = project.run(&["go"]);
    assert_eq!(run.peek().headers["authorization"], "Bearer key-from-a-command");
    run.tool("Read", file("leak.txt"));
    run.done();
    project.read(project.last_transcript()).has("[redacted]").lacks("key-from-a-command");
}

#[test]
fn a_proxy_variable_is_honoured() {
    let project = Project::new(&[]).with_env("BUFMATE_BASE_URL", "http://model.invalid/v1");
    let mut run = Run::start(|proxy| {
        let mut command = project.program(&Project::binary(), Some(proxy));
        command.args(["run", "go"]).env("HTTP_PROXY", proxy);
        command
    });
    assert_eq!(run.peek().path, "http://model.invalid/v1/chat/completions");
}

#[test]
fn with_nothing_configured_a_vendor_key_or_a_local_server_is_found() {
    let project = Project::new(&[]);
    let start = |variables: &[(&str, &str)]| {
        Run::start(|url| {
            let mut command = project.program(&Project::binary(), None);
            command
                .args(["run", "go"])
                .envs(variables.iter().map(|(name, value)| (name, value.replace("URL", url))));
            command
        })
    };
    let request =
        start(&[("ANTHROPIC_API_KEY", "vendor-key"), ("BUFMATE_BASE_URL", "URL")]).request();
    assert_eq!(
        (request.path.as_str(), request.headers["x-api-key"].as_str()),
        ("/v1/messages", "vendor-key")
    );

    let ollama = json!({"models": [{"name": "nomic-embed", "digest": "d"}, {"name": "coder", "digest": "d"}]});
    for (listing, path) in
        [(ollama, "/api/chat"), (json!({"data": [{"id": "coder"}]}), "/v1/chat/completions")]
    {
        let mut run = start(&[("BUFMATE_DISCOVERY", "URL")]);
        let chat = std::iter::from_fn(|| run.try_request()).find_map(|request| {
            match request.body["stream"] == true {
                true => Some(request),
                false => {
                    request.respond(200, &[], listing.to_string());
                    None
                }
            }
        });
        assert_eq!(
            chat.map(|chat| (chat.path, chat.body["model"].clone())),
            Some((path.to_owned(), json!("coder")))
        );
    }
}

#[test]
fn switching_model_keeps_the_chat_and_sends_no_key_to_another_provider() {
    let ollama = Server::start();
    let project = with("compatible/first").with_env("OLLAMA_HOST", &ollama.url);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("one");
    editor.done();
    editor.slash("/model nobody/x").has("not one of the providers");
    editor.slash("/model compatible/second").has("next turn uses");
    editor.ask("two");
    assert_eq!(
        (editor.peek().body["model"].clone(), editor.peek().messages().len()),
        (json!("second"), 4)
    );
    editor.done();

    editor.ask("/model ollama/local");
    drop(ollama.next());
    editor.event("turnEnded");
    editor.ask("three");
    drop(ollama.next());
    assert!(!ollama.next().checked().headers.contains_key("authorization"));
}

#[test]
fn profiles_shorten_the_prompt() {
    let project = with("compatible/m");
    let [full, small, chat] = ["full", "small", "chat"]
        .map(|profile| project.run(&["--profile", profile, "go"]).request());
    assert_eq!(
        (small.tool_names(), chat.body.get("tools")),
        (vec!["Read", "Edit", "Write", "Bash"], None)
    );
    assert!(small.system().len() * 4 < full.system().len());
}

#[test]
fn an_effort_that_a_model_lacks_becomes_the_nearest() {
    for (model, asked, field, sent) in [
        ("openai/gpt-5.4", "max", "/reasoning/effort", "xhigh"),
        ("anthropic/claude-sonnet-5-6", "none", "/output_config/effort", "low"),
    ] {
        let project = with(model).with_settings(&format!("reasoning = '{asked}'"));
        assert_eq!(project.run(&["Go."]).peek().body.pointer(field), Some(&json!(sent)));
    }
}

#[test]
fn claudes_tools_and_prompt_are_marked_for_the_cache_unless_the_server_refuses_that() {
    let project = with("anthropic/claude-sonnet-4-5");
    let mut run = project.run(&["Go."]);
    let first = run.request();
    let last_tool = first.body["tools"].as_array().unwrap().last().unwrap();
    assert!(
        last_tool["cache_control"].is_object()
            && first.body["system"][0]["cache_control"].is_object()
    );
    first.respond(
        400,
        &[],
        r#"{"error": {"message": "cache_control: Extra inputs are not permitted"}}"#,
    );
    run.peek().body.to_string().lacks("cache_control");
}

#[test]
fn a_failure_that_would_only_come_again_is_sent_once() {
    for code in ["bio_policy", "image_too_large"] {
        let project = with("openai/gpt-5.4");
        let mut run = project.run(&["Go."]);
        let error = json!({"code": code, "message": "No."});
        events(run.request(), &[json!({"type": "response.failed", "response": {"error": error}})]);
        assert!(run.try_request().is_none());
        run.wait().exits(1);
    }
}

#[test]
fn a_broken_off_call_an_open_thought_and_a_passing_404_lose_nothing() {
    let project = Project::new(&[("a.txt", "a\n")]);
    let mut run = project.run(&["Go."]);
    let mut cut = run.request();
    cut.delta(json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "Read", "arguments": "{\"file_pa"}}]}));
    cut.send("data: [DONE]\n\n");
    drop(cut);
    assert!(run.peek().results().is_empty());
    run.tool("Read", file("a.txt"));
    run.request().respond(404, &[], "no route");
    run.request().say("<think>It says a.");
    run.wait().success().stdout.has("It says a.");
}
