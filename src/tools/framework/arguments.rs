//! Parses a tool's input, and accepts the argument names and types that models know from other
//! agents.

use anyhow::{Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::schema::signature;
use crate::text::display::one_line;

/// What other agents' tools call the same arguments, without case, `_` or `-`.
const ALIASES: &[(&str, &[&str])] = &[
    ("file_path", &["path", "file", "filename", "targetfile", "notebookpath", "dirpath"]),
    ("file_path", &["source", "src", "from", "oldpath", "sourcepath"]),
    ("new_path", &["destination", "dest", "to", "destinationpath", "target"]),
    ("old_string", &["oldstr", "old", "oldtext", "search", "find"]),
    ("new_string", &["newstr", "new", "newtext", "replace", "replacement"]),
    ("content", &["contents", "text", "filetext"]),
    ("input", &["patch", "patchtext"]),
    ("command", &["cmd", "script"]),
    ("workdir", &["cwd", "workingdir", "workingdirectory", "directory", "dirpath"]),
    ("run_in_background", &["background", "isbackground"]),
    ("unsandboxed", &["dangerouslydisablesandbox", "withescalatedpermissions"]),
    ("pattern", &["query", "regex"]),
    ("path", &["directory", "dir", "folder", "filepath", "dirpath"]),
    ("glob", &["include"]),
    ("ignore_case", &["i", "caseinsensitive"]),
    ("literal", &["literaltext", "fixedstrings", "f"]),
    ("no_ignore", &["includeignored"]),
    ("line_number", &["n"]),
    ("context", &["c"]),
    ("after", &["a", "aftercontext"]),
    ("before", &["b", "beforecontext"]),
    ("limit", &["headlimit", "maxresults"]),
    ("offset", &["startline"]),
    ("url", &["uri", "link"]),
    ("id", &["taskid", "bashid", "shellid"]),
    ("subject", &["title", "content", "step"]),
    ("items", &["todos", "plan", "tasks", "subjects"]),
    ("name", &["skill"]),
    ("kind", &["subagenttype"]),
    ("options", &["choices"]),
];
/// Arguments that only explain a call to a reader. They are dropped silently.
const REMARKS: &[&str] =
    &["description", "explanation", "justification", "reason", "activeform", "priority"];
/// Arguments that do not change what a call does. The result says that they were ignored, and the
/// call is never refused for them.
const HINTS: &[&str] = &[
    "model",
    "login",
    "yieldtimems",
    "maxoutputtokens",
    "prefixrule",
    "autobackgroundafter",
    "metadata",
];

/// An input with the schema's own names and types.
pub struct Arguments {
    pub known: Value,
    /// The names of the given arguments that the tool does not have.
    unknown: Vec<String>,
}

impl Arguments {
    pub fn read(input: &Value, schema: &Value) -> Result<Self> {
        let mut unknown = Vec::new();
        let known = normalize_object(input, schema, &mut unknown)
            .map_err(|error| anyhow!("Bad arguments: {error}. Expected {}", signature(schema)))?;
        Ok(Self { known, unknown })
    }

    pub fn parse<T: DeserializeOwned>(&self, schema: &Value) -> Result<T> {
        serde_path_to_error::deserialize(&self.known).map_err(|error| {
            self.explain(anyhow!("Bad arguments: {error}. Expected {}", signature(schema)))
        })
    }

    /// Fails if there is an unknown argument. A tool that changes things must not ignore one,
    /// because it might have been meant to limit the change.
    pub fn ensure_none_unknown(&self, schema: &Value) -> Result<()> {
        let unknown = self.unknown.iter().filter(|name| !HINTS.contains(&plain(name).as_str()));
        match backticked_list(unknown) {
            None => Ok(()),
            Some(names) => bail!(
                "Nothing was done, because this tool does not take {names}. Expected {}",
                signature(schema)
            ),
        }
    }

    /// Adds the ignored arguments to an error, because they may be why the call failed.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match self.ignored() {
            Some(ignored) => anyhow!("{error:#}\n{ignored}"),
            None => error,
        }
    }

    pub fn ignored(&self) -> Option<String> {
        Some(format!(
            "[Ignored, since this tool does not take it: {}.]",
            backticked_list(&self.unknown)?
        ))
    }
}

pub fn is_remark(name: &str) -> bool {
    REMARKS.contains(&plain(name).as_str())
}

/// Takes out the argument that is called `name` in any style.
pub fn take(input: &mut Map<String, Value>, name: &str) -> Option<Value> {
    let key = input.keys().find(|key| plain(key) == plain(name))?.clone();
    input.shift_remove(&key).filter(|value| !value.is_null())
}

fn plain(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}

fn backticked_list<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let names: Vec<String> =
        names.into_iter().map(|name| format!("`{}`", one_line(name, 80))).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

fn normalize_object(input: &Value, schema: &Value, unknown: &mut Vec<String>) -> Result<Value> {
    let no_properties = Map::new();
    let properties = schema["properties"].as_object().unwrap_or(&no_properties);
    let mut given: Vec<_> = input.as_object().into_iter().flatten().collect();
    given.retain(|(_, value)| !value.is_null());
    // If an argument is given under two names, the tool's own name wins.
    given.sort_by_key(|(key, _)| !properties.contains_key(*key));
    let mut normalized = Map::new();
    for (key, value) in given {
        let Some(name) = property_for(key, properties) else {
            unknown.extend((!is_remark(key)).then(|| key.clone()));
            continue;
        };
        let value = normalize_value(name, value, &properties[name], unknown)?;
        if *normalized.entry(name).or_insert_with(|| value.clone()) != value {
            unknown.push(key.clone());
        }
    }
    Ok(Value::Object(normalized))
}

fn normalize_value(
    name: &str,
    value: &Value,
    property: &Value,
    unknown: &mut Vec<String>,
) -> Result<Value> {
    let kind = property["type"].as_str().unwrap_or_default();
    let Some(value) = coerce(value, kind) else { bail!("`{name}` must be of type {kind}") };
    Ok(match (value, property["enum"].as_array()) {
        (Value::String(word), Some(options)) => {
            let is_meant = |option: &&Value| option.as_str().map(plain) == Some(plain(&word));
            options.iter().find(is_meant).cloned().unwrap_or_else(|| word.to_lowercase().into())
        }
        (Value::Array(items), _) if property["items"]["properties"].is_object() => {
            let normalize_item = |item: &Value| match item.is_object() {
                true => normalize_object(item, &property["items"], unknown),
                false => Ok(item.clone()),
            };
            items.iter().map(normalize_item).collect::<Result<_>>()?
        }
        (value, _) => value,
    })
}

fn property_for<'a>(key: &str, properties: &'a Map<String, Value>) -> Option<&'a String> {
    let key = plain(key);
    let by_alias = || {
        properties.keys().find(|name| {
            ALIASES.iter().any(|(ours, theirs)| ours == name && theirs.contains(&key.as_str()))
        })
    };
    properties.keys().find(|name| plain(name) == key).or_else(by_alias)
}

pub fn coerce(value: &Value, kind: &str) -> Option<Value> {
    match (kind, value) {
        ("string", Value::Number(number)) => Some(number.to_string().into()),
        ("string", _) => value.is_string().then(|| value.clone()),
        (_, Value::String(text)) if !kind.is_empty() => {
            let text = if kind == "boolean" { text.to_lowercase() } else { text.clone() };
            let inner = serde_json::from_str::<Value>(&text).ok();
            coerce(&inner.filter(|inner| !inner.is_string())?, kind)
        }
        ("integer", _) => value
            .as_f64()
            .filter(|number| number.fract() == 0.0)
            .map(|number| (number as i64).into()),
        ("number", _) => value.is_number().then(|| value.clone()),
        ("boolean", _) => value.is_boolean().then(|| value.clone()),
        _ => Some(value.clone()),
    }
}

/// Mends values such as `"12"` for an integer, under a schema that is not ours. It leaves what it
/// cannot mend, so that the schema's owner gives the error.
pub fn with_declared_types(value: &Value, schema: &Value) -> Value {
    let choices = ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    let choices: Vec<&Value> = std::iter::once(schema).chain(choices).collect();
    let listed = choices.iter().flat_map(|it| {
        it["type"].as_array().map_or(std::slice::from_ref(&it["type"]), Vec::as_slice)
    });
    let kinds: Vec<&str> =
        listed.filter_map(Value::as_str).filter(|kind| *kind != "null").collect();
    let value = match kinds[..] {
        [kind] => coerce(value, kind).filter(|_| value.is_string() != (kind == "string")),
        _ => None,
    }
    .unwrap_or_else(|| value.clone());
    let part = |key: &str| {
        choices.iter().map(|it| &it[key]).find(|it| it.is_object()).unwrap_or(&Value::Null)
    };
    match value {
        Value::Object(fields) => {
            Value::from_iter(fields.iter().map(|(name, it)| {
                (name.clone(), with_declared_types(it, &part("properties")[name]))
            }))
        }
        Value::Array(items) => {
            items.iter().map(|it| with_declared_types(it, part("items"))).collect()
        }
        other => other,
    }
}
