//! What well-known programs do. A program that is not listed is assumed to do anything.

use super::parse::Command;
use super::word::Word;

/// What a read-only command reveals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    /// Its arguments are not files.
    Nothing,
    Names,
    Contents,
    /// The contents of everything below its arguments, or below the current folder.
    Recursive {
        skips_ignored: bool,
    },
    /// Committed and changed content.
    History,
}

/// Programs with no option that writes or runs anything.
const ALWAYS_READ_ONLY: &[(Reads, &str)] = &[
    (
        Reads::Nothing,
        "true false : echo pwd whoami id uname nproc basename dirname seq sleep tr which arch uptime free type exit wait",
    ),
    (Reads::Names, "ls stat du df realpath readlink cd"),
    (
        Reads::Contents,
        "cat head tail wc nl tac rev cut paste comm cmp fold expand od column strings md5sum sha1sum sha256sum cksum",
    ),
];
const VERSIONED: &str = "cargo rustc node npm python python3 go gcc clang make git java ruby";

/// Whether any argument is one of the `short` letters, or could abbreviate one of the `long`
/// options.
pub fn has_option(arguments: &[Word], short: &str, long: &[&str]) -> bool {
    arguments.iter().filter(|word| word.is_flag()).any(|word| match word.text.strip_prefix("--") {
        Some(name) => name
            .split('=')
            .next()
            .is_some_and(|name| !name.is_empty() && long.iter().any(|long| long.starts_with(name))),
        None => word.text[1..].chars().any(|letter| short.contains(letter)),
    })
}

pub fn operands(arguments: &[Word]) -> Vec<&Word> {
    let end = arguments.iter().position(|word| word.text == "--").unwrap_or(arguments.len());
    arguments[..end]
        .iter()
        .filter(|word| !word.is_flag())
        .chain(arguments.iter().skip(end + 1))
        .collect()
}

/// `None` unless the command provably changes nothing.
pub fn read_only(command: &Command) -> Option<Reads> {
    let (program, arguments) = (command.program(), command.arguments());
    let lacks = |short: &str, long: &[&str]| !has_option(arguments, short, long);
    let texts: Vec<&str> = arguments.iter().map(|word| word.text.as_str()).collect();
    let always = ALWAYS_READ_ONLY
        .iter()
        .find(|(_, names)| names.split(' ').any(|name| name == program))
        .map(|(reads, _)| *reads);
    if !command.is_the_usual_program() {
        return None;
    }
    if arguments.iter().any(|word| word.dynamic) {
        let names_secret = |text: &&str| {
            ["KEY", "TOKEN", "SECRET", "PASS", "AUTH"]
                .iter()
                .any(|part| text.to_uppercase().contains(part))
        };
        return always.filter(|reads| {
            *reads == Reads::Nothing && program != "wait" && !texts.iter().any(names_secret)
        });
    }
    let (harmless, reads) = match program {
        "cd" => {
            (texts.len() <= 1 && !texts.iter().any(|folder| folder.starts_with('-')), Reads::Names)
        }
        "hostname" => (texts.is_empty(), Reads::Nothing),
        "strings" => (!texts.iter().any(|text| text.starts_with('@')), Reads::Contents),
        "fd" | "fdfind" => {
            (lacks("xXlL", &["exec", "exec-batch", "list-details", "follow"]), Reads::Names)
        }
        "wait" => (texts.is_empty(), Reads::Nothing),
        "wc" | "du" | "md5sum" | "sha1sum" | "sha256sum" | "cksum" => (
            lacks(if program.ends_with("sum") { "c" } else { "" }, &["files0-from", "check"]),
            always?,
        ),
        _ if always.is_some() => (true, always?),
        "printf" => (lacks("v", &[]), Reads::Nothing),
        "set" => (
            texts.iter().all(|text| {
                *text == "pipefail"
                    || text.starts_with('-') && text.chars().all(|c| "-euxo".contains(c))
            }) && !texts.is_empty(),
            Reads::Nothing,
        ),
        "command" => (matches!(texts.first(), Some(&"-v" | &"-V")), Reads::Nothing),
        "date" => (
            texts.iter().all(|text| text.starts_with('+') || matches!(*text, "-u" | "-I" | "-R")),
            Reads::Nothing,
        ),
        "test" => (!texts.iter().any(|text| matches!(*text, "-v" | "-R")), Reads::Names),
        "file" => (lacks("Cfm", &["compile", "files-from", "magic-file"]), Reads::Contents),
        "tree" => (lacks("oRl", &[]), Reads::Names),
        "sort" => (
            lacks("oT", &["output", "compress-program", "temporary-directory", "files0-from"]),
            Reads::Contents,
        ),
        "uniq" | "xxd" => (
            operands(arguments).len() <= 1 && !arguments.iter().any(|word| word.glob),
            Reads::Contents,
        ),
        "jq" => (
            !texts.iter().any(|text| {
                ["env", "$ENV", "import", "include"].iter().any(|word| text.contains(word))
            }) && lacks("f", &["from-file"]),
            Reads::Contents,
        ),
        "sed" => (is_printing_sed(&texts), Reads::Contents),
        "diff" => (true, Reads::Recursive { skips_ignored: false }),
        "grep" | "egrep" | "fgrep"
            if lacks("rRd", &["recursive", "dereference-recursive", "directories"]) =>
        {
            (true, Reads::Contents)
        }
        "grep" | "egrep" | "fgrep" => {
            (lacks("R", &["dereference-recursive"]), Reads::Recursive { skips_ignored: false })
        }
        "rg" => {
            let widens = texts.iter().any(|text| text.starts_with("--no-ignore"))
                || !lacks("u.g", &["hidden", "unrestricted", "glob", "iglob"]);
            (
                lacks("zL", &["pre", "hostname-bin", "search-zip", "follow"]),
                Reads::Recursive { skips_ignored: !widens },
            )
        }
        "find" => {
            let acts = |text: &&str| {
                ["-exec", "-ok", "-delete", "-fprint", "-fls", "-files0", "-L", "-follow"]
                    .iter()
                    .any(|start| text.starts_with(start))
            };
            (!texts.iter().any(acts), Reads::Names)
        }
        _ if texts == ["--version"] => {
            (VERSIONED.split(' ').any(|name| name == program), Reads::Nothing)
        }
        "git" => return super::git::read_only(arguments),
        _ => return None,
    };
    harmless.then_some(reads)
}

/// Only `sed -n '10,20p'` and the like: the full language can write files and run commands.
fn is_printing_sed(arguments: &[&str]) -> bool {
    let prints = |script: &str| {
        // With no escape or bracket in the script, every second part between slashes is a pattern.
        let commands: String = script.split('/').step_by(2).collect();
        script.ends_with('p')
            && !script.contains(['\\', '[', '\n'])
            && commands.chars().all(|c| c.is_ascii_digit() || ",;$p+".contains(c))
    };
    matches!(arguments, ["-n", script, files @ ..] if prints(script) && !files.iter().any(|file| file.starts_with('-')))
}

/// The files that a well-known program changes.
pub fn written(command: &Command) -> Vec<Word> {
    let arguments = command.arguments();
    let all = || operands(arguments).into_iter().cloned();
    match command.program() {
        "rm" | "rmdir" | "unlink" | "shred" | "mv" | "tee" | "touch" | "mkdir" | "truncate" => {
            all().collect()
        }
        "cp" | "install" | "ln" if has_option(arguments, "t", &["target-directory"]) => {
            all().collect()
        }
        "cp" | "install" | "ln" | "rsync" => all().next_back().into_iter().collect(),
        "chmod" | "chown" | "chgrp" => all().skip(1).collect(),
        "sed" | "perl" if has_option(arguments, "i", &["in-place"]) => all().skip(1).collect(),
        "find" if arguments.iter().any(|word| matches!(word.text.as_str(), "-delete" | "rm")) => {
            arguments.iter().take_while(|word| !word.is_flag()).cloned().collect()
        }
        "dd" => all()
            .filter_map(|word| {
                Some(Word { text: word.text.strip_prefix("of=")?.to_owned(), ..word })
            })
            .collect(),
        _ => Vec::new(),
    }
}

/// Whether it changes everything below the paths that it is given.
pub fn is_recursive(command: &Command) -> bool {
    match command.program() {
        "rm" => has_option(command.arguments(), "rR", &["recursive"]),
        "chmod" | "chown" | "chgrp" => has_option(command.arguments(), "R", &["recursive"]),
        program => program == "find",
    }
}

/// Why the program is destructive whatever its arguments are.
pub fn destructive(command: &Command) -> Option<&'static str> {
    match command.program() {
        "sudo" | "sudoedit" | "su" | "doas" | "pkexec" | "runuser" => Some("runs as another user"),
        "shutdown" | "reboot" | "halt" | "poweroff" => Some("stops the machine"),
        "fdisk" | "sfdisk" | "parted" | "wipefs" | "mkswap" | "blkdiscard" => {
            Some("rewrites a disk")
        }
        program => program.starts_with("mkfs").then_some("rewrites a disk"),
    }
}

/// Why a command deserves a closer look than most.
pub fn hazard(command: &Command) -> Option<&'static str> {
    let arguments = command.arguments();
    let has = |names: &[&str]| arguments.iter().any(|word| names.contains(&word.text.as_str()));
    match command.program() {
        "rm" | "rmdir" | "unlink" | "shred" | "truncate" => Some("deletes data"),
        "find" if has(&["-delete"]) => Some("deletes data"),
        "curl" | "wget" | "ssh" | "scp" | "rsync" | "nc" | "ncat" | "socat" => {
            Some("uses the network")
        }
        "kill" | "pkill" | "killall" => Some("ends processes"),
        "git" if has(&["push"]) => Some("publishes commits"),
        "git" if has(&["checkout"]) && has(&["-b", "--orphan"]) && !has(&["-f", "--force"]) => None,
        "git" if has(&["restore"]) && has(&["--staged", "-S"]) && !has(&["--worktree", "-W"]) => {
            None
        }
        "git" if has(&["clean"]) && has(&["-n", "--dry-run"]) => None,
        "git" if has(&["clean", "--hard", "restore", "checkout", "-D", "drop"]) => {
            Some("can discard work")
        }
        "cargo" | "npm" | "pnpm" | "yarn" if has(&["publish"]) => Some("publishes a package"),
        _ => destructive(command),
    }
}

/// How many leading words name a routine task, such as `cargo test`, that can be granted with any
/// arguments.
pub fn task_length(command: &Command) -> Option<usize> {
    let words: Vec<&str> = command.words.iter().map(|word| word.text.as_str()).collect();
    let is_name = |word: &str| {
        !word.is_empty()
            && !word.starts_with('-')
            && word.chars().all(|c| c.is_alphanumeric() || "-_:.".contains(c))
    };
    match words[..] {
        _ if hazard(command).is_some() || !command.is_the_usual_program() => None,
        [
            "pytest" | "tsc" | "eslint" | "ruff" | "mypy" | "jest" | "vitest" | "ctest" | "rspec",
            ..,
        ] => Some(1),
        ["python" | "python3", "-m", "pytest" | "unittest" | "mypy", ..] => Some(3),
        ["npm" | "pnpm" | "yarn" | "bun", "run", script, ..] if is_name(script) => Some(3),
        ["npm" | "pnpm" | "yarn" | "bun", "test", ..] | ["git", "add" | "commit", ..] => Some(2),
        [
            "cargo" | "go" | "dotnet",
            "test" | "build" | "check" | "clippy" | "fmt" | "vet" | "doc" | "nextest",
            ..,
        ] => Some(2),
        ["make" | "just" | "mvn" | "gradle", target, ..] if is_name(target) => Some(2),
        _ => None,
    }
}
