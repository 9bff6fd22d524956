//! What each built-in command does.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::{BUILT_IN, Command, Kind, custom_commands};
use crate::agent::review::Hunk;
use crate::agent::turn::Ending;
use crate::agent::{Chat, revert, transcript};
use crate::config::{Mode, grants, trust};
use crate::host::{Approval, Event, Level};
use crate::model::Model;
use crate::session::Call;
use crate::text::display::{counted, one_line};

impl Command {
    /// Answers with a notice. An ending is returned only if it is not the usual one.
    pub async fn run(
        self,
        chat: &Arc<Chat>,
        turn_id: &str,
        cancel: &CancellationToken,
    ) -> Result<Option<Ending>> {
        let (agent, argument) = (chat.agent()?, self.argument.as_str());
        let (given, root) =
            (Some(argument).filter(|argument| !argument.is_empty()), agent.workspace.root());
        let call = Call::new(&chat.session, "bufmate", turn_id, cancel);
        let switch_to =
            |other: Arc<Chat>| chat.session.emit(Event::ChatSwitched { to: other.id().to_owned() });
        let answer = match (self.kind, given) {
            (Kind::Help, _) => {
                let custom = custom_commands(&root).into_keys().map(|name| format!("`/{name}`"));
                let built_in = BUILT_IN.iter().map(|(_, name, argument, does)| {
                    format!("`{}`: {does}", format!("/{name} {argument}").trim())
                });
                let servers = agent
                    .mcp_commands("")
                    .await
                    .into_iter()
                    .map(|(stem, does)| format!("`{stem}…`: {does}"));
                bullets(built_in.chain(custom).chain(servers), "")
            }
            (Kind::McpPrompt, _) => {
                let text = cancel
                    .run_until_cancelled(agent.expand_mcp_prompt(argument))
                    .await
                    .context("cancelled")??;
                if !chat.conversation.log.has_title() {
                    chat.rename(&one_line(&text, 60))?;
                }
                chat.conversation.inbox.lock().push(text.as_str().into());
                return Ok(None);
            }
            (Kind::New, _) => return agent.new_chat().map(switch_to).map(|()| None),
            (Kind::Resume, _) => {
                return agent
                    .chat(&transcript::resolve(argument, &root)?)
                    .map(switch_to)
                    .map(|()| None);
            }
            (Kind::Stop, _) => {
                cancel.cancel();
                return Ok(None);
            }
            (Kind::Model, None) => bullets(
                agent.models().await.iter().map(|id| format!("`/model {id}`")),
                "No models found.",
            ),
            (Kind::Model, Some(id)) => {
                let model = Model::select(&agent.settings()?.0, Some(id)).await?;
                chat.choose_model(Some(model.id.clone()));
                chat.report_status(|status| {
                    (status.model, status.context_limit) =
                        (Some(model.id.clone()), model.context_tokens)
                });
                format!("The next turn uses {}.", model.id)
            }
            (Kind::Mode, None) => bullets(
                Mode::ALL.iter().map(|mode| format!("`/mode {}`: {}", mode.name(), mode.summary())),
                "",
            ),
            (Kind::Mode, Some(name)) => {
                let mode = Mode::parse(name)?;
                chat.session
                    .choose(|choices| (choices.mode, choices.approve_all) = (Some(mode), false))?;
                chat.report_status(|status| {
                    status.model =
                        status.model.take().or(chat.session.rules().settings.model.clone())
                });
                format!("Mode {}: {}.", mode.name(), mode.summary())
            }
            (Kind::Changes, _) => {
                let hunks = agent.hunks();
                let place = |hunk: &Hunk| {
                    format!(
                        "{}:{} (+{} -{})",
                        agent.workspace.display(&hunk.path),
                        hunk.start_line + 1,
                        hunk.new_text.lines().count(),
                        hunk.old_text.lines().count()
                    )
                };
                bullets(hunks.iter().map(place), "No changes wait for review.")
            }
            (Kind::Undo, _) => match revert::turn(chat, given, &call).await? {
                (report, true) => report,
                (report, false) => return Ok(Some(Ending::failed(report))),
            },
            (Kind::Rewind, _) => chat.rewind(given).await?,
            (Kind::Compact, _) => {
                let history = &mut *chat.conversation.history.lock().await;
                ensure!(history.messages.len() > 1, "there is nothing to compact yet");
                let ending = chat
                    .with_turn(turn_id, cancel, async |turn| {
                        turn.compact(history, argument).await.err().unwrap_or(Ending::FINISHED)
                    })
                    .await?;
                chat.report_status(|status| status.context_tokens = history.tokens());
                return Ok(Some(ending));
            }
            (Kind::Chats, _) => {
                let chats = transcript::list(Some(&root));
                bullets(
                    chats
                        .iter()
                        .take(30)
                        .map(|chat| format!("`/resume {}`: {}", chat.chat_id, chat.title)),
                    "This project has no chats yet.",
                )
            }
            (Kind::Rename, _) => chat
                .rename(argument)
                .map(|()| format!("This chat is now “{}”.", one_line(argument, 100)))?,
            (Kind::Export, _) => {
                let path = agent.workspace.resolve(
                    &given.map_or_else(|| format!("chat-{}.md", chat.id()), str::to_owned),
                );
                ensure!(
                    !agent.workspace.exists(&path),
                    "{} exists; name another file",
                    path.display()
                );
                crate::os::disk::write(&path, chat.export()?.as_bytes())?;
                format!("Wrote {}.", agent.workspace.display(&path))
            }
            (Kind::Delete, _) => {
                ensure!(argument != chat.id(), "this chat is open; start a /new one first");
                agent.delete(argument).map(|()| format!("Deleted chat {argument}."))?
            }
            (Kind::Grants, _) => {
                let choices = chat.session.choices();
                let in_project = grants::list(&root)?
                    .into_iter()
                    .map(|rule| format!("`{rule}` in this project"));
                let in_chat = choices.grants.iter().map(|rule| format!("`{rule}` in this chat"));
                bullets(
                    in_project
                        .chain(in_chat)
                        .chain(choices.approve_all.then(|| "Everything in this chat".to_owned())),
                    "Nothing is granted.",
                )
            }
            (Kind::Revoke, _) => revoke(chat, given.filter(|rule| *rule != "all"), &root)?,
            (Kind::Trust, _) => trust_project(&root, &call).await?,
        };
        chat.session.notice(Level::Info, answer);
        Ok(None)
    }
}

fn bullets(items: impl Iterator<Item = String>, when_empty: &str) -> String {
    let lines: Vec<String> = items.map(|item| format!("- {item}")).collect();
    if lines.is_empty() { when_empty.to_owned() } else { lines.join("\n") }
}

fn revoke(chat: &Chat, rule: Option<&str>, root: &Path) -> Result<String> {
    let mut count = grants::revoke(root, rule)?;
    chat.session.choose(|choices| {
        count += choices
            .grants
            .extract_if(.., |granted| rule.is_none_or(|rule| rule == granted))
            .count();
        count += usize::from(rule.is_none() && std::mem::take(&mut choices.approve_all));
    })?;
    ensure!(count > 0, "there is no such grant; /grants lists them");
    Ok(format!("Revoked {}.", counted(count, "grant")))
}

async fn trust_project(root: &Path, call: &Call) -> Result<String> {
    let project = trust::ProjectFiles::read(root)?;
    ensure!(!project.files.is_empty(), "this project has no settings of its own");
    let request = Approval::yes_or_no(
        "Trust this project's settings".to_owned(),
        project.show(),
        "they can loosen permissions, start programs and redirect the model",
    );
    if !call.ask(Approval { risk: crate::host::Risk::High, ..request }).await.is_yes() {
        return Ok("The project stays untrusted.".to_owned());
    }
    project.trust().map(|()| "Trusted, until its settings change.".to_owned())
}
