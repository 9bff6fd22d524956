//! A chat's events as Markdown, for the chat file and for export.

use std::collections::VecDeque;
use std::fmt::Write;

use super::Stored;
use crate::chat::slash::{is_command_without_model, leaves_chat};
use crate::host::{Event, Level, Outcome, Problem, TurnId};
use crate::text::display::{escape, fenced};

const OUTPUT_LINES: usize = 12;
const LIVE_BYTES: usize = 4000;

#[derive(Default)]
pub struct View {
    /// Oldest first.
    turns: VecDeque<Turn>,
    /// How many of the last blocks belong to the reply that is streaming. A `Discard` event removes
    /// them.
    streaming: usize,
    pub status: String,
    pub running: bool,
    /// The problem that the latest turn ended with.
    pub problem: Option<Problem>,
    pub can_continue: bool,
}

#[derive(Default)]
struct Turn {
    id: TurnId,
    blocks: Vec<Block>,
}

impl Turn {
    /// Whether it only went to another chat, and so has nothing to show here.
    fn only_switches_chat(&self) -> bool {
        matches!(&self.blocks[..], [Block::User { text, .. }] if leaves_chat(text))
    }
}

enum Block {
    User {
        text: String,
        attached: Vec<String>,
        is_replaced: bool,
    },
    Guest(String),
    Text(String),
    Reasoning(String),
    Tool {
        id: String,
        heading: String,
        result: Option<String>,
        output: String,
        diff: Option<String>,
    },
    Note(String),
}

impl View {
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::TurnStarted { turn_id, .. } => {
                self.turns.push_back(Turn { id: turn_id.clone(), ..Turn::default() })
            }
            _ if self.turns.is_empty() => self.turns.push_back(Turn::default()),
            _ => {}
        }
        let Some(Turn { blocks, .. }) = self.turns.back_mut() else { return };
        let count = blocks.len();
        match (event, blocks[count - self.streaming.min(count)..].last_mut()) {
            (Event::Text { text }, Some(Block::Text(so_far)))
            | (Event::Reasoning { text }, Some(Block::Reasoning(so_far))) => so_far.push_str(text),
            (Event::Text { text }, _) => blocks.push(Block::Text(text.clone())),
            (Event::Reasoning { text }, _) => blocks.push(Block::Reasoning(text.clone())),
            (Event::Discard, _) => blocks.truncate(count.saturating_sub(self.streaming)),
            (Event::Retry { .. } | Event::Waiting { .. }, _) => {}
            (Event::Rewound { turn_id }, _) => return self.mark_as_replaced(turn_id),
            _ => {
                self.streaming = 0;
                return self.apply_other(event);
            }
        }
        self.streaming = (self.streaming + blocks.len()).saturating_sub(count);
    }

    fn mark_as_replaced(&mut self, first: &TurnId) {
        let turns = self.turns.iter_mut().filter(|turn| turn.id.number() >= first.number());
        for block in turns.flat_map(|turn| &mut turn.blocks) {
            if let Block::User { text, is_replaced, .. } = block {
                *is_replaced = !is_command_without_model(text) && !text.starts_with("/retry");
            }
        }
    }

    fn apply_other(&mut self, event: &Event) {
        let Some(Turn { blocks, .. }) = self.turns.back_mut() else { return };
        match event {
            Event::TurnStarted { guest, .. } => {
                (self.running, self.problem, self.can_continue) = (true, None, false);
                blocks.extend(guest.clone().map(Block::Guest));
            }
            Event::UserMessage { text, attached } => {
                let attached = attached
                    .iter()
                    .flat_map(|it| it.context.iter().chain(&it.files))
                    .map(|it| code(it))
                    .collect();
                blocks.push(Block::User { text: text.clone(), attached, is_replaced: false })
            }
            Event::ToolStarted { call_id, tool, title } => {
                let heading = if title.is_empty() {
                    format!("**{tool}**")
                } else {
                    format!("**{tool}** {}", code(title))
                };
                blocks.push(Block::Tool {
                    id: call_id.clone(),
                    heading,
                    result: None,
                    output: String::new(),
                    diff: None,
                });
            }
            Event::ToolOutput { call_id, text } => {
                if let Some(Block::Tool { output, .. }) = tool_block(blocks, call_id) {
                    output.push_str(text);
                    output.drain(
                        ..output.ceil_char_boundary(output.len().saturating_sub(LIVE_BYTES)),
                    );
                }
            }
            Event::ToolFinished {
                call_id, tool, ok, summary, output: told, diff: change, ..
            } => {
                if let Some(Block::Tool { result, output, diff, .. }) = tool_block(blocks, call_id)
                {
                    *result = Some(format!("{} {summary}", if *ok { "✓" } else { "✗" }));
                    *output = shown_output(tool, *ok, summary, told).to_owned();
                    diff.clone_from(change);
                }
            }
            Event::Status(status) => self.status.clone_from(&status.summary),
            Event::Notice { level: Level::Warning, text } => {
                blocks.push(Block::Note(format!("**Warning:** {text}")))
            }
            Event::Notice { text, .. } => blocks.push(Block::Note(text.clone())),
            Event::TurnEnded { outcome, message, problem, can_continue, .. } => {
                (self.running, self.problem, self.can_continue) = (false, *problem, *can_continue);
                blocks.extend(
                    ending(*outcome, message.as_deref())
                        .map(|(word, rest)| Block::Note(format!("**{word}**{rest}"))),
                );
            }
            _ => {}
        }
    }

    /// Bounds the memory of a long chat. Returns whether anything was dropped.
    pub fn keep_last(&mut self, turns: usize, blocks: usize) -> bool {
        let mut dropped = self.turns.drain(..self.turns.len().saturating_sub(turns)).count();
        if let Some(turn) =
            self.turns.back_mut().map(|turn| &mut turn.blocks).filter(|turn| turn.len() > blocks)
        {
            dropped += turn.drain(1..=turn.len() - blocks).count();
        }
        dropped > 0
    }

    /// Each turn as Markdown, oldest first.
    pub fn turns(&self) -> impl DoubleEndedIterator<Item = String> {
        self.turns
            .iter()
            .map(|turn| &turn.blocks)
            .filter(|blocks| !blocks.is_empty())
            .map(|blocks| markdown(blocks))
    }

    /// Renders the turns, and the steps in each, newest first, for a view that cannot scroll with a
    /// stream. The current step, and finally the answer, then appears right under the question.
    pub fn turns_newest_first(&self) -> impl Iterator<Item = String> {
        // A message that joined a turn heads the steps that came after it.
        let is_same_part = |_: &Block, next: &Block| !matches!(next, Block::User { text, .. } if !is_command_without_model(text));
        self.turns
            .iter()
            .filter(|turn| !turn.only_switches_chat())
            .flat_map(move |turn| turn.blocks.chunk_by(is_same_part))
            .rev()
            .map(|blocks| {
                let (question, rest) = blocks.split_at(usize::from(matches!(
                    blocks[0],
                    Block::User { .. } | Block::Guest(_)
                )));
                let mut steps: Vec<String> =
                    rest.chunk_by(Block::announces).rev().map(markdown).collect();
                steps.retain(|step| !step.trim().is_empty());
                if steps.len() > 1 {
                    steps.insert(1, "*Before that, newest first:*\n".to_owned());
                }
                question.chunks(1).map(markdown).chain(steps).collect::<Vec<_>>().join("\n")
            })
    }
}

fn markdown(blocks: &[Block]) -> String {
    let parts: Vec<String> =
        blocks.iter().map(Block::markdown).filter(|part| !part.is_empty()).collect();
    escape(&parts.join("\n\n").replace("\r\n", "\n")).into_owned() + "\n"
}

fn tool_block<'a>(blocks: &'a mut [Block], call_id: &str) -> Option<&'a mut Block> {
    blocks.iter_mut().rfind(|block| matches!(block, Block::Tool { id, .. } if id == call_id))
}

/// The part of a result that a person wants to see: failures, and what commands printed.
pub fn shown_output<'a>(tool: &str, ok: bool, summary: &str, output: &'a str) -> &'a str {
    match tool {
        "Bash" => {
            output.trim_end().strip_suffix(&format!("[{summary}]")).unwrap_or(output).trim_end()
        }
        _ if !ok => output.trim_end(),
        _ => "",
    }
}

/// Returns a word for how a turn ended, and the rest of the sentence. Returns `None` if it finished
/// normally.
pub fn ending(outcome: Outcome, message: Option<&str>) -> Option<(&'static str, String)> {
    let word = match outcome {
        Outcome::Finished => return None,
        Outcome::Cancelled | Outcome::Limit => "Stopped",
        Outcome::Failed => "Failed",
    };
    Some((word, message.map_or_else(|| ".".to_owned(), |message| format!(": {message}"))))
}

fn code(text: &str) -> String {
    if text.contains('`') { format!("`` {text} ``") } else { format!("`{text}`") }
}

impl Block {
    /// Whether the two blocks form one step: the model's text, followed by the call that it
    /// announces.
    fn announces(&self, next: &Block) -> bool {
        matches!((self, next), (Block::Text(_), Block::Tool { .. }))
    }

    fn markdown(&self) -> String {
        match self {
            Block::User { text, attached, is_replaced } => {
                let (first, rest) = text.trim().split_once('\n').unwrap_or((text.trim(), ""));
                let mut shown =
                    format!("## You{}: {first}", if *is_replaced { " (replaced)" } else { "" });
                if !rest.is_empty() {
                    let _ =
                        write!(shown, "\n\n{}", fenced("text", rest.trim_matches('\n')).trim_end());
                }
                if !attached.is_empty() {
                    let _ = write!(shown, "\n\nWith {}", attached.join(", "));
                }
                shown
            }
            Block::Guest(name) => format!("## {name}"),
            Block::Text(text) | Block::Note(text) => text.trim().to_owned(),
            Block::Reasoning(text) => {
                text.trim().lines().map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
            }
            Block::Tool { heading, result, output, diff, .. } => {
                let mut text = format!("{heading} {}", result.as_deref().unwrap_or("…"));
                let lines: Vec<&str> = output.lines().collect();
                if !lines.is_empty() {
                    let cut = if lines.len() > OUTPUT_LINES { "…\n" } else { "" };
                    let tail = lines[lines.len().saturating_sub(OUTPUT_LINES)..].join("\n");
                    let _ =
                        write!(text, "\n{}", fenced("text", &format!("{cut}{tail}")).trim_end());
                }
                if let Some(diff) = diff.as_ref().filter(|diff| !diff.is_empty()) {
                    let _ = write!(text, "\n{}", fenced("diff", diff).trim_end());
                }
                text
            }
        }
    }
}

pub fn export(stored: Stored) -> String {
    let title = format!("# {}\n", stored.title().unwrap_or("Chat"));
    let mut view = View::default();
    stored.into_events().iter().for_each(|event| view.apply(event));
    [title].into_iter().chain(view.turns()).collect::<Vec<_>>().join("\n")
}
