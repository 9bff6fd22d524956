//! What stands below the divider: the status, whatever waits for the user, and the turns.

use tokio::time::Instant;

use super::State;
use crate::host::ApprovalKind;
use crate::host::approvals::Pending;
use crate::lsp::server::Server;
use crate::text::display::{counted, fenced};

const LINES_SHOWN: usize = 400;

impl Server {
    pub(super) fn body(&self, state: &State, status: &str, pending: &[Pending]) -> String {
        let mut parts =
            vec![format!("*{status}{}*\n", if state.view.running { " · working…" } else { "" })];
        if let Some(context) = &state.context {
            let lines = context.lines.map(|(first, last)| {
                if first == last { format!(":{first}") } else { format!(":{first}-{last}") }
            });
            parts.push(format!(
                "Your next message is about `{}{}`.\n",
                self.agent.workspace.display(&context.path),
                lines.unwrap_or_default()
            ));
        }
        if let Some((at, what)) = &state.retry {
            parts.push(format!(
                "**Retrying in {} s** {what}\n",
                at.saturating_duration_since(Instant::now()).as_secs_f32().ceil()
            ));
        }
        parts.extend(pending.iter().map(|entry| waiting(entry, pending.len() > 1)));
        if state.hunks > 0 {
            parts.push(format!(
                "{} to review: keep or reject with code actions.\n",
                counted(state.hunks, "change")
            ));
        }
        let (mut lines, mut shortened) = (0, state.shortened);
        for turn in state.view.turns_newest_first() {
            shortened |= lines > LINES_SHOWN;
            if lines <= LINES_SHOWN {
                lines += turn.lines().count();
                parts.push(turn);
            }
        }
        if lines == 0 {
            parts.push(
                "Ask anything. `@path` attaches a file, and `/help` lists the commands.\n"
                    .to_owned(),
            );
        }
        parts.extend(shortened.then(|| {
            "*Older parts are left out here; `/export` writes the whole chat.*\n".to_owned()
        }));
        parts.join("\n")
    }
}

/// Commands need an id only to choose among several.
fn waiting(pending: &Pending, with_id: bool) -> String {
    let request = &pending.request;
    let options: String = request.options.iter().map(|option| format!("- {option}\n")).collect();
    let explained = match request.kind {
        ApprovalKind::Wait => {
            format!(
                "{}\nIn Helix, `:wa` saves, and `:reload` reloads the current file.\n",
                request.detail
            )
        }
        ApprovalKind::Question => {
            format!(
                "{}\n{options}\nPick an answer from the code actions, or write one above first.\n",
                request.detail
            )
        }
        _ => format!(
            "{}Risk {}: {}.\nApprove or reject with a code action. To give a reason, write it above first.\n",
            fenced(request.language(), &request.detail),
            request.risk.name(),
            request.reason
        ),
    };
    let id = if with_id { format!(" ({})", pending.id) } else { String::new() };
    format!("# Waiting for you: {}{id}\n\n{explained}", request.title)
}
