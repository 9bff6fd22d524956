//! Slash commands. They are the same in every editor, because they are just text.

mod run;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::config::{self, dirs};
use crate::text;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Help,
    McpPrompt,
    New,
    Stop,
    Model,
    Mode,
    Changes,
    Undo,
    Rewind,
    Compact,
    Chats,
    Resume,
    Rename,
    Export,
    Delete,
    Grants,
    Revoke,
    Trust,
}

/// Name, argument, what it does.
pub const BUILT_IN: &[(Kind, &str, &str, &str)] = &[
    (Kind::Help, "help", "", "List the commands"),
    (Kind::New, "new", "", "Start a new chat"),
    (Kind::Stop, "stop", "", "Stop the turn"),
    (Kind::Model, "model", "[PROVIDER/NAME]", "List models, or switch"),
    (Kind::Mode, "mode", "[MODE]", "List modes, or switch"),
    (Kind::Changes, "changes", "", "List the changes that wait for review"),
    (Kind::Undo, "undo", "[TURN]", "Take a turn's changes out of the files"),
    (Kind::Rewind, "rewind", "[TURN]", "Make the model forget a turn and all after it; files stay"),
    (Kind::Compact, "compact", "[FOCUS]", "Summarize the chat to free the context"),
    (Kind::Chats, "chats", "", "List this project's chats"),
    (Kind::Resume, "resume", "ID", "Go on with an earlier chat"),
    (Kind::Rename, "rename", "TITLE", "Name this chat"),
    (Kind::Export, "export", "[FILE]", "Write this chat to a new Markdown file"),
    (Kind::Delete, "delete", "ID", "Delete another chat"),
    (Kind::Grants, "grants", "", "List what you have allowed"),
    (Kind::Revoke, "revoke", "RULE|all", "Take back a grant"),
    (Kind::Trust, "trust", "", "Trust this project's settings"),
];

pub struct Command {
    kind: Kind,
    argument: String,
}

pub enum Parsed {
    Command(Command),
    /// For the model.
    Text(String),
}

pub fn parse(message: &str, root: &Path) -> Result<Parsed> {
    let (word, argument) =
        message.trim().split_once(char::is_whitespace).unwrap_or((message.trim(), ""));
    let is_name = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c))
    };
    let Some(name) = word.strip_prefix('/').filter(is_name).map(str::to_lowercase) else {
        return Ok(Parsed::Text(message.to_owned()));
    };
    let argument = argument.trim().to_owned();
    if let Some((kind, _, wanted, _)) = BUILT_IN.iter().find(|command| command.1 == name) {
        ensure!(
            !argument.is_empty() || wanted.is_empty() || wanted.starts_with('['),
            "write it as /{name} {wanted}"
        );
        return Ok(Parsed::Command(Command { kind: *kind, argument }));
    }
    if name.starts_with(crate::mcp::PREFIX) {
        let argument = format!("{} {argument}", &word[1..]);
        return Ok(Parsed::Command(Command { kind: Kind::McpPrompt, argument }));
    }
    let custom = custom_commands(root);
    if let Some(path) = custom.get(&name) {
        let body = config::Document::read(path)?.body;
        return Ok(Parsed::Text(match body.contains("$ARGUMENTS") {
            true => body.replace("$ARGUMENTS", &argument),
            false => format!("{body}\n\n{argument}").trim().to_owned(),
        }));
    }
    if Path::new(word).exists() {
        return Ok(Parsed::Text(message.to_owned()));
    }
    let known = BUILT_IN.iter().map(|command| command.1).chain(custom.keys().map(String::as_str));
    bail!("there is no command /{name}.{} /help lists them.", text::suggestion(&name, known))
}

/// Markdown files by name. The user's own win over the project's, whose links are not followed.
pub fn custom_commands(root: &Path) -> BTreeMap<String, PathBuf> {
    let files = |folder: PathBuf| {
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let in_project = files(root.join(".bufmate/commands"))
        .filter(|path| crate::os::paths::real(path).starts_with(root));
    let named = |path: PathBuf| {
        Some((path.file_name()?.to_str()?.to_lowercase().strip_suffix(".md")?.to_owned(), path))
    };
    in_project.chain(files(dirs::config().join("commands"))).filter_map(named).collect()
}

impl Command {
    pub fn needs_idle_chat(&self) -> bool {
        matches!(
            self.kind,
            Kind::McpPrompt | Kind::Undo | Kind::Rewind | Kind::Compact | Kind::New | Kind::Resume
        )
    }
}
