//! Programs whose job is to run another command.

use super::parse::Command;
use super::word::Word;

pub enum Wrapped {
    Command(Command),
    Source(String),
    Unknown(&'static str),
}

struct Wrapper {
    name: &'static str,
    /// Options that take the next word as their value.
    valued: &'static str,
    /// Operands that come before the command.
    operands: usize,
    /// The options with which it does nothing but run the command; `None` if it always does more.
    inert: Option<&'static str>,
}

const fn wrapper(
    name: &'static str,
    valued: &'static str,
    operands: usize,
    inert: Option<&'static str>,
) -> Wrapper {
    Wrapper { name, valued, operands, inert }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper("env", "-u -C -a --unset --chdir --argv0", 0, Some("")),
    wrapper("command", "", 0, Some("-p")),
    wrapper("builtin", "", 0, Some("")),
    wrapper("exec", "-a", 0, Some("")),
    wrapper("time", "-f -o --format --output", 0, Some("-p")),
    wrapper(
        "timeout",
        "-k -s --kill-after --signal",
        1,
        Some("-k -s --kill-after --signal --foreground --preserve-status"),
    ),
    wrapper("nice", "-n --adjustment", 0, Some("-n --adjustment")),
    wrapper("stdbuf", "-i -o -e", 0, Some("-i -o -e")),
    wrapper(
        "xargs",
        "-I -n -P -L -s -d -E -a --max-args --max-procs --max-chars --delimiter --arg-file",
        0,
        Some("-I -n -P -L -d -0 -r -t"),
    ),
    wrapper("busybox", "", 0, None),
    wrapper("nohup", "", 0, None),
    wrapper("setsid", "", 0, None),
    wrapper("coproc", "", 0, None),
    wrapper("unbuffer", "", 0, None),
    wrapper("ionice", "-c -n --class --classdata", 0, None),
    wrapper("chrt", "", 1, None),
    wrapper("taskset", "", 1, None),
    wrapper("chroot", "", 1, None),
    wrapper("flock", "-w -E --timeout", 1, None),
    wrapper("strace", "-e -o -p -s -u -E -P", 0, None),
    wrapper("ltrace", "-e -o -p -s -u", 0, None),
    wrapper("unshare", "-S -G -R -w", 0, None),
    wrapper("nsenter", "-t -S -G", 0, None),
    wrapper("fakeroot", "-s -i", 0, None),
    wrapper("xvfb-run", "-n -s -e -f", 0, None),
    wrapper("sudo", "-u -g -h -p -C -D -R -T -U -r -t --user --group --host --chdir", 0, None),
    wrapper("doas", "-u -C", 0, None),
    wrapper("pkexec", "--user", 0, None),
    wrapper("watch", "-n --interval", 0, None),
    wrapper("parallel", "-j -n -I --jobs", 0, None),
];

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "ash", "fish"];
const COMPUTED: &str = "it runs text that is computed";

/// What `command` runs, and whether running that is all it does.
pub fn unwrap(command: &Command) -> (Vec<Wrapped>, bool) {
    let (program, arguments) = (command.program(), command.arguments());
    let after = |flags: &[&str]| {
        arguments
            .iter()
            .position(|word| flags.contains(&word.text.as_str()))
            .map(|at| &arguments[at + 1..])
    };
    match program {
        "eval" => return (vec![source(arguments)], false),
        "trap" => {
            return (
                arguments.iter().find(|word| !word.is_flag()).map(one_source).into_iter().collect(),
                false,
            );
        }
        "find" => {
            return (
                commands_after_exec_flags(
                    arguments,
                    &["-exec", "-execdir", "-ok", "-okdir"],
                    false,
                ),
                false,
            );
        }
        "fd" | "fdfind" => {
            return (
                commands_after_exec_flags(arguments, &["-x", "-X", "--exec", "--exec-batch"], true),
                false,
            );
        }
        "command" if after(&["-v", "-V"]).is_some_and(|rest| rest.len() + 1 == arguments.len()) => {
            return (Vec::new(), false);
        }
        "alias" | "hash" | "enable" if !arguments.is_empty() => {
            return (vec![Wrapped::Unknown("it renames a command")], false);
        }
        "source" | "." if arguments.first().is_some_and(is_stream) => {
            return (vec![Wrapped::Unknown(COMPUTED)], false);
        }
        "su" | "runuser" | "script" | "flock" => {
            if let Some([text, ..]) = after(&["-c", "--command", "-qc"]) {
                return (vec![one_source(text)], false);
            }
        }
        "env" => {
            let splits =
                |word: &Word| word.text.starts_with("-S") || word.text.starts_with("--split");
            if let Some(at) = arguments.iter().take_while(|word| word.is_flag()).position(splits) {
                let mut rest = arguments[at..].to_vec();
                rest[0].text = rest[0]
                    .text
                    .trim_start_matches("-S")
                    .trim_start_matches("--split-string")
                    .trim_start_matches('=')
                    .to_owned();
                return (vec![source(&rest)], false);
            }
        }
        _ if SHELLS.contains(&program) => return shell(program, arguments),
        _ => {}
    }
    WRAPPERS
        .iter()
        .find(|wrapper| wrapper.name == program)
        .map_or((Vec::new(), false), |wrapper| wrapper.unwrap(arguments))
}

impl Wrapper {
    fn unwrap(&self, arguments: &[Word]) -> (Vec<Wrapped>, bool) {
        let listed = |options: &str, option: &str| options.split(' ').any(|known| known == option);
        let mut inert = self.inert.is_some();
        let mut inner = Command::default();
        let mut placeholder = None;
        let mut rest = arguments;
        while let [word, others @ ..] = rest {
            let text = word.text.as_str();
            if text.starts_with('-') {
                rest = others;
                if text == "--" {
                    break;
                }
                let name =
                    if text.starts_with("--") { text.split('=').next() } else { text.get(..2) }
                        .unwrap_or(text);
                inert &= word.is_known()
                    && self.inert.is_some_and(|options| {
                        listed(options, name) && (name == text || listed(self.valued, name))
                    });
                // In `-0n 1`, the value belongs to the last letter.
                let last_letter = text
                    .get(text.len() - 1..)
                    .filter(|_| !text.starts_with("--") && !listed(self.valued, name));
                let mut value = text.get(name.len()..).unwrap_or_default().trim_start_matches('=');
                if listed(self.valued, text)
                    || last_letter.is_some_and(|letter| listed(self.valued, &format!("-{letter}")))
                {
                    value = rest.first().map_or("", |word| &word.text);
                    inert &= rest.first().is_some_and(Word::is_known);
                    rest = rest.get(1..).unwrap_or_default();
                }
                if self.name == "xargs"
                    && (matches!(name, "-I" | "-i" | "--replace") || last_letter == Some("I"))
                {
                    placeholder = Some(if value.is_empty() { "{}" } else { value });
                }
            } else if matches!(self.name, "env" | "sudo" | "time") && text.contains('=') {
                inner.assignments.push(text.to_owned());
                inert &= word.is_known();
                rest = others;
            } else {
                break;
            }
        }
        inert &= rest.iter().take(self.operands).all(Word::is_known);
        inner.words = rest.get(self.operands..).unwrap_or_default().to_vec();
        if inner.words.is_empty() {
            return (Vec::new(), false);
        }
        match self.name {
            "watch" | "parallel" => {
                let length = inner.words.iter().take_while(|word| word.text != ":::").count();
                return (vec![source(&inner.words[..length])], false);
            }
            "xargs" => fill_in(&mut inner.words, placeholder),
            _ => {}
        }
        (vec![Wrapped::Command(inner)], inert)
    }
}

fn fill_in(words: &mut Vec<Word>, placeholder: Option<&str>) {
    match placeholder {
        Some(placeholder) => {
            words.iter_mut().for_each(|word| word.dynamic |= word.text.contains(placeholder))
        }
        None => words.push(Word::unknown()),
    }
}

fn commands_after_exec_flags(arguments: &[Word], flags: &[&str], appends: bool) -> Vec<Wrapped> {
    let starts = (0..arguments.len()).filter(|at| flags.contains(&arguments[*at].text.as_str()));
    starts
        .map(|at| {
            let mut words: Vec<Word> = arguments[at + 1..]
                .iter()
                .take_while(|word| !matches!(word.text.as_str(), ";" | "+"))
                .cloned()
                .collect();
            fill_in(&mut words, Some("{}"));
            if appends {
                fill_in(&mut words, None);
            }
            Wrapped::Command(Command { words, ..Command::default() })
        })
        .collect()
}

fn shell(program: &str, arguments: &[Word]) -> (Vec<Wrapped>, bool) {
    let (mut runs_text, mut reads_input, mut plain) =
        (false, false, matches!(program, "sh" | "bash" | "dash"));
    let mut rest = arguments;
    while let [word, others @ ..] = rest
        && (word.is_flag() || word.text.starts_with('+'))
    {
        let letters = if word.text.starts_with("--") { "" } else { &word.text[1..] };
        runs_text |= letters.contains('c');
        reads_input |= letters.contains('s');
        plain &= !letters.is_empty() && letters.chars().all(|letter| "ceux".contains(letter));
        let has_value = letters.ends_with(['o', 'O'])
            || matches!(word.text.as_str(), "--rcfile" | "--init-file");
        rest = others.get(usize::from(has_value)..).unwrap_or_default();
    }
    match rest.first() {
        Some(text) if runs_text => (vec![one_source(text)], plain),
        Some(file) if !reads_input && !is_stream(file) => (Vec::new(), false),
        None if arguments.iter().any(|word| word.text == "--version") => (Vec::new(), false),
        _ => (vec![Wrapped::Unknown("a shell runs whatever it is fed")], false),
    }
}

fn is_stream(file: &Word) -> bool {
    ["/dev/", "/proc/", "<("].iter().any(|start| file.text.starts_with(start)) || file.text == "-"
}

fn one_source(word: &Word) -> Wrapped {
    source(std::slice::from_ref(word))
}

fn source(words: &[Word]) -> Wrapped {
    if words.is_empty() || !words.iter().all(Word::is_known) {
        return Wrapped::Unknown(COMPUTED);
    }
    Wrapped::Source(words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" "))
}
