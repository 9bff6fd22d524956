//! Whether `/undo` leaves exactly the user's text, in the buffer and on disk.

use super::user::Act;
use super::{FILE, World};

impl World<'_> {
    fn without_turn(&self, text: &str) -> String {
        let changes = self.turn.changes.iter().rev();
        changes.fold(text.to_owned(), |text, (added, replaced)| text.replacen(added, replaced, 1))
    }

    pub fn undo_turn(&mut self) {
        self.editor.notices();
        self.acts.clear();
        let (text, disk, was_outdated) = (self.text(), self.disk(), self.is_outdated());
        self.tell(format!("/undo, with {disk:?} on disk"));
        self.editor.ask(&format!("/undo {}", self.turn.id));
        let ended = self.until_turn_ends();
        let report = self.editor.notices() + ended["message"].as_str().unwrap_or_default();
        self.tell(format!("reported: {report}"));
        self.view = self.view.take().filter(|_| self.random.bool());

        let is_hindered = self.acts.iter().any(|act| *act != Act::Saved || was_outdated);
        let is_disturbed = self.acts.contains(&Act::TookBack);
        self.follow_advice(&report);

        let is_unknown = ["may have landed", "anything that a command did to"];
        if is_unknown.iter().any(|words| report.contains(words)) {
            let Self { turn, .. } = self;
            assert!(turn.saved_during_command || turn.has_loose_end && turn.is_touched, "unknown");
            return;
        }
        assert!(!report.contains("Cannot restore") || self.turn.has_loose_end, "unknown");
        let is_complete = ended["outcome"] == "finished"
            || report.contains("no changes left to revert")
            || report.contains("changes are unknown");
        assert!(is_complete || is_hindered, "nothing stood in its way");
        if !is_complete || is_disturbed {
            return;
        }

        let without_typing = |text: String, acts: &[Act]| {
            acts.iter().rev().fold(text, |text, act| match act {
                Act::Typed { text: typed, .. } if text.contains(typed) => {
                    text.replacen(typed, "", 1)
                }
                // A new line that has become the first.
                Act::Typed { text: typed, .. } => {
                    text.replacen(&format!("{}\n", typed.trim()), "", 1)
                }
                _ => text,
            })
        };
        // The turn wrote a misplaced edit and the user brought it back, so it may stay or go whole.
        let left = self.text();
        let gone = self.turn.brought_back.drain(..).filter(|(it, _)| !left.contains(it.trim()));
        self.turn.changes.extend(gone);
        let (wanted_text, wanted_disk) = (self.without_turn(&text), self.without_turn(&disk));
        let now = without_typing(self.text(), &self.acts);
        let is_left = now == text && report.contains("The buffer of a.txt has unsaved changes");
        let is_exact = now == wanted_text || was_outdated && (now == wanted_disk || is_left);
        assert!(is_exact, "not {wanted_text:?}");
        let now = without_typing(self.disk(), &self.acts);
        let is_saved = now == wanted_text && (self.acts.contains(&Act::Saved) || !was_outdated);
        assert!(now == wanted_disk || is_saved, "{now:?} is on disk, not {wanted_disk:?}");
        assert_eq!(self.side_files(), self.turn.side_files_before);
    }

    fn follow_advice(&mut self, report: &str) {
        for line in report.lines().map(|line| line.trim_start_matches("- ")) {
            for name in self.open_files_in(line) {
                match line.split(' ').next() {
                    Some("Unsaved:" | "Save") => self.user_saves(&name),
                    Some("Close") => self.editor.close(&name),
                    Some("Reload") if name == FILE => {
                        self.user_takes_back("reloads", |editor| editor.reload(FILE));
                    }
                    Some("Reload") => self.editor.reload(&name),
                    _ => {}
                }
            }
        }
    }
}
