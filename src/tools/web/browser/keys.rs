//! From `Control+a` to the fields of a key event.

use anyhow::{Result, bail};
use serde_json::{Value, json};

const SHIFT: u8 = 8;
const MODIFIERS: &[(&str, u8)] =
    &[("alt", 1), ("control", 2), ("ctrl", 2), ("meta", 4), ("shift", SHIFT)];

/// The name, the Windows key code that pages see as `keyCode`, and the text that it types.
const NAMED: &[(&str, u32, &str)] = &[
    ("Enter", 13, "\r"),
    ("Tab", 9, ""),
    ("Escape", 27, ""),
    ("Space", 32, " "),
    ("Backspace", 8, ""),
    ("Delete", 46, ""),
    ("PageUp", 33, ""),
    ("PageDown", 34, ""),
    ("End", 35, ""),
    ("Home", 36, ""),
    ("ArrowLeft", 37, ""),
    ("ArrowUp", 38, ""),
    ("ArrowRight", 39, ""),
    ("ArrowDown", 40, ""),
];

/// The key going down, and coming up.
pub fn events(chord: &str) -> Result<[Value; 2]> {
    let (mut name, mut modifiers) = (chord, 0);
    while let Some((first, rest)) = name.split_once('+')
        && let Some((_, bit)) =
            MODIFIERS.iter().find(|(known, _)| known.eq_ignore_ascii_case(first))
    {
        (name, modifiers) = (rest, modifiers | bit);
    }
    let named = NAMED.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name));
    let (key, code, number, typed) = match (named, &name.chars().collect::<Vec<_>>()[..]) {
        (Some(&(known, number, typed)), _) => {
            (if typed == " " { typed } else { known }, known.to_owned(), number, typed)
        }
        (None, [letter]) if letter.is_ascii_alphanumeric() => {
            let (kind, upper) = (
                if letter.is_ascii_digit() { "Digit" } else { "Key" },
                letter.to_ascii_uppercase(),
            );
            (name, format!("{kind}{upper}"), upper.into(), name)
        }
        (None, [_]) => (name, String::new(), 0, name),
        (None, _) => {
            let names: Vec<&str> = NAMED.iter().map(|(name, ..)| *name).collect();
            bail!(
                "`key` must be one character or one of {}, after any of Control+, Alt+, Shift+, Meta+.",
                names.join(", ")
            )
        }
    };
    let typed = match modifiers {
        0 => typed.to_owned(),
        SHIFT => typed.to_uppercase(),
        _ => String::new(),
    };
    let event = |kind: &str, typed: &str| json!({"type": kind, "key": key, "code": code, "windowsVirtualKeyCode": number, "modifiers": modifiers, "text": typed});
    Ok([event(if typed.is_empty() { "rawKeyDown" } else { "keyDown" }, &typed), event("keyUp", "")])
}
