//! Accepting a draft gives the files that the same calls give in a twin of the project, plus the
//! user's typing.

use libtest_mimic::Trial;

use super::listing::Listing;
use super::random_calls::RandomCalls;
use super::templates::{Layout, Templates, add_large_file};
use super::user::User;
use crate::support::*;

pub fn trials() -> Vec<Trial> {
    trials![super::can_run_drafts => random_drafts_land_as_their_calls_would_have]
}

fn random_drafts_land_as_their_calls_would_have() {
    let templates = Templates::default();
    for_seeds(60, 4, |random| {
        let seed = random.get_seed();
        let layout = Layout::pick(random);
        let [project, twin] = [(); 2].map(|()| templates.copy(layout));
        let mut user = User::random(&project, "draft", random);
        user.tell(format!("seed {seed}, {layout:?}"));
        if random.u8(..12) == 0 && user.editor.is_none() && layout != Layout::PlainTextInGit {
            [&project, &twin].into_iter().for_each(add_large_file);
        }
        let mut calls = RandomCalls {
            random: random.fork(),
            layout,
            has_editor: user.editor.is_some(),
            moves_repositories: false,
            last_number: 0,
        };
        let before = user.files();
        for _ in 0..if random.u8(..4) == 0 { 2 } else { 1 } {
            take_turn(&mut user, &mut calls, &twin);
            user.may_restart(random);
        }
        user.may_work(random);
        user.files().assert_is(&user.with_typing(&before), "before /accept");

        let after = Listing::of(&twin.root);
        let changed = before.differing_names(&after);
        if !changed.is_empty() && random.u8(..6) == 0 {
            user.kill_during_slash("/accept", &changed, random);
        }
        user.slash("/accept");
        user.files().assert_is(&user.with_typing(&after), "after /accept");

        if random.u8(..3) == 0 {
            user.may_work(random);
            user.may_restart(random);
            user.slash("/undo");
            user.files().assert_is(&user.with_typing(&before), "after /undo");
        }
    });
}

fn take_turn(user: &mut User, calls: &mut RandomCalls, twin: &Project) {
    let random = &mut calls.random.fork();
    user.start_turn();
    for _ in 0..random.u8(1..5) {
        user.may_work(random);
        let call = calls.next(&Listing::of(&twin.root));
        if user.call(&call) {
            call.run_directly(twin);
        }
    }
    // A draft keeps nothing of a command that was cut off, so the twin does not run it.
    let is_killed = user.editor.is_some() && random.u8(..6) == 0;
    match is_killed.then(|| calls.line(&Listing::of(&twin.root))).flatten() {
        Some(line) => user.kill_during_command(&line),
        None => user.end_turn(),
    }
}
