//! Typing. A character that the layout lacks is bound to an unused key for as long as it is needed.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use x11rb::NO_SYMBOL;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{ConnectionExt, KeyButMask, Keycode, Keysym};

use super::keysyms::{self, CAPS_LOCK, SHIFT};
use super::x11::Desktop;
use crate::log::LogError;

const BETWEEN_KEYS: Duration = Duration::from_millis(4);
/// The bits of the modifier state that number the active layout.
const LAYOUT_BITS: u16 = 0x6000;

pub fn type_text(desktop: &Desktop, text: &str) -> Result<()> {
    let mut keyboard = Keyboard::read(desktop)?;
    let state = desktop.pointer()?.mask;
    if state.contains(KeyButMask::LOCK) {
        keyboard.suspend_caps_lock()?;
    }
    // Keys are looked up in the first layout, and would give other characters in a second.
    let is_first_layout = u16::from(state) & LAYOUT_BITS == 0;
    let in_layout = |c: char| {
        keyboard.find(keysyms::of_character(c)).filter(|_| is_first_layout || c.is_control())
    };
    let strokes: Vec<_> = text.chars().map(|c| (keysyms::of_character(c), in_layout(c))).collect();
    for (at, (key, keycodes)) in strokes.iter().enumerate() {
        let keycodes = match keycodes {
            Some(keycodes) => keycodes.clone(),
            None => {
                let upcoming = strokes[at..].iter().filter(|(_, keycodes)| keycodes.is_none());
                vec![keyboard.bind(*key, upcoming.map(|(key, _)| *key))?]
            }
        };
        desktop.ensure_running()?;
        drop(desktop.hold_keys(&keycodes)?);
        desktop.pause(BETWEEN_KEYS)?;
    }
    desktop.sync()
}

pub fn press_chord(desktop: &Desktop, chord: &[Keysym]) -> Result<()> {
    let mut keyboard = Keyboard::read(desktop)?;
    drop(desktop.hold_keys(&keyboard.keycodes(chord)?)?);
    desktop.sync()
}

/// The keyboard mapping. Dropping it restores the layout and Caps Lock.
pub struct Keyboard<'a> {
    desktop: &'a Desktop,
    layout: Vec<(Keycode, Vec<Keysym>)>,
    unused: Vec<Keycode>,
    /// The keysyms that are currently bound to the first keys in `unused`.
    bound: Vec<Keysym>,
    /// How many of the unused keys have been changed.
    changed: usize,
    suspended_caps_lock: Option<Vec<Keycode>>,
}

impl<'a> Keyboard<'a> {
    pub fn read(desktop: &'a Desktop) -> Result<Self> {
        let (first, last) =
            (desktop.connection.setup().min_keycode, desktop.connection.setup().max_keycode);
        let count = last.saturating_sub(first).saturating_add(1);
        let mapping = desktop.connection.get_keyboard_mapping(first, count)?.reply()?;
        let rows = mapping.keysyms.chunks(usize::from(mapping.keysyms_per_keycode).max(1));
        let layout: Vec<_> = (first..=last).zip(rows.map(<[Keysym]>::to_vec)).collect();
        // Skip the lowest keycode, which toolkits treat as no key at all.
        let unused =
            layout.iter().skip(1).filter(|(_, keys)| keys.iter().all(|key| *key == NO_SYMBOL));
        let unused = unused.map(|(keycode, _)| *keycode).collect();
        Ok(Self {
            desktop,
            layout,
            unused,
            bound: Vec::new(),
            changed: 0,
            suspended_caps_lock: None,
        })
    }

    /// What to hold down for a chord.
    pub fn keycodes(&mut self, chord: &[Keysym]) -> Result<Vec<Keycode>> {
        let mut all = Vec::new();
        for &key in chord {
            let keycodes = match self.find(key) {
                Some(keycodes) => keycodes,
                None => {
                    ensure!(
                        !keysyms::is_modifier(key),
                        "the keyboard layout lacks one of these modifiers"
                    );
                    vec![self.bind(key, [])?]
                }
            };
            for keycode in keycodes {
                if !all.contains(&keycode) {
                    all.push(keycode);
                }
            }
        }
        Ok(all)
    }

    /// The keycodes for `key` in the user's layout, starting with Shift if it needs that.
    fn find(&self, key: Keysym) -> Option<Vec<Keycode>> {
        let at_level = |level: usize, key: Keysym| {
            self.layout
                .iter()
                .find(|(_, keys)| keys.get(level) == Some(&key))
                .map(|(keycode, _)| *keycode)
        };
        let plain = at_level(0, key).map(|keycode| vec![keycode]);
        plain.or_else(|| Some(vec![at_level(0, SHIFT)?, at_level(1, key)?]))
    }

    /// If `key` is not bound yet, binds it and as many of the `upcoming` as fit.
    fn bind(&mut self, key: Keysym, upcoming: impl IntoIterator<Item = Keysym>) -> Result<Keycode> {
        if let Some(at) = self.bound.iter().position(|bound| *bound == key) {
            return Ok(self.unused[at]);
        }
        ensure!(
            !self.unused.is_empty(),
            "the keyboard layout lacks a character, and has no unused key to bind it to"
        );
        if !self.bound.is_empty() {
            // A program looks a key up when it reads the event, so the key must keep its meaning
            // until then.
            self.desktop.wait_until_read();
        }
        self.bound = vec![key];
        for key in upcoming {
            if self.bound.len() < self.unused.len() && !self.bound.contains(&key) {
                self.bound.push(key);
            }
        }
        self.changed = self.changed.max(self.bound.len());
        self.assign(&self.bound)?;
        Ok(self.unused[0])
    }

    /// Binds the first unused keys to `keys`. The server is grabbed meanwhile, because Xlib misses
    /// a change that is made while it reads the previous one.
    fn assign(&self, keys: &[Keysym]) -> Result<()> {
        let connection = &self.desktop.connection;
        connection.grab_server()?;
        for (&keycode, &key) in self.unused.iter().zip(keys) {
            // Bind both shift levels, or the server would turn a lone capital into its small
            // letter.
            connection.change_keyboard_mapping(1, keycode, 2, &[key, key])?;
        }
        connection.ungrab_server()?;
        self.desktop.sync()
    }

    fn suspend_caps_lock(&mut self) -> Result<()> {
        let keycodes = self
            .find(CAPS_LOCK)
            .context("Caps Lock is on and has no key; ask the user to turn it off")?;
        drop(self.desktop.hold_keys(&keycodes)?);
        self.suspended_caps_lock = Some(keycodes);
        Ok(())
    }
}

impl Drop for Keyboard<'_> {
    fn drop(&mut self) {
        if let Some(keycodes) = &self.suspended_caps_lock {
            self.desktop.hold_keys(keycodes).or_log("cannot restore Caps Lock");
        }
        if self.changed > 0 {
            self.desktop.wait_until_read();
            self.assign(&vec![NO_SYMBOL; self.changed])
                .or_log("cannot restore the keyboard layout");
        }
    }
}
