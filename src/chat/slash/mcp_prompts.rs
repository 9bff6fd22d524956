//! The prompts of MCP servers, as the slash commands `/mcp__SERVER__PROMPT`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use crate::chat::lifecycle::chats::Chats;
use crate::log::LogError;
use crate::mcp::{self, Part, Server};
use crate::text::display::one_line;

/// How long completion waits for an MCP server. A slower one keeps starting in the background.
const COMPLETION_TIMEOUT: Duration = Duration::from_secs(5);

/// Fetches the prompt that `command` names, and returns its text. `command` has no leading slash.
pub async fn expand(chats: &Chats, command: &str) -> Result<String> {
    let (name, written) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    let (server, prompt) = find_prompt(chats, name).await?;
    let reply = server.prompt(&prompt.name, arguments(&prompt, name, written)?).await?;
    let parts = reply.parts.into_iter().map(|part| match part {
        Part::Text(text) => text,
        Part::Image(_) => "[Left out: an image.]".to_owned(),
    });
    let text = parts.collect::<Vec<_>>().join("\n\n");
    ensure!(!text.trim().is_empty(), "the MCP server `{}` sent an empty prompt", server.name);
    Ok(text)
}

/// The label and description of each prompt command. A server is started only once the user has
/// begun to type its prefix.
pub async fn commands(chats: &Chats, typed: &str) -> Vec<(String, String)> {
    let commands_of = async |server: Arc<Server>| {
        let stem = format!("/{}", server.prefix);
        let is_wanted =
            typed.starts_with("/mcp") && (stem.starts_with(typed) || typed.starts_with(&stem));
        let prompts = if is_wanted { with_timeout(server.prompts()).await } else { None };
        let Some(prompts) = prompts else {
            return vec![(stem, format!("The prompts of the MCP server {}", server.name))];
        };
        let item = |prompt: &mcp::Prompt| {
            let detail = format!("{} {}", usage(prompt), prompt.description);
            (format!("/{}", server.full_name(&prompt.name)), one_line(&detail, 200))
        };
        prompts.iter().map(item).collect()
    };
    let servers = mcp_servers(chats).or_log("cannot list the MCP servers").unwrap_or_default();
    futures::future::join_all(servers.into_iter().map(commands_of)).await.concat()
}

/// Completes `NAME=` for each argument, and after the `=`, the values that the server suggests.
pub async fn complete_argument(chats: &Chats, command: &str, word: &str) -> Vec<(String, String)> {
    let options = async {
        let (server, prompt) = find_prompt(chats, command).await?;
        let Some((name, typed)) = word.split_once('=') else {
            let arguments = prompt.arguments.into_iter();
            return Ok(arguments
                .map(|argument| (argument.name + "=", one_line(&argument.description, 200)))
                .collect());
        };
        let quoted =
            |value: String| if value.contains(' ') { format!("\"{value}\"") } else { value };
        let values = server.suggestions(&prompt.name, name, typed.trim_start_matches('"')).await?;
        Ok(values
            .into_iter()
            .map(|value| (format!("{name}={}", quoted(value)), String::new()))
            .collect())
    };
    with_timeout(options).await.unwrap_or_default()
}

fn mcp_servers(chats: &Chats) -> Result<Vec<Arc<Server>>> {
    Ok(chats.mcp_servers(&*chats.settings()?))
}

async fn find_prompt(chats: &Chats, command: &str) -> Result<(Arc<Server>, mcp::Prompt)> {
    let server = mcp_servers(chats)?
        .into_iter()
        .find(|server| format!("{command}__").starts_with(&server.prefix));
    let server = server.with_context(|| format!("/{command} names no configured MCP server"))?;
    let mut prompts = server.prompts().await?;
    let names: Vec<String> =
        prompts.iter().map(|prompt| format!("/{}", server.full_name(&prompt.name))).collect();
    let at = names.iter().position(|name| name[1..] == *command).with_context(|| {
        match names.is_empty() {
            true => format!("the MCP server `{}` has no prompts", server.name),
            false => format!(
                "there is no command /{command}. The server has {}",
                one_line(&names.join(", "), 2000)
            ),
        }
    })?;
    Ok((server, prompts.swap_remove(at)))
}

async fn with_timeout<T>(work: impl Future<Output = Result<T>>) -> Option<T> {
    tokio::time::timeout(COMPLETION_TIMEOUT, work)
        .await
        .ok()?
        .or_log("cannot complete an MCP prompt")
}

fn usage(prompt: &mcp::Prompt) -> String {
    let names = prompt.arguments.iter().map(|argument| match argument.required {
        true => argument.name.clone(),
        false => format!("[{}]", argument.name),
    });
    names.collect::<Vec<_>>().join(" ")
}

/// Words are `NAME=VALUE`, or fill the other arguments in order, the last of which takes the rest.
fn arguments(prompt: &mcp::Prompt, command: &str, written: &str) -> Result<Map<String, Value>> {
    let (mut given, mut unnamed) = (Map::new(), Vec::new());
    for word in words(written) {
        match word
            .split_once('=')
            .filter(|(name, _)| prompt.arguments.iter().any(|known| known.name == *name))
        {
            Some((name, value)) => drop(given.insert(name.to_owned(), value.into())),
            None => unnamed.push(word),
        }
    }
    let open: Vec<_> =
        prompt.arguments.iter().filter(|argument| !given.contains_key(&argument.name)).collect();
    for (at, argument) in open.iter().enumerate().take(unnamed.len()) {
        let value =
            if at + 1 == open.len() { unnamed[at..].join(" ") } else { unnamed[at].clone() };
        given.insert(argument.name.clone(), value.into());
    }
    let is_complete = prompt
        .arguments
        .iter()
        .all(|argument| !argument.required || given.contains_key(&argument.name));
    ensure!(
        is_complete && (unnamed.is_empty() || !open.is_empty()),
        "write it as /{command} {}",
        usage(prompt)
    );
    Ok(given)
}

/// Splits `text` at whitespace, except inside double quotes.
fn words(text: &str) -> Vec<String> {
    let mut is_quoted = false;
    let words = text.split(|c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    });
    words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect()
}
