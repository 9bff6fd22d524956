//! The core's `Editor`, as requests to the client.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_lsp::jsonrpc::Request;
use tower_lsp::{Client, lsp_types as lsp};
use tower_service::Service;

use super::documents::{self, Documents};
use super::notebooks::Notebooks;
use crate::host::{Abilities, BufferEdit, Diagnostics, EditReply, Editor};
use crate::os::paths;
use crate::text::display::head_and_tail;

/// What a client declares under `capabilities.experimental.bufmate`.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Glue {
    pub chat: bool,
    pub review: bool,
    pub open: bool,
    pub save: bool,
    pub reload: bool,
    pub diagnostics: bool,
}

pub struct LspEditor {
    client: Client,
    pub documents: Arc<Documents>,
    pub notebooks: Notebooks,
    pub glue: Glue,
    abilities: Abilities,
    applies_edits: bool,
    shows_quietly: bool,
}

impl LspEditor {
    pub fn new(
        client: Client,
        documents: Arc<Documents>,
        capabilities: &lsp::ClientCapabilities,
        is_neovim: bool,
    ) -> Self {
        let declared =
            capabilities.experimental.as_ref().and_then(|experimental| experimental.get("bufmate"));
        let glue =
            declared.and_then(|declared| Glue::deserialize(declared).ok()).unwrap_or_default();
        let workspace = capabilities.workspace.as_ref();
        let annotations = workspace.and_then(|workspace| {
            workspace.workspace_edit.as_ref()?.change_annotation_support.as_ref()
        });
        let abilities = Abilities {
            confirms_edits: annotations.is_some() && !glue.review,
            answers_truthfully: !is_neovim || glue != Glue::default(),
            // An empty edit opens a file in every editor but Neovim.
            opens: glue.open || !is_neovim,
            saves: glue.save,
            reloads: glue.reload,
            forwards_diagnostics: glue.diagnostics,
            columns: documents.unit,
        };
        let shows_quietly = capabilities
            .window
            .as_ref()
            .is_some_and(|window| window.show_document.as_ref().is_some_and(|show| show.support));
        Self {
            shows_quietly,
            client,
            documents,
            notebooks: Notebooks::default(),
            glue,
            abilities,
            applies_edits: workspace.is_none_or(|workspace| workspace.apply_edit != Some(false)),
        }
    }

    /// In a task of its own, because tower-lsp panics at a late reply to a dropped future.
    pub async fn request(&self, method: &'static str, params: Value) -> Result<Value> {
        let request =
            Request::build(method).id(self.client.next_request_id()).params(params).finish();
        let response = tokio::spawn(self.client.clone().call(request))
            .await?
            .ok()
            .flatten()
            .context("the editor has gone")?;
        response.into_parts().1.map_err(|error| anyhow!("{}", error.message))
    }

    async fn apply_edit(&self, label: &str, edit: Value) -> Result<EditReply> {
        if !self.applies_edits {
            return Ok(EditReply::Refused(Some(
                "this editor does not support workspace/applyEdit".to_owned(),
            )));
        }
        self.request_edit("workspace/applyEdit", json!({"label": label, "edit": edit})).await
    }

    /// `None` unless the file is open as a notebook.
    async fn apply_to_cells(&self, edit: &BufferEdit<'_>) -> Result<Option<EditReply>> {
        let uri = self.documents.uri(edit.path)?;
        let edits = match documents::path_of(&uri)
            .and_then(|named| self.notebooks.translate(&named, edit))
        {
            None => return Ok(None),
            Some(Ok(edits)) => edits,
            Some(Err(error)) => {
                let reason = format!("it is open as cells, and {error:#}. Use NotebookEdit");
                return Ok(Some(EditReply::Refused(Some(reason))));
            }
        };
        let (version, label, confirm) = (edit.version, edit.label, edit.confirmation.is_some());
        let params = json!({"uri": uri, "version": version, "edits": edits, "label": label, "confirm": confirm});
        self.request_edit("bufmate/editor/editCells", params).await.map(Some)
    }

    async fn request_edit(&self, method: &'static str, params: Value) -> Result<EditReply> {
        let reply = self.request(method, params).await?;
        Ok(match reply["applied"] == true {
            true => EditReply::Applied,
            false => EditReply::Refused(reply["failureReason"].as_str().map(str::to_owned)),
        })
    }

    async fn change_file(&self, label: &str, change: Value) -> Result<()> {
        match self.apply_edit(label, json!({"documentChanges": [change]})).await? {
            EditReply::Applied => Ok(()),
            EditReply::Refused(reason) => {
                bail!("the editor refused: {}", reason.as_deref().unwrap_or("it gave no reason"))
            }
        }
    }

    async fn about(&self, method: &'static str, path: &Path) -> Result<()> {
        self.request(method, json!({"uri": self.documents.uri(path)?})).await.map(drop)
    }

    /// Some editors move the focus whatever they are told, so this is only for when the user has just asked.
    pub fn show_document(
        self: &Arc<Self>,
        path: &Path,
        line: usize,
        take_focus: bool,
    ) -> Result<()> {
        let at = lsp::Position::new(line as u32, 0);
        let params = json!({"uri": self.documents.uri(path)?, "takeFocus": take_focus, "selection": lsp::Range::new(at, at)});
        let editor = self.clone();
        tokio::spawn(async move { editor.request("window/showDocument", params).await });
        Ok(())
    }
}

#[async_trait]
impl Editor for LspEditor {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    async fn open(&self, path: &Path) -> Result<()> {
        if self.glue.open {
            return self.about("bufmate/editor/open", path).await;
        }
        let nothing = json!({"textDocument": {"uri": self.documents.uri(path)?, "version": null}, "edits": []});
        self.apply_edit("bufmate: open", json!({"documentChanges": [nothing]})).await.map(drop)
    }

    async fn show(&self, path: &Path) -> Result<()> {
        // Helix, which would move the focus, does not declare that it shows documents.
        if !self.shows_quietly {
            return self.open(path).await;
        }
        self.request(
            "window/showDocument",
            json!({"uri": self.documents.uri(path)?, "takeFocus": false}),
        )
        .await
        .map(drop)
    }

    async fn create(&self, path: &Path) -> Result<()> {
        let create = json!({"kind": "create", "uri": self.documents.uri(path)?, "options": {"ignoreIfExists": true}});
        self.change_file("bufmate: create", create).await
    }

    async fn delete(&self, path: &Path) -> Result<()> {
        let delete = json!({"kind": "delete", "uri": self.documents.uri(path)?, "options": {"ignoreIfNotExists": true}});
        self.change_file("bufmate: delete", delete).await
    }

    async fn apply(&self, edit: BufferEdit<'_>) -> Result<EditReply> {
        if let Some(reply) = self.apply_to_cells(&edit).await? {
            return Ok(reply);
        }
        let mut edits = json!(self.documents.text_edits(edit.base, edit.edits));
        let mut whole = json!({});
        if let Some(shown) = edit.confirmation {
            edits
                .as_array_mut()
                .into_iter()
                .flatten()
                .for_each(|edit| edit["annotationId"] = "bufmate".into());
            let description = format!("\n{}", head_and_tail(shown.trim_end(), 64_000));
            whole["changeAnnotations"] = json!({"bufmate": {"label": edit.label, "needsConfirmation": true, "description": description}});
        }
        // Neovim skips its check for version 0, and any typing takes a buffer past 1.
        let version = edit.version.map(|version| {
            if self.abilities.answers_truthfully { version } else { version.max(1) }
        });
        whole["documentChanges"] = json!([{"textDocument": {"uri": self.documents.uri(edit.path)?, "version": version}, "edits": edits}]);
        self.apply_edit(edit.label, whole).await
    }

    async fn save(&self, path: &Path) -> Result<()> {
        self.about("bufmate/editor/save", path).await
    }

    async fn reload(&self, path: &Path) -> Result<()> {
        self.about("bufmate/editor/reload", path).await
    }

    async fn diagnostics(&self, path: Option<&Path>, patience: Duration) -> Result<Diagnostics> {
        let mut params = json!({"waitMs": patience.as_millis() as u64});
        if let Some(path) = path {
            params["uri"] = json!(self.documents.uri(path)?);
        }
        let reply = self.request("bufmate/editor/diagnostics", params).await?;
        let read = |item: &Value| {
            let named = documents::path_of(&lsp::Url::parse(item["uri"].as_str()?).ok()?)?;
            let diagnostic =
                lsp::Diagnostic::deserialize(item).ok().filter(documents::is_foreign)?;
            Some(documents::diagnostic(&paths::real(&named), &diagnostic))
        };
        let items =
            reply["diagnostics"].as_array().into_iter().flatten().filter_map(read).collect();
        Ok(Diagnostics { items, fresh: reply["fresh"] == true })
    }
}
