//! A chat's background jobs, background sub-agents and to-do items.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::host::RunningTask;
use crate::log::LogError;
use crate::process::Printout;
use crate::text::display::one_line;

const MAX_TASKS: usize = 500;
const MAX_RUNNING: usize = 16;
const MAX_TITLE_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    InProgress,
    #[serde(alias = "done")]
    Completed,
    Failed,
    #[serde(alias = "cancelled", alias = "deleted")]
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Todo,
    Command,
    Agent,
}

/// Transcripts hold these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: usize,
    pub kind: Kind,
    pub title: String,
    pub status: Status,
}

impl Task {
    pub fn is_running(&self) -> bool {
        self.kind != Kind::Todo && self.status == Status::InProgress
    }

    pub fn is_open(&self) -> bool {
        matches!(self.status, Status::Pending | Status::InProgress)
    }

    /// A Markdown checklist item.
    pub fn line(&self) -> String {
        let kind = ["", "command: ", "agent: "][self.kind as usize];
        let status = ["", " (in progress)", "", " (failed)", " (stopped)"][self.status as usize];
        format!(
            "- [{}] {}. {kind}{}{status}",
            if self.status == Status::Completed { "x" } else { " " },
            self.id,
            self.title
        )
    }
}

struct TaskEntry {
    task: Task,
    printout: Arc<Mutex<Printout>>,
    stop: CancellationToken,
}

/// Owns one chat's tasks, and the output that the model has yet to read.
#[derive(Default)]
pub struct Tasks {
    entries: Mutex<Vec<TaskEntry>>,
    /// Notices of ended tasks that the model has not been given yet.
    endings: Mutex<Vec<String>>,
    changed: watch::Sender<()>,
}

impl Tasks {
    /// Jobs that were running ended with the process that ran them.
    pub fn restore(&self, tasks: Vec<Task>) {
        for mut task in tasks {
            if task.is_running() {
                task.status = Status::Stopped;
                self.endings.lock().push(format!(
                    "Task {} ({}) was interrupted when bufmate ended.",
                    task.id, task.title
                ));
            }
            self.entries.lock().push(TaskEntry {
                task,
                printout: no_output(),
                stop: CancellationToken::new(),
            });
        }
    }

    /// A job must end when `stop` is cancelled, and then call `end`.
    pub fn add(&self, kind: Kind, title: &str, stop: CancellationToken) -> Result<usize> {
        self.add_with_output(kind, title, stop, no_output())
    }

    pub(super) fn ensure_room(&self, kind: Kind) -> Result<()> {
        ensure_room(&self.entries.lock(), kind)
    }

    pub(super) fn add_with_output(
        &self,
        kind: Kind,
        title: &str,
        stop: CancellationToken,
        printout: Arc<Mutex<Printout>>,
    ) -> Result<usize> {
        let mut entries = self.entries.lock();
        ensure_room(&entries, kind)?;
        let (id, status) = (
            entries.len() + 1,
            if kind == Kind::Todo { Status::Pending } else { Status::InProgress },
        );
        entries.push(TaskEntry {
            task: Task { id, kind, title: one_line(title, MAX_TITLE_BYTES), status },
            printout,
            stop,
        });
        self.changed.send_replace(());
        Ok(id)
    }

    fn with<T>(&self, id: usize, change: impl FnOnce(&mut TaskEntry) -> T) -> Result<T> {
        let mut entries = self.entries.lock();
        let entry = entries.iter_mut().find(|entry| entry.task.id == id);
        let result =
            change(entry.with_context(|| format!("there is no task {id}; TaskList lists them"))?);
        drop(entries);
        self.changed.send_replace(());
        Ok(result)
    }

    pub fn write(&self, id: usize, text: &str) {
        self.with(id, |entry| entry.printout.lock().push(text.as_bytes()))
            .or_log("cannot keep output");
    }

    pub fn end(&self, id: usize, status: Status, report: &str) {
        let ended = self.with(id, |entry| {
            entry.task.status = status;
            self.endings.lock().push(format!("Task {id} ({}) ended: {report}", entry.task.title));
        });
        ended.or_log("cannot end a task");
    }

    /// The task, and its output since the last read.
    pub fn read(&self, id: usize) -> Result<(Task, String)> {
        self.with(id, |entry| {
            let (text, rest) = entry.printout.lock().take();
            (entry.task.clone(), text + &rest.map(|note| format!("\n{note}")).unwrap_or_default())
        })
    }

    /// The task, and all its output. The model has still to read what it has not read.
    pub fn output_so_far(&self, id: usize) -> Result<(Task, String)> {
        self.with(id, |entry| {
            (
                entry.task.clone(),
                String::from_utf8_lossy(&entry.printout.lock().whole()).into_owned(),
            )
        })
    }

    pub fn update(&self, id: usize, status: Option<Status>, title: Option<&str>) -> Result<()> {
        self.with(id, |entry| {
            ensure!(
                entry.task.kind == Kind::Todo,
                "task {id} is a background job, which only TaskStop changes"
            );
            entry.task.status = status.unwrap_or(entry.task.status);
            title.into_iter().for_each(|title| entry.task.title = one_line(title, MAX_TITLE_BYTES));
            Ok(())
        })?
    }

    /// Returns once it has ended.
    pub async fn stop(&self, id: usize) -> Result<()> {
        self.with(id, |entry| {
            entry.stop.cancel();
            if entry.task.kind == Kind::Todo {
                entry.task.status = Status::Stopped;
            }
        })?;
        self.until_ended(id).await;
        Ok(())
    }

    pub fn stop_all(&self) {
        self.entries.lock().iter().for_each(|entry| entry.stop.cancel());
    }

    pub async fn until_ended(&self, id: usize) {
        self.until(|| !self.list().iter().any(|task| task.id == id && task.is_running())).await;
    }

    pub async fn until(&self, mut condition: impl FnMut() -> bool) {
        let mut changes = self.changed.subscribe();
        while !condition() && changes.changed().await.is_ok() {}
    }

    /// Wakes whenever a task is added or changes.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub fn list(&self) -> Vec<Task> {
        self.entries.lock().iter().map(|entry| entry.task.clone()).collect()
    }

    pub fn running(&self) -> Vec<RunningTask> {
        let describe = |Task { id, kind, title, .. }| RunningTask {
            id,
            kind: if kind == Kind::Agent { "agent" } else { "command" }.to_owned(),
            title,
        };
        self.list().into_iter().filter(Task::is_running).map(describe).collect()
    }

    pub fn find_todo(&self, title: &str) -> Option<usize> {
        let title = one_line(title, MAX_TITLE_BYTES);
        let mut tasks = self.list().into_iter();
        tasks.rfind(|task| task.kind == Kind::Todo && task.title == title).map(|task| task.id)
    }

    pub fn has_running(&self, kind: Kind) -> bool {
        self.entries.lock().iter().any(|entry| entry.task.kind == kind && entry.task.is_running())
    }

    pub fn has_endings(&self) -> bool {
        !self.endings.lock().is_empty()
    }

    pub fn take_endings(&self) -> Vec<String> {
        std::mem::take(&mut self.endings.lock())
    }

    pub fn checklist(&self) -> String {
        self.list().iter().map(Task::line).collect::<Vec<_>>().join("\n")
    }
}

fn no_output() -> Arc<Mutex<Printout>> {
    Arc::new(Mutex::new(Printout::new(None)))
}

fn ensure_room(entries: &[TaskEntry], kind: Kind) -> Result<()> {
    ensure!(entries.len() < MAX_TASKS, "a chat can have {MAX_TASKS} tasks; start a new chat");
    let running = entries.iter().filter(|entry| entry.task.is_running()).count();
    ensure!(
        kind == Kind::Todo || running < MAX_RUNNING,
        "{MAX_RUNNING} background tasks are running; stop one with TaskStop"
    );
    Ok(())
}
