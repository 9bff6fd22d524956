//! Small JSON Schemas from typed inputs, and lenient reading of what models send for them.

use anyhow::{Result, anyhow, bail};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// What other agents' tools call the same arguments. Models bring those habits along.
const SPELLINGS: &[(&str, &[&str])] = &[
    ("file_path", &["path", "file", "filename", "targetfile", "notebookpath"]),
    ("old_string", &["oldstr", "old", "oldtext", "search", "find"]),
    ("new_string", &["newstr", "new", "newtext", "replace", "replacement"]),
    ("content", &["contents", "text", "filetext"]),
    ("command", &["cmd", "script"]),
    ("pattern", &["query", "regex"]),
    ("path", &["directory", "dir", "folder", "filepath"]),
    ("glob", &["include"]),
    ("ignore_case", &["i", "caseinsensitive"]),
    ("line_number", &["n"]),
    ("context", &["c"]),
    ("offset", &["startline"]),
    ("url", &["uri", "link"]),
    ("id", &["taskid"]),
    ("subject", &["title"]),
    ("name", &["skill"]),
    ("kind", &["subagenttype"]),
    ("options", &["choices"]),
];

pub fn of<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>().to_value();
    trim(&mut schema);
    if let Some(fields) = schema.as_object_mut() {
        fields.shift_remove("description");
        fields.entry("properties").or_insert_with(|| json!({}));
    }
    schema
}

/// Every token of a schema is paid for in every request, and some providers refuse union types.
fn trim(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.retain(|key, _| {
        !["$schema", "title", "format", "minimum", "maximum", "default"].contains(&key.as_str())
    });
    if let Some(Value::Array(types)) = fields.get("type") {
        fields["type"] = types[0].clone();
    }
    if let Some(Value::Array(options)) = fields.get_mut("enum") {
        options.retain(|option| !option.is_null());
    }
    for (key, inner) in fields {
        match key.as_str() {
            "properties" => {
                inner.as_object_mut().into_iter().flat_map(Map::values_mut).for_each(trim)
            }
            "items" => trim(inner),
            _ => {}
        }
    }
}

pub fn parse<T: DeserializeOwned + JsonSchema>(input: &Value) -> Result<T> {
    let schema = of::<T>();
    T::deserialize(tidy(input, &schema)?)
        .map_err(|error| anyhow!("Bad arguments: {error}. Expected {}", signature(&schema)))
}

/// Checks the top level of an input against a schema that a user wrote.
pub fn check(input: &Value, schema: &Value) -> Result<()> {
    let mut required =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if let Some(name) = required.find(|name| input.get(name).is_none()) {
        bail!("Bad arguments: `{name}` is missing. Expected {}", signature(schema));
    }
    for (name, value) in input.as_object().into_iter().flatten() {
        let property = &schema["properties"][name];
        let fits = match property["type"].as_str() {
            Some("string") => value.is_string(),
            Some("integer") => value.is_i64() || value.is_u64(),
            Some("number") => value.is_number(),
            Some("boolean") => value.is_boolean(),
            Some("array") => value.is_array(),
            Some("object") => value.is_object(),
            _ => !property.is_null() || schema["additionalProperties"] != false,
        };
        if !fits || property["enum"].as_array().is_some_and(|options| !options.contains(value)) {
            bail!("Bad arguments: `{name}` does not fit. Expected {}", signature(schema));
        }
    }
    Ok(())
}

/// The input with the schema's own names and types.
pub fn tidy(input: &Value, schema: &Value) -> Result<Value> {
    let no_properties = Map::new();
    let properties = schema["properties"].as_object().unwrap_or(&no_properties);
    let mut tidy = Map::new();
    for (key, value) in
        input.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
    {
        let Some(name) =
            property_for(key, properties).filter(|name| name == key || input.get(name).is_none())
        else {
            continue;
        };
        let kind = properties[&name]["type"].as_str().unwrap_or_default();
        match coerce(value, kind) {
            Some(value) => tidy.insert(name, value),
            None => bail!(
                "Bad arguments: `{name}` must be of type {kind}. Expected {}",
                signature(schema)
            ),
        };
    }
    Ok(Value::Object(tidy))
}

fn property_for(key: &str, properties: &Map<String, Value>) -> Option<String> {
    let plain = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let key = plain(key);
    let by_habit = || {
        properties.keys().find(|name| {
            SPELLINGS.iter().any(|(ours, theirs)| ours == name && theirs.contains(&key.as_str()))
        })
    };
    properties.keys().find(|name| plain(name) == key).or_else(by_habit).cloned()
}

fn coerce(value: &Value, kind: &str) -> Option<Value> {
    match (kind, value) {
        ("string", Value::Number(number)) => Some(number.to_string().into()),
        ("string", _) => value.is_string().then(|| value.clone()),
        (_, Value::String(text)) if !kind.is_empty() => {
            let text = if kind == "boolean" { text.to_lowercase() } else { text.clone() };
            coerce(
                &serde_json::from_str::<Value>(&text).ok().filter(|inner| !inner.is_string())?,
                kind,
            )
        }
        ("integer", _) => value
            .as_f64()
            .filter(|number| number.fract() == 0.0 && *number >= 0.0)
            .map(|number| (number as u64).into()),
        ("number", _) => value.is_number().then(|| value.clone()),
        ("boolean", _) => value.is_boolean().then(|| value.clone()),
        _ => Some(value.clone()),
    }
}

/// `{file_path: string, limit?: integer}`.
pub fn signature(schema: &Value) -> String {
    let required = |name: &str| {
        schema["required"].as_array().is_some_and(|names| names.iter().any(|known| known == name))
    };
    let fields = schema["properties"].as_object().into_iter().flatten().map(|(name, property)| {
        let kind = match property["enum"].as_array() {
            Some(options) => options.iter().map(Value::to_string).collect::<Vec<_>>().join(" | "),
            None => property["type"].as_str().unwrap_or("any").to_owned(),
        };
        format!("{name}{}: {kind}", if required(name) { "" } else { "?" })
    });
    format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
}
