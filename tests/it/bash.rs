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
        .has("The whole output is in ")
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

#[test]
fn output_is_what_a_terminal_would_show() {
    let project = Project::new(&[]);
    let mut run = project.run_in("yolo");
    let bar = r"for i in $(seq 0 1000); do printf '\r%050d' $i | tr 0 '#'; done; echo";
    let shown = run.tool("Bash", command(&format!("{bar}; echo error: bad >&2; {bar}")));
    let last = format!("{:050}", 1000).replace('0', "#");
    assert_eq!(shown, format!("{last}\nerror: bad\n{last}\n[exit code 0]"));
    let redrawn = r"printf 'a 1\nb 1\nc 1\n\033[2A\033[2K\rb 2\r\033[2Bwait |\b/\bok\n'";
    assert_eq!(run.tool("Bash", command(redrawn)), "a 1\nb 2\nc 1\nwait ok\n[exit code 0]");
}

#[test]
fn all_of_a_long_output_is_in_a_file_that_needs_no_approval() {
    let project = Project::new(&[]);
    let mut run = project.run_in("ask");
    let told = run.tool("Bash", command("seq 30000"));
    let path = told.split("whole output is in ").nth(1).unwrap().split(". Use").next().unwrap();
    told.lacks("\n15000\n");
    assert_eq!(project.read(path), project.sh("seq 30000"));
    run.tool("Grep", json!({"pattern": "^15000$", "path": path})).has(":15000:15000");
    run.tool("Read", json!({"file_path": path, "offset": -1})).has("30000\t30000");
    run.tool("Bash", command(&format!("tail -n1 {path}"))).has("30000");
    run.done();
    assert!(!project.has(path));
}

#[test]
fn a_slow_command_goes_on_as_a_job_unless_the_model_set_its_timeout() {
    let project = Project::new(&[]).with_settings("bash_timeout = 1").committed();
    project.sh("mkfifo ../outside/go");
    let mut run = project.run_in("yolo");
    let line = "echo early | tee a.txt; cat ../outside/go; exit 3";
    run.tool("Bash", json!({"command": line, "timeout": 0.5}))
        .has("killed")
        .has("larger `timeout`");
    run.tool("Bash", command(line)).has("early\n").has("goes on as task 1");
    project.sh("echo late > ../outside/go");
    let rest = run.tool("TaskOutput", json!({"task_id": "1", "block": true, "timeout": 50000}));
    rest.has("(failed)\nlate").lacks("\nearly");
    run.peek().news().has("exit code 3");
    run.done();
    let report = project.bufmate(&["run", "--resume", "last", "/undo"]);
    (report.stdout + &report.stderr).has("Reverted a.txt").lacks("Cannot restore");
    assert!(!project.has("a.txt"));
}

#[test]
fn what_a_command_leaves_behind_is_a_job() {
    let project = Project::new(&[]);
    let mut run = project.run_in("yolo");
    for (line, id) in [("sleep 300 &", 1), ("nohup sleep 300 > log 2>&1 &", 2)] {
        run.tool("Bash", command(&format!("{line} echo $! > pid"))).has(&format!("as task {id}"));
        assert!(is_alive(&project.read("pid")));
        run.tool("TaskStop", json!({"id": id}));
        eventually("it is gone", || !is_alive(&project.read("pid")));
    }
    assert_eq!(run.tool("Bash", command("sleep 0.2 & wait")), "[exit code 0]");
}

#[test]
fn a_program_that_only_the_login_shell_finds_is_found() {
    let profile = "echo Welcome; echo ran >> ~/runs; PATH=$HOME/tools:$PATH";
    let project =
        Project::new(&[("../home/.profile", profile), ("../home/tools/mine", "echo found")]);
    project.sh("chmod +x ~/tools/mine");
    let mut run = project.run_in("yolo");
    assert_eq!(run.tool("Bash", command("mine")), "found\n[exit code 0]");
    run.tool("Bash", command("mine; mine")).has("found\nfound");
    assert_eq!(project.read("../home/runs"), "ran\n");
}
