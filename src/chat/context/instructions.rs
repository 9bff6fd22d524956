//! The instruction files of the user and the project, with the files that they import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use globset::Glob;

use super::agent_history::AgentHistory;
use crate::config::{self, Document, ancestry, dirs};
use crate::host::Level;
use crate::os::paths;
use crate::permissions::Caller;
use crate::policy::{Action, Target};
use crate::text::display::head_and_tail;

/// From each inner list, only the first file that exists in a folder is read, because one is often
/// a link to the other, or a copy.
const FILES: &[&[&str]] =
    &[&["AGENTS.md", "CLAUDE.md"], &[".claude/CLAUDE.md"], &["AGENTS.local.md", "CLAUDE.local.md"]];
const RULES_FOLDER: &str = ".claude/rules";
const MAX_BYTES: usize = 32_000;
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_FILES: usize = 50;

/// The instructions for the system prompt: first the user's, then the project's, from the top of
/// its repository down.
pub fn for_system_prompt(caller: &Caller) -> Vec<String> {
    let mut reader = InstructionReader::new(caller);
    reader.add_folder(&dirs::config());
    for root in caller.workspace().roots() {
        for folder in ancestry::folders(&root) {
            reader.add_folder(folder);
            let general = rules_in(folder).into_iter().filter(|(_, globs)| globs.is_empty());
            general.for_each(|(file, _)| reader.add_file(&file, 0));
        }
    }
    reader.texts
}

/// Queues the instructions of the subfolders and rule files that apply to `path`, unless the agent
/// has been sent them already.
pub fn add_for_file(agent_history: &mut AgentHistory, path: &Path, caller: &Caller) {
    let roots = caller.workspace().roots();
    let Some(root) = roots.iter().find(|root| path.starts_with(root)) else { return };
    let mut reader = InstructionReader::new(caller);
    let subfolders = path
        .ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(root) && !roots.iter().any(|root| root == folder));
    for folder in subfolders.collect::<Vec<_>>().into_iter().rev() {
        if agent_history.visited.insert(folder.to_owned()) {
            reader.add_folder(folder);
        }
    }
    for folder in ancestry::folders(root) {
        let relative = path.strip_prefix(folder).unwrap_or(path);
        for (file, globs) in rules_in(folder) {
            let applies = globs.iter().any(|glob| glob.compile_matcher().is_match(relative));
            if applies && agent_history.visited.insert(file.clone()) {
                reader.add_file(&file, 0);
            }
        }
    }
    agent_history.notes.extend(reader.texts);
}

/// Each rule file, with the `paths` that its front matter limits it to.
fn rules_in(folder: &Path) -> Vec<(PathBuf, Vec<Glob>)> {
    let rules = folder.join(RULES_FOLDER);
    if !rules.is_dir() {
        return Vec::new();
    }
    let mut walk = ignore::WalkBuilder::new(rules);
    let entries = walk.standard_filters(false).sort_by_file_path(Path::cmp).build().flatten();
    let is_markdown =
        |path: &PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("md"));
    let with_globs = |file: PathBuf| {
        let listed =
            Document::read(&file).ok().and_then(|mut document| document.fields.remove("paths"));
        let listed = listed.unwrap_or_default();
        let mut depth = 0;
        let ends_word = |c: char| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            c.is_whitespace() || c == ',' && depth == 0
        };
        let words =
            listed.split(ends_word).map(|word| word.trim_matches(['[', ']', ',', '"', '\'']));
        let globs =
            words.filter(|word| !["", "-"].contains(word)).filter_map(|word| Glob::new(word).ok());
        (file, globs.collect())
    };
    entries
        .map(ignore::DirEntry::into_path)
        .filter(is_markdown)
        .take(MAX_FILES)
        .map(with_globs)
        .collect()
}

struct InstructionReader<'a> {
    caller: &'a Caller,
    /// The real paths of the files that have been read, so that none is included twice.
    read: HashSet<PathBuf>,
    texts: Vec<String>,
}

impl<'a> InstructionReader<'a> {
    fn new(caller: &'a Caller) -> Self {
        Self { caller, read: HashSet::new(), texts: Vec::new() }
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

    /// Adds a project file if the rules allow reading it. A link or an import in a repository must
    /// not send an unrelated file to the model.
    fn add_file(&mut self, path: &Path, depth: usize) {
        let (rules, real) = (self.caller.rules(), paths::real(path));
        let is_in_repository =
            rules.workspace.roots().iter().any(|root| real.starts_with(ancestry::top(root)));
        let target = Target { named: path.to_owned(), real: real.clone() };
        let may_read = is_in_repository
            && [path, &real].iter().all(|path| rules.policy.may_show(path, true))
            || rules.policy.judge("Read", &Action::Read(target)).is_allow();
        if may_read {
            self.add_text(path, depth, false);
        } else if depth > 0 {
            self.warn(format!(
                "{} was not imported into the instructions: it may not be read unasked.",
                path.display()
            ));
        }
    }

    /// `is_users` says that this is one of the user's own files, which may import from outside the
    /// repository.
    fn add_text(&mut self, path: &Path, depth: usize, is_users: bool) {
        let (Some(folder), Some(file)) = (path.parent().map(paths::real), path.file_name()) else {
            return;
        };
        let name = self.caller.workspace().display(&folder.join(file));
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
        self.texts
            .push(format!("Instructions from {name}:\n{}", head_and_tail(text.trim(), MAX_BYTES)));
        for imported in imports(&text, &folder) {
            if is_users && self.caller.rules().policy.may_show(&imported, false) {
                self.add_text(&imported, depth + 1, true);
            } else {
                self.add_file(&imported, depth + 1);
            }
        }
    }

    fn warn(&self, text: String) {
        self.caller.notice(Level::Warning, text);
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
