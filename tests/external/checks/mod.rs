//! A draft's checks, and the user's own work in a draft, in a real working copy.

mod cases;
mod law;
mod lines;
mod several_chats;
mod users_work;

use libtest_mimic::Trial;

use crate::support::*;

const CHECK: &str = "sh check.sh";
/// It fails while one of the files that it reads says BAD, or `c.txt` is missing.
const SCRIPT: &str = "echo checking; cat a.txt b.txt c.txt local.conf >/dev/null || exit 2
if grep BAD a.txt b.txt c.txt local.conf; then echo FAILED; exit 1; fi; echo fine";
const A: &str = "BAD\n2\n3\n4\n5\n6\n7\n8\n9\nlast\n";

pub fn trials() -> Vec<Trial> {
    [law::trials(), cases::trials(), lines::trials(), several_chats::trials(), users_work::trials()]
        .into_iter()
        .flatten()
        .collect()
}

/// The check fails in it, until `mend` has been called.
fn project() -> Project {
    let files =
        [("a.txt", A), ("b.txt", "b\n"), ("c.txt", "c\n"), ("check.sh", SCRIPT), ("sub/x", "")];
    let project = Project::new(&files);
    project.write(".gitignore", "local.conf\nout/\n");
    project.write("local.conf", "setting\n");
    project
}

fn mend() -> Value {
    command("sed -i 's/BAD/good/; s/last/end/' a.txt")
}

/// The mark of each check.
fn marks(review: &Value) -> String {
    let mark = |result: &Value| match (result["outdated"].is_string(), result["ok"] == true) {
        (true, _) => '?',
        (_, true) => '✓',
        (_, false) => '✗',
    };
    review["results"].as_array().into_iter().flatten().map(mark).collect()
}

/// Waits until the open review has these marks.
#[track_caller]
fn until_marked(editor: &mut Editor, wanted: &str) -> Value {
    editor.until(|editor| {
        std::iter::from_fn(|| editor.take_event("approvalChanged")).find(|it| marks(it) == wanted)
    })
}

/// An editor with the review of a draft that mends `a.txt`, and in which the check has passed.
fn passing_review(project: &Project, kind: Kind) -> (Editor<'_>, Value) {
    let mut editor = project.editor(kind, "draft");
    editor.ask("go");
    editor.tool("Bash", mend());
    editor.tool("Bash", command(CHECK));
    editor.done();
    let review = editor.event("approvalRequested");
    assert_eq!(marks(&review), "✓");
    (editor, review)
}

fn leave_out(editor: &mut Editor, hunk: usize) {
    let hunk = editor.hunks().remove(hunk);
    editor.ok("bufmate/review/decide", json!({"hunkId": hunk["id"], "decision": "reject"}));
}

fn resume(project: &Project, text: &str) -> Finished {
    project.run(&["--resume", "last", text]).wait()
}
