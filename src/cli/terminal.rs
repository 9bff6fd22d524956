//! A chat in a terminal: the model's words on stdout, and progress and questions on stderr.

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::chat::transcript::markdown;
use crate::host::{Approval, ApprovalKind, CHECK_TOOL, ChatId, Event, Level, User};
use crate::text::display::escape;

const DIM: &str = "2";
const BOLD: &str = "1";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Live,
    /// Like `Live`, but for the demo, which continues by itself.
    Tour,
    /// One event a line, on stdout.
    Json,
    /// A stored chat: everything on stdout, the user's side too.
    Replay,
}

pub struct Terminal {
    style: Style,
    /// Where questions go; `None` if nobody can answer.
    questions: Option<mpsc::UnboundedSender<(String, Approval)>>,
    /// Of any other chat, such as a try, only questions and problems are printed.
    followed: OnceLock<ChatId>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// One line about a silent model is enough, in output that cannot be redrawn.
    has_told_of_wait: bool,
    mid_line: Option<Stream>,
    titles: HashMap<String, String>,
    /// The call whose heading is the last one printed, and whether its output or diff has been
    /// shown.
    current: Option<(String, bool)>,
    status: String,
    names: HashMap<ChatId, String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stream {
    Answer,
    Progress,
}

static STDOUT_IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::io::stdout().is_terminal());
static STDERR_IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| std::io::stderr().is_terminal());

impl Terminal {
    pub fn new(style: Style, questions: Option<mpsc::UnboundedSender<(String, Approval)>>) -> Self {
        Self { style, questions, followed: OnceLock::new(), state: Mutex::default() }
    }

    pub fn follow(&self, chat_id: &ChatId) {
        self.followed.get_or_init(|| chat_id.clone());
    }

    fn print_of_other(&self, state: &mut State, chat_id: &ChatId, event: &Event) {
        let name = state.names.get(chat_id).cloned().unwrap_or_else(|| chat_id.to_string());
        match event {
            Event::Status(status) => {
                let name = status.title.as_deref().and_then(|title| title.split(':').next());
                state.names.extend(name.map(|name| (chat_id.clone(), name.to_owned())));
            }
            Event::ToolStarted { tool, title, .. } => {
                self.line(state, DIM, &format!("{name}: {tool} {title}"))
            }
            Event::ApprovalRequested { request, .. } => {
                let title = format!("{name}: {}", request.title);
                self.question(state, &Approval { title, ..(**request).clone() })
            }
            Event::Notice { level: Level::Warning, text } => {
                self.line(state, YELLOW, &format!("{name}: {text}"))
            }
            _ => {}
        }
    }

    fn write(&self, state: &mut State, stream: Stream, colour: &str, text: &str) {
        if state.mid_line.is_some_and(|other| other != stream) {
            self.end_line(state);
        }
        let to_stdout = stream == Stream::Answer || self.style == Style::Replay;
        let is_terminal = if to_stdout { *STDOUT_IS_TERMINAL } else { *STDERR_IS_TERMINAL };
        // Escape control characters, so that the model's words and a command's output cannot
        // control the terminal.
        let text = text.replace("\r\n", "\n");
        let plain = escape(&text);
        let coloured = is_terminal && !colour.is_empty() && std::env::var_os("NO_COLOR").is_none();
        let shown =
            if coloured { format!("\x1b[{colour}m{plain}\x1b[0m") } else { plain.into_owned() };
        let mut out: Box<dyn Write> =
            if to_stdout { Box::new(std::io::stdout()) } else { Box::new(std::io::stderr()) };
        // The reader may have gone, as with `| head`.
        if let Err(error) = out.write_all(shown.as_bytes()).and_then(|()| out.flush())
            && error.kind() != std::io::ErrorKind::BrokenPipe
        {
            tracing::warn!("cannot print: {error}");
        }
        if !text.is_empty() {
            state.mid_line = (!text.ends_with('\n')).then_some(stream);
        }
    }

    fn end_line(&self, state: &mut State) {
        if let Some(stream) = state.mid_line.take() {
            self.write(state, stream, "", "\n");
        }
    }

    fn line(&self, state: &mut State, colour: &str, text: &str) {
        self.end_line(state);
        self.write(state, Stream::Progress, colour, &format!("{text}\n"));
    }

    fn indented(&self, state: &mut State, text: &str, is_diff: bool) {
        let colour = |line: &str| colour_in_diff(line).filter(|_| is_diff).unwrap_or(DIM);
        let lines: Vec<&str> = text.lines().collect();
        for alike in lines.chunk_by(|a, b| colour(a) == colour(b)) {
            self.line(state, colour(alike[0]), &format!("  {}", alike.join("\n  ")));
        }
    }

    /// Prints a call's heading unless it is the last one printed. Calls run in parallel, so a
    /// heading may have to be repeated.
    fn heading(&self, state: &mut State, call_id: &str) {
        if state.current.as_ref().is_none_or(|(current, _)| current != call_id) {
            let title = state.titles.get(call_id).cloned().unwrap_or_default();
            self.line(state, CYAN, &format!("● {title}"));
            state.current = Some((call_id.to_owned(), false));
        }
    }

    fn question(&self, state: &mut State, request: &Approval) {
        self.line(state, BOLD, &format!("? {}", request.title));
        if request.kind == ApprovalKind::Edit {
            self.indented(state, &request.detail, true);
            state.current.iter_mut().for_each(|(_, shown)| *shown = true);
        } else if !request.title.ends_with(&request.detail) {
            request.detail.lines().for_each(|line| self.line(state, "", &format!("  {line}")));
        }
        request.remarks().iter().for_each(|line| self.line(state, "", &format!("  {line}")));
        for (at, option) in request.options.iter().enumerate() {
            self.line(state, "", &format!("  {}. {option}", at + 1));
        }
        if !request.reason.is_empty() {
            self.line(
                state,
                YELLOW,
                &format!("  Risk {}: {}", request.risk.name(), request.reason),
            );
        }
    }

    /// The diff goes to stdout, as the result of the run.
    fn draft(&self, state: &mut State, chat_id: &ChatId, review: &Approval) {
        self.line(state, BOLD, &format!("\n{}", review.title));
        for line in review.detail.split_inclusive('\n') {
            self.write(state, Stream::Answer, colour_in_diff(line).unwrap_or_default(), line);
        }
        review.files.iter().for_each(|file| self.line(state, DIM, &file.line()));
        review.remarks().iter().for_each(|line| self.line(state, "", line));
        for output in review.results.iter().filter(|it| !it.ok).filter_map(|it| it.output.as_ref())
        {
            self.line(state, DIM, &format!("The whole output is in {}", output.display()));
        }
        let next = match self.style {
            Style::Live => format!(
                " `bufmate run --resume {chat_id} /accept` lands it, and `/discard` ends it."
            ),
            Style::Tour | Style::Json | Style::Replay => String::new(),
        };
        self.line(state, YELLOW, &format!("Nothing in the project has changed yet.{next}"));
    }

    fn print(&self, state: &mut State, chat_id: &ChatId, event: &Event) {
        match event {
            _ if !self.shows(chat_id) => self.print_of_other(state, chat_id, event),
            Event::UserMessage { text, .. } if self.style == Style::Replay => {
                self.line(state, BOLD, &format!("\n> {text}"))
            }
            Event::Text { text } => self.write(state, Stream::Answer, "", text),
            Event::Reasoning { text } => self.write(state, Stream::Progress, DIM, text),
            Event::Waiting { text } if !std::mem::replace(&mut state.has_told_of_wait, true) => {
                let mid_line = state.mid_line.take();
                self.line(state, DIM, text);
                state.mid_line = mid_line;
            }
            Event::Discard => self.line(state, DIM, "(That is taken back.)"),
            Event::Retry { attempt, delay_ms, reason } => {
                state.has_told_of_wait = false;
                // Keep `mid_line`, because the reply continues where it broke off.
                let mid_line = state.mid_line.take();
                self.line(
                    state,
                    YELLOW,
                    &format!(
                        "Retrying in {:.1} s (attempt {attempt}): {reason}",
                        *delay_ms as f64 / 1000.0
                    ),
                );
                state.mid_line = mid_line;
            }
            Event::ToolStarted { call_id, tool, title } => {
                state.titles.insert(call_id.clone(), format!("{tool} {title}"));
                if state.titles.len() == 1 {
                    self.heading(state, call_id);
                }
            }
            Event::ToolOutput { call_id, text } => {
                self.heading(state, call_id);
                state.current = Some((call_id.clone(), true));
                for piece in text.split_inclusive('\n') {
                    let indent = if state.mid_line.is_some() { "" } else { "  " };
                    self.write(state, Stream::Progress, DIM, &format!("{indent}{piece}"));
                }
            }
            Event::ToolFinished { call_id, tool, ok, summary, output, diff, .. } => {
                self.heading(state, call_id);
                let shown = state.current.take().is_some_and(|(_, shown)| shown);
                if !shown || !["Bash", CHECK_TOOL].contains(&tool.as_str()) {
                    self.indented(state, markdown::shown_output(tool, *ok, summary, output), false);
                }
                self.indented(state, diff.as_deref().filter(|_| !shown).unwrap_or_default(), true);
                self.line(
                    state,
                    if *ok { GREEN } else { RED },
                    &format!("  {} {summary}", if *ok { "✓" } else { "✗" }),
                );
                state.titles.remove(call_id);
            }
            Event::ApprovalRequested { request, .. } => self.question(state, request),
            Event::DraftWaits { review } => self.draft(state, chat_id, review),
            Event::ApprovalResolved { resolution, .. } if self.style == Style::Replay => {
                self.line(state, DIM, &format!("  {resolution:?}"))
            }
            Event::Status(status) if status.usage.total() > 0 => {
                state.status.clone_from(&status.summary)
            }
            Event::Notice { level: Level::Warning, text } => {
                self.line(state, YELLOW, &format!("Warning: {text}"))
            }
            Event::Notice { text, .. } => self.line(state, "", text),
            Event::TurnEnded { outcome, message, .. } => {
                self.end_line(state);
                markdown::ending(*outcome, message.as_deref())
                    .into_iter()
                    .for_each(|(word, rest)| self.line(state, RED, &format!("{word}{rest}")));
                let status = std::mem::take(&mut state.status);
                status.lines().for_each(|line| self.line(state, DIM, line));
            }
            _ => {}
        }
    }
}

fn colour_in_diff(line: &str) -> Option<&'static str> {
    match line.bytes().next()? {
        b'+' => Some(GREEN),
        b'-' => Some(RED),
        _ => None,
    }
}

impl User for Terminal {
    fn show(&self, chat_id: &ChatId, event: &Event) {
        let state = &mut self.state.lock();
        if self.style != Style::Json {
            self.print(state, chat_id, event);
        } else if let Ok(mut line) = serde_json::to_value(event) {
            line["chatId"] = serde_json::json!(chat_id);
            super::say(line);
        }
        if let (Event::ApprovalRequested { approval_id, request }, Some(questions)) =
            (event, &self.questions)
        {
            if self.style == Style::Json {
                self.question(state, request);
            }
            let _ = questions.send((approval_id.clone(), (**request).clone()));
        }
    }

    fn shows(&self, chat_id: &ChatId) -> bool {
        self.followed.get().is_none_or(|followed| followed == chat_id)
    }

    fn can_answer(&self) -> bool {
        self.questions.is_some()
    }
}
