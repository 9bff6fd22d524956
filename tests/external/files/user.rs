//! A user at a terminal or in a simulated editor, who says yes to every question.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use fastrand::Rng;

use super::calls::Call;
use super::listing::Listing;
use super::random_calls::fits_in_buffer;
use super::templates::TYPED_FILE;
use crate::support::*;

pub const EDITORS: [Kind; 5] =
    [Kind::Helix, Kind::Neovim, Kind::NeovimPlugin, Kind::VsCode, Kind::Glue];

pub struct User<'a> {
    pub project: &'a Project,
    /// There is none at a terminal.
    pub editor: Option<Editor<'a>>,
    /// Everything that the user has typed at the top of `TYPED_FILE`.
    pub typed: String,
    /// The title of each question that the user has said yes to.
    pub questions: Vec<String>,
    mode: &'static str,
    run: Option<Run>,
    /// In an editor, the request that holds the last call's result.
    request: Option<Exchange>,
    turns: usize,
    /// A question about a command is then the model's, and no offer to run one again.
    is_model_working: bool,
    /// Helix keeps the buffer of a file that it has deleted.
    deleted: BTreeSet<String>,
    /// It is printed at a failure.
    story: Vec<String>,
}

impl<'a> User<'a> {
    pub fn new(project: &'a Project, kind: Option<Kind>, mode: &'static str) -> Self {
        let mut editor = kind.map(|kind| project.editor(kind, mode));
        editor.iter_mut().for_each(|editor| editor.holds_edits = true);
        Self {
            project,
            editor,
            typed: String::new(),
            questions: Vec::new(),
            mode,
            run: None,
            request: None,
            turns: 0,
            is_model_working: false,
            deleted: BTreeSet::new(),
            story: vec![format!("editor {kind:?}, mode {mode}")],
        }
    }

    /// Half of these users have an editor, with a few files open, and half of those have other chats.
    pub fn random(project: &'a Project, mode: &'static str, random: &mut Rng) -> Self {
        let kind = random.choice(EDITORS).filter(|_| random.bool());
        let mut user = Self::new(project, kind, mode);
        if kind.is_some() && random.bool() && super::can_run_drafts().is_ok() {
            let count = random.usize(1..=3);
            user.tell(format!("{count} other chats are at work"));
            user.editor().start_other_chats(count);
        }
        for name in ["text1.txt", "text2.txt", "untracked.txt", "crlf.txt", "src/main.py", ".env"] {
            if kind.is_some() && project.has(name) && random.bool() {
                user.tell(format!("the user opens {name}"));
                user.editor().open(name);
            }
        }
        user
    }

    pub fn editor(&mut self) -> &mut Editor<'a> {
        self.editor.as_mut().unwrap()
    }

    pub fn tell(&mut self, what: impl Into<String>) {
        self.story.push(what.into());
    }

    /// The files on disk, with the text of unsaved buffers in their place.
    pub fn files(&self) -> Listing {
        let mut files = Listing::of(&self.project.root);
        for (name, buffer) in self.editor.iter().flat_map(|editor| &editor.buffers) {
            if buffer.text != buffer.saved && !self.deleted.contains(name) {
                files.set_bytes(name, buffer.as_file().into());
            }
        }
        files
    }

    /// Adds what the user has typed since `files` was listed.
    pub fn with_typing(&self, files: &Listing) -> Listing {
        let text = str::from_utf8(files.bytes(TYPED_FILE).unwrap()).unwrap();
        let others = text.split_inclusive('\n').filter(|line| !line.starts_with("typed "));
        let mut files = files.clone();
        files.set_bytes(TYPED_FILE, (self.typed.clone() + &others.collect::<String>()).into());
        files
    }

    /// Now and then the user types a line, or saves.
    pub fn may_work(&mut self, random: &mut Rng) {
        if self.editor.is_some() && random.u8(..4) == 0 {
            let line = format!("typed {}\n", self.typed.lines().count());
            self.tell(format!("the user types {line:?}"));
            self.editor().open(TYPED_FILE);
            self.editor().types(TYPED_FILE, "", &line);
            self.typed.insert_str(0, &line);
        }
        if self.editor.is_some() && random.u8(..4) == 0 {
            self.tell("the user saves");
            self.save_all();
        }
    }

    pub fn may_restart(&mut self, random: &mut Rng) {
        if self.editor.is_some() && random.u8(..6) == 0 {
            self.restart(random.choice([End::Shutdown, End::Kill]).unwrap());
        }
    }

    fn restart(&mut self, end: End) {
        self.tell(format!("the server restarts after {end:?}"));
        self.editor().restart(end);
        // The chat is open again, and a killed command is gone, before the user goes on.
        self.editor().slash("/help");
    }

    pub fn save_all(&mut self) {
        let Some(editor) = &mut self.editor else { return };
        for name in BTreeSet::from_iter(editor.buffers.keys().cloned()) {
            let buffer = &editor.buffers[&name];
            if buffer.text != buffer.saved && !self.deleted.contains(&name) {
                editor.save(&name);
            }
        }
        self.reload_all();
    }

    /// Reloads the saved buffers whose files have changed, and closes those that cannot be.
    fn reload_all(&mut self) {
        let Some(editor) = &mut self.editor else { return };
        for name in BTreeSet::from_iter(editor.buffers.keys().cloned()) {
            let (buffer, path) = (&editor.buffers[&name], self.project.root.join(&name));
            if buffer.text != buffer.saved && !self.deleted.contains(&name) {
                continue;
            }
            match std::fs::read(&path).ok().filter(|it| fits_in_buffer(it) && !path.is_symlink()) {
                Some(bytes) if bytes == buffer.text.as_bytes() => {}
                Some(_) => editor.reload(&name),
                None => editor.close(&name),
            }
        }
        self.deleted.clear();
        editor.hunks();
        editor.has_closed = false;
    }

    /// Applies edits and answers questions until `found` has something.
    pub fn until<T>(&mut self, mut found: impl FnMut(&mut Editor) -> Option<T>) -> T {
        enum Next<T> {
            Found(T),
            Edit(Value),
            Question(Value),
        }
        loop {
            let next = self.editor().until(|editor| {
                (found(editor).map(Next::Found))
                    .or_else(|| editor.held.pop_front().map(Next::Edit))
                    .or_else(|| editor.take_event("approvalRequested").map(Next::Question))
            });
            match next {
                Next::Found(found) => return found,
                Next::Edit(request) => self.apply(&request),
                Next::Question(asked) => self.answer(&asked),
            }
        }
    }

    fn apply(&mut self, request: &Value) {
        let change = &request["params"]["edit"]["documentChanges"][0];
        let root = format!("file://{}/", self.project.root.display());
        self.tell(format!("  the editor gets {}", change.to_string().replace(&root, "")));
        let editor = self.editor.as_mut().unwrap();
        editor.apply(request);
        let uris = [&change["uri"], &change["newUri"], &change["textDocument"]["uri"]];
        for name in editor.buffers.keys().filter(|name| uris.contains(&&editor.uri(name))) {
            match change["kind"] == "delete" {
                true => self.deleted.insert(name.clone()),
                false => self.deleted.remove(name),
            };
        }
    }

    /// A draft is accepted only by `/accept`, and none of its commands is run again afterwards.
    fn answer(&mut self, asked: &Value) {
        if asked["tool"] == "Draft" {
            return;
        }
        self.tell(format!("  the user is asked {}", asked["title"]));
        if asked["kind"] == "wait" {
            return self.save_all();
        }
        self.questions.push(asked["title"].to_string());
        let is_rerun = self.mode == "draft" && asked["kind"] == "command" && !self.is_model_working;
        let decision = if is_rerun { "deny" } else { "once" };
        let answer = json!({"approvalId": asked["approvalId"], "decision": decision});
        self.editor().request("bufmate/approval/answer", answer);
    }

    /// Returns the turn's id.
    pub fn start_turn(&mut self) -> String {
        self.turns += 1;
        self.is_model_working = true;
        let id = match &mut self.editor {
            Some(editor) => editor.ask("go").as_str().unwrap().to_owned(),
            None => {
                let resume: &[&str] = if self.turns > 1 { &["--resume", "last"] } else { &[] };
                self.run = Some(self.project.run(&[resume, &["--mode", self.mode, "go"]].concat()));
                format!("t{}", self.turns)
            }
        };
        self.tell(format!("turn {id}"));
        id
    }

    pub fn tool(&mut self, name: &str, input: Value) -> String {
        self.tell(format!("{name} {input}"));
        let result = match &mut self.run {
            Some(run) => run.tool(name, input),
            None => {
                self.model().call(name, input);
                let request = self.model();
                self.request.insert(request).result()
            }
        };
        self.tell(format!("  {:?}", result.chars().take(300).collect::<String>()));
        result
    }

    /// Returns whether it ran. A call that names a secret file does not, with nobody to ask.
    pub fn call(&mut self, call: &Call) -> bool {
        let is_secret = |told: &str| told.starts_with("Refused") && told.contains("hold secrets");
        match call {
            Call::Write(name, _) if is_secret(&self.tool("Read", file(name))) => return false,
            // A command and unsaved typing in one file would be a conflict for the user to settle.
            Call::Command(line) | Call::Job(line)
                if self.mode != "draft" && line.ends_with(TYPED_FILE) =>
            {
                self.save_all()
            }
            _ => {}
        }
        let (tool, input) = call.tool_and_input();
        let result = self.tool(tool, input);
        if is_secret(&result) {
            return false;
        }
        if let Call::Job(_) = call {
            let after = result.split_once("task ").expect("no job was started").1;
            let id: u32 = after.split(|c: char| !c.is_numeric()).next().unwrap().parse().unwrap();
            self.tool("TaskGet", json!({"id": id, "wait": 60}));
        }
        self.reload_all();
        true
    }

    pub fn end_turn(&mut self) {
        match self.run.take() {
            Some(run) => drop(run.done()),
            None => {
                self.model().say("Done.");
                self.until(|editor| editor.take_event("turnEnded"));
            }
        }
    }

    pub fn turn(&mut self, calls: &[Call]) {
        self.start_turn();
        calls.iter().for_each(|call| assert!(self.call(call)));
        self.end_turn();
    }

    /// The server dies when the command has made its changes, and has not ended yet.
    pub fn kill_during_command(&mut self, line: &str) {
        self.tell(format!("a kill during the command {line}"));
        if let Some(mut run) = self.run.take() {
            let mark = self.project.outside.join(format!("ran-{}", self.turns));
            let line = format!("{line}; touch {}; sleep 60", mark.display());
            run.request().call("Bash", command(&line));
            return eventually("the command has made its changes", || mark.exists());
        }
        self.save_all();
        self.model().call("Bash", command(&format!("{line}; echo has-run; sleep 60")));
        let has_run = |output: &Value| output["text"].to_string().contains("has-run");
        self.until(|editor| std::iter::from_fn(|| editor.take_event("toolOutput")).find(has_run));
        self.restart(End::Kill);
        self.reload_all();
    }

    /// Runs a slash command, then saves and reloads. Returns all that bufmate said.
    pub fn slash(&mut self, text: &str) -> String {
        self.tell(text);
        self.is_model_working = false;
        let said = if self.editor.is_some() {
            self.editor().notices();
            self.editor().ask(text);
            let ended = self.until(|editor| editor.take_event("turnEnded"));
            self.editor().notices() + ended["message"].as_str().unwrap_or_default()
        } else {
            let finished = self.project.run(&["--resume", "last", text]).wait();
            finished.stdout + &finished.stderr
        };
        self.tell(format!("  {said:?}"));
        self.save_all();
        said
    }

    /// Kills bufmate in the middle of a slash command that is to change the files `changing`.
    pub fn kill_during_slash(&mut self, text: &str, changing: &[String], random: &mut Rng) {
        if self.editor.is_some() {
            return self.kill_after_edits(text, random.usize(..3));
        }
        let name = random.choice(changing).unwrap();
        self.tell(format!("{text}, and a kill as soon as {name:?} changes"));
        let path = self.project.root.join(name);
        let stamp = || path.symlink_metadata().ok().map(|it| (it.ino(), it.mode(), it.len()));
        let (before, model) = (stamp(), Server::start());
        let mut command = self.project.program(&Project::binary(), Some(&model.url));
        command.args(["run", "--resume", "last", text]).stdout(Stdio::null()).stderr(Stdio::null());
        let (mut child, start) = (command.spawn().unwrap(), std::time::Instant::now());
        while stamp() == before && child.try_wait().unwrap().is_none() && start.elapsed() < TIMEOUT
        {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        child.wait().unwrap();
    }

    /// The editor applies `count` edits, and the server dies when it sends the next or has finished.
    pub fn kill_after_edits(&mut self, text: &str, count: usize) {
        self.tell(format!("{text}, and a kill after {count} edits"));
        self.is_model_working = false;
        self.editor().ask(text);
        for applied in 0..=count {
            let next = self.until(|editor| {
                editor.held.pop_front().map(Some).or(editor.take_event("turnEnded").map(|_| None))
            });
            match next {
                Some(request) if applied < count => self.apply(&request),
                _ => break,
            }
        }
        self.restart(End::Kill);
    }

    /// The user renames an open file. Not every editor sends `workspace/didRenameFiles`.
    pub fn rename(&mut self, old: &str, new: &str, is_reported: bool) {
        self.save_all();
        self.tell(format!("the user renames {old} to {new}, reported: {is_reported}"));
        let editor = self.editor();
        std::fs::rename(editor.project.root.join(old), editor.project.root.join(new)).unwrap();
        editor.close(old);
        editor.open(new);
        if is_reported {
            let files = json!([{"oldUri": editor.uri(old), "newUri": editor.uri(new)}]);
            editor.notify("workspace/didRenameFiles", json!({"files": files}));
        }
        editor.hunks();
    }

    /// The model's request that has not been answered yet.
    pub fn model(&mut self) -> Exchange {
        self.request.take().unwrap_or_else(|| self.until(|editor| editor.take_request()))
    }
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The story:\n  {}", self.story.join("\n  "));
        }
    }
}
