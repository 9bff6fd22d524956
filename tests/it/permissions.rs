//! Rules, modes, answers, the workspace boundary, trust and the audit log.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const NOBODY: &str = "no terminal to ask on";

#[test]
fn each_mode_allows_what_it_says() {
    for (mode, edits, commands) in [
        ("plan", "read-only", "plan mode"),
        ("ask", NOBODY, NOBODY),
        ("edit", "Applied", NOBODY),
        ("yolo", "Applied", "exit code 0"),
    ] {
        let project = Project::new(&[("a.txt", "a\n")]);
        let mut run = project.run_in(mode);
        assert_eq!(run.peek().news().contains("Plan mode is on"), mode == "plan");
        run.tool("Read", file("a.txt")).has("1\ta");
        run.tool("Bash", command("ls 2>&1")).has("a.txt");
        run.tool("Edit", edit("a.txt", "a", "b")).has(edits);
        run.tool("Bash", command("echo a > m")).has(commands);
        assert_eq!(
            (project.read("a.txt") == "b\n", project.has("m")),
            (edits == "Applied", mode == "yolo")
        );
    }
}

#[test]
fn deny_wins_and_a_read_denial_hides_the_file_everywhere() {
    let project = Project::new(&[
        ("chapters/1/a.md", "word\n"),
        ("secret/plan.md", "word of the plan\n"),
        ("x", ""),
    ]);
    project.sh("ln -s secret/plan.md alias.md");
    let mut run = project.run(&[
        "--mode",
        "yolo",
        "--allow",
        "Bash",
        "--deny",
        "bash(rm *)",
        "--deny",
        "READ(secret/**)",
        "--deny",
        "edit(chapters/**/*.md)",
        "See @secret/plan.md",
    ]);
    run.peek().news().lacks("of the plan");
    run.tool("Bash", command("echo x | xargs rm")).has("Denied").has("bash(rm *)");
    run.tool("Read", file("alias.md")).has("Denied");
    run.tool("Edit", edit("secret/plan.md", "wird", "x")).has("Denied").lacks("of the plan");
    run.tool("Write", write("chapters/2/b.md", "x")).has("Denied");
    assert_eq!(
        run.tool("Grep", json!({"pattern": "word"})),
        "chapters/1/a.md:1:word\n[A deny rule hides 1 path.]"
    );
    run.tool("Glob", json!({"pattern": "**/*.md"})).lacks("plan.md");
    run.tool("Read", file("plan.md")).lacks("secret/");
    run.done().stderr.has("@secret/plan.md was not attached");
    assert!(project.has("x"));
}

#[test]
fn allow_rules_cover_only_what_they_name() {
    let project = Project::new(&[]).with_settings(
        "[permissions]\nallow = ['Write(chapters/**/*.md)', 'Bash(touch *)']\nask = ['Bash(touch special*)']",
    );
    project.sh("mkdir chapters; ln -s ../../outside chapters/link");
    let mut run = project.run_in("ask");
    run.tool("Write", write("chapters/1/a.md", "a")).has("Applied");
    run.tool("Edit", edit("chapters/1/a.md", "a", "b")).has("Applied");
    for name in ["chapters/a.txt", "chapters/../a.md", "chapters/link/a.md"] {
        run.tool("Write", write(name, "a")).has(NOBODY);
    }
    run.tool("Bash", command("touch plain")).has("exit code 0");
    run.tool("Bash", command("touch special1")).has(NOBODY);
}

#[test]
fn the_boundary_is_judged_on_real_paths_and_secrets_ask() {
    let project = Project::new(&[
        ("../outside/a", "far\n"),
        (".env", "KEY=hush\n"),
        (".env.example", "KEY=\n"),
    ]);
    project.sh("ln -s ../outside l; ln -s ../outside/new dangling; ln -s .env innocent");
    let mut editor = project.editor(Kind::Glue, "edit");
    editor.ask("go");
    let real = |name: &str| project.outside.join(name).display().to_string();
    for (tool, input, named) in [
        ("Read", file("l/a"), real("a")),
        ("Write", write("l/b", "x"), real("b")),
        ("Write", write("dangling", "x"), real("new")),
        ("Grep", json!({"pattern": "far", "path": "l"}), "outside the workspace".to_owned()),
        ("Read", file("innocent"), "may hold secrets".to_owned()),
    ] {
        let (asked, told) = editor.tool_answered(tool, input, "deny");
        asked["reason"].as_str().unwrap().has(&named);
        told.has("declined");
    }
    assert_eq!(
        editor.tool("Grep", json!({"pattern": "KEY"})),
        ".env.example:1:KEY=\n[Not searched, since they may hold secrets or a rule asks first: .env]"
    );
    editor.tool("Edit", edit(".env", "KEY=x", "y")).has("not found").lacks("hush");
    editor.tool_answered("Read", file(".env"), "once").1.has("hush");
}

#[test]
fn gits_and_bufmates_own_files_always_ask_and_overwriting_can_be_forbidden() {
    let project = Project::new(&[("a.txt", "a\n")])
        .with_settings("[permissions]\nallow = ['Write(/**)']\noverwrite = false");
    let mut run = project.run_in("yolo");
    for name in [".git/hooks/pre-commit", ".bufmate/config.toml", "~/.config/bufmate/AGENTS.md"] {
        run.tool("Write", write(name, "x")).has("controls git or bufmate");
    }
    run.tool("Read", file("a.txt"));
    run.tool("Write", write("a.txt", "b\n")).has("forbid overwriting");
    run.tool("Bash", command("echo b > a.txt")).has("forbid overwriting");
    run.tool("Edit", edit("a.txt", "a", "c")).has("Applied");
}

#[test]
fn each_answer_lasts_as_long_as_it_says() {
    let project = Project::new(&[]).committed();
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    editor.tool_answered("Bash", command("touch once"), "once").1.has("exit code 0");
    editor
        .tool_answered("Bash", command("touch once"), "deny: use mkdir")
        .1
        .has("They said: use mkdir");
    for answer in ["chat", "always"] {
        editor.tool_answered("Bash", command(&format!("touch {answer}")), answer);
        editor.tool("Bash", command(&format!("touch {answer}"))).has("exit code 0");
    }
    editor.tool_answered("Bash", command("touch other"), "all");
    editor.tool("Write", write("new.txt", "x")).has("Applied");
    editor.tool("Bash", command("sudo --version")).has("permissions.destructive");
    editor.done();
    editor
        .slash("/grants")
        .has("`Bash(touch always)` in this project")
        .has("`Bash(touch chat)` in this chat")
        .has("Everything");

    editor.chat_id = Value::Null;
    editor.ask("another chat");
    editor.tool("Bash", command("touch always")).has("exit code 0");
    editor.tool_answered("Bash", command("touch chat"), "deny");
    project.sh("git status --short --ignored").lacks("bufmate");

    assert_eq!(project.json(&["grants"]), ["Bash(touch always)"]);
    project.bufmate(&["grants", "--revoke", "Bash(touch always)"]).success();
    project.run_in("ask").tool("Bash", command("touch always")).has(NOBODY);
}

#[test]
fn a_prompt_spells_out_deceptive_characters() {
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "ask");
    editor.ask("go");
    let (asked, _) =
        editor.tool_answered("Bash", command("touch a\u{202e}b\r\u{1b}[2Kls\necho two"), "deny");
    assert_eq!(asked["detail"], "touch a\\u{202e}b\\u{d}\\u{1b}[2Kls\necho two");
    asked["title"].as_str().unwrap().lacks("\u{202e}");
}

#[test]
fn an_untrusted_project_can_only_tighten() {
    let elsewhere = Server::start();
    let settings = format!(
        "mode = 'yolo'\nbase_url = '{}'\napi_key_command = 'touch ~/ran; echo k'\n[permissions]\nallow = ['Bash']\ndeny = ['Read(a.txt)']\n",
        elsewhere.url
    );
    let project = Project::new(&[("a.txt", ""), (".bufmate/config.toml", &settings)]);
    let mut run = project.run(&["go"]);
    run.tool("Read", file("a.txt")).has("Denied");
    run.tool("Bash", command("touch x")).has(NOBODY);
    run.done().stderr.has("not trusted").has("base_url").has("permissions.allow");
    assert!(!project.has("../home/ran") && !elsewhere.was_reached());

    project.bufmate(&["trust"]).success().stdout.has("mode = 'yolo'");
    project.run(&["go"]).tool("Bash", command("touch x")).has("exit code 0");
    assert!(project.has("../home/ran"));

    project.write(".bufmate/config.toml", settings + "# changed\n");
    let mut editor = project.editor_with(Kind::Glue, |_| {});
    editor.ask("go");
    editor.tool_answered("Bash", command("touch y"), "deny");
    editor.done();
    editor.ask("/trust");
    editor.answer("once")["detail"].as_str().unwrap().has("# changed");
    editor.event("turnEnded");
    editor.ask("again");
    editor.tool("Bash", command("touch y")).has("exit code 0");
}

#[test]
fn mistakes_in_settings_stop_with_the_file_the_line_and_a_suggestion() {
    for (toml, place, hint) in [
        ("\nmodell = 'x/y'", "config.toml:2", "Did you mean `model`"),
        ("[permissions]\n\ndenny = []", "config.toml:3", "Did you mean `permissions.deny`"),
        ("deny = []", "config.toml:1", "Did you mean `permissions.deny`"),
        ("[permissions]\ndeny = ['Bash(rm *']", "config.toml:2", "Did you mean `Bash(rm *)`"),
        (
            "[permissions]\ndeny = [\n  'Bash(ls)',\n  'Bsah(rm *)',\n]",
            "config.toml:4",
            "Did you mean `Bash`",
        ),
        ("permissions.deny = ['rm -rf']", "config.toml:1", "Did you mean `Bash(rm -rf)`"),
        (
            "permissions.deny = ['WebFetch(https://a.test/x)']",
            "config.toml:1",
            "Did you mean `WebFetch(a.test)`",
        ),
        ("permissions.deny = ['Read(a[)']", "config.toml:1", "invalid glob"),
        ("max_steps = 'ten'", "config.toml:1", "expected a whole number"),
        ("mode = 'ask'\nmode = yolo", "config.toml:2", ""),
    ] {
        for project in
            [Project::new(&[]).with_settings(toml), Project::new(&[(".bufmate/config.toml", toml)])]
        {
            project.run_in("yolo").wait().exits(2).stderr.has(place).has(hint);
        }
    }
    let project = Project::new(&[]);
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.ask("fine");
    editor.done();
    project.write(".bufmate/config.toml", "[permissions\n");
    editor.ask("broken now");
    editor.event("turnEnded")["message"].as_str().unwrap().has("config.toml:1");
}

#[test]
fn later_layers_win_however_the_file_was_saved() {
    let project = Project::new(&[]).with_settings(
        "\u{feff}Mode = \"PLAN\"\r\nMax-Steps = 5\r\n[Permissions]\r\nDeny = [\"GREP\"]\r\n",
    );
    let mode = |editor: &mut Editor| editor.ok("bufmate/chat/status", json!({}))["mode"].clone();
    assert_eq!(
        mode(
            &mut project
                .editor_with(Kind::Neovim, |params| params["initializationOptions"] = json!([]))
        ),
        "plan"
    );
    assert_eq!(mode(&mut project.editor(Kind::Neovim, "edit")), "edit");
    let project = project.with_env("BUFMATE_MODE", "ask");
    assert_eq!(mode(&mut project.editor(Kind::Neovim, "edit")), "ask");
    let mut run = project.run_in("yolo");
    run.tool("Bash", command("touch x")).has("exit code 0");
    run.tool("Grep", json!({"pattern": "x"})).has("Denied");
}

#[test]
fn every_call_is_audited_privately_and_without_secrets() {
    let project =
        Project::new(&[("a.txt", "abc\n")]).with_env("BUFMATE_API_KEY", "the-model-key-0123");
    let mut run = project.run(&["--allow", "Bash(true *)", "--deny", "Write", "go"]);
    run.tool("Read", file("a.txt"));
    run.tool("Write", write("b.txt", "x"));
    run.tool("Bash", command("true the-model-key-0123 DB_PASSWORD=hunter2 'Authorization: Bearer abc.def' https://me:pw0rd@a.test/?token=t0k"));
    run.tool("Bash", command("make"));
    run.tool("Nothing", json!({}));
    run.done();

    let entries = project.json(&["audit"]);
    let brief: Vec<String> = entries
        .iter()
        .map(|entry| {
            ["tool", "decision", "decidedBy", "outcome"]
                .map(|field| entry[field].as_str().unwrap())
                .join("|")
        })
        .collect();
    let wanted = [
        "Read|allow|inside the workspace|ok",
        "Write|deny|rule Write from --deny|refused",
        "Bash|allow|rule Bash(true *) from --allow|ok",
        "Bash|deny|nobody to ask|refused",
        "Nothing|none||error",
    ];
    assert_eq!(brief, wanted);
    assert_eq!(
        (&entries[0]["target"], &entries[0]["bytes"], &entries[0]["chat"]),
        (&json!("a.txt"), &json!(4), &project.json(&["chats"])[0]["chatId"])
    );
    let log = project.state().join("audit.jsonl");
    project
        .read(&log)
        .has("a.test")
        .lacks("key-0123")
        .lacks("hunter2")
        .lacks("abc.def")
        .lacks("pw0rd")
        .lacks("t0k");
    project.read(project.last_transcript()).lacks("key-0123");
    assert_eq!(log.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        project
            .json(&[
                "audit",
                "--tool",
                "bash",
                "--decision",
                "deny",
                "--since",
                "1h",
                "--chat",
                "last"
            ])
            .len(),
        1
    );
    assert_eq!(project.json(&["audit", "--since", "2999-01-01"]).len(), 0);

    project.write(&log, project.read(&log) + &" ".repeat(9 << 20) + "\n");
    let mut run = project.run(&["go"]);
    (0..2).for_each(|_| drop(run.tool("Read", file("a.txt"))));
    assert_eq!((project.read(&log).lines().count(), project.json(&["audit"]).len()), (1, 7));
}
