//! The docs stay true to the code. `BUFMATE_UPDATE_DOCS=1` rewrites the generated parts.

use std::path::{Path, PathBuf};

use crate::support::*;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn read(name: impl AsRef<Path>) -> String {
    std::fs::read_to_string(repository().join(name)).unwrap_or_default()
}

pub fn sources(folder: &str) -> Vec<PathBuf> {
    ignore::Walk::new(repository().join(folder))
        .flatten()
        .map(|entry| entry.into_path())
        .filter(|path| path.is_file())
        .collect()
}

fn keep_equal(name: &str, wanted: &str) {
    if std::env::var_os("BUFMATE_UPDATE_DOCS").is_some() {
        std::fs::write(repository().join(name), wanted).unwrap();
    }
    assert!(
        read(name) == wanted,
        "{name} is out of date; run the tests with BUFMATE_UPDATE_DOCS=1"
    );
}

#[test]
fn the_tools_page_is_what_the_registry_prints() {
    let project = Project::new(&[]);
    keep_equal("docs/tools.md", &project.bufmate(&["tools"]).success().stdout);
    let fields = ["name", "description", "boundary", "failure", "audit"];
    assert!(project.json(&["tools"]).iter().all(|tool| {
        fields.iter().all(|field| tool[field].as_str().is_some_and(|text| !text.is_empty()))
    }));
}

#[test]
fn the_settings_page_lists_every_key() {
    const HEADER: &str = "| Key | Default | Meaning |\n|---|---|---|\n";
    let page = read("docs/settings.md");
    let (before, table) = page.split_once(HEADER).unwrap();
    let rows: String = bufmate::config::KEYS
        .iter()
        .map(|key| format!("| `{}` | {} | {} |\n", key.name, key.default, key.meaning))
        .collect();
    let after: String =
        table.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect();
    keep_equal("docs/settings.md", &format!("{before}{HEADER}{rows}{after}"));
}

#[test]
fn the_protocol_page_and_the_code_name_the_same_things() {
    let (page, code) =
        (read("docs/protocol.md"), sources("src/lsp").iter().map(read).collect::<String>());
    let all = |pattern: &str, text: &str| {
        regex::Regex::new(pattern)
            .unwrap()
            .captures_iter(text)
            .map(|found| found[1].to_owned())
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(all(r"`(bufmate/\w+/\w+)`", &page), all(r#""(bufmate/\w+/\w+)""#, &code));
    let commands = bufmate::lsp::command_names()
        .chain(["bufmate.prompt", "bufmate.promptRewrite"])
        .map(|name| name.to_string());
    assert_eq!(all(r"`(bufmate\.\w+)`", &page), commands.collect());

    let events = read("src/host/event.rs");
    let variants = events.split("pub enum Event {").nth(1).unwrap().split("\n}").next().unwrap();
    for variant in all(r"(?m)^    ([A-Z]\w+)", variants) {
        page.has(&format!("`{}{}`", variant[..1].to_lowercase(), &variant[1..]));
    }
}
