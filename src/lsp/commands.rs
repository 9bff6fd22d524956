//! The `workspace/executeCommand` commands, through which a client without our plugin does
//! everything. Each answers at once.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tower_lsp::lsp_types::{MessageType, Url};

use super::client::Product;
use super::convert::path_of;
use super::editor::ShowPosition;
use super::protocol::{self, SendResult};
use super::server::{Origin, Server, is_subject};
use super::{draft_files, other_chats};
use crate::changes::review::Verdict;
use crate::chat::overview::Action;
use crate::chat::{EditorContext, Prompt, Rewrite};
use crate::config::{helix_keys, settings_file};
use crate::host::approvals::Pending;
use crate::host::{ApprovalKind, DRAFT_TOOL, Decision, Level};
use crate::os::paths;
use crate::text::display::one_line;

#[derive(Clone, Copy)]
enum Command {
    Ask,
    Rewrite,
    Compose,
    OpenSettings,
    OpenChat,
    OpenFile,
    OpenInDraft,
    OpenLog,
    Send,
    Stop,
    ActOnChat,
    Approve,
    Reject,
    RevertTurn,
    Decide(Verdict),
    GoToChange(Direction),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Next,
    Previous,
}

const COMMANDS: &[(&str, Command)] = &[
    ("bufmate.ask", Command::Ask),
    ("bufmate.rewrite", Command::Rewrite),
    ("bufmate.compose", Command::Compose),
    ("bufmate.openSettings", Command::OpenSettings),
    ("bufmate.openChat", Command::OpenChat),
    ("bufmate.openFile", Command::OpenFile),
    ("bufmate.openInDraft", Command::OpenInDraft),
    ("bufmate.openLog", Command::OpenLog),
    ("bufmate.send", Command::Send),
    ("bufmate.stop", Command::Stop),
    ("bufmate.actOnChat", Command::ActOnChat),
    ("bufmate.approve", Command::Approve),
    ("bufmate.reject", Command::Reject),
    ("bufmate.revertTurn", Command::RevertTurn),
    ("bufmate.keepChange", Command::Decide(Verdict::Keep)),
    ("bufmate.rejectChange", Command::Decide(Verdict::Reject)),
    ("bufmate.nextChange", Command::GoToChange(Direction::Next)),
    ("bufmate.previousChange", Command::GoToChange(Direction::Previous)),
];

pub fn command_names() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().map(|(name, _)| *name)
}

pub async fn execute(server: &Server, name: &str, arguments: &[Value]) -> Result<Value> {
    let known = COMMANDS.iter().find(|(known, _)| *known == name);
    let (_, command) = known.with_context(|| format!("unknown command {name}"))?;
    let text = |at: usize| arguments.get(at)?.as_str().filter(|text| !text.trim().is_empty());
    match *command {
        Command::Ask => {
            let text = text(0).context("bufmate.ask takes one string: the prompt")?;
            return ask(server, text, context_in(server, &arguments[1..])?).await;
        }
        Command::Send => {
            let prompt = server
                .chat_file
                .prompt()
                .context("write a message at the top of the chat first")?;
            let written = prompt.text.clone();
            let sent = match prompt.context.clone().filter(|_| server.chat_file.is_for_rewrite()) {
                Some(place) => rewrite(server, &written, Some(place)).await?,
                None => send(server, prompt).await?,
            };
            server.chat_file.consume(&written);
            return Ok(sent);
        }
        Command::Rewrite => {
            let place = context_in(server, arguments.get(1..).unwrap_or_default())?;
            if let Some(chat_id) = text(2).filter(|_| arguments[1].is_object()) {
                server.enter(Some(&chat_id.into())).await?;
            }
            match text(0) {
                Some(instruction) => return rewrite(server, instruction, place).await,
                // A code action cannot prompt for text, so the user writes the instruction in the
                // chat file.
                None if !server.editor.profile.glue.chat && place.is_some() => {
                    open_chat(server, place, true)?
                }
                None => anyhow::bail!("bufmate.rewrite takes an instruction, and then where"),
            }
        }
        Command::Compose => compose(server, arguments)?,
        Command::OpenSettings => return show_own_file(server, &settings_file::ensure()?),
        Command::RevertTurn => return send(server, "/undo".into()).await,
        Command::OpenLog => return open_log(server),
        Command::OpenChat => open_chat(server, context_in(server, arguments)?, false)?,
        Command::OpenFile => open_file(server, text(0).context("bufmate.openFile takes a file")?)?,
        Command::OpenInDraft => {
            let real = real_path(server, text(0).context("bufmate.openInDraft takes a file")?);
            let copy = draft_files::open(server, None, real).await?;
            let place = line_in(arguments, 1)
                .map_or(beside_chat(server), |line| ShowPosition::At(line - 1));
            server.editor.show_document(&copy, place)?
        }
        Command::Stop => stop(server, text(0))?,
        Command::ActOnChat => {
            let usage =
                "bufmate.actOnChat takes a chat's id, and open, stop, accept, discard or adapt";
            let action = arguments.get(1).and_then(|action| Action::deserialize(action).ok());
            let (id, action) = text(0).zip(action).context(usage)?;
            other_chats::act(server, &id.into(), action).await?;
            if action == Action::Open {
                ensure_view(server)?;
            }
        }
        Command::Approve => {
            if let Some(question) = question_meant(server, text(0)).await? {
                approve(server, &question, text(1))?
            }
        }
        Command::Reject => {
            if let Some(question) = question_meant(server, text(0)).await? {
                answer(server, &question.id, Decision::Deny, text(1))?
            }
        }
        Command::Decide(verdict) => match (text(0), line_in(arguments, 1)) {
            (Some(name), Some(line)) => {
                let path = open_file_named(server, name).unwrap_or_default();
                let hunk = server.hunks().into_iter().find(|hunk| hunk.covers(&path, line - 1));
                server.decide(Some(&hunk.context("no change is on this line")?.id), verdict).await?
            }
            (which, _) => server.decide(which, verdict).await?,
        },
        Command::GoToChange(direction) => {
            let line = line_in(arguments, 1).map_or(0, |line| line - 1);
            let file = text(0).and_then(|name| open_file_named(server, name));
            go_to_hunk(server, file.map(|path| (path, line)), direction)?;
        }
    }
    Ok(Value::Null)
}

async fn send(server: &Server, prompt: Prompt) -> Result<Value> {
    let chat = server.current_or_new().await?;
    let sent = server.send(&chat, prompt, None).await?;
    Ok(json!(SendResult { chat_id: chat.id().clone(), turn_id: sent.turn_id }))
}

async fn ask(server: &Server, text: &str, context: Option<EditorContext>) -> Result<Value> {
    // A guest's chat refuses messages, and this prompt would lose the text. So start a new chat
    // with bufmate's own model.
    if !text.starts_with('/') && server.current().is_some_and(|chat| chat.has_guest()) {
        server.enter(None).await?;
    }
    let sent = send(server, Prompt { context, is_typed: true, ..text.into() }).await?;
    ensure_view(server)?;
    Ok(sent)
}

fn ensure_view(server: &Server) -> Result<()> {
    let has_a_view = server.presenter.is_subscribed() || server.chat_file.is_open();
    if has_a_view { Ok(()) } else { show_chat_file(server) }
}

/// `which` is a chat's id or `all`. Without it, the chat in view is meant if that works.
fn stop(server: &Server, which: Option<&str>) -> Result<()> {
    let own = server.current().map(|chat| chat.id().clone()).unwrap_or_default();
    let working = server.chats.working().into_iter().find(|chat| *chat.id() == own);
    let is_meant = which.is_none_or(|which| which == "all" || which == &*own);
    let stopped = working.filter(|_| is_meant).inspect(|chat| chat.stop());
    let are_others_working = server.chats.working().iter().any(|chat| *chat.id() != own);
    if stopped.is_none() && (are_others_working || !is_meant)
        || which == Some("all") && are_others_working
    {
        server.chats.user.announce(Level::Info, &server.chats.stop_others(&own, which)?);
    }
    Ok(())
}

async fn rewrite(
    server: &Server,
    instruction: &str,
    place: Option<EditorContext>,
) -> Result<Value> {
    let place = place.context("bufmate sees no file here; go to the lines to rewrite")?;
    let rewrite = Rewrite::new(instruction, place, &server.chats.workspace)?;
    let chat = server.current_or_new().await?;
    let sent = chat.rewrite(rewrite).await?;
    Ok(json!(SendResult { chat_id: chat.id().clone(), turn_id: sent.turn_id }))
}

fn compose(server: &Server, arguments: &[Value]) -> Result<()> {
    let text = |at: usize| arguments.get(at).and_then(Value::as_str);
    let mut helix_prompt = server.helix_prompt.lock();
    match (text(0), text(1)) {
        (Some("from"), Some(name)) if name.ends_with(helix_keys::PROMPT_FILE) => {
            helix_prompt.reported = Some(helix_prompt.origin.clone());
        }
        (Some("from"), Some(name)) => {
            let (file, place) = (buffer_named(server, name), context_in(server, &arguments[1..])?);
            helix_prompt.reported = Some(Origin { file, place });
        }
        (Some(purpose @ ("ask" | "rewrite")), None) => {
            helix_prompt.origin = helix_prompt.reported.take().unwrap_or_default();
            helix_prompt.rewrites = purpose == "rewrite";
        }
        _ => anyhow::bail!("bufmate.compose takes `from` and a place, or `ask` or `rewrite`"),
    }
    Ok(())
}

/// Sends the message that was typed into Helix's rename prompt, which is the only prompt that
/// passes text on unchanged.
pub async fn take_composed(server: &Server, from: &Url, text: &str) -> Result<()> {
    let is_ours = path_of(from).is_some_and(|path| path.ends_with(helix_keys::PROMPT_FILE));
    anyhow::ensure!(is_ours, "no language server can rename this");
    let composed = std::mem::take(&mut *server.helix_prompt.lock());
    let Origin { file, place } = composed.origin;
    file.iter().try_for_each(|named| server.editor.show_document(named, ShowPosition::AsItWas))?;
    let sent = match text.trim() {
        "" => return Ok(()),
        _ if composed.rewrites => rewrite(server, text, place).await,
        _ => ask(server, text, place).await,
    };
    // Helix would show a failed request as a protocol error.
    if let Err(error) = sent {
        server
            .presenter
            .report_error(&error.context(format!("“{}” was not sent", one_line(text, 40))));
    }
    Ok(())
}

fn open_chat(server: &Server, context: Option<EditorContext>, rewrites: bool) -> Result<()> {
    if server.chat_file.invite(context, rewrites) {
        return show_chat_file(server);
    }
    let hint = "the chat is open; write there, or repeat this to show it";
    server.presenter.toast(MessageType::INFO, hint);
    Ok(())
}

fn show_chat_file(server: &Server) -> Result<()> {
    server
        .editor
        .show_document(&server.chat_file.path(&server.chats.workspace)?, ShowPosition::Beside)
}

fn open_file(server: &Server, name: &str) -> Result<()> {
    let named = server.chats.workspace.named(&real_path(server, name));
    server.editor.show_document(&named, beside_chat(server))
}

/// `name` is a URI or a path.
fn real_path(server: &Server, name: &str) -> PathBuf {
    path_in_uri(name)
        .map_or_else(|| server.chats.workspace.resolve(name), |path| paths::real(&path))
}

/// How to show a file without replacing the chat, which Helix would do if the chat has the focus.
fn beside_chat(server: &Server) -> ShowPosition {
    let keeps_chat = server.editor.profile.product == Product::Helix && server.chat_file.is_open();
    if keeps_chat { ShowPosition::Beside } else { ShowPosition::At(0) }
}

fn open_log(server: &Server) -> Result<Value> {
    let path = crate::log::path()
        .context("there is no log: BUFMATE_LOG is off, or it cannot be written")?;
    show_own_file(server, &path)
}

/// Shows bufmate's log or settings and returns the path. A client with its own chat view opens the
/// file itself.
fn show_own_file(server: &Server, path: &Path) -> Result<Value> {
    if !server.editor.profile.glue.chat {
        server.editor.show_document(path, beside_chat(server))?;
    }
    Ok(json!({"path": path.to_string_lossy()}))
}

/// The question with this id, or else the one in view. If only another chat has one, that chat is
/// brought into view, and nothing is answered yet.
async fn question_meant(server: &Server, id: Option<&str>) -> Result<Option<Pending>> {
    let all = server.chats.approvals.pending();
    if let Some(id) = id {
        let found = all.into_iter().find(|pending| pending.id == id);
        return found.map(Some).with_context(|| {
            format!("approval {id} is not waiting: it was answered or withdrawn")
        });
    }
    let in_view = server.chats.questions_in_view();
    let is_review = |pending: &Pending| pending.request.tool == DRAFT_TOOL;
    match &in_view[..] {
        [only] => Ok(Some(only.clone())),
        // A key answers the question that is shown above a review.
        [first, review] if !is_review(first) && is_review(review) => Ok(Some(first.clone())),
        // Helix's key also saves, which is all that a working chat may have asked for.
        [] if server.current().is_some_and(|chat| chat.is_running()) => {
            anyhow::bail!("nothing is waiting for approval")
        }
        [] => {
            let next = all.iter().min_by_key(|pending| is_review(pending));
            let next = next.context("nothing is waiting for approval")?;
            other_chats::act(server, &next.chat_id, Action::Open).await?;
            ensure_view(server)?;
            let name = server.chats.get(&next.chat_id).map(|chat| chat.name()).unwrap_or_default();
            server.presenter.toast(MessageType::INFO, &format!("not answered yet: now in {name}"));
            Ok(None)
        }
        _ => {
            let ids = Vec::from_iter(in_view.iter().map(|pending| pending.id.as_str()));
            anyhow::bail!("several approvals are waiting; name one of {}", ids.join(", "))
        }
    }
}

/// `word` is a decision, or the answer to a question.
fn approve(
    server: &Server,
    Pending { id, request, .. }: &Pending,
    word: Option<&str>,
) -> Result<()> {
    if request.kind == ApprovalKind::Question {
        let word = word.context("a question is waiting; pick an answer from the code actions")?;
        return answer(server, id, Decision::Once, Some(word));
    }
    if request.tool == DRAFT_TOOL && server.chat_file.take_edit_of_review() {
        anyhow::bail!("not accepted: your edit of the diff does not change the draft");
    }
    let decision = match word {
        None => Decision::Once,
        Some(word) => Decision::deserialize(Value::from(word))
            .with_context(|| format!("`{word}` is not once, edits, chat, always or all"))?,
    };
    answer(server, id, decision, None)
}

fn answer(server: &Server, id: &str, decision: Decision, reason: Option<&str>) -> Result<()> {
    server.chats.approvals.answer(id, decision, reason.map(str::to_owned))?;
    if let Some(reason) = reason
        && server.chat_file.prompt().is_some_and(|prompt| prompt.text == reason)
    {
        server.chat_file.consume(reason);
    }
    Ok(())
}

fn path_in_uri(text: &str) -> Option<PathBuf> {
    path_of(&Url::parse(text).ok()?)
}

/// The open file that a URI or a name means. Helix's names are relative to its own current folder,
/// which need not be a workspace folder, and which it does not tell us.
fn open_file_named(server: &Server, name: &str) -> Option<PathBuf> {
    let workspace = &server.chats.workspace;
    let open = workspace.documents.paths();
    let from_shell = std::env::var_os("PWD").map(|folder| PathBuf::from(folder).join(name));
    let guesses = path_in_uri(name).into_iter().chain(from_shell).map(|named| paths::real(&named));
    guesses.chain([workspace.resolve(name)]).find(|path| open.contains(path)).or_else(|| {
        let mut alike = open.iter().filter(|path| path.ends_with(name));
        alike.next().filter(|_| alike.next().is_none()).cloned()
    })
}

/// Like `open_file_named`, but it also finds the chat file, and returns the path as the editor
/// spells it.
fn buffer_named(server: &Server, name: &str) -> Option<PathBuf> {
    let workspace = &server.chats.workspace;
    let chat = || server.chat_file.is_open().then(|| server.chat_file.path(workspace).ok())?;
    open_file_named(server, name)
        .map(|real| workspace.named(&real))
        .or_else(|| chat().filter(|path| path.ends_with(name)))
}

/// A `context` object, or what a key binding can supply: a file's name, a line and a last line.
fn context_in(server: &Server, arguments: &[Value]) -> Result<Option<EditorContext>> {
    let Some(first) = arguments.first() else { return Ok(None) };
    let Some(name) = first.as_str() else {
        let given = protocol::context_if_object(first).context("the parameter `context`")?;
        return Ok(given.and_then(|given| server.editor_context(given)));
    };
    let Some(path) = open_file_named(server, name).filter(|path| is_subject(path)) else {
        return Ok(None);
    };
    let Some(buffer) = server.chats.workspace.documents.get(&path) else { return Ok(None) };
    let lines = line_in(arguments, 1)
        .map(|first| (first, line_in(arguments, 2).unwrap_or(first).max(first)));
    // A key binding cannot tell a cursor from a selection of one line, so that line is always sent.
    let selected = match lines {
        Some((first, last)) => {
            buffer.text.lines().take(last).skip(first - 1).map(String::from).collect()
        }
        None => String::new(),
    };
    let place = Some(EditorContext { path, lines, selected, ..EditorContext::default() });
    server.last_selection.lock().clone_from(&place);
    Ok(place)
}

fn go_to_hunk(server: &Server, from: Option<(PathBuf, usize)>, direction: Direction) -> Result<()> {
    let mut places: Vec<(PathBuf, usize)> =
        server.hunks().into_iter().map(|hunk| (hunk.path, hunk.start_line)).collect();
    // The editor would open an empty buffer for a file that is only proposed.
    places.retain(|(path, _)| server.chats.workspace.exists(path));
    places.sort();
    if direction == Direction::Previous {
        places.reverse();
    }
    let from = from.or(server.visited_hunk.lock().clone());
    let is_beyond = |place: &&(PathBuf, usize)| match (&from, direction) {
        (None, _) => true,
        (Some(from), Direction::Next) => *place > from,
        (Some(from), Direction::Previous) => *place < from,
    };
    let found = places.iter().find(is_beyond).or(places.first());
    let (path, line) = found.context("no changes wait for review")?;
    *server.visited_hunk.lock() = Some((path.clone(), *line));
    server.editor.show_document(&server.chats.workspace.named(path), ShowPosition::At(*line))
}

/// Commands count lines from 1, as editors show them.
fn line_in(arguments: &[Value], at: usize) -> Option<usize> {
    Some(usize::try_from(arguments.get(at)?.as_u64()?).ok()?.max(1))
}
