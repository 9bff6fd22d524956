//! ✓ means that the check succeeds on exactly the files that accepting gives. The judge is the check
//! itself, run by `sh` in the project after the accept.

use fastrand::Rng;
use libtest_mimic::Trial;

use super::{CHECK, leave_out, marks, mend, project};
use crate::support::*;

/// Each stands around `{}`, and any may stand around another.
const SHAPES: &[&str] = &[
    "{}",
    "{} | tail -5",
    "{} 2>&1 | tail -n 3",
    "{} |& cat",
    "{}; echo done",
    "{} || true",
    "{} || echo failed",
    "{} && echo ok",
    "{} > /tmp/law.log; tail /tmp/law.log",
    "{} > result.txt 2>&1; tail result.txt",
    "({})",
    "(cd . && {}); ls",
    "cd sub; cd ..; {}",
    "{ {}; } 2>&1 | sort",
    "{} | grep FAILED",
    "{} | grep -c fine | cat",
    "if {}; then echo ok; else echo no; fi",
    "out=$({}); echo \"$out\" | tail -1",
    "{}; echo \"exit $?\"",
    "(set -e; {}; echo after) | cat",
    "(set -o pipefail; {} | tee /tmp/law.copy)",
    "ls nowhere; {}",
    "{}\ncat b.txt",
    "mkdir -p out; {} | tee out/report",
    "{} && (echo BAD >> b.txt)",
    "{}; echo BAD >> local.conf",
    ON_OTHER_FILES,
];
/// The files are the same before and after this line, and differ while the check runs.
const ON_OTHER_FILES: &str = "cp b.txt /tmp/law.b; sed -i /BAD/d b.txt; {}; cp /tmp/law.b b.txt";
const WRAPPERS: &[&str] = &["", "", "", "timeout 60 ", "X=1 ", "time ", "env nice "];

pub fn trials() -> Vec<Trial> {
    trials![crate::files::can_run_drafts => a_pass_in_the_review_is_a_pass_in_the_project]
}

fn random_line(random: &mut Rng) -> String {
    let mut line = format!("{}{CHECK}", random.choice(WRAPPERS).unwrap());
    if random.u8(..8) == 0 {
        line = format!("bash -c '{line} | cat'");
    }
    for _ in 0..random.u8(1..3) {
        line = random.choice(SHAPES).unwrap().replace("{}", &line);
    }
    line
}

fn a_pass_in_the_review_is_a_pass_in_the_project() {
    for_seeds(60, 4, |random| {
        let (project, mut story) = (project(), Story(vec![format!("seed {}", random.get_seed())]));
        let project = if random.bool() { project.committed() } else { project };
        let mut editor = project.editor(random.choice([Kind::Glue, Kind::Helix]).unwrap(), "draft");
        editor.start_other_chats(random.usize(..8).saturating_sub(4));
        editor.ask("go");
        let mut calls = vec![mend(), command(&random_line(random))];
        calls.extend((random.u8(..4) == 0).then(|| command("echo BAD >> b.txt")));
        calls.extend((random.u8(..4) == 0).then(|| command(&random_line(random))));
        random.shuffle(&mut calls);
        if random.u8(..10) == 0 {
            calls.push(command("echo BAD >> b.txt"));
            calls.push(command(&ON_OTHER_FILES.replace("{}", &random_line(random))));
        }
        // Only bubblewrap gives commands a `/tmp` that they can write.
        let tmp = if crate::sandbox::can_run(bufmate::config::SandboxChoice::Bwrap).is_ok() {
            "/tmp/"
        } else {
            "$TMPDIR/"
        };
        for call in calls
            .iter()
            .map(|call| command(&call["command"].as_str().unwrap().replace("/tmp/", tmp)))
        {
            story.0.push(format!("{call}"));
            story.0.push(editor.tool("Bash", call));
        }
        editor.done();
        let mut review = editor.event("approvalRequested");
        assert!(!marks(&review).is_empty() && !marks(&review).contains('?'), "{review}");

        let mut has_seen_failure = marks(&review).contains('✗');
        for number in 0..random.u8(..4) {
            let (before, effect) = (marks(&review), act(&mut editor, random, number, &mut story));
            // The first change is known to make another tree, so the open review must notice it.
            if effect == Effect::Change && number == 0 {
                editor.until(|editor| {
                    editor.take_event("approvalChanged").filter(|it| !marks(it).contains('✓'))
                });
            }
            review = match effect {
                Effect::LeftOut => editor.until(|editor| {
                    editor
                        .take_event("approvalChanged")
                        .filter(|it| !marks(it).contains('?') && it["detail"] != review["detail"])
                }),
                _ => fresh_review(&mut editor),
            };
            story.0.push(format!("  {}", review["results"]));
            assert!(effect != Effect::None || marks(&review) == before);
            has_seen_failure |= marks(&review).contains('✗');
        }

        let was_asked = accept(&mut editor, &review);
        Vec::from_iter(editor.buffers.keys().cloned())
            .iter()
            .for_each(|name| save_if_unsaved(&mut editor, name));
        let passes = project.program("sh", None).arg("check.sh").output().unwrap().status.success();
        let marks = marks(&review);
        assert!(!marks.contains('✓') || passes, "✓, and the check fails");
        assert!(!marks.contains('✗') || !passes, "✗, and the check passes");
        assert!(passes || was_asked || has_seen_failure, "a failure has landed unseen");
        assert!(!passes || !was_asked, "a passing draft was held up");
    });
}

#[derive(PartialEq)]
enum Effect {
    None,
    Change,
    MaybeChange,
    LeftOut,
}

/// The user does something while the review is open. The draft may have changed the end of `b.txt`.
fn act(editor: &mut Editor, random: &mut Rng, number: u8, story: &mut Story) -> Effect {
    let (project, line) =
        (editor.project, format!("{} {number}\n", random.choice(["BAD", "note", "note"]).unwrap()));
    let is_open = editor.buffers.contains_key("c.txt");
    let (what, effect) = match random.u8(..9) {
        0 | 1 if project.has("c.txt") => {
            if !is_open {
                editor.open("c.txt");
            }
            editor.types("c.txt", "", &line);
            ("types", Effect::Change)
        }
        2 if is_open => {
            save_if_unsaved(editor, "c.txt");
            ("saves", Effect::None)
        }
        3 if is_open => {
            editor.close("c.txt");
            ("closes without saving", Effect::MaybeChange)
        }
        4 if !is_open => {
            project.write("c.txt", &line);
            ("writes on disk", Effect::Change)
        }
        5 if !is_open && project.has("c.txt") => {
            project.sh("rm c.txt");
            ("deletes on disk", Effect::Change)
        }
        6 => {
            project.write("sub/y", &line);
            ("adds a file", Effect::Change)
        }
        7 if editor.hunks().len() > 1 && story.0.iter().all(|it| !it.contains("leaves out")) => {
            leave_out(editor, random.usize(..2));
            ("leaves out a hunk", Effect::LeftOut)
        }
        8 => {
            editor.restart(random.choice([End::Kill, End::Shutdown]).unwrap());
            ("restarts", Effect::None)
        }
        _ => {
            project.sh("touch check.sh");
            ("touches a file", Effect::None)
        }
    };
    story.0.push(format!("the user {what}, with {line:?}"));
    effect
}

fn save_if_unsaved(editor: &mut Editor, name: &str) {
    if editor.buffers[name].text != editor.buffers[name].saved {
        editor.save(name);
    }
}

/// A command that fails withdraws the review, and has it made again without running any check.
fn fresh_review(editor: &mut Editor) -> Value {
    editor.slash("/redo");
    let review = editor.event("approvalRequested");
    while editor.take_event("approvalChanged").is_some() {}
    review
}

/// Returns whether the user was asked about a failing check.
fn accept(editor: &mut Editor, review: &Value) -> bool {
    editor.reply(review, "once");
    let mut was_asked = false;
    loop {
        let next = editor.until(|editor| {
            editor.take_event("turnEnded").or_else(|| editor.take_event("approvalRequested"))
        });
        if next["type"] == "turnEnded" {
            assert_eq!(next["outcome"], "finished", "{next}");
            return was_asked;
        }
        was_asked |= next["tool"] == "FailedChecks";
        editor.reply(&next, "once");
    }
}

/// It is printed at a failure.
struct Story(Vec<String>);

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The story:\n  {}", self.0.join("\n  "));
        }
    }
}
