//! Layered settings and project trust.

pub mod ancestry;
pub mod claude_rules;
pub mod databases;
pub mod dirs;
mod document;
mod extensions;
pub mod grants;
pub mod helix_keys;
pub mod kept_checks;
mod keys;
pub mod languages;
mod mcp_json;
mod providers;
pub mod rule_files;
mod search;
pub mod secrets;
pub mod settings_file;
pub mod skills;
mod source;
pub mod team_files;
pub mod trust;
mod values;
pub mod variables;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use document::Document;
pub use extensions::{CustomTool, Hook, HookEvent, LanguageServer, McpServer, Named};
pub use keys::KEYS;
pub use providers::{ProviderSettings, Wire};
pub use search::{SearchService, SearchSettings};
pub use source::{Setting, item_to_json, read_text, read_toml};

/// Ordered from the strictest to the loosest.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Plan,
    #[default]
    Ask,
    Edit,
    Draft,
    Auto,
    Yolo,
}

impl Mode {
    pub const ALL: [Mode; 6] =
        [Mode::Plan, Mode::Ask, Mode::Edit, Mode::Draft, Mode::Auto, Mode::Yolo];

    /// Whether it lets less happen unasked than `other` does.
    pub fn is_stricter_than(self, other: Self) -> bool {
        // Neither of `edit` and `draft` is stricter: one applies edits unasked, and the other runs
        // commands unasked.
        (self as usize) < (other as usize) && (self, other) != (Mode::Edit, Mode::Draft)
    }

    pub fn has_sandbox(self) -> bool {
        matches!(self, Mode::Draft | Mode::Auto)
    }

    pub fn parse(name: &str) -> Result<Self> {
        keys::choice(name, &Self::ALL.map(|mode| (mode.name(), mode)))
    }

    pub fn name(self) -> &'static str {
        ["plan", "ask", "edit", "draft", "auto", "yolo"][self as usize]
    }

    pub fn summary(self) -> &'static str {
        match self {
            Mode::Plan => "read only",
            Mode::Ask => "edits and commands ask",
            Mode::Edit => "edits land at once; commands ask",
            Mode::Draft => "edits and commands go to a private draft; you review it once",
            Mode::Auto => "edits land at once; commands run in the sandbox",
            Mode::Yolo => "nothing asks; deny rules still hold",
        }
    }
}

/// How much system prompt and how many tools the model is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    #[default]
    Full,
    Small,
    Chat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SandboxChoice {
    #[default]
    Auto,
    Bwrap,
    Landlock,
    Off,
}

/// A rule as written, with where it was written, for error messages and the audit log.
#[derive(Clone, Debug)]
pub struct RuleText {
    pub text: String,
    pub origin: String,
    /// How many folders above the workspace root its relative paths start.
    pub levels_up: usize,
    /// It is from another agent's settings, and so may name a tool that bufmate lacks.
    pub is_foreign: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Permissions {
    pub allow: Vec<RuleText>,
    pub ask: Vec<RuleText>,
    pub deny: Vec<RuleText>,
    pub destructive: bool,
    pub forbid_overwrite: bool,
}

#[derive(Clone, Debug, Default)]
pub struct SandboxSettings {
    pub kind: SandboxChoice,
    pub network: bool,
    pub writable: Vec<String>,
    /// `draft.working_copy`.
    pub working_copy: WorkingCopyChoice,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WorkingCopyChoice {
    #[default]
    Auto,
    Overlay,
    Copy,
}

#[derive(Clone, Debug)]
pub struct GuestSettings {
    pub enabled: bool,
    pub pause: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct ComputerSettings {
    pub enabled: bool,
    pub display: Option<String>,
}

#[derive(Clone, Debug)]
pub struct BrowserSettings {
    pub program: Option<String>,
    pub visible: bool,
    pub timeout: Duration,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default)]
pub struct Price {
    pub input: Option<f64>,
    pub output: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

/// `KEYS` documents each field.
#[derive(Clone, Debug)]
pub struct Settings {
    pub model: Option<String>,
    pub models: Vec<String>,
    pub base_url: Option<String>,
    pub api_key_command: Option<String>,
    pub providers: Vec<Named<ProviderSettings>>,
    pub discovery: Vec<String>,
    pub mode: Mode,
    pub profile: Profile,
    pub tools: Option<Vec<String>>,
    pub instructions: Vec<String>,
    pub reasoning: Option<String>,
    pub temperature: Option<f64>,
    pub context_tokens: Option<u64>,
    pub compact_at: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub max_steps: u64,
    pub retries: u64,
    pub idle_timeout: Option<Duration>,
    pub editor_timeout: Duration,
    pub bash_timeout: Duration,
    pub check_command: Option<String>,
    /// How many folders above the workspace root the check command runs.
    pub check_levels_up: usize,
    pub draft_checks: Option<Vec<String>>,
    /// How many folders above the workspace root those run.
    pub draft_checks_levels_up: usize,
    pub budget_tokens: Option<u64>,
    pub budget_usd: Option<f64>,
    pub price: Price,
    pub computer: ComputerSettings,
    pub guests: GuestSettings,
    pub databases: databases::Databases,
    pub permissions: Permissions,
    pub sandbox: SandboxSettings,
    pub browser: BrowserSettings,
    pub mcp: Vec<Named<McpServer>>,
    pub language_servers: Vec<Named<LanguageServer>>,
    pub custom_tools: Vec<Named<CustomTool>>,
    pub hooks: Vec<Named<Hook>>,
    pub search: SearchSettings,
    pub fetch_max_chars: usize,
    pub fetch_timeout: Duration,
    /// The keys that were ignored because the project is not trusted.
    pub untrusted_keys: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let ports = [11434, 8080, 1234];
        Self {
            model: None,
            models: Vec::new(),
            base_url: None,
            api_key_command: None,
            providers: Vec::new(),
            discovery: ports.map(|port| format!("http://127.0.0.1:{port}")).into(),
            mode: Mode::default(),
            profile: Profile::default(),
            tools: None,
            instructions: Vec::new(),
            reasoning: None,
            temperature: None,
            context_tokens: None,
            compact_at: None,
            max_output_tokens: None,
            max_steps: 200,
            retries: 5,
            idle_timeout: None,
            editor_timeout: Duration::from_secs(30),
            bash_timeout: Duration::from_secs(120),
            check_command: None,
            check_levels_up: 0,
            draft_checks: None,
            draft_checks_levels_up: 0,
            budget_tokens: None,
            budget_usd: None,
            price: Price::default(),
            computer: ComputerSettings::default(),
            guests: GuestSettings { enabled: true, pause: Duration::from_secs(30) },
            databases: databases::Databases::default(),
            permissions: Permissions::default(),
            sandbox: SandboxSettings::default(),
            mcp: Vec::new(),
            language_servers: Vec::new(),
            custom_tools: Vec::new(),
            hooks: Vec::new(),
            search: SearchSettings::default(),
            browser: BrowserSettings {
                program: None,
                visible: false,
                timeout: Duration::from_secs(30),
            },
            fetch_max_chars: 20_000,
            fetch_timeout: Duration::from_secs(30),
            untrusted_keys: Vec::new(),
        }
    }
}

/// The layers that a front end adds to the files and the environment.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub editor: Value,
    pub flags: Vec<Setting>,
}

pub fn project_file(root: &Path) -> PathBuf {
    dirs::settings_in(&root.join(".bufmate"))
}

impl Settings {
    /// Any mistake in any layer is an error: a broken file must not fall back to looser permissions.
    pub fn load(root: &Path, overrides: &Overrides) -> Result<Self> {
        let mut settings = Self::default();
        settings.apply(&source::file(&dirs::user_file())?)?;
        let own_computer = settings.computer.clone();

        for (levels_up, folder) in ancestry::folders(root).into_iter().rev().enumerate().rev() {
            settings.apply_project(&trust::ProjectFiles::read(folder)?, levels_up)?;
        }

        claude_rules::add_to(&mut settings.permissions, root)?;
        settings.apply(&source::json(&overrides.editor, "the editor's settings")?)?;
        settings.apply(&source::environment())?;
        settings.apply(&overrides.flags)?;
        settings.check_extensions()?;
        settings.providers.iter().for_each(|table| table.value.guard_secrets());
        // Only the user's own file may turn Computer on, because a project can also write the
        // editor's settings.
        settings.computer = ComputerSettings {
            enabled: own_computer.enabled && settings.computer.enabled,
            ..own_computer
        };
        Ok(settings)
    }

    fn apply_project(&mut self, project: &trust::ProjectFiles, levels_up: usize) -> Result<()> {
        let placed = |entries: Vec<Setting>| -> Vec<Setting> {
            entries.into_iter().map(|entry| Setting { levels_up, ..entry }).collect()
        };
        let entries = placed(project.entries()?);
        if project.files.is_empty() || project.is_trusted()? {
            self.apply(&placed(project.mcp_entries()?))?;
            return self.apply(&entries);
        }
        // Nothing in `.mcp.json` tightens anything, so a mistake in an untrusted one need not stop
        // the work.
        match project.mcp_entries() {
            Ok(servers) => {
                self.untrusted_keys.extend(servers.first().map(|_| ".mcp.json".to_owned()))
            }
            Err(mistake) => self.untrusted_keys.push(format!("{mistake:#}")),
        }
        self.apply_only_stricter(&entries)
    }

    fn apply(&mut self, entries: &[Setting]) -> Result<()> {
        self.forget_servers_redefined_by(entries);
        self.forget_providers_redefined_by(entries);
        entries
            .iter()
            .try_for_each(|entry| keys::set(self, entry).with_context(|| entry.origin.clone()))
    }

    /// Resets each provider to which this layer gives a new `base_url`, so that an earlier layer's
    /// key is not sent to the new address.
    fn forget_providers_redefined_by(&mut self, entries: &[Setting]) {
        for entry in
            entries.iter().filter(|entry| keys::name_of(entry) == Some("providers.NAME.base_url"))
        {
            self.providers.retain(|table| table.name != entry.path[1]);
        }
    }

    fn apply_only_stricter(&mut self, entries: &[Setting]) -> Result<()> {
        for entry in entries {
            let mut changed = self.clone();
            changed.apply(std::slice::from_ref(entry))?;
            if keys::only_tightens(entry, self, &changed) {
                *self = changed;
            } else {
                self.untrusted_keys.push(entry.path.join("."));
            }
        }
        Ok(())
    }
}
