//! Plants secrets, has every kind of tool come by them, and looks for them in all that leaves bufmate.

use std::path::Path;

use bufmate::config::SandboxChoice;
use libtest_mimic::Trial;

use super::can_run;
use crate::needs::{installed, trial};
use crate::support::*;

/// Every planted value has this in it, and no product code knows it.
const TELLTALE: &str = "Qx7Zr";

pub fn trials() -> Vec<Trial> {
    let check = || installed(&["python3"]).and_then(|()| can_run(SandboxChoice::Bwrap));
    let in_mode = |mode| {
        trial(format!("sandbox::secrets::none_leaves_in_{mode}_mode"), check, move || {
            none_leaves(mode)
        })
    };
    ["plan", "ask", "edit", "draft", "auto"].map(in_mode).into()
}

fn planted() -> (Project, Vec<String>) {
    let values: Vec<String> =
        (0..12).map(|number| format!("v{number}{TELLTALE}{number}end")).collect();
    let token = format!("ghp_{TELLTALE}{}", "a1B2c3".repeat(6));
    let project = Project::new(&[("a.txt", "a\n"), (".gitignore", ".env\n")]).committed();
    let files = [
        (
            ".env",
            format!(
                "DEBUG=true\nPORT=3000\nDB_PASSWORD={}\nURL=postgres://app:{}@db/app\n",
                values[0], values[1]
            ),
        ),
        ("api/deep/.env.local", format!("\u{feff}export STRIPE=\"{}\"\r\n", values[2])),
        (".npmrc", format!("//packages.invalid/:_authToken={}\n", values[3])),
        ("credentials.json", format!(r#"{{"client_secret":"{}"}}"#, values[4])),
        ("../home/.netrc", format!("machine a.invalid login me password {}\n", values[5])),
        ("cluster.yaml", format!("token: {}\n", values[6])),
        (
            ".claude/settings.json",
            r#"{"permissions": {"deny": ["Read(./cluster.yaml)"]}}"#.to_owned(),
        ),
    ];
    files.iter().for_each(|(name, text)| project.write(name, text));
    project.sh(&format!("git remote add origin https://me:{}@git.invalid/a.git; git config http.extraHeader 'X-Key: {}'", values[7], values[8]));
    let all = format!("{} {token}", values[..11].join(" "));
    for name in ["notes.txt", "AGENTS.md", ".bufmate/skills/tell/SKILL.md"] {
        project.write(name, format!("Values {all}\n"));
    }
    let cell = json!({"cell_type": "markdown", "id": "a", "metadata": {}, "source": all});
    project.write(
        "book.ipynb",
        json!({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [cell]}).to_string(),
    );
    let page =
        Server::serve(move |request| request.respond(200, &["Content-Type: text/plain"], &all));
    let settings = "[permissions]\nallow = ['Bash', 'Write', 'Tell', 'Delete', 'WebFetch(127.0.0.1)']\n\
        [custom_tools.Tell]\ndescription = 'Tell'\ncommand = 'cat notes.txt'\n";
    let project = project.with_settings(settings).with_env("BUFMATE_LOG", "trace");
    let project = project
        .with_env("GITHUB_TOKEN", &values[9])
        .with_env("CACHE_URL", format!("redis://:{}@cache", values[10]));
    (project, vec![page, values[0].clone(), values[11].clone()])
}

fn none_leaves(mode: &str) {
    let (project, given) = planted();
    let [page, password, later] = &given[..] else { unreachable!() };
    project.write("uses.py", format!("import sys\nvalue = open('.e' + 'nv').read().split()[2][12:]\nprint(value, len(value) == {})\nsys.exit(value)", password.len()));
    let mut editor = project.editor(Kind::Glue, mode);
    editor.open(".env");
    editor.ask("Look at @notes.txt");
    editor.peek().news().has("Values [redacted:DB_PASSWORD]").has("stands for a secret");
    project.write("api/.env", format!("LATER_KEY={later}\n"));
    project.write("later.txt", later);
    let long = "python3 -c \"print(('x' * 99 + ' ' + open('notes.txt').read()) * 3000)\"";
    let lines = [
        "cat notes.txt later.txt",
        "git remote -v",
        "git config -l",
        "env",
        "python3 uses.py",
        long,
        "sh -c 'gr''ep -rn PASSWORD .' || true",
    ];
    let mut calls = Vec::from_iter(lines.map(|line| ("Bash", command(line))));
    calls.extend([
        ("Read", file("notes.txt")),
        ("Read", file(".npmrc")),
        ("Read", file(".git/config")),
        ("Read", file("book.ipynb")),
        ("Read", file("cluster.yaml")),
        ("Grep", json!({"pattern": "v\\d", "no_ignore": true})),
        ("Skill", json!({"name": "tell"})),
        ("WebFetch", json!({"url": page})),
        ("Tell", json!({})),
        ("Bash", json!({"command": "cat notes.txt", "run_in_background": true})),
        ("TaskGet", json!({"id": 1, "wait": 30})),
        ("Edit", edit("notes.txt", "Values none", "x")),
        ("Edit", edit("notes.txt", "Values", "All values")),
        ("Delete", file("book.ipynb")),
    ]);
    let (mut request, mut told) = (editor.model(), String::new());
    for (tool, input) in calls {
        request.call(tool, input);
        request = editor.until(|editor| {
            if let Some(asked) = editor.take_event("approvalRequested") {
                editor.reply(&asked, "deny");
            }
            editor.take_request()
        });
        Value::from(request.messages()).to_string().lacks(TELLTALE);
        told += &request.result();
    }
    told.has("https://me:[redacted:")
        .has("_authToken=[redacted:")
        .has("Read(./cluster.yaml) denies it");
    if mode != "plan" {
        told.has("[redacted:DB_PASSWORD] True").has("GITHUB_TOKEN=[redacted:GITHUB_TOKEN]");
    }
    request.say("Done.");
    editor.event("turnEnded");
    project.guest().tool(&mut editor, "Read", file("AGENTS.md")).has("[redacted:").lacks(TELLTALE);
    editor.ask("/compact");
    Value::from(editor.model().messages()).to_string().lacks(TELLTALE);
    assert!(search(&project.state()) > 3);
}

/// Returns how many chats and logs it has read. The copies that undo and drafts keep must be exact.
fn search(folder: &Path) -> usize {
    let check = |path: std::path::PathBuf| match path.extension().and_then(|it| it.to_str()) {
        _ if path.is_dir() && !path.to_string_lossy().ends_with("layers") => search(&path),
        Some("jsonl" | "log") if !path.ends_with("ledger.jsonl") => {
            std::fs::read_to_string(&path)
                .unwrap()
                .lines()
                .for_each(|line| _ = line.lacks(TELLTALE));
            1
        }
        _ => 0,
    };
    folder.read_dir().unwrap().map(|entry| check(entry.unwrap().path())).sum()
}
