//! Real commands under both sandboxes. Where one cannot run, its test says so and passes, except in CI.

use crate::support::*;

fn confined(kind: &str, settings: &str) -> Option<Project> {
    let files = [("../home/.ssh/id_rsa", "hush\n"), ("../home/notes", "readable\n")];
    let project = Project::new(&files)
        .committed()
        .with_settings(&format!("[sandbox]\nkind = '{kind}'\n{settings}"));
    let told = project.run_in("auto").tool("Bash", command("touch probe"));
    if told.contains("there is no sandbox") {
        assert!(std::env::var_os("CI").is_none(), "{told}");
        eprintln!("not tested, because {kind} cannot run here: {told}");
        return None;
    }
    Some(project)
}

/// In a script, where only the sandbox can stop it.
fn script(project: &Project, run: &mut Run, line: &str) -> String {
    project.write("script.sh", line);
    run.tool("Bash", command("bash script.sh"))
}

fn holds(kind: &str) {
    let Some(project) = confined(kind, "writable = ['../extra']") else { return };
    project.write("../extra/keep", "");
    let site = Server::start();
    let mut run = project.run_in("auto");
    script(
        &project,
        &mut run,
        "touch in ../extra/in $(mktemp) && cat ~/notes && git add in && git commit -qm in",
    )
    .has("readable")
    .has("exit code 0");
    script(&project, &mut run, "touch ../outside/x").has("ran in the sandbox").lacks("exit code 0");
    script(&project, &mut run, ": > ~/notes").lacks("exit code 0");
    script(&project, &mut run, "cat ~/.ssh/id_rsa ~/.config/bufmate/config.toml")
        .lacks("hush")
        .lacks("writable");
    script(&project, &mut run, &format!("echo > /dev/tcp/{}", site.url[7..].replace(':', "/")))
        .lacks("exit code 0");
    assert!(!project.has("../outside/x") && !site.was_reached());
    assert_eq!(project.read("../home/notes"), "readable\n");
    if kind == "bwrap" {
        for line in ["touch .git/hooks/pre-commit", "git config core.pager x", "mv .git moved"] {
            script(&project, &mut run, line).lacks("exit code 0");
        }
    }
    let result =
        run.tool("Bash", json!({"command": "(sleep 300; touch late) & wait", "timeout": 0.5}));
    result.has("timed out");
}

#[test]
fn a_custom_tool_runs_unasked_and_confined() {
    let tool = "[custom_tools.Touch]\ndescription = 'Touch'\ncommand = 'touch in ../outside/x'";
    let Some(project) = confined("auto", tool) else { return };
    project.run_in("auto").tool("Touch", json!({})).has("ran in the sandbox");
    assert!(project.has("in") && !project.has("../outside/x"));
}

#[test]
fn bwrap_holds() {
    holds("bwrap");
}

#[test]
fn landlock_holds() {
    holds("landlock");
}

#[test]
fn the_network_can_be_granted() {
    for project in ["bwrap", "landlock"].iter().filter_map(|kind| confined(kind, "network = true"))
    {
        let site = Server::start();
        let line = format!(
            "printf 'GET /from-inside HTTP/1.1\\r\\n\\r\\n' > /dev/tcp/{}",
            site.url[7..].replace(':', "/")
        );
        script(&project, &mut project.run_in("auto"), &line).has("exit code 0");
        assert_eq!(site.next().path, "/from-inside");
    }
}

#[test]
fn test_runners_work_inside() {
    let real_home = std::env::home_dir().unwrap();
    let rustup = std::env::var("RUSTUP_HOME")
        .unwrap_or_else(|_| real_home.join(".rustup").display().to_string());
    for project in ["bwrap", "landlock"].iter().filter_map(|kind| confined(kind, "")) {
        let project = project.with_env("RUSTUP_HOME", &rustup);
        project
            .write("Cargo.toml", "[package]\nname = 'x'\nedition = '2021'\n[lib]\ndoctest = false");
        project.write("src/lib.rs", "#[test] fn works() { assert_eq!(1 + 1, 2); }");
        project.write("package.json", r#"{"scripts": {"test": "node -p '6 * 7'"}}"#);
        project.write(
            "test_x.py",
            "def test_x(tmp_path):\n    assert (tmp_path / 'f').write_text('x') == 1\n",
        );
        project.write("../home/.npmrc", "");
        let mut run = project.run_in("auto");
        for (program, line, success) in [
            ("cargo", "cargo test", "1 passed"),
            ("npm", "npm test --no-update-notifier", "42"),
            ("pytest", "pytest -q", "1 passed"),
        ] {
            if bufmate::os::find_program(program).is_some() || std::env::var_os("CI").is_some() {
                run.tool("Bash", command(line)).has(success).has("exit code 0");
            }
        }
    }
}

#[test]
fn a_blocked_command_is_offered_again_outside() {
    let Some(project) = confined("auto", "") else { return };
    let mut editor = project.editor(Kind::Glue, "auto");
    editor.ask("go");
    let (asked, told) = editor.tool_answered("Bash", command("touch ../outside/x"), "once");
    asked["title"].as_str().unwrap().has("outside the sandbox");
    told.has("exit code 0");
    assert!(project.has("../outside/x"));
}

#[test]
fn without_a_sandbox_auto_asks_and_says_why() {
    let project = Project::new(&[]).with_settings("sandbox.kind = 'off'");
    project
        .run_in("auto")
        .tool("Bash", command("touch x"))
        .has("there is no sandbox, because `sandbox.kind` is `off`");
    assert!(!project.has("x"));
}

#[test]
fn the_sandbox_moves_into_a_worktree() {
    for project in ["bwrap", "landlock"].iter().filter_map(|kind| confined(kind, "")) {
        let mut run = project.run(&["--mode", "auto", "--allow", "EnterWorktree", "go"]);
        run.tool("EnterWorktree", json!({"name": "w"}));
        run.tool("Bash", command("touch made && git add made && git commit -qm made"))
            .has("exit code 0");
        run.tool("Bash", command(&format!("touch {}/left", project.root.display())))
            .has("ran in the sandbox");
        assert!(!project.has("left") && !project.has("made"));
    }
}
