//! What the client declares, corrected by what the real editors were measured to do.

use serde::Deserialize;
use tower_lsp::lsp_types::{InitializeParams, PositionEncodingKind, ResourceOperationKind};

use super::protocol::Glue;
use crate::host::Abilities;
use crate::log::LogError;
use crate::text::position::{Counting, Unit};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    Neovim,
    Helix,
    Emacs,
    Other,
}

/// What this editor can do. It is fixed at `initialize`.
#[derive(Clone)]
pub struct ClientProfile {
    pub product: Product,
    /// The editor's name, as the user is shown it.
    pub name: String,
    pub glue: Glue,
    pub encoding: PositionEncodingKind,
    pub abilities: Abilities,
    pub applies_edits: bool,
    /// Whether an edit can name the buffer version that it is for.
    pub takes_versions: bool,
    /// Whether the editor can show a document without taking the focus.
    pub shows_quietly: bool,
    pub shows_progress: bool,
    /// Whether bufmate can offer definitions for some files only.
    pub registers_definitions: bool,
}

impl ClientProfile {
    pub fn new(params: &InitializeParams) -> Self {
        let product = match params.client_info.as_ref().map(|client| client.name.as_str()) {
            Some("Neovim") => Product::Neovim,
            Some("helix") => Product::Helix,
            Some("Eglot") => Product::Emacs,
            _ => Product::Other,
        };
        let capabilities = &params.capabilities;
        let declared = capabilities.experimental.as_ref().and_then(|all| all.get("bufmate"));
        let glue = declared
            .and_then(|declared| Glue::deserialize(declared).or_log("cannot read the capabilities"))
            .unwrap_or_default();
        let workspace = capabilities.workspace.as_ref();
        let edits =
            workspace.and_then(|workspace| workspace.workspace_edit.clone()).unwrap_or_default();
        let is_neovim = product == Product::Neovim;
        let is_plain_neovim = is_neovim && glue == Glue::default();
        // Neovim takes `documentChanges` without saying so.
        let takes_versions = edits.document_changes == Some(true) || is_neovim;
        let supports = |operation| {
            takes_versions
                && edits.resource_operations.iter().flatten().any(|kind| *kind == operation)
        };
        let (encoding, unit) = agree_on_encoding(params);
        let window = capabilities.window.as_ref();
        let shows_documents = window.and_then(|window| window.show_document.as_ref());
        let name = match (product, &params.client_info) {
            (Product::Helix, _) => "Helix",
            (_, Some(client)) => &client.name,
            (_, None) => "an editor",
        };
        Self {
            product,
            name: crate::text::display::one_line(name, 40),
            glue,
            encoding,
            abilities: Abilities {
                confirms_edits: takes_versions
                    && edits.change_annotation_support.is_some()
                    && !glue.review,
                answers_truthfully: !is_plain_neovim,
                // Eglot counts a change only when it reports it, which waits for a pause in typing.
                checks_versions: takes_versions && product != Product::Emacs,
                creates: supports(ResourceOperationKind::Create),
                deletes: supports(ResourceOperationKind::Delete),
                renames: supports(ResourceOperationKind::Rename),
                // An empty edit opens a file in every editor but Neovim.
                opens: glue.open || !is_neovim,
                saves: glue.save,
                reloads: glue.reload,
                forwards_diagnostics: glue.diagnostics,
                asks_servers: glue.language_servers,
                updates_imports: product == Product::Helix,
                may_skip_saves: product == Product::Helix,
                reports_cursor: glue.context,
                is_plain_neovim,
                normalizes_endings: glue.normalizes_endings,
                counting: Counting { unit, lone_cr_ends_line: product == Product::Other },
            },
            takes_versions,
            applies_edits: workspace.is_none_or(|workspace| workspace.apply_edit != Some(false)),
            // Helix, which would move the focus, does not declare that it shows documents.
            shows_quietly: shows_documents.is_some_and(|show| show.support),
            registers_definitions: capabilities
                .text_document
                .as_ref()
                .and_then(|it| it.definition?.dynamic_registration)
                == Some(true),
            shows_progress: window.is_some_and(|window| window.work_done_progress == Some(true)),
        }
    }
}

/// The first of the client's encodings that we know.
fn agree_on_encoding(params: &InitializeParams) -> (PositionEncodingKind, Unit) {
    let known = [
        (PositionEncodingKind::UTF16, Unit::Utf16),
        (PositionEncodingKind::UTF8, Unit::Utf8),
        (PositionEncodingKind::UTF32, Unit::Utf32),
    ];
    let general = params.capabilities.general.iter();
    let mut offered = general.flat_map(|general| general.position_encodings.iter().flatten());
    let agreed = offered.find_map(|kind| known.iter().find(|(ours, _)| ours == kind));
    agreed.unwrap_or(&known[0]).clone()
}
