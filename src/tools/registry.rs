//! The tools that a chat has.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::code::diagnostics;
use super::files::{edit, read, write};
use super::framework::schema;
use super::framework::tool::{define, plain};
use super::framework::tool_search::{self, CallTool, ToolSearch};
use super::integrations::mcp::{McpTools, resources};
use super::search::{glob, grep};
use super::shell::bash;
use super::shell::custom::Custom;
use super::web::browser::Browser;
use super::web::web_fetch;
use super::{AnyTool, Spec};
use crate::config::{Profile, Settings};
use crate::model::{Model, ToolCall, ToolDefinition};
use crate::{mcp, policy, text};

/// The tools whose schemas are in every request, together with the editing tools. The model gets
/// only the names of the others, and their schemas from ToolSearch.
const CORE_TOOLS: &[&str] = &["Read", "Glob", "Grep", "Bash", "WebFetch"];
/// No custom tool may have these names. The model reaches the other tools through the first two,
/// and permission rules give the others a meaning of their own.
const RESERVED: &[&str] = &[tool_search::SEARCH, tool_search::CALL, "Save", "Unsandboxed"];
const SMALL_PROFILE: &[&str] = &["Read", "Edit", "Write", "Bash"];

/// What other agents call the same tools, without case or underscores.
const ALIASES: &[(&str, &[&str])] = &[
    (
        "Read",
        &["readfile", "view", "viewfile", "cat", "openfile", "viewimage", "ls", "list", "listdir"],
    ),
    ("Write", &["writefile", "createfile", "writetofile"]),
    ("Edit", &["editfile", "strreplace", "replace", "searchreplace", "replaceinfile", "multiedit"]),
    (
        "Bash",
        &[
            "shell",
            "sh",
            "run",
            "exec",
            "runcommand",
            "execcommand",
            "executecommand",
            "runshellcommand",
            "shellcommand",
        ],
    ),
    ("Grep", &["search", "searchfiles", "grepsearch", "grepfiles", "rg"]),
    ("Glob", &["findfiles", "listfiles", "find"]),
    ("WebFetch", &["fetch", "fetchurl"]),
    ("ApplyPatch", &["patch"]),
    ("Move", &["movefile", "renamefile", "mv"]),
    ("Delete", &["deletefile", "removefile", "rm"]),
    ("Navigate", &["lsp"]),
    ("Rename", &["renamesymbol"]),
    ("Agent", &["task"]),
    ("TaskCreate", &["todowrite", "updateplan"]),
    ("TaskGet", &["taskoutput", "bashoutput", "joboutput"]),
    ("TaskStop", &["killshell", "killbash", "jobkill"]),
];

pub fn built_in(browser: Arc<Browser>) -> Vec<Arc<dyn AnyTool>> {
    vec![
        Arc::new(read::Read),
        Arc::new(edit::EditTool),
        Arc::new(write::Write),
        Arc::new(super::files::apply_patch::ApplyPatch),
        Arc::new(super::files::move_file::Move),
        Arc::new(super::files::delete::Delete),
        Arc::new(glob::Glob),
        Arc::new(grep::Grep),
        Arc::new(bash::Bash),
        Arc::new(web_fetch::WebFetch::default()),
        Arc::new(super::web::web_search::WebSearch),
        Arc::new(super::files::notebook_edit::NotebookEdit),
        Arc::new(diagnostics::Diagnostics),
        Arc::new(super::code::navigate::Navigate),
        Arc::new(super::code::rename::Rename),
        browser,
        Arc::new(super::agents::agent::Agent),
        Arc::new(super::agents::agent::SendMessage),
        Arc::new(super::agents::task::TaskCreate),
        Arc::new(super::agents::task::TaskGet),
        Arc::new(super::agents::task::TaskList),
        Arc::new(super::agents::task::TaskUpdate),
        Arc::new(super::agents::task::TaskStop),
        Arc::new(super::agents::plan::EnterPlanMode),
        Arc::new(super::agents::plan::ExitPlanMode),
        Arc::new(super::files::worktree::EnterWorktree),
        Arc::new(super::files::worktree::ExitWorktree),
        Arc::new(super::agents::skill::Skill),
        Arc::new(super::agents::ask_user::AskUserQuestion),
        Arc::new(super::integrations::computer::Computer),
        Arc::new(super::integrations::database::DatabaseSchema),
        Arc::new(super::agents::cron::CronCreate),
        Arc::new(super::agents::cron::CronList),
        Arc::new(super::agents::cron::CronDelete),
    ]
}

/// The tools of one turn. It is built afresh from the settings for each.
#[derive(Clone)]
pub struct Registry {
    enabled: Vec<Arc<dyn AnyTool>>,
    /// The names of all tools, including disabled ones, since a rule may name them.
    names: Arc<[String]>,
    /// Whether the settings or the profile list the tools, in which case each is sent with its
    /// schema.
    is_chosen: bool,
    is_for_small_model: bool,
    mcp: McpTools,
}

impl Registry {
    /// `extra` are tools that a front end adds. `browser` is the chat's own.
    pub fn new(
        settings: &Settings,
        extra: &[Arc<dyn AnyTool>],
        servers: Vec<Arc<mcp::Server>>,
        browser: Arc<Browser>,
    ) -> Result<Self> {
        let mut all: Vec<Arc<dyn AnyTool>> =
            built_in(browser).into_iter().chain(extra.iter().cloned()).collect();
        all.push(Arc::new(resources::ListMcpResources(servers.clone())));
        all.push(Arc::new(resources::ReadMcpResource(servers.clone())));
        let mut taken: Vec<String> = RESERVED.iter().map(|name| plain(name)).collect();
        for tool in &settings.custom_tools {
            let name = plain(&tool.name);
            ensure!(
                !taken.contains(&name),
                "{}: the name `{}` is taken; give the tool another",
                tool.origin,
                tool.name
            );
            all.retain(|built_in| plain(&built_in.spec().name) != name);
            taken.push(name);
            all.push(Arc::new(Custom(tool.clone())));
        }
        let mcp = McpTools::new(servers);
        all.extend(search_tools(&all, &mcp));
        let names: Arc<[String]> = all.iter().map(|tool| tool.spec().name.into_owned()).collect();
        check_hooks(settings, &names)?;
        let is_for_small_model = settings.profile == Profile::Small;
        let everything = Self { names, enabled: all, is_chosen: false, is_for_small_model, mcp };
        let chosen: Vec<&str> = match (&settings.tools, settings.profile) {
            (Some(names), _) => {
                names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect()
            }
            (None, Profile::Small) => SMALL_PROFILE.to_vec(),
            (None, Profile::Chat) => Vec::new(),
            (None, Profile::Full) => return Ok(everything),
        };
        let (of_servers, mut chosen): (Vec<&str>, Vec<&str>) =
            chosen.into_iter().partition(|name| name.starts_with(mcp::PREFIX));
        chosen.extend(of_servers.first().map(|_| tool_search::SEARCH));
        let mcp = everything.mcp.chosen(&of_servers).context("`tools`")?;
        let mut enabled: Vec<Arc<dyn AnyTool>> = Vec::new();
        for name in chosen {
            let tool = everything.find(name).context("`tools`")?;
            if !enabled.iter().any(|known| Arc::ptr_eq(known, &tool)) {
                enabled.push(tool);
            }
        }
        Ok(Self { enabled, is_chosen: true, mcp, ..everything }.only(|_| true))
    }

    /// Keeps the tools that pass `keep`. ToolSearch stays if it was there, and finds only those.
    pub fn only(&self, keep: impl Fn(&Spec) -> bool) -> Self {
        let (old_search_tools, mut enabled): (Vec<_>, Vec<_>) =
            self.enabled.iter().cloned().partition(|tool| is_search_tool(&tool.spec().name));
        enabled.retain(|tool| keep(&tool.spec()));
        let mcp = self.mcp.only(keep);
        if !old_search_tools.is_empty() {
            enabled.extend(search_tools(&enabled, &mcp));
        }
        Self { enabled, mcp, ..self.clone() }
    }

    /// For a listing: starts the MCP servers and adds their tools. Returns a line for each that did
    /// not answer.
    pub async fn add_mcp_tools(&mut self) -> Vec<String> {
        let (tools, problems) = self.mcp.list().await;
        self.enabled.extend(tools);
        problems
    }

    /// The call that `request` stands for: itself, or the one that it wraps in CallTool or Bash.
    pub fn unwrapped(&self, request: &ToolCall) -> ToolCall {
        let inner = |outer: &ToolCall| {
            (plain(&outer.name) == plain(tool_search::CALL))
                .then(|| CallTool::inner(outer))
                .flatten()
        };
        let call =
            std::iter::successors(inner(request), inner).last().unwrap_or_else(|| request.clone());
        let built_in = |name: &str| self.find(name).ok().filter(|tool| !tool.is_custom());
        let is_bash = built_in(&call.name).is_some_and(|tool| tool.spec().name == "Bash");
        match bash::patch_in(&call.input).filter(|_| is_bash && built_in("ApplyPatch").is_some()) {
            Some(patch) => ToolCall {
                name: "ApplyPatch".into(),
                input: serde_json::json!({"input": patch}),
                ..call
            },
            None => call,
        }
    }

    pub fn find(&self, name: &str) -> Result<Arc<dyn AnyTool>> {
        let wanted = plain(name);
        let usual = ALIASES
            .iter()
            .find(|(_, theirs)| theirs.contains(&wanted.as_str()))
            .map(|(ours, _)| *ours);
        let named =
            |test: &dyn Fn(&str) -> bool| self.enabled.iter().find(|tool| test(&tool.spec().name));
        let found = named(&|known| known == name)
            .or_else(|| named(&|known| plain(known) == wanted))
            .or_else(|| named(&|known| Some(known) == usual));
        found
            .cloned()
            .or_else(|| self.mcp.find(name.trim_start_matches("functions.")))
            .with_context(|| {
                let names: Vec<String> =
                    self.enabled.iter().map(|tool| tool.spec().name.into_owned()).collect();
                let hint = text::suggestion(name, names.iter().map(String::as_str));
                format!(
                    "There is no tool `{}`.{hint} The tools are: {}.",
                    text::display::one_line(name, 80),
                    names.join(", ")
                )
            })
    }

    pub fn tools(&self) -> &[Arc<dyn AnyTool>] {
        &self.enabled
    }

    pub fn names(&self) -> Arc<[String]> {
        self.names.clone()
    }

    /// The tool definitions for a request. They depend only on the settings and the model's name.
    pub fn definitions(&self, model: &Model) -> Vec<ToolDefinition> {
        let patches = model.is_trained_on_patches();
        let is_sent = |name: &str| match name {
            _ if self.is_chosen || is_search_tool(name) => true,
            "ApplyPatch" => patches,
            "Edit" | "Write" => !patches,
            _ => CORE_TOOLS.iter().any(|core| plain(core) == plain(name)),
        };
        let (sent, deferred): (Vec<_>, Vec<_>) =
            self.enabled.iter().partition(|tool| is_sent(&tool.spec().name));
        let servers = self.mcp.servers.iter().map(|server| format!("{}*", server.prefix));
        let deferred: Vec<String> =
            deferred.iter().map(|tool| tool.spec().name.into_owned()).chain(servers).collect();
        let mut definitions: Vec<ToolDefinition> = sent.into_iter().map(define).collect();
        // A small model fills in every argument, so it is shown one way to edit.
        let edit =
            definitions.iter_mut().find(|tool| self.is_for_small_model && tool.name == "Edit");
        if let Some(arguments) =
            edit.and_then(|tool| tool.schema.get_mut("properties")?.as_object_mut())
        {
            arguments.shift_remove("edits");
        }
        if let Some(search) = definitions.iter_mut().find(|tool| tool.name == tool_search::SEARCH)
            && !deferred.is_empty()
        {
            search.description += &format!(" They are: {}.", deferred.join(", "));
        }
        definitions
    }

    /// The page `docs/tools.md`.
    pub fn manual(&self) -> String {
        let mut page = String::from(
            "# Tools\n\n`bufmate tools` prints this page. Paths are absolute, or relative to the workspace.\n",
        );
        for tool in &self.enabled {
            let spec = tool.spec();
            page += &format!(
                "\n## {}\n\n{}\n\n- **Input:** `{}`\n- **Boundary:** {}\n- **On failure:** {}\n- **Audited:** {}\n",
                spec.name,
                spec.description,
                schema::signature(&tool.schema()),
                spec.boundary,
                spec.failure,
                spec.audit
            );
        }
        page
    }
}

/// Checks that each hook names a real tool, because a misspelt name would silently turn the hook
/// off.
fn check_hooks(settings: &Settings, names: &[String]) -> Result<()> {
    for hook in &settings.hooks {
        for pattern in hook.value.tools.iter().filter(|pattern| !pattern.starts_with(mcp::PREFIX)) {
            ensure!(
                names.iter().any(|name| policy::names_tool(pattern, name)),
                "{}: `{pattern}` in the hook `{}` names no tool.{}",
                hook.origin,
                hook.name,
                text::suggestion(pattern, names.iter().map(String::as_str))
            );
        }
    }
    Ok(())
}

fn search_tools(tools: &[Arc<dyn AnyTool>], mcp: &McpTools) -> [Arc<dyn AnyTool>; 2] {
    [Arc::new(ToolSearch { tools: tools.to_vec(), mcp: mcp.clone() }), Arc::new(CallTool)]
}

fn is_search_tool(name: &str) -> bool {
    [tool_search::SEARCH, tool_search::CALL].contains(&name)
}
