//! The programs that settings add: MCP servers, language servers, custom tools and hooks.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use super::{Setting, Settings, languages};

/// One `[KIND.NAME]` table.
#[derive(Clone, Debug)]
pub struct Named<T> {
    pub name: String,
    /// Where its first key was written.
    pub origin: String,
    /// How many folders above the workspace root its command runs.
    pub levels_up: usize,
    pub value: T,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct McpServer {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub headers_command: Option<String>,
    pub oauth: OAuthSettings,
    pub roots: Option<bool>,
    pub timeout: Option<Duration>,
    pub disabled: bool,
    /// How many folders above the workspace root the settings that gave its `command` or `url` are.
    pub levels_up: usize,
}

/// For a server whose sign-in cannot be set up by discovery and registration alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OAuthSettings {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
    pub callback_port: Option<u16>,
    pub metadata_url: Option<String>,
}

impl McpServer {
    /// Sets the command. A server that is defined further up in the repository starts in that
    /// folder, unless its settings name another.
    pub(super) fn set_command(&mut self, command: String, entry: &Setting) {
        self.command = Some(command);
        self.levels_up = entry.levels_up;
        if entry.levels_up > 0 {
            self.cwd.get_or_insert_with(|| entry.path_from_root(""));
        }
    }

    pub(super) fn set_url(&mut self, url: String, entry: &Setting) {
        self.url = Some(url);
        self.levels_up = entry.levels_up;
    }
}

#[derive(Clone, Debug, Default)]
pub struct LanguageServer {
    pub command: Option<String>,
    pub args: Option<Vec<String>>,
    /// The file extensions that it serves, without their dots.
    pub extensions: Vec<String>,
    pub options: Map<String, Value>,
    pub timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub disabled: bool,
}

impl LanguageServer {
    pub(super) fn set_extensions(&mut self, extensions: &[String]) {
        let bare = |extension: &String| extension.trim().trim_start_matches(['*', '.']).to_owned();
        self.extensions = extensions.iter().map(bare).collect();
    }
}

#[derive(Clone, Debug, Default)]
pub struct CustomTool {
    pub description: String,
    pub schema: Option<Value>,
    pub command: String,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    BeforeTool,
    AfterTool,
    TurnEnd,
}

impl HookEvent {
    pub const ALL: [HookEvent; 3] =
        [HookEvent::BeforeTool, HookEvent::AfterTool, HookEvent::TurnEnd];

    pub fn name(self) -> &'static str {
        ["before_tool", "after_tool", "turn_end"][self as usize]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Hook {
    pub when: Option<HookEvent>,
    pub command: String,
    /// Patterns of tool names. An empty list matches every tool.
    pub tools: Vec<String>,
    pub timeout: Option<Duration>,
}

/// The table that `entry` belongs to, which is added if it is new.
pub(super) fn table<'a, T: Default>(tables: &'a mut Vec<Named<T>>, entry: &Setting) -> &'a mut T {
    let name = &entry.path[1];
    let at = tables.iter().position(|table| table.name == *name).unwrap_or_else(|| {
        tables.push(Named {
            name: name.clone(),
            origin: entry.origin.clone(),
            levels_up: entry.levels_up,
            value: T::default(),
        });
        tables.len() - 1
    });
    if entry.path.last().is_some_and(|key| key.eq_ignore_ascii_case("command")) {
        tables[at].levels_up = entry.levels_up;
    }
    &mut tables[at].value
}

impl Settings {
    /// Resets each MCP server to which this layer gives a new `command` or `url`, so that it does
    /// not inherit the secrets of the earlier definition.
    pub(super) fn forget_servers_redefined_by(&mut self, entries: &[Setting]) {
        for entry in entries {
            if let [kind, name, key] = &entry.path[..]
                && kind.eq_ignore_ascii_case("mcp")
                && ["command", "url"].iter().any(|place| key.eq_ignore_ascii_case(place))
                && let Some(server) = self.mcp.iter_mut().find(|server| server.name == *name)
            {
                server.origin.clone_from(&entry.origin);
                server.value =
                    McpServer { disabled: server.value.disabled, ..McpServer::default() };
            }
        }
    }

    /// Checks the rules that involve several keys, once all layers have been applied.
    pub(super) fn check_extensions(&self) -> Result<()> {
        for Named { name, origin, value, .. } in
            self.mcp.iter().filter(|server| !server.value.disabled)
        {
            ensure!(
                value.command.is_some() != value.url.is_some(),
                "{origin}: the MCP server `{name}` needs either a `command` or a `url`"
            );
        }
        for Named { name, origin, value, .. } in &self.custom_tools {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            ensure!(
                is_plain
                    && (1..=64).contains(&name.len())
                    && !name.to_lowercase().starts_with("mcp__"),
                "{origin}: name the tool `{name}` with up to 64 letters, digits, `_` and `-`, and no `mcp__` in front"
            );
            ensure!(
                !value.command.trim().is_empty() && !value.description.trim().is_empty(),
                "{origin}: the tool `{name}` needs a `description` and a `command`"
            );
        }
        for Named { name, origin, value, .. } in &self.language_servers {
            ensure!(
                languages::named(name).is_some()
                    || value.disabled
                    || value.command.is_some() && !value.extensions.is_empty(),
                "{origin}: the language server `{name}` needs a `command` and `extensions`"
            );
        }
        for Named { name, origin, value, .. } in &self.hooks {
            ensure!(
                value.when.is_some() && !value.command.trim().is_empty(),
                "{origin}: the hook `{name}` needs a `command`, and `when`: before_tool, after_tool or turn_end"
            );
        }
        Ok(())
    }
}
