//! The instruction files of the user and the project, with the files that they import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::agent_history::AgentHistory;
use crate::config::rule_files::{self, RuleFile, Scope};
use crate::config::{self, ancestry, dirs};
use crate::host::Level;
use crate::os::paths;
use crate::permissions::{Caller, Rules};
use crate::policy::{Action, Target};
use crate::text::display::{head_and_tail, one_line};

/// From each inner list, only the first file that exists in a folder is read, because one is often
/// a link to the other, or a copy.
const FILES: &[&[&str]] = &[
    &["AGENTS.md", "CLAUDE.md"],
    &[".claude/CLAUDE.md"],
    &[".cursorrules"],
    &[".github/copilot-instructions.md"],
    &["AGENTS.local.md", "CLAUDE.local.md"],
];
const MAX_BYTES: usize = 32_000;
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_FILES: usize = 50;

/// The instructions for the system prompt: first the user's, then the project's, from the top of
/// its repository down.
pub fn for_system_prompt(caller: &Caller) -> Vec<String> {
    let (rules, mut on_request) = (caller.rules(), String::new());
    let warn = |text| caller.notice(Level::Warning, text);
    let mut reader = InstructionReader::new(&rules, &warn);
    reader.add_standing(&mut on_request);
    let listed = format!("Further instructions; Read one when it fits the task:{on_request}");
    reader
        .texts
        .into_iter()
        .map(|(_, text)| text)
        .chain((!on_request.is_empty()).then_some(listed))
        .collect()
}

/// The names of the files that a new chat starts with. `warn` gets the reason for each that is left out.
pub fn loaded(rules: &Rules, warn: &dyn Fn(String)) -> Vec<String> {
    let mut reader = InstructionReader::new(rules, warn);
    reader.add_standing(&mut String::new());
    reader.texts.into_iter().map(|(name, _)| name).collect()
}

/// Queues the instructions of the subfolders and rule files that apply to `path`, unless the agent
/// has been sent them already.
pub fn add_for_file(agent_history: &mut AgentHistory, path: &Path, caller: &Caller) {
    let roots = caller.workspace().roots();
    let Some(root) = roots.iter().find(|root| path.starts_with(root)) else { return };
    let (rules, warn) = (caller.rules(), |text| caller.notice(Level::Warning, text));
    let mut reader = InstructionReader::new(&rules, &warn);
    let subfolders = path
        .ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(root) && !roots.iter().any(|root| root == folder));
    let subfolders = Vec::from_iter(subfolders);
    for folder in subfolders.iter().rev() {
        if agent_history.visited.insert(folder.to_path_buf()) {
            reader.add_folder(folder);
        }
    }
    for folder in ancestry::folders(root).into_iter().chain(subfolders.iter().copied()) {
        let relative = path.strip_prefix(folder).unwrap_or(path);
        for RuleFile { path: file, scope } in rule_files::find(folder) {
            let applies = match scope {
                Ok(Scope::Files(globs)) => {
                    globs.iter().any(|glob| glob.compile_matcher().is_match(relative))
                }
                Ok(Scope::Always) => subfolders.contains(&folder),
                Ok(Scope::OnRequest(_)) | Err(_) => false,
            };
            if applies && agent_history.visited.insert(file.clone()) {
                reader.add_file(&file, 0);
            }
        }
    }
    agent_history.notes.extend(reader.texts.into_iter().map(|(_, text)| text));
}

struct InstructionReader<'a> {
    rules: &'a Rules,
    warn: &'a dyn Fn(String),
    /// The real paths of the files that have been read, so that none is included twice.
    read: HashSet<PathBuf>,
    /// Each with the name of its file.
    texts: Vec<(String, String)>,
}

impl<'a> InstructionReader<'a> {
    fn new(rules: &'a Rules, warn: &'a dyn Fn(String)) -> Self {
        Self { rules, warn, read: HashSet::new(), texts: Vec::new() }
    }

    /// `on_request` gets a line for each rule that the model is to read when it needs it.
    fn add_standing(&mut self, on_request: &mut String) {
        let claudes = dirs::home().join(".claude/CLAUDE.md");
        if claudes.exists() {
            self.add_text(&claudes, 0, true);
        }
        self.add_folder(&dirs::config());
        for root in self.rules.workspace.roots() {
            for folder in ancestry::folders(&root) {
                self.add_folder(folder);
                for RuleFile { path, scope } in rule_files::find(folder) {
                    match scope {
                        Ok(Scope::Always) => self.add_file(&path, 0),
                        Ok(Scope::Files(_)) => {}
                        Ok(Scope::OnRequest(what)) if self.may_read(&path) => {
                            *on_request += &format!(
                                "\n- {}: {}",
                                self.rules.workspace.display(&path),
                                one_line(&what, 300)
                            )
                        }
                        Ok(Scope::OnRequest(_)) => {}
                        Err(error) => self.warn(format!("This rule is not used: {error:#}")),
                    }
                }
            }
        }
    }

    fn add_folder(&mut self, folder: &Path) {
        let spellings = |name: &&str| {
            let capitalized = format!("{}{}", &name[..1], name[1..].to_lowercase());
            [(*name).to_owned(), name.to_lowercase(), capitalized, name.to_uppercase()]
        };
        for names in FILES {
            let mut paths = names.iter().flat_map(spellings).map(|name| folder.join(name));
            match paths.find(|path| path.exists()) {
                Some(path) if folder == dirs::config() => self.add_text(&path, 0, true),
                Some(path) => self.add_file(&path, 0),
                None => {}
            }
        }
    }

    /// A link or an import in a repository must not send an unrelated file to the model.
    fn may_read(&self, path: &Path) -> bool {
        let (rules, real) = (self.rules, paths::real(path));
        let is_in_repository =
            rules.workspace.roots().iter().any(|root| real.starts_with(ancestry::top(root)));
        let target = Target { named: path.to_owned(), real: real.clone() };
        is_in_repository && [path, &real].iter().all(|path| rules.policy.may_show(path, true))
            || rules.policy.judge("Read", &Action::Read(target)).is_allow()
    }

    fn add_file(&mut self, path: &Path, depth: usize) {
        if self.may_read(path) {
            return self.add_text(path, depth, false);
        }
        let how = if depth > 0 { "imported into" } else { "added to" };
        self.warn(format!(
            "{} was not {how} the instructions: it may not be read unasked.",
            path.display()
        ));
    }

    /// `is_users` says that this is one of the user's own files, which may import from outside the
    /// repository.
    fn add_text(&mut self, path: &Path, depth: usize, is_users: bool) {
        let (Some(folder), Some(file)) = (path.parent().map(paths::real), path.file_name()) else {
            return;
        };
        let name = self.rules.workspace.display(&folder.join(file));
        if !self.read.insert(paths::real(path)) {
            return;
        }
        if self.texts.len() >= MAX_FILES || depth > MAX_IMPORT_DEPTH {
            return self.warn(format!("{name} was left out: instructions can have {MAX_FILES} files, and {MAX_IMPORT_DEPTH} levels of imports."));
        }
        let text = match config::read_text(path) {
            Ok(text) => text.unwrap_or_default(),
            Err(error) => return self.warn(format!("These instructions were left out: {error:#}")),
        };
        if text.trim().len() > MAX_BYTES {
            self.warn(format!(
                "{name} is longer than 32 kB, so the model does not see its middle."
            ));
        }
        let headed =
            format!("Instructions from {name}:\n{}", head_and_tail(text.trim(), MAX_BYTES));
        self.texts.push((name, headed));
        for imported in imports(&text, &folder) {
            if is_users && self.rules.policy.may_show(&imported, false) {
                self.add_text(&imported, depth + 1, true);
            } else {
                self.add_file(&imported, depth + 1);
            }
        }
    }

    fn warn(&self, text: String) {
        (self.warn)(text);
    }
}

/// The files that `@path` names in `text`, outside code.
fn imports(text: &str, folder: &Path) -> Vec<PathBuf> {
    let mut is_fenced = false;
    let prose = text.lines().filter(|line| {
        let is_fence = ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        is_fenced ^= is_fence;
        !is_fenced && !is_fence
    });
    let words = prose.flat_map(|line| line.split('`').step_by(2)).flat_map(str::split_whitespace);
    let file = |name: &str| {
        let trimmed = name.trim_end_matches(|c: char| !c.is_alphanumeric());
        [name, trimmed, &trimmed.replace('\\', "/")]
            .into_iter()
            .map(|name| folder.join(dirs::expand_home(name)))
            .find(|path| path.is_file())
    };
    words
        .filter_map(|word| word.trim_start_matches(['(', '*', '_']).strip_prefix('@'))
        .filter_map(file)
        .collect()
}
