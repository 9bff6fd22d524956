//! The projects that seeded runs start from. Each is built once, and copied for every run.

use std::sync::OnceLock;

use fastrand::Rng;

use crate::support::*;

/// The user types at its top, and the agent changes only the lines further down.
pub const TYPED_FILE: &str = "notes.txt";
/// Git ignores these, and no file tool touches them.
pub const BUILD_OUTPUT: [&str; 2] = ["dev.db", "dist/app.o"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    PlainTextInGit,
    OutsideGit,
    Git,
    /// With `text=auto`, a clean filter, skip-worktree, a submodule and a nested repository.
    GitWithEverything,
}

impl Layout {
    pub fn pick(random: &mut Rng) -> Self {
        let layouts = [Self::OutsideGit, Self::Git, Self::GitWithEverything];
        let layout = random.choice(layouts).unwrap();
        if std::env::var_os("BUFMATE_PLAIN_TEXT").is_some() { Self::PlainTextInGit } else { layout }
    }
}

/// A word such as `k12x` occurs once in its file, so that an edit can name it.
const PLAIN_TEXT: &str = r"
    printf 'top\n\nof\nthe\nnotes\nk1x\nbetween\nk2x\nend\n' > notes.txt
    for n in 1 2 3 4; do printf 'first %s\nk%s1x\nmiddle\nk%s2x\nlast\n' $n $n $n > text$n.txt; done";

const OTHER_FILES: &str = r#"
    mkdir -p src/deep docs private odd dist empty/inner
    printf 'one\nk51x\n' > src/main.py; printf 'k52x\ntwo\n' > src/deep/util.py
    printf 'k53x\n' > docs/guide.md; printf 'k54x\nmore\n' > docs/index.md
    printf 'k55x\nno final newline' > open-ended.txt
    printf 'one\r\nk56x\r\nthree\r\n' > crlf.txt; printf 'one\r\nk57x\nthree\r\nfour\n' > mixed.txt
    printf 'caf\351 cr\350me br\373l\351e\nk58x\nd\351j\340 vu\n' > latin1.txt
    printf '\377\376h\0i\0\r\0\n\0' > utf16.txt; printf '\357\273\277marked\nk59x\n' > bom.txt
    printf '\211PNG\r\n\032\n\0\0\1' > logo.png; printf '\0\1\2\377' > src/data.bin
    printf 'packed\nk60x\n' | gzip -n > old.gz; : > blank
    printf 'k61x\n' > private/key; chmod 600 private/key; chmod 700 private
    printf '#!/bin/sh\nk62x\n' > run.sh; chmod 755 run.sh
    printf 'k63x\n' > locked.txt; chmod 444 locked.txt
    ln -s text1.txt link; ln -s src folder-link; ln -s nowhere dangling
    for name in 'two words.txt' "it's é😀.txt" -dash '[a]*.txt' "$(printf 'not-utf8-\377')"; do
        printf 'k64x\n' > "odd/$name"
    done
    printf 'cell\nk65x\noutput: 42\n' > book.nb; printf 'k66x\n' > local.conf
    printf '.env\n*.db\ndist/\n*.log\n' > .gitignore
    printf 'TOKEN=k67x\n' > .env; chmod 600 .env
    printf 'SQLite\0\1' > dev.db; printf '\0object' > dist/app.o; printf 'k68x\n' > dist/app.js"#;

const NEW_REPOSITORY: &str = "
    start() {
        git init -q --template= && git config user.name t && git config user.email t@example.invalid
    }
    commit() { git add -A && git commit -qm start && git repack -qadn; }";

const FILTERS_AND_SUBMODULE: &str = r"
    printf '* text=auto\n*.nb filter=strip\n' > .gitattributes
    git config filter.strip.clean 'sed /^output/d'
    (cd ../outside && start && printf 'k71x\n' > lib.txt && printf '\0lib' > lib.bin && commit)
    git -c protocol.file.allow=always submodule -q add ../outside lib
    rm -rf .git/modules/lib/hooks";

const SKIPPED_FILE_AND_NESTED_REPOSITORY: &str = r"
    git update-index --skip-worktree local.conf; printf 'only here\n' >> local.conf
    mkdir nested; (cd nested && start && printf 'k72x\n' > inner.txt && commit)
    printf 'uncommitted\n' >> nested/inner.txt";

const UNCOMMITTED_WORK: &str = r"
    printf 'uncommitted\n' >> text2.txt; printf 'untracked\nk81x\n' > untracked.txt";

/// Git trusts its index only for files that are older than the index.
const BACKDATE: &str = "find . -name .git -prune -o -exec touch -h -d 2020-01-01 {} +";

#[derive(Default)]
pub struct Templates([OnceLock<Project>; 4]);

impl Templates {
    pub fn copy(&self, layout: Layout) -> Project {
        let template = self.0[layout as usize].get_or_init(|| build(layout));
        let project = Project::new(&[]);
        let refresh = match layout {
            Layout::OutsideGit => "",
            Layout::PlainTextInGit | Layout::Git => "git update-index -q --refresh",
            Layout::GitWithEverything => {
                "for folder in . lib nested; do git -C $folder update-index -q --refresh; done"
            }
        };
        project.sh(&format!("cp -a '{}/.' . || exit\n{refresh}\ntrue", template.root.display()));
        project
    }
}

/// It is for runs at a terminal, because a simulated editor takes minutes to edit so long a text.
pub fn add_large_file(project: &Project) {
    project.write("large.txt", format!("k91x\n{}", "a line of text\n".repeat(80_000)));
}

fn build(layout: Layout) -> Project {
    let steps: &[&str] = match layout {
        Layout::PlainTextInGit => &["start; commit"],
        Layout::OutsideGit => &[OTHER_FILES],
        Layout::Git => &[OTHER_FILES, "start; commit"],
        Layout::GitWithEverything => &[
            OTHER_FILES,
            "start",
            FILTERS_AND_SUBMODULE,
            "commit",
            SKIPPED_FILE_AND_NESTED_REPOSITORY,
        ],
    };
    let script = [&["set -e", NEW_REPOSITORY, PLAIN_TEXT], steps, &[UNCOMMITTED_WORK, BACKDATE]];
    let project = Project::new(&[]);
    project.sh(&script.concat().join("\n"));
    project
}
