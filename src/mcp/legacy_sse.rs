//! The older HTTP+SSE transport: the server's messages come on one stream, whose first event names
//! the address for ours.

use std::io;

use anyhow::{Context, Result, ensure};
use futures::{Sink, Stream, StreamExt};
use reqwest::header::{ACCEPT, HeaderMap};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use sse_stream::SseStream;

use super::MAX_MESSAGE_BYTES;
use crate::log::LogError;

/// Fails if the server does not speak it.
pub async fn connect(
    client: reqwest::Client,
    url: &str,
    headers: HeaderMap,
) -> Result<(
    impl Sink<ClientJsonRpcMessage, Error = io::Error> + Send + Unpin + use<>,
    impl Stream<Item = ServerJsonRpcMessage> + Send + Unpin + use<>,
)> {
    let request = client.get(url).header(ACCEPT, "text/event-stream").headers(headers.clone());
    let response = request.send().await?.error_for_status()?;
    let (address, mut unended) = (response.url().clone(), 0);
    let bounded = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        unended = if chunk.contains(&b'\n') { 0 } else { unended + chunk.len() };
        (unended <= MAX_MESSAGE_BYTES)
            .then_some(chunk)
            .ok_or_else(|| io::Error::other("a message is too large"))
    });
    let events =
        SseStream::from_bytes_stream(bounded).take_while(|event| std::future::ready(event.is_ok()));
    let mut events = events
        .filter_map(|event| std::future::ready(event.ok().filter(|it| it.data.is_some())))
        .boxed();
    let first = events.next().await.filter(|event| event.event.as_deref() == Some("endpoint"));
    let endpoint =
        address.join(first.and_then(|event| event.data).context("it names no endpoint")?.trim())?;
    // The headers may hold a token.
    ensure!(endpoint.origin() == address.origin(), "its endpoint is on another host");

    let post = move |(), message: ClientJsonRpcMessage| {
        let sending = client.post(endpoint.clone()).headers(headers.clone()).json(&message).send();
        async {
            sending
                .await
                .and_then(reqwest::Response::error_for_status)
                .map(drop)
                .map_err(io::Error::other)
        }
    };
    let messages = events.filter_map(|event| {
        std::future::ready(
            serde_json::from_str(&event.data.unwrap_or_default())
                .or_log("an MCP server sent a bad message"),
        )
    });
    Ok((Box::pin(futures::sink::unfold((), post)), messages))
}
