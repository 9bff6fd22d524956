//! A guest is another agent that uses this editor's tools. It gets a chat, in which bufmate runs no
//! model.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use crate::chat::context::prompt::EditorContext;
use crate::model::{Content, ToolDefinition};
use crate::policy::Action;
use crate::text::display::one_line;
use crate::tools::{self, AnyTool, NoInput, Output, PlannedAction, Spec, Tool, ToolContext};

const READ_ONLY_TOOLS: &[&str] = &["Read", "Glob", "Grep", "Diagnostics", "Navigate", "TaskGet"];
const MUTATING_TOOLS: &[&str] =
    &["Edit", "Write", "ApplyPatch", "Move", "Delete", "Rename", "Bash", "TaskStop"];
pub const SELECTION: &str = "Selection";
const MAX_NAME_BYTES: usize = 30;

/// Owns a guest's queue of tool calls, and the flags that end its turn.
pub struct Guest {
    pub name: String,
    state: watch::Sender<GuestState>,
}

#[derive(Default)]
struct GuestState {
    waiting: VecDeque<GuestCall>,
    is_calling: bool,
    /// The user needs the chat, so the turn ends without waiting for more calls.
    must_yield: bool,
    has_left: bool,
    /// When the user last stopped it, or refused to let it go on.
    stopped_at: Option<Instant>,
}

pub struct GuestCall {
    pub tool: String,
    pub input: Value,
    /// Where the user is, for the Selection tool.
    pub place: Option<EditorContext>,
    /// Takes the result, and whether it is an error. Dropping the receiver cancels the call.
    pub reply: oneshot::Sender<(Content, bool)>,
}

pub fn may_use(tool: &str) -> bool {
    READ_ONLY_TOOLS.contains(&tool) || MUTATING_TOOLS.contains(&tool)
}

/// The tools that a guest is offered, each with whether it can change anything.
pub fn definitions() -> Vec<(ToolDefinition, bool)> {
    let mut all = tools::built_in(Arc::default());
    all.retain(|tool| may_use(&tool.spec().name));
    all.push(Arc::new(Selection(None)));
    let described = all.iter().map(tools::define);
    described.map(|tool| (tool.clone(), MUTATING_TOOLS.contains(&&*tool.name))).collect()
}

impl Guest {
    pub fn new(name: &str) -> Arc<Self> {
        let name = name.trim().trim_end_matches("-mcp-client");
        let name = one_line(if name.is_empty() { "another agent" } else { name }, MAX_NAME_BYTES);
        Arc::new(Self { name, state: watch::Sender::default() })
    }

    pub fn leave(&self) {
        self.state.send_modify(|state| state.has_left = true);
    }

    pub fn has_left(&self) -> bool {
        self.state.borrow().has_left
    }

    pub fn push(&self, call: GuestCall) {
        self.state.send_modify(|state| state.waiting.push_back(call));
    }

    pub fn is_waiting(&self) -> bool {
        !self.state.borrow().waiting.is_empty()
    }

    /// Asks the guest's turn to end, so that the user can have the chat. Returns false if a call is
    /// running.
    pub fn try_yield(&self) -> bool {
        self.state.send_if_modified(|state| {
            state.must_yield = !state.is_calling;
            state.must_yield
        })
    }

    /// Waits up to `pause` for the next call, which counts as running until `end_call`. Returns
    /// `None` when the turn should end.
    pub async fn next_call(&self, pause: Duration) -> Option<GuestCall> {
        let is_due =
            |state: &GuestState| !state.waiting.is_empty() || state.must_yield || state.has_left;
        let mut changes = self.state.subscribe();
        drop(tokio::time::timeout(pause, changes.wait_for(is_due)).await);
        let mut next = None;
        self.state.send_modify(|state| {
            next = state.waiting.pop_front_if(|_| !state.must_yield);
            state.is_calling = next.is_some();
        });
        next
    }

    pub fn end_call(&self) {
        self.state.send_modify(|state| state.is_calling = false);
    }

    /// Ends the turn. If there is a `failure`, every queued call is refused with that message.
    pub fn end_turn(&self, failure: Option<&str>) {
        self.state.send_modify(|state| {
            (state.is_calling, state.must_yield) = (false, false);
            if let Some(why) = failure {
                state.waiting.drain(..).for_each(|call| call.refuse(why));
            }
        });
    }

    pub fn set_stopped(&self, is_stopped: bool) {
        self.state.send_modify(|state| state.stopped_at = is_stopped.then(Instant::now));
    }

    pub fn was_stopped_within(&self, time: Duration) -> bool {
        self.state.borrow().stopped_at.is_some_and(|at| at.elapsed() < time)
    }
}

impl GuestCall {
    pub fn refuse(self, why: &str) {
        // The guest may have stopped waiting.
        drop(self.reply.send((format!("Nothing was done: {why}").into(), true)));
    }

    pub fn selection(&self) -> Option<Arc<dyn AnyTool>> {
        (self.tool == SELECTION).then(|| Arc::new(Selection(self.place.clone())) as _)
    }
}

struct Selection(Option<EditorContext>);

#[async_trait]
impl Tool for Selection {
    type Input = NoInput;

    fn spec(&self) -> Spec {
        Spec {
            name: SELECTION.into(),
            description: "The file that the user is in, and the text that they have selected. Use it when they say \"this\" or \"here\".".into(),
            boundary: "Read rules apply to the file.",
            failure: "It says so if the editor has reported no place.",
            audit: "the file",
            read_only: true,
        }
    }

    async fn plan_action(&self, _: &NoInput, context: &ToolContext) -> Result<PlannedAction> {
        Ok(PlannedAction::free(
            self.0.as_ref().map(|it| it.name(&context.workspace)).unwrap_or_default(),
        ))
    }

    async fn run(&self, _: NoInput, _: &Action, context: &ToolContext) -> Result<Output> {
        let Some(place) = &self.0 else {
            return Ok(Output::new("The editor has not said where the user is. Ask them.", "none"));
        };
        let Some(text) = place.describe(context) else {
            anyhow::bail!("Denied: the user is in a file that the rules keep from you.");
        };
        let mut output = Output::new(text, "sent");
        if !context.workspace.abilities().reports_cursor {
            output.note("[This is from when they last opened the editor's code actions, or a bufmate prompt. They may have moved since.]".to_owned());
        }
        Ok(output)
    }
}
