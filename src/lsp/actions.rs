//! Code actions, hover and completion.

use std::path::Path;

use serde_json::{Value, json};
use tower_lsp::lsp_types::*;

use super::convert::{is_foreign, path_of};
use super::server::Server;
use crate::changes::review::Hunk;
use crate::chat::completion;
use crate::host::{ApprovalKind, Decision};
use crate::log::LogError;
use crate::os::paths;
use crate::text::diff;
use crate::text::display::{escape, fenced, one_line};

/// A title, and the prompt that it sends.
const TASKS: &[(&str, &str)] = &[
    ("Explain", "Explain this."),
    ("Fix", "Fix the problem here."),
    ("Write tests", "Write tests for this code, in the style of the project's other tests."),
    ("Document", "Add documentation comments to this code, in the project's style."),
];

#[derive(Default)]
struct Menu(Vec<CodeActionOrCommand>);

impl Menu {
    /// All have the same kind, so that editors keep their order.
    fn add(&mut self, title: &str, command: &str, arguments: Value) {
        let title = format!("bufmate: {title}");
        let command = Command {
            title: title.clone(),
            command: format!("bufmate.{command}"),
            arguments: arguments.as_array().cloned(),
        };
        self.0.push(CodeAction { title, command: Some(command), ..CodeAction::default() }.into());
    }
}

/// The first entry never changes, so that a habitual Enter cannot approve anything.
pub fn code_actions(server: &Server, params: CodeActionParams) -> Option<CodeActionResponse> {
    // Editors apply actions of a requested kind unasked, as on save.
    if params.context.only.is_some_and(|kinds| !kinds.is_empty()) {
        return None;
    }
    let (uri, range) = (params.text_document.uri, params.range);
    let named = path_of(&uri)?;
    let mut menu = Menu::default();
    if server.chat_file.text_at(&named).is_some() {
        menu.add("Send", "send", json!([]));
        add_approvals(server, &mut menu);
        add_turn_actions(server, &mut menu);
        add_review(server, &mut menu, None);
        menu.add("New chat", "ask", json!(["/new"]));
        return Some(menu.0);
    }

    let path = paths::real(&named);
    let diagnostics: Vec<Diagnostic> =
        params.context.diagnostics.into_iter().filter(is_foreign).collect();
    let has_subject = range.start != range.end || !diagnostics.is_empty();
    let context = json!({"uri": uri, "selection": range, "diagnostics": diagnostics});
    let own_view = server.editor.profile.glue.chat;
    let mut pressing = Menu::default();
    add_approvals(server, &mut pressing);
    add_review(server, &mut pressing, Some((&path, &uri, range)));
    // VS Code would show a light bulb on every line.
    if own_view
        && !has_subject
        && pressing.0.is_empty()
        && params.context.trigger_kind == Some(CodeActionTriggerKind::AUTOMATIC)
    {
        return None;
    }
    if server.chats.approvals.pending().is_empty() {
        *server.whereabouts.lock() = Some((named, range.start.line as usize));
    }
    match own_view {
        true => menu.add("Ask…", "prompt", json!([{"context": context}])),
        false => menu.add("Ask…", "openChat", json!([context])),
    }
    menu.0.extend(pressing.0);
    for (title, text) in TASKS {
        match own_view {
            true => menu.add(title, "prompt", json!([{"text": text, "context": context}])),
            false => menu.add(title, "ask", json!([text, context])),
        }
    }
    if !own_view {
        add_turn_actions(server, &mut menu);
    }
    Some(menu.0)
}

fn add_approvals(server: &Server, menu: &mut Menu) {
    let written = server.chat_file.prompt().map(|prompt| prompt.text);
    for pending in server.chats.approvals.pending() {
        let (id, request) = (&pending.id, &pending.request);
        let title = one_line(&request.title, 60);
        let is_question = request.kind == ApprovalKind::Question;
        for answer in request.options.iter().chain(written.iter().filter(|_| is_question)) {
            menu.add(&format!("Answer “{}”", one_line(answer, 60)), "approve", json!([id, answer]));
        }
        let offers = |decision| request.choices.iter().any(|choice| choice.decision == decision);
        if offers(Decision::Once) && !is_question {
            menu.add(&format!("Approve: {title}"), "approve", json!([id]));
        }
        match request.kind {
            ApprovalKind::Wait => menu.add(&format!("Skip: {title}"), "reject", json!([id])),
            _ => menu.add(&format!("Reject: {title}"), "reject", json!([id])),
        }
        if let Some(reason) = written.as_ref().filter(|_| !is_question) {
            menu.add(
                &format!("Reject, saying “{}”", one_line(reason, 40)),
                "reject",
                json!([id, reason]),
            );
        }
        if let Some(plan) = request
            .path
            .as_ref()
            .filter(|_| request.tool == "ExitPlanMode" && request.kind == ApprovalKind::Other)
        {
            menu.add("Edit the plan", "openFile", json!([plan]));
        }
        // The wider grants come last, so that the way to Reject does not lead over them.
        for choice in request
            .choices
            .iter()
            .filter(|choice| !matches!(choice.decision, Decision::Once | Decision::Deny))
        {
            menu.add(&one_line(&choice.label, 90), "approve", json!([id, choice.decision]));
        }
    }
}

fn add_turn_actions(server: &Server, menu: &mut Menu) {
    let chats = &server.chats;
    if chats.open_chats().iter().any(|chat| chat.is_running()) {
        return menu.add("Stop", "stop", json!([]));
    }
    let Some(chat) = server.current() else { return };
    if chats.ledger.can_undo(chat.id()) {
        menu.add("Revert the last turn", "revertTurn", json!([]));
    }
    if chats.ledger.can_redo(chat.id()) {
        menu.add("Redo what was reverted", "ask", json!(["/redo"]));
    }
}

fn add_review(server: &Server, menu: &mut Menu, place: Option<(&Path, &Url, Range)>) {
    let hunks = server.hunks();
    let is_landed = |hunk: &&Hunk| hunk.has_landed();
    let mut pair = |what: &str, arguments: Value| {
        menu.add(&format!("Keep {what}"), "keepChange", arguments.clone());
        menu.add(&format!("Reject {what}"), "rejectChange", arguments);
    };
    let mut from = json!([]);
    if let Some((path, uri, range)) = place {
        from = json!([uri, range.start.line.saturating_add(1)]);
        let here = hunks.iter().find(|hunk| covers(hunk, path, range.start.line));
        if let Some(hunk) = here {
            pair("this change", json!([hunk.id]));
        }
        if hunks.iter().filter(is_landed).filter(|hunk| hunk.path == path).count()
            > usize::from(here.is_some())
        {
            pair("the changes in this file", json!([uri]));
        }
        if server.editor.profile.glue.chat && here.is_none() {
            return;
        }
    }
    // With an edit pending, "all" would approve it too.
    if !hunks.is_empty() && hunks.iter().all(|hunk| is_landed(&hunk)) {
        pair("all changes", json!([]));
    }
    if !hunks.is_empty() {
        menu.add("Go to the next change", "nextChange", from.clone());
        menu.add("Go to the previous change", "previousChange", from);
    }
}

pub fn hover(server: &Server, at: &TextDocumentPositionParams) -> Option<Hover> {
    let path = paths::real(&path_of(&at.text_document.uri)?);
    let hunk = server.hunks().into_iter().find(|hunk| covers(hunk, &path, at.position.line))?;
    let verb = if hunk.has_landed() { "changed" } else { "proposes" };
    let shown = fenced("diff", &escape(&diff::hunk(&hunk.old_text, &hunk.new_text)));
    Some(Hover {
        contents: HoverContents::Markup(MarkupContent {
            kind: MarkupKind::Markdown,
            value: format!("bufmate {verb}:\n\n{shown}"),
        }),
        range: None,
    })
}

pub async fn completion(
    server: &Server,
    at: &TextDocumentPositionParams,
) -> Option<CompletionResponse> {
    let text = server.chat_file.text_at(&path_of(&at.text_document.uri)?)?;
    let before = text
        .slice(..server.editor.converter.chars(&text, Range::new(at.position, at.position)).end)
        .to_string();
    let found = completion::complete(&server.chats, server.current().as_ref(), &before)
        .await
        .or_log("cannot complete")?;
    let replaced = crate::text::edits::Replacement {
        range: before.len() - found.replace.len()..before.len(),
        text: String::new(),
    };
    let range = Range::new(
        server.editor.converter.text_edits(&before, &[replaced])[0].range.start,
        at.position,
    );
    let items = found.items.into_iter().enumerate().map(|(rank, item)| CompletionItem {
        text_edit: Some(TextEdit { range, new_text: item.label.clone() }.into()),
        sort_text: Some(format!("{rank:03}")),
        detail: Some(item.detail).filter(|detail| !detail.is_empty()),
        kind: Some(if item.label.starts_with('@') {
            CompletionItemKind::FILE
        } else {
            CompletionItemKind::KEYWORD
        }),
        label: item.label,
        ..CompletionItem::default()
    });
    Some(CompletionResponse::List(CompletionList { is_incomplete: true, items: items.collect() }))
}

fn covers(hunk: &Hunk, path: &Path, line: u32) -> bool {
    hunk.path == path
        && (hunk.start_line..hunk.start_line + hunk.line_count.max(1)).contains(&(line as usize))
}
