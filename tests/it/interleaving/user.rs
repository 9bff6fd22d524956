//! What the user does, and how they answer.

use super::{FILE, Turn, World};
use crate::support::*;

#[derive(Debug, PartialEq)]
pub enum Act {
    /// `near` holds the line, and those beside it.
    Typed {
        text: String,
        near: Vec<String>,
    },
    Saved,
    /// An undo, a reload or a close.
    TookBack,
    SaidNo,
}

impl World<'_> {
    pub fn user_may_act(&mut self) {
        if self.random.bool() {
            (0..self.random.u8(1..3)).for_each(|_| self.user_acts());
        }
    }

    fn user_acts(&mut self) {
        self.editor.open(FILE);
        match self.random.u8(..10) {
            0 => self.user_saves(FILE),
            1 => self.user_takes_back("undoes", |editor| editor.undo(FILE)),
            2 => {
                if self.random.bool() {
                    self.user_saves(FILE);
                }
                self.user_takes_back("closes", |editor| editor.close(FILE));
            }
            _ => self.user_types(),
        }
    }

    pub fn user_types(&mut self) {
        self.editor.open(FILE);
        let (token, before) = (self.token('u'), self.text());
        let ends: Vec<usize> = before.match_indices('\n').map(|(at, _)| at).collect();
        let line = self.random.usize(..ends.len());
        let near = before.lines().take(line + 2).skip(line.saturating_sub(1));
        let text = if self.random.bool() { format!("\n{token}") } else { token.clone() };
        self.editor.change(FILE, vec![(ends[line]..ends[line], text.clone())]);
        self.acts.push(Act::Typed { text, near: near.map(str::to_owned).collect() });
        self.typed.insert(token);
        self.turn.is_touched = true;
        if self.editor.report_delay.is_none() && self.random.bool() {
            self.editor.report_changes();
        }
        self.tell("the user types");
        self.check();
    }

    pub fn user_saves(&mut self, name: &str) {
        self.editor.save_if_open(name);
        self.acts.push(Act::Saved);
        self.tell(format!("the user saves {name}"));
    }

    /// What this takes out is gone by the user's own hand.
    pub fn user_takes_back(&mut self, verb: &str, act: impl FnOnce(&mut Editor)) {
        let before = self.text();
        act(&mut self.editor);
        let text = self.text();
        let is_gone = !self.editor.buffers.contains_key(FILE);
        self.typed.retain(|token| text.contains(token) || !is_gone && !before.contains(token));
        let Turn { changes, repaired, brought_back, .. } = &mut self.turn;
        let is_back = |token: &str| text.contains(token) && !before.contains(token);
        brought_back.extend(changes.extract_if(.., |(added, _)| {
            repaired.iter().any(|token| token == added.trim() && is_back(token))
        }));
        self.acts.push(Act::TookBack);
        self.turn.is_touched = true;
        self.tell(format!("the user {verb}"));
        self.check();
    }

    pub fn user_works_beside_command(&mut self) {
        if self.random.bool() {
            self.user_types();
            if self.one_in(3) {
                self.user_saves(FILE);
                self.turn.saved_during_command = true;
            }
        }
    }

    pub fn user_answers(&mut self, asked: &Value) {
        let title = asked["title"].as_str().unwrap();
        self.tell(format!("asked: {title}"));
        // Anything but typing could end such a wait, and then race with the command.
        if asked["kind"] == "wait" || title.ends_with("changed on disk") {
            if self.one_in(3) {
                self.user_types();
            }
        } else {
            self.user_may_act();
        }
        let yes = if title.ends_with("that you also changed") {
            assert!(self.turn.is_touched, "nobody but the agent changed those lines");
            false
        } else if title.ends_with("while commands ran") {
            !self.turn.saved_during_command
        } else {
            !title.starts_with("Restore unsaved") && !self.one_in(6)
        };
        if yes && asked["kind"] == "wait" {
            let detail = asked["detail"].as_str().unwrap();
            for name in self.open_files_in(detail) {
                match title.starts_with("Save") {
                    true => self.user_saves(&name),
                    false => self.user_takes_back("reloads", |editor| editor.reload(&name)),
                }
            }
            if !self.open_files_in(detail).is_empty() {
                return;
            }
        }
        let yes = yes && asked["kind"] != "wait";
        self.acts.extend((!yes).then_some(Act::SaidNo));
        let decision = if yes { "once" } else { "deny" };
        self.tell(format!("the user says {decision}"));
        let answer = json!({"approvalId": asked["approvalId"], "decision": decision});
        self.editor.request("bufmate/approval/answer", answer);
    }

    pub fn open_files_in(&self, text: &str) -> Vec<String> {
        let mut names: Vec<String> = self.editor.buffers.keys().cloned().collect();
        names.retain(|name| text.contains(name));
        names.sort();
        names
    }
}
