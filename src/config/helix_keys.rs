//! bufmate's keys in Helix: those that setup offers, and those that the user has.

use toml_edit::{DocumentMut, Item};

use super::dirs;

/// The page that is shown while the user types a one-line message, relative to Helix's runtime
/// folder.
pub const PROMPT_FILE: &str = "bufmate/ask-bufmate.txt";
/// An en space, which starts the name of each action and replaces its spaces. No keyboard has it,
/// so it clashes with no binding.
pub const BLANK: char = '\u{2002}';

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Ask,
    Rewrite,
    Chat,
    Send,
    Approve,
    Reject,
    Stop,
    Keep,
    Drop,
    Next,
    Previous,
    Close,
}

/// Each action, with its key in the menu, its name there, and a substring that identifies a binding
/// for it.
pub const ACTIONS: &[(Action, &str, &str, &str)] = &[
    (Action::Ask, "i", "Ask", "bufmate.ask"),
    (Action::Rewrite, "r", "Rewrite", "bufmate.rewrite"),
    (Action::Chat, "c", "Open chat", "bufmate.openChat"),
    (Action::Send, "s", "Send", "bufmate.send"),
    (Action::Approve, "y", "Save, approve", "bufmate.approve"),
    (Action::Reject, "n", "Reject", "bufmate.reject"),
    (Action::Stop, "x", "Stop", "bufmate.stop"),
    (Action::Keep, "k", "Keep hunk", "bufmate.keepChange"),
    (Action::Drop, "d", "Drop hunk", "bufmate.rejectChange"),
    (Action::Next, "]", "Next hunk", "bufmate.nextChange"),
    (Action::Previous, "[", "Previous hunk", "bufmate.previousChange"),
    (Action::Close, "q", "Close chat", "bufmate/chat/"),
];

/// The macro for a menu entry. Helix's menu shows a macro's keys as its label, so the macro spells
/// the action's name, and that key sequence is bound to the real commands.
pub fn named_macro(name: &str) -> String {
    format!("@{BLANK}{}", name.replace(' ', &BLANK.to_string()))
}

#[derive(Default)]
pub struct Keys {
    pub is_helix: bool,
    /// Whether a binding opens the one-line prompt.
    pub use_prompt: bool,
    bound: Vec<(Action, String)>,
}

impl Keys {
    /// Reads the user's bindings from Helix's `config.toml`. An unreadable file gives none, as it
    /// does in Helix.
    pub fn of_user() -> Self {
        let text = super::read_text(&dirs::config_home().join("helix/config.toml"))
            .ok()
            .flatten()
            .unwrap_or_default();
        let mut keys = Self {
            is_helix: true,
            use_prompt: text.contains("bufmate.compose"),
            bound: Vec::new(),
        };
        if let Some(normal) = text
            .parse::<DocumentMut>()
            .ok()
            .as_ref()
            .and_then(|file| file.get("keys")?.get("normal"))
        {
            keys.add(normal, "");
        }
        keys
    }

    /// The keys that are bound to `action`, such as `Space i y`.
    pub fn of(&self, action: Action) -> Option<&str> {
        self.bound.iter().find(|(bound, _)| *bound == action).map(|(_, keys)| keys.as_str())
    }

    pub fn how_to_answer(&self) -> String {
        match (self.of(Action::Approve), self.of(Action::Reject)) {
            (Some(yes), Some(no)) => {
                format!("`{yes}` approves, `{no}` rejects, `Space a` has more")
            }
            _ => "approve or reject with a code action".to_owned(),
        }
    }

    pub fn how_to_answer_draft(&self) -> String {
        match (self.of(Action::Approve), self.of(Action::Reject)) {
            (Some(yes), Some(no)) => format!("`{yes}` accepts it, and `{no}` discards it"),
            _ => "Accept or discard it with a code action".to_owned(),
        }
    }

    fn add(&mut self, item: &Item, pressed: &str) {
        let Some(table) = item.as_table_like() else {
            let bound = item.to_string();
            let ends_word = |(at, part): (usize, &str)| !bound[at + part.len()..].starts_with('C');
            let found = ACTIONS.iter().find(|(_, _, name, part)| {
                item.as_str() == Some(&named_macro(name))
                    || bound.match_indices(part).any(ends_word)
            });
            return self
                .bound
                .extend(found.map(|(action, ..)| (*action, pressed.trim().to_owned())));
        };
        for (key, inner) in table.iter().filter(|(key, _)| !key.starts_with(BLANK)) {
            self.add(inner, &format!("{pressed} {}", if key == "space" { "Space" } else { key }));
        }
    }
}
