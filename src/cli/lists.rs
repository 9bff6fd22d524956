//! The commands that show and tidy what bufmate has stored.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use serde_json::{Value, json};

use super::terminal::{Style, Terminal};
use super::{current_folder, say};
use crate::chat;
use crate::chat::overview::{self, Checks, State};
use crate::chat::transcript::{self, markdown};
use crate::chat::turn::audit;
use crate::config::{self, Overrides, Settings, trust};
use crate::draft::Draft;
use crate::host::{Approval, Decision, User};
use crate::text::display::{counted, one_line};
use crate::tools::Registry;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct Chats {
    #[command(subcommand)]
    action: Option<ChatAction>,
    /// Every project's chats
    #[arg(long, global = true)]
    all: bool,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

/// An id may be `last`. To go on with a chat, use `bufmate run --resume`.
#[derive(clap::Subcommand)]
enum ChatAction {
    /// List this project's chats, newest first
    List,
    /// Show a chat step by step; nothing runs
    Replay { id: String },
    /// Print a chat as Markdown
    Export { id: String },
    /// Give a chat a title
    Rename { id: String, title: String },
    /// Delete a chat and the file versions kept for it
    Delete {
        id: String,
        /// Do not ask, even if a draft waits in it
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub struct Audit {
    /// Only this chat; may be `last`
    #[arg(long, value_name = "ID")]
    chat: Option<String>,
    /// Only this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only targets that hold this text
    #[arg(long, value_name = "TEXT")]
    target: Option<String>,
    /// Only calls with this decision
    #[arg(long)]
    decision: Option<audit::Decision>,
    /// Only calls that ended this way
    #[arg(long)]
    outcome: Option<audit::Outcome>,
    /// A date, a time or a span such as 2h
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Only the last N
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Grants {
    /// A rule as listed, or `all`
    #[arg(long, value_name = "RULE")]
    revoke: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub async fn tools(json: bool) -> Result<()> {
    let (root, servers) = (current_folder()?, crate::mcp::Servers::default());
    let settings = Settings::load(&root, &Overrides::default())?;
    let mut registry =
        Registry::new(&settings, &[], servers.configured(&settings, &root), Default::default())?;
    for problem in registry.add_mcp_tools().await {
        eprintln!("Warning: {}", crate::text::display::escape(&problem));
    }
    servers.close().await;
    if !json {
        say(registry.manual().trim_end());
        return Ok(());
    }
    let tools = registry.tools().iter().map(|tool| {
        let spec = tool.spec();
        json!({"name": spec.name, "description": spec.description, "boundary": spec.boundary, "failure": spec.failure,
            "audit": spec.audit, "readOnly": spec.read_only, "schema": tool.schema()})
    });
    say(tools.collect::<Value>());
    Ok(())
}

pub async fn chats(arguments: Chats) -> Result<()> {
    let root = current_folder()?;
    let resolve = |name: &str| transcript::resolve(name, &root);
    let (workspace, user) = (Workspace::new(root.clone(), None), Terminal::new(Style::Live, None));
    let project =
        chat::Chats::new(workspace.into(), Arc::new(user), Overrides::default(), Vec::new());
    let load = |id: &str| {
        transcript::load(id).inspect(|stored| {
            stored.warning.iter().for_each(|warning| eprintln!("Warning: {warning}"))
        })
    };
    match arguments.action.unwrap_or(ChatAction::List) {
        ChatAction::List => match if arguments.all {
            overview::list_all()
        } else {
            overview::list(&project, Checks::Judged).await
        } {
            chats if arguments.json => say(serde_json::to_string(&chats)?),
            chats if chats.is_empty() => say("No chats here. `--all` lists every project's."),
            chats => chats.iter().for_each(|chat| {
                let line =
                    format!("{}  {}  {}", chat.chat_id, local_time(chat.updated), chat.title);
                say(if chat.state == State::Idle {
                    line
                } else {
                    format!("{line}  ({})", chat.summary)
                })
            }),
        },
        ChatAction::Replay { id } => {
            let (id, terminal) = (
                resolve(&id)?,
                Terminal::new(if arguments.json { Style::Json } else { Style::Replay }, None),
            );
            load(&id)?.into_events().iter().for_each(|event| terminal.show(&id, event));
        }
        ChatAction::Export { id } => say(markdown::export(load(&resolve(&id)?)?).trim_end()),
        ChatAction::Rename { id, title } => {
            let id = resolve(&id)?;
            project.take_from_other_editors(&id).await;
            transcript::rename(&id, &title)?
        }
        ChatAction::Delete { id, yes } => {
            let id = resolve(&id)?;
            if !yes && Draft::is_stored_for(&id, Default::default()) {
                confirm_loss_of_draft(&id)?;
            }
            project.take_from_other_editors(&id).await;
            transcript::delete(&id)?
        }
    }
    Ok(())
}

fn confirm_loss_of_draft(id: &str) -> Result<()> {
    let refusal = format!(
        "chat {id} has a draft, which could not be restored afterwards, so it stays. `--yes` deletes both"
    );
    let keyboard = super::keyboard::open(false).context(refusal.clone())?;
    eprintln!("Chat {id} has a draft. Delete both for good?");
    let request = Approval::yes_or_no(String::new(), String::new(), "");
    ensure!(super::keyboard::read_answer(&keyboard, &request).0 != Decision::Deny, refusal);
    Ok(())
}

pub fn audit(filter: &Audit) -> Result<()> {
    let since = filter.since.as_deref().map(parse_time).transpose()?;
    let chat = match filter.chat.as_deref() {
        Some("last") => Some(transcript::resolve("last", &current_folder()?)?.to_string()),
        id => id.map(str::to_owned),
    };
    let wanted = |entry: &audit::AuditEntry| {
        chat.as_ref().is_none_or(|chat| *chat == entry.chat)
            && filter.tool.as_ref().is_none_or(|tool| tool.eq_ignore_ascii_case(&entry.tool))
            && filter.target.as_ref().is_none_or(|text| entry.target.contains(text))
            && filter.decision.is_none_or(|decision| decision == entry.decision)
            && filter.outcome.is_none_or(|outcome| outcome == entry.outcome)
            && since.is_none_or(|since| entry.time >= since)
    };
    let entries: Vec<audit::AuditEntry> = audit::entries().filter(wanted).collect();
    let entries = &entries[entries.len().saturating_sub(filter.last.unwrap_or(usize::MAX))..];
    if filter.json {
        say(serde_json::to_string(entries)?);
        return Ok(());
    }
    for entry in entries {
        let verdict =
            format!("{:<5} {:<9}", format!("{:?}", entry.decision), format!("{:?}", entry.outcome))
                .to_lowercase();
        say(format!(
            "{}  {verdict} {} {}  ({}; {} ms)",
            local_time(entry.time),
            entry.tool,
            one_line(&entry.target, 200),
            one_line(&entry.decided_by, 200),
            entry.duration_ms
        ));
    }
    Ok(())
}

fn parse_time(text: &str) -> Result<Timestamp> {
    let ago =
        || Some(ZonedDateTime::now().checked_sub(text.parse::<Span>().ok()?).ok()?.timestamp());
    let on_the_clock = || {
        Some(
            text.parse::<jiff::civil::DateTime>()
                .ok()?
                .to_zoned_datetime(TimeZone::system())
                .ok()?
                .timestamp(),
        )
    };
    text.parse().ok().or_else(ago).or_else(on_the_clock).with_context(|| {
        format!("--since: `{text}` is not a date such as 2026-01-31 or a span such as 2h")
    })
}

pub fn grants(arguments: Grants) -> Result<()> {
    let root = current_folder()?;
    if let Some(rule) = arguments.revoke {
        let count =
            config::grants::revoke(&root, Some(rule.as_str()).filter(|rule| *rule != "all"))?;
        ensure!(count > 0, "this project has no such grant; `bufmate grants` lists them");
        say(format!("Revoked {}.", counted(count, "grant")));
        return Ok(());
    }
    match config::grants::list(&root)? {
        rules if arguments.json => say(json!(rules)),
        rules if rules.is_empty() => say("Nothing is granted in this project."),
        rules => rules.iter().for_each(|rule| say(crate::text::display::escape(rule))),
    }
    Ok(())
}

pub async fn trust(revoke: bool) -> Result<()> {
    let root = current_folder()?;
    if revoke {
        say(if trust::revoke(&root)? {
            "This project is no longer trusted."
        } else {
            "This project was not trusted."
        });
        return Ok(());
    }
    let project = trust::Trustable::read(&root)?;
    let shown = project.show(crate::git::Programs::listed_for(&root).await);
    Settings::load(&root, &Overrides::default())?;
    project.trust()?;
    say(format!(
        "{shown}\n\nTrusted, until its bufmate settings change; a change to git's does not end \
         that. `bufmate trust --revoke` takes it back."
    ));
    Ok(())
}
