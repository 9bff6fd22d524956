//! Recognizes `find … | xargs wc` and `find … -exec wc {} +`, in which a read-only program gets
//! files that can be checked in advance.

use super::parse::Command;
use super::word::Word;

const READERS: &[&str] =
    &["wc", "ls", "stat", "du", "cat", "head", "tail", "grep", "file", "sha256sum"];
/// The `find` tests that only select files, and take one value.
const TESTS_WITH_VALUE: &[&str] = &[
    "-name",
    "-iname",
    "-path",
    "-ipath",
    "-type",
    "-maxdepth",
    "-mindepth",
    "-size",
    "-mtime",
    "-newer",
];
const OTHER_TESTS: &[&str] =
    &["-not", "!", "-o", "-a", "(", ")", "-prune", "-print", "-print0", "-empty"];

/// The set of files from which a command's computed arguments come.
#[derive(Clone, Debug)]
pub struct Listing {
    pub folders: Vec<Word>,
    /// A glob that every file's name matches.
    pub name: Option<String>,
    pub skips_ignored: bool,
}

impl Listing {
    /// The files that `lister` prints, if it prints nothing but paths.
    fn of(lister: &Command) -> Option<Self> {
        let arguments = lister.arguments();
        if !lister.is_the_usual_program() || !arguments.iter().all(Word::is_known) {
            return None;
        }
        let texts: Vec<&str> = arguments.iter().map(|word| word.text.as_str()).collect();
        match (lister.program(), &texts[..]) {
            ("rg", ["--files"]) => {
                Some(Self { folders: vec![Word::fixed(".")], name: None, skips_ignored: true })
            }
            ("find", _) => Self::of_find(arguments),
            _ => None,
        }
    }

    fn of_find(arguments: &[Word]) -> Option<Self> {
        let is_folder =
            |word: &&Word| !word.is_flag() && !OTHER_TESTS.contains(&word.text.as_str());
        let mut folders: Vec<Word> = arguments.iter().take_while(is_folder).cloned().collect();
        let mut tests = arguments[folders.len()..].iter().map(|word| word.text.as_str());
        let (mut name, mut is_negated, mut has_choice, mut has_printed) =
            (None, false, false, false);
        while let Some(test) = tests.next() {
            if TESTS_WITH_VALUE.contains(&test) {
                let value = tests.next()?;
                name = name
                    .or((test == "-name" && !is_negated && !has_printed).then(|| value.to_owned()));
            } else if !OTHER_TESTS.contains(&test) {
                return None;
            }
            is_negated = ["-not", "!"].contains(&test);
            has_choice |= ["-o", "("].contains(&test);
            has_printed |= test.starts_with("-print");
        }
        folders.extend(folders.is_empty().then(|| Word::fixed(".")));
        Some(Self { folders, name: name.filter(|_| !has_choice), skips_ignored: false })
    }
}

/// If the pipeline's `commands` so far are a lister, filters, `xargs` and a reader, tells the
/// reader which files it may get.
pub fn link_pipeline(commands: &mut [Command]) {
    let [lister, filters @ .., xargs, reader] = commands else { return };
    let keeps_lines = |filter: &Command| {
        let words: Vec<&str> = filter.words.iter().map(|word| word.text.as_str()).collect();
        matches!(words[..], ["sort"] | ["grep", "-v", _]) && filter.words.iter().all(Word::is_known)
    };
    let splits_as_usual = xargs
        .words
        .iter()
        .take_while(|word| word.text != reader.words[0].text)
        .all(|word| !word.text.starts_with("-d"));
    if xargs.program() == "xargs"
        && xargs.transparent
        && splits_as_usual
        && filters.iter().all(keeps_lines)
    {
        reader.listing = Listing::of(lister).filter(|_| is_reader(reader));
    }
}

/// If `commands` are a `find` and the one reader that its final `-exec` runs, treats them as a
/// lister and that reader.
pub fn link_exec(commands: &mut [Command]) {
    let [find, reader] = commands else { return };
    let Some(at) = find.words.iter().position(|word| word.text == "-exec") else { return };
    let lister = Command { words: find.words[..at].to_vec(), ..find.clone() };
    let is_last = at + reader.words.len() + 2 == find.words.len();
    if let Some(listing) = Listing::of(&lister).filter(|_| is_last && is_reader(reader)) {
        (*find, reader.listing) = (lister, Some(listing));
    }
}

/// Whether it is one of `READERS`, and its only computed words are the paths.
fn is_reader(command: &Command) -> bool {
    let is_path = |word: &Word| *word == Word::unknown() || word.text == "{}";
    READERS.contains(&command.program())
        && command.words.iter().all(|word| !word.dynamic || is_path(word))
}
