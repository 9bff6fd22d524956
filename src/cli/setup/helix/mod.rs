//! Helix: `languages.toml`, `config.toml`, and two queries that colour the chat as Markdown.

mod builtin;
mod keys;
mod languages;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::files::{self, Change, InstalledFiles};
use super::toml_text::{Section, TomlText, quoted};
use super::{Arguments, Health, Outcome};
use crate::cli::say;
use crate::config::dirs;
use crate::config::helix_keys::PROMPT_FILE;
use crate::os::find_program;
use languages::{Attached, CHAT_LANGUAGE};

const SERVER: [&str; 2] = ["language-server", "bufmate"];
const QUERIES: [(&str, &str); 2] =
    [("highlights.scm", "; inherits: markdown\n"), ("injections.scm", "; inherits: markdown\n")];

/// What setup has added to one configuration folder.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    /// The files that did not exist before.
    created: Vec<String>,
    server: Option<Section>,
    languages: Attached,
    config: Vec<Section>,
    queries: InstalledFiles,
}

struct ConfigFile {
    name: &'static str,
    old: Option<String>,
    toml: TomlText,
}

impl ConfigFile {
    fn read(name: &'static str) -> Result<Self> {
        let path = folder().join(name);
        let old = files::read(&path)?;
        Ok(Self { name, toml: TomlText::parse(&path, old.as_deref().unwrap_or_default())?, old })
    }

    fn into_change(self, created: &mut Vec<String>) -> Change {
        let was_absent = self.old.is_none() || created.iter().any(|name| name == self.name);
        let new = Some(self.toml.full_text()).filter(|new| !(was_absent && new.trim().is_empty()));
        created.retain(|name| name != self.name);
        created.extend((was_absent && new.is_some()).then(|| self.name.to_owned()));
        Change { path: folder().join(self.name), old: self.old, new, is_ours: false }
    }
}

fn folder() -> PathBuf {
    dirs::config_home().join("helix")
}

pub fn find() -> Option<PathBuf> {
    ["hx", "helix"].into_iter().find_map(find_program)
}

pub(super) async fn run(arguments: &Arguments) -> Result<Outcome> {
    let (mut languages, mut config) =
        (ConfigFile::read("languages.toml")?, ConfigFile::read("config.toml")?);
    let earlier: Record = files::load_record("helix", &folder())?;
    let mut record = earlier.clone();
    if arguments.undo {
        languages::detach(&mut languages.toml, &record.languages)?;
        record.server.iter().try_for_each(|server| languages.toml.remove_section(server))?;
        record.config.iter().try_for_each(|section| config.toml.remove_section(section))?;
        record = Record { created: record.created, queries: record.queries, ..Record::default() };
    } else {
        let program = arguments
            .program(find)
            .context("Helix is not on PATH; install it, or name it with --program")?;
        let builtin = builtin::languages(&program).await?;
        define_server(&mut languages.toml, &mut record)?;
        languages::attach(&mut languages.toml, &builtin, &mut record.languages)?;
        offer_extras(&mut config.toml, &mut record, arguments)?;
    }

    let advice = advice(&config.toml);
    let runtime = folder().join("runtime");
    let queries =
        QUERIES.map(|(name, content)| (format!("queries/{CHAT_LANGUAGE}/{name}"), content));
    let page = (PROMPT_FILE.to_owned(), keys::PROMPT_PAGE);
    let queries: Vec<_> = queries
        .iter()
        .chain(keys::existing_menu(&config.toml).map(|_| &page))
        .filter(|_| !arguments.undo)
        .map(|(name, content)| (&**name, *content))
        .collect();
    let mut changes =
        Vec::from([languages, config].map(|file| file.into_change(&mut record.created)));
    changes.extend(record.queries.replace_with(&runtime, &queries)?);
    let outcome = files::confirm_and_write(changes, arguments, advice, || {
        files::store_record("helix", &folder(), record)
    })?;
    earlier.queries.remove_empty_folders(&runtime);
    Ok(outcome)
}

/// Defines the bufmate language server, unless the user has written or changed that definition.
fn define_server(file: &mut TomlText, record: &mut Record) -> Result<()> {
    let command = match find_program("bufmate") {
        Some(_) => "bufmate".into(),
        None => std::env::current_exe().context("cannot find bufmate's own path")?,
    };
    let server = Section::new(
        &SERVER,
        [("command", quoted(&command.to_string_lossy())), ("args", r#"["lsp"]"#.to_owned())],
    );
    if let Some(moved) = record.server.as_ref().filter(|earlier| **earlier != server)
        && let Some(table) = file.get(&SERVER).and_then(|table| table.as_table_like())
        && table.len() == moved.entries.len()
        && moved.entries.iter().all(|(key, value)| super::toml_text::has_value(table, key, value))
    {
        file.remove_section(moved)?;
    }
    if file.get(&SERVER).is_none() {
        if !file.is_free(&SERVER) {
            return Err(file.error_at(
                file.get(&SERVER[..1]).and_then(|item| item.span()),
                "`language-server` must be a table",
            ));
        }
        file.add_section(&server, "`bufmate setup helix --undo` takes out what was added")?;
        record.server = Some(server);
    }
    Ok(())
}

fn offer_extras(config: &mut TomlText, record: &mut Record, arguments: &Arguments) -> Result<()> {
    let mut add = |config: &mut TomlText, section: Section, comment: &str| {
        config.add_section(&section, comment)?;
        record.config.retain(|earlier| earlier.path != section.path);
        record.config.push(section);
        anyhow::Ok(())
    };
    if !arguments.no_keys {
        let page = folder().join("runtime").join(PROMPT_FILE);
        let key = match (keys::existing_menu(config), keys::free_key(config)) {
            (Some(_), _) => None,
            (None, Some(key)) => {
                let question = format!("{}\nAdd these keys under Space {key}?", keys::LEGEND);
                arguments.offer(&question, true)?.then_some(key)
            }
            (None, None) => {
                say(
                    "No key is free under Space, so no bindings are added. Code actions do all that they do.",
                );
                None
            }
        };
        for (section, comment) in key.into_iter().flat_map(|key| keys::sections(key, &page)) {
            add(config, section, comment)?;
        }
    }
    let question = "A command waits until the agent's edits are saved. Turn on Helix's auto-save, for all files?";
    if let Some(section) = keys::auto_save(config)
        && (arguments.auto_save || arguments.offer(question, false)?)
    {
        add(config, section, "commands wait until the agent's edits are saved")?;
    }
    Ok(())
}

fn advice(config: &TomlText) -> String {
    let start = "Restart Helix, open a file, press Space a and pick “bufmate: Ask…”.";
    match keys::existing_menu(config) {
        Some(key) => format!("{start} Or press Space {key}, then:\n{}", keys::LEGEND),
        None => start.to_owned(),
    }
}

pub async fn health(program: &Path) -> Result<Health> {
    ConfigFile::read("config.toml")?;
    let mut file = ConfigFile::read("languages.toml")?.toml;
    let count = languages::count_attached(&file)?;
    let command =
        file.get(&[&SERVER[..], &["command"]].concat()).and_then(|command| command.as_str());
    let Some(command) = command.filter(|_| count > 0) else { return Ok(Health::NotSetUp) };
    ensure!(
        find_program(command).is_some(),
        "languages.toml starts `{command}`, which is not there; put it on PATH or correct the name"
    );

    let builtin = builtin::languages(program).await?;
    let mut attached = files::load_record::<Record>("helix", &folder())?.languages;
    let before = file.full_text();
    languages::detach(&mut file, &languages::unknown_to_helix(&attached, &builtin))?;
    ensure!(
        file.full_text() == before,
        "languages.toml names languages that this Helix no longer has; run `bufmate setup helix`"
    );
    languages::attach(&mut file, &builtin, &mut attached)?;
    Ok(match languages::count_attached(&file)? {
        _ if file.full_text() == before => Health::Ready(format!("attached to {count} languages")),
        all if all > count => Health::Outdated(format!("attached to {count} of {all} languages")),
        _ => Health::Outdated("its default servers have changed".to_owned()),
    })
}
