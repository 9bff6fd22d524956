//! Releases a chat's resources when it closes.

use crate::chat::lifecycle::chats::ClosedChat;
use crate::chat::lifecycle::handle::CloseReason;
use crate::chat::transcript::{self, Record};
use crate::commands::tasks::{self, Task};
use crate::host::Level;
use crate::text::display::{counted, one_line};

use super::Chat;

impl Chat {
    /// Stops the chat's jobs and browser, frees its memory, and unlocks its transcript.
    pub async fn close(mut self) {
        self.side_cancel.cancel();
        let browser = self.context.browser.clone();
        self.context.chats.closing_browsers.spawn(async move { browser.close_window().await });
        self.pending_review.withdraw().await;
        while self.side_tasks.join_next().await.is_some() {}
        if self.closing != Some(CloseReason::ShuttingDown) {
            self.stop_jobs().await;
            if self.context.permissions.draft().is_waiting() && transcript::exists(&self.context.id)
            {
                let text = format!("the chat you left has a draft: /resume {}", self.context.id);
                self.context.chats.user.announce(Level::Warning, &text);
            }
        }
        // A job's last changes must be recorded now, or the user's later ones could pass for them.
        let tasks = &self.context.tasks;
        tasks.stop_all();
        self.context.runner.working_copy.end().await;
        tasks.until(|| !tasks.has_running(tasks::Kind::Command)).await;
        let Self { context, shared, conversation, turns_started, .. } = self;
        let chats = context.chats.clone();
        chats.ledger.close(&context.id);
        context.transcript.close();
        let choices = context.permissions.choices();
        drop((context, conversation));
        chats.mark_closed(ClosedChat { id: shared.id.clone(), choices, turns: turns_started });
        shared.closed.cancel();
    }

    async fn stop_jobs(&mut self) {
        let context = self.context.clone();
        let jobs: Vec<Task> = context.tasks.list().into_iter().filter(Task::is_running).collect();
        context.tasks.stop_all();
        context.tasks.until(|| !context.tasks.has_running(tasks::Kind::Command)).await;
        self.publish_state();
        for text in context.tasks.take_endings() {
            context.transcript.write(Record::Note { text });
        }
        if let Some(first) = jobs.first() {
            let (count, title) = (counted(jobs.len(), "job"), one_line(&first.title, 20));
            let text = format!("stopped {count} of the chat you left: {title}");
            context.chats.user.announce(Level::Warning, &text);
        }
    }
}
