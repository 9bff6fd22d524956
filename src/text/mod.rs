//! Positions, encodings, matching and diffs. No I/O.

pub mod charset;
mod common_ends;
pub mod diff;
pub mod display;
pub mod edits;
pub mod endings;
pub mod matching;
pub mod merge;
pub mod notebook;
pub mod patch;
pub mod position;
pub mod rewriting;
pub mod shared_text;
pub mod tracked;

/// A short, stable name for some content, safe against deliberate collisions.
pub fn digest(bytes: &[u8]) -> String {
    finish_digest(<sha2::Sha256 as sha2::Digest>::new_with_prefix(bytes))
}

/// The `digest` of content that was hashed in parts.
pub fn finish_digest(hasher: sha2::Sha256) -> String {
    sha2::Digest::finalize(hasher)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The candidate that `word` was most likely meant to be.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(score, _)| *score > 0.78)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// ` Did you mean …?` for an error message, or nothing.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    closest(word, candidates).map_or_else(String::new, |name| format!(" Did you mean `{name}`?"))
}
