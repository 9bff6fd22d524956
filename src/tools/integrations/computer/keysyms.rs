//! X11's numbers for characters and named keys.

use anyhow::{Context, Result, ensure};
use x11rb::protocol::xproto::Keysym;

use crate::text;
use crate::text::display::one_line;

pub const SHIFT: Keysym = 0xffe1;
pub const CAPS_LOCK: Keysym = 0xffe5;
const RETURN: Keysym = 0xff0d;
const TAB: Keysym = 0xff09;
const F1: Keysym = 0xffbe;
/// Added to a code point beyond Latin-1.
const UNICODE: Keysym = 0x0100_0000;

const MODIFIERS: &[(&[&str], Keysym)] = &[
    (&["shift"], SHIFT),
    (&["ctrl", "control"], 0xffe3),
    (&["alt", "option"], 0xffe9),
    (&["super", "meta", "win", "cmd"], 0xffeb),
];

const NAMED: &[(&[&str], Keysym)] = &[
    (&["enter", "return"], RETURN),
    (&["tab"], TAB),
    (&["escape", "esc"], 0xff1b),
    (&["backspace"], 0xff08),
    (&["delete", "del"], 0xffff),
    (&["insert"], 0xff63),
    (&["home"], 0xff50),
    (&["end"], 0xff57),
    (&["left", "arrowleft"], 0xff51),
    (&["up", "arrowup"], 0xff52),
    (&["right", "arrowright"], 0xff53),
    (&["down", "arrowdown"], 0xff54),
    (&["pageup", "prior"], 0xff55),
    (&["pagedown", "next"], 0xff56),
    (&["print", "printscreen"], 0xff61),
    (&["menu"], 0xff67),
    (&["capslock"], CAPS_LOCK),
    (&["space"], b' ' as Keysym),
    (&["plus"], b'+' as Keysym),
    (&["minus"], b'-' as Keysym),
];

pub fn of_character(character: char) -> Keysym {
    match character {
        '\n' => RETURN,
        '\t' => TAB,
        '\0'..='\u{ff}' => character as Keysym,
        _ => UNICODE + character as Keysym,
    }
}

pub fn is_modifier(key: Keysym) -> bool {
    MODIFIERS.iter().any(|(_, modifier)| *modifier == key)
}

/// The keys of `ctrl+shift+t`, in the order in which they go down.
pub fn chord(text: &str) -> Result<Vec<Keysym>> {
    let text = match text.strip_suffix('+').filter(|rest| rest.is_empty() || rest.ends_with('+')) {
        Some(rest) => format!("{rest}plus"),
        None => text.to_owned(),
    };
    // `Ctrl+S` does not mean Shift, but a lone `S` does.
    let text = if text.contains('+') { text.to_ascii_lowercase() } else { text };
    let keys: Vec<Keysym> =
        text.split('+').map(|name| named(name.trim())).collect::<Result<_>>()?;
    ensure!(
        keys.iter().rev().skip(1).all(|key| is_modifier(*key)),
        "a chord is modifiers and then one key, such as `ctrl+shift+t`; send one chord in each call"
    );
    Ok(keys)
}

fn named(name: &str) -> Result<Keysym> {
    if let Some(character) = name.parse::<char>().ok().filter(|character| !character.is_control()) {
        return Ok(of_character(character));
    }
    let plain = name.replace(['_', '-', ' '], "").to_lowercase();
    if let Some(number @ 1..=24) =
        plain.strip_prefix('f').and_then(|number| number.parse::<Keysym>().ok())
    {
        return Ok(F1 + number - 1);
    }
    let known = || MODIFIERS.iter().chain(NAMED);
    known().find(|(names, _)| names.contains(&plain.as_str())).map(|(_, key)| *key).with_context(
        || {
            let names: Vec<&str> = known().map(|(names, _)| names[0]).collect();
            format!(
                "There is no key `{}`.{} A key is one character, f1 to f24, or one of: {}.",
                one_line(name, 40),
                text::suggestion(&plain, names.iter().copied()),
                names.join(", ")
            )
        },
    )
}
