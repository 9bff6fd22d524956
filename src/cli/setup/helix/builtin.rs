//! The languages that the installed Helix knows. They are read from the `languages.toml` that is
//! compiled into it, because `hx --health` leaves out each server's features and cuts names short.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex::bytes::Regex;
use toml_edit::{Document, Item, Table};

use crate::cli::setup::toml_text::canonical;
use crate::cli::setup::{output_of, version_of};

/// The first release whose commands expand `%{buffer_name}`.
const MIN_VERSION: (u32, u32) = (25, 7);

pub struct Language {
    pub name: String,
    /// Each as TOML: a name, or a table with its features.
    pub servers: Vec<String>,
    /// The file types and shebangs that select it, as TOML.
    pub claims: Vec<String>,
}

impl Language {
    pub fn read(table: &Table) -> Option<Self> {
        let list =
            |key| table.get(key).and_then(Item::as_array).into_iter().flatten().map(canonical);
        Some(Self {
            name: table.get("name")?.as_str()?.to_owned(),
            servers: list("language-servers").collect(),
            claims: list("file-types").chain(list("shebangs")).collect(),
        })
    }
}

pub async fn languages(program: &Path) -> Result<Vec<Language>> {
    let version = version_of(program).await?;
    ensure!(
        version.is_none_or(|version| version >= MIN_VERSION),
        "bufmate needs Helix 25.07 or later; upgrade it"
    );
    if let Some(languages) = compiled_into(program) {
        return Ok(languages);
    }
    let health = output_of(program, &["--health"]).await?;
    programs_behind_wrapper(&health).iter().find_map(|real| compiled_into(real)).with_context(
        || {
            format!(
                "cannot find Helix's languages in {}; name the real program with --program",
                program.display()
            )
        },
    )
}

/// Finds the real program when a package manager has wrapped Helix in a script. The last runtime
/// folder in `hx --health` is always beside it.
fn programs_behind_wrapper(health: &str) -> Vec<PathBuf> {
    let runtime = health
        .lines()
        .find_map(|line| line.strip_prefix("Runtime directories: ")?.rsplit(';').next());
    let folder = runtime.and_then(|runtime| std::fs::read_dir(Path::new(runtime).parent()?).ok());
    let is_helix = |name: &str| {
        ["hx", "helix"].iter().any(|start| name.trim_start_matches('.').starts_with(start))
    };
    let files = folder.into_iter().flatten().flatten();
    files
        .filter(|file| file.file_name().to_str().is_some_and(is_helix))
        .map(|file| file.path())
        .collect()
}

fn compiled_into(program: &Path) -> Option<Vec<Language>> {
    let bytes = std::fs::read(program).ok()?;
    let start = Regex::new(r"\n\[\[language\]\]\n").ok()?.find(&bytes)?.start();
    let mut text = bytes[start..].split(|byte| *byte == 0).next()?.utf8_chunks().next()?.valid();
    // Nothing marks the end of the embedded TOML. The program's other strings follow it, so cut the
    // text at the first syntax error.
    let document = loop {
        match Document::parse(text) {
            Ok(document) => break document,
            Err(error) => {
                text = &text[..text[..text.floor_char_boundary(error.span()?.start)].rfind('\n')?]
            }
        }
    };
    Some(
        document.get("language")?.as_array_of_tables()?.iter().filter_map(Language::read).collect(),
    )
}
