//! `bufmate doctor`: checks what bufmate depends on, and says how to fix each failure.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::say;
use super::setup::agents::Agent;
use super::setup::{Health, helix, neovim, vscode};
use super::working_copy::describe_drafts;
use crate::config::rule_files::{self, Scope};
use crate::config::{Mode, Overrides, Profile, Settings, ancestry, dirs, secrets, team_files};
use crate::model::{Message, Model, Prefix, Provider, Reply, Request, Stop, ToolDefinition};
use crate::os::{find_program, paths};
use crate::permissions::{Choices, Rules};
use crate::sandbox::{Kind, Sandbox};
use crate::text::display::{counted, escape, one_line};
use crate::tools::Registry;
use crate::workspace::Workspace;

const SOMETHING_FAILED: u8 = 1;
/// Long enough for a local server to load a model.
const MODEL_TIMEOUT: Duration = Duration::from_secs(180);
const SERVER_TIMEOUT: Duration = Duration::from_secs(15);
const PROBE_TOOL: &str = "ReportStatus";

#[derive(Clone, Copy, PartialEq)]
enum CheckStatus {
    Passed,
    Note,
    Failed,
}

#[derive(Default)]
struct Report {
    failures: usize,
}

impl Report {
    fn add(&mut self, verdict: CheckStatus, subject: &str, finding: impl AsRef<str>) {
        self.failures += usize::from(verdict == CheckStatus::Failed);
        let mark = match verdict {
            CheckStatus::Passed => "ok",
            CheckStatus::Note => "note",
            CheckStatus::Failed => "FAIL",
        };
        let finding = escape(&secrets::mask_in_message(finding.as_ref()))
            .replace('\n', &format!("\n{:15}", ""));
        say(format!("{mark:5}{subject:10}{finding}"));
    }
}

pub async fn main() -> Result<u8> {
    let (root, mut report) = (super::current_folder()?, Report::default());
    let settings = check_settings(&root, &mut report);
    if let Some(settings) = &settings {
        check_model(settings, &mut report).await;
        check_providers(settings, &mut report).await;
        check_sandbox(settings, &root, &mut report);
        check_drafts(settings, &root, &mut report);
        check_language_servers(settings, &root, &mut report).await;
        check_mcp_servers(settings, &root, &mut report).await;
        check_team_files(settings, &root, &mut report);
    }
    check_path(&mut report);
    check_editors(&mut report).await;
    check_agents(settings.as_ref(), &root, &mut report).await;
    Ok(if report.failures == 0 { 0 } else { SOMETHING_FAILED })
}

/// The rules of a new chat.
fn rules_for(settings: &Settings, root: &Path) -> Result<Rules> {
    let servers = crate::mcp::Servers::default().configured(settings, root);
    let tools = Registry::new(settings, &[], servers, Default::default())?.names();
    let workspace = Arc::new(Workspace::new(root.to_owned(), None));
    Rules::new(Arc::new(settings.clone()), tools, &workspace, &Choices::default(), Arc::default())
}

fn check_settings(root: &Path, report: &mut Report) -> Option<Settings> {
    let loaded = Settings::load(root, &Overrides::default())
        .and_then(|settings| rules_for(&settings, root).map(|_| settings));
    match &loaded {
        Err(error) => {
            report.add(
                CheckStatus::Failed,
                "settings",
                format!("{error:#}\nThe model and sandbox are not checked until that is mended."),
            );
        }
        Ok(settings) if !settings.untrusted_keys.is_empty() => {
            let keys = settings.untrusted_keys.join(", ");
            let finding = format!(
                "this project is not trusted, so these are ignored: {keys}\nRead the project's settings, then run `bufmate trust`."
            );
            report.add(CheckStatus::Note, "settings", finding);
        }
        Ok(settings) => report.add(
            CheckStatus::Passed,
            "settings",
            format!("mode {}: {}", settings.mode.name(), settings.mode.summary()),
        ),
    }
    loaded.ok()
}

async fn check_model(settings: &Settings, report: &mut Report) {
    let settings = Settings { retries: 0, ..settings.clone() };
    let model = match Model::select(&settings, None).await {
        Ok(model) => model,
        Err(error) if error.is::<crate::model::NoModel>() && has_agent() => {
            let finding = "none is set up, so only other agents work here, through `bufmate mcp`";
            return report.add(CheckStatus::Note, "model", finding);
        }
        Err(error) => return report.add(CheckStatus::Failed, "model", format!("{error:#}")),
    };
    let name = format!("{} at {}", model.id, secrets::mask_credentials(model.provider.base_url()));
    let uses_tools = settings.profile != Profile::Chat;
    match probe(&model, uses_tools).await {
        Ok(reply) => {
            report.add(CheckStatus::Passed, "model", format!("{name} answers"));
            let (verdict, finding) = if uses_tools {
                judge_tool_call(&reply)
            } else {
                (CheckStatus::Note, "off, because `profile` is `chat`".to_owned())
            };
            report.add(verdict, "tools", finding);
        }
        Err(failure) => {
            let key = model.provider.key.as_ref().map_or("BUFMATE_API_KEY", |source| source.name());
            let file = dirs::user_file();
            let advice = format!(
                "Check that the server runs, the key in {key}, and `model` and `base_url` in {}.",
                file.display()
            );
            report.add(CheckStatus::Failed, "model", format!("{name}: {failure}\n{advice}"));
        }
    }
}

/// A provider that no chat uses yet is only a note when it fails.
async fn check_providers(settings: &Settings, report: &mut Report) {
    let reach = async |name: &str| {
        crate::model::reach(&Provider::new(settings, name, false)?, SERVER_TIMEOUT).await
    };
    let is_in_use =
        |name: &str| settings.model.as_ref().is_some_and(|id| id.starts_with(&format!("{name}/")));
    let names: Vec<&str> =
        settings.providers.iter().map(|it| it.name.as_str()).filter(|it| !is_in_use(it)).collect();
    for (name, reached) in
        names.iter().zip(futures::future::join_all(names.iter().map(|it| reach(it))).await)
    {
        match reached {
            Ok(()) => report.add(CheckStatus::Passed, "provider", format!("`{name}` answers")),
            Err(error) => report.add(CheckStatus::Note, "provider", format!("`{name}`: {error:#}")),
        }
    }
}

async fn probe(model: &Model, with_tool: bool) -> Result<Reply, String> {
    let tool = ToolDefinition {
        name: PROBE_TOOL.to_owned(),
        description: "Reports a status word.".to_owned(),
        schema: json!({"type": "object", "properties": {"status": {"type": "string"}}, "required": ["status"]}),
    };
    let prefix = Prefix {
        system: "You are testing a connection.".to_owned(),
        tools: Vec::from_iter(with_tool.then_some(tool)).into(),
    };
    let task = if with_tool {
        format!("Call the {PROBE_TOOL} tool with the status \"ready\".")
    } else {
        "Say \"ready\".".to_owned()
    };
    let request =
        Request { cache_key: "doctor", prefix: &prefix, messages: &[Message::User(task.into())] };
    match tokio::time::timeout(MODEL_TIMEOUT, model.complete(&request, &mut drop)).await {
        Ok(reply) => reply.map_err(|failure| failure.message),
        Err(_) => Err(format!("no answer in {} s", MODEL_TIMEOUT.as_secs())),
    }
}

fn judge_tool_call(reply: &Reply) -> (CheckStatus, String) {
    const ADVICE: &str = "Choose a model that can call tools, or set `profile = \"chat\"` to do without them.\n\
        llama.cpp drops tools silently if the chat template has none: start it with --jinja,\n\
        and if need be with a --chat-template-file that has them.";
    let finding =
        match reply.message.calls.iter().find(|call| call.name.eq_ignore_ascii_case(PROBE_TOOL)) {
            Some(call) if call.input["status"].is_string() => {
                return (CheckStatus::Passed, "the model can call a tool".to_owned());
            }
            _ if reply.stop == Stop::Length => {
                "the reply was cut off before a tool call\nRaise `max_output_tokens`.".to_owned()
            }
            Some(_) => format!("the model called the tool with unusable arguments\n{ADVICE}"),
            None => format!(
                "the model was asked to call a tool, and said “{}”\n{ADVICE}",
                one_line(&reply.message.text, 60)
            ),
        };
    (CheckStatus::Failed, finding)
}

fn check_sandbox(settings: &Settings, root: &Path, report: &mut Report) {
    match Sandbox::new(&settings.sandbox, vec![root.to_owned()]) {
        Ok(sandbox) if let Some(why) = sandbox.why_unsupervised() => {
            let finding = format!(
                "{:?}, but `Network` rules allow nothing, and commands get few sockets.\nbufmate cannot judge connections, because {why}.",
                sandbox.kind()
            );
            report.add(CheckStatus::Note, "sandbox", finding)
        }
        Ok(sandbox) if sandbox.kind() == Kind::Bwrap => {
            report.add(CheckStatus::Passed, "sandbox", "bwrap")
        }
        Ok(_) => report.add(
            CheckStatus::Passed,
            "sandbox",
            "Landlock; with bubblewrap, git's hooks would be read-only too",
        ),
        Err(error) => {
            let verdict =
                if settings.mode == Mode::Auto { CheckStatus::Failed } else { CheckStatus::Note };
            let advice = "Without one, `auto` mode asks before each command. On Linux, install bubblewrap\n\
                        and leave `sandbox.kind` at `auto`.";
            report.add(verdict, "sandbox", format!("none: {error:#}\n{advice}"));
        }
    }
}

fn check_drafts(settings: &Settings, root: &Path, report: &mut Report) {
    let (is_best, finding) = describe_drafts(settings, root);
    report.add(if is_best { CheckStatus::Passed } else { CheckStatus::Note }, "drafts", finding);
}

/// Lists the installed language servers without starting any, because a server can run the
/// project's code.
async fn check_language_servers(settings: &Settings, root: &Path, report: &mut Report) {
    let mut found = Vec::new();
    for (language, server) in crate::language::installed(settings, root).await {
        match server {
            Ok(name) => found.push(format!("{name} for {language}")),
            Err(why) => report.add(CheckStatus::Note, "language", why),
        }
    }
    let start = match crate::config::trust::covers(root) {
        true => "they start when needed",
        false => "they check edits once you approve one, or run `bufmate trust`",
    };
    match found.is_empty() {
        true => report.add(CheckStatus::Note, "language", "no language server is on PATH"),
        false => {
            report.add(CheckStatus::Passed, "language", format!("{}; {start}", found.join(", ")))
        }
    }
}

fn check_team_files(settings: &Settings, root: &Path, report: &mut Report) {
    let problems = RefCell::new(team_files::problems(root));
    let (rules, workspace) = (rules_for(settings, root), Workspace::new(root.to_owned(), None));
    let warn = |problem| problems.borrow_mut().push(problem);
    let instructions =
        rules.map(|rules| crate::chat::loaded_instructions(&rules, &warn)).unwrap_or_default();
    let rule_files = ancestry::folders(root).into_iter().flat_map(rule_files::find);
    let later =
        rule_files.filter(|it| matches!(it.scope, Ok(Scope::Files(_) | Scope::OnRequest(_))));
    for (kind, names) in [
        ("instructions", instructions),
        ("instructions when needed", later.map(|it| workspace.display(&it.path)).collect()),
        (
            "commands and skills",
            team_files::commands(root).into_keys().map(|it| format!("/{it}")).collect(),
        ),
        ("sub-agents", team_files::agents(root).into_keys().collect()),
    ] {
        if !names.is_empty() {
            report.add(CheckStatus::Passed, "files", format!("{kind}: {}", names.join(", ")));
        }
    }
    problems.take().iter().for_each(|problem| report.add(CheckStatus::Note, "files", problem));
}

/// Only the user's own servers, and those of a project that they trust, are configured. bufmate works
/// without any of them, so a problem is only a note.
async fn check_mcp_servers(settings: &Settings, root: &Path, report: &mut Report) {
    let servers = crate::mcp::Servers::default();
    let configured = servers.configured(settings, root);
    let lists =
        configured.iter().map(|server| tokio::time::timeout(SERVER_TIMEOUT, server.tools()));
    for (server, list) in configured.iter().zip(futures::future::join_all(lists).await) {
        let (name, seconds) = (&server.name, SERVER_TIMEOUT.as_secs());
        let (verdict, finding) = match list {
            Ok(Ok(tools)) => {
                (CheckStatus::Passed, format!("`{name}` has {}", counted(tools.len(), "tool")))
            }
            Ok(Err(error)) => (CheckStatus::Note, format!("{error:#}")),
            Err(_) => (CheckStatus::Note, format!("`{name}` did not answer in {seconds} s")),
        };
        report.add(verdict, "mcp", finding);
    }
    servers.close().await;
}

fn check_path(report: &mut Report) {
    let running = paths::real(&std::env::current_exe().unwrap_or_default());
    let advice = format!("Put {} first on PATH.", running.parent().unwrap_or(&running).display());
    match find_program("bufmate") {
        Some(found) if paths::real(&found) == running => {
            report.add(CheckStatus::Passed, "PATH", found.to_string_lossy())
        }
        Some(found) => report.add(
            CheckStatus::Note,
            "PATH",
            format!("editors start another bufmate: {}\n{advice}", found.display()),
        ),
        None => report.add(
            CheckStatus::Failed,
            "PATH",
            format!("editors cannot find bufmate\n{advice}"),
        ),
    }
}

/// An editor that is installed and not set up is a failure only if no other one is.
async fn check_editors(report: &mut Report) {
    let (helix, neovim, vscode) = tokio::join!(
        async { Some(helix::health(&helix::find()?).await) },
        async { Some(neovim::health(&neovim::find()?).await) },
        async { Some(vscode::health(&vscode::find()?).await) },
    );
    let editors = [("helix", helix), ("neovim", neovim), ("vscode", vscode)];
    let one_works = editors
        .iter()
        .any(|(_, health)| matches!(health, Some(Ok(Health::Ready(_) | Health::Outdated(_)))));
    for (name, health) in editors {
        let advice = format!("Run `bufmate setup {name}`.");
        match health {
            None => report.add(CheckStatus::Note, name, "not installed, or not on PATH"),
            Some(Ok(Health::Ready(finding))) => report.add(CheckStatus::Passed, name, finding),
            Some(Ok(Health::Outdated(finding))) => {
                report.add(CheckStatus::Note, name, format!("{finding}\n{advice}"))
            }
            Some(Ok(Health::NotSetUp)) => {
                report.add(
                    if one_works { CheckStatus::Note } else { CheckStatus::Failed },
                    name,
                    format!("not set up\n{advice}"),
                );
            }
            Some(Err(error)) => report.add(CheckStatus::Failed, name, format!("{error:#}")),
        }
    }
}

fn has_agent() -> bool {
    Agent::ALL.iter().any(|agent| matches!(agent.registered_program(), Ok(Some(_))))
}

async fn check_agents(settings: Option<&Settings>, root: &Path, report: &mut Report) {
    for agent in Agent::ALL {
        let name = agent.name();
        match agent.registered_program() {
            Ok(None) if find_program(name).is_none() => {}
            Ok(None) => {
                let finding = format!("`bufmate setup {name}` lets it work in your editor");
                report.add(CheckStatus::Note, name, finding);
            }
            Ok(Some(program)) if find_program(&program).is_none() => {
                report.add(CheckStatus::Failed, name, format!("it cannot find `{program}`"));
            }
            Ok(Some(_)) => {
                report.add(CheckStatus::Passed, name, "its settings start `bufmate mcp`")
            }
            Err(error) => report.add(CheckStatus::Note, name, format!("{error:#}")),
        }
    }
    if !has_agent() {
        return;
    }
    if settings.is_some_and(|settings| !settings.guests.enabled) {
        return report.add(CheckStatus::Note, "mcp", "`guests.enabled` is off");
    }
    match crate::guests::directory::choose(root).await {
        Ok((editor, _)) => {
            report.add(CheckStatus::Passed, "mcp", format!("reaches {}", editor.editor_info))
        }
        Err(why) => report.add(CheckStatus::Note, "mcp", format!("{why:#}")),
    }
}
