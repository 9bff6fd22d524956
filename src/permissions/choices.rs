//! The answers that a question offers, in the user's words.

use super::rules::Rules;
use crate::config::Mode;
use crate::host::{ApprovalKind, Choice, Decision, Risk};
use crate::policy::Question;
use crate::text::display::{counted, one_line};

const MAX_WORDS_BYTES: usize = 60;
const MAX_RULE_BYTES: usize = 120;

pub(super) fn of(question: &Question, kind: ApprovalKind, rules: &Rules) -> Vec<Choice> {
    let grants = &question.grants;
    let granting = |decision, label: String| {
        let rule = Some(one_line(&grants.join(", "), MAX_RULE_BYTES));
        Choice { decision, label, rule }
    };
    let mut choices = vec![Choice::new(Decision::Once, "Allow once")];
    let is_ordinary_edit =
        kind == ApprovalKind::Edit && question.risk == Risk::Low && !grants.is_empty();
    if is_ordinary_edit && rules.policy.mode == Mode::Ask {
        choices.push(Choice::new(
            Decision::Edits,
            "Allow all edits in this chat, and still ask for commands",
        ));
    }
    if !grants.is_empty() {
        choices.push(granting(Decision::Chat, format!("Allow {} in this chat", in_words(grants))));
    }
    if question.offers_lasting_grant() {
        choices.push(granting(
            Decision::Always,
            format!("Always allow {} in this project", in_words(grants)),
        ));
    }
    if !question.insistent {
        choices.push(Choice::new(Decision::All, "Allow everything in this chat"));
    }
    choices.push(Choice::new(Decision::Deny, "Reject"));
    choices
}

fn in_words(grants: &[String]) -> String {
    if grants.len() > 1 && grants.iter().all(|grant| grant.starts_with("Write(")) {
        return format!("edits to these {}", counted(grants.len(), "file"));
    }
    let describe = |grant: &String| {
        let (tool, rest) = grant.split_once('(').unwrap_or((grant, ")"));
        let subject = rest.strip_suffix(')').unwrap_or(rest).trim_start_matches("./");
        // A rule escapes the brackets of a name such as `[id].tsx`.
        let path = || subject.replace("[[]", "[").replace("[]]", "]");
        match (tool, subject.strip_suffix(" *")) {
            ("Write", _) => format!("edits to {}", path()),
            ("Read", _) => format!("reading {}", path()),
            ("Bash", Some(task)) => format!("any “{task}” command"),
            ("Bash", None) => "this command".to_owned(),
            ("Unsandboxed", _) => "this command outside the sandbox".to_owned(),
            ("WebFetch", _) => format!("requests to {subject}"),
            ("Network", _) => format!("connections to {subject}"),
            ("LanguageServer", _) => subject.to_owned(),
            ("Save", _) => "saving your typing".to_owned(),
            _ => format!("{tool} {subject}").trim_end().to_owned(),
        }
    };
    one_line(&grants.iter().map(describe).collect::<Vec<_>>().join(" and "), MAX_WORDS_BYTES)
}
