//! The three laws with up to four chats at once. The judges are a twin folder, in which `sh` runs the
//! same commands one after another, and the check itself.

use fastrand::Rng;
use libtest_mimic::Trial;

use super::{CHECK, marks};
use crate::support::*;

/// Each draft adds at most one mark, so each passes alone and any two that add one fail together.
const SCRIPT: &str = "test $(cat *.txt | grep -c MARK) -lt 2";
const LISTING: &str = "find . -name .git -prune -o -name .bufmate -prune -o -printf '%p %y %m %l ' \\( -type f -exec cksum {} \\; -o -printf '\\n' \\) | sort";

pub fn trials() -> Vec<Trial> {
    trials![crate::files::can_run_drafts =>
        the_laws_hold_with_several_chats,
        a_draft_is_checked_again_when_another_lands,
        two_accepts_at_once_never_both_land_as_passed,
        an_accept_in_a_terminal_waits_for_the_editors,
        checks_beyond_the_bound_are_queued,
        passing_tries_come_first,
    ]
}

fn project() -> Project {
    let lines: String = (1..=16).map(|number| format!("{number}\r\n")).collect();
    let project = Project::new(&[("shared.txt", &lines), ("check.sh", SCRIPT)]);
    (0..4).for_each(|number| project.write(format!("{number}.bin"), [0, 159, 146, number]));
    project.with_settings(&format!("draft.checks = ['{CHECK}']"))
}

/// What chat `number` runs. No two chats change the same or neighbouring lines.
fn random_task(random: &mut Rng, number: usize, may_mark: bool) -> Vec<String> {
    let word = if may_mark && random.bool() { "MARK" } else { "word" };
    let mut lines = vec![format!("sed -i '{}s/^/{word} /' shared.txt", number * 4 + 2)];
    let others = [
        format!("printf '\\377\\000' >> {number}.bin"),
        format!("chmod 750 {number}.bin"),
        format!("mkdir -p made{number}/deep && echo new > made{number}/deep/file"),
        format!("ln -s {number}.bin link{number}"),
        CHECK.to_owned(),
    ];
    lines.extend(others.into_iter().filter(|_| random.u8(..3) == 0));
    random.shuffle(&mut lines);
    lines.extend((random.u8(..4) == 0).then(|| format!("mv {number}.bin moved{number}")));
    lines
}

/// Starts a chat and leaves it, so that the user has seen none of its results.
fn start(editor: &mut Editor, chat: &Value, text: &str) -> Value {
    editor.chat_id = chat.clone();
    editor.ask(text);
    editor.ok("bufmate/chat/leave", json!({"chatId": editor.chat_id}));
    editor.chat_id.clone()
}

fn task_of(request: &Exchange) -> usize {
    let messages = request.body["messages"].to_string();
    messages.split_once("Task ").unwrap().1[..1].parse().unwrap()
}

/// Says yes to everything until these chats have ended a turn. Returns whether a failing check was asked about.
fn until_ended(editor: &mut Editor, chats: &[&Value]) -> bool {
    let (mut left, mut was_asked) = (chats.to_vec(), false);
    while !left.is_empty() {
        let next = editor.until(|editor| {
            if let Some(request) = editor.take_request() {
                request.say("Done.");
            }
            let question = |editor: &mut Editor| {
                std::iter::from_fn(|| editor.take_event("approvalRequested"))
                    .find(|it| it["tool"] != "Draft")
            };
            editor.take_event("turnEnded").or_else(|| question(editor))
        });
        if next["type"] == "turnEnded" {
            assert_eq!(next["outcome"], "finished", "{next}");
            left.retain(|chat| **chat != next["chatId"]);
        } else {
            was_asked |= next["tool"] == "FailedChecks";
            assert_ne!(next["title"], "Accept the draft without its checks", "{next}");
            editor.reply(&next, "once");
        }
    }
    was_asked
}

fn assert_like_twin(project: &Project, tasks: &[&Vec<String>], story: &str) {
    let twin = self::project();
    tasks.iter().copied().flatten().for_each(|line| drop(twin.sh(&format!("{line}; true"))));
    assert_eq!(project.sh(LISTING), twin.sh(LISTING), "{story}");
}

fn the_laws_hold_with_several_chats() {
    for_seeds(12, 3, |random| {
        let project = if random.bool() { project().committed() } else { project() };
        let mut editor = project.editor(Kind::Glue, "draft");
        let (count, has_direct_chat) = (random.usize(2..=4), random.bool());
        let tasks = Vec::from_iter(
            (0..count).map(|it| random_task(random, it, it > 0 || !has_direct_chat)),
        );
        let story = format!("seed {}: {tasks:#?}", random.get_seed());
        let mut chats = vec![Value::Null; count];
        if has_direct_chat {
            editor.slash("/mode auto");
            chats[0] = editor.chat_id.clone();
        }
        if random.bool() {
            editor.open("check.sh");
        }
        let (killed_in, mut done) = (random.usize(1..12), vec![0; count]);
        let start_all = |editor: &mut Editor, chats: &mut [Value]| {
            for (number, chat) in chats.iter_mut().enumerate() {
                *chat = start(editor, chat, &format!("Task {number}"));
            }
        };
        start_all(&mut editor, &mut chats);
        let mut was_killed = false;
        for round in 0.. {
            let mut requests = Vec::from_iter((0..count).map(|_| editor.model()));
            // A command whose file another chat wrote meanwhile is told so, and a model would repeat it.
            let overtaken = requests
                .iter()
                .filter(|it| it.results().concat().contains("not all of its changes"));
            overtaken.for_each(|request| done[task_of(request)] -= 1);
            if round == killed_in {
                editor.restart(End::Kill);
                for (number, chat) in chats.iter().enumerate() {
                    editor.chat_id = chat.clone();
                    editor.slash(if number == 0 && has_direct_chat {
                        "/mode auto"
                    } else {
                        "/mode draft"
                    });
                }
                start_all(&mut editor, &mut chats);
                (requests, was_killed) = (Vec::from_iter((0..count).map(|_| editor.model())), true);
            }
            random.shuffle(&mut requests);
            if done.iter().zip(&tasks).all(|(done, task)| *done >= task.len()) {
                requests.into_iter().for_each(|request| request.say("Done."));
                break;
            }
            for request in requests {
                let number = task_of(&request);
                let line = tasks[number].get(done[number]).cloned();
                done[number] += 1;
                request.call("Bash", command(&line.unwrap_or(format!("echo {round}"))));
            }
        }
        until_ended(&mut editor, &Vec::from_iter(&chats));
        let mut landed = Vec::from_iter(has_direct_chat.then_some(0));
        let of = |numbers: &[usize]| Vec::from_iter(numbers.iter().map(|number| &tasks[*number]));
        assert_like_twin(&project, &of(&landed), &story);

        let mut waiting = Vec::from_iter(landed.len()..count);
        random.shuffle(&mut waiting);
        while !waiting.is_empty() {
            if random.u8(..6) == 0 {
                editor.restart(End::Kill);
            }
            let at_once = waiting.split_off(waiting.len().saturating_sub(random.usize(1..=2)));
            for number in &at_once {
                editor.execute("bufmate.actOnChat", json!([chats[*number], "accept"]));
            }
            let was_asked =
                until_ended(&mut editor, &Vec::from_iter(at_once.iter().map(|it| &chats[*it])));
            landed.extend(at_once);
            assert_like_twin(&project, &of(&landed), &story);
            let passes = project.program("sh", None).arg("check.sh").status().unwrap().success();
            assert_eq!(was_asked, !passes, "{story}");
        }

        // A kill would have split the direct chat's work into two turns.
        landed.retain(|number| *number > 0 || !has_direct_chat || !was_killed);
        let undone = random.choice(landed).unwrap();
        start(&mut editor, &chats[undone], "/undo");
        until_ended(&mut editor, &[&chats[undone]]);
        editor.save_if_open("shared.txt");
        assert_like_twin(
            &project,
            &of(&Vec::from_iter((0..count).filter(|it| *it != undone))),
            &story,
        );
    });
}

/// Two chats out of view, whose drafts pass alone and fail together.
fn two_marks(editor: &mut Editor) -> [Value; 2] {
    [2, 10].map(|line| {
        let chat = start(editor, &Value::Null, &format!("Line {line}"));
        editor.tool("Bash", command(&format!("sed -i '{line}s/^/MARK/' shared.txt")));
        editor.done();
        assert_eq!(marks(&editor.event("approvalRequested")), "✓");
        chat
    })
}

fn a_draft_is_checked_again_when_another_lands() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    let [first, second] = two_marks(&mut editor);
    editor.execute("bufmate.actOnChat", json!([first, "accept"]));
    super::until_marked(&mut editor, "✗")["files"].to_string().has("MARK2");
    editor.message("“Line 10” fails its checks");
    editor.execute("bufmate.actOnChat", json!([second, "accept"]));
    assert_eq!(editor.answer("deny")["tool"], "FailedChecks");
    project.sh(CHECK);
}

fn two_accepts_at_once_never_both_land_as_passed() {
    let project = project();
    let mut editor = project.editor(Kind::Glue, "draft");
    let chats = two_marks(&mut editor);
    editor.open("shared.txt");
    // The first landing is held, until the second accept has found its checks to hold.
    editor.holds_edits = true;
    editor.execute("bufmate.actOnChat", json!([chats[0], "accept"]));
    let held = editor.until(|editor| editor.held.pop_front());
    project.write("unrelated", "so that the second accept runs its checks");
    editor.execute("bufmate.actOnChat", json!([chats[1], "accept"]));
    editor.until(|editor| {
        std::iter::from_fn(|| editor.take_event("toolFinished"))
            .filter(|it| it["chatId"] == chats[1] && it["tool"] == "Check")
            .find(|it| it["callId"].as_str().unwrap().starts_with("t2"))
    });
    editor.holds_edits = false;
    editor.apply(&held);
    assert!(until_ended(&mut editor, &[&chats[0], &chats[1]]));
}

fn an_accept_in_a_terminal_waits_for_the_editors() {
    let project = project();
    let mut other = project.run(&["--mode", "draft", "Other"]);
    other.tool("Write", write("other.txt", "MARK\n"));
    other.done();
    let mut editor = project.editor(Kind::Glue, "draft");
    editor.open("shared.txt");
    editor.types("shared.txt", "15", "unsaved");
    let own = start(&mut editor, &Value::Null, "Own");
    editor.tool("Write", write("new.txt", "MARK\n"));
    editor.tool("Edit", edit("shared.txt", "16", "last"));
    editor.done();
    editor.holds_edits = true;
    editor.execute("bufmate.actOnChat", json!([own, "accept"]));
    let held = editor.until(|editor| editor.held.pop_front());
    let chats = project.json(&["chats"]);
    let other = chats.iter().find(|it| it["title"] == "Other").unwrap()["chatId"].as_str().unwrap();
    let mut accepting = project.run(&["--resume", other, "/accept"]);
    let transcript = project.state().join(format!("chats/{other}.jsonl"));
    eventually("the second accept has begun", || project.read(&transcript).contains("/accept"));
    editor.holds_edits = false;
    editor.apply(&held);
    until_ended(&mut editor, &[&own]);
    accepting.wait().exits(1).stderr.has("a check fails");
    assert!(project.has("new.txt") && !project.has("other.txt"));
}

fn checks_beyond_the_bound_are_queued() {
    let project = project();
    project.write("check.sh", "echo began; sleep 600");
    let mut editor = project.editor(Kind::Glue, "draft");
    let bound = (std::thread::available_parallelism().unwrap().get() / 4).max(2);
    let output_of = |editor: &mut Editor, part: &str| {
        let chat = start(editor, &Value::Null, "Check");
        editor.model().call("Bash", command(CHECK));
        editor.event("toolOutput")["text"].to_string().has(part);
        chat
    };
    let running = Vec::from_iter((0..bound).map(|_| output_of(&mut editor, "began")));
    let queued = output_of(&mut editor, "Queued");
    editor.execute("bufmate.stop", json!([running[0]]));
    let began = editor.event("toolOutput");
    assert_eq!((&began["chatId"], &began["text"]), (&queued, &json!("began\n")));
}

fn passing_tries_come_first() {
    let project = project();
    let mut run = project.run(&["--try", "compatible/two,compatible/one", "Add marks"]);
    while let Some(request) = run.try_request() {
        let lines = if request.body["model"] == "two" { "1,2" } else { "1" };
        match request.body["messages"].to_string().contains("sed -i") {
            true => request.say("Done."),
            false => {
                request.call("Bash", command(&format!("sed -i '{lines}s/^/MARK/' shared.txt")))
            }
        }
    }
    let printed = run.wait().success().stderr;
    let (passing, failing) = printed.split_once("Try 1 of 2, compatible/two").unwrap();
    passing.has("Try 2 of 2, compatible/one: draft · shared.txt +1 -1").has("\n✓ `sh check.sh`");
    failing.has("shared.txt +2 -2").has("\n✗ `sh check.sh`");
    let chats = project.json(&["chats"]);
    assert_eq!(chats[0]["checks"][0].get("outdated"), None);
    project.write("new", "");
    project.json(&["chats"])[0]["summary"].to_string().has("? checks are due");
}
