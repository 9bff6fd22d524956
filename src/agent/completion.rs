//! Completes slash commands, their arguments and `@path` mentions.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{Agent, slash, transcript};
use crate::config::{self, Mode, grants};
use crate::model::{self, PROVIDERS};
use crate::workspace::search::Scope;

const MAX_ITEMS: usize = 100;
const FILES_RANKED: usize = 2000;

#[derive(Default, Serialize)]
pub struct Completions {
    /// The end of the text, which an item's label replaces.
    pub replace: String,
    pub items: Vec<Item>,
}

#[derive(Serialize)]
pub struct Item {
    pub label: String,
    pub detail: String,
}

impl Agent {
    /// `text` is the prompt up to the cursor.
    pub async fn complete(&self, text: &str) -> Result<Completions> {
        let root = self.workspace.root();
        let word = text.rsplit(char::is_whitespace).next().unwrap_or_default();
        if let Some(at) =
            word.rfind('@').filter(|at| !word[..*at].ends_with(|c: char| c.is_ascii_alphanumeric()))
        {
            return Ok(Completions {
                replace: word[at..].to_owned(),
                items: self.files(word[at + 1..].trim_start_matches('"')).await?,
            });
        }
        let Some(command) =
            text.trim_start().strip_prefix('/').filter(|command| !command.contains('\n'))
        else {
            return Ok(Completions::default());
        };
        let plain = |label: String| (label, String::new());
        let (typed, options): (&str, Vec<(String, String)>) = match command.split_once(' ') {
            None => {
                let built_in = slash::BUILT_IN
                    .iter()
                    .map(|(_, name, _, does)| (format!("/{name}"), (*does).to_owned()));
                let describe = |path: &Path| {
                    config::Document::read(path)
                        .map(|document| document.description())
                        .unwrap_or_default()
                };
                (
                    word,
                    built_in
                        .chain(
                            slash::custom_commands(&root)
                                .iter()
                                .map(|(name, path)| (format!("/{name}"), describe(path))),
                        )
                        .chain(self.mcp_commands(word).await)
                        .collect(),
                )
            }
            Some(("mode", typed)) => (
                typed,
                Mode::ALL.map(|mode| (mode.name().to_owned(), mode.summary().to_owned())).into(),
            ),
            Some(("model", typed)) => (typed, self.models().await.into_iter().map(plain).collect()),
            Some(("revoke", typed)) => (
                typed,
                grants::list(&root)?.into_iter().chain(["all".to_owned()]).map(plain).collect(),
            ),
            Some(("resume" | "delete", typed)) => (
                typed,
                transcript::list(Some(&root))
                    .into_iter()
                    .map(|chat| (chat.chat_id, chat.title))
                    .collect(),
            ),
            Some(("undo" | "rewind", typed)) => {
                let latest = self.open_chats().into_iter().max_by_key(|chat| chat.last_used());
                let turns = latest.map(|chat| chat.spoken_turns()).transpose()?.unwrap_or_default();
                (
                    typed,
                    turns
                        .into_iter()
                        .rev()
                        .map(|(id, text)| (id, crate::text::display::one_line(&text, 60)))
                        .collect(),
                )
            }
            Some((name, _)) if name.starts_with(crate::mcp::PREFIX) => {
                (word, self.mcp_arguments(name, word).await)
            }
            Some(_) => return Ok(Completions::default()),
        };
        let matching = options
            .into_iter()
            .filter(|(label, _)| label.to_lowercase().contains(&typed.to_lowercase()));
        Ok(Completions {
            replace: typed.to_owned(),
            items: matching.take(MAX_ITEMS).map(|(label, detail)| Item { label, detail }).collect(),
        })
    }

    /// The configured models, the default of each provider that has a key, and whatever runs locally.
    pub async fn models(&self) -> Vec<String> {
        let Ok((settings, _)) = self.settings() else { return Vec::new() };
        let with_keys = PROVIDERS.iter().filter(|provider| provider.key_in_environment().is_some());
        let hosted = with_keys
            .filter_map(|provider| Some(format!("{}/{}", provider.name, provider.default_model?)));
        let local = model::local_models(&settings).await.into_iter().map(|(id, _)| id);
        let mut known = std::collections::HashSet::new();
        settings
            .model
            .iter()
            .chain(&settings.models)
            .cloned()
            .chain(hosted)
            .chain(local)
            .filter(|id| known.insert(id.clone()))
            .collect()
    }

    async fn files(&self, typed: &str) -> Result<Vec<Item>> {
        let rules = self.rules()?;
        let scope = Scope::new(
            &self.workspace,
            self.workspace.roots(),
            move |path| rules.policy.may_show(path, false),
            CancellationToken::new(),
        )?;
        let typed = typed.to_lowercase();
        let found = tokio::task::spawn_blocking(move || {
            let lower = |name: &std::ffi::OsStr| name.to_string_lossy().to_lowercase();
            let part = typed.clone();
            let mut found = scope
                .files(FILES_RANKED, move |path| lower(path.as_os_str()).contains(&part))
                .items;
            found.sort_by_cached_key(|path| {
                (
                    !lower(path.file_name().unwrap_or_default()).starts_with(&typed),
                    path.as_os_str().len(),
                )
            });
            found
        });
        let mention = |name: String| {
            if name.contains(char::is_whitespace) {
                format!("@\"{name}\"")
            } else {
                format!("@{name}")
            }
        };
        let names =
            found.await?.into_iter().take(MAX_ITEMS).map(|path| self.workspace.display(&path));
        Ok(names.map(|name| Item { label: mention(name), detail: String::new() }).collect())
    }
}
