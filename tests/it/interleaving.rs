//! A user and the agent work on one file at once, in editors with each measured quirk.
//! Every piece of text is a unique token, so a lost or falsely reported one shows.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::support::*;

const FILE: &str = "a.txt";

struct World<'a> {
    editor: Editor<'a>,
    random: Rng,
    tokens: usize,
    /// What the user typed and has not taken out themselves.
    typed: BTreeSet<String>,
    /// Every text that the buffer has had since the last call began.
    texts: Vec<String>,
}

impl World<'_> {
    fn text(&self) -> String {
        self.editor
            .buffers
            .get(FILE)
            .map_or_else(|| self.editor.project.read(FILE), |buffer| buffer.text.clone())
    }

    fn token(&mut self, who: char) -> String {
        self.tokens += 1;
        format!("<{who}{}é😀>", self.tokens)
    }

    /// An edit that was on its way when the buffer closed may land in the wrong place, until its call ends.
    fn check(&mut self) {
        let text = self.text();
        let lost: Vec<&String> = self.typed.iter().filter(|token| !text.contains(*token)).collect();
        assert!(
            lost.is_empty() || self.editor.has_closed,
            "{:?} lost {lost:?} in {text:?}; it went through {:?} by {}",
            self.editor.kind,
            self.texts,
            json!(self.editor.received("workspace/applyEdit").last())
        );
        self.texts.push(text);
    }

    /// What an undo or a discard took out is gone by the user's own hand.
    fn accept_losses_since(&mut self, before: &str) {
        let text = self.text();
        self.typed.retain(|token| text.contains(token) || !before.contains(token));
    }

    fn user_acts(&mut self) {
        self.editor.open(FILE);
        let before = self.text();
        match self.random.u8(..10) {
            0 => self.editor.save(FILE),
            1 => {
                self.editor.undo(FILE);
                self.accept_losses_since(&before);
            }
            2 => {
                let saves = self.random.bool();
                if saves {
                    self.editor.save(FILE);
                }
                self.editor.close(FILE);
                if !saves {
                    let text = self.text();
                    self.typed.retain(|token| text.contains(token));
                }
            }
            _ => {
                let (token, text) = (self.token('u'), self.text());
                let ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
                let at = self.random.choice(ends).unwrap();
                let typed = if self.random.bool() { format!("\n{token}") } else { token.clone() };
                self.editor.change(FILE, vec![(at..at, typed)]);
                self.typed.insert(token);
                if self.random.bool() {
                    self.editor.report_changes();
                }
            }
        }
        self.check();
    }

    /// Plays editor and user until `done`. The user may act whenever the server is waiting for either.
    fn play<T>(&mut self, may_approve: bool, mut done: impl FnMut(&mut Editor) -> Option<T>) -> T {
        enum Next<T> {
            Edit(Value),
            Question(Value),
            Done(T),
        }
        loop {
            let next = self.editor.until(|editor| {
                let edit = editor.held.pop_front().map(Next::Edit);
                edit.or_else(|| editor.take_event("approvalRequested").map(Next::Question))
                    .or_else(|| done(editor).map(Next::Done))
            });
            if !matches!(next, Next::Done(_)) && self.random.u8(..3) == 0 {
                (0..self.random.u8(1..3)).for_each(|_| self.user_acts());
            }
            match next {
                Next::Edit(request) => {
                    self.editor.confirms = (0..4).map(|_| self.random.u8(..5) > 0).collect();
                    self.editor.apply(&request);
                }
                Next::Question(asked) => {
                    let yes = may_approve && asked["kind"] != "wait" && self.random.u8(..5) > 0;
                    self.editor.request(
                        "bufmate/approval/answer",
                        json!({"approvalId": asked["approvalId"], "decision": if yes { "once" } else { "deny" }}),
                    );
                }
                Next::Done(result) => {
                    self.editor.has_closed = false;
                    self.check();
                    return result;
                }
            }
            self.check();
        }
    }

    fn agent_acts(&mut self, request: Exchange) -> Exchange {
        let (token, text) = (self.token('a'), self.text());
        let line = self.random.choice(text.lines().collect::<Vec<_>>()).unwrap().to_owned();
        let is_users = line.contains("<u");
        self.texts.clear();
        // The model never means to remove the user's text; only a stale view could make it.
        match self.random.u8(..6) {
            0 => request.call("Read", file(FILE)),
            1 => {
                // A model can repeat only what the server has heard of.
                self.editor.request("bufmate/review/list", json!({}));
                request.call("Write", write(FILE, &format!("{token}\n{text}{token}\n")));
            }
            2 if !is_users => request.call("Edit", edit(FILE, &line, &token)),
            3 => request.call("Edit", edit(FILE, &line, &format!("{line}\n{token}"))),
            _ => request.call("Edit", edit(FILE, &line, &format!("{token}{line}"))),
        }
        let next = self.play(true, |editor| editor.take_request());
        let (told, landed) = (next.result(), self.texts.iter().any(|text| text.contains(&token)));
        assert!(
            landed || !told.starts_with("Applied") && !told.starts_with("Partly"),
            "told {told:?}, and the buffer went through {:#?}",
            self.texts
        );
        next
    }
}

#[test]
fn no_typing_is_lost_and_no_edit_is_falsely_reported() {
    for_seeds(96, 48, |random| {
        let start: String = (0..8).map(|line| format!("<line {line}>\n")).collect();
        let project = Project::new(&[(FILE, &start)]);
        let kind = random.choice([Kind::Neovim, Kind::Helix, Kind::VsCode, Kind::Glue]).unwrap();
        let mut editor = project.editor(kind, random.choice(["ask", "edit", "edit"]).unwrap());
        editor.holds_edits = true;
        let mut world = World {
            editor,
            random: random.fork(),
            tokens: 0,
            typed: BTreeSet::new(),
            texts: Vec::new(),
        };
        for _ in 0..2 {
            world.editor.ask("go");
            let mut request = world.editor.model();
            for _ in 0..2 {
                (0..world.random.u8(..3)).for_each(|_| world.user_acts());
                request = world.agent_acts(request);
            }
            request.say("Done.");
            world.editor.event("turnEnded");
            (0..world.random.u8(..3)).for_each(|_| world.user_acts());
            if world.random.bool() {
                world.editor.ask("/undo");
                // Approving an overlap would be the user taking their own text out.
                world.play(false, |editor| editor.take_event("turnEnded"));
            }
        }
        world.editor.has_closed = false;
        world.check();
    });
}
