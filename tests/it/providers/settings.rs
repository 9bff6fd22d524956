//! How the model, its key and its options are chosen.

use super::*;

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
