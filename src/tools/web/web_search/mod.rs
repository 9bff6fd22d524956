mod service;

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::host::Risk;
use crate::policy::{Action, Use};
use crate::text::display::{clip, counted};
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool};
use service::Service;

const MAX_QUERY_CHARS: usize = 400;
const DEFAULT_RESULTS: usize = 8;
const MAX_RESULTS: usize = 20;

pub struct WebSearch;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    query: String,
    /// Number of results
    limit: Option<usize>,
}

#[async_trait]
impl Tool for WebSearch {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "WebSearch".into(),
            description: "Search the web. Gives each result's title, link and snippet.".into(),
            boundary: "Asks before it sends a query to `search.service`, and names the service. Queries up to 400 characters; 8 results, or up to 20; within `fetch.timeout`. Follows no redirect.",
            failure: "A rate limit, a refused key and a broken answer are errors, each with its cause. Finding nothing is not an error.",
            audit: "the query",
            read_only: true,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let query = input.query.trim();
        ensure!(!query.is_empty(), "the query is empty");
        ensure!(
            query.chars().count() <= MAX_QUERY_CHARS,
            "the query is over {MAX_QUERY_CHARS} characters; shorten it"
        );
        let service = Service::new(&context.rules().settings.search)?;
        let using = Use {
            detail: query.to_owned(),
            subject: service.name().to_lowercase(),
            risk: Risk::Low,
            reason: format!("sends the query to {}", service.describe()),
            changes_things: false,
        };
        Ok(PlannedAction { target: query.to_owned(), action: Action::Other(using) })
    }

    async fn run(&self, input: Input, _: &Action, context: &ToolContext) -> Result<Output> {
        let rules = context.rules();
        let (service, timeout) =
            (Service::new(&rules.settings.search)?, rules.settings.fetch_timeout);
        let limit =
            input.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_RESULTS).min(MAX_RESULTS);
        let late =
            |_| anyhow!("{} did not answer within {} s", service.name(), timeout.as_secs_f64());
        let hits = tokio::time::timeout(timeout, service.search(input.query.trim(), limit))
            .await
            .map_err(late)??;
        if hits.is_empty() {
            return Ok(Output::new(
                format!("{} found no results. Try other words.", service.name()),
                "no results",
            ));
        }
        let entries = hits.iter().zip(1..).map(|(hit, rank)| {
            format!(
                "{rank}. {}\n{}\n{}",
                clip(&hit.title, 300),
                clip(&hit.url, 2000),
                clip(&hit.snippet, 700)
            )
        });
        let text = entries.collect::<Vec<_>>().join("\n\n");
        let mut output = Output::new(text, counted(hits.len(), "result"));
        let is_cut = input.limit > Some(MAX_RESULTS);
        output.note(is_cut.then(|| format!("[A search gives at most {MAX_RESULTS} results.]")));
        Ok(output)
    }
}
