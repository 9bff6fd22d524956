//! Tells which commands of a line install packages, so that those can be repeated without the rest.

use super::check_programs::is_among;

const MANAGERS: &str = "npm pnpm yarn bun pip uv poetry pdm pipenv bundle composer gem";
const TASKS: &str =
    "install i ci add sync uninstall remove rm update upgrade up require venv rebuild dedupe prune";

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

/// `uv run` installs what the project lacks before it runs its command, and this does only that.
pub fn install_within(words: &[String]) -> Option<&'static str> {
    matches!(words, [program, task, ..] if program == "uv" && task == "run")
        .then_some("uv sync --inexact")
}
