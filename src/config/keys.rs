//! Every setting: its name, its meaning and how its value is read.

use anyhow::{Context, Result, bail, ensure};

use super::databases::Address;
use super::extensions::table;
use super::{HookEvent, Mode, Profile, SandboxChoice, Setting, Settings, Wire, WorkingCopyChoice};
use crate::text;

pub struct Key {
    pub name: &'static str,
    pub default: &'static str,
    pub meaning: &'static str,
    set: Setter,
}

type Setter = fn(&mut Settings, &Setting) -> Result<()>;

const fn key(name: &'static str, default: &'static str, meaning: &'static str, set: Setter) -> Key {
    Key { name, default, meaning, set }
}

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("model", "found", "`PROVIDER/NAME`",
        |s, e| e.text().map(|v| s.model = Some(v))),
    key("models", "`[]`", "Other models that `/model` offers",
        |s, e| e.list().map(|v| s.models = v)),
    key("base_url", "the provider's", "The address of `model`'s provider",
        |s, e| e.text().and_then(http_url).map(|v| s.base_url = Some(v))),
    key("api_key_command", "", "A shell command that prints the key for `model`'s provider",
        |s, e| e.text().map(|v| s.api_key_command = Some(v))),
    key("providers.NAME.wire", "`chat`, or the preset's", "The format of a [provider of your own](models.md#your-own-providers): `chat`, `messages`, `responses` or `ollama`",
        |s, e| choice(&e.text()?, Wire::CHOICES).map(|v| table(&mut s.providers, e).wire = Some(v))),
    key("providers.NAME.base_url", "the preset's", "Its address",
        |s, e| e.text().and_then(http_url).map(|v| table(&mut s.providers, e).base_url = Some(v))),
    key("providers.NAME.api_key_variable", "", "The environment variable that holds its key",
        |s, e| e.text().and_then(variable_name).map(|v| table(&mut s.providers, e).api_key_variable = Some(v))),
    key("providers.NAME.api_key_command", "", "A shell command that prints its key instead",
        |s, e| e.text().map(|v| table(&mut s.providers, e).api_key_command = Some(v))),
    key("providers.NAME.headers", "", "A table of headers for its requests, in which `${VAR}` is a variable",
        |s, e| e.text_table().map(|v| table(&mut s.providers, e).headers.extend(v))),
    key("providers.NAME.body", "", "A table of more fields for its requests",
        |s, e| e.fields().map(|v| table(&mut s.providers, e).body.extend(v))),
    key("providers.NAME.models", "those that it lists", "Its models that `/model` offers",
        |s, e| e.list().map(|v| table(&mut s.providers, e).models = v)),
    key("providers.NAME.context_tokens", "by model", "The size of its models' context",
        |s, e| e.at_least(1024).map(|v| table(&mut s.providers, e).context_tokens = Some(v))),
    key("discovery", "ports 11434, 8080 and 1234 of 127.0.0.1", "Where to look for a local model when none is set",
        |s, e| e.list()?.into_iter().map(http_url).collect::<Result<_>>().map(|v| s.discovery = v)),
    key("mode", "`ask`", "`plan`, `ask`, `edit`, `draft`, `auto` or `yolo`",
        |s, e| Mode::parse(&e.text()?).map(|v| s.mode = v)),
    key("profile", "`full`", "`small` is a short prompt with few tools; `chat` has no tools",
        |s, e| choice(&e.text()?, PROFILES).map(|v| s.profile = v)),
    key("tools", "all", "The only tools that the model gets, each with its schema",
        |s, e| e.list().map(|v| s.tools = Some(v))),
    key("instructions", "", "Text added to the system prompt",
        |s, e| e.text().map(|v| s.instructions.push(v))),
    key("reasoning", "on", "Reasoning effort, such as `none`, `low`, `medium` or `high`",
        |s, e| e.text().map(|v| s.reasoning = Some(v.to_lowercase()))),
    key("temperature", "the model's", "Sampling temperature",
        |s, e| e.number().map(|v| s.temperature = Some(v))),
    key("context_tokens", "by model", "The size of the model's context",
        |s, e| e.at_least(1024).map(|v| s.context_tokens = Some(v))),
    key("compact_at", "[by provider](models.md#context)", "The size in tokens at which a chat is compacted, up to 80% of the context",
        |s, e| e.at_least(1024).map(|v| s.compact_at = Some(v))),
    key("max_output_tokens", "by model", "The longest reply",
        |s, e| e.at_least(1).map(|v| s.max_output_tokens = Some(v))),
    key("max_steps", "200", "Model requests in one turn",
        |s, e| e.at_least(1).map(|v| s.max_steps = v)),
    key("retries", "5", "Retries of one failed model request",
        |s, e| e.at_least(0).map(|v| s.retries = v)),
    key("idle_timeout", "300; 900 for a local server", "Seconds of silence from the model before a retry",
        |s, e| e.seconds().map(|v| s.idle_timeout = Some(v))),
    key("editor_timeout", "30", "Seconds to wait for the editor to answer a request",
        |s, e| e.seconds().map(|v| s.editor_timeout = v)),
    key("bash_timeout", "120", "Seconds before a command that has no `timeout` of its own goes on as a job",
        |s, e| e.seconds().map(|v| s.bash_timeout = v)),
    key("check_command", "", "A shell command whose new output after an edit goes to the model, where the editor forwards no diagnostics. No language server is then started for that",
        |s, e| e.text().map(|v| (s.check_command, s.check_levels_up) = (Some(v), e.levels_up))),
    key("draft.checks", "what the agent ran", "Shell commands that bufmate runs itself on every [draft](drafts.md#checks)",
        |s, e| e.list().and_then(commands).map(|v| (s.draft_checks, s.draft_checks_levels_up) = (Some(v), e.levels_up))),
    key("draft.working_copy", "`auto`", "What a draft's commands run in: `overlay`, `copy`, or with `auto` [the best that works](drafts.md#the-working-copy)",
        |s, e| choice(&e.text()?, WORKING_COPIES).map(|v| s.sandbox.working_copy = v)),
    key("budget.tokens", "", "Stops a turn that has used this many tokens",
        |s, e| e.at_least(1).map(|v| s.budget_tokens = Some(v))),
    key("budget.usd", "", "Stops a turn that has cost this much; needs a known price",
        |s, e| e.number().map(|v| s.budget_usd = Some(v))),
    key("price.input", "the catalogue's", "Dollars for a million input tokens of `model`",
        |s, e| e.number().map(|v| s.price.input = Some(v))),
    key("price.output", "the catalogue's", "The same for output tokens",
        |s, e| e.number().map(|v| s.price.output = Some(v))),
    key("price.cache_read", "`price.input`", "The same for tokens read from the cache",
        |s, e| e.number().map(|v| s.price.cache_read = Some(v))),
    key("price.cache_write", "`price.input`", "The same for tokens written to the cache",
        |s, e| e.number().map(|v| s.price.cache_write = Some(v))),
    key("guests.enabled", "`true`", "Lets [other agents](other-agents.md) use this editor through `bufmate mcp`. Turning it on again needs a restart",
        |s, e| e.flag().map(|v| s.guests.enabled = v)),
    key("guests.pause", "30", "Seconds without a call after which such an agent's turn ends",
        |s, e| e.seconds().map(|v| s.guests.pause = v)),
    key("computer.enabled", "`false`", "Turns the Computer tool on; only your own settings file can",
        |s, e| e.flag().map(|v| s.computer.enabled = v)),
    key("computer.display", "`$DISPLAY`", "The X11 display that Computer uses; read only from your own settings file",
        |s, e| e.text().map(|v| s.computer.display = Some(v))),
    key("databases.NAME.url", "", "The connection string of a PostgreSQL database, for DatabaseSchema",
        |s, e| s.databases.add(e, Address::Url)),
    key("databases.NAME.url_variable", "", "The environment variable that holds it instead",
        |s, e| s.databases.add(e, Address::Variable)),
    key("database_timeout", "10", "Seconds before DatabaseSchema answers that a database is busy",
        |s, e| e.seconds().map(|v| s.databases.timeout = v)),
    key("permissions.allow", "`[]`", "Rules for what runs unasked; the layers add up",
        |s, e| e.rules().map(|v| s.permissions.allow.extend(v))),
    key("permissions.ask", "`[]`", "Rules for what always asks",
        |s, e| e.rules().map(|v| s.permissions.ask.extend(v))),
    key("permissions.deny", "`[]`", "Rules for what never runs",
        |s, e| e.rules().map(|v| s.permissions.deny.extend(v))),
    key("permissions.destructive", "`false`", "Lets destructive commands be judged like others instead of denied",
        |s, e| e.flag().map(|v| s.permissions.destructive = v)),
    key("permissions.overwrite", "`true`", "`false` forbids Write and `>` on a file that exists",
        |s, e| e.flag().map(|v| s.permissions.forbid_overwrite = !v)),
    key("sandbox.kind", "`auto`", "`auto`, `bwrap`, `landlock` or `off`",
        |s, e| choice(&e.text()?, SANDBOXES).map(|v| s.sandbox.kind = v)),
    key("sandbox.network", "`false`", "Lets sandboxed commands connect anywhere that no `Network` rule forbids",
        |s, e| e.flag().map(|v| s.sandbox.network = v)),
    key("sandbox.writable", "`[]`", "More folders that sandboxed commands may write",
        |s, e| e.list().map(|v| s.sandbox.writable.extend(v.iter().map(|path| e.path_from_root(path))))),
    key("mcp.NAME.command", "", "The program of an MCP server on stdio",
        |s, e| e.text().map(|v| table(&mut s.mcp, e).set_command(v, e))),
    key("mcp.NAME.args", "`[]`", "Its arguments",
        |s, e| e.list().map(|v| table(&mut s.mcp, e).args = v)),
    key("mcp.NAME.env", "", "A table of more variables for it",
        |s, e| e.text_table().map(|v| table(&mut s.mcp, e).env.extend(v))),
    key("mcp.NAME.env_file", "", "A file of `NAME=value` lines with more variables; `env` wins over it",
        |s, e| e.text().map(|v| table(&mut s.mcp, e).env_file = Some(e.path_from_root(&v)))),
    key("mcp.NAME.cwd", "the workspace", "The folder that it starts in",
        |s, e| e.text().map(|v| table(&mut s.mcp, e).cwd = Some(e.path_from_root(&v)))),
    key("mcp.NAME.url", "", "The address of an MCP server on streamable HTTP",
        |s, e| e.text().map(|v| table(&mut s.mcp, e).set_url(v, e))),
    key("mcp.NAME.headers", "", "A table of headers for its requests",
        |s, e| e.text_table().map(|v| table(&mut s.mcp, e).headers.extend(v))),
    key("mcp.NAME.headers_command", "", "A shell command that prints more headers as a JSON object, at each start",
        |s, e| e.text().map(|v| table(&mut s.mcp, e).headers_command = Some(v))),
    key("mcp.NAME.oauth.client_id", "registered at sign-in", "The id of an OAuth client that you registered with the server, or the address of its Client ID Metadata Document",
        |s, e| e.text().map(|v| table(&mut s.mcp, e).oauth.client_id = Some(v))),
    key("mcp.NAME.oauth.client_secret", "", "That client's secret",
        |s, e| e.text().map(|v| table(&mut s.mcp, e).oauth.client_secret = Some(v))),
    key("mcp.NAME.oauth.scopes", "the server's", "The scopes that sign-in asks for",
        |s, e| e.list().map(|v| table(&mut s.mcp, e).oauth.scopes = v)),
    key("mcp.NAME.oauth.callback_port", "any free one", "Makes the redirect address `http://localhost:PORT/callback`",
        |s, e| e.port().map(|v| table(&mut s.mcp, e).oauth.callback_port = Some(v))),
    key("mcp.NAME.oauth.metadata_url", "discovered", "The address of the authorization server's metadata",
        |s, e| e.text().map(|v| table(&mut s.mcp, e).oauth.metadata_url = Some(v))),
    key("mcp.NAME.roots", "`true`, unless `args` name a folder", "Whether the server is told the workspace's folders",
        |s, e| e.flag().map(|v| table(&mut s.mcp, e).roots = Some(v))),
    key("mcp.NAME.timeout", "120", "Seconds for the server's start, and for each request",
        |s, e| e.seconds().map(|v| table(&mut s.mcp, e).timeout = Some(v))),
    key("mcp.NAME.enabled", "`true`", "`false` leaves the server out",
        |s, e| e.flag().map(|v| table(&mut s.mcp, e).disabled = !v)),
    key("language_servers.NAME.command", "[found](language-servers.md#which-server-runs)", "The program of a language server that bufmate starts",
        |s, e| e.text().map(|v| table(&mut s.language_servers, e).command = Some(v))),
    key("language_servers.NAME.args", "the usual ones", "Its arguments",
        |s, e| e.list().map(|v| table(&mut s.language_servers, e).args = Some(v))),
    key("language_servers.NAME.extensions", "those of the language `NAME`", "The files that it serves",
        |s, e| e.list().map(|v| table(&mut s.language_servers, e).set_extensions(&v))),
    key("language_servers.NAME.options", "", "A table of its own settings",
        |s, e| e.fields().map(|v| table(&mut s.language_servers, e).options.extend(v))),
    key("language_servers.NAME.timeout", "20", "Seconds for its start, for each request, and for indexing to end",
        |s, e| e.seconds().map(|v| table(&mut s.language_servers, e).timeout = Some(v))),
    key("language_servers.NAME.idle_timeout", "600", "Seconds without use before it is stopped",
        |s, e| e.seconds().map(|v| table(&mut s.language_servers, e).idle_timeout = Some(v))),
    key("language_servers.NAME.enabled", "`true`", "`false` starts no server for those files",
        |s, e| e.flag().map(|v| table(&mut s.language_servers, e).disabled = !v)),
    key("custom_tools.NAME.description", "", "What a tool of your own does, for the model",
        |s, e| e.text().map(|v| table(&mut s.custom_tools, e).description = v)),
    key("custom_tools.NAME.schema", "no input", "The JSON Schema of its input, as a table or as JSON text",
        |s, e| e.input_schema().map(|v| table(&mut s.custom_tools, e).schema = Some(v))),
    key("custom_tools.NAME.command", "", "A shell command, which gets the input as JSON on stdin",
        |s, e| e.text().map(|v| table(&mut s.custom_tools, e).command = v)),
    key("custom_tools.NAME.timeout", "120", "Seconds for one call",
        |s, e| e.seconds().map(|v| table(&mut s.custom_tools, e).timeout = Some(v))),
    key("hooks.NAME.when", "", "`before_tool`, `after_tool` or `turn_end`",
        |s, e| choice(&e.text()?, &HookEvent::ALL.map(|m| (m.name(), m))).map(|v| table(&mut s.hooks, e).when = Some(v))),
    key("hooks.NAME.command", "", "A shell command, which gets the event as JSON on stdin",
        |s, e| e.text().map(|v| table(&mut s.hooks, e).command = v)),
    key("hooks.NAME.tools", "all", "The tools that it runs for; `*` matches any text",
        |s, e| e.list().map(|v| table(&mut s.hooks, e).tools = v)),
    key("hooks.NAME.timeout", "60", "Seconds for one run",
        |s, e| e.seconds().map(|v| table(&mut s.hooks, e).timeout = Some(v))),
    key("search.service", "`tavily`", "`tavily`, which also works without a key, `brave` or `searxng`",
        |s, e| choice(&e.text()?, super::SearchService::CHOICES).map(|v| s.search.service = v)),
    key("search.url", "the service's", "The address of `search.service`; SearXNG needs one",
        |s, e| e.text().and_then(http_url).map(|v| s.search.url = Some(v))),
    key("search.api_key", "", "The service's key, unless `TAVILY_API_KEY` or `BRAVE_API_KEY` holds it",
        |s, e| e.text().inspect(|v| super::secrets::remember(v.trim())).map(|v| s.search.api_key = Some(v))),
    key("browser.program", "found on `PATH`", "The name or full path of Chromium or Chrome",
        |s, e| e.text().map(|v| s.browser.program = Some(v))),
    key("browser.visible", "`false`", "Gives Browser a window and a lasting profile, so that you can log in yourself",
        |s, e| e.flag().map(|v| s.browser.visible = v)),
    key("browser.timeout", "30", "Seconds for one Browser action",
        |s, e| e.seconds().map(|v| s.browser.timeout = v)),
    key("fetch.max_chars", "20000", "Characters in one page of a WebFetch result or a Browser snapshot",
        |s, e| e.at_least(100).map(|v| s.fetch_max_chars = v as usize)),
    key("fetch.timeout", "30", "Seconds for one WebFetch or WebSearch",
        |s, e| e.seconds().map(|v| s.fetch_timeout = v)),
];

const PROFILES: &[(&str, Profile)] =
    &[("full", Profile::Full), ("small", Profile::Small), ("chat", Profile::Chat)];
const WORKING_COPIES: &[(&str, WorkingCopyChoice)] = &[
    ("auto", WorkingCopyChoice::Auto),
    ("overlay", WorkingCopyChoice::Overlay),
    ("copy", WorkingCopyChoice::Copy),
];
const SANDBOXES: &[(&str, SandboxChoice)] = &[
    ("auto", SandboxChoice::Auto),
    ("bwrap", SandboxChoice::Bwrap),
    ("landlock", SandboxChoice::Landlock),
    ("off", SandboxChoice::Off),
];

/// `baseUrl`, `BASE_URL` and `base-url` are all `base_url`. `NAME` in a key stands for any one
/// name.
fn find(path: &[String]) -> Option<&'static Key> {
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    KEYS.iter().find(|key| {
        let parts = || key.name.split('.');
        parts().count() == path.len()
            && parts().zip(path).all(|(a, b)| a == "NAME" || plain(a) == plain(b))
    })
}

pub fn name_of(entry: &Setting) -> Option<&'static str> {
    find(&entry.path).map(|key| key.name)
}

pub fn is_known(path: &[String]) -> bool {
    find(path).is_some()
}

pub fn set(settings: &mut Settings, entry: &Setting) -> Result<()> {
    let name = entry.path.join(".");
    let Some(key) = find(&entry.path) else {
        let misplaced = KEYS
            .iter()
            .find(|key| key.name.rsplit('.').next() == entry.path.last().map(String::as_str));
        let names: Vec<String> = KEYS
            .iter()
            .map(|key| key.name.replace("NAME", entry.path.get(1).map_or("NAME", String::as_str)))
            .collect();
        let hint = match misplaced {
            Some(key) => format!(" Did you mean `{}`?", key.name),
            None => text::suggestion(&name, names.iter().map(String::as_str)),
        };
        bail!("unknown setting `{name}`.{hint}");
    };
    (key.set)(settings, entry).with_context(|| format!("`{name}`"))
}

/// Whether an untrusted project may make this change.
pub fn only_tightens(entry: &Setting, before: &Settings, after: &Settings) -> bool {
    match name_of(entry) {
        Some("permissions.ask" | "permissions.deny" | "instructions") => true,
        Some("language_servers.NAME.enabled") => entry.flag().is_ok_and(|enabled| !enabled),
        Some("guests.enabled") => !after.guests.enabled,
        Some("computer.enabled") => !after.computer.enabled,
        Some("permissions.destructive") => !after.permissions.destructive,
        Some("permissions.overwrite") => after.permissions.forbid_overwrite,
        Some("sandbox.network") => !after.sandbox.network,
        Some("mode") => after.mode == before.mode || after.mode.is_stricter_than(before.mode),
        Some("max_steps") => after.max_steps <= before.max_steps,
        _ => false,
    }
}

pub fn choice<T: Copy>(word: &str, options: &[(&str, T)]) -> Result<T> {
    let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
    found.map(|(_, value)| *value).with_context(|| {
        let names: Vec<&str> = options.iter().map(|(name, _)| *name).collect();
        format!(
            "`{word}` is not one of {}.{}",
            names.join(", "),
            text::suggestion(word, names.iter().copied())
        )
    })
}

/// The error does not repeat the text, which may be the key itself.
fn variable_name(text: String) -> Result<String> {
    let name = text.trim().trim_start_matches('$');
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(is_name, "expected the name of a variable, such as WORK_KEY, and not the key itself");
    Ok(name.to_owned())
}

fn commands(lines: Vec<String>) -> Result<Vec<String>> {
    ensure!(lines.iter().all(|line| !line.trim().is_empty()), "a command is empty");
    ensure!(
        lines.iter().all(|line| !line.trim_end().ends_with('&')),
        "a command in the background has no result"
    );
    Ok(lines)
}

fn http_url(text: String) -> Result<String> {
    let is_http = url::Url::parse(&text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    ensure!(is_http, "`{text}` is not an address that starts with http:// or https://");
    Ok(text.trim().trim_end_matches('/').to_owned())
}
