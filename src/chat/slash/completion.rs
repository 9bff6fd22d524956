//! Completes slash commands, their arguments and `@path` mentions.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::mcp_prompts;
use crate::chat::context::rewind;
use crate::chat::lifecycle::chats::Chats;
use crate::chat::lifecycle::handle::ChatHandle;
use crate::chat::{slash, transcript};
use crate::config::{self, Mode, grants};
use crate::host::TurnId;
use crate::text::display::one_line;
use crate::workspace::search::{Reason, Scope};
use crate::{mcp, model};

const MAX_ITEMS: usize = 100;
const FILES_RANKED: usize = 2000;

#[derive(Default, Serialize, schemars::JsonSchema)]
pub struct Completions {
    /// The end of the text, which an item's label replaces.
    pub replace: String,
    pub items: Vec<Item>,
}

#[derive(Serialize, schemars::JsonSchema)]
#[schemars(rename = "Completion")]
pub struct Item {
    pub label: String,
    pub detail: String,
}

/// `text` is the prompt up to the cursor, and `chat` the one that it is for.
pub async fn complete(chats: &Chats, chat: Option<&ChatHandle>, text: &str) -> Result<Completions> {
    let word = text.rsplit(char::is_whitespace).next().unwrap_or_default();
    let starts_mention = |at: &usize| !word[..*at].ends_with(|c: char| c.is_ascii_alphanumeric());
    if let Some(at) = word.rfind('@').filter(starts_mention) {
        let items = files(chats, word[at + 1..].trim_start_matches('"')).await?;
        return Ok(Completions { replace: word[at..].to_owned(), items });
    }
    let Some(command) = text.trim_start().strip_prefix('/').filter(|rest| !rest.contains('\n'))
    else {
        return Ok(Completions::default());
    };
    let (typed, options) = match command.split_once(' ') {
        None => (word, commands(chats, word).await),
        Some((name, _)) if name.starts_with(mcp::PREFIX) => {
            (word, mcp_prompts::complete_argument(chats, name, word).await)
        }
        Some((name, typed)) => match arguments(chats, chat, name).await? {
            Some(options) => (typed, options),
            None => return Ok(Completions::default()),
        },
    };
    let wanted = typed.to_lowercase();
    let matching = options.into_iter().filter(|(label, detail)| {
        let label = label.to_lowercase();
        // Typing `/undo` also offers `/custom:undo`, and a chat is found by its title.
        label.contains(&wanted)
            || label.replacen(slash::CUSTOM_PREFIX, "", 1).contains(&wanted)
            || command.starts_with("resume ") && detail.to_lowercase().contains(&wanted)
    });
    let items = matching.take(MAX_ITEMS).map(|(label, detail)| Item { label, detail }).collect();
    Ok(Completions { replace: typed.to_owned(), items })
}

/// The label and description of each slash command.
async fn commands(chats: &Chats, typed: &str) -> Vec<(String, String)> {
    let built_in =
        slash::BUILT_IN.iter().map(|(_, name, _, does)| (format!("/{name}"), (*does).to_owned()));
    let describe = |path: &Path| {
        config::Document::read(path).map(|document| document.description()).unwrap_or_default()
    };
    let custom = config::team_files::commands(&chats.workspace.root());
    let typed_name = typed.trim_start_matches('/').to_lowercase();
    let label = |name: &str| format!("/{}", slash::name_to_type(name, &typed_name));
    let custom = custom.iter().map(|(name, path)| (label(name), describe(path)));
    built_in.chain(custom).chain(mcp_prompts::commands(chats, typed).await).collect()
}

/// The label and description of each possible argument. Returns `None` if the command takes free
/// text.
async fn arguments(
    chats: &Chats,
    chat: Option<&ChatHandle>,
    command: &str,
) -> Result<Option<Vec<(String, String)>>> {
    let root = chats.workspace.root();
    let plain = |label: String| (label, String::new());
    Ok(Some(match command {
        "mode" => Mode::ALL.map(|mode| (mode.name().to_owned(), mode.summary().to_owned())).into(),
        "model" => {
            let models = model::reachable_models(&*chats.settings()?).await;
            models.iter().map(|model| (model.id.clone(), model.summary())).collect()
        }
        "revoke" => grants::list(&root)?.into_iter().chain(["all".to_owned()]).map(plain).collect(),
        "login" | "logout" => {
            let servers = chats.mcp_servers(&*chats.settings()?).into_iter();
            servers.filter(|it| it.is_remote()).map(|it| plain(it.name.clone())).collect()
        }
        "resume" | "delete" => {
            let stored = transcript::list(Some(&root)).into_iter();
            stored.map(|chat| (chat.chat_id.to_string(), chat.title)).collect()
        }
        "stop" => {
            let working = chats.working().into_iter();
            working.map(|chat| (chat.id().to_string(), chat.name())).collect()
        }
        "tasks" => {
            let running = chat.map(|chat| chat.status().tasks).unwrap_or_default();
            let both = |task: crate::host::RunningTask| {
                [format!("stop {}", task.id), task.id.to_string()]
                    .map(|it| (it, task.title.clone()))
            };
            running.into_iter().flat_map(both).collect()
        }
        "retry" => {
            let turns = chat.map(|chat| rewind::remembered_turns(chat.transcript())).transpose()?;
            turns
                .into_iter()
                .flatten()
                .rev()
                .map(|turn| plain(format!("{} {}", turn.id, turn.text)))
                .collect()
        }
        "undo" => chat.map(|chat| undoable_turns(chats, chat)).transpose()?.unwrap_or_default(),
        "rewind" => {
            let turns = chat.map(|chat| rewind::remembered_turns(chat.transcript())).transpose()?;
            let newest_first = turns.into_iter().flatten().rev();
            newest_first.map(|turn| (turn.id.to_string(), one_line(&turn.text, 60))).collect()
        }
        _ => return Ok(None),
    }))
}

/// A turn with no message, such as one that accepted a draft, is described by its files.
fn undoable_turns(chats: &Chats, chat: &ChatHandle) -> Result<Vec<(String, String)>> {
    let remembered = rewind::remembered_turns(chat.transcript())?;
    let describe = |turn_id: TurnId| {
        let files =
            || chats.workspace.display_all(&chats.ledger.files_of_turn(chat.id(), &turn_id));
        let message = remembered.iter().find(|turn| turn.id == turn_id);
        (turn_id.to_string(), one_line(&message.map_or_else(files, |turn| turn.text.clone()), 60))
    };
    Ok(chats.ledger.undoable_turns(chat.id()).into_iter().map(describe).collect())
}

async fn files(chats: &Chats, typed: &str) -> Result<Vec<Item>> {
    let rules = chats.default_rules()?;
    let scope = Scope::new(
        &chats.workspace,
        chats.workspace.roots(),
        move |path| (!rules.policy.may_show(path, false)).then_some(Reason::Denied),
        CancellationToken::new(),
    )?;
    let typed = typed.to_lowercase();
    let found = tokio::task::spawn_blocking(move || {
        let lower = |name: &std::ffi::OsStr| name.to_string_lossy().to_lowercase();
        let part = typed.clone();
        let mut found =
            scope.files(FILES_RANKED, move |path| lower(path.as_os_str()).contains(&part)).items;
        found.sort_by_cached_key(|path| {
            (
                !lower(path.file_name().unwrap_or_default()).starts_with(&typed),
                path.as_os_str().len(),
            )
        });
        found
    });
    let mention = |name: String| {
        if name.contains(char::is_whitespace) { format!("@\"{name}\"") } else { format!("@{name}") }
    };
    let names = found.await?.into_iter().take(MAX_ITEMS).map(|path| chats.workspace.display(&path));
    Ok(names.map(|name| Item { label: mention(name), detail: String::new() }).collect())
}
