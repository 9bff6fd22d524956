//! `mcp__SERVER__TOOL`, within what every provider takes: 64 ASCII letters, digits, `_` and `-`.
//!
//! A name that has to change ends in a digest of the original, so it is distinct and depends on no
//! other name.

use crate::text;

pub const PREFIX: &str = "mcp__";
const MAX_LENGTH: usize = 64;
const MAX_SERVER_LENGTH: usize = 32;
const DIGEST_LENGTH: usize = 8;

/// `mcp__SERVER__`. No server's prefix is the start of another's.
pub fn prefix(server: &str) -> String {
    let pieces: Vec<&str> =
        server.split(|c| c == '_' || !is_allowed(c)).filter(|piece| !piece.is_empty()).collect();
    format!("{PREFIX}{}__", fit(server, &pieces.join("_"), MAX_SERVER_LENGTH))
}

pub fn full(prefix: &str, name: &str) -> String {
    format!(
        "{prefix}{}",
        fit(name, &name.replace(|c| !is_allowed(c), "_"), MAX_LENGTH - prefix.len())
    )
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn fit(original: &str, ascii: &str, room: usize) -> String {
    if ascii == original && (1..=room).contains(&ascii.len()) {
        return ascii.to_owned();
    }
    let start = ascii[..ascii.len().min(room - DIGEST_LENGTH - 1)].trim_end_matches('_');
    format!("{start}-{}", &text::digest(original.as_bytes())[..DIGEST_LENGTH])
}
