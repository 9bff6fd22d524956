//! What a chat lets go of when it is left.

use crate::chat::chats::Dormant;
use crate::chat::handle::Closing;
use crate::chat::transcript::{self, Record};
use crate::commands::tasks::{self, Task};
use crate::host::Level;
use crate::text::display::{counted, one_line};

use super::Chat;

impl Chat {
    /// Lets go of the chat's jobs, browser, memory and lock.
    pub(super) async fn close(mut self) {
        self.side_cancel.cancel();
        self.offer.withdraw().await;
        while self.side_tasks.join_next().await.is_some() {}
        if self.closing != Some(Closing::ShuttingDown) {
            self.stop_jobs().await;
            if self.context.permissions.draft().is_waiting() && transcript::exists(&self.context.id)
            {
                let text = format!("the chat you left has a draft: /resume {}", self.context.id);
                self.context.chats.user.announce(Level::Warning, &text);
            }
        }
        self.context.runner.drafting.end().await;
        let Self { context, shared, conversation, turns_started, .. } = self;
        let chats = context.chats.clone();
        chats.ledger.close(&context.id);
        context.transcript.close();
        let choices = context.permissions.choices();
        drop((context, conversation));
        chats.retire(Dormant { id: shared.id.clone(), choices, turns: turns_started });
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
