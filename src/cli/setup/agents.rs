//! Registers `bufmate mcp` with another agent, in that agent's own settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::files::{self, Change};
use super::json_text::{Addition, JsonText};
use super::toml_text::{self, Section, TomlText};
use super::{Arguments, Outcome};
use crate::chat::guest::connection;
use crate::cli::say;
use crate::config::dirs;

/// How long the other agent waits for one of our calls. It is long because a call waits while the
/// user decides.
const TIMEOUT_SECONDS: u64 = 3600;
const SERVER: &str = "bufmate";

#[derive(Clone, Copy, PartialEq)]
pub enum Agent {
    Claude,
    Codex,
    Opencode,
    Crush,
}

/// What setup has added to one file.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    has_created: bool,
    additions: Vec<Addition>,
}

type Additions = Vec<(PathBuf, Addition)>;

impl Agent {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Opencode, Self::Crush];

    /// The agent's name, which is also the name of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Opencode => "opencode",
            Self::Crush => "crush",
        }
    }

    /// The file that lists its MCP servers, and the key of that list.
    fn servers(self) -> (PathBuf, &'static str) {
        let (home, config) = (dirs::home(), dirs::config_home().join(self.name()));
        match self {
            Self::Claude => {
                (folder_in("CLAUDE_CONFIG_DIR", home).join(".claude.json"), "mcpServers")
            }
            Self::Codex => {
                (folder_in("CODEX_HOME", home.join(".codex")).join("config.toml"), "mcp_servers")
            }
            Self::Opencode => {
                let commented = Some(config.join("opencode.jsonc")).filter(|file| file.exists());
                (commented.unwrap_or_else(|| config.join("opencode.json")), "mcp")
            }
            Self::Crush => (folder_in("CRUSH_GLOBAL_CONFIG", config).join("crush.json"), "mcp"),
        }
    }

    fn permissions_file(self) -> PathBuf {
        match self {
            Self::Claude => {
                folder_in("CLAUDE_CONFIG_DIR", dirs::home().join(".claude")).join("settings.json")
            }
            _ => self.servers().0,
        }
    }

    /// The settings that add our MCP server, and that let the agent call it unasked, since bufmate
    /// asks its own questions.
    fn registration(self) -> Additions {
        let server = match self {
            // Without `alwaysLoad`, the model would have to search for these tools, and would use
            // its own instead.
            Self::Claude => {
                json!({"type": "stdio", "command": "bufmate", "args": ["mcp"], "alwaysLoad": true})
            }
            // Codex passes on few variables, and this one says where the editors are listed.
            Self::Codex => json!({"command": "bufmate", "args": ["mcp", "--implied-hints"],
                "default_tools_approval_mode": "approve",
                "env_vars": ["XDG_STATE_HOME"], "tool_timeout_sec": TIMEOUT_SECONDS}),
            Self::Opencode => json!({"type": "local", "command": ["bufmate", "mcp"],
                "timeout": TIMEOUT_SECONDS * 1000}),
            Self::Crush => json!({"type": "stdio", "command": "bufmate", "args": ["mcp"]}),
        };
        let allowing = match self {
            Self::Claude => vec![Addition::item(&["permissions", "allow"], "mcp__bufmate")],
            Self::Crush => {
                let names = connection::definitions().into_iter().map(|(tool, _)| tool.name);
                let allow = |name| {
                    Addition::item(
                        &["permissions", "allowed_tools"],
                        &format!("mcp_bufmate_{name}"),
                    )
                };
                names.map(allow).collect()
            }
            Self::Opencode => vec![Addition::entry(&["permission", "bufmate_*"], "allow".into())],
            Self::Codex => Vec::new(),
        };
        let (file, key) = self.servers();
        let allowing = allowing.into_iter().map(|addition| (self.permissions_file(), addition));
        [(file, Addition::entry(&[key, SERVER], server))].into_iter().chain(allowing).collect()
    }

    fn without_own_edits(self) -> Additions {
        let items = |path: &[&str], names: &[&str]| {
            names.iter().map(|name| Addition::item(path, name)).collect()
        };
        let additions: Vec<Addition> = match self {
            Self::Claude => items(&["permissions", "deny"], &["Edit", "Write", "NotebookEdit"]),
            // Codex cannot turn off single tools, so make its whole sandbox read-only.
            Self::Codex => vec![Addition::entry(&["sandbox_mode"], "read-only".into())],
            Self::Opencode => vec![Addition::entry(&["permission", "edit"], "deny".into())],
            Self::Crush => items(&["options", "disabled_tools"], &["edit", "multiedit", "write"]),
        };
        additions.into_iter().map(|addition| (self.permissions_file(), addition)).collect()
    }

    /// The program that its settings start for bufmate, if they name one.
    pub fn registered_program(self) -> Result<Option<String>> {
        let (file, key) = self.servers();
        let text = ConfigText::parse(&file, &files::read(&file)?.unwrap_or_default())?;
        let command = text.get(&[key, SERVER, "command"].map(str::to_owned));
        Ok(command.and_then(|it| Some(it.get(0).unwrap_or(&it).as_str()?.to_owned())))
    }
}

fn folder_in(variable: &str, usual: PathBuf) -> PathBuf {
    std::env::var_os(variable).filter(|folder| !folder.is_empty()).map_or(usual, PathBuf::from)
}

pub(super) fn run(agent: Agent, arguments: &Arguments) -> Result<Outcome> {
    let name = agent.name();
    let mut wanted = agent.registration();
    let question = format!(
        "Turn off {name}'s own tools for writing files? It then edits only where an editor with \
         bufmate is open."
    );
    let turns_off_edits =
        !arguments.undo && (arguments.no_own_edits || arguments.offer(&question, false)?);
    if arguments.undo || turns_off_edits {
        wanted.extend(agent.without_own_edits());
    }
    let mut by_file = BTreeMap::<PathBuf, Vec<Addition>>::new();
    wanted.into_iter().for_each(|(file, addition)| by_file.entry(file).or_default().push(addition));
    let (mut changes, mut records) = (Vec::new(), Vec::new());
    for (file, additions) in by_file {
        let mut record: Record = files::load_record(name, &file)?;
        let old = files::read(&file)?;
        let new = match (arguments.undo, &old) {
            (true, None) => None,
            (true, Some(old)) => remove_settings(&file, old, std::mem::take(&mut record))?,
            (false, _) => Some(add_settings(&file, old.as_deref(), &additions, &mut record)?),
        };
        if turns_off_edits && agent == Agent::Codex {
            warn_of_profiles(&file, old.as_deref().unwrap_or_default())?;
        }
        records.push((file.clone(), record));
        changes.push(Change { path: file, old, new, is_ours: false });
    }
    // Claude Code's file also holds its account, so only what concerns bufmate is printed.
    if arguments.print && agent == Agent::Claude {
        for change in &changes {
            let described = change.describe();
            let is_shown = |line: &&str| !line.starts_with("  ") || line.starts_with("  +");
            described.lines().filter(is_shown).for_each(say);
        }
        return Ok(Outcome::Printed);
    }
    let advice = format!("Open your project in an editor with bufmate, and start {name} there.");
    files::confirm_and_write(changes, arguments, advice, || {
        records.into_iter().try_for_each(|(file, record)| files::store_record(name, &file, record))
    })
}

/// A Codex profile overrides the `sandbox_mode` that we set.
fn warn_of_profiles(file: &Path, text: &str) -> Result<()> {
    let profiles = ConfigText::parse(file, text)?.get(&["profiles".to_owned()]).unwrap_or_default();
    for (name, profile) in profiles.as_object().into_iter().flatten() {
        if profile.get("sandbox_mode").is_some_and(|mode| mode != "read-only") {
            say(format!("# Codex can still write files with the profile `{name}`."));
        }
    }
    Ok(())
}

fn add_settings(
    file: &Path,
    old: Option<&str>,
    additions: &[Addition],
    record: &mut Record,
) -> Result<String> {
    record.has_created |= old.is_none();
    let mut text = ConfigText::parse(file, old.unwrap_or_default())?;
    for addition in additions {
        // A single string can stand in for a whole table, as opencode's `permission` may.
        let is_word =
            |depth: &usize| text.get(&addition.path[..*depth]).is_some_and(|it| it.is_string());
        let depth = (1..addition.path.len()).find(is_word).filter(|_| addition.value.is_string());
        let path = &addition.path[..depth.unwrap_or(addition.path.len())];
        match text.get(path).filter(|_| !addition.is_item) {
            Some(theirs) if theirs == addition.value => {}
            Some(_) => say(format!(
                "# Leaving `{}` in {} as you have set it. Until you set `{}` to {} yourself, that part is not set up.",
                path.join("."),
                file.display(),
                addition.path.join("."),
                addition.value
            )),
            None => record.additions.extend(text.add(addition)?),
        }
    }
    Ok(text.full_text())
}

/// Returns the file's text without the recorded additions, or `None` if the file should be removed.
fn remove_settings(file: &Path, old: &str, record: Record) -> Result<Option<String>> {
    if record.additions.is_empty() {
        return Ok(Some(old.to_owned()));
    }
    let mut text = ConfigText::parse(file, old)?;
    record.additions.iter().rev().try_for_each(|addition| text.remove(addition))?;
    let is_empty = |rest: &String| rest.chars().all(|c| c.is_whitespace() || "{}".contains(c));
    Ok(Some(text.full_text()).filter(|rest| !record.has_created || !is_empty(rest)))
}

enum ConfigText {
    Json(JsonText),
    Toml(Box<TomlText>),
}

impl ConfigText {
    fn parse(file: &Path, text: &str) -> Result<Self> {
        Ok(match file.extension().is_some_and(|end| end == "toml") {
            true => Self::Toml(Box::new(TomlText::parse(file, text)?)),
            false => Self::Json(JsonText::parse(file, text)?),
        })
    }

    fn full_text(&self) -> String {
        match self {
            Self::Json(text) => text.full_text(),
            Self::Toml(text) => text.full_text(),
        }
    }

    fn get(&self, path: &[String]) -> Option<Value> {
        match self {
            Self::Json(text) => text.get(path),
            Self::Toml(text) => text.get(path).map(crate::config::item_to_json),
        }
    }

    fn add(&mut self, addition: &Addition) -> Result<Vec<Addition>> {
        let text = match self {
            Self::Json(text) => return text.add(addition),
            Self::Toml(text) => text,
        };
        let section = section_of(addition);
        let path: Vec<&str> = addition.path.iter().map(String::as_str).collect();
        ensure!(text.is_free(&path), text.error_at(None, &format!("`{}` is no table", path[0])));
        match section.path.is_empty() {
            true => text.prepend(&toml_text::assignments(&section.entries).concat())?,
            false => text.add_section(&section, "the tools of your editor")?,
        }
        Ok(vec![addition.clone()])
    }

    fn remove(&mut self, addition: &Addition) -> Result<()> {
        let is_unchanged = self.get(&addition.path).as_ref() == Some(&addition.value);
        match self {
            Self::Json(text) => text.remove(addition),
            // Leave a table that the user has changed, because removing only part of a server's
            // table would keep the agent from starting.
            Self::Toml(_) if !is_unchanged => {}
            Self::Toml(text) if addition.value.is_object() => {
                text.remove_section(&section_of(addition))?
            }
            Self::Toml(text) => {
                let removal = text.removing_entry(text.document.as_table(), &addition.path[0]);
                text.remove(removal.into_iter().collect())?
            }
        }
        if !is_unchanged && addition.path.last().is_some_and(|key| key == SERVER) {
            let is_left = self.get(&addition.path).is_some();
            is_left.then(|| say("# Leaving the `bufmate` server, which you have changed."));
        }
        Ok(())
    }
}

fn section_of(Addition { path, value, .. }: &Addition) -> Section {
    // Our strings, numbers and lists are spelt the same in JSON and TOML, but for the spaces.
    let spelt = |value: &Value| value.to_string().replace("\",\"", "\", \"");
    match value.as_object() {
        Some(fields) => Section {
            path: path.clone(),
            entries: fields.iter().map(|(key, value)| (key.clone(), spelt(value))).collect(),
        },
        None => Section { path: Vec::new(), entries: vec![(path.concat(), spelt(value))] },
    }
}
