//! A user and the agent work on one project at once, in editors with each measured quirk.
//!
//! Every piece of text is a unique token, so the test fails in both directions: when text is lost
//! or falsely reported, and when an edit or a revert that nothing stood in the way of does not
//! land.

mod agent;
mod revert;
mod user;

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use crate::support::*;
use user::Act;

/// The user types in it, and the agent edits it and appends to it.
const FILE: &str = "a.txt";
/// Commands write, move and delete these. The first may be open.
const SIDE_FILES: [&str; 3] = ["b.txt", "c.txt", "d.txt"];
const NEOVIM_DELAY: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Interruption {
    Stop,
    Restart(End),
}

#[derive(Default)]
struct Turn {
    id: String,
    /// Each text that the agent tried to put into `FILE`, and what it replaces.
    changes: Vec<(String, String)>,
    /// Those that landed in a buffer which had been loaded again, and were taken back.
    repaired: Vec<String>,
    /// The changes among those that the user's undo has brought back.
    brought_back: Vec<(String, String)>,
    side_files_before: Vec<Option<String>>,

    /// The user has typed, or taken something back, since it began.
    is_touched: bool,
    /// Nobody saw the end of one of its edits.
    has_loose_end: bool,
    saved_during_command: bool,
}

struct World<'a> {
    editor: Editor<'a>,
    random: Rng,
    tokens: usize,
    /// What the user typed and has not taken out themselves.
    typed: BTreeSet<String>,
    /// Every text that the buffer has had since the last call began, and what the user did.
    texts: Vec<String>,
    acts: Vec<Act>,
    /// What the user did before the last call, if the editor had not reported it by its end.
    still_unheard: Vec<Act>,
    /// `FILE` as the model believes it to be, which may be stale.
    view: Option<String>,
    turn: Turn,
    /// Strikes at some point of the current call.
    interruption: Option<Interruption>,
    /// Printed at a failure.
    story: Vec<String>,
}

enum Next<T> {
    Edit(Value),
    Question(Value),
    Output,
    Done(T),
}

impl World<'_> {
    fn text(&self) -> String {
        self.editor.buffers.get(FILE).map_or_else(|| self.disk(), |buffer| buffer.text.clone())
    }

    fn disk(&self) -> String {
        self.editor.project.read(FILE)
    }

    /// Whether a command has changed the file beneath its buffer.
    fn is_outdated(&self) -> bool {
        self.editor.buffers.get(FILE).is_some_and(|buffer| buffer.saved != self.disk())
    }

    fn side_files(&self) -> Vec<Option<String>> {
        let project = self.editor.project;
        SIDE_FILES.iter().map(|name| project.has(name).then(|| project.read(name))).collect()
    }

    fn token(&mut self, who: char) -> String {
        self.tokens += 1;
        format!("<{who}{}é😀>", self.tokens)
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn tell(&mut self, what: impl std::fmt::Display) {
        let line = format!("{what}\n      {:?}", self.text()).replace("é😀", "");
        self.story.push(line);
    }

    /// An edit that was on its way when the buffer closed may land in the wrong place, until its
    /// call ends.
    fn check(&mut self) {
        let text = self.text();
        let lost: Vec<&String> = self.typed.iter().filter(|token| !text.contains(*token)).collect();
        assert!(lost.is_empty() || self.editor.has_closed, "lost {lost:?}");
        self.texts.push(text);
    }

    /// Returns once the server has heard everything that the editor has to say.
    fn sync(&mut self) {
        self.editor.request("bufmate/review/list", json!({}));
    }

    /// Plays editor and user until `done`. The user may act whenever the server waits for either.
    /// `None` if the turn was interrupted.
    fn play<T>(&mut self, mut done: impl FnMut(&mut Editor) -> Option<T>) -> Option<T> {
        loop {
            let next = self.editor.until(|editor| {
                (editor.held.pop_front().map(Next::Edit))
                    .or_else(|| editor.take_event("approvalRequested").map(Next::Question))
                    .or_else(|| editor.take_event("toolOutput").map(|_| Next::Output))
                    .or_else(|| done(editor).map(Next::Done))
            });
            let may_strike = self.interruption.is_some() && !self.editor.has_closed;
            match next {
                Next::Edit(request) if may_strike && self.random.bool() => {
                    return self.interrupt(Some(request));
                }
                Next::Question(_) if may_strike && self.one_in(4) => return self.interrupt(None),
                Next::Output if self.interruption.is_some() => {
                    self.user_works_beside_command();
                    return self.interrupt(None);
                }
                Next::Output => {}
                Next::Edit(request) => {
                    self.user_may_act();
                    self.apply(&request);
                    if self.editor.report_delay.is_some() && self.one_in(4) {
                        self.user_types();
                    }
                }
                Next::Question(asked) => self.user_answers(&asked),
                Next::Done(result) => {
                    self.editor.has_closed = false;
                    self.check();
                    return Some(result);
                }
            }
            self.check();
        }
    }

    fn apply(&mut self, request: &Value) {
        let edit = &request["params"]["edit"];
        let declines = !edit["changeAnnotations"].is_null() && self.one_in(4);
        self.editor.confirms = (0..4).map(|_| !declines || self.random.bool()).collect();
        self.acts.extend(declines.then_some(Act::SaidNo));
        let before = self.text();
        self.editor.apply(request);
        if request["params"]["label"].to_string().contains("misplaced") {
            let after = self.text();
            let added = self.turn.changes.iter().map(|(added, _)| added.trim().to_owned());
            let gone = added.filter(|token| before.contains(token) && !after.contains(token));
            self.turn.repaired.extend(gone);
        }

        self.tell(format!("the editor gets {}", edit["documentChanges"][0]));
    }

    fn until_turn_ends(&mut self) -> Value {
        self.play(|editor| editor.take_event("turnEnded")).unwrap()
    }

    /// `held` is an edit that the editor has received, and not applied yet.
    fn interrupt<T>(&mut self, held: Option<Value>) -> Option<T> {
        let interruption = self.interruption.take().unwrap();
        self.tell(format!("{interruption:?}"));
        self.turn.has_loose_end |= held.is_some();
        self.view = None;
        match interruption {
            Interruption::Stop => {
                self.editor.cancel();
                // A question can settle itself, so that the edit is sent before the stop arrives.
                if let Some(request) = held.or_else(|| self.editor.held.pop_front()) {
                    self.turn.has_loose_end = true;
                    if self.one_in(3) {
                        self.user_types();
                    }
                    self.apply(&request);
                }
            }
            Interruption::Restart(end) => {
                if let Some(request) = held.filter(|_| self.random.bool()) {
                    self.editor.apply_unanswered(&request);
                }
                self.editor.restart(end);
                // A save in the moment before a killed command is gone could pass for its work.
                self.editor.slash("/help");
            }
        }
        self.tell("it has ended");
        self.editor.has_closed = false;
        self.check();
        None
    }

    fn take_turn(&mut self) {
        self.turn = Turn { side_files_before: self.side_files(), ..Turn::default() };
        self.turn.id = self.editor.ask("go").as_str().unwrap().to_owned();
        self.tell(format!("turn {}", self.turn.id));
        let mut request = self.play(|editor| editor.take_request());
        for _ in 0..self.random.u8(2..4) {
            let Some(current) = request else { return };
            self.user_may_act();
            request = self.agent_acts(current);
        }
        if let Some(request) = request {
            request.say("Done.");
            assert_eq!(self.until_turn_ends()["outcome"], "finished");
        }
    }
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in {:?}:\n  {}", self.editor.kind, self.story.join("\n  "));
        }
    }
}

#[test]
fn no_work_is_lost_every_report_is_true_and_undo_leaves_the_users_text() {
    for_seeds(128, 24, |random| {
        let start: String = (0..8).map(|line| format!("<line {line}>\n")).collect();
        let project = Project::new(&[(FILE, &start), ("b.txt", "b\n"), ("c.txt", "c\n")]);
        let project = project.committed();
        project.write("b.txt", "b\nuncommitted\n");
        let kinds = [Kind::Neovim, Kind::NeovimPlugin, Kind::Helix, Kind::VsCode, Kind::Glue];
        let kind = random.choice(kinds).unwrap();
        let mut editor = project.editor(kind, random.choice(["ask", "edit", "edit"]).unwrap());
        editor.holds_edits = true;
        editor.report_delay = (kind.is_neovim() && random.bool()).then_some(NEOVIM_DELAY);
        if random.bool() {
            editor.open(SIDE_FILES[0]);
        }
        let mut world = World {
            editor,
            random: random.fork(),
            tokens: 0,
            typed: BTreeSet::new(),
            texts: Vec::new(),
            acts: Vec::new(),
            still_unheard: Vec::new(),
            view: None,
            turn: Turn::default(),
            interruption: None,
            story: Vec::new(),
        };
        for _ in 0..2 {
            world.take_turn();
            world.user_may_act();
            if world.one_in(5) {
                let end = world.random.choice([End::Shutdown, End::Kill]).unwrap();
                world.editor.restart(end);
                world.tell(format!("{end:?}"));
                world.user_may_act();
            }
            if !world.one_in(3) {
                world.undo_turn();
            }
        }
        world.editor.has_closed = false;
        world.check();
    });
}
