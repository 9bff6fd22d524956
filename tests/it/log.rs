//! The diagnostic log, and `bufmate logs`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc::channel;

use bufmate::log::{self, LogError};

use crate::support::*;

fn printed(project: &Project) -> String {
    project.bufmate(&["logs"]).success().stdout
}

fn newest(project: &Project) -> PathBuf {
    project.bufmate(&["logs", "--path"]).success().stdout.trim().into()
}

fn files(project: &Project) -> Vec<PathBuf> {
    let entries = fs::read_dir(project.state().join("logs")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn each_model_request_is_logged_privately_and_without_keys() {
    let project = Project::new(&[])
        .with_env("BUFMATE_API_KEY", "the-key-of-the-user")
        .with_env("BUFMATE_LOG", "trace");
    let mut address = String::new();
    let mut run = Run::start(|url| {
        address = format!("address={url}/v1/chat/completions");
        let with_login = url.replace("://", "://ada:open-sesame@");
        let mut command = project.program(&Project::binary(), Some(&with_login));
        command.args(["run", "go"]);
        command
    });
    let complaint = "busy\nthe-key-of-the-user password=hunter2";
    run.request().respond(503, &["Retry-After: 0"], complaint);
    run.done();

    let log = printed(&project);
    log.has(&address).has("attempt=1 status=503 ms=").has("attempt=2 status=200 ms=");
    log.has("busy").has("retrying").lacks("hyper").lacks("reqwest");
    log.lacks("the-key-of-the-user").lacks("open-sesame").lacks("hunter2");
    assert!(log.lines().skip(1).all(|line| line.starts_with("20")), "{log}");
    assert_eq!(newest(&project).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_level_is_chosen_and_a_bad_one_is_named() {
    let project = Project::new(&[]).with_env("BUFMATE_LOG", "off");
    project.run_in("ask").done();
    project.bufmate(&["logs"]).exits(1).stderr.has("There is no log yet");

    let project = Project::new(&[]).with_env("BUFMATE_LOG", "loud");
    project.run_in("ask").done().stderr.has("BUFMATE_LOG must be").has("`loud`");
    printed(&project).has("`loud`").has("status=200");
}

#[test]
fn the_final_error_is_logged_by_commands_that_run_the_agent() {
    let project = Project::new(&[]);
    project.bufmate(&["cron", "delete", "nothing"]).exits(2);
    project.bufmate(&["cron", "run"]).success();
    project.bufmate(&["logs", "--path"]).exits(1);

    let project = project.with_settings("not toml");
    project.bufmate(&["run", "go"]).exits(2);
    printed(&project).has("ERROR").has("config.toml");
}

/// No input makes the binary panic, so this test runs itself as the process that logs.
#[test]
fn dropped_errors_and_panics_are_logged() {
    const IS_CHILD: &str = "LOGGING_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        log::start();
        println!("at {}", log::path().filter(|path| path.exists()).unwrap().display());
        let failed: anyhow::Result<()> = Err(anyhow::anyhow!("inner").context("outer"));
        failed.or_log("cannot save the chat");
        tracing::error!(target: "hyper", "not ours");
        panic!("on purpose");
    }
    let project = Project::new(&[]).with_env(IS_CHILD, "1");
    let mut child = project.program(std::env::current_exe().unwrap().to_str().unwrap(), None);
    let child = child.args(["--exact", "log::dropped_errors_and_panics_are_logged"]);
    let finished = Finished::from(child.output().unwrap());
    finished.stdout.has(&format!("at {}", newest(&project).display()));
    let log = printed(&project);
    log.has("WARN").has("cannot save the chat: outer: inner at=tests/it/log.rs");
    log.has("panicked at").has("on purpose").lacks("not ours");
}

#[test]
fn a_long_line_is_cut() {
    let project = Project::new(&[]).with_env("BUFMATE_LOG", "é".repeat(30_000));
    project.run_in("ask").done();
    assert!(printed(&project).has("bytes left out]").len() < 10_000);
}

#[test]
fn a_full_or_deleted_log_starts_again() {
    let project = Project::new(&[]);
    let mut run = project.run_in("ask");
    run.tool("Glob", json!({"pattern": "*"}));
    let log = newest(&project);
    let filler = "filler\n".repeat(300_000);
    File::options().append(true).open(&log).unwrap().write_all(filler.as_bytes()).unwrap();
    run.tool("Glob", json!({"pattern": "*.a"}));
    project.read(&log).has("status=200").lacks("filler");
    printed(&project).has("filler\nbufmate ");

    fs::remove_dir_all(log.parent().unwrap()).unwrap();
    run.done();
    project.read(&log).has("status=200");
}

#[test]
fn old_logs_are_removed_except_those_of_running_processes() {
    let project = Project::new(&[]);
    let mut running = project.run_in("ask");
    running.tool("Glob", json!({"pattern": "*"}));
    let in_use = newest(&project);
    for number in 0..30 {
        project.write(project.state().join(format!("logs/{number}.log")), "");
    }
    project.run_in("ask").done();
    assert_eq!(files(&project).len(), 21);
    assert!(in_use.exists());
    assert_ne!(newest(&project), in_use);
    running.done();
}

#[test]
fn a_log_that_cannot_be_written_fails_nothing() {
    let project = Project::new(&[]);
    project.write(project.state().join("logs"), "not a folder");
    let finished = project.run_in("ask").done();
    assert_eq!(finished.stdout, "Done.\n");
    finished.stderr.lacks("log");
}

#[test]
fn following_prints_new_lines_also_after_the_file_is_replaced() {
    let project = Project::new(&[]);
    let log = project.state().join("logs/a.log");
    project.write(&log, "one\n");
    let mut command = project.program(&Project::binary(), None);
    let mut child = command.args(["logs", "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
    std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));

    let mut seen = vec![lines.recv_timeout(TIMEOUT)];
    project
        .sh(&format!("cd '{}/logs'; echo two >>a.log; mv a.log a.old", project.state().display()));
    project.write(&log, "three\n");
    seen.extend([lines.recv_timeout(TIMEOUT), lines.recv_timeout(TIMEOUT)]);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(seen, ["one", "two", "three"].map(|line| Ok(line.to_owned())));
}

#[test]
fn an_editors_log_has_spans_and_traffic_and_can_be_opened() {
    let project = Project::new(&[("a.txt", "one\n")]).with_env("BUFMATE_LOG", "trace");
    let mut editor = project.editor(Kind::Helix, "edit");
    editor.ask("go");
    editor.tool("Edit", edit("a.txt", "one", "two"));
    editor.done();
    editor.execute("bufmate.openLog", json!([]));
    let log = editor.until(|editor| {
        editor
            .buffers
            .iter()
            .find(|(name, _)| name.contains("/logs/"))
            .map(|(_, log)| log.text.clone())
    });
    let landed = log.lines().find(|line| line.ends_with("it landed")).unwrap();
    landed.has(editor.chat_id.as_str().unwrap()).has("turn{id=t1}").has("call{").has("edit{path=");
    log.has("<- {").has("workspace/applyEdit");
}

#[test]
fn an_open_log_is_not_taken_for_a_file_that_a_command_changed() {
    let project = Project::new(&[]).with_env("BUFMATE_LOG", "debug");
    let mut editor = project.editor(Kind::Helix, "yolo");
    editor.ask("go");
    editor.tool("Bash", command("true"));
    editor.open(project.bufmate(&["logs", "--path"]).success().stdout.trim());
    assert_eq!(editor.tool("Bash", command("touch a")), "[exit code 0]");
}
