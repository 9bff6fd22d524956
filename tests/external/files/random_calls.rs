//! Picks calls that make sense for the files as they are.

use std::sync::LazyLock;

use fastrand::Rng;
use regex::bytes::Regex;

use super::calls::Call;
use super::listing::{Entry, Listing};
use super::templates::{BUILD_OUTPUT, Layout, TYPED_FILE};

pub struct RandomCalls {
    pub random: Rng,
    pub layout: Layout,
    /// A simulated editor holds only short UTF-8 text, with one kind of line ending.
    pub has_editor: bool,
    /// Whether a command may move or remove a submodule or a nested repository.
    pub moves_repositories: bool,
    /// The number in the last word or name that was made up.
    pub last_number: usize,
}

pub fn fits_in_buffer(bytes: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(bytes) else { return false };
    let is_uniform = [0, text.matches('\n').count()].contains(&text.matches("\r\n").count());
    is_uniform
        && text.len() < 2000
        && text.ends_with('\n')
        && !text.contains(['\0', '\u{feff}'])
        && !text.replace("\r\n", "").contains('\r')
}

fn is_plain_text(bytes: &[u8]) -> bool {
    fits_in_buffer(bytes) && !bytes.contains(&b'\r')
}

fn quoted(name: &str) -> String {
    format!("'./{}'", name.replace('\'', r"'\''"))
}

fn inside<'a>(files: &'a Listing, folder: &str) -> impl Iterator<Item = (&'a String, &'a Entry)> {
    let prefix = format!("{folder}/");
    files.0.iter().filter(move |(name, _)| name.starts_with(&prefix))
}

impl RandomCalls {
    pub fn next(&mut self, files: &Listing) -> Call {
        loop {
            let call = match self.random.u8(..20) {
                0..7 => self.file_tool(files),
                7 => self.patch(files),
                8 if self.layout != Layout::PlainTextInGit => self.line(files).map(Call::Job),
                _ => self.line(files).map(Call::Command),
            };
            if let Some(call) = call {
                return call;
            }
        }
    }

    pub fn line(&mut self, files: &Listing) -> Option<String> {
        if self.layout == Layout::PlainTextInGit || self.random.u8(..3) == 0 {
            self.text_command(files)
        } else {
            self.other_command(files)
        }
    }

    fn new_word(&mut self) -> String {
        self.last_number += 1;
        format!("k{}x", 1000 + self.last_number)
    }

    /// Some new names are ignored, and some lie in a folder that is there already.
    fn new_name(&mut self, files: &Listing) -> String {
        let word = self.new_word();
        if self.layout == Layout::PlainTextInGit {
            return format!("{word}.txt");
        }
        let name = word + self.random.choice([".txt", ".txt", ".log", " é.md", ""]).unwrap();
        match self.pick(files, |_, entry| matches!(entry, Entry::Folder { .. })) {
            Some(folder) if self.random.bool() => format!("{folder}/{name}"),
            _ => name,
        }
    }

    fn pick(&mut self, files: &Listing, suits: impl Fn(&str, &Entry) -> bool) -> Option<String> {
        let is_reserved = |name: &str| {
            name == TYPED_FILE
                || name.contains(char::REPLACEMENT_CHARACTER)
                || name.split('/').any(|part| part.starts_with(".git"))
        };
        let suitable =
            files.0.iter().filter(|(name, entry)| !is_reserved(name) && suits(name, entry));
        let names: Vec<&String> = suitable.map(|(name, _)| name).collect();
        // Files that this run has made are preferred, so that calls build on each other.
        let made: Vec<&String> = names.iter().copied().filter(|it| it.contains("k10")).collect();
        let prefers_made = !made.is_empty() && self.random.u8(..4) == 0;
        self.random.choice(if prefers_made { made } else { names }).cloned()
    }

    fn writable_file(&mut self, files: &Listing, suits: impl Fn(&[u8]) -> bool) -> Option<String> {
        self.pick(files, |_, entry| {
            matches!(entry, Entry::File { mode, bytes } if mode & 0o200 != 0 && suits(bytes))
        })
    }

    fn file_for_tool(&mut self, files: &Listing, suits: impl Fn(&[u8]) -> bool) -> Option<String> {
        self.writable_file(files, suits).filter(|name| !BUILD_OUTPUT.contains(&name.as_str()))
    }

    fn word_in(&mut self, files: &Listing, name: &str) -> Option<String> {
        static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m-u)^k\d+x").unwrap());
        let bytes = files.bytes(name)?;
        let start = &bytes[..bytes.len().min(2000)];
        let words: Vec<&[u8]> = WORD.find_iter(start).map(|word| word.as_bytes()).collect();
        let word = *self.random.choice(&words)?;
        let is_unique = words.iter().filter(|other| **other == word).count() == 1;
        is_unique.then(|| String::from_utf8_lossy(word).into_owned())
    }

    fn edit(&mut self, files: &Listing, suits: impl Fn(&[u8]) -> bool) -> Option<Call> {
        let name = match self.random.u8(..4) {
            0 => TYPED_FILE.to_owned(),
            _ => self.file_for_tool(files, suits)?,
        };
        let old = self.word_in(files, &name)?;
        Some(Call::Edit(name, old, self.new_word()))
    }

    fn new_text(&mut self) -> String {
        format!("written\n{}\n", self.new_word())
    }

    fn file_tool(&mut self, files: &Listing) -> Option<Call> {
        let is_plain = self.layout == Layout::PlainTextInGit;
        Some(match self.random.u8(..9) {
            0..3 if self.has_editor => self.edit(files, fits_in_buffer)?,
            0..3 => self.edit(files, |bytes| !bytes.contains(&0))?,
            3 => Call::Write(self.file_for_tool(files, is_plain_text)?, self.new_text()),
            4 => Call::Write(self.new_name(files), self.new_text()),
            5 => Call::Delete(self.file_for_tool(files, |_| true)?),
            6 => Call::Move(self.file_for_tool(files, |_| true)?, self.new_name(files)),
            7 if !is_plain => {
                Call::Write(format!("{}/deep/new.txt", self.new_name(files)), self.new_text())
            }
            _ => {
                let holds_only_text = |name: &str, entry: &Entry| {
                    let mut names = inside(files, name).map(|(name, _)| name).peekable();
                    *entry == Entry::Folder { mode: 0o755 }
                        && names.peek().is_some()
                        && names.all(|name| {
                            !name.contains(char::REPLACEMENT_CHARACTER)
                                && files.bytes(name).is_some_and(is_plain_text)
                        })
                };
                Call::Move(self.pick(files, holds_only_text)?, self.new_word())
            }
        })
    }

    fn patch(&mut self, files: &Listing) -> Option<Call> {
        let edit = self.edit(files, is_plain_text)?;
        let deleted = self.file_for_tool(files, is_plain_text)?;
        let Call::Edit(edited, old, _) = &edit else { unreachable!() };
        let text = String::from_utf8_lossy(files.bytes(edited)?);
        if *edited == deleted || !text.lines().any(|line| line == old) {
            return None;
        }
        let added = Call::Write(self.new_name(files), self.new_text());
        Some(Call::Patch(vec![edit, added, Call::Delete(deleted)]))
    }

    fn text_command(&mut self, files: &Listing) -> Option<String> {
        let name = self.writable_file(files, |_| true)?;
        let other = self.writable_file(files, |_| true).filter(|other| *other != name)?;
        let (file, other) = (quoted(&name), quoted(&other));
        let (word, new) = (self.new_word(), quoted(&self.new_name(files)));
        Some(match self.random.u8(..9) {
            0 => format!("sed -i s/{}/{word}/ {file}", self.word_in(files, &name)?),
            1 => format!("sed -i s/{}/{word}/ {TYPED_FILE}", self.word_in(files, TYPED_FILE)?),
            2 => format!("echo {word} >> {file}"),
            3 => format!("echo {word} > {file}"),
            4 => format!("mv {file} {new}"),
            5 => format!("mv {file} {other}"),
            6 => format!("cp {file} {new}"),
            7 => format!("cp {file} {other}"),
            _ => format!("rm {file}"),
        })
    }

    fn other_command(&mut self, files: &Listing) -> Option<String> {
        let moves_repositories = self.moves_repositories;
        let may_go = |name: &str| {
            moves_repositories || !inside(files, name).any(|(name, _)| name.ends_with("/.git"))
        };
        let is_folder = |entry: &Entry| matches!(entry, Entry::Folder { .. });
        let anything = quoted(&self.pick(files, |name, _| may_go(name))?);
        let folder = quoted(&self.pick(files, |name, entry| is_folder(entry) && may_go(name))?);
        let file = quoted(&self.writable_file(files, |_| true)?);
        let (word, new) = (self.new_word(), quoted(&self.new_name(files)));
        let is_in_git = self.layout != Layout::OutsideGit;
        let filtered =
            |filter: &str| format!("{filter} < {file} > {word} && cat {word} > {file}; rm {word}");
        Some(match self.random.u8(..25) {
            0 => format!("rm -rf {anything}"),
            1 => format!("rm -rf {folder}"),
            2 => format!("mv {anything} {word}"),
            3 => format!("mv {folder} {word}"),
            4 if !moves_repositories => format!("cp -a {folder} {word}"),
            5 => format!("chmod {} {file}", self.random.choice([600, 640, 755, 444])?),
            6 => format!("chmod {} {folder}", self.random.choice([700, 750, 775])?),
            7 => format!("ln -s {anything} {new}"),
            8 => format!("rm {file} && ln -s {word} {file}"),
            9 => {
                let link = quoted(&self.pick(files, |_, entry| matches!(entry, Entry::Link(_)))?);
                match self.random.bool() {
                    true => format!("ln -sfn text3.txt {link}"),
                    false => format!("rm {link} && echo {word} > {link}"),
                }
            }
            10 => format!("gzip -nf {file}"),
            11 => format!("gzip -df {}", quoted(&self.pick(files, |it, _| it.ends_with(".gz"))?)),
            12 => format!("mkdir -p {new}/empty"),
            13 => format!(": > {file}"),
            14 => filtered(r"sed 's/\r*$/\r/'"),
            15 => filtered(r"tr -d '\r'"),
            16 => filtered(self.random.choice(["iconv -f L1 -t UTF-16", "iconv -f L1 -t UTF-8"])?),
            17 => format!(r"printf '\0\377{word}' > {}", self.random.choice([&file, &new])?),
            18 => format!("mv {file} {word} && mkdir {file} && mv {word} {file}/main"),
            19 => format!("rm -rf {folder} && echo {word} > {folder}"),
            20 => {
                let output = self.random.choice(BUILD_OUTPUT)?;
                files
                    .bytes(output)
                    .map(|_| format!(r"rm -f {output}; printf '\0{word}' > {output}"))?
            }
            21 => format!("echo '*.md' >> .gitignore; echo {word} >> {file}"),
            22 if is_in_git => "git clean -qfdx -e .bufmate".to_owned(),
            23 if is_in_git => format!("git checkout -q -- . ':!{TYPED_FILE}'"),
            24 => files.bytes("large.txt").map(|_| format!("sed -i 2s/^/{word}/ large.txt"))?,
            _ => return None,
        })
    }
}
