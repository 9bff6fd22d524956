//! Tells which commands of a line install packages, so that those can be repeated without the rest.

use super::check_programs::is_among;

const MANAGERS: &str = "npm pnpm yarn bun pip uv poetry pdm pipenv bundle composer gem";
const TASKS: &str =
    "install i ci add sync uninstall remove rm update upgrade up require venv rebuild dedupe prune";

const FOLLOW_MANIFEST: &[&str] = &[
    "npm install",
    "pnpm install",
    "yarn install",
    "bun install",
    "uv sync --inexact",
    "poetry install",
    "pdm install",
];
const PLAIN_OPTIONS: &str = "-D --save-dev --dev -E --save-exact -S --save -q --quiet --silent --offline --no-audit --no-fund";

/// `words` are a program and its arguments.
pub fn is_install(words: &[String]) -> bool {
    let [path, arguments @ ..] = words else { return false };
    let name = path.rsplit('/').next().unwrap_or_default();
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if name == "python" {
        let module = arguments.iter().position(|word| word == "-m").map(|at| &arguments[at + 1..]);
        return module.is_some_and(is_install);
    }
    let mut operands = arguments.iter().filter(|word| !word.starts_with('-')).peekable();
    is_among(name, "venv virtualenv ensurepip")
        || name == "yarn"
            && operands.peek().is_none()
            && !arguments.iter().any(|it| is_among(it, "-v --version"))
        || is_among(name, MANAGERS)
            && operands
                .take_while(|word| !is_among(word, "run exec test"))
                .take(3)
                .any(|word| is_among(word, TASKS))
}

/// What gives the project the packages that a command has given the draft. `text` is the command as it
/// was written, and `words` are its program and arguments.
pub fn repeat_of<'a>(text: &'a str, words: &[String]) -> Option<&'a str> {
    let [program, task, rest @ ..] = words else { return is_install(words).then_some(text) };
    let is_plain = text.starts_with(&**program)
        && rest.iter().all(|word| !word.starts_with('-') || is_among(word, PLAIN_OPTIONS));
    // These record a package in files that land with the draft, so the project only has to follow those.
    let follows_manifest =
        FOLLOW_MANIFEST.iter().find(|line| line.split(' ').next() == Some(program));
    match follows_manifest {
        // `uv run` installs what the project lacks before it runs its command.
        Some(line) if (&**program, &**task) == ("uv", "run") => Some(line),
        Some(line) if is_plain && is_among(task, "add install i remove uninstall rm") => Some(line),
        _ => is_install(words).then_some(text),
    }
}
