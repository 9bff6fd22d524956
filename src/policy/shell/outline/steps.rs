//! Lists a line's simple commands in their order, each with its place in the line.

use tree_sitter::Node;

use super::check_programs::{self, is_among};
use super::step::{Place, Step};
use crate::policy::shell::parse::{self, Command};
use crate::policy::shell::programs;
use crate::policy::shell::word::Word;
use crate::policy::shell::wrappers::{self, Wrapped};

const MAX_NESTING: usize = 50;
/// Programs that leave the project alone, although some of their uses are not provably read-only.
const FILTERS: &str = "tee awk sed cat head tail grep sort uniq wc cut tr jq echo printf mktemp";

#[derive(Default)]
pub struct Steps {
    pub all: Vec<Step>,
    /// The line is not understood well enough to be rewritten, or would notice that it was.
    pub is_unwatchable: bool,
    pub has_background: bool,
    /// A redirection writes to a file that a check could read.
    pub writes_files: bool,
    functions: Vec<String>,
}

impl Steps {
    pub fn of(line: &str) -> Self {
        Self::nested(line, 0)
    }

    fn nested(line: &str, depth: usize) -> Self {
        let mut steps = Self::default();
        let Some(tree) = parse::syntax_tree(line).filter(|_| depth < MAX_NESTING) else {
            return Self { is_unwatchable: true, ..steps };
        };
        steps.is_unwatchable = tree.root_node().has_error() || line.contains("BASH_COMMAND");
        let place = Place { decides_exit: true, ..Place::default() };
        steps.visit(tree.root_node(), line, place, &mut Vec::new(), depth);
        let can_end_early = steps.all.iter().any(|step| is_among(step.program(), "exit trap"));
        for step in &mut steps.all {
            step.place.decides_exit &= !can_end_early;
            step.place.is_unwatchable |= steps.functions.iter().any(|name| name == step.program());
        }
        steps
    }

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
            self.is_unwatchable = true;
            return;
        }
        let children: Vec<Node> =
            node.named_children(&mut node.walk()).filter(|it| it.kind() != "comment").collect();
        let decides_exit = std::mem::take(&mut place.decides_exit);
        let has_token =
            |node: Node, token: &str| node.children(&mut node.walk()).any(|it| it.kind() == token);
        let (kind, first_inside) = (node.kind(), self.all.len());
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
            self.has_background |= is_background;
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
                self.is_unwatchable |= kind == "declaration_command"
                    && !text.contains('=')
                    && !text.starts_with("export ");
                Step { range: node.byte_range(), text, is_harmless: true, ..Step::default() }
            }
            "file_redirect" | "heredoc_redirect" | "herestring_redirect" => {
                return self.add_redirection(node, line, first_inside);
            }
            _ => return,
        };
        let holds_check = self.all[first_inside..].iter().any(|inner| inner.is_check);
        let step = Step { setup: setup.clone(), place: Place { decides_exit, ..place }, ..step };
        setup.extend((step.is_setup() && !holds_check).then_some(self.all.len()));
        self.all.push(step);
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
        self.is_unwatchable |= match command.program() {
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
                    let inner = Self::nested(&source, depth + 10);
                    step.is_check = inner.all.iter().any(|it| it.is_check);
                    step.is_harmless = inner.changes_no_files();
                    step.hides_statuses = inner.is_unwatchable
                        || inner.all.iter().any(|it| {
                            it.hides_statuses || !it.place.decides_exit && !it.is_trivial()
                        });
                    if let Some(checks) = inner
                        .checks_alone(|_| true)
                        .filter(|_| step.hides_statuses || !step.is_harmless)
                    {
                        step.text = format!("({checks})");
                    }
                    step.words = texts(&command);
                    return step;
                }
                _ => break,
            }
        }
        step.words = texts(&command);
        step.is_check =
            check_programs::is_check(&Vec::from_iter(step.words.iter().map(String::as_str)));
        let is_plain_filter = is_among(command.program(), FILTERS)
            && match command.program() {
                "tee" => programs::operands(command.arguments())
                    .iter()
                    .all(|it| is_outside_project(&it.text)),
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
        self.is_unwatchable |= !parse::words_after_target(node, line).is_empty();
        let written = &line[node.byte_range()];
        let is_input = written.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('<');
        if !is_input {
            let target = node.child_by_field_name("destination").map(|it| Word::of(it, line).text);
            self.writes_files |=
                target.is_some_and(|it| it.parse::<u16>().is_err() && !is_outside_project(&it));
            return;
        }
        let is_inside_command = node.parent().is_some_and(|it| it.kind() == "command");
        let Some(step) = self.all[..end].last_mut().filter(|_| !is_inside_command) else { return };
        let follows_it =
            line.get(step.range.end..node.start_byte()).is_some_and(|gap| gap.trim().is_empty());
        match node.kind() {
            _ if !follows_it || continues_line(node) => step.place.needs_its_line = true,
            "heredoc_redirect" => step.text = format!("({} {written}\n)", step.text),
            _ => step.text += &format!(" {written}"),
        }
    }

    /// Whether nothing but its checks could have changed a file.
    pub fn changes_no_files(&self) -> bool {
        !self.writes_files && self.all.iter().all(|step| step.is_harmless)
    }

    /// A line that runs only the checks, each in its folder and with its variables. `has_run` tells
    /// which steps to go by. Returns `None` if there are no checks, or they need the rest of the line.
    pub fn checks_alone(&self, has_run: impl Fn(usize) -> bool) -> Option<String> {
        let checks = self.all.iter().zip(0..).filter(|(step, at)| step.is_check && has_run(*at));
        let checks: Vec<(&Step, String)> =
            checks.map(|(step, _)| (step, step.text.clone())).collect();
        let is_standalone =
            !self.has_background && checks.iter().all(|(step, _)| !step.place.needs_its_line);
        self.in_their_setups(&checks, has_run).filter(|_| is_standalone)
    }

    /// Joins the texts into a line in which each has the folder and variables of its step.
    pub fn in_their_setups(
        &self,
        chosen: &[(&Step, String)],
        has_run: impl Fn(usize) -> bool,
    ) -> Option<String> {
        let groups = chosen.chunk_by(|(a, _), (b, _)| a.setup == b.setup).map(|group| {
            let setup =
                group[0].0.setup.iter().filter(|at| has_run(**at)).map(|at| &*self.all[*at].text);
            Vec::from_iter(setup.chain(group.iter().map(|(_, text)| &**text))).join(" && ")
        });
        let groups: Vec<String> = groups.collect();
        match &groups[..] {
            [] => None,
            [only] => Some(only.clone()),
            _ => Some(format!("({})", groups.join(") && ("))),
        }
    }
}

/// Whether a here-document's marker is followed by more commands.
fn continues_line(node: Node) -> bool {
    node.kind() == "heredoc_redirect"
        && node.children(&mut node.walk()).any(|it| is_among(it.kind(), "pipeline && ||"))
}

fn is_outside_project(path: &str) -> bool {
    ["/dev/", "/tmp/", "$TMPDIR/", "${TMPDIR}/"].iter().any(|start| path.starts_with(start))
}
