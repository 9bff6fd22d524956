//! Finds the credentials that can be told by their form alone.

use std::ops::Range;

use super::values::{is_random, is_reference, is_stock};

const MAX_LOGIN_BYTES: usize = 512;
const MAX_TOKEN_BYTES: usize = 4096;
/// An RSA key of 8,192 bits has about a hundred.
const MAX_KEY_LINES: usize = 120;

#[derive(Clone, Copy)]
pub enum Shape {
    /// The marker starts a token, and at least this many letters and digits follow in one run.
    Token(usize),
    /// As `Token`, for a marker that ordinary names have too, so the rest must look generated.
    RandomToken,
    /// A generated value follows the marker, in any letter case.
    Labelled,
    Login,
    PrivateKey,
}

pub const MARKERS: &[(&str, Shape)] = &[
    ("ghp_", Shape::Token(20)),
    ("gho_", Shape::Token(20)),
    ("ghu_", Shape::Token(20)),
    ("ghs_", Shape::Token(20)),
    ("ghr_", Shape::Token(20)),
    ("github_pat_", Shape::Token(20)),
    ("glpat-", Shape::Token(8)),
    ("sk-ant-", Shape::Token(12)),
    ("sk-proj-", Shape::Token(12)),
    ("sk-", Shape::Token(20)),
    ("sk_live_", Shape::Token(16)),
    ("sk_test_", Shape::Token(16)),
    ("rk_live_", Shape::Token(16)),
    ("whsec_", Shape::Token(16)),
    ("xoxb-", Shape::Token(10)),
    ("xoxp-", Shape::Token(10)),
    ("xoxa-", Shape::Token(10)),
    ("xoxr-", Shape::Token(10)),
    ("xoxs-", Shape::Token(10)),
    ("xapp-", Shape::Token(10)),
    ("AKIA", Shape::Token(16)),
    ("AIza", Shape::Token(12)),
    ("npm_", Shape::Token(30)),
    ("hf_", Shape::Token(30)),
    ("gsk_", Shape::Token(30)),
    ("pypi-AgE", Shape::Token(20)),
    ("dop_v1_", Shape::Token(30)),
    ("shpat_", Shape::Token(30)),
    ("AGE-SECRET-KEY-1", Shape::Token(30)),
    ("ASIA", Shape::RandomToken),
    ("SG.", Shape::RandomToken),
    ("ya29.", Shape::RandomToken),
    ("eyJhbGci", Shape::RandomToken),
    ("eyJ0eXAi", Shape::RandomToken),
    ("eyJraWQi", Shape::RandomToken),
    ("bearer ", Shape::Labelled),
    (": basic ", Shape::Labelled),
    ("token=", Shape::Labelled),
    ("secret=", Shape::Labelled),
    ("password=", Shape::Labelled),
    ("api_key=", Shape::Labelled),
    ("apikey=", Shape::Labelled),
    ("access_key=", Shape::Labelled),
    ("hooks.slack.com/services/", Shape::Labelled),
    ("://", Shape::Login),
    ("PRIVATE KEY-----", Shape::PrivateKey),
    ("PRIVATE KEY BLOCK-----", Shape::PrivateKey),
];

impl Shape {
    /// The secret parts of `text` that go with the marker at `at`.
    pub fn find(self, text: &[u8], marker: &str, at: Range<usize>) -> Vec<Range<usize>> {
        let run = |also: &[u8]| {
            let rest = text[at.end..].iter().take(MAX_TOKEN_BYTES);
            let length =
                rest.take_while(|byte| byte.is_ascii_alphanumeric() || also.contains(byte)).count();
            // A sentence may end right after it.
            at.end
                + text[at.end..][..length]
                    .iter()
                    .rposition(|byte| *byte != b'.')
                    .map_or(0, |last| last + 1)
        };
        let starts_token = || text[at.clone()] == *marker.as_bytes() && starts_word(text, at.start);
        let found = match self {
            Shape::Token(least) if starts_token() => {
                let end = run(b"_-");
                let mut runs = text[at.end..end].split(|byte| !byte.is_ascii_alphanumeric());
                runs.any(|run| run.len() >= least).then_some(at.start..end)
            }
            Shape::RandomToken if starts_token() => Some(at.start..run(b"_-."))
                .filter(|token| token.len() >= 20 && is_random(&text[token.clone()])),
            Shape::Token(_) | Shape::RandomToken => None,
            Shape::Labelled => {
                Some(at.end..run(b"_-.+/=%")).filter(|value| is_random(&text[value.clone()]))
            }
            Shape::Login => secret_of_login(text, at.end),
            Shape::PrivateKey => return lines_of_key(text, at.end),
        };
        Vec::from_iter(found)
    }
}

/// Output that is quoted, as in JSON, has a word after `\n` too.
pub fn starts_word(text: &[u8], at: usize) -> bool {
    !matches!(text[..at], [.., before] if before.is_ascii_alphanumeric())
        || matches!(text[..at], [.., b'\\', _])
}

/// The password, or the token that stands for a user, in an address whose login would begin at `start`.
pub fn secret_of_login(text: &[u8], start: usize) -> Option<Range<usize>> {
    let is_inside = |byte: &&u8| !byte.is_ascii_whitespace() && !b"/\"'`\\,".contains(byte);
    let authority =
        &text[start..][..text[start..].iter().take(MAX_LOGIN_BYTES).take_while(is_inside).count()];
    let login =
        str::from_utf8(&authority[..authority.iter().rposition(|byte| *byte == b'@')?]).ok()?;
    if login.contains("[redacted") {
        return None;
    }
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    if !is_reference(password) && !is_stock(password) {
        return Some(start + user.len() + 1..start + login.len());
    }
    let is_token = user.len() >= 16
        && user.contains(|c: char| c.is_ascii_digit())
        && !user.contains(['.', '@', '[']);
    (is_token && !is_reference(user)).then_some(start..start + user.len())
}

/// Each line is masked alone, so that the lines keep their numbers, and any prefix that a tool gave them.
fn lines_of_key(text: &[u8], start: usize) -> Vec<Range<usize>> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let (mut found, mut at, mut other_bytes) = (Vec::new(), start, 0);
    // Headers such as `DEK-Info`, or a file's name, may stand between two lines.
    while found.len() < MAX_KEY_LINES
        && other_bytes < 200
        && at < text.len()
        && !text[at..].starts_with(b"-----")
    {
        let length = text[at..].iter().take_while(|byte| is_base64(byte)).count();
        let is_data = length >= 40 && is_random(&text[at..at + length])
            || length >= 20 && !found.is_empty()
            || length >= 60;
        found.extend(is_data.then_some(at..at + length));
        let step = if text[at] == b'\\' { 2 } else { length.max(1) };
        (at, other_bytes) = (at + step, if is_data { 0 } else { other_bytes + step });
    }
    found
}
