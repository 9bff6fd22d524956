//! Finds custom commands and sub-agent definitions, also those written for Claude Code, Cursor and Copilot.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Document, ancestry, dirs, skills};

/// Where one kind of file lies. Of two with one name, the later place wins.
struct Places {
    in_project: &'static [&'static str],
    in_home: &'static [&'static str],
    in_config: &'static str,
}

const COMMANDS: Places = Places {
    in_project: &[".github/prompts", ".cursor/commands", ".claude/commands", ".bufmate/commands"],
    in_home: &[".cursor/commands", ".claude/commands"],
    in_config: "commands",
};
const AGENTS: Places = Places {
    in_project: &[".github/agents", ".cursor/agents", ".claude/agents", ".bufmate/agents"],
    in_home: &[".cursor/agents", ".claude/agents"],
    in_config: "agents",
};
const ENDINGS: [&str; 3] = [".prompt.md", ".agent.md", ".md"];
const MAX_DEPTH: usize = 4;

/// The files of one kind by lower-case name, and why any other cannot be used.
#[derive(Default)]
struct Found {
    files: BTreeMap<String, PathBuf>,
    problems: Vec<String>,
}

/// A sub-agent that the user or the project has defined.
#[derive(Clone)]
pub struct AgentDefinition {
    pub description: String,
    pub instructions: String,
    /// `None` for all tools.
    tools: Option<Vec<String>>,
    withheld_tools: Vec<String>,
}

impl Places {
    /// A project's file may not be a link to outside its repository. bufmate's own folders come
    /// after all others, so that a new kind of folder never takes a name from them.
    fn find(&self, root: &Path) -> Found {
        let (folders, anywhere) = (ancestry::folders(root), Path::new("/"));
        let in_project = |names: &'static [&str]| {
            let below =
                move |folder: &&Path| Vec::from_iter(names.iter().map(|name| folder.join(name)));
            folders.iter().flat_map(below).map(|place| (place, folders[0]))
        };
        let (others, own) = self.in_project.split_at(self.in_project.len() - 1);
        let places = (in_project(others))
            .chain(self.in_home.iter().map(|name| (dirs::home().join(name), anywhere)))
            .chain(in_project(own))
            .chain([(dirs::config().join(self.in_config), anywhere)]);
        let mut found = Found::default();
        places
            .filter(|(place, _)| place.is_dir())
            .for_each(|(place, bounds)| found.add(&place, bounds));
        found
    }
}

impl Found {
    fn add(&mut self, place: &Path, bounds: &Path) {
        let mut walk = ignore::WalkBuilder::new(place);
        walk.standard_filters(false).follow_links(true).max_depth(Some(MAX_DEPTH));
        let mut files = Vec::from_iter(walk.build().flatten().map(ignore::DirEntry::into_path));
        // A file in a subfolder also answers to its bare name, unless one further up has that.
        files.sort_by_key(|file| (std::cmp::Reverse(file.iter().count()), file.clone()));
        for file in files.into_iter().filter(|file| file.is_file()) {
            let relative =
                file.strip_prefix(place).unwrap_or(&file).to_string_lossy().to_lowercase();
            let Some(name) = ENDINGS.iter().find_map(|end| relative.strip_suffix(end)) else {
                continue;
            };
            if !file.canonicalize().is_ok_and(|real| real.starts_with(bounds)) {
                self.problems
                    .push(format!("{} is a link to outside the repository", file.display()));
                continue;
            }
            let name = name.replace(char::is_whitespace, "-");
            self.files.insert(name.rsplit('/').next().unwrap_or_default().to_owned(), file.clone());
            self.files.insert(name.replace('/', ":"), file);
        }
    }
}

/// The Markdown file of each custom command and skill, by name.
pub fn commands(root: &Path) -> BTreeMap<String, PathBuf> {
    let skills = skills::find(root).into_iter().filter(|(_, skill)| skill.is_for_user());
    let (own, others): (Vec<_>, Vec<_>) =
        COMMANDS.find(root).files.into_iter().partition(|(_, file)| is_bufmates(file));
    others.into_iter().chain(skills.map(|(name, skill)| (name, skill.file))).chain(own).collect()
}

fn is_bufmates(file: &Path) -> bool {
    file.starts_with(dirs::config()) || file.iter().any(|name| name == ".bufmate")
}

/// The text of the command or skill in `file`, for these arguments.
pub fn expand(file: &Path, body: &str, arguments: &str) -> String {
    let mut text = body.to_owned();
    if !is_bufmates(file) {
        text = with_positions(&text, arguments);
    }
    let has_used_them = text != body || text.contains("$ARGUMENTS");
    if !is_bufmates(file) {
        // Claude Code runs these itself. Here the model does, so that the user's rules judge them.
        let inline_command =
            regex::Regex::new(r"(^|\s)!(`[^`\n]+`)").expect("the pattern is valid");
        text = inline_command.replace_all(&text, "$1[run $2 for this]").into_owned();
    }
    match has_used_them {
        true => text.replace("$ARGUMENTS", arguments),
        false => format!("{text}\n\n{arguments}").trim().to_owned(),
    }
}

/// Claude Code once counted `$1` as the first argument, and now counts from `$0`.
fn with_positions(body: &str, arguments: &str) -> String {
    let pattern = |text| regex::Regex::new(text).expect("the pattern is valid");
    let words = pattern(r#""([^"]*)"|'([^']*)'|(\S+)"#);
    let words = Vec::from_iter(words.captures_iter(arguments).map(|it| it.extract::<1>().1[0]));
    let first = usize::from(!body.contains("$0"));
    let fill = |found: &regex::Captures| {
        let number = |group| found.get(group).and_then(|it| it.as_str().parse::<usize>().ok());
        let at = number(1).or_else(|| number(2)?.checked_sub(first));
        let missing = if number(1).is_some() { "" } else { &found[0] };
        at.and_then(|at| words.get(at).copied()).unwrap_or(missing).to_owned()
    };
    pattern(r"\$ARGUMENTS\[(\d+)\]|\$(\d)\b").replace_all(body, fill).into_owned()
}

/// The sub-agents that can be started, by name.
pub fn agents(root: &Path) -> BTreeMap<String, AgentDefinition> {
    let define = |(name, file): (String, PathBuf)| {
        let document = Document::read(&file).ok()?;
        let declared = document.fields.get("name").filter(|it| !it.is_empty());
        let tools = document
            .fields
            .get("tools")
            .filter(|it| !it.is_empty())
            .map(|_| document.list("tools"));
        let definition = AgentDefinition {
            description: document.description(),
            tools: tools.filter(|names| names.iter().all(|name| name != "*")),
            withheld_tools: document.list("disallowedtools"),
            instructions: document.body.clone(),
        };
        Some((declared.map_or(name, |it| it.to_lowercase()), definition))
    };
    AGENTS.find(root).files.into_iter().filter_map(define).collect()
}

impl AgentDefinition {
    pub fn may_use(&self, tool: &str) -> bool {
        let names = |listed: &String| {
            let listed = listed.split('(').next().unwrap_or_default().trim_end_matches("__*");
            let alike: &[&str] =
                match listed.split('/').next().unwrap_or_default().to_lowercase().as_str() {
                    "edit" | "multiedit" | "editfiles" => &["Edit", "ApplyPatch"],
                    "ls" | "search" | "codebase" => &["Glob", "Grep"],
                    "execute" | "shell" | "runcommands" => &["Bash"],
                    "web" | "fetch" => &["WebFetch", "WebSearch"],
                    _ => &[],
                };
            listed.eq_ignore_ascii_case(tool)
                || alike.contains(&tool)
                || tool.starts_with(&format!("{listed}__"))
        };
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(names))
            && !self.withheld_tools.iter().any(names)
    }
}

/// One line for each command, sub-agent or skill that cannot be used, with the reason.
pub fn problems(root: &Path) -> Vec<String> {
    let mut problems = Vec::new();
    for Found { files, problems: of_kind } in [COMMANDS.find(root), AGENTS.find(root)] {
        problems.extend(of_kind);
        let errors = files.values().filter_map(|file| Document::read(file).err());
        problems.extend(errors.map(|error| format!("{error:#}")));
    }
    let errors = skills::find(root).into_values().filter_map(|skill| skill.document.err());
    problems.extend(errors.map(|error| format!("{error:#}")));
    problems.sort();
    problems.dedup();
    problems
}
