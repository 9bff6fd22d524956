//! A server's `env_file`. Values are literal, as in VS Code: the dotenv crates would expand a `$`
//! in a password, and refuse a space.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex::Regex;

use crate::config;

/// A blank line, a comment or an assignment, at the start of the text.
static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#""(?<double>(?:[^"\\]|\\.)*)"|'(?<single>[^']*)'|(?<bare>[^"' \t\n][^\n]*?)??"#;
    let assignment = format!(r"(?:export[ \t]+)?(?<name>[A-Za-z0-9_.-]+)[ \t]*=[ \t]*?(?:{value})");
    let line = format!(r"\A[ \t]*(?:#[^\n]*|{assignment}(?:[ \t]+#[^\n]*)?)?[ \t]*(?:\n|\z)");
    Regex::new(&line).expect("the pattern is a constant")
});

pub fn read(path: &Path) -> Result<Vec<(String, String)>> {
    let text = config::read_text(path)?
        .with_context(|| format!("its `env_file` {} does not exist", path.display()))?;
    parse(&text, path)
}

fn parse(text: &str, path: &Path) -> Result<Vec<(String, String)>> {
    let mut variables = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let Some(found) = STATEMENT.captures(&text[at..]) else {
            // The error gives only the line number, because the line may hold a secret.
            let line = crate::text::position::line_of(text, at) + 1;
            bail!("{}:{line}: expected NAME=value, with any quote closed", path.display());
        };
        at += found[0].len();
        let part = |name: &str| found.name(name).map(|part| part.as_str().to_owned());
        let unescaped = part("double").map(|text| text.replace("\\n", "\n").replace("\\\"", "\""));
        let value = unescaped.or(part("single")).or(part("bare")).unwrap_or_default();
        variables.extend(part("name").map(|name| (name, value)));
    }
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_literal_and_comments_are_left_out() {
        for (text, value) in [
            ("A=two words", "two words"),
            ("# note\n\n export A = pa$$#word # note\n", "pa$$#word"),
            ("A=", ""),
            ("A= # note", ""),
            ("A='x # \\n'", "x # \\n"),
            ("A=\"one\ntwo\\n\\\"three\\\"\" # note", "one\ntwo\n\"three\""),
        ] {
            let variables = parse(text, Path::new(".env")).unwrap();
            assert_eq!(variables, [("A".to_owned(), value.to_owned())], "{text}");
        }
    }

    #[test]
    fn a_mistake_names_its_line_and_not_its_text() {
        let error = parse("A=1\nB=\"hush\n", Path::new(".env")).unwrap_err().to_string();
        assert!(error.starts_with(".env:2: ") && !error.contains("hush"), "{error}");
    }
}
