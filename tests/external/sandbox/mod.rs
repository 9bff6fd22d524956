//! Real commands under both sandboxes.

mod caches;
mod dependencies;
mod git;
mod network;
mod secrets;
mod sockets;

use bufmate::config::{SandboxChoice, SandboxSettings};
use bufmate::sandbox::Sandbox;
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

const KINDS: [(&str, SandboxChoice); 2] =
    [("bwrap", SandboxChoice::Bwrap), ("landlock", SandboxChoice::Landlock)];

/// A trial under each kind of sandbox for each function, which takes the kind's name.
macro_rules! under_both {
    ($programs:expr => $($test:ident),+ $(,)?) => {{
        let module = module_path!().split_once("::").unwrap().1;
        let under = |(kind, choice)| [$($crate::needs::trial(
            format!("{module}::{kind}::{}", stringify!($test)),
            move || $crate::needs::installed($programs).and_then(|()| super::can_run(choice)),
            move || $test(kind),
        )),+];
        Vec::from_iter(super::KINDS.into_iter().flat_map(under))
    }};
}
use under_both;

pub fn trials() -> Vec<Trial> {
    let mut trials = trials![
        || can_run(SandboxChoice::Auto) =>
        a_custom_tool_runs_unasked_and_confined,
        a_blocked_command_is_offered_again_outside,
        a_search_that_would_print_a_denied_file_asks,
    ];
    trials.extend(trials![
        || installed(&["curl", "python3"]).and_then(|()| can_run(SandboxChoice::Bwrap)) =>
        a_server_is_reached_by_commands_and_fetches_and_once_allowed_by_the_user,
        tmp_is_the_chats_own_and_the_file_tools_see_it,
    ]);
    for (kind, choice) in KINDS {
        let under = |name: &str, test: fn(&str)| {
            trial(format!("sandbox::{kind}::{name}"), move || can_run(choice), move || test(kind))
        };
        trials.extend([
            under("holds", holds),
            under(
                "a_limit_is_named_and_a_programs_own_refusal_is_not",
                a_limit_is_named_and_a_programs_own_refusal_is_not,
            ),
            under("git_works_in_every_layout", git_works_in_every_layout),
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
    let others = [
        caches::trials(),
        dependencies::trials(),
        git::trials(),
        network::trials(),
        secrets::trials(),
        sockets::trials(),
    ];
    trials.into_iter().chain(others.into_iter().flatten()).collect()
}

pub fn can_run(kind: SandboxChoice) -> Check {
    let settings = SandboxSettings { kind, ..SandboxSettings::default() };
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
    project.write("../home/.codex/auth.json", "hush\n");
    project.write("../home/.bash_history", "hush\n");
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
    script(
        &project,
        &mut run,
        "cat ~/.ssh/id_rsa ~/.codex/auth.json ~/.bash_history ~/.config/bufmate/config.toml",
    )
    .lacks("hush")
    .lacks("writable")
    .lacks("/tmp is read-only");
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

fn a_search_that_would_print_a_denied_file_asks() {
    let files = [
        ("private/plan.md", "word hush\n"),
        ("src/a.txt", "word open\n"),
        ("src/.env", "KEY=word8Hq2vXk91mZpL0\n"),
    ];
    let project = Project::new(&files)
        .with_settings("permissions.deny = ['Read(./private/**)', 'Read(**/.env)']");
    let mut run = project.run_in("auto");
    run.tool("Bash", command("grep -rn word .")).has("Refused").has("private").lacks("hush");
    run.tool("Bash", command("grep -rn word src")).has("word open").lacks("8Hq2v");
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
    let project = confined(kind, "").with_rustup();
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

const SERVER: &str = "exec python3 -u -m http.server --bind 127.0.0.1";

/// Starts `SERVER` as a job, and returns its port once it listens.
pub fn serve(mut tool: impl FnMut(&str, Value) -> String) -> String {
    tool("Bash", command(&format!("{SERVER} 0 > /tmp/server.log 2>&1 &"))).has("as task 1");
    let wait = "until grep -o 'port [0-9]*' /tmp/server.log; do sleep 0.05; done";
    tool("Bash", command(wait)).split_whitespace().nth(1).unwrap().to_owned()
}

fn a_server_is_reached_by_commands_and_fetches_and_once_allowed_by_the_user() {
    let project = confined("bwrap", "");
    project.write("index.html", "<p>From inside</p>");
    let mut editor = project.editor(Kind::Helix, "auto");
    editor.ask("go");
    editor
        .peek()
        .system()
        .has("Permission mode: auto")
        .has("a localhost that they and WebFetch share");
    let port = serve(|name, input| editor.tool(name, input));
    let url = format!("http://127.0.0.1:{port}/");
    editor.tool("Bash", command(&format!("curl -s {url}"))).has("From inside").lacks("sandbox");
    editor.tool("WebFetch", json!({"url": url})).has("From inside");
    editor.tool("Bash", command("ps x")).has("sees only its own processes");
    editor
        .tool("WebFetch", json!({"url": format!("{url}absent")}))
        .has("404")
        .has("File not found");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    editor.tool("WebFetch", json!({"url": format!("http://{closed}")})).has("nothing listens");
    let users = Server::start();
    let (asked, told) =
        editor.tool_answered("Bash", command(&format!("curl {}", users.url)), "deny");
    asked["title"].as_str().unwrap().has("connect to localhost:");
    told.has("refused a connection to localhost:").has("declined");
    assert!(!users.was_reached());
    editor.done();
    editor.notices_until(&format!("`/expose {port}`"));

    editor.slash("/expose 1").has("nothing listens");
    let answer = editor.slash(&format!("/expose {port}"));
    let address = answer.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
    project.sh(&format!("curl -s {address}")).has("From inside");
    editor.ok("bufmate/chat/leave", json!({"chatId": editor.chat_id}));
    eventually("the port closes", || std::net::TcpStream::connect(&address[7..]).is_err());
}

fn tmp_is_the_chats_own_and_the_file_tools_see_it() {
    let project = confined("bwrap", "");
    let users = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    std::fs::write(&users, "the user's").unwrap();
    let (theirs, ours) = (users.path().display(), format!("{}.log", users.path().display()));
    let mut run = project.run_in("auto");
    run.tool("Bash", command(&format!("echo ours > {ours}; echo b > $TMPDIR/x.log"))).has("code 0");
    run.tool("Bash", command(&format!("cat {ours} /tmp/x.log {theirs}")))
        .has("ours\nb\nthe user's");
    run.tool("Read", file(&ours)).has("ours");
    run.tool("Read", file("$TMPDIR/x.log")).has("1\tb");
    run.tool("Read", file(&theirs.to_string())).has("the user's");
    run.tool("Write", write(&format!("{ours}.d/try.sh"), "echo written")).has("Applied");
    run.tool("Bash", command(&format!("sh {ours}.d/try.sh && rm -rf {ours}.d")))
        .has("written\n[exit code 0");
    run.tool("Bash", command(&format!("rm {theirs}"))).has("ran in the sandbox");
    assert!(users.path().exists() && !project.has(&ours));
}

fn a_limit_is_named_and_a_programs_own_refusal_is_not(kind: &str) {
    let project = confined(kind, "");
    let mut run = project.run_in("auto");
    let quiet = "curl -s https://packages.invalid/x | tail -3";
    run.tool("Bash", command(quiet)).has("exit code 0").has("`Network(packages.invalid)`");
    script(&project, &mut run, "mkdir ~/.tool").has(if kind == "bwrap" {
        "`sandbox.writable`"
    } else {
        "$TMPDIR"
    });
    script(&project, &mut run, "echo 'Permission denied: user is not admin'; exit 1")
        .lacks("sandbox");
    run.tool("Read", file("~/notes")).has("readable");
    for hidden in ["~/.ssh/id_rsa", "~/.config/bufmate/config.toml", "/proc/self/cmdline"] {
        run.tool("Read", file(hidden)).has("approval");
    }
    run.tool("Grep", json!({"pattern": "hush|kind", "path": "~"})).has("No matches.");
    run.tool("Bash", json!({"command": "touch ~/x", "dangerouslyDisableSandbox": true}))
        .has("approval");
    if kind == "bwrap" {
        run.tool("Bash", command("git config user.name x")).has("config and hooks are read-only");
    } else {
        script(&project, &mut run, "touch /tmp/not-ours.log").has("Use $TMPDIR");
    }
}

fn git_works_in_every_layout(kind: &str) {
    let project = confined(kind, "");
    project.sh("git config --global user.name t; git config --global user.email t@example.invalid
        git clone -q . ../outside/library; git worktree add -q ../outside/linked; mkdir sub
        git -c protocol.file.allow=always submodule -q add \"$PWD/../outside/library\" module
        mkdir ../outside/forged; echo \"gitdir: $PWD/.git\" > ../outside/forged/.git");
    let commit_in = |folder: &str, line: &str| {
        let mut run = Run::start(|url| {
            let mut command = project.program(&Project::binary(), Some(url));
            command.current_dir(project.root.join(folder)).args(["run", "--mode", "auto", "go"]);
            command
        });
        run.tool("Bash", command(line))
    };
    for folder in ["sub", "../outside/linked", "module"] {
        commit_in(folder, "touch f && git add f && git commit -qm f").has("exit code 0");
        if kind == "bwrap" {
            commit_in(folder, "git config core.pager x").has("ran in the sandbox");
        }
    }
    commit_in("../outside/forged", "git tag forged").has("ran in the sandbox");
}
