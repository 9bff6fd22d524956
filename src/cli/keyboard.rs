//! Reads the user's answers in a terminal.

use std::io::{BufRead, IsTerminal, Write};

use crate::host::{Approval, ApprovalKind, Decision};
use crate::log::LogError;

const NO_KEYBOARD: &str = "cannot read from the terminal";

/// Opens the terminal to read answers from. That is `/dev/tty` if the prompt was piped to stdin.
pub fn open(prompt_is_piped: bool) -> Option<std::fs::File> {
    use std::os::fd::AsFd;
    match std::io::stdin().is_terminal() {
        true => std::io::stdin().as_fd().try_clone_to_owned().or_log(NO_KEYBOARD).map(Into::into),
        false if prompt_is_piped && std::io::stderr().is_terminal() => {
            std::fs::File::open("/dev/tty").or_log(NO_KEYBOARD)
        }
        false => None,
    }
}

/// Blocks until the user has answered. An empty line and the end of input mean no.
pub fn read_answer(keyboard: &std::fs::File, request: &Approval) -> (Decision, Option<String>) {
    use std::os::fd::AsRawFd;
    // SAFETY: the descriptor is open. The flush discards anything typed before the question
    // appeared, so that it is not taken as the answer.
    unsafe { libc::tcflush(keyboard.as_raw_fd(), libc::TCIFLUSH) };
    let key = |decision: Decision| ["y", "c", "a", "e", "n", "w"][decision as usize];
    let is_question = request.kind == ApprovalKind::Question;
    let menu: String = request
        .choices
        .iter()
        .filter(|_| !is_question)
        .map(|choice| match choice.decision {
            Decision::Deny => format!("  [n] {} (a reason may follow the n)\n", choice.label),
            decision => format!("  [{}] {}\n", key(decision), choice.with_rule()),
        })
        .collect();
    loop {
        let _ = write!(std::io::stderr(), "{menu}  > ");
        let mut line = String::new();
        std::io::BufReader::new(keyboard).read_line(&mut line).or_log(NO_KEYBOARD);
        let (word, reason) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let word = word.to_lowercase();
        let chosen = request
            .choices
            .iter()
            .map(|choice| choice.decision)
            .find(|decision| word == key(*decision));
        return match (word.as_str(), chosen) {
            ("", _) => (Decision::Deny, None),
            _ if is_question => {
                let option = line
                    .trim()
                    .parse::<usize>()
                    .ok()
                    .and_then(|number| request.options.get(number.checked_sub(1)?));
                (Decision::Once, Some(option.map_or(line.trim(), String::as_str).to_owned()))
            }
            ("no", _) | (_, Some(Decision::Deny)) => (Decision::Deny, Some(reason.to_owned())),
            ("yes", _) if reason.is_empty() => (Decision::Once, None),
            (_, Some(decision)) if reason.is_empty() => (decision, None),
            _ => continue,
        };
    }
}
