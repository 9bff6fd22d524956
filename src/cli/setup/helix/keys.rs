//! `config.toml`: key bindings and auto-save.

use crate::cli::setup::toml_text::{Section, TomlText, quoted};

/// Unbound in Helix's own space menu.
const MENU_KEYS: [&str; 8] = ["i", "m", "o", "n", "u", "z", "B", "A"];
const MODES: [&str; 2] = ["normal", "select"];
const AUTO_SAVE: [&str; 2] = ["editor", "auto-save"];
const HERE: &str = r#" "%{buffer_name}" %{cursor_line}"#;
const SELECTION: &str = r#" "%{buffer_name}" %{selection_line_start} %{selection_line_end}"#;

pub const LEGEND: &str = "  i  ask                c  open the chat    s  send the chat's prompt
  y  save and approve   n  reject           x  stop
  ]  next change        [  previous change";

/// The key after Space that opens the menu, and the menu for each mode. `None` if the user has
/// taken them all.
pub fn menu(config: &TomlText) -> Option<(&'static str, [Section; 2])> {
    let is_free =
        |key: &&str| MODES.iter().all(|mode| config.is_free(&["keys", mode, "space", key]));
    let key = MENU_KEYS.into_iter().find(is_free)?;
    Some((key, MODES.map(|mode| Section::new(&["keys", mode, "space", key], bindings()))))
}

fn bindings() -> [(&'static str, String); 8] {
    let command = |name: &str| format!(":lsp-workspace-command bufmate.{name}");
    [
        // Typing the end first leaves the cursor between the quotes. The file and line are expanded
        // on Enter.
        ("i", quoted(&format!(r#"@:"{SELECTION}<home>lsp-workspace-command bufmate.ask ""#))),
        ("c", quoted(&(command("openChat") + SELECTION))),
        ("s", quoted(&command("send"))),
        // A list would show in Helix's menu as "[Multiple commands]".
        ("y", quoted(&format!("@:write-all<ret>{}<ret>", command("approve")))),
        ("n", quoted(&command("reject"))),
        ("x", quoted(&command("stop"))),
        ("]", quoted(&(command("nextChange") + HERE))),
        ("[", quoted(&(command("previousChange") + HERE))),
    ]
}

/// The menu's key, if the user has one already, from setup or from their dotfiles.
pub fn existing_menu(config: &TomlText) -> Option<&'static str> {
    MENU_KEYS.into_iter().find(|key| {
        let menu =
            config.get(&["keys", "normal", "space", key]).and_then(|menu| menu.as_table_like());
        menu.is_some_and(|menu| {
            menu.iter()
                .any(|(_, bound)| bound.as_str().is_some_and(|bound| bound.contains("bufmate.")))
        })
    })
}

/// `None` if the user has decided about auto-save either way.
pub fn auto_save(config: &TomlText) -> Option<Section> {
    let entries = [("enable", "true".to_owned()), ("timeout", "1000".to_owned())];
    config
        .is_free(&AUTO_SAVE)
        .then(|| Section::new(&[&AUTO_SAVE[..], &["after-delay"]].concat(), entries))
}
