//! Real commands under both sandboxes.

use bufmate::config::{SandboxChoice, SandboxSettings};
use bufmate::os::sandbox::Sandbox;
use libtest_mimic::Trial;

use crate::needs::{Check, installed, trial};
use crate::support::*;

/// A program, its command, and what that prints when the tests pass.
type Runner = (&'static str, &'static str, &'static str);

const RUNNERS: [Runner; 3] = [
    ("cargo", "cargo test", "1 passed"),
    ("npm", "npm test --no-update-notifier", "42"),
    ("pytest", "pytest -q", "1 passed"),
];

pub fn trials() -> Vec<Trial> {
    let mut trials = trials![
        || can_run(SandboxChoice::Auto) =>
        a_custom_tool_runs_unasked_and_confined,
        a_blocked_command_is_offered_again_outside,
    ];
    for (kind, choice) in [("bwrap", SandboxChoice::Bwrap), ("landlock", SandboxChoice::Landlock)] {
        let under = |name: &str, test: fn(&str)| {
            trial(format!("sandbox::{kind}::{name}"), move || can_run(choice), move || test(kind))
        };
        trials.extend([
            under("holds", holds),
            under("the_network_can_be_granted", the_network_can_be_granted),
            under("a_command_ends_with_a_killed_server", a_command_ends_with_a_killed_server),
            under("the_sandbox_moves_into_a_worktree", the_sandbox_moves_into_a_worktree),
        ]);
        trials.extend(RUNNERS.map(|runner @ (program, ..)| {
            trial(
                format!("sandbox::{kind}::{program}_works_inside"),
                move || installed(&[program]).and_then(|()| can_run(choice)),
                move || a_test_runner_works_inside(kind, runner),
            )
        }));
    }
    trials
}

fn can_run(kind: SandboxChoice) -> Check {
    let settings = SandboxSettings { kind, writable: Vec::new(), network: false };
    Sandbox::new(&settings, vec![std::env::temp_dir()]).map(drop).map_err(|why| why.to_string())
}

fn confined(kind: &str, settings: &str) -> Project {
    let files = [("../home/.ssh/id_rsa", "hush\n"), ("../home/notes", "readable\n")];
    Project::new(&files)
        .committed()
        .with_settings(&format!("[sandbox]\nkind = '{kind}'\n{settings}"))
}

/// In a script, where only the sandbox can stop it.
fn script(project: &Project, run: &mut Run, line: &str) -> String {
    project.write("script.sh", line);
    run.tool("Bash", command("bash script.sh"))
}

fn holds(kind: &str) {
    let project = confined(kind, "writable = ['../extra']");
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

fn a_custom_tool_runs_unasked_and_confined() {
    let tool = "[custom_tools.Touch]\ndescription = 'Touch'\ncommand = 'touch in ../outside/x'";
    let project = confined("auto", tool);
    project.run_in("auto").tool("Touch", json!({})).has("ran in the sandbox");
    assert!(project.has("in") && !project.has("../outside/x"));
}

fn the_network_can_be_granted(kind: &str) {
    let project = confined(kind, "network = true");
    let site = Server::start();
    let line = format!(
        "printf 'GET /from-inside HTTP/1.1\\r\\n\\r\\n' > /dev/tcp/{}",
        site.url[7..].replace(':', "/")
    );
    script(&project, &mut project.run_in("auto"), &line).has("exit code 0");
    assert_eq!(site.next().path, "/from-inside");
}

fn a_test_runner_works_inside(kind: &str, (_, line, success): Runner) {
    let real_home = std::env::home_dir().unwrap();
    let rustup = std::env::var("RUSTUP_HOME")
        .unwrap_or_else(|_| real_home.join(".rustup").display().to_string());
    let project = confined(kind, "").with_env("RUSTUP_HOME", &rustup);
    project.write("Cargo.toml", "[package]\nname = 'x'\nedition = '2021'\n[lib]\ndoctest = false");
    project.write("src/lib.rs", "#[test] fn works() { assert_eq!(1 + 1, 2); }");
    project.write("package.json", r#"{"scripts": {"test": "node -p '6 * 7'"}}"#);
    project.write(
        "test_x.py",
        "def test_x(tmp_path):\n    assert (tmp_path / 'f').write_text('x') == 1\n",
    );
    project.write("../home/.npmrc", "");
    let mut run = project.run_in("auto");
    run.tool("Bash", command(line)).has(success).has("exit code 0");
}

fn a_blocked_command_is_offered_again_outside() {
    let project = confined("auto", "");
    let mut editor = project.editor(Kind::Glue, "auto");
    editor.ask("go");
    let (asked, told) = editor.tool_answered("Bash", command("touch ../outside/x"), "once");
    asked["title"].as_str().unwrap().has("outside the sandbox");
    told.has("exit code 0");
    assert!(project.has("../outside/x"));
}

fn the_sandbox_moves_into_a_worktree(kind: &str) {
    let project = confined(kind, "");
    let mut run = project.run(&["--mode", "auto", "--allow", "EnterWorktree", "go"]);
    run.tool("EnterWorktree", json!({"name": "w"}));
    run.tool("Bash", command("touch made && git add made && git commit -qm made"))
        .has("exit code 0");
    run.tool("Bash", command(&format!("touch {}/left", project.root.display())))
        .has("ran in the sandbox");
    assert!(!project.has("left") && !project.has("made"));
}

fn a_command_ends_with_a_killed_server(kind: &str) {
    let project = confined(kind, "");
    // The sandbox may number its processes anew, so a lock shows whether any of them lives.
    project.write("job.sh", "exec 9> alive; flock 9; setsid sleep 600 & echo new > a.txt; wait");
    project.write("alive", "");
    let mut run = project.run_in("auto");
    run.request().call("Bash", command("sh job.sh"));
    eventually("the job has written", || project.has("a.txt") && project.read("a.txt") == "new\n");
    let alive = std::fs::File::open(project.root.join("alive")).unwrap();
    assert!(alive.try_lock().is_err());
    run.signal(libc::SIGKILL);
    eventually("the job ends", || alive.try_lock().is_ok());

    let mut editor = project.editor(Kind::Helix, "auto");
    editor.chat_id = project.json(&["chats"])[0]["chatId"].clone();
    editor.slash_answered("/undo", "once").1.has("Reverted a.txt");
    assert!(!project.has("a.txt"));
}
