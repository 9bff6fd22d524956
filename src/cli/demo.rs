//! `bufmate demo`: the agent fixes a failing test in a scratch project.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::run::{Answerer, Run};
use super::say;
use super::terminal::Style;
use crate::chat::transcript;
use crate::config::{Overrides, Setting, Settings};
use crate::draft::Draft;
use crate::host::{Approval, Choice, Decision};
use crate::log::LogError;
use crate::model::{HOW_TO_GET_ONE, Model};
use crate::os::paths;
use crate::process::{Exit, Launch};
use crate::sandbox::Sandbox;

const PROMPT: &str = "`sh test.sh` fails. Find the bug, fix it, and run the test again.";
const FILES: &[(&str, &str)] = &[
    (
        "price.sh",
        "# Prints a price in cents, less a discount in percent.\ndiscounted() {\n    echo $(($1 - $2))\n}\n",
    ),
    (
        "test.sh",
        ". ./price.sh\ngot=$(discounted 2000 25)\nif [ \"$got\" != 1500 ]; then\n    echo \"FAIL: 25% off 2000 should be 1500, got $got\"\n    exit 1\nfi\necho PASS\n",
    ),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Replay the recording even if a model is available
    #[arg(long)]
    replay: bool,
    /// Approve each step without asking
    #[arg(long)]
    yes: bool,
}

/// A sign in the last tool result that the task is on track, what the model says, and what it calls.
type Step = (&'static str, &'static str, Option<(&'static str, Value)>);

/// In a draft, the first fix is wrong, and the check that bufmate runs sends it back.
fn recording(is_draft: bool) -> Vec<Step> {
    let edit = |old: &str, new: &str| {
        Some(("Edit", json!({"file_path": "price.sh", "old_string": old, "new_string": new})))
    };
    let test = || Some(("Bash", json!({"command": "sh test.sh"})));
    let (bug, wrong_fix, fix) =
        ("$(($1 - $2))", "$(($1 * $2 / 100))", "$(($1 * (100 - $2) / 100))");
    let mut steps = vec![
        ("", "I will see what is here.", Some(("Glob", json!({"pattern": "*.sh"})))),
        ("price.sh", "First, the failure.", test()),
        (
            "got 1975",
            "The test calls `discounted`.",
            Some(("Read", json!({"file_path": "price.sh"}))),
        ),
        (
            "$1 - $2",
            "It subtracts the percentage as if it were cents.",
            edit(bug, if is_draft { wrong_fix } else { fix }),
        ),
    ];
    steps.extend(match is_draft {
        true => vec![
            ("Applied", "Done: it now computes a percentage.", None),
            (
                "got 500",
                "I was wrong: that is the discount, and not the price.",
                edit(wrong_fix, fix),
            ),
            ("Applied", "Fixed: price.sh:3 now takes off a percentage.", None),
        ],
        false => vec![
            ("Applied", "Now the test again.", test()),
            ("PASS", "Fixed: price.sh:3 now takes off a percentage, and the test passes.", None),
        ],
    });
    steps
}

pub async fn main(arguments: Arguments) -> Result<u8> {
    let scratch = tempfile::Builder::new()
        .prefix("bufmate-demo-")
        .tempdir()
        .context("cannot make a scratch project")?;
    let root = paths::real(scratch.path());
    for (name, text) in FILES {
        std::fs::write(root.join(name), text)?;
    }
    say(format!("A scratch project with a failing test is in {}.", root.display()));

    let sandbox =
        Sandbox::new(&Settings::load(&root, &Overrides::default())?.sandbox, vec![root.clone()]);
    let is_draft = sandbox.is_ok_and(|sandbox| sandbox.working_copy().is_ok());
    if is_draft {
        say("The agent works in a private draft, and you are asked once, at the end.");
    }
    let mode = if is_draft { "draft" } else { "ask" };
    let mut flags = vec![
        Setting::new("mode", mode, "the demo"),
        Setting::new("max_steps", 20, "the demo"),
        Setting::new("draft.checks", vec!["sh test.sh"], "the demo"),
    ];
    let found = if arguments.replay { None } else { find_model(&root).await? };
    match &found {
        Some(model) => say(format!("The model is {}.", model.id)),
        None => {
            if !arguments.replay {
                say(format!("\nbufmate: {HOW_TO_GET_ONE}\n"));
            }
            say(
                "No model is in use: this replays a recording of a scripted model's side.\nEvery tool call, approval and edit is real.",
            );
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            let url = format!("http://{}/v1", listener.local_addr()?);
            flags.extend(
                [("model", "compatible/replay"), ("base_url", &url), ("profile", "full")]
                    .map(|(key, value)| Setting::new(key, value, "the demo")),
            );
            tokio::spawn(replay(listener, is_draft));
        }
    }
    let answerer = match super::keyboard::open(false) {
        Some(keyboard) if !arguments.yes => Answerer::Keyboard(keyboard),
        _ if arguments.yes || found.is_none() => Answerer::Yes,
        // A draft's commands are confined, and its edits reach only the scratch project.
        _ if is_draft => Answerer::Nobody,
        // Nobody is there to vouch for whatever a real model comes up with.
        _ => {
            say(
                "There is no terminal to ask on, so only edits to price.sh and the test command are allowed.",
            );
            flags.push(Setting::new(
                "permissions.allow",
                vec!["Write(./price.sh)", "Bash(sh test.sh)"],
                "the demo",
            ));
            Answerer::Nobody
        }
    };
    say(format!("\n> {PROMPT}\n"));
    let reviewer = match &answerer {
        Answerer::Keyboard(keyboard) => Some(keyboard.try_clone()?),
        Answerer::Yes | Answerer::Nobody => None,
    };
    let run = |answerer, resume: Option<&str>, prompt: &str| Run {
        root: root.clone(),
        flags: flags.clone(),
        style: Style::Tour,
        answerer,
        resume: resume.map(Into::into),
        prompt: prompt.to_owned(),
    };
    let mut code = run(answerer, None, PROMPT).perform().await?;
    if code == 0 && has_draft(&root) {
        code = run(Answerer::Nobody, Some("last"), verdict(reviewer)).perform().await?;
    }
    if code != 0 {
        return Ok(code);
    }

    let test = Launch::new(["sh", "test.sh"], &root).run(Duration::from_secs(10), drop).await?;
    let passes = test.exit == Exit::Code(0);
    say(if passes {
        "\nChecked: the test passes. Next: bufmate setup helix|neovim|vscode"
    } else {
        "\nChecked: the test still fails."
    });
    Ok(u8::from(!passes))
}

fn has_draft(root: &Path) -> bool {
    let chat = transcript::resolve("last", root);
    chat.is_ok_and(|id| Draft::is_stored_for(&id, Arc::default()))
}

fn verdict(keyboard: Option<std::fs::File>) -> &'static str {
    let Some(keyboard) = keyboard else {
        say("  Accepted for the tour.");
        return "/accept";
    };
    let choices =
        vec![Choice::new(Decision::Once, "Accept"), Choice::new(Decision::Deny, "Discard")];
    match super::keyboard::read_answer(&keyboard, &Approval { choices, ..Approval::default() }) {
        (Decision::Deny, _) => "/discard",
        _ => "/accept",
    }
}

/// A model that is configured and broken is an error; only having none leads to the replay.
async fn find_model(root: &Path) -> Result<Option<Model>> {
    let settings = Settings::load(root, &Overrides::default())?;
    let selected = Model::select(&settings, None).await;
    if settings.model.is_some() {
        selected.map(Some)
    } else {
        Ok(selected.or_log("cannot find a model"))
    }
}

/// Plays the recording as a Chat Completions server, so that the real client runs too.
async fn replay(listener: TcpListener, is_draft: bool) -> Result<()> {
    for (expected, text, call) in recording(is_draft) {
        let mut connection = tokio::io::BufReader::new(listener.accept().await?.0);
        // An HTTP request is framed like an LSP message.
        let request =
            crate::frames::read(&mut connection).await?.and_then(Result::ok).unwrap_or_default();
        let result = request["messages"]
            .as_array()
            .and_then(|messages| messages.last()?["content"].as_str())
            .unwrap_or_default();
        let delta = match call {
            _ if !result.contains(expected) => {
                json!({"content": "That went differently from the recording, so the replay ends here."})
            }
            Some((name, input)) => {
                json!({"content": text, "tool_calls": [{"function": {"name": name, "arguments": input.to_string()}}]})
            }
            None => json!({"content": text}),
        };
        let event = json!({"choices": [{"delta": delta, "finish_reason": "stop"}]});
        let response = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\ndata: {event}\n\ndata: [DONE]\n\n"
        );
        connection.write_all(response.as_bytes()).await?;
    }
    Ok(())
}
