//! What each vendor needs from a client.

use super::*;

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
