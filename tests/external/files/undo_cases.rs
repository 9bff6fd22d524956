//! Turns that are hard to undo, one test for each.

use std::os::unix::fs::MetadataExt;

use libtest_mimic::Trial;

use super::calls::Call;
use super::listing::Listing;
use super::user::User;
use super::{project_made_by, run_with_size_limit};
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![
        super::has_programs =>
        a_binary_file_that_was_deleted_and_written_again_comes_back,
        a_file_that_moved_into_a_folder_of_its_name_comes_back,
        ignored_files_come_back,
        output_that_was_built_twice_gets_the_time_from_before_the_turn,
        a_turn_that_git_status_does_not_show_is_not_stepped_over,
        a_turn_that_changed_nothing_is_stepped_over,
        what_a_command_or_a_job_overwrote_comes_back,
        a_job_that_writes_after_its_turn_belongs_to_that_turn,
        an_unpacked_archive_comes_back,
        a_removed_file_comes_back_as_it_was_and_not_as_git_has_it,
        a_removed_or_moved_repository_comes_back_with_its_history,
        a_pointer_without_its_object_does_not_stop_the_revert,
        a_file_that_cannot_be_stored_is_not_deleted,
        what_another_bufmate_changes_during_a_command_stays,
        what_another_chat_changes_during_a_command_stays,
        a_revert_follows_a_file_that_the_user_renamed,
        a_line_that_was_formatted_on_save_is_still_the_agents,
        a_second_root_of_the_workspace_is_restored,
        a_lost_file_past_the_budget_is_named_and_new_files_stay,
        a_moved_file_past_the_budget_moves_back,
        a_repository_that_the_user_has_used_since_stays_whole,
        a_turn_that_was_stashed_can_be_undone_when_it_is_back,
        what_the_user_changed_after_a_move_or_a_conversion_stays,
        a_change_after_a_move_over_another_file_goes_back_with_it,
        a_change_after_a_swap_by_the_move_tool_goes_back_with_it,
        a_command_that_could_not_be_undone_does_not_run,
        a_conversion_is_undone_after_a_reload_and_a_save_during_the_command,
        a_buffer_that_was_reloaded_in_its_old_encoding_is_no_typing,
        an_encoding_that_cannot_come_back_is_named,
        a_save_after_a_reload_keeps_the_commands_part_undoable,
        new_line_endings_are_undone_beneath_an_open_buffer,
    ]
}

/// Checks the turn at a terminal and in an editor, each in a new project.
#[track_caller]
fn assert_undone_and_redone(project: impl Fn() -> Project, calls: &[Call]) {
    for kind in [None, Some(Kind::Glue)] {
        let project = project();
        let mut user = User::new(&project, kind, "yolo");
        let before = user.files();
        user.turn(calls);
        user.save_all();
        let after = user.files();
        assert!(after != before, "the turn changed nothing");
        user.slash("/undo");
        user.files().assert_is(&before, "after /undo");
        user.slash("/redo");
        user.files().assert_is(&after, "after /redo");
    }
}

fn a_binary_file_that_was_deleted_and_written_again_comes_back() {
    let calls = [Call::Delete("logo.png".to_owned()), Call::write("logo.png", "text\n")];
    assert_undone_and_redone(|| project_made_by(r"printf '\211PNG\0\1' > logo.png"), &calls);
}

fn a_file_that_moved_into_a_folder_of_its_name_comes_back() {
    let project = || project_made_by("echo run > tool; chmod 755 tool").committed();
    let moves = [Call::rename("tool", "t"), Call::rename("t", "tool/main.sh")];
    assert_undone_and_redone(project, &moves);
    assert_undone_and_redone(project, &[Call::command("mv tool t; mkdir tool; mv t tool/main.sh")]);
}

fn ignored_files_come_back() {
    let script = r"printf '.env\n*.db\n' > .gitignore; echo A=1 > .env; printf 'db\0' > dev.db";
    for line in ["echo A=2 > .env; echo empty > dev.db", "git clean -fdx -e .bufmate"] {
        assert_undone_and_redone(|| project_made_by(script).committed(), &[Call::command(line)]);
    }
}

fn output_that_was_built_twice_gets_the_time_from_before_the_turn() {
    let script = "echo '*.o' > .gitignore; echo old > app.o; touch -d @1000000 app.o";
    for lines in [
        &["echo old > app.o", "rm app.o"][..],
        &["echo 1 > app.o", "echo old > app.o", "echo 2 > app.o"],
    ] {
        let project = project_made_by(script).committed();
        let mut user = User::new(&project, None, "yolo");
        user.turn(&Vec::from_iter(lines.iter().map(|line| Call::command(line))));
        user.slash("/undo");
        assert_eq!(project.sh("cat app.o; date -r app.o +%s"), "old\n1000000\n", "{lines:?}");
    }
}

/// The second turn runs `line`. Returns what one `/undo` leaves of the first turn's edit.
fn undo_second_turn(line: &str) -> String {
    let script =
        "echo one > a.txt; echo .env > .gitignore; echo A=1 > .env; echo mine > local.conf";
    let project = project_made_by(script).committed();
    project.sh("git update-index --skip-worktree local.conf; git clone -q . nested");
    let mut user = User::new(&project, None, "yolo");
    user.turn(&[Call::edit("a.txt", "one", "two")]);
    let mut before = user.files();
    user.turn(&[Call::command(line)]);
    user.slash("/undo");
    before.set_bytes("a.txt", project.bytes("a.txt"));
    user.files().assert_is(&before, "after /undo");
    project.read("a.txt")
}

fn a_turn_that_git_status_does_not_show_is_not_stepped_over() {
    for line in ["echo >> .env", "chmod 600 a.txt", "echo >> local.conf", "echo >> nested/a.txt"] {
        assert_eq!(undo_second_turn(line), "two\n", "{line}");
    }
}

fn a_turn_that_changed_nothing_is_stepped_over() {
    assert_eq!(undo_second_turn("sh /dev/null"), "one\n");
}

fn what_a_command_or_a_job_overwrote_comes_back() {
    let script =
        r"echo one > a.txt; printf '\211PNG\0' > a.png; seq 200000 > long; ln -s a.txt link";
    assert_undone_and_redone(|| project_made_by(script), &[Call::command("echo two > a.txt")]);
    for call in [
        Call::command(r"printf '\0other' > a.png"),
        Call::command("echo short > long"),
        Call::command("ln -sf a.png link"),
        Call::Job("echo two > a.txt".to_owned()),
    ] {
        assert_undone_and_redone(|| project_made_by(script).committed(), &[call]);
    }
}

fn a_job_that_writes_after_its_turn_belongs_to_that_turn() {
    let project = project_made_by("echo one > a.txt; echo one > b.txt; mkfifo ~/go").committed();
    let mut user = User::new(&project, Some(Kind::Glue), "yolo");
    user.start_turn();
    user.tool("Bash", json!({"command": "cat ~/go; echo job > a.txt", "run_in_background": true}));
    user.end_turn();
    user.turn(&[Call::edit("b.txt", "one", "two")]);
    user.save_all();
    project.sh(": > ~/go");
    user.until(|editor| editor.notices().contains("task 1 ended").then_some(()));
    user.slash("/undo t2");
    assert_eq!(project.sh("cat a.txt b.txt"), "job\none\n");
    user.slash("/undo t1");
    assert_eq!(project.sh("cat a.txt b.txt"), "one\none\n");
}

fn an_unpacked_archive_comes_back() {
    let project = || {
        let project = Project::new(&[]).committed();
        project.sh("echo precious | gzip > notes.gz");
        project
    };
    assert_undone_and_redone(project, &[Call::command("gzip -d notes.gz")]);
}

fn a_removed_file_comes_back_as_it_was_and_not_as_git_has_it() {
    let script = r"git init -q; git config filter.strip.clean 'sed /^output/d'
        printf '* text=auto\n*.ipynb filter=strip\n' > .gitattributes
        echo key > private; chmod 600 private; printf 'a\r\nb\r\n' > crlf.txt
        printf 'cell\noutput: 42\n' > book.ipynb; touch -d 2020-01-01 *";
    for line in ["rm private", "rm crlf.txt", "rm book.ipynb"] {
        assert_undone_and_redone(|| project_made_by(script).committed(), &[Call::command(line)]);
    }
}

fn a_removed_or_moved_repository_comes_back_with_its_history() {
    let project = || {
        let project = project_made_by("echo one > a.txt").committed();
        project.sh("git clone -q . nested");
        project
    };
    for line in ["rm -rf nested", "mv nested elsewhere"] {
        assert_undone_and_redone(project, &[Call::command(line)]);
    }
}

fn a_pointer_without_its_object_does_not_stop_the_revert() {
    let script = r"git init -q; git config filter.lfs.clean cat; git config filter.lfs.smudge false
        git config filter.lfs.required true; echo '*.psd filter=lfs' > .gitattributes
        printf 'oid sha256:0123\nsize 4\n' > art.psd; echo one > a.txt; touch -d 2020-01-01 *";
    let calls = [Call::command("rm art.psd; echo two > a.txt")];
    assert_undone_and_redone(|| project_made_by(script).committed(), &calls);
}

fn a_file_that_cannot_be_stored_is_not_deleted() {
    let project = project_made_by("head -c 3000000 /dev/urandom > only.bin");
    let before = Listing::of(&project.root);
    let mut run = run_with_size_limit(&project, &["--mode", "yolo", "go"]);
    run.tool("Delete", file("only.bin"));
    run.done();
    Listing::of(&project.root).assert_is(&before, "after the call");
}

const WAITING_COMMAND: &str = "echo command > a.txt; echo ready; cat ~/go";

fn project_for_two_writers() -> Project {
    project_made_by("echo one > a.txt; echo one > b.txt; mkfifo ~/go").committed()
}

fn what_another_bufmate_changes_during_a_command_stays() {
    for call in [Call::edit("b.txt", "one", "other"), Call::command("echo other > b.txt")] {
        let project = project_for_two_writers();
        let mut user = User::new(&project, Some(Kind::Glue), "yolo");
        user.start_turn();
        user.model().call("Bash", command(WAITING_COMMAND));
        user.editor().event("toolOutput");
        User::new(&project, None, "yolo").turn(&[call]);
        project.sh(": > ~/go");
        user.end_turn();
        user.slash("/undo");
        assert_eq!(project.sh("cat a.txt b.txt"), "one\nother\n");
    }
}

fn what_another_chat_changes_during_a_command_stays() {
    let project = project_for_two_writers();
    let mut user = User::new(&project, Some(Kind::Glue), "yolo");
    user.start_turn();
    user.model().call("Bash", command(WAITING_COMMAND));
    user.editor().event("toolOutput");
    let first_chat = user.editor().chat_id.take();
    user.editor().ask("/new");
    user.editor().chat_id = user.editor().event("chatSwitched")["to"].clone();
    user.editor().event("turnEnded");
    user.turn(&[Call::command("echo other > b.txt")]);
    user.editor().chat_id = first_chat;
    project.sh(": > ~/go");
    user.end_turn();
    user.slash("/undo");
    assert_eq!(project.sh("cat a.txt b.txt"), "one\nother\n");
}

fn a_revert_follows_a_file_that_the_user_renamed() {
    for (kind, is_reported) in [(Kind::Glue, true), (Kind::Neovim, false)] {
        let project = Project::new(&[("old.txt", "one\ntwo\n")]).committed();
        let mut user = User::new(&project, Some(kind), "edit");
        user.editor().open("old.txt");
        user.turn(&[Call::edit("old.txt", "one", "first")]);
        user.rename("old.txt", "new.txt", is_reported);
        user.slash("/undo");
        assert_eq!(project.sh("grep -H . *"), "new.txt:one\nnew.txt:two\n");
    }
}

fn a_line_that_was_formatted_on_save_is_still_the_agents() {
    let project = Project::new(&[("a.py", "x = 1\ny = 2\n")]);
    let mut user = User::new(&project, Some(Kind::Helix), "edit");
    user.editor().open("a.py");
    user.turn(&[Call::edit("a.py", "x = 1", "x=f( 1,2 )")]);
    user.editor().types_unreported("a.py", "x=f( 1,2 )", "x = f(1, 2)");
    user.save_all();
    assert_eq!(user.editor().hunks()[0]["mixed"], false);
    user.slash("/undo");
    assert_eq!(user.questions, [""; 0]);
    assert_eq!(project.read("a.py"), "x = 1\ny = 2\n");
}

fn a_second_root_of_the_workspace_is_restored() {
    let script = r"cd ../outside; echo one > b.txt; printf '\0\1' > c.bin";
    let project = project_made_by(script).committed();
    let before = Listing::of(&project.outside);
    let mut user = User::new(&project, Some(Kind::Glue), "yolo");
    let added = json!([{"uri": url::Url::from_file_path(&project.outside).unwrap(), "name": "b"}]);
    let change = json!({"event": {"added": added, "removed": []}});
    user.editor().notify("workspace/didChangeWorkspaceFolders", change);
    user.turn(&[Call::command("cd ../outside; echo two > b.txt; mv c.bin d.bin")]);
    assert!(project.has("../outside/d.bin"));
    user.slash("/undo");
    Listing::of(&project.outside).assert_is(&before, "after /undo");
}

/// The file is sparse, so it takes no room.
const FILE_PAST_THE_BUDGET: &str = "echo one > a.txt; truncate -s 300M huge.bin";

fn a_lost_file_past_the_budget_is_named_and_new_files_stay() {
    let project = project_made_by(FILE_PAST_THE_BUDGET);
    let mut user = User::new(&project, None, "yolo");
    user.turn(&[Call::command("head -c 9 huge.bin > part.bin; rm huge.bin; echo two > a.txt")]);
    user.slash("/undo").has("Cannot restore huge.bin");
    assert_eq!(project.sh("ls; cat a.txt"), "a.txt\npart.bin\none\n");
}

fn a_moved_file_past_the_budget_moves_back() {
    let project = project_made_by(FILE_PAST_THE_BUDGET);
    let mut user = User::new(&project, None, "yolo");
    user.turn(&[Call::command("mkdir data; mv huge.bin data")]);
    user.slash("/undo").lacks("Cannot restore");
    assert_eq!(project.sh("ls"), "a.txt\nhuge.bin\n");
    assert_eq!(project.root.join("huge.bin").metadata().unwrap().size(), 300 << 20);
}

/// The turn runs `line`, and then the user runs `own_line`. Returns the report of `/undo`.
fn undo_after(project: &Project, line: &str, own_line: &str) -> String {
    let mut user = User::new(project, None, "yolo");
    user.turn(&[Call::command(line)]);
    project.sh(own_line);
    user.slash("/undo")
}

fn a_repository_that_the_user_has_used_since_stays_whole() {
    let project = project_made_by("mkdir lib; echo 1 > lib/a.txt");
    let commit = "git -c user.name=a -c user.email=a@localhost commit -q --allow-empty -m";
    let line = format!("cd lib; git init -q; git add .; {commit} first");
    undo_after(&project, &line, &format!("cd lib; {commit} mine")).has("lib/.git was not reverted");
    assert_eq!(project.sh("cd lib; git fsck --no-progress; git log --format=%s"), "mine\nfirst\n");

    undo_after(&project, "git clone -q lib copy", &format!("cd copy; {commit} more"))
        .has("stays whole");
    assert_eq!(project.sh("cd copy; git status --porcelain; cat a.txt"), "1\n");
    undo_after(&project, "git clone -q lib seen", "cd seen; touch -d 2020-01-01 a.txt; git status");
    assert!(!project.has("seen"));
    undo_after(&project, "mv lib moved", &format!("cd moved; echo 2 >> a.txt; {commit} more -a"));
    assert_eq!([project.read("lib/a.txt"), project.read("moved/a.txt")], ["1\n", "1\n2\n"]);
}

fn a_turn_that_was_stashed_can_be_undone_when_it_is_back() {
    let project = project_made_by(r"seq 3 > a.txt; printf '\0a' > b.bin").committed();
    let before = Listing::of(&project.root);
    let line = "sed -i s/1/one/ a.txt; echo b >> b.bin; echo new > c.txt";
    undo_after(&project, line, "git stash -q").has("Reverted c.txt.");
    project.sh("git stash pop -q");
    User::new(&project, None, "yolo").slash("/undo");
    Listing::of(&project.root).assert_is(&before, "after /undo");
}

fn what_the_user_changed_after_a_move_or_a_conversion_stays() {
    let to_crlf = r"sed -i 's/$/\r/' a.txt";
    for (line, own_line, wanted) in [
        ("mv a.txt b.txt", "echo mine >> b.txt", "1\n2\n3\nmine\n"),
        (to_crlf, "sed -i s/3/mine/ a.txt", "1\n2\nmine\n"),
        ("sed -i s/1/one/ a.txt", to_crlf, "1\r\n2\r\n3\r\n"),
        ("sed -i s/1/one/ a.txt", r"sed -i '1s/^/\xef\xbb\xbf/' a.txt", "\u{feff}1\n2\n3\n"),
    ] {
        let project = project_made_by("seq 3 > a.txt");
        undo_after(&project, line, own_line).has("Reverted a.txt.");
        assert_eq!((&*project.read("a.txt"), project.has("b.txt")), (wanted, false), "{line}");
    }
}

fn an_encoding_that_cannot_come_back_is_named() {
    let project = project_made_by(r"printf 'caf\351 cr\350me\n' > a.txt");
    undo_after(&project, "iconv -f L1 -t UTF-8 a.txt > t; mv t a.txt", "echo 五 >> a.txt")
        .has("a.txt keeps its new encoding");
    assert_eq!(project.read("a.txt"), "café crème\n五\n");
}

fn a_save_after_a_reload_keeps_the_commands_part_undoable() {
    let project = project_made_by("seq 5 > a.txt; mkfifo ../gate");
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.open("a.txt");
    editor.ask("go");
    editor.model().call("Bash", command("sed -i s/1/one/ a.txt; echo started; cat ../gate"));
    editor.event("toolOutput");
    editor.reload("a.txt");
    editor.types("a.txt", "5", "mine");
    editor.save("a.txt");
    editor.hunks();
    project.write("../gate", "");
    editor.done();
    editor.slash_answered("/undo", "once").1.lacks("Cannot restore");
    assert_eq!(editor.text("a.txt"), "1\n2\n3\n4\nmine\n");
}

fn new_line_endings_are_undone_beneath_an_open_buffer() {
    for kind in [Kind::Helix, Kind::Glue] {
        let project = project_made_by(r"printf 'a\r\nb\r\n' > a.txt");
        let mut user = User::new(&project, Some(kind), "yolo");
        user.editor().open("a.txt");
        user.turn(&[Call::command(r"sed -i 's/\r//' a.txt")]);
        user.slash("/undo").has("Reverted a.txt.");
        assert_eq!(project.read("a.txt"), "a\r\nb\r\n");
    }
}

fn a_change_after_a_move_over_another_file_goes_back_with_it() {
    for line in ["mv a b", "mv a t; mv b a; mv t b", "mv b c; mv a b"] {
        let project = project_made_by("seq 3 > a; seq 7 9 > b");
        undo_after(&project, line, "echo mine >> b").lacks("but not all");
        assert_eq!(project.sh("ls; cat a b"), "a\nb\n1\n2\n3\nmine\n7\n8\n9\n", "{line}");
        User::new(&project, None, "yolo").slash("/redo");
        assert_eq!(project.read("b"), "1\n2\n3\nmine\n", "{line}");
    }
}

fn a_change_after_a_swap_by_the_move_tool_goes_back_with_it() {
    let project = project_made_by("seq 3 > a; seq 7 9 > b");
    let mut user = User::new(&project, None, "yolo");
    user.turn(&[Call::rename("a", "t"), Call::rename("b", "a"), Call::rename("t", "b")]);
    project.sh("sed -i s/2/mine/ b");
    user.slash("/undo").lacks("but not all");
    assert_eq!(project.sh("ls; cat a b"), "a\nb\n1\nmine\n3\n7\n8\n9\n");
}

fn a_command_that_could_not_be_undone_does_not_run() {
    let project = project_made_by("head -c 3000000 /dev/urandom > only.bin");
    let mut run = run_with_size_limit(&project, &["--mode", "yolo", "go"]);
    run.tool("Bash", command("rm only.bin")).has("cannot keep copies for `/undo`");
    run.tool("Bash", command("ls")).has("only.bin");
    run.done();
}

fn a_conversion_is_undone_after_a_reload_and_a_save_during_the_command() {
    let project = project_made_by("seq 3 > a.txt; mkfifo ../gate");
    let mut editor = project.editor(Kind::Glue, "yolo");
    editor.open("a.txt");
    editor.ask("go");
    editor.model().call("Bash", command(r"sed -i 's/$/\r/' a.txt; echo started; cat ../gate"));
    editor.event("toolOutput");
    editor.reload("a.txt");
    editor.types("a.txt", "3", "mine");
    editor.save("a.txt");
    editor.hunks();
    project.write("../gate", "");
    editor.done();
    editor.slash_answered("/undo", "once").1.has("Reverted a.txt.");
    assert_eq!(project.read("a.txt"), "1\n2\nmine\n");
}

fn a_buffer_that_was_reloaded_in_its_old_encoding_is_no_typing() {
    let project = project_made_by("echo 'café crème brûlée' > a.txt");
    let mut user = User::new(&project, Some(Kind::Helix), "yolo");
    user.editor().open("a.txt");
    user.start_turn();
    user.tool("Bash", command("iconv -f UTF-8 -t L1 a.txt > t; mv t a.txt"));
    user.end_turn();
    let misread = String::from_utf8_lossy(&project.bytes("a.txt")).into_owned();
    user.editor().types("a.txt", "café crème brûlée\n", &misread);
    user.editor().hunks();
    user.editor().types("a.txt", "", "mine ");
    user.editor().slash_answered("/undo", "once").1.has("Reverted a.txt.");
    assert_eq!(project.read("a.txt"), "café crème brûlée\n");
}
