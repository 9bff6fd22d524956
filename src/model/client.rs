//! Sends a request, streams the reply, and retries by the vendors' rules.

use std::time::{Duration, Instant};

use futures::StreamExt;
use tokio::time::timeout;
use tokio_util::bytes::Bytes;
use tracing::{Instrument, Span, field};

use super::failure::{Failure, FailureKind, backoff};
use super::wire::{Decoder, Format};
use super::{Delta, Model, Reply, Request};
use crate::host::Event;
use crate::http;
use crate::log::LogError;

/// A local server that refuses the connection is not running, and waiting will not start it.
const RETRIES_WHEN_NOT_RUNNING: u64 = 2;

pub enum Progress {
    Delta(Delta),
    /// What was shown of this reply no longer holds.
    Discard,
    Retry(Retry),
}

pub struct Retry {
    attempt: u64,
    delay: Duration,
    reason: String,
}

impl From<Retry> for Event {
    fn from(Retry { attempt, delay, reason }: Retry) -> Self {
        Event::Retry { attempt, delay_ms: delay.as_millis() as u64, reason }
    }
}

impl Model {
    /// Dropping the future closes the stream.
    pub async fn complete(
        &self,
        request: &Request<'_>,
        report: &mut (dyn FnMut(Progress) + Send),
    ) -> Result<Reply, Failure> {
        let body = Bytes::from(self.provider.format.body(self, request).to_string());
        let mut shown = Shown::default();
        let mut attempt = 0;
        loop {
            let mut retries = self.retries;
            attempt += 1;
            let result = self
                .exchange(body.clone(), &mut retries, &mut |delta| shown.add(delta, report))
                .instrument(self.span(attempt))
                .await;
            match result {
                Ok(mut reply) => {
                    shown.settle(report);
                    reply.usage.cost_usd = reply.usage.cost_usd.or(self.cost(reply.usage));
                    return Ok(reply);
                }
                Err(Failure { kind: FailureKind::Passing { wait }, message })
                    if attempt <= retries =>
                {
                    let delay = wait.unwrap_or_else(|| backoff(attempt));
                    tracing::info!(attempt, ?delay, "retrying the model request");
                    report(Progress::Retry(Retry { attempt, delay, reason: message }));
                    tokio::time::sleep(delay).await;
                    shown.repeated = [0, 0];
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    fn url(&self) -> String {
        format!("{}/{}", self.base_url, self.provider.format.path())
    }

    fn span(&self, attempt: u64) -> Span {
        tracing::info_span!(
            "model_request",
            address = %http::without_credentials(&self.url()),
            model = %self.id,
            attempt,
            status = field::Empty,
            ms = field::Empty,
        )
    }

    /// One attempt. It records its outcome in the current span.
    async fn exchange(
        &self,
        body: Bytes,
        retries: &mut u64,
        show: &mut (dyn FnMut(Delta) + Send),
    ) -> Result<Reply, Failure> {
        let start = Instant::now();
        let result = match self.send(body, retries).await {
            Ok(response) => self.receive(response, show).await,
            Err(failure) => Err(failure),
        };
        Span::current().record("ms", start.elapsed().as_millis());
        result.inspect_err(|failure| tracing::warn!("the model request failed: {failure}"))
    }

    async fn send(&self, body: Bytes, retries: &mut u64) -> Result<reqwest::Response, Failure> {
        let format = self.provider.format;
        let mut request =
            self.http.post(self.url()).header("content-type", "application/json").body(body);
        if format == Format::Messages {
            request = request.header("anthropic-version", "2023-06-01");
        }
        request = match &self.key {
            Some(key) if format == Format::Messages => request.header("x-api-key", key),
            Some(key) => request.bearer_auth(key),
            None => request,
        };
        let response =
            timeout(self.idle_timeout, request.send()).await.map_err(|_| self.silence())?;
        let response = response.map_err(|error| {
            if error.is_builder() {
                return Failure::fatal("the API key holds characters that cannot be sent");
            }
            if error.is_connect() && http::is_local(&self.base_url) {
                *retries = RETRIES_WHEN_NOT_RUNNING.min(*retries);
            }
            let address = crate::config::secrets::mask_credentials(&self.base_url);
            Failure::passing(format!(
                "cannot reach the model server at {address}: {}",
                http::cause(&error)
            ))
        })?;
        Span::current().record("status", response.status().as_u16());
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = timeout(Duration::from_secs(5), http::body(response, 64 << 10)).await;
        let body = body.unwrap_or_else(|late| Err(late.into()));
        let (body, _) = body.or_log("cannot read the model server's error").unwrap_or_default();
        Err(Failure::from_response(status, &headers, &String::from_utf8_lossy(&body)))
    }

    async fn receive(
        &self,
        response: reqwest::Response,
        show: &mut (dyn FnMut(Delta) + Send),
    ) -> Result<Reply, Failure> {
        let mut decoder = Decoder::new(self.provider.format);
        let mut chunks = response.bytes_stream();
        while !decoder.has_ended() {
            let Some(chunk) =
                timeout(self.idle_timeout, chunks.next()).await.map_err(|_| self.silence())?
            else {
                break;
            };
            let chunk = chunk.map_err(|error| {
                Failure::passing(format!("the model's stream broke: {}", http::cause(&error)))
            })?;
            decoder.feed(&chunk, show)?;
        }
        // Reading the end of the body lets the connection be used again.
        let _ = timeout(Duration::from_millis(20), chunks.next()).await;
        decoder.finish(&self.id, show)
    }

    fn silence(&self) -> Failure {
        Failure::passing(format!(
            "the model sent nothing for {} s (`idle_timeout`)",
            self.idle_timeout.as_secs_f64()
        ))
    }
}

/// What the user has seen of a reply, as reasoning and text, so that a retry repeats none of it.
#[derive(Default)]
struct Shown {
    parts: [String; 2],
    /// How much of each the current attempt has said again.
    repeated: [usize; 2],
}

impl Shown {
    fn add(&mut self, delta: Delta, report: &mut (dyn FnMut(Progress) + Send)) {
        let (part, text) = match delta {
            Delta::Reasoning(text) => (0, text),
            Delta::Text(text) => (1, text),
        };
        let ahead = &self.parts[part][self.repeated[part]..];
        if ahead.starts_with(&text) {
            self.repeated[part] += text.len();
            return;
        }
        let fresh = match text.strip_prefix(ahead) {
            Some(fresh) => fresh,
            None => {
                self.settle(report);
                &text
            }
        };
        self.parts[part].push_str(fresh);
        self.repeated[part] = self.parts[part].len();
        report(Progress::Delta(Self::delta(part, fresh.to_owned())));
    }

    /// Takes back whatever the current attempt has not said.
    fn settle(&mut self, report: &mut (dyn FnMut(Progress) + Send)) {
        if self.repeated == [self.parts[0].len(), self.parts[1].len()] {
            return;
        }
        report(Progress::Discard);
        for (part, text) in self.parts.iter_mut().enumerate() {
            text.truncate(self.repeated[part]);
            if !text.is_empty() {
                report(Progress::Delta(Self::delta(part, text.clone())));
            }
        }
    }

    fn delta(part: usize, text: String) -> Delta {
        if part == 0 { Delta::Reasoning(text) } else { Delta::Text(text) }
    }
}
