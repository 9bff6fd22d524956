//! Which failures are tried again, and which end the turn.

use bufmate::model::{Failure, FailureKind};

use super::*;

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

fn kind(status: u16, body: &str) -> FailureKind {
    Failure::from_response(status, &Default::default(), body).kind
}

#[test]
fn every_known_overflow_message_is_told_from_a_rate_limit() {
    for body in [
        "context_length_exceeded",
        "prompt is too long: 9 tokens",
        "maximum context length is 9",
        "exceeds the context window",
        "The input token count (9) exceeds the maximum",
        "This model's maximum prompt length is 131072 but the request contains 200000 tokens.",
        "Please reduce the length of the messages or completion.",
        "Your request exceeded model token limit: 262144",
        "Input is too long for requested model.",
        "the input length exceeds the context length",
        "Range of input length should be [1, 129024]",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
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
fn geminis_wait_is_read_from_its_error() {
    let limited = json!([{"error": {"message": "Check your plan and billing details.", "details": [{}, {"retryDelay": "7s"}]}}]);
    let wait = Some(std::time::Duration::from_secs(7));
    assert_eq!(kind(429, &limited.to_string()), FailureKind::Transient { wait });
}

#[test]
fn a_budget_stops_a_turn() {
    let project = with("compatible/m").with_settings("budget.tokens = 200");
    let mut run = project.run(&["go"]);
    (0..2).for_each(|_| run.request().call("Read", file("a.txt")));
    run.wait().exits(3).stderr.has("budget of 200 tokens");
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
