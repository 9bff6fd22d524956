//! The tools that a chat has.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{AnyTool, bash, diagnostics, edit, glob, grep, read, schema, web_fetch, write};
use crate::config::{Profile, Settings};
use crate::model::ToolDefinition;
use crate::text;

const SMALL_PROFILE: &[&str] = &["Read", "Edit", "Write", "Bash"];

/// What other agents call the same tools, without case or underscores.
const SPELLINGS: &[(&str, &[&str])] = &[
    ("Read", &["readfile", "view", "viewfile", "cat", "openfile"]),
    ("Write", &["writefile", "createfile", "writetofile"]),
    ("Edit", &["editfile", "strreplace", "replace", "searchreplace", "replaceinfile"]),
    ("Bash", &["shell", "sh", "run", "exec", "runcommand", "execcommand", "executecommand", "runshellcommand"]),
    ("Grep", &["search", "searchfiles", "grepsearch", "rg"]),
    ("Glob", &["findfiles", "listfiles", "find"]),
    ("WebFetch", &["fetch", "fetchurl"]),
];

fn built_in() -> Vec<Arc<dyn AnyTool>> {
    vec![
        Arc::new(read::Read),
        Arc::new(edit::Edit),
        Arc::new(write::Write),
        Arc::new(glob::Glob),
        Arc::new(grep::Grep),
        Arc::new(bash::Bash),
        Arc::new(web_fetch::WebFetch::default()),
        Arc::new(diagnostics::Diagnostics),
    ]
}

#[derive(Clone)]
pub struct Registry {
    enabled: Vec<Arc<dyn AnyTool>>,
    /// Disabled ones too, since a rule may name them.
    names: Arc<[String]>,
}

impl Registry {
    /// `extra` are tools that a front end adds.
    pub fn new(settings: &Settings, extra: &[Arc<dyn AnyTool>]) -> Result<Self> {
        let all: Vec<Arc<dyn AnyTool>> = built_in().into_iter().chain(extra.iter().cloned()).collect();
        let everything = Self { names: all.iter().map(|tool| tool.spec().name.into_owned()).collect(), enabled: all };
        let chosen: Vec<&str> = match (&settings.tools, settings.profile) {
            (Some(names), _) => names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect(),
            (None, Profile::Small) => SMALL_PROFILE.to_vec(),
            (None, Profile::Chat) => Vec::new(),
            (None, Profile::Full) => return Ok(everything),
        };
        let mut enabled: Vec<Arc<dyn AnyTool>> = Vec::new();
        for name in chosen {
            let tool = everything.find(name).context("`tools`")?;
            if !enabled.iter().any(|known| Arc::ptr_eq(known, &tool)) {
                enabled.push(tool);
            }
        }
        Ok(Self { enabled, ..everything })
    }

    pub fn find(&self, name: &str) -> Result<Arc<dyn AnyTool>> {
        let plain = |name: &str| name.trim_start_matches("functions.").replace(['_', '-', ' '], "").to_lowercase();
        let wanted = plain(name);
        let usual = SPELLINGS.iter().find(|(_, theirs)| theirs.contains(&wanted.as_str())).map(|(ours, _)| *ours);
        let named = |test: &dyn Fn(&str) -> bool| self.enabled.iter().find(|tool| test(&tool.spec().name));
        let found = named(&|known| known == name)
            .or_else(|| named(&|known| plain(known) == wanted))
            .or_else(|| named(&|known| Some(known) == usual));
        found.cloned().with_context(|| {
            let names: Vec<String> = self.enabled.iter().map(|tool| tool.spec().name.into_owned()).collect();
            let hint = text::suggestion(name, names.iter().map(String::as_str));
            format!(
                "There is no tool `{}`.{hint} The tools are: {}.",
                text::display::one_line(name, 80),
                names.join(", ")
            )
        })
    }

    pub fn tools(&self) -> &[Arc<dyn AnyTool>] {
        &self.enabled
    }

    pub fn names(&self) -> Arc<[String]> {
        self.names.clone()
    }

    /// What the model is sent.
    pub fn definitions(&self) -> Vec<ToolDefinition> {
        let define = |tool: &Arc<dyn AnyTool>| {
            let spec = tool.spec();
            ToolDefinition {
                name: spec.name.into_owned(),
                description: spec.description.into_owned(),
                schema: tool.schema(),
            }
        };
        self.enabled.iter().map(define).collect()
    }

    /// The page `docs/tools.md`.
    pub fn manual(&self) -> String {
        let mut page = String::from(
            "# Tools\n\n`bufmate tools` prints this page. Paths are absolute, or relative to the workspace.\n",
        );
        for tool in &self.enabled {
            let spec = tool.spec();
            page += &format!(
                "\n## {}\n\n{}\n\n- **Input:** `{}`\n- **Boundary:** {}\n- **On failure:** {}\n- **Audited:** {}\n",
                spec.name,
                spec.description,
                schema::signature(&tool.schema()),
                spec.boundary,
                spec.failure,
                spec.audit
            );
        }
        page
    }
}
