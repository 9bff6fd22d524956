//! Code actions, hover and completion.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use tower_lsp::lsp_types::*;

use super::chat_file::OTHER_CHATS_SHOWN;
use super::convert::{is_foreign, path_of};
use super::server::{Server, is_subject};
use crate::changes::review::Hunk;
use crate::chat::overview::{Action, State};
use crate::chat::slash::completion;
use crate::chat::transcript::prompt_history;
use crate::host::{
    ApprovalKind, DRAFT_TOOL, Decision, FAILED_CHECKS_TOOL, FileOperation, OVERLAP_TOOL,
};
use crate::log::LogError;
use crate::os::paths;
use crate::text::diff;
use crate::text::display::{escape, fenced, one_line};
use crate::workspace::DraftFiles;

/// The title of each predefined code action, and the prompt that it sends.
const PRESET_PROMPTS: &[(&str, &str)] = &[
    ("Explain", "Explain this."),
    ("Fix", "Fix the problem here."),
    ("Write tests", "Write tests for this code, in the style of the project's other tests."),
    ("Document", "Add documentation comments to this code, in the project's style."),
];

#[derive(Default)]
struct Menu(Vec<CodeActionOrCommand>);

impl Menu {
    /// Adds an action. None has a `kind`, so that editors keep them in this order.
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
    // Offer nothing when specific kinds are requested, because editors apply such actions unasked,
    // as on save.
    if params.context.only.is_some_and(|kinds| !kinds.is_empty()) {
        return None;
    }
    let (uri, range) = (params.text_document.uri, params.range);
    let named = path_of(&uri)?;
    let mut menu = Menu::default();
    if server.chat_file.text_at(&named).is_some() {
        menu.add("Send", "send", json!([]));
        add_approvals(server, &mut menu);
        add_draft_actions(server, &mut menu);
        add_files_of_approvals(server, &mut menu);
        add_turn_actions(server, &mut menu);
        add_review(server, &mut menu, None);
        menu.add("New chat", "ask", json!(["/new"]));
        add_other_chats(server, &mut menu);
        return Some(menu.0);
    }

    let path = paths::real(&named);
    let diagnostics: Vec<Diagnostic> =
        params.context.diagnostics.into_iter().filter(is_foreign).collect();
    let has_subject = range.start != range.end || !diagnostics.is_empty();
    let context = json!({"uri": uri, "selection": range, "diagnostics": diagnostics});
    let own_view = server.editor.profile.glue.chat;
    let mut urgent = Menu::default();
    add_approvals(server, &mut urgent);
    add_review(server, &mut urgent, Some((&path, &uri, range)));
    // Offer nothing for an automatic request with no subject, or VS Code would show a light bulb on
    // every line.
    if own_view
        && !has_subject
        && urgent.0.is_empty()
        && params.context.trigger_kind == Some(CodeActionTriggerKind::AUTOMATIC)
    {
        return None;
    }
    if server.chats.questions_in_view().is_empty() && is_subject(&path) {
        *server.last_position.lock() = Some((named, range.start.line as usize));
    }
    if !server.editor.profile.glue.context && is_subject(&path) {
        let given = super::protocol::context_if_object(&context).or_log("cannot read a place");
        *server.last_selection.lock() = given.flatten().and_then(|it| server.editor_context(it));
    }
    match own_view {
        true => menu.add("Ask…", "prompt", json!([{"context": context}])),
        false => menu.add("Ask…", "openChat", json!([context])),
    }
    menu.0.extend(urgent.0);
    let is_drafted =
        |draft: &Arc<dyn DraftFiles>| draft.version(&path).is_some_and(|now| now.is_some());
    if server.current().is_some_and(|chat| is_drafted(chat.permissions().draft())) {
        menu.add("Edit this file in the draft", "openInDraft", json!([uri, range.start.line + 1]));
    }
    if !is_subject(&path) {
        return Some(menu.0);
    }
    match own_view {
        true => menu.add("Rewrite…", "promptRewrite", json!([{"context": context}])),
        false => menu.add("Rewrite…", "rewrite", json!(["", context])),
    }
    // Helix's cursor is a selection of one character.
    let is_selection = server
        .chats
        .workspace
        .documents
        .get(&path)
        .is_some_and(|buffer| server.editor.converter.chars(&buffer.text, range).len() > 1);
    let applies = |title: &str| match title {
        "Fix" => !diagnostics.is_empty(),
        "Explain" => own_view || is_selection || !diagnostics.is_empty(),
        _ => own_view || is_selection,
    };
    for (title, text) in PRESET_PROMPTS.iter().filter(|(title, _)| applies(title)) {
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
    for pending in server.chats.questions_in_view() {
        let (id, request) = (&pending.id, &pending.request);
        let title = one_line(&request.title, 60);
        let is_question = request.kind == ApprovalKind::Question;
        for answer in request.options.iter().chain(written.iter().filter(|_| is_question)) {
            menu.add(&format!("Answer “{}”", one_line(answer, 60)), "approve", json!([id, answer]));
        }
        let offers = |decision| request.choices.iter().any(|choice| choice.decision == decision);
        let own_label = |decision| {
            let choice = request.choices.iter().find(|choice| choice.decision == decision);
            choice
                .filter(|_| {
                    [DRAFT_TOOL, OVERLAP_TOOL, FAILED_CHECKS_TOOL].contains(&&*request.tool)
                })
                .map(|choice| choice.label.as_str())
        };
        if offers(Decision::Once) && !is_question {
            let yes = own_label(Decision::Once).unwrap_or("Approve");
            menu.add(&format!("{yes}: {title}"), "approve", json!([id]));
        }
        let no = if request.kind == ApprovalKind::Wait { "Skip" } else { "Reject" };
        menu.add(
            &format!("{}: {title}", own_label(Decision::Deny).unwrap_or(no)),
            "reject",
            json!([id]),
        );
        if let Some(reason) = written.as_ref().filter(|_| !is_question) {
            let verb = if request.tool == DRAFT_TOOL { "Reply" } else { "Reject, saying" };
            menu.add(&format!("{verb} “{}”", one_line(reason, 40)), "reject", json!([id, reason]));
        }
        if let Some(plan) = request
            .path
            .as_ref()
            .filter(|_| request.tool == "ExitPlanMode" && request.kind == ApprovalKind::Other)
        {
            menu.add("Edit the plan", "openFile", json!([plan]));
        }
        // The broader grants come last, so that the user need not move past them to reach Reject.
        for choice in request
            .choices
            .iter()
            .filter(|choice| !matches!(choice.decision, Decision::Once | Decision::Deny))
        {
            menu.add(&one_line(&choice.with_rule(), 90), "approve", json!([id, choice.decision]));
        }
    }
}

const ACCEPT_NOW: &str = "Accept without waiting for the checks";

fn add_draft_actions(server: &Server, menu: &mut Menu) {
    let pending = server.chats.questions_in_view();
    let Some(review) =
        pending.iter().find(|it| it.request.tool == DRAFT_TOOL).map(|it| it.remaining())
    else {
        return;
    };
    if review.results.iter().any(|result| result.outdated.is_some()) {
        menu.add(ACCEPT_NOW, "ask", json!(["/accept now"]));
    }
    if review.results.iter().any(|result| result.running) {
        menu.add("Stop the checks", "stop", json!([]));
    } else if !review.results.is_empty() {
        menu.add("Run the checks again", "ask", json!(["/check"]));
    }
    if review.can_keep_checks {
        menu.add("Keep these checks for the project", "ask", json!(["/check keep"]));
    }
    for (result, output) in review.results.iter().filter_map(|it| Some((it, it.output.as_ref()?))) {
        menu.add(
            &format!("Output of {}", one_line(&result.command, 50)),
            "openFile",
            json!([output]),
        );
    }
    let mut files: Vec<_> = review
        .files
        .iter()
        .filter(|it| it.change != FileOperation::Delete && it.added.is_some())
        .map(|it| it.new_path.as_ref().unwrap_or(&it.path))
        .collect();
    files.dedup();
    for path in files {
        let name = one_line(&server.chats.workspace.display(path), 60);
        menu.add(&format!("Edit {name} in the draft"), "openInDraft", json!([path]));
    }
}

fn add_files_of_approvals(server: &Server, menu: &mut Menu) {
    let pending = server.chats.questions_in_view();
    let sets =
        pending.iter().map(|pending| pending.remaining().files).filter(|files| files.len() > 1);
    for file in sets.flatten() {
        let Some(uri) = server.uri(&file.path).or_log("cannot name a file") else { continue };
        menu.add(&format!("Leave out {}", one_line(&file.name, 60)), "rejectChange", json!([uri]));
    }
}

fn add_turn_actions(server: &Server, menu: &mut Menu) {
    if server.chat_file.lacks_model() {
        menu.add("Set up a model", "openSettings", json!([]));
    }
    if server.chat_file.can_continue() {
        menu.add("Continue the turn", "ask", json!(["/continue"]));
    }
    let chats = &server.chats;
    let is_running = server.current().is_some_and(|chat| chat.is_running());
    for chat in chats.working().iter().filter(|chat| chat.is_running()) {
        match chats.user.shows(chat.id()) {
            true => menu.add("Stop", "stop", json!([])),
            false => menu.add(&format!("Stop {}", chat.name()), "stop", json!([chat.id()])),
        }
    }
    if server.current().is_some_and(|chat| chat.is_accept_waiting()) {
        menu.add(ACCEPT_NOW, "ask", json!(["/accept now"]));
    }
    let Some(chat) = server.current().filter(|chat| !is_running || chat.has_guest()) else {
        return;
    };
    if chats.ledger.can_undo(chat.id()) {
        menu.add("Revert the last turn", "revertTurn", json!([]));
    }
    if chats.ledger.can_redo(chat.id()) {
        menu.add("Redo what was reverted", "ask", json!(["/redo"]));
    }
}

fn add_other_chats(server: &Server, menu: &mut Menu) {
    for chat in server.other_chats().iter().take(OTHER_CHATS_SHOWN) {
        for action in &chat.actions {
            let name = chat.name();
            let title = match action {
                Action::Open if chat.state == State::Draft => format!("Review {name}"),
                Action::Open => format!("Open {name}"),
                Action::Accept => format!("Accept {name}"),
                Action::Discard => format!("Discard {name}"),
                Action::Adapt => format!("Hand the conflict back to {name}"),
                // The menu has it among the turn's actions.
                Action::Stop => continue,
            };
            menu.add(&title, "actOnChat", json!([chat.chat_id, action]));
        }
    }
    for chat in server.idle_chats.lock().iter().filter(|it| !server.chat_file.shows(&it.chat_id)) {
        menu.add(
            &format!("Resume {}", chat.name()),
            "actOnChat",
            json!([chat.chat_id, Action::Open]),
        );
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
        let here = hunks.iter().find(|hunk| hunk.covers(path, range.start.line as usize));
        if let Some(hunk) = here {
            pair("this change", json!([hunk.id]));
        }
        let in_file = hunks.iter().filter(|hunk| hunk.path == path).count();
        // On a hunk, leave out the actions for whole files, which would bury these two. Key
        // bindings and the chat file's menu offer the rest.
        if here.is_some() && !server.editor.profile.glue.chat {
            return add_next(menu, &hunks, from);
        }
        if in_file > usize::from(here.is_some()) && in_file < hunks.len() {
            pair("the changes in this file", json!([uri]));
        }
        if server.editor.profile.glue.chat && here.is_none() {
            return;
        }
    }
    // Offer "all changes" only if no edit is pending, because keeping all would approve that too.
    if !hunks.is_empty() && hunks.iter().all(|hunk| is_landed(&hunk)) {
        pair("all changes", json!([]));
    }
    add_next(menu, &hunks, from);
}

fn add_next(menu: &mut Menu, hunks: &[Hunk], from: Value) {
    if !hunks.is_empty() {
        menu.add("Go to the next change", "nextChange", from);
    }
}

pub fn hover(server: &Server, at: &TextDocumentPositionParams) -> Option<Hover> {
    let path = paths::real(&path_of(&at.text_document.uri)?);
    let hunk =
        server.hunks().into_iter().find(|hunk| hunk.covers(&path, at.position.line as usize))?;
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
    let chat = server.current();
    let found = match before.trim() {
        "" => {
            let prompts = prompt_history::prompts(&server.chats, chat.as_ref()).into_iter();
            let items = prompts.map(|label| completion::Item { label, detail: String::new() });
            completion::Completions { replace: String::new(), items: items.collect() }
        }
        _ => completion::complete(&server.chats, chat.as_ref(), &before)
            .await
            .or_log("cannot complete")?,
    };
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
        detail: Some(item.detail.clone()).filter(|detail| !detail.is_empty()),
        kind: Some(if item.label.starts_with('@') {
            CompletionItemKind::FILE
        } else {
            CompletionItemKind::KEYWORD
        }),
        // Helix's menu shows only the label, and an id alone tells nothing.
        label: match item.detail.is_empty() || item.label.starts_with('/') {
            true if item.label.starts_with('@') => item.label,
            true => one_line(&item.label, 80),
            false => format!("{}  {}", item.label, one_line(&item.detail, 60)),
        },
        ..CompletionItem::default()
    });
    Some(CompletionResponse::List(CompletionList { is_incomplete: true, items: items.collect() }))
}
