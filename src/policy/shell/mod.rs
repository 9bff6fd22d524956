//! Judges a command line: every command in it, and every file that they are seen to touch.
//! Rules cannot see inside a script or an interpreter; the sandbox is the boundary.

mod files;
mod findings;
mod parse;
mod pattern;
mod programs;
mod word;
mod wrappers;

use super::{Policy, Question, Verdict, rule};
use crate::config::Mode;
use findings::Findings;

const TOOL: &str = "Bash";

pub fn judge(policy: &Policy, line: &str) -> Verdict {
    let findings = Findings::of(policy, line);
    if let Some(denial) = findings.denial {
        return denial;
    }
    if policy.mode == Mode::Plan && !findings.read_only {
        return Verdict::deny(
            "mode plan",
            "plan mode runs only commands that provably change nothing",
        );
    }
    let line_rule = format!("{TOOL}({})", rule::literal(line));
    let whole = policy.by_allowance(|rule| {
        rule.names(TOOL) && rule.argument().is_none_or(|pattern| pattern == rule::literal(line))
    });
    let confined = policy.mode == Mode::Auto && policy.no_sandbox.is_none();
    let mut questions = findings.guarded;
    if questions.is_empty() {
        match whole {
            _ if findings.open.is_empty() => {
                return findings.allowance.unwrap_or_else(|| Verdict::allow("read-only"));
            }
            Some(allowed) => return allowed,
            None if confined => return Verdict::allow("sandbox"),
            None => {}
        }
    }
    let grantable = questions.iter().all(|question| !question.grants.is_empty());
    if whole.is_none() && !confined {
        questions.extend(findings.open);
    }
    // What no narrower rule describes is granted as this exact line.
    let mut grants: Vec<String> = (questions.iter())
        .flat_map(|question| {
            if question.grants.is_empty() {
                vec![line_rule.clone()]
            } else {
                question.grants.clone()
            }
        })
        .filter(|_| grantable)
        .collect();
    grants.sort();
    grants.dedup();
    let insistent = questions.iter().any(|question| question.insistent);
    let Some(worst) = questions.into_iter().rev().max_by_key(|question| question.risk) else {
        return Verdict::allow("read-only");
    };
    let reason = match &policy.no_sandbox {
        Some(why) if policy.mode == Mode::Auto => {
            format!("{}; there is no sandbox, because {why}", worst.reason)
        }
        _ => worst.reason,
    };
    Verdict::Ask(Question { risk: worst.risk, reason, grants, insistent })
}

impl Policy {
    pub fn is_read_only(&self, line: &str) -> bool {
        Findings::of(self, line).read_only
    }
}
