//! Reads JSON-RPC frames, and finds the next one after a bad one.

use std::io;

use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

const MAX_MESSAGE_BYTES: u64 = 256 << 20;
const MAX_HEADER_BYTES: u64 = 8192;
const LENGTH_HEADER: &str = "content-length:";

/// Reads one frame. Returns `None` at the end of input, and an inner error if this frame was
/// malformed.
pub async fn read(
    input: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<Option<Result<Value, String>>> {
    let (mut length, mut has_header, mut line) = (None, false, Vec::new());
    loop {
        // Of an overlong line only the end matters: a header may follow the rest of a broken frame.
        line.drain(..line.len().saturating_sub(64));
        if (&mut *input).take(MAX_HEADER_BYTES).read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }
        if !line.ends_with(b"\n") {
            continue;
        }
        let text = String::from_utf8_lossy(&std::mem::take(&mut line)).trim().to_ascii_lowercase();
        match text.rsplit_once(LENGTH_HEADER) {
            Some((_, value)) => {
                length = Some(
                    value
                        .trim()
                        .parse::<u64>()
                        .map_err(|_| format!("Content-Length `{}` is not a number", value.trim())),
                )
            }
            None if text.is_empty() && has_header => break,
            None => {}
        }
        has_header |= !text.is_empty();
    }
    let length =
        match length.unwrap_or_else(|| Err("a frame has no Content-Length header".to_owned())) {
            Ok(length) if length <= MAX_MESSAGE_BYTES => length,
            Ok(length) => {
                return Ok(Some(Err(format!(
                    "a message of {length} bytes is over the limit of 256 MiB"
                ))));
            }
            Err(reason) => return Ok(Some(Err(reason))),
        };
    let mut body = Vec::new();
    if (input.take(length).read_to_end(&mut body).await? as u64) < length {
        return Ok(None);
    }
    let parsed =
        serde_json::from_slice(&body).or_else(|_| serde_json::from_str(&repair_encoding(&body)));
    Ok(Some(parsed.map_err(|error| format!("a frame is not valid JSON: {error}"))))
}

/// Replaces invalid UTF-8 and lone surrogates, which editors send if their buffers hold them. Each
/// substitute has the length of what it replaces, so that columns stay right.
fn repair_encoding(body: &[u8]) -> String {
    let text: String = body
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().map(|_| '?')))
        .collect();
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut repaired, mut rest) = (String::with_capacity(text.len()), text.as_str());
    while let Some(at) = rest.find('\\') {
        repaired.push_str(&rest[..at]);
        rest = &rest[at..];
        let (length, lone) = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, false),
            (Some(0xD800..=0xDFFF), _) => (6, true),
            _ => (rest.ceil_char_boundary(2), false),
        };
        repaired.push_str(if lone { "\\uFFFD" } else { &rest[..length] });
        rest = &rest[length..];
    }
    repaired + rest
}
