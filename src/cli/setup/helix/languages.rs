//! `languages.toml`. Helix has no wildcard, and a `language-servers` list replaces the default one,
//! so every language gets a list of its own that repeats the defaults.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use toml_edit::{Item, Table, Value};

use super::builtin::Language;
use crate::cli::setup::toml_text::{COMMENT, TomlText, assignments, has_value, quoted};
use crate::text::edits::Replacement;

pub const CHAT_LANGUAGE: &str = "bufmate-chat";
const SERVERS: &str = "language-servers";
const BUFMATE: &str = "\"bufmate\"";

/// What setup wrote for each language.
pub type Attached = BTreeMap<String, WrittenLanguage>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WrittenLanguage {
    /// Whether setup wrote the whole `[[language]]` table.
    table: bool,
    /// Empty if setup only added bufmate to the user's own list.
    entries: Vec<(String, String)>,
}

impl WrittenLanguage {
    fn servers(&self) -> Option<&str> {
        self.entries.iter().find(|(key, _)| key == SERVERS).map(|(_, list)| list.as_str())
    }

    fn owns_list_of(&self, table: &Table) -> bool {
        self.servers().is_some_and(|list| has_value(table, SERVERS, list))
    }

    fn owns(&self, table: &Table) -> bool {
        self.table
            && table.len() == self.entries.len()
            && self.entries.iter().all(|(key, value)| has_value(table, key, value))
    }

    /// Whether setup's table only extends a built-in language, and so is invalid if Helix drops
    /// that language.
    fn needs_builtin(&self) -> bool {
        self.table && !self.entries.iter().any(|(key, _)| key == "scope")
    }
}

/// The languages in `attached` that this Helix no longer knows. They would make it refuse the whole
/// file.
pub fn unknown_to_helix(attached: &Attached, builtin: &[Language]) -> Attached {
    let is_gone = |name: &str| !builtin.iter().any(|language| language.name == name);
    attached
        .clone()
        .into_iter()
        .filter(|(name, written)| written.needs_builtin() && is_gone(name))
        .collect()
}

pub fn attach(file: &mut TomlText, builtin: &[Language], attached: &mut Attached) -> Result<()> {
    let gone = unknown_to_helix(attached, builtin);
    detach(file, &gone)?;
    attached.retain(|name, _| !gone.contains_key(name));

    let tables = tables(file)?;
    let mut edits = Vec::new();
    // Of several tables for one language, the last list wins.
    let mut deciding: BTreeMap<&str, &Table> = BTreeMap::new();
    for (name, table) in &tables {
        if table.contains_key(SERVERS) || !deciding.contains_key(name) {
            deciding.insert(name, table);
        }
    }
    for (name, table) in &deciding {
        let defaults = builtin.iter().find(|language| language.name == *name);
        edits.extend(edit_to_attach_server(file, name, table, server_list(defaults), attached));
    }

    let missing = builtin.iter().filter(|language| !deciding.contains_key(language.name.as_str()));
    let theirs = tables
        .iter()
        .filter(|(name, table)| !attached.get(*name).is_some_and(|written| written.owns(table)));
    let theirs: Vec<&Table> = theirs.map(|(_, table)| *table).collect();
    let (early, late) = split_by_file_type_conflict(missing.collect(), &theirs, builtin);
    let entries = |language: &Language| {
        vec![("name", quoted(&language.name)), (SERVERS, server_list(Some(language)))]
    };
    let is_new = |name: &str| {
        !deciding.contains_key(name) && !builtin.iter().any(|language| language.name == name)
    };
    let own = own_languages(builtin, &theirs).into_iter().filter(|(name, _)| is_new(name));

    let early = early.into_iter().map(|language| (language.name.as_str(), entries(language)));
    if let Some(lines) = write_tables(
        early,
        "these share a file type with a language below, which wins by coming later",
        attached,
    ) {
        edits.extend(
            theirs
                .first()
                .and_then(|table| table.span())
                .map(|first| file.before_line(first.start, &lines)),
        );
    }
    let late =
        own.chain(late.into_iter().map(|language| (language.name.as_str(), entries(language))));
    let comment =
        "each language keeps its default servers; run `bufmate setup helix` after upgrading Helix";
    let appended = write_tables(late, comment, attached);
    file.edit(edits)?;
    file.edit(appended.iter().map(|lines| file.appending(lines)).collect())
}

fn edit_to_attach_server(
    file: &TomlText,
    name: &str,
    table: &Table,
    wanted: String,
    attached: &mut Attached,
) -> Option<Replacement> {
    let Some(list) = table.get(SERVERS).and_then(Item::as_value) else {
        let edit =
            file.after_line(table.get("name")?.span()?.end - 1, &format!("{SERVERS} = {wanted}"));
        set_servers(attached.entry(name.to_owned()).or_default(), wanted);
        return Some(edit);
    };
    if let Some(written) = attached.get_mut(name).filter(|written| written.owns_list_of(table)) {
        let edit = Replacement { range: list.span()?, text: wanted.clone() };
        set_servers(written, wanted);
        return (!written.owns_list_of(table)).then_some(edit);
    }
    if bufmate_in(table).is_some() {
        return None;
    }
    attached.entry(name.to_owned()).or_default();
    file.pushing(list, BUFMATE)
}

fn set_servers(written: &mut WrittenLanguage, list: String) {
    written.entries.retain(|(key, _)| key != SERVERS);
    written.entries.push((SERVERS.to_owned(), list));
}

/// bufmate comes last, so that features which use only the first server stay with the others.
fn server_list(defaults: Option<&Language>) -> String {
    let defaults = defaults.into_iter().flat_map(|language| &language.servers).map(String::as_str);
    format!(
        "[{}]",
        defaults
            .filter(|server| *server != BUFMATE)
            .chain([BUFMATE])
            .collect::<Vec<_>>()
            .join(", ")
    )
}

/// Helix gives a file type to the last language that claims it, and naming a language moves it to
/// the end. Returns the languages that must go before the user's tables so that no file type
/// changes hands, and then the rest.
fn split_by_file_type_conflict<'a>(
    mut late: Vec<&'a Language>,
    theirs: &[&Table],
    builtin: &[Language],
) -> (Vec<&'a Language>, Vec<&'a Language>) {
    let mut claimed = HashSet::new();
    for language in theirs.iter().filter_map(|table| Language::read(table)) {
        claimed.extend(
            builtin
                .iter()
                .filter(|known| known.name == language.name)
                .flat_map(|known| known.claims.clone()),
        );
        claimed.extend(language.claims);
    }
    // Go backwards, because a language that moves up must still come after those that it overrode.
    let mut early = Vec::new();
    for at in (0..late.len()).rev() {
        if late[at].claims.iter().any(|claim| claimed.contains(claim)) {
            claimed.extend(late[at].claims.iter().cloned());
            early.insert(0, late.remove(at));
        }
    }
    (early, late)
}

type Entries = Vec<(&'static str, String)>;

fn own_languages(builtin: &[Language], theirs: &[&Table]) -> [(&'static str, Entries); 2] {
    let theirs: Vec<Language> = theirs.iter().filter_map(|table| Language::read(table)).collect();
    let is_free = |claim: &&str| {
        !builtin
            .iter()
            .chain(&theirs)
            .any(|language| language.claims.iter().any(|taken| taken == claim))
    };
    let plain = [
        r#""txt""#,
        r#""text""#,
        r#"{ glob = "README" }"#,
        r#"{ glob = "LICENSE" }"#,
        r#"{ glob = "TODO" }"#,
    ];
    let text = vec![
        ("name", quoted("text")),
        ("scope", quoted("text.plain")),
        (
            "file-types",
            format!("[{}]", plain.into_iter().filter(is_free).collect::<Vec<_>>().join(", ")),
        ),
        (SERVERS, server_list(None)),
    ];
    // As plain Markdown, the chat would not wrap, and would be linted and formatted.
    let chat = vec![
        ("name", quoted(CHAT_LANGUAGE)),
        ("scope", quoted("text.bufmate-chat")),
        ("file-types", r#"[{ glob = ".bufmate/chat/*.md" }]"#.to_owned()),
        ("grammar", quoted("markdown")),
        ("soft-wrap", r#"{ enable = true, wrap-indicator = "" }"#.to_owned()),
        ("rulers", "[]".to_owned()),
        ("path-completion", "false".to_owned()),
        (SERVERS, server_list(None)),
    ];
    [(CHAT_LANGUAGE, chat), ("text", text)]
}

fn write_tables<'a>(
    languages: impl Iterator<Item = (&'a str, Entries)>,
    comment: &str,
    attached: &mut Attached,
) -> Option<String> {
    let mut tables = Vec::new();
    for (name, entries) in languages {
        let entries: Vec<_> =
            entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        tables.push(format!("[[language]]\n{}", assignments(&entries).join("\n")));
        attached.insert(name.to_owned(), WrittenLanguage { table: true, entries });
    }
    (!tables.is_empty()).then(|| format!("{COMMENT} {comment}\n{}", tables.join("\n\n")))
}

pub fn detach(file: &mut TomlText, attached: &Attached) -> Result<()> {
    let mut removals = Vec::new();
    for (name, table) in tables(file)? {
        let Some(written) = attached.get(name) else { continue };
        if written.owns(table) {
            removals.extend(table.span().map(|header| file.removing_header(header)));
            removals.extend(table.iter().filter_map(|(key, _)| file.removing_entry(table, key)));
        } else if written.owns_list_of(table) {
            removals.extend(file.removing_entry(table, SERVERS));
        } else {
            removals.extend(
                bufmate_in(table).and_then(Value::span).map(|server| file.removing_item(server)),
            );
        }
    }
    file.remove(removals)
}

/// How many languages have bufmate.
pub fn count_attached(file: &TomlText) -> Result<usize> {
    let attached = tables(file)?.into_iter().filter(|(_, table)| bufmate_in(table).is_some());
    Ok(attached.map(|(name, _)| name).collect::<HashSet<_>>().len())
}

fn bufmate_in(table: &Table) -> Option<&Value> {
    let is_bufmate = |server: &&Value| {
        server.as_inline_table().and_then(|table| table.get("name")).unwrap_or(server).as_str()
            == Some("bufmate")
    };
    table.get(SERVERS)?.as_array()?.iter().find(is_bufmate)
}

fn tables(file: &TomlText) -> Result<Vec<(&str, &Table)>> {
    let Some(item) = file.get(&["language"]) else { return Ok(Vec::new()) };
    let tables = item
        .as_array_of_tables()
        .ok_or_else(|| file.error_at(item.span(), "write each language as a [[language]] table"))?;
    let mut named = Vec::new();
    for table in tables {
        let name = table.get("name").and_then(Item::as_str);
        named.push((
            name.ok_or_else(|| file.error_at(table.span(), "this language has no `name`"))?,
            table,
        ));
        if let Some(servers) = table.get(SERVERS).filter(|servers| !servers.is_array()) {
            return Err(
                file.error_at(servers.span(), "write `language-servers` as a list in brackets")
            );
        }
    }
    Ok(named)
}
