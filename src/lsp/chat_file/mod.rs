//! The chat as a Markdown buffer, for editors without our glue. Their view does not follow a
//! stream, so the prompt is at the top and the newest turn right under it.

mod body;
pub mod layout;
mod redraw;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};
use parking_lot::Mutex;
use ropey::Rope;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::server::Server;
use crate::agent::view::View;
use crate::agent::{Chat, Context, Prompt};
use crate::config::dirs;
use crate::host::Event;
use crate::os::paths;
use crate::workspace::{SCRATCH_FOLDER, Workspace};
use layout::Drawn;

const TURNS_SHOWN: usize = 20;
const BLOCKS_SHOWN: usize = 60;

#[derive(Default)]
pub struct ChatFile {
    state: Mutex<State>,
    stale: Notify,
    edited: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    /// The chat that commands go to.
    chat_id: Option<String>,
    switch_to: Option<String>,
    view: View,
    shortened: bool,
    retry: Option<(Instant, String)>,
    hunks: usize,
    /// The file, and the lock that keeps a second editor on this project from sharing it.
    claim: Option<(PathBuf, File)>,
    buffer: Option<Buffer>,
    drawn: Drawn,
    context: Option<Context>,
    /// Text to take out of the prompt, because it has been used.
    sent: Option<String>,
    /// The user has been told that the chat is open already.
    reminded: bool,
}

struct Buffer {
    named: PathBuf,
    text: Rope,
    version: i32,
}

impl ChatFile {
    /// Whether the document is a chat file, which the agent then does not see as a buffer.
    pub fn opened(&self, named: &Path, text: &str, version: i32) -> bool {
        if !named.parent().is_some_and(|folder| folder.ends_with(SCRATCH_FOLDER))
            || named.extension().is_none_or(|extension| extension != "md")
        {
            return false;
        }
        let mut state = self.state.lock();
        state.drawn.remember(layout::split(text).1);
        state.buffer =
            Some(Buffer { named: named.to_owned(), text: Rope::from_str(text), version });
        self.refresh();
        true
    }

    pub fn changed(&self, named: &Path, version: i32, edit: impl FnOnce(&mut Rope)) -> bool {
        let mut state = self.state.lock();
        let Some(buffer) = state.buffer.as_mut().filter(|buffer| buffer.named == named) else {
            return false;
        };
        edit(&mut buffer.text);
        buffer.version = version;
        self.edited.send_replace(());
        true
    }

    pub fn closed(&self, named: &Path) {
        self.state.lock().buffer.take_if(|buffer| buffer.named == named);
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().buffer.is_some()
    }

    pub fn is_at(&self, named: &Path) -> bool {
        self.text_at(named).is_some()
    }

    pub fn text_at(&self, named: &Path) -> Option<Rope> {
        self.state
            .lock()
            .buffer
            .as_ref()
            .filter(|buffer| buffer.named == named)
            .map(|buffer| buffer.text.clone())
    }

    pub fn chat_id(&self) -> Option<String> {
        let state = self.state.lock();
        state.switch_to.clone().or(state.chat_id.clone())
    }

    pub fn refresh(&self) {
        self.stale.notify_one();
    }

    pub fn set_hunk_count(&self, count: usize) {
        self.state.lock().hunks = count;
        self.refresh();
    }

    /// Keeps `context` for the next message, and returns whether to show the chat. Helix makes another
    /// split each time and never says what is visible, so an open chat is shown only when asked for twice.
    pub fn invite(&self, context: Option<Context>) -> bool {
        let mut state = self.state.lock();
        let place = |context: &Option<Context>| {
            context.as_ref().map(|context| (context.path.clone(), context.lines))
        };
        let insists = state.reminded && place(&state.context) == place(&context);
        (state.reminded, state.context) = (state.buffer.is_some() && !insists, context);
        self.refresh();
        !state.reminded
    }

    pub fn prompt(&self) -> Option<Prompt> {
        let state = self.state.lock();
        let written = state.drawn.prompt(&state.buffer.as_ref()?.text.to_string());
        let text = written
            .trim()
            .strip_prefix(state.sent.as_deref().unwrap_or_default())
            .unwrap_or(&written)
            .trim();
        (!text.is_empty()).then(|| Prompt { text: text.to_owned(), context: state.context.clone() })
    }

    /// Takes `text` out of the prompt, if that is what it holds.
    pub fn consume(&self, text: &str) {
        if self.prompt().is_some_and(|prompt| prompt.text == text) {
            let mut state = self.state.lock();
            let whole = state
                .buffer
                .as_ref()
                .map(|buffer| state.drawn.prompt(&buffer.text.to_string()).trim().to_owned());
            (state.sent, state.context, state.reminded) = (whole, None, false);
            self.refresh();
        }
    }

    pub fn show(&self, chat_id: &str, event: &Event) {
        let mut state = self.state.lock();
        if state.chat_id.as_deref() == Some(chat_id) {
            state.view.apply(event);
            state.shortened |= state.view.keep_last(TURNS_SHOWN, BLOCKS_SHOWN);
            state.retry = None;
            match event {
                Event::ChatSwitched { to } => state.switch_to = Some(to.clone()),
                Event::Retry { attempt, delay_ms, reason } => {
                    state.retry = Some((
                        Instant::now() + Duration::from_millis(*delay_ms),
                        format!("(attempt {attempt}): {reason}"),
                    ));
                }
                _ => {}
            }
        }
        if state.buffer.is_some() || state.switch_to.is_some() {
            self.refresh();
        }
    }
}

impl Server {
    /// Makes `chat` the one that commands go to and that the chat file shows.
    pub fn follow(&self, chat: &Chat) -> Result<()> {
        if self.chat_file.state.lock().chat_id.as_deref() == Some(chat.id()) {
            self.chat_file.state.lock().switch_to = None;
            return Ok(());
        }
        chat.with_events(|events| {
            let mut state = self.chat_file.state.lock();
            (state.chat_id, state.switch_to, state.view) =
                (Some(chat.id().to_owned()), None, View::default());
            events.iter().for_each(|event| state.view.apply(event));
            state.shortened = state.view.keep_last(TURNS_SHOWN, BLOCKS_SHOWN);
            self.chat_file.refresh();
        })
    }

    pub fn open_chat_file(&self) -> Result<()> {
        let mut state = self.chat_file.state.lock();
        let path = match (&state.buffer, &state.claim) {
            (Some(buffer), _) => paths::real(&buffer.named),
            (None, Some((path, _))) if path.exists() => path.clone(),
            _ => {
                state.claim = None;
                state
                    .claim
                    .insert(claim(&self.agent.workspace).context("cannot create the chat file")?)
                    .0
                    .clone()
            }
        };
        self.editor.show_document(&path, 0, false)
    }
}

fn claim(workspace: &Workspace) -> Result<(PathBuf, File)> {
    let folder = workspace.scratch_folder()?;
    for number in 1..100 {
        let path = folder.join(if number == 1 {
            "chat.md".to_owned()
        } else {
            format!("chat-{number}.md")
        });
        let lock = dirs::open_private_log(
            &dirs::state()
                .join("locks")
                .join(crate::text::digest(path.as_os_str().as_encoded_bytes())),
        )?;
        if !path.is_symlink() && lock.try_lock().is_ok() {
            if !path.exists() {
                dirs::write_private(&path, Drawn::default().redraw("", None, "").as_bytes())?;
            }
            return Ok((path, lock));
        }
    }
    anyhow::bail!("too many editors are open on this project")
}
