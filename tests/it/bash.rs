use crate::support::*;

#[test]
fn output_and_exit_code_come_back_clean() {
    let project = Project::new(&[])
        .with_env("BUFMATE_API_KEY", "key-of-the-model")
        .with_env("OPENAI_API_KEY", "another-model-key");
    let mut run = project.run_in("yolo");
    assert_eq!(
        run.tool(
            "Bash",
            command(r"printf '\033[31mred\033[0m\n10%%\r100%%\n'; echo bad >&2; exit 7")
        ),
        "red\n100%\nbad\n[exit code 7]"
    );
    run.tool("Bash", command("kill -9 $$")).has("killed by signal 9");
    run.tool("Bash", command("env")).has("HOME=").lacks("API_KEY");
}

#[test]
fn nothing_waits_for_a_person() {
    let project = Project::new(&[("a", "")]).committed();
    project.sh("git config core.pager 'sleep 300'; git config core.editor 'sleep 300'; echo x > a; git add a");
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.ask("go");
    editor.tool("Bash", command("git --paginate log")).has("start");
    editor.tool("Bash", command("git commit")).has("-m");
    editor.tool("Bash", command("cat; echo finished")).has("finished");
    editor.tool("Bash", command("echo hi > /dev/tty")).has("exit code 1");
}

#[test]
fn a_background_child_does_not_hold_up_the_result_and_ends_with_bufmate() {
    let project = Project::new(&[]);
    let mut run = project.run_in("yolo");
    run.tool("Bash", command("sleep 300 & echo $! > pid; echo up"))
        .has("up\n")
        .has("still running");
    assert!(is_alive(&project.read("pid")));
    run.done();
    eventually("it is gone", || !is_alive(&project.read("pid")));
}

#[cfg(target_os = "linux")]
#[test]
fn a_timeout_kills_the_whole_tree() {
    let project = Project::new(&[]);
    let mut run = project.run_in("yolo");
    let line = "trap '' TERM; sleep 300 & echo $!; (setsid sleep 300 & echo $!); env -i setsid sleep 300 & echo $!; wait";
    let result = run.tool("Bash", json!({"command": line, "timeout": 3}));
    result.has("timed out after 3 s");
    let pids: Vec<&str> = result.lines().filter(|line| line.parse::<u32>().is_ok()).collect();
    assert_eq!(pids.len(), 3);
    eventually("all are gone", || !pids.iter().any(|pid| is_alive(pid)));
}

#[test]
fn a_flood_gives_its_head_and_tail() {
    let project = Project::new(&[]);
    let mut run = project.run(&["--mode", "yolo", "--json", "go"]);
    let result = run.tool("Bash", command("echo START; yes 中文 | head -n 3000000; echo END"));
    result
        .has("START")
        .has("bytes left out")
        .has("END")
        .has("redirect it to a file")
        .lacks("\u{fffd}");
    assert!(result.len() < 25_000);
    run.tool("Bash", json!({"command": "yes", "timeout": 0.5})).has("y\ny").has("timed out");
    assert!(
        run.done()
            .events("toolOutput")
            .iter()
            .all(|event| event["text"].as_str().unwrap().len() < 4200)
    );
}
