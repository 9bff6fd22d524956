//! What a draft's marks say, and when bufmate runs the checks itself.

use libtest_mimic::Trial;

use super::{A, CHECK, leave_out, marks, mend, passing_review, project, resume, until_marked};
use crate::support::*;

const CONFIGURED: &str = "draft.checks = ['sh check.sh']\n";

pub fn trials() -> Vec<Trial> {
    trials![
        crate::files::can_run_drafts =>
        a_hidden_failure_is_marked_with_its_last_lines_and_whole_output,
        a_failure_outlasts_other_commands_which_are_folded_away,
        a_check_that_passed_on_other_files_gets_no_pass,
        a_check_whose_status_cannot_be_known_gets_no_pass,
        a_configured_check_goes_back_to_the_model_a_few_times,
        a_configured_check_that_has_passed_is_not_run_again,
        what_a_check_writes_voids_no_pass_and_is_not_landed_unseen,
        a_change_in_the_project_takes_the_pass_away_and_accepting_asks,
        with_nobody_to_ask_a_draft_that_fails_now_stays,
        an_accept_need_not_wait_for_the_checks,
        leaving_out_a_hunk_runs_the_checks_again,
        checks_that_run_again_can_be_stopped,
        the_agents_checks_can_be_kept_for_the_project,
        the_review_names_the_tests_that_a_draft_weakens,
        a_commit_is_one_question_and_repeats_no_edit,
        the_commits_that_the_draft_ends_with_are_made,
        a_stopped_question_about_a_commit_comes_again,
        only_what_checks_the_projects_own_files_gets_a_mark,
    ]
}

/// What a headless turn with these commands prints.
fn review_after(project: &Project, lines: &[&str]) -> String {
    let mut run = project.run_in("draft");
    lines.iter().for_each(|line| drop(run.tool("Bash", command(line))));
    run.done().stderr.split_once("Draft of").unwrap().1.to_owned()
}

fn a_hidden_failure_is_marked_with_its_last_lines_and_whole_output() {
    let project = project();
    let review = review_after(&project, &["echo x >> b.txt", "sh check.sh 2>&1 | tail -5"]);
    review
        .has("✗ `sh check.sh 2>&1 | tail -5`: exit code 1 from `sh check.sh`")
        .has("│ FAILED")
        .has("b.txt +1")
        .lacks("✓");
    let path = review.split_once("The whole output is in ").unwrap().1.lines().next().unwrap();
    assert_eq!(project.read(path), "checking\na.txt:BAD\nFAILED\n");
}

fn a_failure_outlasts_other_commands_which_are_folded_away() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    editor.tool("Bash", command("sh check.sh | cat"));
    editor.tool("Bash", command("sed -i s/b/x/ b.txt"));
    editor.tool("Bash", command("timeout 60 sh check.sh"));
    (0..25).for_each(|number| drop(editor.tool("Bash", command(&format!("touch /tmp/{number}")))));
    editor.done();
    let review = editor.event("approvalRequested");
    assert_eq!((&*marks(&review), &review["summary"]), ("✗", &json!("Done.")));
    review["otherCommands"].to_string().has("touch /tmp/24").lacks("check.sh");
}

fn a_check_that_passed_on_other_files_gets_no_pass() {
    let fix = "sed -i s/BAD/good/ a.txt";
    for line in [
        "sh check.sh && sed -i s/b/BAD/ b.txt",
        "sh check.sh && echo BAD >> local.conf",
        "echo BAD >> b.txt; git stash -q -- b.txt; sh check.sh; git stash pop -q",
    ] {
        review_after(&project().committed(), &[fix, line]).has("✗ `sh check.sh`").lacks("✓");
    }
    review_after(&project(), &[fix, CHECK, "echo BAD >> local.conf"]).lacks("✓");
    let and_back = "sed -i s/BAD/good/ a.txt; sh check.sh; sed -i s/good/BAD/ a.txt";
    review_after(&project(), &["echo x >> b.txt", and_back]).has("✗ `sh check.sh`").lacks("✓");
    let from_tmp = "mv c.txt $TMPDIR && ln -s $TMPDIR/c.txt c.txt";
    review_after(&project(), &[fix, from_tmp, CHECK]).has("✗ `sh check.sh`").lacks("✓");
    review_after(&project(), &[fix, "touch $TMPDIR/unread", CHECK]).has("✓ `sh check.sh`");
    review_after(&project(), &[fix, "ls"]).has("not tested").lacks("✓");
}

fn a_check_whose_status_cannot_be_known_gets_no_pass() {
    for line in [
        "sh check.sh & wait",
        "f() { sh check.sh; }; f; true",
        "echo `sh check.sh`",
        "cat <(sh check.sh)",
        "sh -c 'sh check.sh | cat'",
    ] {
        review_after(&project(), &["echo x >> b.txt", line]).has("check.sh").lacks("✓");
    }
}

fn a_configured_check_goes_back_to_the_model_a_few_times() {
    let project = project().with_settings(CONFIGURED);
    let mut run = project.run_in("draft");
    for attempt in 0..4 {
        run.tool("Bash", command(&format!("echo {attempt} >> b.txt")));
        run.request().say("Done.");
        if attempt < 3 {
            run.peek().news().has("✗ `sh check.sh`: exit code 1").has("a.txt:BAD");
        }
    }
    run.wait().success().stderr.has("3 of 3").has("✗ `sh check.sh`");
    // The user has seen that failure, so it does not go back at a question, and stops no accept.
    project.run(&["--resume", "last", "Why?"]).done().stderr.has("✗ `sh check.sh`");
    resume(&project, "/accept").success();
}

fn a_configured_check_that_has_passed_is_not_run_again() {
    let project = project().with_settings(CONFIGURED);
    let mut run = project.run_in("draft");
    run.tool("Bash", mend());
    run.tool("Bash", command("sh check.sh 2>&1 | tail -3"));
    run.done().stderr.has("✓ `sh check.sh 2>&1 | tail -3`").lacks("● Check");
    resume(&project, "/accept").success().stderr.lacks("● Check");
}

fn what_a_check_writes_voids_no_pass_and_is_not_landed_unseen() {
    let checks =
        "draft.checks = ['mkdir -p out; date +%N > out/stamp', 'date +%N >> report.txt']\n";
    let project = project().with_settings(checks);
    let review = review_after(&project, &["echo x >> b.txt"]);
    assert_eq!(review.matches('✓').count(), 2, "{review}");
    project.write("c.txt", "changed\n");
    resume(&project, "/accept").success().stderr.has("● Check");
    assert_eq!(project.read("report.txt").lines().count(), 1);
}

fn a_change_in_the_project_takes_the_pass_away_and_accepting_asks() {
    for name in ["b.txt", "local.conf"] {
        let project = project().committed();
        let (mut editor, review) = passing_review(&project, Kind::Glue);
        project.write(name, "BAD\n");
        assert_eq!(
            until_marked(&mut editor, "?")["results"][0]["outdated"],
            format!("before a change to {name}")
        );
        editor.reply(&review, "once");
        editor.answer("deny")["detail"].to_string().has("✗ `sh check.sh`").has("FAILED");
        editor.event("turnEnded")["message"].to_string().has("Nothing has landed");
        assert_eq!(project.read("a.txt"), A);
        assert_eq!(marks(&editor.answer("once")), "✗");
        assert_eq!(editor.event("turnEnded")["outcome"], "finished");
        project.read("a.txt").has("good");
    }
}

fn with_nobody_to_ask_a_draft_that_fails_now_stays() {
    let project = project();
    review_after(&project, &["sed -i s/BAD/good/ a.txt", CHECK]).has("✓");
    project.sh("rm c.txt");
    resume(&project, "/accept")
        .exits(1)
        .stderr
        .has("the draft stays")
        .has("✗ `sh check.sh`: exit code 2");
    assert_eq!(project.read("a.txt"), A);
    project.write("c.txt", "other\n");
    resume(&project, "/check").success().stderr.has("✓ `sh check.sh`");
    resume(&project, "/accept").success();
}

fn an_accept_need_not_wait_for_the_checks() {
    let project = project();
    let (mut editor, review) = passing_review(&project, Kind::Glue);
    project.write("check.sh", "echo slow; sleep 600");
    editor.reply(&review, "once");
    editor.until(|editor| editor.take_event("toolOutput").filter(|it| it["text"] == "slow\n"));
    editor.ask("/accept now");
    assert_eq!(editor.event("turnEnded")["outcome"], "finished");
    project.read("a.txt").has("good");
}

fn leaving_out_a_hunk_runs_the_checks_again() {
    for (hunk, mark) in [(0, "✗"), (1, "✓")] {
        let project = project();
        let (mut editor, _) = passing_review(&project, Kind::Glue);
        leave_out(&mut editor, hunk);
        until_marked(&mut editor, "?");
        until_marked(&mut editor, mark);
        editor.slash("/accept").has("Accepted the draft");
        editor.ask("Why?");
        assert_eq!(editor.peek().news().matches("took this out").count(), 1);
    }
}

fn checks_that_run_again_can_be_stopped() {
    let project = project();
    let (mut editor, _) = passing_review(&project, Kind::Glue);
    project.write("check.sh", "sleep 600");
    leave_out(&mut editor, 1);
    for is_running in [true, false] {
        editor.until(|editor| {
            std::iter::from_fn(|| editor.take_event("approvalChanged"))
                .find(|it| (it["results"][0]["running"] == true) == is_running && marks(it) == "?")
        });
        editor.ok("bufmate/chat/cancel", json!({"chatId": editor.chat_id}));
    }
    editor.slash("/accept now").has("Accepted the draft");
}

fn the_agents_checks_can_be_kept_for_the_project() {
    let project = project();
    review_after(&project, &["sed -i s/BAD/good/ a.txt", "sh check.sh | tail -1"]);
    resume(&project, "/check keep").success().stderr.has("runs `sh check.sh` on every draft");
    resume(&project, "/accept").success();
    review_after(&project, &["echo x >> b.txt"]).has("✓ `sh check.sh`");
    resume(&project, "/check forget").success();
    review_after(&project, &["echo x >> b.txt"]).has("not tested");
}

fn the_review_names_the_tests_that_a_draft_weakens() {
    let test = "def test_a():\n    assert 1\n";
    let inline = "fn a() {}\n\n\n#[test]\nfn t() { assert!(x); }\n";
    let project = Project::new(&[
        ("tests/gone.py", test),
        ("test_b.py", test),
        ("test_more.py", &format!("from lib import a\n{test}")),
        ("lib.rs", inline),
        ("other.rs", inline),
    ]);
    let line = "rm tests/gone.py; sed -i s/1/True/ test_b.py; echo '# more' >> test_more.py; sed -i '1s/$/, b/' test_more.py; sed -i 's/(x)/(true)/' lib.rs; sed -i 's/fn a/fn b/' other.rs";
    review_after(&project, &[line])
        .has("It deletes the tests in tests/gone.py.")
        .has("It changes existing tests in lib.rs, test_b.py.");
}

fn a_commit_is_one_question_and_repeats_no_edit() {
    let project = project().committed();
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    for line in [
        "git checkout -q -b topic",
        "git mv c.txt d.txt && git add -A",
        "echo x >> b.txt && git commit -qam \"$(cat <<'EOF'\nFirst line\n\nIt's the body.\nEOF\n)\" && git log --oneline | head -1",
    ] {
        editor.tool("Bash", command(line)).has("[exit code 0]");
    }
    editor.done();
    editor.answer("once");
    editor.answer("once")["detail"].to_string().lacks("echo x");
    assert_eq!(editor.event("turnEnded")["outcome"], "finished");
    let state = project.sh("git branch --show-current; git log -1 --format=%B; git status --porcelain; cat b.txt d.txt");
    assert_eq!(state, "topic\nFirst line\n\nIt's the body.\n\nb\nx\nc\n");
}

/// Accepts the draft that these lines make, without the file `left_out`, and says yes to one question.
fn history_after(lines: &[&str], left_out: Option<&str>) -> String {
    let project = project().committed();
    project.sh("git commit -qm mine --allow-empty");
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    for line in lines {
        editor.tool("Bash", command(line)).has("[exit code 0]");
    }
    editor.done();
    let review = editor.event("approvalRequested");
    if let Some(name) = left_out {
        editor.ok("bufmate/review/decide", json!({"uri": editor.uri(name), "decision": "reject"}));
    }
    editor.reply(&review, "once");
    editor.answer("once");
    editor.event("turnEnded");
    project.sh("git log --format='%B%D' --decorate-refs=refs/tags --name-only -n 3 | grep . | sed '/^start/,$d' | tr '\\n' ' '; git status --porcelain; cat b.txt")
}

fn the_commits_that_the_draft_ends_with_are_made() {
    let (one, two) =
        ("echo 1 >> b.txt; git commit -qam one", "echo 2 >> b.txt; git commit -qam two");
    let from_input = "echo 1 >> b.txt && git add b.txt && git commit -qF - <<'EOF'\nread\nEOF";
    let cases: &[(&[&str], &str)] = &[
        (&[one, two, "git tag v2"], "one two tag: v2 b.txt mine b\n1\n2\n"),
        (
            &[one, two, "git reset -q --soft HEAD~2", "git commit -qm both"],
            "both b.txt mine b\n1\n2\n",
        ),
        (&[one, two, "git reset -q --hard HEAD~1"], "one b.txt mine b\n1\n"),
        (&[one, "echo 3 >> c.txt; git commit -qam other"], "other c.txt one b.txt mine b\n1\n"),
        (&["echo 1 >> b.txt; git commit -qa --amend -m amended"], "amended b.txt b\n1\n"),
        (&[from_input], "read b.txt mine b\n1\n"),
        (&["echo 1 >> b.txt; echo n > new; git add new"], "mine  M b.txt\nA  new\nb\n1\n"),
    ];
    for (lines, wanted) in cases {
        assert_eq!(history_after(lines, None), *wanted, "{lines:?}");
    }
    let with_new_file = ["echo n > new; git add new", one];
    assert_eq!(history_after(&with_new_file, Some("new")), "one b.txt mine b\n1\n");
}

fn a_stopped_question_about_a_commit_comes_again() {
    let project = project().committed();
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.ask("go");
    editor.tool("Bash", command("echo 1 >> b.txt; git commit -qam one"));
    editor.done();
    editor.answer("once");
    editor.event("approvalRequested");
    editor.restart(End::Kill);
    editor.slash_answered("/accept", "once");
    assert_eq!(project.sh("git log -1 --format=%s; git status --porcelain"), "one\n");
}

fn only_what_checks_the_projects_own_files_gets_a_mark() {
    let fix = "sed -i s/BAD/good/ a.txt";
    let elsewhere =
        "cp -r . /tmp/other-tree; cd /tmp/other-tree && sed -i s/BAD/good/ a.txt && sh check.sh";
    review_after(&project(), &["echo x >> b.txt", elsewhere]).has("not tested");
    let scratch =
        ["echo true > test_tmp.sh", "sh test_tmp.sh", "rm test_tmp.sh", "sh tests/guess.sh"];
    review_after(&project(), &[&[fix, CHECK], &scratch[..]].concat())
        .has("✓ `sh check.sh`")
        .lacks("✗");
    for line in [
        ". .venv/bin/activate 2>/dev/null || true; sh check.sh",
        "python9 -m pytest || sh check.sh",
    ] {
        review_after(&project(), &[fix, line]).has("✓ `sh check.sh`").lacks("✗");
    }
    review_after(&project(), &["rm check.sh; echo x >> b.txt", CHECK]).has("✗ `sh check.sh`");
    let project = project();
    project.write("Makefile", "t:\n\tcp /bin/false t\n");
    review_after(&project, &["echo x >> b.txt", "make && ./t"]).has("✗ `make && ./t`");
}
