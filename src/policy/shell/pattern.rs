//! Matches one command against the inside of `Bash(…)`.

use super::parse::Command;
use super::programs::has_option;
use super::word::Word;
use crate::policy::rule::wildcard;

/// Options that are spelled in several ways, as short letters and long names.
const SYNONYMS: &[(&str, &str)] = &[("rR", "recursive"), ("f", "force")];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Match {
    Yes,
    /// It depends on an argument that is known only when the command runs.
    Maybe,
    No,
}

/// Whether the command matches the pattern as written. Allow rules use this.
pub fn matches_literally(pattern: &str, command: &Command) -> bool {
    let program = if command.is_the_usual_program() {
        command.program().to_owned()
    } else {
        quoted(&command.words[0])
    };
    let words = command
        .assignments
        .iter()
        .cloned()
        .chain([program])
        .chain(command.arguments().iter().map(quoted));
    command.words[0].is_known() && matches_text(pattern, &words.collect::<Vec<_>>().join(" "))
}

/// Whether the command does what the pattern says, with its options in any order and spelling. Ask
/// and deny rules use this.
pub fn matches_semantically(pattern: &str, command: &Command) -> Match {
    let arguments = command.arguments();
    let text: Vec<&str> = [command.program()]
        .into_iter()
        .chain(arguments.iter().map(|word| word.text.as_str()))
        .collect();
    if matches_literally(pattern, command) || matches_text(pattern, &text.join(" ")) {
        return Match::Yes;
    }
    let mut wanted = pattern.split_whitespace();
    if !wanted
        .next()
        .and_then(|program| program.rsplit('/').next())
        .is_some_and(|program| wildcard(program, command.program()))
    {
        return Match::No;
    }
    let wanted: Vec<&str> = wanted.collect();
    let (options, operands): (Vec<&str>, Vec<&str>) =
        wanted.iter().filter(|word| **word != "*").partition(|word| word.starts_with('-'));
    let mut given = arguments.iter().filter(|word| !word.is_flag());
    let all_there = options.iter().all(|option| has(arguments, option))
        && operands.iter().all(|operand| given.any(|word| wildcard(operand, &word.text)));
    // `Bash(rm)` names the program, and `Bash(git push)` the subcommand, whatever follows.
    match (all_there, arguments.iter().any(|word| word.dynamic)) {
        (true, _) => Match::Yes,
        (false, true) => Match::Maybe,
        (false, false) => Match::No,
    }
}

fn has(arguments: &[Word], option: &str) -> bool {
    let by_synonym = |test: &dyn Fn(&(&str, &str)) -> bool| {
        SYNONYMS.iter().any(|pair| test(pair) && has_option(arguments, pair.0, &[pair.1]))
    };
    arguments.iter().any(|word| wildcard(option, &word.text))
        || match option.strip_prefix("--") {
            Some(name) => {
                has_option(arguments, "", &[name]) || by_synonym(&|(_, long)| *long == name)
            }
            None => option[1..].chars().all(|letter| {
                has_option(arguments, &letter.to_string(), &[])
                    || by_synonym(&|(short, _)| short.contains(letter))
            }),
        }
}

/// `cargo test *` also matches `cargo test`.
fn matches_text(pattern: &str, text: &str) -> bool {
    wildcard(pattern, text) || pattern.strip_suffix(" *").is_some_and(|bare| wildcard(bare, text))
}

fn quoted(word: &Word) -> String {
    if word.text.contains(char::is_whitespace) || word.text.is_empty() {
        format!("'{}'", word.text)
    } else {
        word.text.clone()
    }
}
