//! Finds the tools whose schemas are left out of the request, and calls them.
//!
//! Schemas arrive as results and calls go through `CallTool`, so the request prefix never changes.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::arguments;
use super::tool::{define, plain};
use crate::model::{ToolCall, ToolDefinition};
use crate::policy::{Action, Verdict};
use crate::text::display::{clip, counted, one_line};
use crate::tools::integrations::mcp::McpTools;
use crate::tools::{AnyTool, PlannedAction, Spec, Tool};
use crate::tools::{Output, ToolContext};

pub const SEARCH: &str = "ToolSearch";
pub const CALL: &str = "CallTool";

const BEST_MATCHES: usize = 5;
const MORE_NAMES: usize = 40;
const MAX_WORDS: usize = 32;
const MAX_DESCRIPTION_BYTES: usize = 4000;

pub struct ToolSearch {
    pub tools: Vec<Arc<dyn AnyTool>>,
    pub mcp: McpTools,
}

#[derive(Deserialize, JsonSchema)]
pub struct Query {
    /// Tool names, or keywords
    query: String,
}

#[async_trait]
impl Tool for ToolSearch {
    type Input = Query;

    fn spec(&self) -> Spec {
        Spec {
            name: SEARCH.into(),
            description: "Get the schemas of more tools, to use with CallTool.".into(),
            boundary: "Gives the tools named, or the 5 best matches and the names of 40 more. Leaves out denied tools. Starts MCP servers, and waits 15 s for each.",
            failure: "Says that nothing matches, and names each server that did not answer.",
            audit: "the query",
            read_only: true,
        }
    }

    async fn plan_action(&self, input: &Query, _: &ToolContext) -> Result<PlannedAction> {
        ensure!(!words(&input.query).is_empty(), "the query is empty; give tool names or keywords");
        Ok(PlannedAction { target: input.query.clone(), action: Action::Free })
    }

    async fn run(&self, input: Query, _: &Action, context: &ToolContext) -> Result<Output> {
        let words = words(&input.query);
        let mut known: Vec<ToolDefinition> = self.tools.iter().map(define).collect();
        // A search by names waits only for the servers that it names.
        let unknown: Vec<_> = words
            .iter()
            .filter(|word| named(&known, std::slice::from_ref(word)).is_none())
            .collect();
        let may_have = |prefix: &str, word: &str| {
            !word.starts_with(crate::mcp::PREFIX)
                || word.starts_with(prefix)
                || prefix.starts_with(word)
        };
        let servers = self.mcp.only(|server| {
            !is_denied(&server.name, context)
                && unknown.iter().any(|word| may_have(&server.name.to_lowercase(), word))
        });
        let (listed, problems) = servers.list().await;
        known.extend(listed.iter().map(define));
        known.retain(|tool| !is_denied(&tool.name, context));
        let (mut output, shown) = present(&known, &words, context.output_room);
        output.note(servers.instructions_for(&shown, context.output_room / 4));
        problems.iter().for_each(|problem| output.note(format!("[{problem}]")));
        let is_full = words.len() == MAX_WORDS;
        output.note(is_full.then(|| format!("[Only the first {MAX_WORDS} words count.]")));

        Ok(output)
    }
}

pub fn is_denied(tool: &str, context: &ToolContext) -> bool {
    matches!(context.rules().policy.judge(tool, &Action::Free), Verdict::Deny { .. })
}

fn words(query: &str) -> Vec<String> {
    let query = query.trim().trim_start_matches("select:").to_lowercase();
    let words = query.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    words.filter(|word| !plain(word).is_empty()).take(MAX_WORDS).map(str::to_owned).collect()
}

/// The tools, if every word is the name of one.
fn named<'a>(known: &'a [ToolDefinition], words: &[String]) -> Option<Vec<&'a ToolDefinition>> {
    let find = |word: &String| {
        let exact = known.iter().find(|tool| tool.name.eq_ignore_ascii_case(word));
        exact.or_else(|| known.iter().find(|tool| plain(&tool.name) == plain(word)))
    };
    words.iter().map(find).collect()
}

/// A word counts for more in a name than in a description, and for more the fewer tools have it.
fn ranked<'a>(known: &'a [ToolDefinition], words: &[String]) -> Vec<&'a ToolDefinition> {
    let texts: Vec<_> = known
        .iter()
        .map(|tool| (plain(&tool.name), tool.description.to_lowercase().replace('-', "")))
        .collect();
    let mut scores = vec![0.0; known.len()];
    for word in words {
        let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
        let (whole, part) = (plain(word), plain(stem));
        let weigh = |(name, description): &(String, String)| match name {
            _ if *name == whole => 10.0,
            _ if name.ends_with(&whole) => 4.0,
            _ if name.contains(&part) => 3.0,
            _ => f64::from(description.contains(&stem.replace('-', ""))),
        };
        let weights: Vec<f64> = texts.iter().map(weigh).collect();
        let holders = weights.iter().filter(|weight| **weight > 0.0).count().max(1);
        let rarity = (1.0 + known.len() as f64 / holders as f64).ln();
        scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += weight * rarity);
    }
    let mut found: Vec<_> = known.iter().zip(scores).filter(|(_, score)| *score > 0.0).collect();
    found.sort_by(|a, b| b.1.total_cmp(&a.1));
    found.into_iter().map(|(tool, _)| tool).collect()
}

/// Renders the best matches, and also returns the names of the tools whose schemas are included.
fn present<'a>(
    known: &'a [ToolDefinition],
    words: &[String],
    room: usize,
) -> (Output, Vec<&'a str>) {
    let (found, most) = named(known, words)
        .map_or_else(|| (ranked(known, words), BEST_MATCHES), |all| (all, MAX_WORDS));
    let mut output = Output::new("", counted(found.len(), "tool"));
    let mut shown = 0;
    for tool in found.iter().take(most) {
        let description = clip(&tool.description, MAX_DESCRIPTION_BYTES);
        let line = json!({"name": tool.name, "description": description, "input": tool.schema})
            .to_string();
        // Stop before a schema that would not fit, because half of one is of no use.
        if shown > 0 && output.content.text.len() + line.len() > room / 2 {
            break;
        }
        output.note(line);
        shown += 1;
    }
    let rest: Vec<&str> =
        found[shown..].iter().take(MORE_NAMES).map(|tool| tool.name.as_str()).collect();
    output.note(
        (!rest.is_empty())
            .then(|| format!("[{} more, such as: {}]", found.len() - shown, rest.join(", "))),
    );
    output.note(
        found
            .is_empty()
            .then(|| format!("No tool matches, out of {}. Try other words.", known.len())),
    );
    (output, found[..shown].iter().map(|tool| tool.name.as_str()).collect())
}

/// Providers let a model call only the tools that the request declares, so this one stands for the rest.
pub struct CallTool;

#[derive(Deserialize, JsonSchema)]
pub struct Wrapped {
    name: String,
    input: Option<Map<String, Value>>,
}

impl CallTool {
    /// The call inside `request`, if it is well formed.
    pub fn inner(request: &ToolCall) -> Option<ToolCall> {
        let mut fields = request.input.as_object()?.clone();
        let name = fields.shift_remove("name")?.as_str()?.to_owned();
        let mut input =
            match ["input", "arguments"].iter().find_map(|key| fields.shift_remove(*key)) {
                Some(Value::String(text)) => match serde_json::from_str(&text) {
                    Ok(Value::Object(input)) => input,
                    _ if text.contains(crate::text::patch::START) => {
                        Map::from_iter([("input".into(), text.into())])
                    }
                    _ => return None,
                },
                Some(Value::Object(input)) => input,
                // Small models put the arguments beside the name.
                Some(Value::Null) | None => std::mem::take(&mut fields),
                Some(_) => return None,
            };
        for (key, value) in fields.into_iter().filter(|(key, _)| !arguments::is_remark(key)) {
            input.entry(key).or_insert(value);
        }
        Some(ToolCall { name, input: input.into(), ..request.clone() })
    }
}

#[async_trait]
impl Tool for CallTool {
    type Input = Wrapped;

    fn spec(&self) -> Spec {
        Spec {
            name: CALL.into(),
            description: "Call a tool that ToolSearch found.".into(),
            boundary: "That of the tool called. Rules, hooks and events see only that tool.",
            failure: "As the tool called.",
            audit: "as the tool called",
            read_only: true,
        }
    }

    /// Reached only by a call that `inner` could not read.
    async fn plan_action(&self, wrapped: &Wrapped, _: &ToolContext) -> Result<PlannedAction> {
        let name = one_line(&wrapped.name, 80);
        let input = Value::Object(wrapped.input.clone().unwrap_or_default());
        bail!("Bad arguments. Write it as {}", json!({"name": name, "input": input}))
    }

    async fn run(&self, _: Wrapped, _: &Action, _: &ToolContext) -> Result<Output> {
        bail!("{CALL} does not run by itself")
    }
}
