//! Tells a test, a linter or a build from any other command, by its words.
//!
//! A miss only folds the command away in a draft's review, where `draft.checks` can name it.

/// These do nothing but test, lint or build.
const CHECKERS: &str = "pytest py.test tox nox unittest nose2 doctest py_compile compileall mypy pyright \
    flake8 pylint pyflakes pycodestyle jest vitest mocha ava tap tape tsc vue-tsc eslint stylelint xo \
    rspec rubocop phpunit phpstan psalm ctest ninja shellcheck bats prove busted luacheck selene \
    golangci-lint staticcheck gotestsum actionlint clang-tidy cppcheck cc c++ gcc g++ clang clang++ rustc javac";
/// These do what an operand names, as in `cargo test` or `npm run lint`.
const TASK_RUNNERS: &str = "cargo go npm pnpm yarn bun deno dotnet swift zig mix dart flutter stack cabal dune \
    bazel meson mvn mvnw gradle gradlew sbt make gmake just rake task ruff biome ty playwright composer \
    hatch pdm rails nx turbo";
pub const BUILDERS: &str = "make gmake ninja cmake cc c++ gcc g++ clang clang++ rustc";
const INTERPRETERS: &str =
    "sh bash dash zsh python node tsx ts-node ruby perl php lua luajit Rscript";
/// Each runs the program that follows it, in an environment of its own.
const LAUNCHERS: &[&[&str]] = &[
    &["uv", "run"],
    &["uvx"],
    &["poetry", "run"],
    &["pipenv", "run"],
    &["pdm", "run"],
    &["hatch", "run"],
    &["npx"],
    &["bunx"],
    &["npm", "exec"],
    &["pnpm", "exec"],
    &["pnpm"],
    &["yarn"],
    &["bundle", "exec"],
    &["coverage", "run"],
];
const LAUNCHER_OPTIONS_WITH_VALUE: &str =
    "--with --extra --group --python -p --project --package --from";
const CHECK_WORDS: &str = "test tests unittest unittests runtests selftest nextest spec specs e2e smoke check \
    checks typecheck lint clippy vet analyze verify validate build compile";
/// With one of these, a checker does something else, or never ends.
const OTHER_PURPOSES: &str =
    "--help --version --watch --fix --write --collect-only --co --list --init --exit-zero";

/// `words` are a program and its arguments.
pub fn is_check(words: &[&str]) -> bool {
    let [path, arguments @ ..] = words else { return false };
    if arguments.iter().any(|word| is_among(word, OTHER_PURPOSES)) {
        return false;
    }
    let name = path.rsplit('/').next().unwrap_or_default();
    // `python3.12` and `gcc-13` are `python` and `gcc`.
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
    let is = |names: &str| is_among(name, names) || is_among(unversioned, names);
    let has = |option: &str| arguments.contains(&option);
    let mut operands = arguments.iter().filter(|word| !word.starts_with(['-', '+']));
    if launched(name, arguments).is_some_and(is_check) || is(CHECKERS) {
        return true;
    }
    if is(INTERPRETERS) {
        let mut before_script = arguments.iter().take_while(|word| !word.contains(['/', '.']));
        if let Some(module) =
            before_script.position(|word| *word == "-m").map(|at| &arguments[at + 1..])
        {
            return is_check(module) || module.first().is_some_and(|name| names_check(name));
        }
        let script = operands.next().copied().unwrap_or_default();
        return match arguments.iter().take_while(|word| **word != script).last() {
            Some(&("-c" | "-e" | "-p")) => false,
            Some(&("-n" | "--check")) => true,
            _ => {
                has("--test")
                    || is_check_script(script)
                    || ["manage.py", "setup.py"].contains(&script)
                        && operands.any(|word| names_check(word))
            }
        };
    }
    // With these, make succeeds whatever its commands do.
    if is("make gmake")
        && arguments
            .iter()
            .any(|word| is_among(word, "-n -i -t -q --dry-run --just-print --ignore-errors"))
    {
        return false;
    }
    if is(TASK_RUNNERS) {
        let targets: Vec<&str> =
            operands.copied().filter(|word| !word.contains('=')).take(3).collect();
        let is_whole_build = is("make gmake")
            && (has("all") || targets.len() <= usize::from(has("-C") || has("-j") || has("-f")));
        let is_other_task = targets
            .first()
            .is_some_and(|task| is_among(task, "add install i remove new init format"))
            || is("cargo go deno") && targets.first() == Some(&"run");
        return is_whole_build
            || has("--check")
            || !is_other_task && targets.into_iter().any(names_check);
    }
    is("cmake") && has("--build")
        || is("black isort prettier rustfmt stylua") && (has("--check") || has("--check-only"))
        || path.contains('/') && is_check_script(path)
}

/// The command that a launcher such as `uv run` starts.
fn launched<'a>(name: &str, arguments: &'a [&'a str]) -> Option<&'a [&'a str]> {
    let launcher =
        LAUNCHERS.iter().find(|words| words[0] == name && arguments.starts_with(&words[1..]))?;
    let mut rest = &arguments[launcher.len() - 1..];
    while let Some(option) = rest.first().filter(|word| word.starts_with('-')) {
        rest = rest.get(1 + usize::from(is_among(option, LAUNCHER_OPTIONS_WITH_VALUE))..)?;
    }
    Some(rest)
}

fn is_check_script(path: &str) -> bool {
    let mut parts = path.rsplit('/');
    parts.next().is_some_and(|name| names_check(name) || name == "ci.sh")
        || parts.any(|folder| is_among(folder, "test tests spec ci .ci"))
}

/// Such as `test:unit` or `run_checks.sh`.
fn names_check(name: &str) -> bool {
    let mut words = name.split(|c: char| !c.is_alphanumeric());
    words.any(|word| {
        let word = word.to_lowercase();
        is_among(&word, CHECK_WORDS)
            || is_among(word.trim_end_matches(|c: char| c.is_ascii_digit()), CHECK_WORDS)
    })
}

pub fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

#[cfg(test)]
mod tests {
    fn is_check(line: &str) -> bool {
        super::is_check(&Vec::from_iter(line.split(' ')))
    }

    #[test]
    fn tests_linters_and_builds_are_checks() {
        let lines = "pytest -q;.venv/bin/python3.12 -B -m pytest tests;uv run --with x pytest;npm run test:unit;\
            yarn jest;cargo +nightly clippy;cargo fmt --check;make;make -j4 check;./run_tests.sh;sh test.sh;\
            python -X dev -m unittest;node --test;go vet ./...;ruff check .;cmake --build build;python manage.py test;gcc-13 -c a.c";
        lines.split(';').for_each(|line| assert!(is_check(line), "{line}"));
    }

    #[test]
    fn other_commands_are_not() {
        let lines = "ls tests;test -f a;sed -i s/a/b/ test.py;npm install test-helper;cargo run test;cargo fmt;\
            make clean;make -n test;ruff check --fix;pytest --version;python app.py;python -c test;python -m pip install pytest;\
            git checkout test;./build/app;npx prettier --write .";
        lines.split(';').for_each(|line| assert!(!is_check(line), "{line}"));
    }
}
