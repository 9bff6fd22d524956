//! Reads the `.mcp.json` that other agents use, as `mcp.NAME` settings.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::Value;

use super::Setting;
use crate::text::position::line_of;

const FILE_NAMES: &[&str] = &[".mcp.json", ".MCP.json", ".MCP.JSON", ".Mcp.json", ".mcp.JSON"];
/// Maps a server's fields, as `normalize` spells them, to our keys. Any other field belongs to some
/// other agent.
const FIELDS: &[(&str, &str)] = &[
    ("command", "command"),
    ("args", "args"),
    ("env", "env"),
    ("envfile", "env_file"),
    ("cwd", "cwd"),
    ("url", "url"),
    ("headers", "headers"),
    ("headershelper", "headers_command"),
    ("enabled", "enabled"),
    ("timeout", "timeout"),
];
/// Maps the fields within `oauth` (Claude Code, VS Code) or `auth` (Cursor) to our keys.
const OAUTH_FIELDS: &[(&str, &str)] = &[
    ("clientid", "oauth.client_id"),
    ("clientsecret", "oauth.client_secret"),
    ("scopes", "oauth.scopes"),
    ("callbackport", "oauth.callback_port"),
    ("authservermetadataurl", "oauth.metadata_url"),
];

pub fn find(root: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| root.join(name)).find(|path| path.is_file())
}

pub fn entries(text: &str, path: &Path) -> Result<Vec<Setting>> {
    let mut entries = Vec::new();
    for server in (File { text, path }).servers()? {
        let settings: Vec<(&str, Field)> = server.fields.iter().flat_map(settings_of).collect();
        let places = settings.iter().filter(|(key, _)| ["command", "url"].contains(key));
        ensure!(
            places.count() == 1,
            "{}: the MCP server `{}` needs either a `command` or a `url`",
            server.origin,
            server.name
        );
        for (key, field) in settings {
            let mut entry = Setting::new(key, field.value, &field.origin);
            entry.path.splice(..0, ["mcp".to_owned(), server.name.clone()]);
            entries.push(entry);
        }
    }
    Ok(entries)
}

/// A line for each thing that the file asks for and that only another agent can do.
pub fn unsupported(text: &str, path: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    // `entries` reports a file that cannot be read.
    for server in (File { text, path }).servers().unwrap_or_default() {
        for field in &server.fields {
            let lack = match (normalize(&field.name).as_str(), &field.value) {
                ("type", kind) if kind == "ws" => "the WebSocket transport, so it will not start",
                ("sandboxenabled", Value::Bool(true)) => {
                    "VS Code's sandbox; bufmate runs it without one"
                }
                (_, value) if value.to_string().contains("${input:") => {
                    "`${input:…}`, so it will not start; write `${env:NAME}` instead"
                }
                _ => continue,
            };
            lines.push(format!("{}: `{}` uses {lack}.", field.origin, server.name));
        }
    }
    lines
}

struct File<'a> {
    text: &'a str,
    path: &'a Path,
}

/// One member of a JSON object.
#[derive(Clone)]
struct Field {
    name: String,
    /// `file:line`.
    origin: String,
    value: Value,
    /// Its own members, if it is an object.
    fields: Vec<Field>,
}

impl File<'_> {
    fn servers(&self) -> Result<Vec<Field>> {
        let Some(top) = self.parse()? else { return Ok(Vec::new()) };
        let expected =
            |origin: &str| format!(r#"{origin}: expected {{"mcpServers": {{"NAME": {{…}}}}}}"#);
        let top = self.fields(top.as_object().with_context(|| expected(&self.origin(0)))?);
        let is_named =
            |field: &Field, names: &[&str]| names.contains(&normalize(&field.name).as_str());
        let (lists, others): (Vec<Field>, Vec<Field>) =
            top.into_iter().partition(|field| is_named(field, &["mcpservers", "servers"]));
        let has_no_strays = others.iter().all(|field| is_named(field, &["inputs", "$schema"]));
        ensure!(!lists.is_empty() || has_no_strays, expected(&self.origin(0)));

        let mut servers: Vec<Field> = Vec::new();
        for list in lists {
            ensure!(list.value.is_object(), expected(&list.origin));
            // A file for two agents may have the same server in both lists.
            for server in list.fields {
                if !servers.iter().any(|earlier| earlier.name == server.name) {
                    servers.push(server);
                }
            }
        }
        Ok(servers)
    }

    /// JSON with comments and trailing commas, as VS Code reads it. `None` if it holds no value.
    fn parse(&self) -> Result<Option<ast::Value<'_>>> {
        let options = ParseOptions {
            allow_missing_commas: false,
            allow_non_finite_numbers: false,
            ..ParseOptions::default()
        };
        match jsonc_parser::parse_to_ast(self.text, &CollectOptions::default(), &options) {
            Ok(parsed) => Ok(parsed.value),
            Err(error) if matches!(error.kind(), ParseErrorKind::ExpectedComma) => {
                Err(anyhow!("{}: expected `,`", self.origin(error.range().end)))
            }
            Err(error) => Err(anyhow!("{}: {}", self.origin(error.range().start), error.kind())),
        }
    }

    /// As in any JSON, the last of two members with one name counts. `null` means absent.
    fn fields(&self, object: &ast::Object) -> Vec<Field> {
        let mut fields: Vec<Field> = Vec::new();
        for member in &object.properties {
            let name = member.name.as_str().to_owned();
            fields.retain(|earlier| earlier.name != name);
            let (value, inner) = match &member.value {
                ast::Value::NullKeyword(_) => continue,
                ast::Value::Object(object) => {
                    let inner = self.fields(object);
                    let pairs = inner.iter().map(|field| (&field.name, field.value.clone()));
                    (pairs.collect(), inner)
                }
                other => (Value::from(other.clone()), Vec::new()),
            };
            let origin = self.origin(member.range.start);
            fields.push(Field { name, origin, value, fields: inner });
        }
        fields
    }

    fn origin(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), line_of(self.text, offset) + 1)
    }
}

/// Our keys for one field of a server, each with its value.
fn settings_of(field: &Field) -> Vec<(&'static str, Field)> {
    let known = |table: &[(&str, &'static str)], field: &Field| {
        let (_, key) = table.iter().find(|(name, _)| *name == normalize(&field.name))?;
        Some((*key, field.clone()))
    };
    let with = |value: Value| Field { value, ..field.clone() };
    match (normalize(&field.name).as_str(), field.value.as_f64()) {
        ("oauth" | "auth", _) => {
            field.fields.iter().filter_map(|inner| known(OAUTH_FIELDS, inner)).collect()
        }
        ("disabled", _) => {
            let enabled = field.value.as_bool().map(|disabled| Value::Bool(!disabled));
            vec![("enabled", enabled.map_or_else(|| field.clone(), with))]
        }
        // Some agents count it in seconds, and some in milliseconds.
        ("timeout", Some(milliseconds)) if milliseconds >= 1000.0 => {
            vec![("timeout", with((milliseconds / 1000.0).into()))]
        }
        _ => known(FIELDS, field).into_iter().collect(),
    }
}

fn normalize(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}
