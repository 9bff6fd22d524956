//! `config.toml`: key bindings and auto-save.

use std::path::Path;

use crate::cli::setup::toml_text::{Section, TomlText, assignments, quoted};
use crate::config::helix_keys::{ACTIONS, Action, BLANK, named_macro};

/// The keys that Helix's own space menu leaves unbound.
const MENU_KEYS: [&str; 8] = ["i", "m", "o", "n", "u", "z", "B", "A"];
const MODES: [&str; 2] = ["normal", "select"];
const AUTO_SAVE: [&str; 2] = ["editor", "auto-save"];
const HERE: &str = r#" "%{buffer_name}" %{cursor_line}"#;
const SELECTION: &str = r#" "%{buffer_name}" %{selection_line_start} %{selection_line_end}"#;

const CHAT: &str = concat!(
    r#""%sh{cd "$(git rev-parse --show-toplevel 2>/dev/null || pwd)"; "#,
    r#"echo "$PWD/.bufmate/chat/$(cat .bufmate/chat/.editor-$PPID 2>/dev/null || echo chat.md)"}""#,
);

pub const LEGEND: &str =
    "  i  ask                r  rewrite the lines   c  open the chat   q  close it
  s  send its prompt    y  save and approve    n  reject          x  stop
  ]  next change        [  previous change     k  keep it         d  drop it";
pub const PROMPT_PAGE: &str = "
Type your message on the bottom line, and press Enter. It is sent as you typed it.
Helix labels that line \"rename-to\", but nothing is renamed.

To go back instead: Esc, then g a.
If that line shows no prompt, bufmate was still starting: press the same keys again.
";

/// The key after Space that a new menu can have. `None` if the user has taken them all.
pub fn free_key(config: &TomlText) -> Option<&'static str> {
    let is_free =
        |key: &&str| MODES.iter().all(|mode| config.is_free(&["keys", mode, "space", key]));
    MENU_KEYS.into_iter().find(is_free)
}

/// For each mode, the menu under Space `key`, and the named sequences that its macros press.
pub fn sections(key: &str, prompt_page: &Path) -> Vec<(Section, &'static str)> {
    let menu = || ACTIONS.iter().map(|(_, key, name, _)| (*key, quoted(&named_macro(name))));
    let named: Vec<(Vec<String>, String)> = (ACTIONS.iter())
        .map(|(action, _, name, _)| {
            let keys = named_macro(name).chars().skip(2).map(String::from).collect();
            let commands: Vec<String> =
                commands(*action, prompt_page).iter().map(|line| quoted(line)).collect();
            (keys, format!("[{}]", commands.join(", ")))
        })
        .collect();
    let entries =
        trie(named.iter().map(|(keys, commands)| (&keys[..], commands.as_str())).collect());
    let for_mode = |mode: &str| {
        let entries = entries.clone();
        let path = ["keys", mode, &BLANK.to_string()].map(str::to_owned).into();
        [
            (Section::new(&["keys", mode, "space", key], menu()), "bufmate's menu"),
            (Section { path, entries }, "what each name in that menu does, letter by letter"),
        ]
    };
    MODES.into_iter().flat_map(for_mode).collect()
}

fn commands(action: Action, prompt_page: &Path) -> Vec<String> {
    let command = |name: &str, rest: &str| format!(":lsp-workspace-command bufmate.{name}{rest}");
    // Helix expands and parses what is typed on its command line, but not in its rename prompt.
    let open_page = format!(":open `{}`", prompt_page.to_string_lossy().replace('`', "``"));
    let prompt = |purpose: &str| {
        vec![
            command("compose", &format!(r#" "from"{SELECTION}"#)),
            open_page.clone(),
            command("compose", &format!(r#" "{purpose}""#)),
            "goto_file_start".into(),
            "collapse_selection".into(),
            "rename_symbol".into(),
        ]
    };
    match action {
        Action::Ask => prompt("ask"),
        Action::Rewrite => prompt("rewrite"),
        Action::Chat => vec![command("openChat", SELECTION)],
        Action::Send => vec![command("send", "")],
        Action::Approve => vec![":write-all".into(), command("approve", "")],
        Action::Reject => vec![command("reject", "")],
        Action::Stop => vec![command("stop", "")],
        Action::Keep => vec![command("keepChange", HERE)],
        Action::Drop => vec![command("rejectChange", HERE)],
        Action::Next => vec![command("nextChange", HERE)],
        Action::Previous => vec![command("previousChange", HERE)],
        // Close the prompt's page first, or the chat's window would stay open and show that page.
        Action::Close => vec![
            open_page.clone(),
            ":buffer-close!".into(),
            format!(":open {CHAT}"),
            ":write-buffer-close".into(),
        ],
    }
}

/// Nested inline tables, with one key for each level.
fn trie(bindings: Vec<(&[String], &str)>) -> Vec<(String, String)> {
    let mut firsts: Vec<&String> = bindings.iter().map(|(keys, _)| &keys[0]).collect();
    firsts.sort();
    firsts.dedup();
    let entry = |first: &String| {
        let below = bindings.iter().filter(|(keys, _)| keys[0] == *first);
        let below: Vec<_> = below.map(|(keys, commands)| (&keys[1..], *commands)).collect();
        match below[..] {
            [([], commands)] => (first.clone(), commands.to_owned()),
            _ => (first.clone(), format!("{{ {} }}", assignments(&trie(below)).join(", "))),
        }
    };
    firsts.into_iter().map(entry).collect()
}

/// The menu's key, if the user has one already, from setup or from their dotfiles.
pub fn existing_menu(config: &TomlText) -> Option<&'static str> {
    let is_ours = |bound: &str| bound.contains("bufmate.") || bound.contains(BLANK);
    MENU_KEYS.into_iter().find(|key| {
        let menu =
            config.get(&["keys", "normal", "space", key]).and_then(|menu| menu.as_table_like());
        menu.is_some_and(|menu| menu.iter().any(|(_, bound)| bound.as_str().is_some_and(is_ours)))
    })
}

/// The section that turns on auto-save, or `None` if the user has already set it either way.
pub fn auto_save(config: &TomlText) -> Option<Section> {
    let entries = [("enable", "true".to_owned()), ("timeout", "1000".to_owned())];
    config
        .is_free(&AUTO_SAVE)
        .then(|| Section::new(&[&AUTO_SAVE[..], &["after-delay"]].concat(), entries))
}
