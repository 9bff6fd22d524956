//! Runs a command that is no tool call, and shows and audits it like one.

use std::time::Instant;

use anyhow::Result;

use crate::chat::lifecycle::services::ChatServices;
use crate::chat::turn::audit;
use crate::chat::turn::slow_calls::reporting_time;
use crate::commands::{Command, Ran};
use crate::host::{Event, Level};
use crate::permissions::{Caller, Reach};
use crate::process::Exit;
use crate::text::display::{head_and_tail, one_line};

const MAX_SHOWN_BYTES: usize = 4000;

/// `shown` is the line with its folder. Outside a turn, where nothing can show a call, pass `is_in_turn` as false.
pub async fn run(
    chat: &ChatServices,
    caller: &Caller,
    command: Command,
    shown: &str,
    is_in_turn: bool,
) -> Result<Ran> {
    let (call_id, tool) =
        (format!("{}-own-{:08x}", caller.turn_id, fastrand::u32(..)), caller.tool.clone());
    let events = is_in_turn.then(|| caller.events.clone());
    let emit =
        move |event| events.iter().zip([event]).for_each(|(events, event)| events.emit(event));
    emit(Event::ToolStarted {
        call_id: call_id.clone(),
        tool: tool.clone(),
        title: one_line(shown, 200),
    });
    let (start, id, emit_output) = (Instant::now(), call_id.clone(), emit.clone());
    let live = move |text| emit_output(Event::ToolOutput { call_id: id.clone(), text });
    let running = chat.runner.run(caller, command, live);
    let ran = if is_in_turn { reporting_time(caller, running).await } else { running.await };
    caller.learn_secrets(Reach::NearTheTop).await;
    let (ok, summary, output) = match &ran {
        Ok(Ran { finished, hidden_failures, .. }) => {
            let hidden = hidden_failures
                .first()
                .map(|it| format!(", but `{}` failed", one_line(&it.command, 60)));
            let ok = finished.exit == Exit::Code(0) && hidden.is_none();
            (ok, finished.exit.to_string() + &hidden.unwrap_or_default(), finished.output.clone())
        }
        Err(_) if caller.cancel.is_cancelled() => (false, "stopped".to_owned(), String::new()),
        Err(error) => (false, "failed".to_owned(), format!("{error:#}")),
    };
    let outcome = match () {
        () if ok => audit::Outcome::Ok,
        () if caller.cancel.is_cancelled() => audit::Outcome::Cancelled,
        () => audit::Outcome::Error,
    };
    let entry = audit::AuditEntry::new(caller, shown.to_owned(), None, outcome, start.elapsed());
    if let Err(error) = audit::append(entry) {
        caller
            .notice(Level::Warning, format!("This call is missing from the audit log: {error:#}"));
    }
    let output = head_and_tail(&output, MAX_SHOWN_BYTES).into_owned();
    emit(Event::ToolFinished { call_id, tool, ok, summary, output, diff: None, path: None });
    ran
}
