//! Tools that are sent by name only.

use crate::support::*;

#[test]
fn the_first_request_is_small_and_a_search_leaves_the_prefix_alone() {
    let project = Project::new(&[]);
    let mut run = project.run_in("ask");
    let core =
        ["Read", "Edit", "Write", "Glob", "Grep", "Bash", "WebFetch", "ToolSearch", "CallTool"];
    assert_eq!(run.peek().tool_names(), core);
    let first = run.peek().body.clone();
    assert!(first.to_string().len() / 3 < 1900, "{} bytes", first.to_string().len());
    first["tools"][7].to_string().has("Diagnostics").lacks("warnings");

    for query in ["Diagnostics", "select:diagnostics", "compiler errors and warnings"] {
        let found = run.tool("ToolSearch", json!({"query": query}));
        let best: Value = serde_json::from_str(found.lines().next().unwrap()).unwrap();
        assert_eq!(best["name"], "Diagnostics", "{query}");
        assert_eq!(best["input"]["properties"]["file_path"]["type"], "string");
    }
    run.tool("ToolSearch", json!({"query": "zzzz"})).has("No tool matches");
    run.tool("ToolSearch", json!({"query": " "})).has("the query is empty");
    let last = run.peek();
    assert_eq!(
        (&last.body["tools"], &last.messages()[0]),
        (&first["tools"], &first["messages"][0])
    );
    run.done();
}

#[test]
fn rules_events_and_the_audit_log_see_the_tool_inside_a_wrapped_call() {
    let project = Project::new(&[("a.txt", "alpha\n")]);
    let mut run = project.run(&["--mode", "yolo", "--deny", "Bash", "--json", "go"]);
    run.tool("CallTool", json!({"name": "Read", "input": file("a.txt")})).has("alpha");
    run.tool("CallTool", json!({"name": "Read", "input": file("a.txt").to_string()})).has("alpha");
    run.tool("CallTool", json!({"name": "Read", "file_path": "a.txt"})).has("alpha");
    run.tool("CallTool", json!({"name": "Bash", "input": command("touch made")})).has("Denied");
    run.tool("CallTool", json!({"name": "Raed"})).has("There is no tool `Raed`");
    run.tool("CallTool", json!({"input": {}})).has("Bad arguments");
    run.tool("ToolSearch", json!({"query": "Bash"})).lacks(r#""name":"Bash""#);
    let tools =
        |entries: Vec<Value>| entries.iter().map(|entry| entry["tool"].clone()).collect::<Vec<_>>();
    let called = ["Read", "Read", "Read", "Bash", "Raed", "CallTool", "ToolSearch"];
    assert_eq!(tools(run.done().events("toolFinished")), called);
    assert_eq!(tools(project.json(&["audit"])), called);
    assert!(!project.has("made"));
}

#[test]
fn a_wrapped_call_works_on_the_other_wire_formats() {
    let input = json!({"name": "TaskCreate", "input": {"subject": "Paint"}});
    let messages = [
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "c", "name": "CallTool", "input": {}}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": input.to_string()}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
        json!({"type": "message_stop"}),
    ];
    let responses = [
        json!({"type": "response.output_item.done", "item": {"type": "function_call", "call_id": "c", "name": "CallTool", "arguments": input.to_string()}}),
        json!({"type": "response.completed", "response": {}}),
    ];
    let stream = |events: &[Value]| {
        events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>()
    };
    let ollama = json!({"message": {"tool_calls": [{"function": {"name": "CallTool", "arguments": input}}]}, "done": true});
    for (model, reply) in [
        ("anthropic/m", stream(&messages)),
        ("openai/m", stream(&responses)),
        ("ollama/m", format!("{ollama}\n")),
    ] {
        let project = Project::new(&[])
            .with_env("BUFMATE_MODEL", model)
            .with_env("BUFMATE_API_KEY", "the-key");
        let mut run = project.run(&["go"]);
        if model == "ollama/m" {
            run.try_request().unwrap().respond(200, &[], "{}");
        }
        let mut first = run.request();
        let tools = first.body["tools"].clone();
        assert!(
            first.tool_names().contains(&"CallTool") && !first.tool_names().contains(&"TaskCreate")
        );
        first.send(reply);
        drop(first);
        assert_eq!(run.request().body["tools"], tools);
        let entry = &project.json(&["audit"])[0];
        assert_eq!([&entry["tool"], &entry["outcome"]], ["TaskCreate", "ok"], "{model}");
    }
}

#[test]
fn chosen_tools_are_sent_in_full_and_no_others_can_be_reached() {
    let project = Project::new(&[("a.txt", "alpha\n")]);
    let mut run = project.run(&["--tools", "Diagnostics,ToolSearch", "go"]);
    assert_eq!(run.peek().tool_names(), ["Diagnostics", "ToolSearch", "CallTool"]);
    run.tool("ToolSearch", json!({"query": "Read"})).has("No tool matches");
    run.tool("CallTool", json!({"name": "Read", "input": file("a.txt")}))
        .has("There is no tool `Read`");
    run.done();
}
