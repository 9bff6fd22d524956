//! The extension's `protocol.ts` is generated from the server's types and handlers, and `tsc` holds
//! the extension to it. `BUFMATE_UPDATE_DOCS=1` rewrites it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use bufmate::chat::overview::Summary;
use bufmate::chat::slash::completion::Completions;
use bufmate::host::Status;
use bufmate::lsp::protocol::*;
use regex::Regex;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};
use tower_lsp::lsp_types::{Diagnostic, Range, Url};

const GENERATED: &str = "editors/vscode/src/protocol.ts";

const HEADER: &str = r#"// Generated from the server's types: BUFMATE_UPDATE_DOCS=1 cargo test typescript
// docs/protocol.md explains them. The webview shares these types.

import type { ApplyWorkspaceEditResult, Diagnostic, Range } from "vscode-languageclient";

type EventOf<Type extends ChatEvent["type"]> = Extract<ChatEvent, { type: Type }>;
export type Approval = EventOf<"approvalRequested">;
export type ToolResult = EventOf<"toolFinished">;
export type TurnEnd = EventOf<"turnEnded">;
"#;

/// The methods that have no typed handler: an interface, a method, and its types.
const OTHER_METHODS: [(&str, &str, &str); 13] = [
    ("Notifications", "notebook/changed", "NotebookReport"),
    ("ClientNotifications", "chat/event", "EventParams"),
    ("ClientNotifications", "chat/listChanged", "ChatList"),
    ("ClientNotifications", "chat/show", "ShowParams"),
    ("ClientNotifications", "review/changed", "HunkList"),
    ("ClientRequests", "editor/open", "[FileParams, null]"),
    ("ClientRequests", "editor/save", "[FileParams, null]"),
    ("ClientRequests", "editor/reload", "[FileParams, null]"),
    ("ClientRequests", "editor/context", "[NoParams, Context | null]"),
    ("ClientRequests", "editor/ask", "[AskParams, AskResult]"),
    (
        "ClientRequests",
        "editor/check",
        "[CheckParams, { diagnostics: ForwardedDiagnostic[]; unheard: string[]; unserved: string[] }]",
    ),
    ("ClientRequests", "editor/editCells", "[EditCellsParams, ApplyWorkspaceEditResult]"),
    (
        "ClientRequests",
        "editor/diagnostics",
        "[DiagnosticsParams, { fresh: boolean; diagnostics: ForwardedDiagnostic[] }]",
    ),
];

/// `schemars(with)` hides these fields' types from the schema, so the compiler holds them instead.
const _: () = {
    let _: fn(AskParams) -> (Url, Vec<Url>) = |it| (it.uri, it.related);
    let _: fn(CheckParams) -> Vec<Url> = |it| it.uris;
    let _: fn(Context) -> Option<Url> = |it| it.uri;
    let _: fn(Context) -> Option<Range> = |it| it.selection;
    let _: fn(Context) -> Option<Vec<Diagnostic>> = |it| it.diagnostics;
    let _: fn(DiagnosticsParams) -> Option<Url> = |it| it.uri;
    let _: fn(EditCellsParams) -> Url = |it| it.uri;
    let _: fn(FileParams) -> Url = |it| it.uri;
    let _: fn(ForwardedDiagnostic) -> (Url, Diagnostic) = |it| (it.uri, it.diagnostic);
    let _: fn(Hunk) -> Url = |it| it.uri;
    let _: fn(NotebookReport) -> Url = |it| it.uri;
    let _: fn(Summary) -> jiff::Timestamp = |it| it.updated;
};

/// The schemas of these types and of all that they hold, by name.
macro_rules! schemas {
    ($settings:expr, $($name:ty),+ $(,)?) => {{
        let mut generator = $settings.into_generator();
        $(generator.subschema_for::<$name>();)+
        generator.take_definitions(false)
    }};
}

fn definitions() -> BTreeMap<String, Value> {
    let received = schemas!(
        SchemaSettings::draft2020_12().for_deserialize(),
        AnswerParams,
        AskResult,
        ChatParams,
        CompleteParams,
        DecideParams,
        DeleteParams,
        DraftFileParams,
        ForwardedDiagnostic,
        Glue,
        NoParams,
        NotebookReport,
        RenameParams,
        RevertParams,
        SendParams,
        StatusParams,
    );
    let sent = schemas!(
        SchemaSettings::draft2020_12().for_serialize(),
        AskParams,
        ChatList,
        CheckParams,
        Completions,
        DiagnosticsParams,
        DraftFileResult,
        EditCellsParams,
        EventParams,
        ExportResult,
        FileParams,
        HistoryResult,
        HunkList,
        ResumeResult,
        RevertResult,
        SendResult,
        ShowParams,
        Status,
    );
    received.into_iter().chain(sent).collect()
}

/// The TypeScript type of a schema. `null` is left out of an optional field, as the server does.
fn type_of(schema: &Value, is_optional: bool, indent: &str) -> String {
    let list = |key: &str| schema[key].as_array().cloned();
    let union = |members: Vec<String>| {
        let kept: Vec<_> = members.into_iter().filter(|it| !is_optional || it != "null").collect();
        kept.join(" | ")
    };
    let mut parts = Vec::new();
    parts.extend(schema["$ref"].as_str().map(|path| path.replace("#/$defs/", "")));
    parts.extend(schema["lspType"].as_str().map(str::to_owned));
    if let Some(members) = list("oneOf").or(list("anyOf")) {
        parts.push(union(members.iter().map(|member| type_of(member, false, indent)).collect()));
    }
    if let Some(fields) = schema["properties"].as_object().filter(|fields| !fields.is_empty()) {
        parts.push(object_of(fields, &list("required").unwrap_or_default(), indent));
    }
    if parts.len() > 1 {
        return format!("({})", parts.join(") & ("));
    }
    if let Some(only) = parts.pop() {
        let is_nullable = list("type").is_some_and(|names| names.contains(&"null".into()));
        return if is_nullable { union(vec![only, "null".to_owned()]) } else { only };
    }
    if let Some(values) = list("enum").or(schema.get("const").map(|value| vec![value.clone()])) {
        return union(values.iter().map(Value::to_string).collect());
    }
    let primitive = |name: &Value| match name.as_str() {
        Some(name @ ("string" | "boolean" | "number" | "null")) => name.to_owned(),
        Some("integer") => "number".to_owned(),
        Some("array") => format!("Array<{}>", type_of(&schema["items"], false, indent)),
        Some("object") => match schema.get("additionalProperties") {
            None => "Record<string, never>".to_owned(),
            Some(Value::Bool(true)) => "Record<string, unknown>".to_owned(),
            Some(values) => format!("Record<string, {}>", type_of(values, false, indent)),
        },
        None if *schema == true || schema.get("default").is_some() => "unknown".to_owned(),
        _ => panic!("no TypeScript for {schema}"),
    };
    union(list("type").unwrap_or(vec![schema["type"].clone()]).iter().map(primitive).collect())
}

fn object_of(fields: &Map<String, Value>, required: &[Value], indent: &str) -> String {
    let inner = format!("{indent}  ");
    let line = |(name, schema): (&String, &Value)| {
        let is_optional = !required.iter().any(|it| it == name);
        let mark = if is_optional { "?" } else { "" };
        format!("{inner}{name}{mark}: {};\n", type_of(schema, is_optional, &inner))
    };
    format!("{{\n{}{indent}}}", fields.iter().map(line).collect::<String>())
}

/// Each routed method, with the types in its handler's signature.
fn requests(source: &str) -> Vec<(&'static str, String, String)> {
    let routes = Regex::new(r#"route\(\s*builder,\s*"bufmate/([\w/]+)",\s*(\w+)"#).unwrap();
    let describe = |route: regex::Captures| {
        let signature = format!(r"fn {}\([^)]*: (\w+),?\s*\) -> Result<(\w+|\(\))>", &route[2]);
        let types = Regex::new(&signature).unwrap().captures(source).expect(&signature);
        let result = types[2].replace("()", "null");
        ("Requests", route[1].to_owned(), format!("[{}, {result}]", &types[1]))
    };
    routes.captures_iter(source).map(describe).collect()
}

#[test]
fn the_extension_has_the_servers_types_and_methods() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |path: &Path| std::fs::read_to_string(repository.join(path)).unwrap_or_default();

    let mut methods = requests(&read("src/lsp/requests.rs".as_ref()));
    methods.extend(OTHER_METHODS.map(|(group, name, types)| (group, name.into(), types.into())));
    let files = ignore::Walk::new(repository.join("src/lsp")).flatten();
    let code: String = files.map(|file| read(file.path())).collect();
    let names = Regex::new(r#""bufmate/(\w+/\w+)""#).unwrap();
    assert_eq!(
        methods.iter().map(|(_, name, _)| name.clone()).collect::<BTreeSet<_>>(),
        names.captures_iter(&code).map(|found| found[1].to_owned()).collect(),
        "list a method that has no typed handler in OTHER_METHODS"
    );

    let mut wanted = HEADER.to_owned();
    for interface in ["Requests", "Notifications", "ClientRequests", "ClientNotifications"] {
        let members = methods.iter().filter(|(group, ..)| *group == interface);
        let lines: String =
            members.map(|(_, name, types)| format!("  \"{name}\": {types};\n")).collect();
        wanted += &format!("\nexport interface {interface} {{\n{lines}}}\n");
    }
    for (name, schema) in definitions() {
        wanted += &format!("\nexport type {name} = {};\n", type_of(&schema, false, ""));
    }

    if std::env::var_os("BUFMATE_UPDATE_DOCS").is_some() {
        std::fs::write(repository.join(GENERATED), &wanted).unwrap();
    }
    assert!(
        read(GENERATED.as_ref()) == wanted,
        "{GENERATED} is out of date; run the tests with BUFMATE_UPDATE_DOCS=1"
    );
}
