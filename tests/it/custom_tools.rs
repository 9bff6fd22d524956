//! Tools that the settings define.

use crate::support::*;

const NOTE: &str = "
[custom_tools.Note]
description = 'Keep a reminder'
command = 'tee note.json'
[custom_tools.Note.schema]
required = ['text']
properties.text.type = 'string'
";

#[test]
fn the_input_goes_to_stdin_and_never_to_the_shell() {
    let project = Project::new(&[]).with_settings(NOTE);
    project.run_in("edit").tool("Note", json!({"text": "a"})).has("needs the user's approval");
    project
        .run(&["--mode", "plan", "--allow", "Note", "go"])
        .tool("Note", json!({"text": "a"}))
        .has("plan mode");
    assert!(!project.has("note.json"));

    let mut run = project.run(&["--allow", "Note", "go"]);
    run.peek().body["tools"].to_string().has("Note").lacks("reminder");
    run.tool("ToolSearch", json!({"query": "reminder"})).has(r#""required":["text"]"#);
    run.tool("Note", json!({})).has("`text` is missing");
    run.tool("Note", json!({"text": 1})).has("Expected {text: string}");
    let input = json!({"text": "'; touch made; $(touch made) `touch made`\n你好"});
    run.tool("CallTool", json!({"name": "Note", "input": input})).has("你好").has("exit code 0");
    assert_eq!(serde_json::from_str::<Value>(&project.read("note.json")).unwrap(), input);
    assert!(!project.has("made"));
}

#[test]
fn one_from_the_editors_settings_sees_the_agents_edits_and_can_time_out() {
    let project = Project::new(&[("a.txt", "one\n")]);
    let tools = json!({"Show": {"description": "Show", "command": "cat a.txt", "schema": {"properties": {"n": {}}}},
        "Slow": {"description": "Wait", "command": "sleep 300", "timeout": 0.2}});
    let settings = json!({"mode": "yolo", "customTools": tools});
    let mut editor =
        project.editor_with(Kind::Glue, |params| params["initializationOptions"] = settings);
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "two"));
    editor.tool("Show", json!({})).has("two");
    editor.tool("Slow", json!({})).has("timed out after 0.2 s");
}

#[test]
fn a_projects_tool_needs_trust() {
    let project = Project::new(&[(".bufmate/config.toml", NOTE)]);
    project.run_in("yolo").tool("Note", json!({"text": "a"})).has("There is no tool `Note`");
    project.bufmate(&["trust"]).success();
    project.run_in("yolo").tool("Note", json!({"text": "a"})).has("exit code 0");
}

#[test]
fn a_custom_tool_replaces_the_built_in_one_of_its_name() {
    let tool =
        |name| format!("[custom_tools.{name}]\ndescription = 'Mine'\ncommand = 'echo my {name}'\n");
    let project =
        Project::new(&[("a.txt", "one\n")]).with_settings(&["read", "Bash"].map(tool).concat());
    let mut run = project.run_in("yolo");
    run.peek().tool_names().join(" ").has("read").has("Bash").lacks("Read");
    run.tool("Read", file("a.txt")).has("my read").lacks("one");
    let patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Delete File: a.txt\n*** End Patch\nEOF";
    run.tool("Bash", command(patch)).has("my Bash");
    assert!(project.has("a.txt"));

    let twice = Project::new(&[]).with_settings(&["my_tool", "MyTool"].map(tool).concat());
    twice.bufmate(&["tools"]).exits(2).stderr.has("is taken");
}

#[test]
fn mistakes_name_the_line_and_the_mend() {
    for (settings, told) in [
        ("[custom_tools.save]\ndescription = 'a'\ncommand = 'b'", "the name `save` is taken"),
        ("[custom_tools.'a b']\ndescription = 'a'\ncommand = 'b'", "up to 64 letters"),
        ("[custom_tools.A]\ncommand = 'b'", "needs a `description`"),
        ("[custom_tools.A]\nschema = '{'", "expected a JSON Schema"),
        ("[custom_tools.A]\ncomand = 'b'", "Did you mean `custom_tools.A.command`?"),
        ("[hooks.a]\ncommand = 'b'", "`when`"),
        ("[hooks.a]\ntools = ['Bsah']\nwhen = 'before_tool'\ncommand = 'b'", "names no tool"),
        ("[mcp.a]\nargs = []", "either a `command` or a `url`"),
    ] {
        Project::new(&[])
            .with_settings(settings)
            .bufmate(&["tools"])
            .exits(2)
            .stderr
            .has("config.toml:2")
            .has(told);
    }
}
