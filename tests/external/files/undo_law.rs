//! After `/undo`, every file is as it was before the turn, plus the user's typing.

use std::time::SystemTime;

use fastrand::Rng;
use libtest_mimic::Trial;

use super::listing::Listing;
use super::random_calls::RandomCalls;
use super::templates::{BUILD_OUTPUT, Layout, Templates, add_large_file};
use super::user::User;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![super::has_programs => random_turns_are_undone_and_redone_exactly]
}

struct Turn {
    id: String,
    before: Listing,
    after: Listing,
    output_times_before: [Option<SystemTime>; 2],
}

fn random_turns_are_undone_and_redone_exactly() {
    let templates = Templates::default();
    for_seeds(60, 4, |random| {
        let seed = random.get_seed();
        let layout = Layout::pick(random);
        let project = templates.copy(layout);
        let mut user = User::random(&project, "yolo", random);
        user.tell(format!("seed {seed}, {layout:?}"));
        if random.u8(..12) == 0 && user.editor.is_none() && layout != Layout::PlainTextInGit {
            add_large_file(&project);
        }
        let mut calls = RandomCalls {
            random: random.fork(),
            layout,
            has_editor: user.editor.is_some(),
            moves_repositories: true,
            last_number: 0,
        };
        let count = if random.u8(..4) == 0 { 2 } else { 1 };
        let turns: Vec<Turn> = (0..count).map(|_| take_turn(&mut user, &mut calls)).collect();

        // Whether a turn whose calls cancel out counts as the latest is left open.
        let mut needs_id = false;
        for (index, turn) in turns.iter().enumerate().rev() {
            let changed = user.with_typing(&turn.before).differing_names(&user.files());
            if changed.is_empty() {
                needs_id = true;
                continue;
            }
            let undo_by_id = format!("/undo {}", turn.id);
            let undo = if needs_id { &undo_by_id } else { "/undo" };
            user.may_work(random);
            user.may_restart(random);
            let is_killed = random.u8(..8) == 0;
            if is_killed {
                user.kill_during_slash(undo, &changed, random);
                needs_id = true;
            }
            user.slash(if is_killed { &undo_by_id } else { undo });
            user.files().assert_is(&user.with_typing(&turn.before), "after /undo");
            if layout != Layout::OutsideGit {
                assert_output_has_its_old_times(&project, turn);
            }
            if !is_killed {
                redo(&mut user, turn, random);
            }
            if !is_killed && index > 0 {
                user.slash(undo);
                user.files().assert_is(&user.with_typing(&turn.before), "after the second /undo");
            }
        }
    });
}

fn take_turn(user: &mut User, calls: &mut RandomCalls) -> Turn {
    let random = &mut calls.random.fork();
    user.save_all();
    user.may_work(random);
    let (before, output_times_before) = (user.files(), output_times(user.project));
    let id = user.start_turn();
    for _ in 0..random.u8(1..5) {
        let call = calls.next(&user.files());
        user.call(&call);
        user.may_work(random);
    }
    match (random.u8(..8) == 0).then(|| calls.line(&user.files())).flatten() {
        Some(line) => user.kill_during_command(&line),
        None => user.end_turn(),
    }
    // The folders of a new file exist only once its buffer has been saved.
    if user.files().0.len() != Listing::of(&user.project.root).0.len() || random.bool() {
        user.tell("the user saves");
        user.save_all();
    }
    Turn { id, before, after: user.files(), output_times_before }
}

fn redo(user: &mut User, turn: &Turn, random: &mut Rng) {
    user.may_work(random);
    user.may_restart(random);
    user.slash("/redo");
    user.files().assert_is(&user.with_typing(&turn.after), "after /redo");
}

fn output_times(project: &Project) -> [Option<SystemTime>; 2] {
    BUILD_OUTPUT.map(|name| project.root.join(name).symlink_metadata().ok()?.modified().ok())
}

fn assert_output_has_its_old_times(project: &Project, turn: &Turn) {
    let times = output_times(project);
    for (index, name) in BUILD_OUTPUT.into_iter().enumerate() {
        if turn.before.bytes(name).is_some_and(|bytes| Some(bytes) != turn.after.bytes(name)) {
            assert_eq!(times[index], turn.output_times_before[index], "the time of {name}");
        }
    }
}
