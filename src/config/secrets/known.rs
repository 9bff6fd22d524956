//! The secret values that this process has seen, and the search for them and for token shapes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use aho_corasick::AhoCorasick;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::shapes::{self, MARKERS, Shape};
use super::values::{self, Secrecy};

/// This much of a generated value is masked wherever it stands, so that cutting or wrapping it does not leak it.
const PIECE_BYTES: usize = 12;
/// A shorter piece is masked if it mixes enough kinds of character, since test runners shorten values.
const TELLTALE_BYTES: usize = 8;
const MAX_PIECED_BYTES: usize = 256;
/// The name of a line of a key's file. It is masked only whole, because a project's tests may have thousands.
pub const KEY_LINE: &str = "private-key";
/// The name of a key that bufmate itself holds.
pub const OWN_KEY: &str = "own-key";
const MAX_SECRETS: usize = 20_000;
const ENCODED_IN_ADDRESS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(|| {
    let mut known = Known::default();
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        Secret::all_in(&name, value.trim(), false).into_iter().for_each(|secret| known.add(secret));
    }
    Mutex::new(known)
});

#[derive(Clone)]
pub struct Secret {
    name: String,
    value: String,
    pub secrecy: Secrecy,
}

#[derive(Default)]
struct Known {
    /// By value, each with a label that no other has.
    secrets: BTreeMap<String, (Secret, String)>,
    labels: BTreeSet<String>,
    finder: Option<Arc<Finder>>,
}

impl Secret {
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), value: value.to_owned(), secrecy: Secrecy::Everywhere }
    }

    pub fn value(&self) -> &str {
        &self.value
    }

    /// The secrets in one setting: its value, or parts of the address that it is.
    pub fn all_in(name: &str, value: &str, is_in_secret_file: bool) -> Vec<Self> {
        let secrecy = values::secrecy(name, value, is_in_secret_file);
        // A key that is kept on one line has its line breaks escaped.
        let lines = value
            .lines()
            .flat_map(|line| line.split("\\n"))
            .filter(|line| !line.starts_with("-----"));
        let parts = lines.filter(|line| {
            secrecy != Secrecy::None && (*line == value || line.len() >= PIECE_BYTES)
        });
        let mut found: Vec<Self> =
            parts.map(|part| Self { secrecy, ..Self::new(name, part) }).collect();
        // A header's value has its credential last, as in `Bearer TOKEN`.
        let is_header =
            value.contains(": ") || value.starts_with("Bearer ") || value.starts_with("Basic ");
        let last_word = value
            .rsplit(' ')
            .next()
            .filter(|word| is_header && secrecy == Secrecy::Everywhere && word.len() >= 8);
        found.extend(last_word.map(|word| Self::new(name, word)));
        // A connection string holds settings of its own.
        let inner = value.split([';', '&', '?', ' ']).filter_map(|part| part.split_once('='));
        let inner = inner.filter(|(key, _)| {
            key.chars().all(|c| c.is_ascii_alphabetic() || c == '_') && key.len() <= 32
        });
        for (key, part) in inner.map(|(key, part)| (key, part.trim_matches(['"', '\'', '{', '}'])))
        {
            let secrecy = values::secrecy(key, part, false);
            found.extend(
                (secrecy != Secrecy::None).then(|| Self { secrecy, ..Self::new(key, part) }),
            );
        }
        if let Some(at) = value.find("://") {
            let password =
                shapes::secret_of_login(value.as_bytes(), at + 3).map(|range| &value[range]);
            let decoded =
                password.map(|it| percent_encoding::percent_decode_str(it).decode_utf8_lossy());
            // A webhook's address has its key in the path or the query.
            let parts = value[at + 3..].split(['/', '?', '&', '=']).skip(1);
            let keys = parts.filter(|part| {
                is_in_secret_file && part.len() >= 16 && values::is_random(part.as_bytes())
            });
            let all = password.into_iter().chain(decoded.as_deref()).chain(keys);
            found.extend(all.filter(|part| part.len() >= 6).map(|part| Self::new(name, part)));
        }
        found
    }
}

impl Known {
    fn add(&mut self, secret: Secret) {
        let earlier = self.secrets.get(&secret.value);
        let is_news = earlier.is_none_or(|(it, _)| {
            it.secrecy == Secrecy::AfterName && secret.secrecy == Secrecy::Everywhere
        });
        if !is_news || self.secrets.len() >= MAX_SECRETS {
            return;
        }
        let name = secret
            .name
            .rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c))
            .find(|it| !it.is_empty());
        let name = name.unwrap_or("secret");
        let label = if self.labels.contains(name) {
            format!("{name}-{}", self.labels.len())
        } else {
            name.to_owned()
        };
        self.labels.insert(label.clone());
        self.secrets.insert(secret.value.clone(), (secret, label));
        self.finder = None;
    }
}

pub fn add(secrets: impl IntoIterator<Item = Secret>) {
    let known = &mut KNOWN.lock();
    secrets.into_iter().for_each(|secret| known.add(secret));
}

pub fn label_of(value: &str) -> Option<String> {
    KNOWN.lock().secrets.get(value).map(|(_, label)| label.clone())
}

pub fn is_label(label: &str) -> bool {
    KNOWN.lock().labels.contains(label)
}

/// The secret parts of `text`, in order and apart.
pub fn find(text: &[u8]) -> Vec<Range<usize>> {
    let finder = {
        let Known { secrets, finder, .. } = &mut *KNOWN.lock();
        finder
            .get_or_insert_with(|| Arc::new(Finder::new(secrets.values().map(|(it, _)| it))))
            .clone()
    };
    finder.find(text)
}

struct Finder {
    automaton: AhoCorasick,
    patterns: Vec<(String, Pattern)>,
}

enum Pattern {
    Marker(Shape),
    Value,
    Piece,
    /// A value that counts only after this name.
    ValueAfter(String),
}

impl Finder {
    fn new<'a>(secrets: impl Iterator<Item = &'a Secret>) -> Self {
        let mut patterns = Vec::from_iter(
            MARKERS.iter().map(|(marker, shape)| ((*marker).to_owned(), Pattern::Marker(*shape))),
        );
        let mut forms = BTreeSet::new();
        for Secret { name, value, secrecy } in secrets {
            if *secrecy == Secrecy::AfterName {
                patterns.push((value.clone(), Pattern::ValueAfter(name.clone())));
                continue;
            }
            let quoted = value.replace('\\', "\\\\").replace('"', "\\\"");
            forms.extend([
                value.clone(),
                quoted,
                utf8_percent_encode(value, ENCODED_IN_ADDRESS).to_string(),
            ]);
            if name != KEY_LINE && (16..=MAX_PIECED_BYTES).contains(&value.len()) {
                let pieces = value
                    .as_bytes()
                    .windows(TELLTALE_BYTES)
                    .filter(|piece| values::is_telltale(piece));
                patterns
                    .extend(pieces.map(|piece| {
                        (String::from_utf8_lossy(piece).into_owned(), Pattern::Piece)
                    }));
            }
            let runs = value.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c));
            for run in runs.filter(|run| {
                (16..=MAX_PIECED_BYTES).contains(&run.len()) && values::is_random(run.as_bytes())
            }) {
                forms.extend(
                    (0..=run.len() - PIECE_BYTES)
                        .filter(|_| name != KEY_LINE)
                        .map(|at| run[at..at + PIECE_BYTES].to_owned()),
                );
            }
        }
        patterns.extend(forms.into_iter().map(|form| (form, Pattern::Value)));
        let automaton = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .build(patterns.iter().map(|(text, _)| text));
        Self { automaton: automaton.expect("the number of patterns is bounded"), patterns }
    }

    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        for hit in self.automaton.find_overlapping_iter(text) {
            let ((wanted, pattern), at) = (&self.patterns[hit.pattern()], hit.range());
            let is_word = || {
                shapes::starts_word(text, at.start)
                    && !text.get(at.end).is_some_and(u8::is_ascii_alphanumeric)
            };
            let follows = |name: &String| {
                let before = &text[at.start.saturating_sub(name.len() + 8)..at.start];
                let end = before
                    .iter()
                    .rposition(|byte| !b" =:\"'".contains(byte))
                    .map_or(0, |last| last + 1);
                end < before.len() && before[..end].ends_with(name.as_bytes())
            };
            match pattern {
                // Without this, a long run of markers would be read again for each of them.
                Pattern::Marker(_)
                    if found
                        .last()
                        .is_some_and(|last| last.start <= at.start && at.end < last.end) => {}
                Pattern::Marker(shape) => found.extend(shape.find(text, wanted, at)),
                _ if text[at.clone()] != *wanted.as_bytes() => {}
                Pattern::Piece => found.push(at),
                Pattern::Value if at.len() >= PIECE_BYTES || is_word() => found.push(at),
                Pattern::ValueAfter(name) if is_word() && follows(name) => found.push(at),
                _ => {}
            }
        }
        found.sort_unstable_by_key(|range| range.start);
        found.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            earlier.end = earlier.end.max(if overlaps { later.end } else { 0 });
            overlaps
        });
        found
    }
}
