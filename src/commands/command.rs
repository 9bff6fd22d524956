//! A command to run, and what comes of it.

use std::path::PathBuf;
use std::time::Duration;

use crate::draft::working_copy::SourceChanges;
use crate::policy::Failure;
use crate::process::Finished;
use crate::sandbox::network::gate::SocketEvent;

/// Why a command runs, which decides what happens around it.
///
/// | | Waits for saves | Sandbox | Changes recorded | Reloads buffers |
/// |---|---|---|---|---|
/// | `Tool` | yes | yes | yes | yes |
/// | `Unconfined` | yes | no | yes | yes |
/// | `Job` | yes | yes | yes | no |
/// | `UnconfinedJob` | yes | no | yes | no |
/// | `RequestedCheck` | yes | yes | yes | no |
/// | `AutomaticCheck` | no | yes | yes | no |
/// | `DraftCheck`, `DraftInstall` | yes | yes | yes | no |
/// | `Guard` | no | no | yes | no |
/// | `Hook` | no | no | yes | yes |
///
/// In a draft nothing is saved or reloaded, and every change joins the draft.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Bash, or a custom tool.
    Tool,
    /// Bash or a custom tool, run again after the user has let it leave the sandbox.
    Unconfined,
    Job,
    UnconfinedJob,
    RequestedCheck,
    /// Nobody should have to save for a check that they did not ask for.
    AutomaticCheck,
    /// bufmate runs one of a draft's checks itself.
    DraftCheck(SourceChanges),
    /// bufmate gives a draft the packages back that it has lost.
    DraftInstall,
    /// A hook before a call.
    Guard,
    Hook,
}

impl Purpose {
    pub(super) fn waits_for_saves(self) -> bool {
        !matches!(self, Self::AutomaticCheck | Self::Guard | Self::Hook)
    }

    /// Hooks are the user's own programs.
    pub(super) fn is_confined(self) -> bool {
        !matches!(self, Self::Unconfined | Self::UnconfinedJob | Self::Guard | Self::Hook)
    }

    /// The model started it, and reads its output.
    pub(super) fn is_models_own(self) -> bool {
        matches!(self, Self::Tool | Self::Unconfined | Self::Job | Self::UnconfinedJob)
    }

    /// Its statuses and its whole output are kept.
    pub(super) fn is_watched(self) -> bool {
        !matches!(self, Self::Guard | Self::Hook)
    }

    pub(super) fn reloads_buffers(self) -> bool {
        matches!(self, Self::Tool | Self::Unconfined | Self::Hook)
    }
}

/// What happens to a command that is still running at its timeout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnTimeout {
    Kill,
    /// It becomes a job.
    BecomeJob,
}

/// A shell command that has been permitted.
#[derive(Clone)]
pub struct Command {
    pub line: String,
    /// `None` for the workspace's first folder.
    pub folder: Option<PathBuf>,
    pub stdin: Option<String>,
    pub timeout: Duration,
    pub overrun: OnTimeout,
    pub purpose: Purpose,
}

impl Command {
    pub fn new(line: &str, timeout: Duration, purpose: Purpose) -> Self {
        let line = line.to_owned();
        Self { line, folder: None, stdin: None, timeout, overrun: OnTimeout::Kill, purpose }
    }
}

pub struct Ran {
    pub finished: Finished,
    /// The task in which the command, or what it left in the background, goes on.
    pub job: Option<usize>,
    /// The commands of the line whose failure its exit code does not show.
    pub hidden_failures: Vec<Failure>,
    /// What the sandbox saw of its sockets.
    pub socket_events: Vec<SocketEvent>,
    /// For the model: what the command could not see, and which buffers are behind it.
    pub notes: Vec<String>,
}
