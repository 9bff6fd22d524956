//! A draft adds a dependency with the real package managers, from an index on loopback.

use std::process::Command;

use libtest_mimic::Trial;

use crate::needs::{installed, trial};
use crate::program::Program;
use crate::support::*;

const INDEX: &str = include_str!("../../fixtures/package_index.py");
const PYTHON_TEST: (&str, &str) = ("test_it.py", "import answer\nassert answer.VALUE == 42\n");

#[derive(Clone, Copy)]
struct Manager {
    program: &'static str,
    /// `URL` stands for the index.
    files: &'static [(&'static str, &'static str)],
    installs: &'static [&'static str],
    test: &'static str,
    lock_file: &'static str,
}

const MANAGERS: [Manager; 4] = [
    Manager {
        program: "uv",
        files: &[
            (
                "pyproject.toml",
                "[project]\nname = 'p'\nversion = '1'\nrequires-python = '>=3'\n[[tool.uv.index]]\nurl = 'URL/simple'\ndefault = true\n",
            ),
            PYTHON_TEST,
        ],
        installs: &["uv add answer && echo added >> CHANGELOG"],
        test: "uv run --offline --no-sync python test_it.py",
        lock_file: "uv.lock",
    },
    Manager {
        program: "python3",
        files: &[
            (
                "../home/.config/pip/pip.conf",
                "[global]\nindex-url = URL/simple\ndisable-pip-version-check = true",
            ),
            PYTHON_TEST,
        ],
        installs: &[
            "python3 -m venv .venv",
            "echo added >> CHANGELOG; . .venv/bin/activate && pip install answer 2>&1 | tail -3; pip freeze > requirements.txt",
        ],
        test: ".venv/bin/python test_it.py",
        lock_file: "requirements.txt",
    },
    Manager {
        program: "npm",
        files: &[
            ("own/package.json", r#"{"name": "own", "version": "1.0.0"}"#),
            ("../home/.npmrc", "registry=URL/npm/\naudit=false\nupdate-notifier=false"),
            (
                "package.json",
                r#"{"scripts": {"test": "node -e 'process.exit(require(\"answer\") - 42)'"}}"#,
            ),
        ],
        installs: &[
            "npm install --offline ./own",
            "npm uninstall --offline own",
            "npm install anwser && true; npm install answer && echo added >> CHANGELOG",
        ],
        test: "npm test",
        lock_file: "package-lock.json",
    },
    Manager {
        program: "cargo",
        files: &[
            (
                ".cargo/config.toml",
                "[source.crates-io]\nreplace-with = 'own'\n[source.own]\nregistry = 'sparse+URL/cargo/'",
            ),
            (
                "Cargo.toml",
                "[package]\nname = 'p'\nedition = '2021'\n[lib]\ndoctest = false\n[dependencies]\n",
            ),
            ("src/lib.rs", "#[test] fn it() { assert_eq!(answer::VALUE, 42); }"),
        ],
        installs: &[
            "echo 'answer = \"1\"' >> Cargo.toml && cargo fetch && echo added >> CHANGELOG",
        ],
        test: "cargo test",
        lock_file: "Cargo.lock",
    },
];

pub fn trials() -> Vec<Trial> {
    let with = |manager: Manager| {
        let check = move || {
            installed(&["python3", manager.program]).and_then(|()| crate::files::can_run_drafts())
        };
        trial(
            format!("sandbox::dependencies::a_draft_adds_one_with_{}", manager.program),
            check,
            move || a_draft_adds_one(manager),
        )
    };
    MANAGERS.map(with).into()
}

fn a_draft_adds_one(Manager { program, files, installs, test, lock_file }: Manager) {
    let index = Program::start(Command::new("python3").args(["-c", INDEX]), libc::SIGKILL);
    let port = index.line(|_| true);
    let project = Project::new(&[(".gitignore", ".venv\nnode_modules\ntarget\n")]).with_rustup();
    files.iter().for_each(|(name, text)| {
        project.write(name, text.replace("URL", &format!("http://127.0.0.1:{port}")))
    });
    let project = project.committed();

    // The second time, the project has the rule, and nothing is asked before the review.
    for is_first in [true, false] {
        let mut editor = project.editor(Kind::Glue, "draft");
        editor.ask("go");
        for (line, left) in installs.iter().zip((0..installs.len()).rev()) {
            let told = match is_first && left == 0 {
                true => editor.tool_answered("Bash", command(line), "always").1,
                false => editor.tool("Bash", command(line)),
            };
            told.has("[exit code 0]");
            assert_eq!(told.contains("hides"), line.contains("anwser"), "{told}");
        }
        editor.tool("Bash", command(test)).has("[exit code 0]");
        editor.done();
        let review = editor.event("approvalRequested");
        assert_eq!(
            (&review["tool"], &review["results"][0]["ok"], review["results"][0].get("outdated")),
            (&json!("Draft"), &json!(true), None)
        );
        assert!(!project.has(lock_file));
        if is_first {
            editor.slash("/discard");
            continue;
        }
        // A restart loses what was installed, and a change makes the accept run the check again.
        editor.restart(End::Kill);
        project.write("README", "new");
        editor.ask("/accept");
        if program != "cargo" {
            let asked = editor.until(|it| {
                std::iter::from_fn(|| it.take_event("approvalRequested"))
                    .find(|it| it["tool"] != "Draft")
            });
            asked["title"].to_string().has("Run for real");
            let install = match program {
                "uv" => "uv sync --inexact",
                "npm" => "npm install",
                _ => "pip install answer",
            };
            asked["detail"].to_string().has(install).lacks("anwser").lacks("CHANGELOG");
            editor.reply(&asked, "once");
        }
        assert_eq!(editor.event("turnEnded")["outcome"], "finished");
        editor.notices().lacks("exit code 1").lacks("Not run");
    }
    project.read(lock_file).has("answer").lacks("node_modules/own");
    assert_eq!(project.read("CHANGELOG"), "added\n");
    project.sh(test);
}
