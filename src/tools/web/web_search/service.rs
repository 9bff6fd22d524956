//! How each search service is asked, and what its answers mean.

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{Client, RequestBuilder, Response};
use serde_json::{Value, json};
use url::Url;

use crate::config::{SearchService as Kind, SearchSettings};
use crate::http;
use crate::text::display::one_line;

const MAX_ANSWER_BYTES: usize = 2_000_000;

pub struct Service {
    kind: Kind,
    endpoint: Url,
    key: Option<String>,
}

pub struct Hit {
    pub title: String,
    pub url: String,
    pub snippet: String,
}

impl Service {
    pub fn new(settings: &SearchSettings) -> Result<Self> {
        let kind = settings.service;
        let (usual_url, path, variable) = match kind {
            Kind::Tavily => (Some("https://api.tavily.com"), "/search", Some("TAVILY_API_KEY")),
            Kind::Brave => {
                (Some("https://api.search.brave.com"), "/res/v1/web/search", Some("BRAVE_API_KEY"))
            }
            Kind::Searxng => (None, "/search", None),
        };
        let base = settings
            .url
            .as_deref()
            .or(usual_url)
            .context("SearXNG needs its address in `search.url`")?;
        let mut endpoint = Url::parse(base)?;
        endpoint.set_path(&format!(
            "{}{path}",
            endpoint.path().trim_end_matches('/').trim_end_matches(path)
        ));
        let key = variable.and_then(|variable| {
            let keys = [std::env::var(variable).ok(), settings.api_key.clone()];
            keys.into_iter().flatten().map(|key| key.trim().to_owned()).find(|key| !key.is_empty())
        });
        ensure!(
            kind != Kind::Brave || key.is_some(),
            "Brave needs a key in BRAVE_API_KEY or `search.api_key`"
        );
        Ok(Self { kind, endpoint, key })
    }

    pub fn name(&self) -> &'static str {
        self.kind.name()
    }

    pub fn describe(&self) -> String {
        let keyless = if self.is_keyless() { ", without a key" } else { "" };
        format!("{} at {}{keyless}", self.name(), self.endpoint.origin().ascii_serialization())
    }

    fn is_keyless(&self) -> bool {
        self.kind == Kind::Tavily && self.key.is_none()
    }

    pub async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>> {
        let client = http::client_for(self.endpoint.as_str()).build()?;
        let response =
            self.request(&client, query, limit).header("accept", "application/json").send().await;
        let response = response.map_err(|error| {
            anyhow!("cannot reach {}: {}", self.describe(), http::cause(&error))
        })?;
        self.ensure_success(&response)?;
        let body = http::body(response, MAX_ANSWER_BYTES).await;
        let (bytes, is_cut) =
            body.map_err(|_| anyhow!("{}'s answer broke off. Try again.", self.name()))?;
        ensure!(!is_cut, "{} answered with more than 2 MB", self.name());
        self.hits(&serde_json::from_slice(&bytes).unwrap_or_default(), limit)
    }

    fn request(&self, client: &Client, query: &str, limit: usize) -> RequestBuilder {
        let mut url = self.endpoint.clone();
        match self.kind {
            Kind::Searxng => {
                url.query_pairs_mut().append_pair("q", query).append_pair("format", "json");
                client.get(url)
            }
            Kind::Brave => {
                url.query_pairs_mut()
                    .append_pair("q", query)
                    .append_pair("count", &limit.to_string());
                client
                    .get(url)
                    .header("x-subscription-token", self.key.as_deref().unwrap_or_default())
            }
            Kind::Tavily => {
                let request = client.post(url).json(&json!({"query": query, "max_results": limit}));
                match &self.key {
                    Some(key) => request.bearer_auth(key),
                    None => request.header("x-tavily-access-mode", "keyless"),
                }
            }
        }
    }

    /// The body of a failure is left out, because it may quote the key.
    fn ensure_success(&self, response: &Response) -> Result<()> {
        let (name, status) = (self.name(), response.status().as_u16());
        let remedy = if self.is_keyless() {
            " The user can set TAVILY_API_KEY, or `search.service`."
        } else {
            ""
        };
        match status {
            200..300 => Ok(()),
            429 => {
                let seconds = response
                    .headers()
                    .get("retry-after")
                    .and_then(|value| value.to_str().ok()?.parse().ok());
                let when =
                    seconds.map_or("later".to_owned(), |seconds: u64| format!("in {seconds} s"));
                bail!(
                    "{name} is rate-limiting searches (429), so nothing was searched. Try again {when}.{remedy}"
                )
            }
            402 | 432 | 433 => {
                bail!("{name}'s quota is used up ({status}), so nothing was searched.{remedy}")
            }
            403 if self.kind == Kind::Searxng => {
                bail!(
                    "SearXNG refused (403). Its settings.yml must list `json` under `search.formats`."
                )
            }
            401 | 403 if self.key.is_some() => {
                bail!("{name} refused the key ({status}). Ask the user to check it.")
            }
            422 if self.kind == Kind::Brave => bail!("Brave refused the key or the query (422)."),
            300..=399 => {
                bail!("{name} redirects ({status}). `search.url` must be its final address.")
            }
            _ => bail!("{name} answered with status {status}.{remedy}"),
        }
    }

    fn hits(&self, answer: &Value, limit: usize) -> Result<Vec<Hit>> {
        let (results, snippet) = match self.kind {
            // Brave leaves `web` out when it finds nothing.
            Kind::Brave if answer["type"] == "search" && answer["web"].is_null() => {
                return Ok(Vec::new());
            }
            Kind::Brave => (&answer["web"]["results"], "description"),
            Kind::Tavily | Kind::Searxng => (&answer["results"], "content"),
        };
        let results = results.as_array().with_context(|| {
            format!(
                "{} answered with something other than search results. Check `search.url`.",
                self.describe()
            )
        })?;
        // SearXNG answers 200 even when the engines behind it have turned it away.
        let failures = &answer["unresponsive_engines"];
        if results.is_empty() && !failures[0].is_null() {
            let failures = one_line(&failures.to_string(), 300);
            bail!(
                "SearXNG got no results, and these engines failed or are rate-limiting it: {failures}. Try again later."
            );
        }
        let hit = |result: &Value| {
            let url = result["url"].as_str()?.trim().to_owned();
            Some(Hit {
                title: self.plain(&result["title"]),
                url,
                snippet: self.plain(&result[snippet]),
            })
        };
        Ok(results.iter().filter_map(hit).take(limit).collect())
    }

    /// A field's text on one line, without the HTML with which Brave marks matches.
    fn plain(&self, field: &Value) -> String {
        let mut text =
            crate::text::display::clip(field.as_str().unwrap_or_default(), 4000).into_owned();
        if self.kind == Kind::Brave {
            text = scraper::Html::parse_fragment(&text).root_element().text().collect();
        }
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
