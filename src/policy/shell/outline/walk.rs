//! Lists a line's simple commands in their order, each with its place in the line.

use tree_sitter::Node;

use super::check_programs::{self, is_among};
use super::folders::Folders;
use super::step::{InnerLine, Place, Step, Steps};
use crate::policy::shell::parse::{self, Command};
use crate::policy::shell::programs;
use crate::policy::shell::word::Word;
use crate::policy::shell::wrappers::{self, Wrapped};

const MAX_NESTING: usize = 50;
/// Programs that leave the project alone, although some of their uses are not provably read-only.
const FILTERS: &str = "tee awk sed cat head tail grep sort uniq wc cut tr jq echo printf mktemp";

pub fn steps_of(line: &str, folders: Folders, depth: usize) -> Steps {
    let steps = Steps { line: line.to_owned(), ..Steps::default() };
    let Some(tree) = parse::syntax_tree(line).filter(|_| depth < MAX_NESTING) else {
        return Steps { is_unwatchable: true, ..steps };
    };
    let is_misread = tree.root_node().has_error();
    if let Some(spaced) = is_misread.then(|| with_subshells_apart(line)).flatten() {
        return steps_of(&spaced, folders, depth);
    }
    let mut walk = Walk { steps, folders, functions: Vec::new() };
    let place = Place { decides_exit: true, ..Place::default() };
    walk.visit(tree.root_node(), line, place, &mut Vec::new(), depth);
    let Walk { mut steps, functions, .. } = walk;
    steps.is_unwatchable |= is_misread || line.contains("BASH_COMMAND");
    let can_end_early = steps.all.iter().any(|step| is_among(step.program(), "exit trap"));
    for step in &mut steps.all {
        step.place.decides_exit &= !can_end_early;
        step.place.is_unwatchable |= functions.iter().any(|name| name == step.program());
        step.place.needs_its_line |= is_misread;
    }
    steps
}

/// The parser takes every `((` for arithmetic. Bash does so only if `))` closes it, and reads
/// `((cd a && make); ls)` as `( (cd a && make); ls)`. Returns the line in that spelling.
fn with_subshells_apart(line: &str) -> Option<String> {
    let openings = (1..line.len()).filter(|at| line.as_bytes()[at - 1..].starts_with(b"(("));
    openings.take(MAX_NESTING).find_map(|at| {
        let spaced = format!("{} {}", &line[..at], &line[at..]);
        let tree = parse::syntax_tree(&spaced).filter(|it| !it.root_node().has_error())?;
        let inner = tree.root_node().named_descendant_for_byte_range(at + 1, at + 2)?;
        let is_subshell = inner.kind() == "subshell" && inner.start_byte() == at + 1;
        (is_subshell && !spaced[inner.end_byte()..].starts_with(')')).then_some(spaced)
    })
}

struct Walk<'a> {
    steps: Steps,
    folders: Folders<'a>,
    /// The functions that the line defines.
    functions: Vec<String>,
}

impl Walk<'_> {
    /// `setup` are the steps so far that have set the folder and the variables of this shell.
    fn visit(
        &mut self,
        node: Node,
        line: &str,
        mut place: Place,
        setup: &mut Vec<usize>,
        depth: usize,
    ) {
        if depth > MAX_NESTING {
            self.steps.is_unwatchable = true;
            return;
        }
        let children: Vec<Node> =
            node.named_children(&mut node.walk()).filter(|it| it.kind() != "comment").collect();
        let decides_exit = std::mem::take(&mut place.decides_exit);
        let has_token =
            |node: Node, token: &str| node.children(&mut node.walk()).any(|it| it.kind() == token);
        let (kind, first_inside) = (node.kind(), self.steps.all.len());
        match kind {
            "function_definition" => {
                self.functions.extend(
                    node.child_by_field_name("name").map(|name| line[name.byte_range()].to_owned()),
                );
                (place.is_unwatchable, place.needs_its_line) = (true, true);
            }
            "command_substitution" if has_token(node, "`") => place.is_unwatchable = true,
            "command_substitution" => (place.is_substituted, place.is_filter) = (true, false),
            "process_substitution" | "heredoc_body" => place.is_unwatchable = true,
            "for_statement" | "c_style_for_statement" | "while_statement" => {
                place.needs_its_line = true
            }
            "negated_command" => place.is_tested = true,
            _ => {}
        }
        let mut own_setup = setup.clone();
        let is_subshell = is_among(
            kind,
            "subshell command_substitution process_substitution function_definition",
        );
        let mut is_condition = is_among(kind, "if_statement elif_clause while_statement");
        for (child, at) in children.iter().copied().zip(1..) {
            let is_background = child.next_sibling().is_some_and(|next| next.kind() == "&");
            is_condition &= child.kind() != "do_group"
                && child.prev_sibling().is_none_or(|it| it.kind() != "then");
            self.steps.has_background |= is_background;
            let is_decisive = match kind {
                "program" => at == children.len(),
                "list" => has_token(node, "&&"),
                // What follows a here-document's marker on its line is parsed as a part of it.
                "redirected_statement" => at == 1 && !children.iter().any(|it| continues_line(*it)),
                _ => false,
            };
            let is_filter =
                kind == "pipeline" && (at > 1 || node.parent().is_some_and(continues_line));
            let inner = Place {
                decides_exit: decides_exit && is_decisive && !is_background,
                is_tested: place.is_tested || is_condition,
                is_filter: place.is_filter || is_filter,
                is_unwatchable: place.is_unwatchable || is_background,
                needs_its_line: place.needs_its_line || is_filter,
                ..place
            };
            if kind == "pipeline" || is_background {
                own_setup.clone_from(setup);
            }
            let has_own_shell = is_subshell || kind == "pipeline" || is_background;
            self.visit(
                child,
                line,
                inner,
                if has_own_shell { &mut own_setup } else { setup },
                depth + 1,
            );
        }
        let is_statement = || {
            node.parent().is_none_or(|it| {
                !is_among(it.kind(), "command declaration_command variable_assignments")
            })
        };
        let step = match kind {
            "command" => self.describe_command(node, line, depth),
            "variable_assignment"
            | "variable_assignments"
            | "declaration_command"
            | "unset_command"
                if is_statement() =>
            {
                let text = line[node.byte_range()].to_owned();
                self.steps.is_unwatchable |= kind == "declaration_command"
                    && !text.contains('=')
                    && !text.starts_with("export ");
                Step { range: node.byte_range(), text, is_harmless: true, ..Step::default() }
            }
            "file_redirect" | "heredoc_redirect" | "herestring_redirect" => {
                return self.add_redirection(node, line, first_inside);
            }
            _ => return,
        };
        let holds_check = self.steps.all[first_inside..].iter().any(|inner| inner.is_check);
        let mut step =
            Step { setup: setup.clone(), place: Place { decides_exit, ..place }, ..step };
        // A check of another copy of the code, such as the last commit's, says nothing of this one.
        step.is_check &= self
            .folders
            .of(&step, &self.steps.all)
            .is_some_and(|it| self.folders.is_in_project(&it))
            && !step.named_paths().any(|path| self.folders.is_temporary(path));
        setup.extend((step.is_setup() && !holds_check).then_some(self.steps.all.len()));
        self.steps.all.push(step);
    }

    fn describe_command(&mut self, node: Node, line: &str, depth: usize) -> Step {
        let field =
            |name: &str| node.children_by_field_name(name, &mut node.walk()).collect::<Vec<_>>();
        let mut word_nodes = [field("name"), field("argument")].concat();
        let mut range = node.byte_range();
        // `time` is a keyword, which measures the whole pipeline.
        while word_nodes.len() > 1
            && word_nodes[0].start_byte() == range.start
            && is_among(&line[word_nodes[0].byte_range()], "time -p")
        {
            word_nodes.remove(0);
            range.start = word_nodes[0].start_byte();
        }
        let words = word_nodes.iter().map(|word| Word::of(*word, line)).collect();
        let mut step = Step { text: line[range.clone()].to_owned(), range, ..Step::default() };
        let mut command = Command { words, ..Command::default() };
        if command.words.is_empty() {
            return step;
        }
        let texts =
            |command: &Command| Vec::from_iter(command.words.iter().map(|it| it.text.clone()));
        let arguments = command.arguments();
        self.steps.is_unwatchable |= match command.program() {
            "set" => arguments.is_empty() || programs::has_option(arguments, "v", &[]),
            "trap" => arguments.iter().any(|word| is_among(&word.text, "ERR DEBUG RETURN")),
            name => is_among(name, "coproc compgen time { alias") || name.starts_with('('),
        };
        if command.program() == "exec" {
            step.words = texts(&command);
            return step;
        }
        while !is_among(command.program(), "find fd fdfind watch trap") {
            match wrappers::unwrap(&command).0.pop() {
                Some(Wrapped::Command(inner)) if !inner.words.is_empty() => command = inner,
                Some(Wrapped::Source(source)) => {
                    let steps = steps_of(&source, self.folders, depth + 10);
                    step.is_check = steps.all.iter().any(|it| it.is_check);
                    step.is_harmless = steps.changes_no_files();
                    let is_plain =
                        steps.all.iter().all(|it| it.place.decides_exit) && step.is_harmless;
                    if let Some(checks) = steps.checks_alone(|_| true).filter(|_| !is_plain) {
                        step.text = format!("({checks})");
                    }
                    let is_source = |word: &&Node| Word::of(**word, line) == Word::fixed(&source);
                    let word = word_nodes
                        .iter()
                        .find(is_source)
                        .filter(|_| is_among(command.program(), "bash sh dash eval"));
                    step.inner = Some(InnerLine { steps, word: word.map(Node::byte_range) });
                    step.words = texts(&command);
                    return step;
                }
                _ => break,
            }
        }
        step.words = texts(&command);
        // A program that follows a build, as in `make && ./t`, is how that build is tested.
        let follows_check = self.steps.all.last().is_some_and(|last| {
            last.is_check && is_among(last.program(), check_programs::BUILDERS)
        });
        step.is_check =
            check_programs::is_check(&Vec::from_iter(step.words.iter().map(String::as_str)))
                || follows_check && step.words[0].contains('/') && !step.words[0].ends_with(".sh");
        let is_plain_filter = is_among(command.program(), FILTERS)
            && match command.program() {
                "tee" => programs::operands(command.arguments())
                    .iter()
                    .all(|it| self.folders.is_temporary(&it.text)),
                _ => {
                    !programs::has_option(command.arguments(), "io", &["in-place", "output"])
                        || command.program() == "grep"
                }
            };
        let only_looks =
            step.git_arguments().is_some_and(|it| is_among(&it[0], "status diff log show grep"));
        step.is_harmless = step.is_check
            || step.is_setup()
            || step.is_trivial()
            || is_plain_filter
            || only_looks
            || programs::read_only(&command).is_some();
        step
    }

    /// A redirection belongs to the last command before it. `end` is the number of those.
    fn add_redirection(&mut self, node: Node, line: &str, end: usize) {
        self.steps.is_unwatchable |= !parse::words_after_target(node, line).is_empty();
        let written = &line[node.byte_range()];
        let is_input = written.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('<');
        if !is_input {
            let target = node.child_by_field_name("destination").map(|it| Word::of(it, line).text);
            self.steps.writes_files |= target
                .is_some_and(|it| it.parse::<u16>().is_err() && !self.folders.is_temporary(&it));
            return;
        }
        let is_inside_command = node.parent().is_some_and(|it| it.kind() == "command");
        let Some(step) = self.steps.all[..end].last_mut().filter(|_| !is_inside_command) else {
            return;
        };
        let follows_it =
            line.get(step.range.end..node.start_byte()).is_some_and(|gap| gap.trim().is_empty());
        match node.kind() {
            _ if !follows_it || continues_line(node) => step.place.needs_its_line = true,
            "heredoc_redirect" => step.text = format!("({} {written}\n)", step.text),
            _ => step.text += &format!(" {written}"),
        }
    }
}

/// Whether a here-document's marker is followed by more commands.
fn continues_line(node: Node) -> bool {
    node.kind() == "heredoc_redirect"
        && node.children(&mut node.walk()).any(|it| is_among(it.kind(), "pipeline && ||"))
}
