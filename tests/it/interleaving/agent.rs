//! What the model does, and whether it is told the truth.

use super::user::Act;
use super::{FILE, Interruption, SIDE_FILES, World};
use crate::support::*;

impl World<'_> {
    /// Returns the next request, unless the turn was interrupted.
    pub fn agent_acts(&mut self, request: Exchange) -> Option<Exchange> {
        let ways = [End::Shutdown, End::Kill].map(Interruption::Restart);
        let way = self.random.choice([Interruption::Stop, ways[0], ways[1]]);
        self.interruption = way.filter(|_| self.one_in(6));

        if !self.editor.buffers.contains_key(FILE) {
            self.sync();
            self.editor.has_closed = false;
        }
        let mut unheard = std::mem::take(&mut self.still_unheard);
        unheard.append(&mut self.acts);
        self.texts.clear();
        let next = match self.random.u8(..10) {
            0 => self.read(request),
            1..4 => self.run_command(request),
            4 if self.view.is_some() => self.write_whole(request, &unheard),
            4 => self.read(request),
            _ => self.edit_line(request, &unheard),
        };
        self.interruption = None;
        if self.editor.has_unreported_changes() {
            self.still_unheard = unheard;
        }
        next
    }

    fn call(&mut self, request: Exchange, tool: &str, input: Value) -> Option<Exchange> {
        self.tell(format!("{tool} {input}"));
        request.call(tool, input);
        let next = self.play(|editor| editor.take_request())?;
        self.tell(format!("told: {}", next.result().lines().next().unwrap()));
        Some(next)
    }

    fn read(&mut self, request: Exchange) -> Option<Exchange> {
        // A model can repeat only what the server has heard of.
        self.sync();
        let next = self.call(request, "Read", file(FILE))?;
        let told = next.result();
        let lines = told.lines().filter_map(|line| Some(format!("{}\n", line.split_once('\t')?.1)));
        let view: String = lines.collect();
        let is = |text: String| view.lines().eq(text.lines());
        assert!(is(self.text()) || self.is_outdated() && is(self.disk()), "read {view:?}");
        self.view = Some(view);
        Some(next)
    }

    /// The model never means to remove the user's text; only a stale view could make it.
    fn write_whole(&mut self, request: Exchange, unheard: &[Act]) -> Option<Exchange> {
        let was_touched = unheard.iter().any(|act| *act != Act::SaidNo);
        let view = self.view.take().unwrap();
        let (first, last) = (self.token('a'), self.token('a'));
        let content = format!("{first}\n{view}{last}\n");
        let is_unhindered = view == self.text() && !was_touched && !self.is_outdated();
        let added = [&first, &last].map(|token| (format!("{token}\n"), String::new()));
        self.turn.changes.extend(added);
        let next = self.call(request, "Write", write(FILE, &content))?;
        let told = next.result();
        let must_land = is_unhindered && self.acts.is_empty() && !told.contains("Read it");
        self.judge(&told, &[first, last], must_land, unheard);
        self.view = match told.split(' ').next() {
            Some("Applied") => Some(content),
            Some("Partly" | "Unverified:") => None,
            _ => Some(view),
        };
        Some(next)
    }

    /// `unheard` is what the user did just before, which the server may not know of yet.
    fn edit_line(&mut self, request: Exchange, unheard: &[Act]) -> Option<Exchange> {
        if self.view.is_none() {
            self.sync();
        }
        let (token, text) = (self.token('a'), self.text());
        let known = self.view.clone().unwrap_or_else(|| text.clone());
        let line = self.random.choice(known.lines().collect::<Vec<_>>()).unwrap().to_owned();
        let (new, change) = match self.random.u8(..3) {
            0 if !line.contains("<u") => (token.clone(), (token.clone(), line.clone())),
            1 => (format!("{line}\n{token}"), (format!("\n{token}"), String::new())),
            _ => (format!("{token}{line}"), (token.clone(), String::new())),
        };
        self.turn.changes.push(change);
        let is_unhindered = text.lines().any(|now| now == line)
            && text.matches(&line).count() == 1
            && !self.is_outdated();
        let next = self.call(request, "Edit", edit(FILE, &line, &new))?;
        let told = next.result();

        // Where the editor asks, a stale version cannot be told from a no.
        let editor_asks = (self.editor.received("workspace/applyEdit").last())
            .is_some_and(|sent| !sent["edit"]["changeAnnotations"].is_null());
        let hinders = |act: &Act| match act {
            Act::Typed { near, text } => {
                editor_asks || near.contains(&line) || line.contains(text.trim())
            }
            Act::Saved => false,
            Act::TookBack | Act::SaidNo => true,
        };
        let typing = unheard.iter().filter(|act| **act != Act::SaidNo);
        let must_land = is_unhindered && !typing.chain(&self.acts).any(hinders);
        self.judge(&told, &[token], must_land, unheard);
        self.view = match told.split(' ').next() {
            Some("Applied") => self.view.take().map(|view| view.replacen(&line, &new, 1)),
            Some("Partly" | "Unverified:") => None,
            _ => self.view.take(),
        };
        Some(next)
    }

    fn judge(&mut self, told: &str, tokens: &[String], must_land: bool, unheard: &[Act]) {
        let has_shown = |token: &&String| self.texts.iter().any(|text| text.contains(*token));
        let shown = tokens.iter().filter(has_shown).count();
        assert!(told.starts_with("Applied") || !must_land, "nothing stood in its way");
        let may_have_declined =
            self.acts.contains(&Act::SaidNo) || self.acts.contains(&Act::TookBack);
        assert!(!told.starts_with("The user declined") || may_have_declined, "they did not");
        match told.split(' ').next() {
            Some("Applied") => assert_eq!(shown, tokens.len(), "it was not applied"),
            Some("Partly") => assert!(shown > 0, "no part was applied"),
            Some("Unverified:") => {
                self.turn.has_loose_end = true;
                if told.contains("tell the user to save") {
                    self.user_saves(FILE);
                }
            }
            // Only an edit that landed in a buffer which was loaded again is ever taken back.
            _ if self.acts.contains(&Act::TookBack) || unheard.contains(&Act::TookBack) => {
                let text = self.text();
                assert!(!tokens.iter().any(|token| text.contains(token)), "it was applied");
            }
            _ => assert_eq!(shown, 0, "it was applied"),
        }
    }

    fn run_command(&mut self, request: Exchange) -> Option<Exchange> {
        let token = self.token('a');
        let [from, to] = [(); 2].map(|()| self.random.choice(SIDE_FILES).unwrap());
        let mut line = match self.random.u8(..4) {
            0 => format!("echo '{token}' >> {from}"),
            1 => format!("mv {from} {to} 2>/dev/null"),
            2 => format!("rm -f {from}"),
            _ => {
                self.turn.changes.push((format!("{token}\n"), String::new()));
                format!("echo '{token}' >> {FILE}")
            }
        };
        if self.interruption.is_some() {
            line += "; echo ready; sleep 600";
        }
        self.sync();
        let next = self.call(request, "Bash", command(&line))?;
        let told = next.result();
        let has_run = told.contains("exit code");
        assert!(has_run || self.acts.contains(&Act::SaidNo), "nothing stood in its way");
        assert_eq!(self.disk().contains(&token), has_run && line.contains(FILE));
        if has_run && !told.contains("without your unsaved edits") {
            let (text, disk) = (self.text(), self.disk());
            let mut added = self.turn.changes.iter().map(|(added, _)| added.trim());
            let unseen = added.find(|token| text.contains(token) && !disk.contains(token));
            assert_eq!(unseen, None, "the command ran without the agent's edit");
        }
        Some(next)
    }
}
