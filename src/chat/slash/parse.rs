//! Tells a slash command from a message for the model.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::chat::context::prompt::Prompt;
use crate::chat::tries::Tries;
use crate::chat::turn::rewrite::Rewrite;
use crate::config::{self, team_files};
use crate::host::TurnId;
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
    Redo,
    Save,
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
    Expose,
    Login,
    Logout,
    Retry,
    Continue,
    Tasks,
    Accept,
    Discard,
    Restore,
    Check,
    Run,
    Try,
}

/// Each built-in command's kind, name, argument syntax and description.
pub const BUILT_IN: &[(Kind, &str, &str, &str)] = &[
    (Kind::Help, "help", "", "List the commands"),
    (Kind::New, "new", "", "Start a new chat"),
    (Kind::New, "clear", "", "The same as /new"),
    (
        Kind::Retry,
        "retry",
        "[TURN] [TEXT]",
        "Send the last message again, or an earlier one, or other text in its place",
    ),
    (Kind::Continue, "continue", "", "Go on from where the last turn failed or was stopped"),
    (
        Kind::Tasks,
        "tasks",
        "[ID|stop ID|stop all]",
        "List what runs in the background, show its output, or stop it",
    ),
    (Kind::Stop, "stop", "[ID|all]", "Stop the turn, or that of another chat"),
    (Kind::Model, "model", "[PROVIDER/NAME]", "List models, or switch"),
    (Kind::Mode, "mode", "[MODE]", "List modes, or switch"),
    (Kind::Changes, "changes", "", "List the changes that wait for review"),
    (
        Kind::Accept,
        "accept",
        "[now]",
        "Land the draft in your files; with `now`, without running its checks",
    ),
    (Kind::Discard, "discard", "", "End the draft, and leave your files as they are"),
    (Kind::Restore, "restore", "", "Bring back the draft that was discarded last"),
    (
        Kind::Check,
        "check",
        "[keep|forget]",
        "Run the draft's checks again, or keep them for the project",
    ),
    (Kind::Run, "run", "COMMAND", "Run a command where the agent's would run"),
    (Kind::Try, "try", "N|MODEL,MODEL TEXT", "Give one task to several drafts"),
    (Kind::Undo, "undo", "[TURN]", "Take a turn's changes out of the files"),
    (Kind::Redo, "redo", "", "Take the latest revert back"),
    (Kind::Save, "save", "", "Save the agent's unsaved edits"),
    (Kind::Rewind, "rewind", "[TURN]", "Make the model forget a turn and all after it; files stay"),
    (Kind::Compact, "compact", "[FOCUS]", "Summarize the chat to free the context"),
    (Kind::Chats, "chats", "", "List this project's chats, and what each is doing"),
    (Kind::Resume, "resume", "ID", "Go on with an earlier chat"),
    (Kind::Rename, "rename", "TITLE", "Name this chat"),
    (Kind::Export, "export", "[FILE]", "Write this chat to a new Markdown file"),
    (Kind::Delete, "delete", "ID", "Delete another chat"),
    (Kind::Grants, "grants", "", "List what you have allowed"),
    (Kind::Revoke, "revoke", "RULE|all", "Take back a grant"),
    (Kind::Trust, "trust", "", "Trust this project's settings"),
    (Kind::Expose, "expose", "PORT", "Reach a server that runs in the sandbox"),
    (Kind::Login, "login", "SERVER", "Sign in to an MCP server"),
    (Kind::Logout, "logout", "SERVER", "Sign out of an MCP server"),
];

/// `/custom:NAME` runs the custom command or skill NAME, even if a built-in command has that name.
pub const CUSTOM_PREFIX: &str = "custom:";

pub struct Command {
    pub kind: Kind,
    pub argument: String,
}

pub enum Input {
    Command(Command),
    /// A message for the model.
    Prompt(Prompt),
    /// Messages for the model, each with its text as shown. It first forgets that turn and all later ones.
    Retry(TurnId, Vec<(String, Prompt)>),
    Rewrite(Rewrite),
    Try(Tries),
}

pub fn parse(prompt: Prompt, root: &Path) -> Result<Input> {
    let message = &prompt.text;
    let (word, argument) =
        message.trim().split_once(char::is_whitespace).unwrap_or((message.trim(), ""));
    let is_name = |name: &&str| {
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c))
    };
    let Some(name) = word.strip_prefix('/').filter(is_name).map(str::to_lowercase) else {
        return Ok(Input::Prompt(prompt));
    };
    let argument = argument.trim().to_owned();
    if let Some((kind, _, wanted, _)) = BUILT_IN.iter().find(|command| command.1 == name) {
        ensure!(
            !argument.is_empty() || wanted.is_empty() || wanted.starts_with('['),
            "write it as /{name} {wanted}"
        );
        if *kind == Kind::Try {
            let tries = Tries::parse(Prompt { text: argument, ..prompt })?;
            let first_word = tries.task.text.split_whitespace().next().unwrap_or_default();
            ensure!(!is_built_in(first_word), "only a task for the model can be tried");
            return Ok(Input::Try(tries));
        }
        return Ok(Input::Command(Command { kind: *kind, argument }));
    }
    if name.starts_with(crate::mcp::PREFIX) {
        let argument = format!("{} {argument}", &word[1..]);
        return Ok(Input::Command(Command { kind: Kind::McpPrompt, argument }));
    }
    let custom = team_files::commands(root);
    let custom_name = name.strip_prefix(CUSTOM_PREFIX).unwrap_or(&name);
    if let Some((name, path)) = custom.get_key_value(custom_name) {
        let mut body = config::Document::read(path)?.body;
        if path.file_name().is_some_and(|file| file.eq_ignore_ascii_case("SKILL.md"))
            && name != "skill"
        {
            let folder = path.parent().unwrap_or(path).display();
            body = format!("Follow the skill `{name}`, whose files are in {folder}:\n\n{body}");
        }
        let text = team_files::expand(path, &body, &argument);
        return Ok(Input::Prompt(Prompt { text, is_typed: false, ..prompt }));
    }
    if Path::new(word).exists() {
        return Ok(Input::Prompt(prompt));
    }
    let custom: Vec<String> = custom.keys().map(|known| name_to_type(known, &name)).collect();
    let known = BUILT_IN.iter().map(|command| command.1).chain(custom.iter().map(String::as_str));
    bail!("there is no command /{name}.{} /help lists them.", text::suggestion(&name, known))
}

/// Whether the word, with its slash, names a built-in command.
fn is_built_in(word: &str) -> bool {
    let name = word.strip_prefix('/').unwrap_or_default();
    BUILT_IN.iter().any(|command| command.1.eq_ignore_ascii_case(name))
}

/// Whether bufmate answers this message by itself.
pub fn is_command_without_model(message: &str) -> bool {
    let word = message.split_whitespace().next().unwrap_or_default().to_lowercase();
    is_built_in(&word) && !["/continue", "/retry"].contains(&word.as_str())
}

/// Whether this message only goes to another chat.
pub fn leaves_chat(message: &str) -> bool {
    let word = message.split_whitespace().next().unwrap_or_default();
    ["/new", "/clear", "/resume"].iter().any(|command| command.eq_ignore_ascii_case(word))
}

/// What to type after the slash to run the custom command `name`. It starts with `custom:` if the
/// bare name would mean something else, or if the user has `typed` that prefix already.
pub fn name_to_type(name: &str, typed: &str) -> String {
    let is_shadowed = BUILT_IN.iter().any(|command| command.1 == name)
        || name.starts_with(crate::mcp::PREFIX)
        || name.starts_with(CUSTOM_PREFIX);
    match is_shadowed || typed.starts_with(CUSTOM_PREFIX) {
        true => format!("{CUSTOM_PREFIX}{name}"),
        false => name.to_owned(),
    }
}

impl Command {
    /// The argument, unless it is empty.
    pub fn given(&self) -> Option<&str> {
        Some(self.argument.as_str()).filter(|argument| !argument.is_empty())
    }

    pub fn written(&self) -> String {
        let name = BUILT_IN.iter().find(|command| command.0 == self.kind).map(|command| command.1);
        format!("/{} {}", name.unwrap_or_default(), self.argument).trim_end().to_owned()
    }

    /// Whether it is a `/stop` that means the turn of this chat.
    pub fn stops(&self, own: &str) -> bool {
        self.kind == Kind::Stop && ["", "all", own].contains(&self.argument.as_str())
    }

    pub fn needs_idle_chat(&self) -> bool {
        matches!(
            self.kind,
            Kind::McpPrompt
                | Kind::Accept
                | Kind::Discard
                | Kind::Restore
                | Kind::Check
                | Kind::Run
                | Kind::Undo
                | Kind::Redo
                | Kind::Save
                | Kind::Rewind
                | Kind::Retry
                | Kind::Continue
                | Kind::Compact
        )
    }
}
