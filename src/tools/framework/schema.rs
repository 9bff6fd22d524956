//! Small JSON Schemas from typed inputs.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// The schema of `T`. It is cached, because a call needs it several times and deriving it costs
/// more than a small Read.
pub fn of<T: JsonSchema + 'static>() -> Arc<Value> {
    static KNOWN: Mutex<BTreeMap<TypeId, Arc<Value>>> = Mutex::new(BTreeMap::new());
    KNOWN.lock().entry(TypeId::of::<T>()).or_insert_with(|| derive::<T>().into()).clone()
}

fn derive<T: JsonSchema>() -> Value {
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

/// Strips a schema down, because its tokens are paid for in every request, and some providers
/// refuse union types.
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

/// Removes the `unlisted` arguments. They still work, for a model that knows them from other agents
/// or learns of them from a result.
pub fn for_model(mut schema: Value) -> Value {
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        properties.retain(|_, property| property["unlisted"] != true);
    }
    schema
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
