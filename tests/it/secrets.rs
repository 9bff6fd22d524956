//! What the model can do with a mask, and the rules of other agents that keep files from it.

use crate::support::*;

const PASSWORD: &str = "heron-9-over-marsh";

fn project() -> Project {
    let (settings, env) = (
        format!("name = 'a'\nkey = '{PASSWORD}'\n"),
        format!("PORT=3000\nDB_PASSWORD={PASSWORD}\n"),
    );
    Project::new(&[("settings.py", &settings), (".env", &env)])
}

#[test]
fn an_edit_never_writes_a_mask() {
    let (project, mask) = (project(), "[redacted:DB_PASSWORD]");
    let mut run = project.run(&["--mode", "edit", "--allow", "Bash", "go"]);
    run.tool("Read", file("settings.py")).has(&format!("key = '{mask}'"));
    run.tool("Edit", edit("settings.py", &format!("key = '{mask}'"), &format!("KEY = \"{mask}\"")))
        .has("Applied");
    run.tool("Write", write("settings.py", &format!("name = 'b'\nKEY = \"{mask}\"\n")))
        .has("Applied");
    let patch = format!(
        "*** Begin Patch\n*** Update File: settings.py\n@@\n KEY = \"{mask}\"\n+port = 3000\n*** End Patch"
    );
    run.tool("ApplyPatch", json!({"input": patch})).has("Applied");
    assert_eq!(
        project.read("settings.py"),
        format!("name = 'b'\nKEY = \"{PASSWORD}\"\nport = 3000\n")
    );

    run.tool("Write", write("copy.py", mask)).has("is a mask");
    run.tool("Bash", command(&format!("echo '{mask}' > copy.py"))).has("is a mask");
    assert!(!project.has("copy.py"));
    run.tool("Write", write("logs.py", "HIDDEN = '[redacted]'")).has("Applied");
}

#[test]
fn the_model_gets_what_the_user_allows_or_types_and_the_chat_keeps_neither() {
    let (project, token) = (project(), format!("ghp_{}", "a1B2c3".repeat(6)));
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask(&format!("Use {token}. It said: bad password {PASSWORD}"));
    editor.peek().news().has(&token).lacks(PASSWORD);
    editor.tool_answered("Read", file(".env"), "once").1.has(PASSWORD);
    editor.done();
    project.read(project.last_transcript()).lacks(PASSWORD).lacks(&token).has("PORT=3000");
}

#[test]
fn claude_codes_deny_and_ask_rules_hold_untrusted_and_its_allow_rules_do_not() {
    let rules = json!({"permissions": {
        "allow": ["Bash(touch:*)"],
        "ask": ["Read(/docs/plan.md)"],
        "deny": ["Read(./cluster.yaml)", "Bash(git log:*)", "MultiEdit(/src/**)", "SlashCommand(/x)"],
    }});
    let project = Project::new(&[
        ("cluster.yaml", "a"),
        ("docs/plan.md", "a"),
        ("src/a.py", "a"),
        ("mine.txt", "a"),
    ]);
    project.write(".claude/settings.json", format!("\u{feff}{rules:#}").replace('\n', "\r\n"));
    let absolute = format!("Read(/{}/mine.txt)", project.root.display());
    project.write(
        "../home/.claude/settings.json",
        json!({"permissions": {"deny": [absolute]}}).to_string(),
    );
    let mut run = project.run_in("edit");
    run.tool("Read", file("cluster.yaml")).has("Denied");
    run.tool("Read", file("mine.txt")).has("Denied");
    run.tool("Read", file("docs/plan.md")).has("approval");
    run.tool("Bash", command("git log -1")).has("Denied");
    run.tool("Bash", command("touch x")).has("approval");
    run.tool("Edit", edit("src/a.py", "a", "b")).has("Denied");
    run.tool("Edit", edit(".claude/settings.json", "cluster", "other")).has("approval");

    project.write(".claude/settings.local.json", "{\"permissions\": {\"deny\": [");
    project.run_in("edit").wait().exits(2).stderr.has("settings.local.json may hold deny rules");
}
