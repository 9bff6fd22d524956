//! The built-in commands that do not need the model's history, and so can also run while a turn
//! does.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::parse::{BUILT_IN, Command, Kind, name_to_type};
use crate::changes::review;
use crate::chat::lifecycle::services::ChatServices;
use crate::chat::overview::{self, Checks};
use crate::chat::slash::mcp_prompts;
use crate::chat::transcript::markdown;
use crate::chat::transcript::{self, Record};
use crate::commands::tasks::{self, Task};
use crate::config::{Mode, grants, team_files, trust};
use crate::host::{Approval, ChatId, Event, Events, Level, Risk};
use crate::model::{self, Model};
use crate::os::disk;
use crate::permissions::Caller;
use crate::text::display::{counted, fenced, head_and_tail, one_line};

const CHATS_LISTED: usize = 30;

const JOB_LINES_SHOWN: usize = 40;

/// Returns the answer, if the command has one.
pub(in crate::chat) async fn run_beside_turn(
    command: &Command,
    chat: &ChatServices,
    caller: &Caller,
) -> Result<Option<String>> {
    let (chats, argument) = (&chat.chats, command.argument.as_str());
    let root = chats.workspace.root();
    let switch_to = |to: ChatId| {
        chat.transcript.emit(Event::ChatSwitched { to });
        Ok(None)
    };
    let answer = match (command.kind, command.given()) {
        (Kind::Help, _) => help(chat, &root).await,
        (Kind::New, _) => return switch_to(chats.reserve(Default::default())),
        (Kind::Resume, _) => {
            let id = transcript::resolve(argument, &root)?;
            if chats.get_or_await_close(&id).await.is_none() {
                chats.take_from_other_editors(&id).await;
                transcript::ensure_unlocked(&id)?;
            }
            return switch_to(id);
        }
        (Kind::Stop, which) => chats.stop_others(&chat.id, which)?,
        (Kind::Model, None) => {
            let models = model::reachable_models(&*chats.settings()?).await;
            bullets(
                models.iter().map(|it| format!("`/model {}`: {}", it.id, it.summary())),
                "No models found.",
            )
        }
        (Kind::Model, Some(id)) => choose_model(chat, id).await?,
        (Kind::Mode, None) => {
            let describe = |mode: &Mode| format!("`/mode {}`: {}", mode.name(), mode.summary());
            bullets(Mode::ALL.iter().map(describe), "")
        }
        (Kind::Mode, Some(name)) => choose_mode(chat, Mode::parse(name)?)?,
        (Kind::Changes, _) => list_changes(chat),
        (Kind::Chats, _) => list_chats(chat).await,
        (Kind::Rename, _) => {
            chat.transcript.rename(argument)?;
            chat.status.report(|_| {});
            format!("This chat is now “{}”.", one_line(argument, 100))
        }
        (Kind::Export, name) => export(chat, name)?,
        (Kind::Delete, _) => {
            ensure!(*chat.id != *argument, "this chat is open; start a /new one first");
            let id = ChatId::from(argument);
            if chats.has_draft(&id) {
                let title = format!("Delete chat {id}, and the draft that waits in it");
                let request = Approval::yes_or_no(
                    title,
                    String::new(),
                    "that draft cannot be restored afterwards",
                );
                ensure!(caller.ask(request).await.is_yes(), "chat {id} has a draft, and stays");
            }
            chats.delete(&id).await?;
            format!("Deleted chat {argument}.")
        }
        (Kind::Grants, _) => list_grants(chat, &root)?,
        (Kind::Revoke, rule) => revoke(chat, rule.filter(|rule| *rule != "all"), &root)?,
        (Kind::Tasks, _) => tasks(chat, argument).await?,
        (Kind::Expose, _) => expose(argument, caller)?,
        (Kind::Login, _) => sign_in(chat, argument, caller).await?,
        (Kind::Logout, _) => chats.mcp_server(argument)?.sign_out().await?,
        (Kind::Trust, _) => trust_project(&root, caller).await?,
        (
            Kind::McpPrompt
            | Kind::Accept
            | Kind::Discard
            | Kind::Restore
            | Kind::Check
            | Kind::Run
            | Kind::Try
            | Kind::Undo
            | Kind::Redo
            | Kind::Save
            | Kind::Rewind
            | Kind::Compact
            | Kind::Continue
            | Kind::Retry,
            _,
        ) => {
            bail!("a turn is running; stop it first")
        }
    };
    Ok(Some(answer))
}

fn bullets(items: impl Iterator<Item = String>, when_empty: &str) -> String {
    let lines: Vec<String> = items.map(|item| format!("- {item}")).collect();
    if lines.is_empty() { when_empty.to_owned() } else { lines.join("\n") }
}

async fn help(chat: &ChatServices, root: &Path) -> String {
    let servers = mcp_prompts::commands(&chat.chats, "").await;
    let servers = servers.into_iter().map(|(stem, does)| format!("`{stem}…`: {does}"));
    let built_in = BUILT_IN.iter().map(|(_, name, argument, does)| {
        format!("`{}`: {does}", format!("/{name} {argument}").trim())
    });
    let custom = team_files::commands(root)
        .into_keys()
        .map(|name| format!("`/{}`", name_to_type(&name, "")));
    bullets(built_in.chain(custom).chain(servers), "")
}

async fn choose_model(chat: &ChatServices, id: &str) -> Result<String> {
    let model = Model::select(&*chat.chats.settings()?, Some(id)).await?;
    chat.permissions.choose(|choices| choices.model = Some(model.id.clone()))?;
    chat.transcript.write(Record::Model { id: model.id.clone() });
    chat.status.report_model(&model);
    Ok(format!("The next turn uses {}.", model.id))
}

fn choose_mode(chat: &ChatServices, mode: Mode) -> Result<String> {
    chat.permissions.choose(|choices| {
        choices.mode = Some(mode);
        choices.approve_all = false;
    })?;
    chat.status.report(|_| {});
    let mut answer = format!("Mode {}: {}.", mode.name(), mode.summary());
    if mode == Mode::Draft {
        let why = chat.permissions.rules().why_no_working_copy();
        answer.extend(
            why.map(|why| {
                format!(" A command that may write first asks to land it, because {why}.")
            }),
        );
    } else if chat.permissions.draft().is_waiting() {
        answer +=
            " The draft still waits for `/accept` or `/discard`; the agent no longer sees it.";
    }
    Ok(answer)
}

fn list_changes(chat: &ChatServices) -> String {
    let chats = &chat.chats;
    let hunks = review::hunks(&chats.ledger, &chats.questions_in_view());
    let places = hunks.iter().map(|hunk| {
        let name = chats.workspace.display(&hunk.path);
        let (added, removed) = (hunk.new_text.lines().count(), hunk.old_text.lines().count());
        match (added, removed) {
            (0, 0) => format!("{name} (the whole file)"),
            _ => format!("{name}:{} (+{added} -{removed})", hunk.start_line + 1),
        }
    });
    bullets(places, "No changes wait for review.")
}

async fn list_chats(chat: &ChatServices) -> String {
    let stored = overview::list(&chat.chats, Checks::Judged).await;
    let lines = stored.iter().map(|other| {
        let state = if other.chat_id == chat.id { "this chat" } else { &other.summary };
        format!("`/resume {}`: {} · {state} · {}", other.chat_id, other.title, other.age())
    });
    let more = (stored.len() > CHATS_LISTED).then(|| "`bufmate chats` lists the rest.".to_owned());
    bullets(lines.take(CHATS_LISTED).chain(more), "This project has no chats yet.")
}

fn export(chat: &ChatServices, name: Option<&str>) -> Result<String> {
    let workspace = &chat.chats.workspace;
    let path = workspace.resolve(name.unwrap_or(&format!("chat-{}.md", chat.id)));
    ensure!(!workspace.exists(&path), "{} exists; name another file", path.display());
    disk::write(&path, chat.transcript.with_records(markdown::export)?.as_bytes())?;
    Ok(format!("Wrote {}.", workspace.display(&path)))
}

fn list_grants(chat: &ChatServices, root: &Path) -> Result<String> {
    let choices = chat.permissions.choices();
    let in_project =
        grants::list(root)?.into_iter().map(|rule| format!("`{rule}` in this project"));
    let in_chat = choices.grants.iter().map(|rule| format!("`{rule}` in this chat"));
    let everything = choices.approve_all.then(|| "Everything in this chat".to_owned());
    Ok(bullets(in_project.chain(in_chat).chain(everything), "Nothing is granted."))
}

fn revoke(chat: &ChatServices, rule: Option<&str>, root: &Path) -> Result<String> {
    let mut count = grants::revoke(root, rule)?;
    chat.permissions.choose(|choices| {
        let is_meant = |granted: &mut String| rule.is_none_or(|rule| rule == granted);
        count += choices.grants.extract_if(.., is_meant).count();
        count += usize::from(rule.is_none() && std::mem::take(&mut choices.approve_all));
    })?;
    ensure!(count > 0, "there is no such grant; /grants lists them");
    Ok(format!("Revoked {}.", counted(count, "grant")))
}

async fn tasks(chat: &ChatServices, argument: &str) -> Result<String> {
    let mut running = chat.tasks.list();
    running.retain(Task::is_running);
    let which = match argument.split_whitespace().collect::<Vec<_>>()[..] {
        [] => {
            let lines =
                running.iter().map(|task| format!("`/tasks stop {}`: {}", task.id, task.title));
            let list = bullets(lines, "Nothing runs in the background.");
            let todos = chat.tasks.list().into_iter().filter(|task| task.kind == tasks::Kind::Todo);
            let todos: Vec<String> = todos.map(|task| task.line()).collect();
            return Ok(format!("{list}\n\n{}", todos.join("\n")).trim_end().to_owned());
        }
        ["stop", which] => which,
        [id] if let Ok(id) = id.parse() => {
            let (task, output) = chat.tasks.output_so_far(id)?;
            let lines = Vec::from_iter(output.lines());
            let tail = lines[lines.len().saturating_sub(JOB_LINES_SHOWN)..].join("\n");
            let shown = if tail.is_empty() {
                "It has printed nothing.".to_owned()
            } else {
                fenced("text", &head_and_tail(&tail, 8000))
            };
            return Ok(format!("{}\n\n{shown}", task.line()));
        }
        _ => bail!("write it as /tasks, /tasks ID, /tasks stop ID or /tasks stop all"),
    };
    running.retain(|task| which == "all" || task.id.to_string() == which);
    ensure!(!running.is_empty(), "no such task is running; /tasks lists them");
    for task in &running {
        chat.tasks.stop(task.id).await?;
    }
    Ok(format!("Stopped {}.", counted(running.len(), "task")))
}

fn expose(port: &str, caller: &Caller) -> Result<String> {
    let port: u16 = port.parse().ok().context("write it as /expose PORT")?;
    let rules = caller.rules();
    let loopback =
        rules.shared_sandbox.loopback().filter(|loopback| loopback.ports().contains(&port));
    let loopback = loopback
        .with_context(|| format!("nothing listens on port {port} in this chat's sandbox"))?;
    let outer = loopback.expose(port)?;
    Ok(format!(
        "http://127.0.0.1:{outer} leads to port {port} in the sandbox, until this chat closes."
    ))
}

async fn sign_in(chat: &ChatServices, name: &str, caller: &Caller) -> Result<String> {
    let server = chat.chats.mcp_server(name)?;
    let show = |address: &str| caller.notice(Level::Info, format!("Sign in at {address}"));
    let signing_in = caller.cancel.run_until_cancelled(server.sign_in(show));
    signing_in.await.context("the sign-in was stopped")?
}

async fn trust_project(root: &Path, caller: &Caller) -> Result<String> {
    let project = trust::Trustable::read(root)?;
    let shown = project.show(crate::git::Programs::listed_for(root).await);
    let request = Approval::yes_or_no(
        "Trust this project's settings".to_owned(),
        shown,
        "they can loosen permissions, start programs and redirect the model",
    );
    if !caller.ask(Approval { risk: Risk::High, ..request }).await.is_yes() {
        return Ok("The project stays untrusted.".to_owned());
    }
    project.trust().map(|()| "Trusted, until its settings change.".to_owned())
}
