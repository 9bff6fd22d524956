//! Chats that were stored while bufmate knew a file only as text. `record.py`, beside the fixtures,
//! has the calls that each one made.

use libtest_mimic::Trial;

use super::listing::Listing;
use super::user::User;
use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/files-1");

pub fn trials() -> Vec<Trial> {
    trials![
        super::has_programs =>
        a_stored_ledger_gives_back_binary_and_private_files,
        a_stored_command_that_was_killed_is_undone,
        a_stored_draft_lands_whole_and_is_undone,
    ]
}

fn project_before_chat() -> Project {
    let project = Project::new(&[]);
    project.sh(&format!("sh '{FIXTURES}/project.sh'"));
    project
}

fn with_stored_chat(name: &str) -> Project {
    let project = project_before_chat();
    project.sh(&format!(
        "mkdir -p ~/.local/state/bufmate && cd ~/.local/state/bufmate &&
        cp -R '{FIXTURES}/{name}/.' . &&
        find . -name '*.json*' -exec sed -i \"s|/PROJECT|$OLDPWD|g\" {{}} +"
    ));
    project
}

fn files_after(project: &Project, line: &str) -> Listing {
    project.sh(line);
    Listing::of(&project.root)
}

fn a_stored_ledger_gives_back_binary_and_private_files() {
    let project = with_stored_chat("ledger");
    let mut user = User::new(&project, None, "ask");
    let before = user.files();
    let line = "rm deleted.bin utf16.txt; mv moved.bin new.bin; echo appended >> a.txt";
    let after = files_after(&project, line);

    user.slash("/redo");
    assert_eq!(project.read("b.txt"), "redone\n");
    user.slash("/undo");
    user.files().assert_is(&after, "after the second turn is undone");
    user.slash("/undo");
    user.files().assert_is(&before, "after the first turn is undone");
    user.slash("/redo");
    user.files().assert_is(&after, "after the first turn is redone");
}

fn a_stored_command_that_was_killed_is_undone() {
    let project = with_stored_chat("interrupted");
    let mut user = User::new(&project, None, "ask");
    let before = user.files();
    let after = files_after(&project, "echo overwritten > a.txt");
    // The time of this note says when the command ended, and later changes are not the command's.
    project.sh("touch -r a.txt -d '+1 second' ~/.local/state/bufmate/ended/*");
    user.slash("/undo");
    user.files().assert_is(&before, "after /undo");
    user.slash("/redo");
    user.files().assert_is(&after, "after /redo");
}

fn a_stored_draft_lands_whole_and_is_undone() {
    let line = r"sed -i s/one/first/ a.txt; mv b.txt d.txt; rm c.txt
        printf '\000\003new' > new.bin; chmod 755 run.sh; ln -s a.txt link";
    let after = files_after(&project_before_chat(), line);
    let project = with_stored_chat("draft");
    let mut user = User::new(&project, None, "draft");
    let before = user.files();
    user.slash("/accept");
    user.files().assert_is(&after, "after /accept");
    user.slash("/undo");
    user.files().assert_is(&before, "after /undo");
}
