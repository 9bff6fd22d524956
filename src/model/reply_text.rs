//! Detects what is not part of the answer in a reply's text: thinking tags, tool calls and endless
//! repetition.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::ToolDefinition;

const THINKING_TAGS: &[(&str, &str)] =
    &[("<think>", "</think>"), ("<thought>", "</thought>"), ("<thinking>", "</thinking>")];
/// Matches the tool-call marker of a common chat template, followed by the start of a call.
const CALL: &str = concat!(
    r"<tool_call>\s*(\{|<function|\w+\s*<arg_key>)|<function=\w+>|<invoke name=\x22\w+",
    r"|\[TOOL_CALLS\]\s*(\[\s*\{|\w+(\[ARGS\]|\{))|<\|python_tag\|>\s*\{|<\|tool_calls?_(section_)?begin\|>",
    r"|<｜tool▁calls?▁begin｜>|<｜DSML｜|^\*\*\* Begin Patch\n\*\*\* ",
);
/// How many bytes of exact repetition count as a loop. No useful answer repeats itself for this
/// long.
const LOOP_BYTES: usize = 16_000;
const LONGEST_PERIOD: usize = 2000;

/// Splits streamed text into the thinking in tags at its start, and the answer.
#[derive(Default)]
pub struct ThinkingSplitter {
    state: State,
    /// Text that is held back because it may be the start of a tag.
    held: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Start,
    Thinking(&'static str),
    AfterThinking,
    Answer,
}

impl ThinkingSplitter {
    /// Returns the thinking and the answer that are now certain.
    pub fn split(&mut self, text: &str) -> (String, String) {
        self.held += text;
        let mut thinking = String::new();
        loop {
            let start = self.held.trim_start();
            match self.state {
                State::Answer => return (thinking, std::mem::take(&mut self.held)),
                State::Thinking(end) => {
                    let Some((thought, rest)) = self.held.split_once(end) else {
                        let partial = (1..end.len())
                            .rev()
                            .find(|length| self.held.ends_with(&end[..*length]));
                        thinking.extend(self.held.drain(..self.held.len() - partial.unwrap_or(0)));
                        return (thinking, String::new());
                    };
                    thinking += thought;
                    (self.held, self.state) = (rest.to_owned(), State::AfterThinking);
                }
                State::Start | State::AfterThinking => {
                    if let Some((open, end)) =
                        THINKING_TAGS.iter().find(|(open, _)| start.starts_with(open))
                    {
                        (self.held, self.state) =
                            (start[open.len()..].to_owned(), State::Thinking(end));
                    } else if THINKING_TAGS.iter().any(|(open, _)| open.starts_with(start)) {
                        return (thinking, String::new());
                    } else {
                        if self.state == State::AfterThinking {
                            self.held = self.held.trim_start_matches(['\r', '\n']).to_owned();
                        }
                        self.state = State::Answer;
                    }
                }
            }
        }
    }

    pub fn is_thinking(&self) -> bool {
        matches!(self.state, State::Thinking(_))
    }

    pub fn has_begun(&self) -> bool {
        self.state != State::Start || !self.held.is_empty()
    }

    /// What is still held when the text ends.
    pub fn rest(&mut self) -> (String, String) {
        let held = std::mem::take(&mut self.held);
        match self.state {
            State::Thinking(_) => (held, String::new()),
            State::AfterThinking if held.trim().is_empty() => Default::default(),
            _ => (String::new(), held),
        }
    }
}

/// Splits the text at a `</think>` that has no opening tag. Some chat templates put the opening tag
/// in the prompt.
pub fn split_at_lone_tag(text: &str) -> Option<(&str, &str)> {
    let (thinking, answer) = text.split_once("\n</think>")?;
    let is_quoted = thinking.contains("<think>") || thinking.matches("```").count() % 2 == 1;
    (!is_quoted && (answer.is_empty() || answer.starts_with('\n')))
        .then(|| (thinking, answer.trim_start()))
}

/// Whether a reply holds a call as text, and does not merely quote one.
pub fn has_call_as_text(text: &str, tools: &[ToolDefinition]) -> bool {
    // This cheap test saves nearly every reply from running the regex.
    if tools.is_empty()
        || !["<", "[TOOL_CALLS]", "*** ", "{"].iter().any(|sign| text.contains(sign))
    {
        return false;
    }
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?m){CALL}")).expect("the pattern is valid"));
    let text = text.replace("~~~", "```");
    let parts: Vec<&str> = text.split("```").collect();
    let is_marked = parts.iter().step_by(2).any(|prose| {
        PATTERN.find_iter(prose).any(|found| {
            let before = prose[..found.start()].rsplit('\n').next().unwrap_or_default();
            before.matches('`').count() % 2 == 0 && !before.starts_with("    ")
        })
    });
    // A call written as plain JSON counts only if it ends the reply.
    let last = parts
        .iter()
        .rfind(|part| !part.trim().is_empty())
        .map_or("", |part| part.trim_start_matches("json"));
    let is_json = serde_json::from_str::<Value>(last).is_ok_and(|call| {
        tools.iter().any(|tool| call["name"] == tool.name.as_str())
            && ["arguments", "parameters", "input"].iter().any(|name| !call[name].is_null())
    });
    is_marked || is_json
}

/// If `text` ends in a long repetition of one passage, returns the offset at which the passage
/// first repeats.
pub fn start_of_loop(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let tail = bytes.get(bytes.len().checked_sub(LOOP_BYTES)?..)?;
    let period =
        (1..=LONGEST_PERIOD).find(|period| tail[*period..] == tail[..LOOP_BYTES - period])?;
    let first = (period..bytes.len()).rev().find(|at| bytes[*at] != bytes[at - period]);
    Some(text.floor_char_boundary(first.map_or(period, |at| at + 1)))
}
