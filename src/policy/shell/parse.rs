//! Lists every command and redirection in a command line, however deeply it is nested.

use tree_sitter::{Node, Parser};

use super::listings::{self, Listing};
use super::word::Word;
use super::wrappers::{self, Wrapped};

const MAX_SOURCE_BYTES: usize = 256 << 10;
const MAX_NESTING: usize = 100;
const MAX_COMMANDS: usize = 2000;
const SYSTEM_FOLDERS: &[&str] = &["/bin", "/usr/bin", "/usr/local/bin", "/sbin", "/usr/sbin"];

/// Syntax that runs nothing by itself. Anything else makes the line one that cannot be analysed.
const INERT: &[&str] = &[
    "program",
    "list",
    "pipeline",
    "subshell",
    "compound_statement",
    "negated_command",
    "comment",
    "if_statement",
    "elif_clause",
    "else_clause",
    "do_group",
    "case_statement",
    "case_item",
    "extglob_pattern",
    "command_name",
    "word",
    "number",
    "string",
    "string_content",
    "raw_string",
    "ansi_c_string",
    "concatenation",
    "simple_expansion",
    "variable_name",
    "special_variable_name",
    "process_substitution",
    "brace_expression",
    "file_descriptor",
    "herestring_redirect",
    "heredoc_start",
    "heredoc_content",
    "heredoc_end",
    "variable_assignments",
    "test_operator",
    "unary_expression",
    "binary_expression",
    "regex",
];

#[derive(Clone, Debug, Default)]
pub struct Command {
    /// The program and its arguments; never empty.
    pub words: Vec<Word>,
    /// `NAME=value` prefixes that could change what the program does.
    pub assignments: Vec<String>,
    /// Whether it is a wrapper, such as `nice`, that only runs the next command in the list.
    pub transparent: bool,
    /// The files from which its computed arguments come, if that is known.
    pub listing: Option<Listing>,
}

impl Command {
    /// The program's name, without its folder.
    pub fn program(&self) -> &str {
        self.words[0].text.rsplit('/').next().unwrap_or_default()
    }

    pub fn arguments(&self) -> &[Word] {
        &self.words[1..]
    }

    /// Whether the name means the program that everyone knows by it, and not a file of the project.
    pub fn is_the_usual_program(&self) -> bool {
        let in_system = self.words[0]
            .text
            .rsplit_once('/')
            .is_none_or(|(folder, _)| SYSTEM_FOLDERS.contains(&folder));
        self.words[0].is_known() && self.assignments.is_empty() && in_system
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Append,
    Overwrite,
}

#[derive(Debug, Default)]
pub struct Script {
    pub commands: Vec<Command>,
    pub redirections: Vec<(Direction, Word)>,
    /// Why the line cannot be proved harmless, although every command in it is listed.
    pub unusual: Option<String>,
    /// Why it may run commands that are not listed.
    pub hidden: Option<String>,
}

pub fn parse(source: &str) -> Script {
    let mut script = Script::default();
    script.add_source(source, &[], 0);
    script
}

pub fn syntax_tree(source: &str) -> Option<tree_sitter::Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    parser.parse(source, None)
}

/// The context in which a node is visited.
#[derive(Clone, Copy)]
struct VisitContext<'a> {
    source: &'a str,
    depth: usize,
    in_loop: bool,
    assignments: &'a [String],
}

impl Script {
    fn hide(&mut self, reason: &str) {
        self.hidden.get_or_insert_with(|| reason.to_owned());
    }

    fn doubt(&mut self, reason: String) {
        self.unusual.get_or_insert(reason);
    }

    fn add_source(&mut self, source: &str, assignments: &[String], depth: usize) {
        if source.len() > MAX_SOURCE_BYTES {
            return self.hide("it is too long to analyse");
        }
        // Bash joins the two halves of a word that is split over lines; the parser does not.
        let splits_word =
            source.match_indices("\\\n").any(|(at, _)| !source[..at].ends_with([' ', '\t']));
        let joined = source.replace("\\\n", "");
        if splits_word && depth < MAX_NESTING {
            self.doubt("a word is split over lines".to_owned());
            self.add_source(&joined, assignments, depth + MAX_NESTING / 4);
        }
        if source.contains(|c: char| {
            (c.is_control() || c.is_whitespace()) && !matches!(c, ' ' | '\n' | '\t' | '\u{3000}')
        }) {
            self.doubt("it holds control characters".to_owned());
        }
        let Some(tree) = syntax_tree(source) else { return self.hide("it cannot be parsed") };
        if tree.root_node().has_error() {
            self.hide("it cannot be parsed");
        }
        self.visit(
            tree.root_node(),
            VisitContext { source, depth, in_loop: false, assignments },
            &[],
        );
    }

    /// `trailing` are arguments that were written after a redirection.
    fn visit(&mut self, node: Node, at: VisitContext, trailing: &[Word]) {
        if at.depth > MAX_NESTING || self.commands.len() > MAX_COMMANDS {
            return self.hide("it is nested too deeply or has too many commands");
        }
        let mut at = VisitContext { depth: at.depth + 1, ..at };
        let written = &at.source[node.byte_range()];
        let children: Vec<Node> = node.named_children(&mut node.walk()).collect();
        let mut trailing = trailing.to_vec();
        let mut trailing_owner = children.last().copied();
        match node.kind() {
            "command" => self.add_command_node(node, at, std::mem::take(&mut trailing)),
            "redirected_statement" => {
                trailing_owner = node.child_by_field_name("body");
                trailing.extend(
                    children.iter().flat_map(|child| words_after_target(*child, at.source)),
                );
            }
            "file_redirect" => self.add_redirection(node, at.source),
            "heredoc_redirect" => self.add_heredoc(node, at),
            "for_statement" | "while_statement" => {
                at.in_loop = true;
                self.note_variable(node.child_by_field_name("variable"), at.source);
            }
            "variable_assignment"
                if node.parent().is_none_or(|parent| parent.kind() != "command") =>
            {
                self.note_variable(node.child_by_field_name("name"), at.source);
            }
            "test_command" => self.add_test(node, at),
            "command_substitution" if written.starts_with('`') && written.contains('\\') => {
                self.hide("it nests backticks")
            }
            "expansion"
                if !written
                    .trim_matches(['$', '{', '}'])
                    .chars()
                    .all(|c| c.is_alphanumeric() || c == '_') =>
            {
                if written.contains('`')
                    || written.contains("@P")
                    || written.contains("$(") && !has_descendant(node, "command")
                {
                    self.hide("an expansion runs a command");
                }
                self.doubt(format!("it uses `{written}`"));
            }
            "variable_assignment" | "command_substitution" | "expansion" | "heredoc_body" => {}
            "compound_statement" if written.starts_with("((") => {
                self.doubt("it uses arithmetic".to_owned())
            }
            kind if INERT.contains(&kind) => {}
            kind => self.doubt(format!("it uses a {}", kind.replace('_', " "))),
        }
        let first = self.commands.len();
        // Only in a plain pipeline is each stage one command that reads from the one before it.
        let mut is_plain_pipeline = node.kind() == "pipeline"
            && !at.source.contains('<')
            && !written.contains("2>&")
            && !written.contains("|&");
        for child in children {
            self.visit(child, at, if Some(child) == trailing_owner { &trailing } else { &[] });
            is_plain_pipeline &= matches!(child.kind(), "command" | "redirected_statement");
            if is_plain_pipeline {
                listings::link_pipeline(&mut self.commands[first..]);
            }
        }
    }

    fn note_variable(&mut self, name: Option<Node>, source: &str) {
        if let Some(name) =
            name.map(|name| &source[name.byte_range()]).filter(|name| !is_harmless_variable(name))
        {
            self.doubt(format!("it sets {name}"));
        }
    }

    fn add_command_node(&mut self, node: Node, at: VisitContext, trailing: Vec<Word>) {
        let mut command = Command { assignments: at.assignments.to_vec(), ..Command::default() };
        let mut last_end = None;
        for child in node.children(&mut node.walk()) {
            match child.kind() {
                "variable_assignment" => {
                    command.assignments.push(at.source[child.byte_range()].to_owned())
                }
                "file_redirect" | "herestring_redirect" | "comment" => {
                    command.words.extend(words_after_target(child, at.source))
                }
                _ => {
                    let word = Word::of(child, at.source);
                    // The parser sometimes splits one word in two.
                    match command.words.last_mut().filter(|_| last_end == Some(child.start_byte()))
                    {
                        Some(last) => {
                            last.text.push_str(&word.text);
                            last.dynamic |= word.dynamic || word.in_home;
                            last.glob |= word.glob;
                        }
                        None => command.words.push(word),
                    }
                    last_end = Some(child.end_byte());
                }
            }
        }
        command.words.extend(trailing);
        self.add_command(command, at);
    }

    fn add_command(&mut self, mut command: Command, at: VisitContext) {
        command.assignments.retain(|assignment| !is_harmless_setting(assignment));
        let Some(name) = command.words.first() else { return };
        if !name.is_known() {
            self.hide("the name of a command is computed");
        }
        if at.depth > MAX_NESTING {
            return self.hide("it is nested too deeply");
        }
        if at.in_loop && matches!(command.program(), "cd" | "pushd") {
            self.doubt("it changes folder in a loop".to_owned());
        }
        let (inner, transparent) = wrappers::unwrap(&command);
        command.transparent = transparent && command.is_the_usual_program();
        let assignments = command.assignments.clone();
        let first = self.commands.len();
        self.commands.push(command);
        if self.commands.len() > MAX_COMMANDS {
            self.hide("it has too many commands");
        }
        let at = VisitContext { depth: at.depth + 5, ..at };
        for wrapped in inner {
            match wrapped {
                Wrapped::Command(mut inner) => {
                    inner.assignments.extend(assignments.iter().cloned());
                    self.add_command(inner, at);
                }
                Wrapped::Source(source) => self.add_source(&source, &assignments, at.depth),
                Wrapped::Unknown(reason) => self.hide(reason),
            }
        }
        listings::link_exec(&mut self.commands[first..]);
    }

    fn add_redirection(&mut self, node: Node, source: &str) {
        let Some(target) = node
            .child_by_field_name("destination")
            .filter(|target| target.kind() != "process_substitution")
        else {
            return;
        };
        let target = Word::of(target, source);
        let operator = node
            .children(&mut node.walk())
            .find(|child| !child.is_named())
            .map_or("", |child| child.kind());
        let is_descriptor = target.text == "-" || target.text.parse::<u16>().is_ok();
        let direction = match operator {
            ">&" | "<&" if is_descriptor => return,
            ">&-" | "<&-" => return,
            "<" => Direction::Read,
            ">>" | "&>>" => Direction::Append,
            _ => Direction::Overwrite,
        };
        self.redirections.push((direction, target));
    }

    /// The parser misses backticks in a here-document, and substitutions in some.
    fn add_heredoc(&mut self, node: Node, at: VisitContext) {
        let part = |kind: &str| node.children(&mut node.walk()).find(|child| child.kind() == kind);
        let quoted = part("heredoc_start")
            .is_some_and(|start| at.source[start.byte_range()].contains(['\'', '"', '\\']));
        if let Some(body) = part("heredoc_body").filter(|_| !quoted) {
            let text = &at.source[body.byte_range()];
            if text.contains('`') || text.contains("$(") {
                self.add_source(
                    &format!(": \"{}\"", text.replace('"', "\\\"")),
                    at.assignments,
                    at.depth + MAX_NESTING / 4,
                );
            }
        }
    }

    /// `[ … ]` is the command `test`. `[[ … ]]` evaluates its operands in ways that can run code.
    fn add_test(&mut self, node: Node, at: VisitContext) {
        let written = &at.source[node.byte_range()];
        if written.starts_with("[[") || written.contains(['<', '>', ';', '&', '|', '\n']) {
            self.doubt(format!("it uses `{}`", written.lines().next().unwrap_or_default()));
        }
        if let Some(inside) = written.strip_prefix("[ ").and_then(|rest| rest.strip_suffix(']')) {
            self.add_source(&format!("test {inside}"), at.assignments, at.depth + MAX_NESTING / 4);
        }
    }
}

fn has_descendant(node: Node, kind: &str) -> bool {
    let mut cursor = node.walk();
    (0..node.descendant_count()).any(|index| {
        cursor.goto_descendant(index);
        cursor.node().kind() == kind
    })
}

/// In `git >log push`, the parser takes `push` for part of the redirection.
pub fn words_after_target(node: Node, source: &str) -> Vec<Word> {
    let field =
        |name: &str| node.children_by_field_name(name, &mut node.walk()).collect::<Vec<_>>();
    let closes = node.children(&mut node.walk()).any(|child| matches!(child.kind(), ">&-" | "<&-"));
    let own = field("destination").into_iter().skip(usize::from(!closes)).chain(field("argument"));
    let nested =
        field("redirect").into_iter().flat_map(|redirect| words_after_target(redirect, source));
    own.map(|word| Word::of(word, source)).chain(nested).collect()
}

/// Whether setting this variable cannot affect a program. Programs read upper-case variables, the
/// proxy ones and npm's.
fn is_harmless_variable(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
        && !name.contains("proxy")
        && !name.starts_with("npm_")
}

fn is_harmless_setting(assignment: &str) -> bool {
    let name = assignment.split('=').next().unwrap_or_default();
    name.starts_with("LC_")
        || [
            "LANG",
            "TZ",
            "CI",
            "NO_COLOR",
            "FORCE_COLOR",
            "COLUMNS",
            "RUST_BACKTRACE",
            "RUST_LOG",
            "NODE_ENV",
            "PYTHONUNBUFFERED",
        ]
        .contains(&name)
}
