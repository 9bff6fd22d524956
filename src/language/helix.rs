//! The servers that the user's own `languages.toml` for Helix gives a language.

use serde_json::{Map, Value};

use crate::config::{dirs, languages, read_toml};

#[derive(Default)]
pub(super) struct HelixServer {
    pub name: String,
    /// `None` for one that is built into Helix.
    pub command: Option<String>,
    pub args: Option<Vec<String>>,
    pub options: Map<String, Value>,
}

#[derive(Default)]
pub(super) struct HelixLanguage {
    pub id: Option<String>,
    pub extensions: Vec<String>,
    /// The servers in the user's order, without those whose `goto-definition` feature is turned
    /// off.
    pub servers: Vec<HelixServer>,
}

/// The project's own `.helix` folder is not read, since trust does not cover it.
pub(super) fn language_of(extension: &str) -> anyhow::Result<HelixLanguage> {
    let file = read_toml(&dirs::config_home().join("helix/languages.toml"))?;
    let usual_name = languages::id(extension).map(|id| match id {
        "typescriptreact" => "tsx",
        "javascriptreact" => "jsx",
        same => same,
    });
    let serves = |language: &&Value| match words(&language["file-types"]) {
        Some(types) => types.iter().any(|known| known == extension),
        None => usual_name.is_some_and(|name| language["name"] == name),
    };
    let language = items(&file["language"]).iter().find(serves).unwrap_or(&Value::Null);
    let defined = &file["language-server"];
    let server = |name: &str| HelixServer {
        name: name.to_owned(),
        command: defined[name]["command"].as_str().map(str::to_owned),
        args: words(&defined[name]["args"]),
        options: defined[name]["config"].as_object().cloned().unwrap_or_default(),
    };
    let names = items(&language["language-servers"]).iter().filter_map(name_if_it_navigates);
    Ok(HelixLanguage {
        id: language["language-id"].as_str().or(language["name"].as_str()).map(str::to_owned),
        extensions: words(&language["file-types"]).unwrap_or_default(),
        servers: names.filter(|name| *name != "bufmate").map(server).collect(),
    })
}

fn name_if_it_navigates(entry: &Value) -> Option<&str> {
    let lists = |key: &str| Some(entry[key].as_array()?.contains(&"goto-definition".into()));
    let navigates = lists("only-features") != Some(false) && lists("except-features") != Some(true);
    entry.as_str().or(entry["name"].as_str()).filter(|_| navigates)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn words(list: &Value) -> Option<Vec<String>> {
    Some(list.as_array()?.iter().filter_map(Value::as_str).map(str::to_owned).collect())
}
