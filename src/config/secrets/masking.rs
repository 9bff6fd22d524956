//! Replaces secrets with masks, and gives a mask its value back where an edit keeps it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use serde_json::Value;

use super::known;

const OPENING: &str = "[redacted:";
/// For bufmate's own keys, and for text that only people read.
pub(super) const PLAIN_MASK: &str = "[redacted]";
/// For the model, when it first meets a mask.
pub const EXPLANATION: &str = "[Each [redacted:…] stands for a secret. Commands get the real value, and an edit \
    may keep a mask in the file that it came from. Do not try to reveal one.]";

/// Until then, the plain mask is ordinary text, which a project may well need to hold.
static HAS_MASKED_OWN_KEY: AtomicBool = AtomicBool::new(false);

/// The secrets that the user has let one model see.
#[derive(Default)]
pub struct Revealed(HashSet<String>);

impl Revealed {
    /// For text that the user has allowed the model to read.
    pub fn add_all_in(&mut self, text: &str) {
        self.0.extend(secrets_in(text).map(str::to_owned));
    }

    /// For the user's own message. The model has no other way to a token that they give it. A value from
    /// their files stays masked, since it mostly comes by accident, in a pasted log.
    pub fn add_unknown_in(&mut self, text: &str) {
        self.0
            .extend(secrets_in(text).filter(|it| known::label_of(it).is_none()).map(str::to_owned));
    }

    pub fn mask_others(&self, text: &mut String) {
        if let Cow::Owned(masked) =
            replace(text, |secret| (!self.0.contains(secret)).then(|| mask_of(secret)))
        {
            *text = masked;
        }
    }
}

pub fn mask(text: &str) -> Cow<'_, str> {
    replace(text, |secret| Some(mask_of(secret)))
}

/// Masks the strings of a record, but not what it needs to be read and replayed.
pub fn mask_json(json: &mut Value) {
    match json {
        Value::String(text) => Revealed::default().mask_others(text),
        Value::Array(items) => items.iter_mut().for_each(mask_json),
        Value::Object(fields) => {
            // A password may be spelled like a record's tag, such as `finished`.
            let is_tag = |name: &str, value: &Value| {
                !["text", "output"].contains(&name)
                    && value.as_str().is_some_and(|it| {
                        it.len() < 20 && it.bytes().all(|byte| byte.is_ascii_alphabetic())
                    })
            };
            let is_kept = |name: &str, value: &Value| {
                ["opaque", "images"].contains(&name) || is_tag(name, value)
            };
            fields
                .iter_mut()
                .filter(|(name, value)| !is_kept(name, value))
                .for_each(|(_, value)| mask_json(value));
        }
        _ => {}
    }
}

/// Gives each mask in `text` the value that it has in `files`, which are the texts that an edit starts from.
/// Fails if one has none there.
pub fn restore<'a>(text: &'a str, files: &[String]) -> Result<Cow<'a, str>> {
    let mut restored = Cow::Borrowed(text);
    for mask in masks_in(text).collect::<HashSet<_>>() {
        let values = files.iter().flat_map(|file| secrets_in(file));
        match Vec::from_iter(values.filter(|value| mask_of(value) == mask).collect::<HashSet<_>>())
            [..]
        {
            [value] => restored = restored.replace(mask, value).into(),
            [] if files.iter().any(|file| file.contains(mask)) => {}
            _ => bail!(
                "Nothing was changed: {mask} is a mask, and the file does not hold the secret that it stands \
                 for. Have the code read the secret where it is kept, or ask the user to fill it in."
            ),
        }
    }
    Ok(restored)
}

pub fn find_mask(text: &str) -> Option<&str> {
    masks_in(text).next()
}

/// `with` gives `None` for a secret that stays.
pub(super) fn replace(text: &str, with: impl Fn(&str) -> Option<String>) -> Cow<'_, str> {
    let (mut result, mut copied) = (String::new(), 0);
    for range in known::find(text.as_bytes()) {
        if let Some(mask) = with(&text[range.clone()]) {
            result.extend([&text[copied..range.start], &mask]);
            copied = range.end;
        }
    }
    if copied == 0 { text.into() } else { (result + &text[copied..]).into() }
}

/// A secret with no name is told from others by a digest, which is salted so that it confirms no guess.
pub(super) fn mask_of(secret: &str) -> String {
    static SALT: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let label =
        known::label_of(secret).unwrap_or_else(|| format!("#{:06x}", SALT.hash_one(secret) >> 40));
    if label.starts_with(known::OWN_KEY) {
        HAS_MASKED_OWN_KEY.store(true, Ordering::Relaxed);
        return PLAIN_MASK.to_owned();
    }
    format!("{OPENING}{label}]")
}

fn secrets_in(text: &str) -> impl Iterator<Item = &str> {
    known::find(text.as_bytes()).into_iter().map(|range| &text[range])
}

fn masks_in(text: &str) -> impl Iterator<Item = &str> {
    let plain = text.matches(PLAIN_MASK).filter(|_| HAS_MASKED_OWN_KEY.load(Ordering::Relaxed));
    plain.chain(text.match_indices(OPENING).filter_map(|(start, _)| {
        let rest = &text[start + OPENING.len()..];
        let label = &rest[..rest.bytes().take(200).position(|byte| byte == b']')?];
        let is_digest = label
            .strip_prefix('#')
            .is_some_and(|it| it.len() == 6 && u32::from_str_radix(it, 16).is_ok());
        (is_digest || known::is_label(label))
            .then(|| &text[start..=start + OPENING.len() + label.len()])
    }))
}
