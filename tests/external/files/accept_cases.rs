//! Drafts that are hard to accept, one test for each.

use libtest_mimic::Trial;

use super::calls::Call;
use super::listing::Listing;
use super::user::User;
use super::{can_run_drafts, project_made_by, run_with_size_limit};
use crate::needs::Check;
use crate::support::*;

const FIVE: &str = "one\ntwo\nthree\nfour\nfive\n";

pub fn trials() -> Vec<Trial> {
    let mut trials = trials![
            can_run_drafts =>
            a_move_lands_with_both_its_ends,
            tracked_source_beside_a_build_cache_lands,
            links_line_endings_binaries_empty_folders_and_ignored_files_land,
            ignored_files_are_one_entry_that_can_be_left_out,
            ignored_files_land_older_than_the_sources,
            a_line_is_not_joined_to_the_users_unfinished_one,
            what_a_job_writes_after_the_review_opened_is_shown_first,
            a_draft_outlasts_a_visit_to_a_branch_that_has_its_change,
            a_draft_follows_a_file_that_the_user_renamed,
            an_accept_that_was_killed_between_a_move_and_an_edit_finishes,
            a_part_that_has_landed_is_named_and_can_be_undone,
            a_rule_that_denies_one_file_keeps_the_whole_draft,
            new_line_endings_wait_until_the_user_has_saved,
            a_size_limit_never_leaves_half_a_draft,
            a_turn_that_changes_nothing_does_not_store_the_draft_again,
            a_folder_that_comes_to_look_like_a_cache_keeps_its_changes,
            a_large_file_that_joins_later_is_not_called_dropped,
    a_program_that_the_user_has_built_too_does_not_hold_up_the_draft,
        ];
    trials.extend(trials![has_reftable => a_stash_in_a_reftable_repository_comes_back]);
    trials
}

fn has_reftable() -> Check {
    can_run_drafts()?;
    let project = Project::new(&[]);
    let made = project.program("git", None).args(["init", "--ref-format=reftable"]).output();
    made.unwrap().status.success().then_some(()).ok_or("this git has no reftable".to_owned())
}

/// Checks the draft at a terminal and in an editor, each in a new project.
#[track_caller]
fn assert_lands_and_is_undone(script: &str, line: &str) {
    let twin = project_made_by(script);
    twin.sh(line);
    for kind in [None, Some(Kind::Glue)] {
        let project = project_made_by(script).committed();
        let mut user = User::new(&project, kind, "draft");
        let before = user.files();
        user.turn(&[Call::command(line)]);
        user.files().assert_is(&before, "before /accept");
        user.slash("/accept");
        user.files().assert_is(&Listing::of(&twin.root), "after /accept");
        user.slash("/undo");
        user.files().assert_is(&before, "after /undo");
    }
}

fn a_move_lands_with_both_its_ends() {
    let photos = r#"mkdir photos; for n in $(seq 1100); do printf "\0-$n" > photos/$n.jpg; done"#;
    assert_lands_and_is_undone(photos, "mv photos pictures");
    let notes = "echo out/ > .gitignore; mkdir out; echo notes > notes.md";
    assert_lands_and_is_undone(notes, "mv notes.md out");
    let logos = r"printf '\0old' > logo.png; printf '\0new' > new.png";
    assert_lands_and_is_undone(logos, "mv new.png logo.png");
}

fn tracked_source_beside_a_build_cache_lands() {
    let script = "mkdir lib; echo old > lib/a.c; touch lib/CMakeCache.txt";
    assert_lands_and_is_undone(script, "sed -i s/old/new/ lib/a.c");
}

fn links_line_endings_binaries_empty_folders_and_ignored_files_land() {
    assert_lands_and_is_undone(
        r"printf 'a\r\n' > crlf.sh; printf '\0\1' > data.bin; echo local.py > .gitignore",
        r"ln -s crlf.sh link; sed -i 's/\r//' crlf.sh; printf '\0\2' > data.bin
        mkdir logs; echo x > local.py",
    );
}

const BUILD: &str = "echo two > a.c; mkdir dist; cp a.c dist/a.o; cp a.c dist/b.o";

fn project_to_build() -> Project {
    Project::new(&[("a.c", "one\n"), (".gitignore", "dist/\n")]).committed()
}

fn ignored_files_are_one_entry_that_can_be_left_out() {
    let project = project_to_build();
    let mut user = User::new(&project, Some(Kind::Glue), "draft");
    user.turn(&[Call::command(BUILD)]);
    let review = user.editor().event("approvalRequested");
    let files = review["files"].as_array().unwrap();
    assert_eq!(files.len(), 2, "{review}");
    let group = files.iter().find(|file| file["name"].to_string().contains("git ignores")).unwrap();
    let uri = user.editor().uri(group["path"].as_str().unwrap());
    user.editor().ok("bufmate/review/decide", json!({"uri": uri, "decision": "reject"}));
    user.editor().event("approvalChanged");
    user.slash("/accept");
    assert_eq!(project.sh("ls; cat a.c"), "a.c\ntwo\n");
}

fn ignored_files_land_older_than_the_sources() {
    let project = project_to_build();
    let mut user = User::new(&project, None, "draft");
    user.turn(&[Call::command(BUILD)]);
    user.slash("/accept");
    let time = |name: &str| project.root.join(name).metadata().unwrap().modified().unwrap();
    assert_eq!(project.read("dist/a.o"), "two\n");
    assert!(time("dist/a.o") < time("a.c"));
}

fn a_line_is_not_joined_to_the_users_unfinished_one() {
    let project = Project::new(&[("needs.txt", "flask\nrequests\n")]);
    let mut user = User::new(&project, None, "draft");
    user.turn(&[Call::command("echo pytest >> needs.txt")]);
    project.write("needs.txt", "flask\nrequests==2.31");
    let said = user.slash("/accept");
    let text = project.read("needs.txt");
    let has_both = text.lines().eq(["flask", "requests==2.31", "pytest"]);
    let has_asked = text == "flask\nrequests==2.31" && !said.contains("Accepted");
    assert!(has_both || has_asked, "{text:?}");
}

fn what_a_job_writes_after_the_review_opened_is_shown_first() {
    let project = Project::new(&[("a.txt", FIVE)]);
    let go = project.outside.join("go");
    let job = format!(
        "until [ -e {} ]; do sleep 0.02; done; echo late > late.txt; sleep 600",
        go.display()
    );
    let mut user = User::new(&project, Some(Kind::Glue), "draft");
    let before = user.files();
    user.start_turn();
    user.call(&Call::edit("a.txt", "one", "first"));
    user.tool("Bash", json!({"command": job, "run_in_background": true}));
    user.end_turn();
    let review = user.editor().event("approvalRequested");
    project.write(&go, "");
    // A job's write sends no event, but it shows in the draft's folder.
    let search = "find ~/.local/state -name late.txt -size +0 2> /dev/null; true";
    eventually("the job has written", || !project.sh(search).is_empty());

    user.editor().reply(&review, "once");
    let review = user.until(|editor| {
        let has_landed = !editor.held.is_empty() || Listing::of(&project.root) != before;
        assert!(!has_landed, "the draft landed without a second review");
        editor.take_event("approvalRequested")
    });
    review["files"].to_string().has("late.txt");
    user.files().assert_is(&before, "after the first accept");
    while user.editor().take_event("turnEnded").is_some() {}
    user.slash("/accept");
    assert_eq!(project.sh("head -qn1 a.txt late.txt"), "first\nlate\n");
}

fn a_draft_outlasts_a_visit_to_a_branch_that_has_its_change() {
    let project = Project::new(&[("a.txt", FIVE), ("b.txt", FIVE)]).committed();
    project
        .sh("git checkout -qb other; sed -i s/one/1/ a.txt; git commit -qam 1; git checkout -q -");
    let mut user = User::new(&project, None, "draft");
    user.turn(&[Call::edit("a.txt", "one", "1"), Call::edit("b.txt", "one", "1")]);
    project.sh("git checkout -q other");
    user.turn(&[Call::command("sh /dev/null")]);
    project.sh("git checkout -q -");
    user.slash("/accept");
    assert_eq!(project.sh("head -qn1 a.txt b.txt"), "1\n1\n");
}

fn a_draft_follows_a_file_that_the_user_renamed() {
    for (kind, is_reported) in [(Kind::Glue, true), (Kind::Neovim, false)] {
        let project = Project::new(&[("old.txt", "one\ntwo\n")]).committed();
        let mut user = User::new(&project, Some(kind), "draft");
        user.editor().open("old.txt");
        user.turn(&[Call::edit("old.txt", "one", "first")]);
        user.rename("old.txt", "new.txt", is_reported);
        user.slash("/accept");
        assert_eq!(project.sh("grep -H . *"), "new.txt:first\nnew.txt:two\n");
    }
}

fn an_accept_that_was_killed_between_a_move_and_an_edit_finishes() {
    let project = Project::new(&[("a.txt", FIVE)]).committed();
    let mut user = User::new(&project, Some(Kind::Glue), "draft");
    let before = user.files();
    user.editor().open("a.txt");
    user.turn(&[Call::rename("a.txt", "b.txt"), Call::edit("b.txt", "one", "first")]);
    user.kill_after_edits("/accept", 1);
    user.slash("/accept");
    assert_eq!(user.questions, [""; 0]);
    assert_eq!(Vec::from_iter(user.files().0.into_keys()), ["b.txt"]);
    assert_eq!(project.read("b.txt"), FIVE.replace("one", "first"));
    user.slash("/undo");
    user.files().assert_is(&before, "after /undo");
}

fn a_part_that_has_landed_is_named_and_can_be_undone() {
    for is_discarded in [true, false] {
        let project = Project::new(&[("a.txt", FIVE), ("b.txt", FIVE)]).committed();
        let mut user = User::new(&project, Some(Kind::Glue), "draft");
        let before = user.files();
        user.editor().open("a.txt");
        user.editor().open("b.txt");
        user.turn(&[Call::edit("a.txt", "one", "1"), Call::edit("b.txt", "one", "1")]);
        user.kill_after_edits("/accept", 1);
        assert_eq!(user.files().differing_names(&before).len(), 1);
        if is_discarded {
            user.slash("/discard").has("had landed");
        }
        user.slash("/undo");
        user.files().assert_is(&before, "after /undo");
    }
}

fn a_rule_that_denies_one_file_keeps_the_whole_draft() {
    let project = Project::new(&[("a.txt", "a\n"), ("b.txt", "b\n")]);
    let mut user = User::new(&project, None, "draft");
    let before = user.files();
    user.turn(&[Call::command("echo A > a.txt; echo B > b.txt")]);
    let denied = project.run(&["--resume", "last", "--deny", "Write(./b.txt)", "/accept"]).wait();
    (denied.stdout + &denied.stderr).has("b.txt");
    user.files().assert_is(&before, "after the refusal");
    user.slash("/accept");
    assert_eq!(project.sh("cat a.txt b.txt"), "A\nB\n");
}

fn new_line_endings_wait_until_the_user_has_saved() {
    let project = Project::new(&[("a.txt", "one\r\ntwo\r\n"), ("b.txt", "b\n")]);
    let mut user = User::new(&project, Some(Kind::Glue), "draft");
    user.editor().open("a.txt");
    user.editor().types("a.txt", "two", "typed");
    let before = user.files();
    user.turn(&[Call::command(r"sed -i 's/\r//' a.txt; echo B > b.txt")]);
    // The user saves after each slash command.
    user.slash("/accept");
    user.files().assert_is(&before, "after the refusal");
    user.slash("/accept");
    assert_eq!(project.sh("cat a.txt b.txt"), "one\ntyped\nB\n");
}

fn a_size_limit_never_leaves_half_a_draft() {
    let script = "echo a > a.txt; seq 400000 > long.txt; echo z > z.txt";
    let line = "echo A > a.txt; mv long.txt moved.txt; echo end >> moved.txt; rm z.txt";
    let [project, twin] = [(); 2].map(|()| project_made_by(script));
    twin.sh(line);
    let mut user = User::new(&project, None, "draft");
    let (before, after) = (user.files(), Listing::of(&twin.root));
    user.turn(&[Call::command(line)]);
    run_with_size_limit(&project, &["--resume", "last", "/accept"]).wait();
    if user.files() != after {
        user.files().assert_is(&before, "after the limit was met");
        user.slash("/accept");
        user.files().assert_is(&after, "after /accept without the limit");
    }
}

fn a_turn_that_changes_nothing_does_not_store_the_draft_again() {
    let project = project_made_by("for n in $(seq 100); do seq $n 300 > $n.txt; done").committed();
    let stored = || -> usize {
        let count = "find ~/.local/state/bufmate -type f ! -path '*/logs/*' ! -path '*/layers/*' \
            -exec cat {} + | wc -c";
        project.sh(count).trim().parse().unwrap()
    };
    let mut user = User::new(&project, Some(Kind::Glue), "draft");
    user.turn(&[Call::command("sed -i 's/0$/zero/' *.txt")]);
    user.editor().event("approvalRequested");
    let before = stored();
    user.turn(&[]);
    user.editor().event("approvalRequested");
    // The turn's own messages take a little room.
    let added = stored().saturating_sub(before);
    assert!(added < 5000, "{added} bytes");
}

fn a_stash_in_a_reftable_repository_comes_back() {
    let script = "git init -q --ref-format=reftable; echo one > a.txt; echo b > b.txt";
    let project = project_made_by(script).committed();
    let mut user = User::new(&project, None, "draft");
    user.start_turn();
    user.call(&Call::edit("a.txt", "one", "first"));
    user.call(&Call::command("git stash"));
    project.sh("touch -d 2020-01-01 b.txt; git status");
    user.tool("Bash", command("git stash pop")).has("exit code 0");
    user.end_turn();
    user.slash("/accept");
    assert_eq!(project.read("a.txt"), "first\n");
}

fn a_folder_that_comes_to_look_like_a_cache_keeps_its_changes() {
    let project = project_made_by("mkdir target; echo 1 > target/a.rs");
    let mut user = User::new(&project, None, "draft");
    user.turn(&[Call::command("echo 2 >> target/a.rs; touch Cargo.toml")]);
    user.slash("/accept");
    assert_eq!(project.read("target/a.rs"), "1\n2\n");
}

fn a_large_file_that_joins_later_is_not_called_dropped() {
    let project = project_made_by("echo '*.o' > .gitignore; echo 1 > a.txt").committed();
    let mut user = User::new(&project, None, "draft");
    user.turn(&[Call::command("truncate -s 17M big.o"), Call::command("rm a.txt")]);
    user.slash("/accept").lacks("Too large");
    assert!(project.has("big.o"));
}

fn a_program_that_the_user_has_built_too_does_not_hold_up_the_draft() {
    let project = project_made_by("echo 1 > a.c");
    let mut user = User::new(&project, None, "draft");
    user.turn(&[Call::command("echo 2 > a.c; cp /bin/true app")]);
    project.sh("cp /bin/false app");
    user.slash("/accept").has("Accepted the draft: a.c.");
    project.sh("cmp /bin/false app; test a.c -nt app");
}
