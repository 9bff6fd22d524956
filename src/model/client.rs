//! Sends a request and streams the reply. It retries by the vendors' rules, and works around what a
//! server refuses.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::time::timeout;
use tracing::{Instrument, Span, field};

use super::failure::{Failure, FailureKind, backoff};
use super::progress::{Progress, Retry, ShownReply};
use super::refusals::{self, Attempt};
use super::wire::{Body, Decoder};
use super::{Delta, Model, Reply, Request, Stop, provider, reply_text};
use crate::config::{Wire, secrets};
use crate::http;
use crate::log::LogError;

/// A local server that refuses the connection is not running, and waiting will not start it.
const RETRIES_WHEN_NOT_RUNNING: u64 = 2;
const WAIT_REPORT_INTERVAL: Duration = Duration::from_secs(5);
const MAX_WORKAROUNDS: usize = 8;

/// The models that have answered this process.
static ANSWERED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

type Report<'a> = &'a mut (dyn FnMut(Progress) + Send);

/// The state of one request across all its attempts.
struct RequestState {
    key: Option<String>,
    has_renewed_key: bool,
    retries: u64,
    /// A description of each workaround that has been applied so far.
    workarounds: Vec<String>,
}

impl Model {
    /// Dropping the future closes the stream.
    pub async fn complete(
        &self,
        request: &Request<'_>,
        report: Report<'_>,
    ) -> Result<Reply, Failure> {
        let key =
            futures::future::OptionFuture::from(self.provider.key.as_ref().map(|it| it.key()));
        let key = key.await.transpose().map_err(|error| Failure::fatal(format!("{error:#}")))?;
        let mut state = RequestState {
            key,
            has_renewed_key: false,
            retries: self.retries,
            workarounds: Vec::new(),
        };
        let (mut shown, mut attempt, quirks_before) =
            (ShownReply::default(), 1, self.quirks.lock().clone());
        loop {
            let body = Body::new(self.wire(), self, request);
            let mut show = |progress| match progress {
                Progress::Delta(delta) => shown.add(delta, report),
                other => report(other),
            };
            let exchange = self.exchange(&body, &mut state, &mut show);
            let failure = match exchange.instrument(self.span(attempt)).await {
                Ok(reply) => {
                    ANSWERED.lock().insert(self.id.clone());
                    let reply = self.finish_reply(reply, &mut shown, report);
                    self.report_workarounds(&state.workarounds, &body, report);
                    return Ok(reply);
                }
                // The address has worked before, so a gateway has lost its way for a moment.
                Err(failure)
                    if matches!(failure.answer, Some((404, _)))
                        && ANSWERED.lock().contains(&self.id) =>
                {
                    Failure { kind: FailureKind::Transient { wait: None }, ..failure }
                }
                Err(failure) => failure,
            };
            shown.rewind();
            if self.work_around(request, &body, &failure, &mut state).await? {
                continue;
            }
            if let FailureKind::Transient { wait } = failure.kind
                && attempt <= state.retries
            {
                let delay = wait.unwrap_or_else(|| backoff(attempt));
                tracing::info!(attempt, ?delay, "retrying the model request");
                report(Progress::Retry(Retry { attempt, delay, reason: failure.message }));
                tokio::time::sleep(delay).await;
                attempt += 1;
                continue;
            }
            // The request failed anyway, so the workarounds were wrong guesses. Forget them.
            *self.quirks.lock() = quirks_before;
            self.learn_context(&failure, report);
            return Err(self.with_advice(failure));
        }
    }

    fn wire(&self) -> Wire {
        if self.quirks.lock().speaks_only_chat { Wire::Chat } else { self.provider.wire }
    }

    /// Tries to fix the cause of a failure, by renewing the key or working around a refusal.
    /// Returns whether to resend at once.
    async fn work_around(
        &self,
        request: &Request<'_>,
        body: &Body,
        failure: &Failure,
        state: &mut RequestState,
    ) -> Result<bool, Failure> {
        if let (Some((401, _)), Some(source), Some(key)) =
            (&failure.answer, &self.provider.key, &state.key)
        {
            if std::mem::replace(&mut state.has_renewed_key, true) {
                return Ok(false);
            }
            let renewed = source
                .renewed(key)
                .await
                .map_err(|error| Failure::fatal(format!("{failure} Then {error:#}")))?;
            return Ok(renewed.map(|key| state.key = Some(key)).is_some());
        }
        let may_lack_format = self.wire() == Wire::Responses
            && !self.provider.is_vendor_address
            && self.provider.own.wire.is_none();
        let attempt = Attempt {
            request,
            format: self.wire(),
            body,
            failure,
            model_name: &self.name,
            may_lack_format,
        };
        let workarounds = (state.workarounds.len() < MAX_WORKAROUNDS)
            .then(|| refusals::work_around(&mut self.quirks.lock(), &attempt));
        Ok(workarounds.flatten().map(|what| state.workarounds.push(what)).is_some())
    }

    fn report_workarounds(&self, workarounds: &[String], body: &Body, report: Report) {
        static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        if !workarounds.is_empty() {
            self.quirks.lock().remember(&self.id, self.provider.base_url());
        }
        let lacks_temperature = self.temperature.is_some()
            && self.wire() != Wire::Ollama
            && body.fields.get("temperature").is_none()
            && !self.quirks.lock().refused_fields.contains_key("/temperature");
        let unsent = lacks_temperature
            .then_some("takes no `temperature` while it reasons, so that is left out");
        for what in workarounds.iter().map(String::as_str).chain(unsent) {
            let text = format!("{} {what}.", self.id);
            if TOLD.lock().insert(text.clone()) {
                report(Progress::Workaround(text));
            }
        }
    }

    fn learn_context(&self, failure: &Failure, report: Report) {
        if let Some(tokens) =
            refusals::context_in(failure).filter(|it| *it < self.size().context_tokens)
        {
            let quirks = &mut self.quirks.lock();
            (quirks.context_tokens, quirks.assumed_context) =
                (Some(tokens), Some(self.assumed_context));
            quirks.remember(&self.id, self.provider.base_url());
            let text = format!(
                "{} has a context of only {tokens} tokens, so chats compact sooner. `bufmate models --forget` takes that back.",
                self.id
            );
            report(Progress::Workaround(text));
        }
    }

    fn with_advice(&self, mut failure: Failure) -> Failure {
        let Some((status, said)) = &failure.answer else { return failure };
        let (provider, said) = (&self.provider, said.to_lowercase());
        let own_field = provider.own.body.keys().find(|name| said.contains(&name.to_lowercase()));
        let advice = match (status, &provider.key, own_field) {
            (401 | 403, Some(key), _) => format!(" The key is from {}.", key.name()),
            (401 | 403, None, _) => " None was sent.".to_owned(),
            _ if failure.kind == FailureKind::Overflow => {
                " Send less, start a /new chat, or choose a /model with a larger context."
                    .to_owned()
            }
            (400, ..) if ["credit", "api key", "billing"].iter().any(|it| said.contains(it)) => {
                String::new()
            }
            (400 | 422, _, Some(name)) => {
                format!(" `{name}` is set in `providers.{}.body`.", provider.name)
            }
            (400 | 404 | 422 | 500, ..)
                if said.contains("tool") && said.contains("support")
                    || said.contains("--jinja")
                    || said.contains("tool-choice") =>
            {
                " Choose a /model that can call tools, or set `profile = \"chat\"`.".to_owned()
            }
            (400 | 422, ..) => {
                " If it goes on, /rewind drops the last turn, and /compact or /model may help."
                    .to_owned()
            }
            _ => String::new(),
        };
        if !advice.is_empty() && failure.message.ends_with(char::is_alphanumeric) {
            failure.message.push('.');
        }
        failure.message += &advice;
        failure
    }

    /// Makes what the user has seen agree with the finished reply.
    fn finish_reply(&self, mut reply: Reply, shown: &mut ShownReply, report: Report) -> Reply {
        let text = &reply.message.text;
        if matches!(reply.stop, Stop::Refused(_)) {
            shown.rewind();
            reply.message = Default::default();
        } else if reply.has_open_thought && reply.stop == Stop::Done && text.is_empty() {
            // The model has stopped without closing its tag, so its answer is in there.
            reply.message.text = std::mem::take(&mut reply.reasoning).trim().to_owned();
            shown.rewind();
            shown.add(Delta::Text(reply.message.text.clone()), report);
        } else if let Some((thinking, answer)) =
            reply_text::split_at_lone_tag(text).filter(|_| reply.reasoning.is_empty())
        {
            (reply.reasoning, reply.message.text) = (thinking.to_owned(), answer.to_owned());
            shown.rewind();
            shown.add(Delta::Reasoning(reply.reasoning.clone()), report);
            shown.settle(report);
            shown.add(Delta::Text(reply.message.text.clone()), report);
        }
        shown.settle(report);
        reply.usage.cost_usd = reply.usage.cost_usd.or(self.prices.cost(reply.usage));
        reply
    }

    fn url(&self) -> String {
        self.provider.url(provider::endpoint(self.wire()))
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

    /// Makes one attempt, and records its outcome in the current span.
    async fn exchange(
        &self,
        body: &Body,
        state: &mut RequestState,
        show: Report<'_>,
    ) -> Result<Reply, Failure> {
        let start = Instant::now();
        let result = match self.send(body, state, show).await {
            Ok(response) => self.receive(response, show).await,
            Err(failure) => Err(failure),
        };
        Span::current().record("ms", start.elapsed().as_millis());
        result.inspect_err(|failure| tracing::warn!("the model request failed: {failure}"))
    }

    async fn send(
        &self,
        body: &Body,
        state: &mut RequestState,
        show: Report<'_>,
    ) -> Result<reqwest::Response, Failure> {
        let request =
            self.provider.authorized(self.http.post(self.url()), state.key.as_deref()).json(body);
        let response = self.unless_silent(request.send(), show).await?;
        let response = response.map_err(|error| {
            if error.is_builder() {
                return Failure::fatal(
                    "the API key or a header holds characters that cannot be sent",
                );
            }
            if error.is_connect() && self.provider.is_local() {
                state.retries = RETRIES_WHEN_NOT_RUNNING.min(state.retries);
            }
            let address = secrets::mask_credentials(self.provider.base_url());
            Failure::transient(format!(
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
        show: Report<'_>,
    ) -> Result<Reply, Failure> {
        let mut decoder = Decoder::new(self.wire());
        let mut chunks = response.bytes_stream();
        let (mut shown_at, mut told_at) = (Instant::now(), Instant::now());
        while !decoder.has_ended() {
            let Some(chunk) = self.unless_silent(chunks.next(), show).await? else {
                break;
            };
            let chunk = chunk.map_err(|error| {
                Failure::transient(format!("the model's stream broke: {}", http::cause(&error)))
            })?;
            decoder.feed(&chunk, &mut |delta| {
                shown_at = Instant::now();
                show(Progress::Delta(delta))
            })?;
            // Hidden thinking, a long call and keep-alive messages all look like this.
            if shown_at.max(told_at).elapsed() >= WAIT_REPORT_INTERVAL {
                told_at = Instant::now();
                show(Progress::Waiting(format!(
                    "{} is at work, with nothing to show for {} s.",
                    self.id,
                    shown_at.elapsed().as_secs()
                )));
            }
        }
        // Reading the end of the body lets the connection be used again.
        let _ = timeout(Duration::from_millis(20), chunks.next()).await;
        decoder.finish(&self.id, &mut |delta| show(Progress::Delta(delta)))
    }

    /// Waits for the server, and says so while that takes long.
    async fn unless_silent<T>(
        &self,
        answer: impl Future<Output = T>,
        show: Report<'_>,
    ) -> Result<T, Failure> {
        let (start, limit) = (Instant::now(), self.idle_timeout.as_secs_f64());
        let mut answer = std::pin::pin!(timeout(self.idle_timeout, answer));
        loop {
            if let Ok(ended) = timeout(WAIT_REPORT_INTERVAL, &mut answer).await {
                return ended.map_err(|_| {
                    Failure::transient(format!(
                        "the model sent nothing for {limit} s (`idle_timeout`)"
                    ))
                });
            }
            let (id, seconds) = (&self.id, start.elapsed().as_secs());
            show(Progress::Waiting(format!(
                "Waiting for {id}: its server has sent nothing for {seconds} s, of at most {limit}."
            )));
        }
    }
}
