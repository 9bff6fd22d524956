pub mod download;
mod page;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::Action;
use crate::tools::files::read::pdf;
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool};
use download::Download;

#[derive(Default)]
pub struct WebFetch {
    /// The last address and its text, from which a call with an `offset` continues.
    last: Mutex<Option<(String, Arc<str>)>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    url: String,
    /// Characters to skip
    offset: Option<usize>,
}

impl WebFetch {
    fn remembered(&self, input: &Input) -> Option<Arc<str>> {
        let last = self.last.lock();
        last.as_ref()
            .filter(|(url, _)| *url == input.url && input.offset > Some(0))
            .map(|(_, text)| text.clone())
    }
}

#[async_trait]
impl Tool for WebFetch {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "WebFetch".into(),
            description: "Fetch an http or https page as Markdown, or the text of a PDF.".into(),
            boundary: "Asks for each host, also after a redirect. Loopback and private addresses need their own approval, except for a server in the chat's sandbox. Downloads at most 2 MB, or 20 MB of a PDF, within `fetch.timeout`; returns `fetch.max_chars` at a time. The main content comes first.",
            failure: "Says plainly when a page is forbidden, missing, too slow or not text.",
            audit: "the address",
            read_only: true,
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let url = download::parse(&input.url)?;
        let action = if self.remembered(input).is_some() {
            Action::Free
        } else {
            download::ensure_served(&url, &context.rules())?;
            download::action_in_chat(&url, &context.rules())
        };
        Ok(PlannedAction { target: url.into(), action })
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        let mut redirection = None;
        let text = match self.remembered(&input) {
            Some(text) => text,
            None => {
                let download = download::get(download::parse(&input.url)?, action, context).await?;
                let is_elsewhere = download.url != download::parse(&input.url)?;
                redirection = is_elsewhere.then(|| format!("[Redirected to {}]", download.url));
                let text: Arc<str> = text_of(download).await?.into();
                *self.last.lock() = Some((input.url, text.clone()));
                text
            }
        };
        let (start, total) = (input.offset.unwrap_or(0), text.chars().count());
        ensure!(
            start == 0 || start < total,
            "offset {start} is past the end: the page has {total} characters"
        );
        let end = total.min(start + context.rules().settings.fetch_max_chars);
        let mut output = Output::new(
            text.chars().skip(start).take(end - start).collect::<String>(),
            format!("{} characters", end - start),
        );
        output.note(
            (end < total).then(|| {
                format!("[Characters {start}-{end} of {total}. Go on with offset={end}.]")
            }),
        );
        output.note(redirection);
        Ok(output)
    }
}

async fn text_of(download: Download) -> Result<String> {
    if !download.bytes.starts_with(b"%PDF-") && !download.content_type.contains("/pdf") {
        return tokio::task::spawn_blocking(move || page::text(&download)).await?;
    }
    let failure = || format!("Cannot read the PDF at {}", download.url);
    ensure!(!download.is_cut, "{}: it is too large to download", failure());
    pdf::whole_text(download.bytes.clone()).await.with_context(failure)
}
