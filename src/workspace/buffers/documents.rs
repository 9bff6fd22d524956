//! The editor's buffers, looked up by the real path of their files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use ropey::Rope;

use super::blank_line::BlankLines;
use super::document::{DiskState, Document, has_crlf, matches_disk};
use super::mirror::{BufferName, Mirror, Report};
use super::renames::{Rename, Renames};
use crate::host::Abilities;
use crate::log::LogError;
use crate::os::disk::{self, Stamp};
use crate::os::paths;
use crate::text::endings::{is_blank, is_one_blank_line};
use crate::text::shared_text;
use crate::tree::Version;

/// A buffer at one moment.
#[derive(Clone)]
pub struct Buffer {
    pub text: Rope,
    pub version: i32,
}

/// What identifies a file's content without reading it.
#[derive(Clone)]
pub enum Revision {
    Buffer(Rope),
    Disk(Option<Stamp>),
    Draft(Version),
}

impl PartialEq for Revision {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Revision::Buffer(a), Revision::Buffer(b)) => a.is_instance(b),
            (Revision::Disk(a), Revision::Disk(b)) => a == b,
            (Revision::Draft(a), Revision::Draft(b)) => a == b,
            _ => false,
        }
    }
}

/// Owns what bufmate knows of the editor's buffers, and how each stands to the disk.
///
/// The editor's reports go to `mirror`, which has a lock of its own and never waits for a file.
/// Every query first takes up the reports so far, so it sees all that the editor has said.
#[derive(Default)]
pub struct Documents {
    pub mirror: Mirror,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    files: BTreeMap<PathBuf, Vec<Document>>,
    real_paths: HashMap<BufferName, PathBuf>,
    last_saves: HashMap<PathBuf, Instant>,
    /// Files that are open only because bufmate edited them.
    opened_for_agent: HashSet<PathBuf>,
    unreported: HashMap<PathBuf, Unreported>,
    renames: Renames,
    blank_lines: BlankLines,
    /// Every text that a file has had while an edit to it is being verified.
    trails: HashMap<PathBuf, Vec<ReportedText>>,
}

/// A buffer that got an edit, and that the editor does not report to us.
#[derive(Clone)]
pub struct Unreported {
    pub expected: String,
    pub stamp: Option<Stamp>,
    /// The version that an editor which counts edits from 0 has reached.
    pub version: i32,
}

#[derive(Clone)]
pub struct ReportedText {
    pub text: Rope,
    /// The editor opened the buffer with this text.
    pub is_load: bool,
}

impl Documents {
    pub fn new(abilities: Abilities) -> Self {
        let blank_lines = BlankLines::new(abilities.is_plain_neovim);
        Self { index: Mutex::new(Index { blank_lines, ..Index::default() }), ..Self::default() }
    }

    /// Looks at the disk as soon as a report comes, since a file may change again before any query.
    pub async fn keep_current(&self) {
        let mut reports = self.mirror.subscribe();
        loop {
            self.catch_up();
            if reports.changed().await.is_err() {
                return;
            }
        }
    }

    /// Takes up the reports so far.
    pub fn catch_up(&self) {
        drop(self.index());
    }

    /// Waits until `condition` holds.
    pub async fn until(&self, mut condition: impl FnMut() -> bool) {
        let mut reports = self.mirror.subscribe();
        while !condition() && reports.changed().await.is_ok() {}
    }

    /// Whether `condition` came to hold in time.
    pub async fn within(&self, patience: Duration, condition: impl FnMut() -> bool) -> bool {
        tokio::time::timeout(patience, self.until(condition)).await.is_ok()
    }

    /// `None` also for a buffer that only shows what a deleted file used to hold.
    pub fn get(&self, real: &Path) -> Option<Buffer> {
        let mut index = self.index();
        let document = index.find(real).filter(|document| !document.is_leftover())?;
        Some(Buffer { text: document.text.clone(), version: document.version })
    }

    pub fn is_open(&self, real: &Path) -> bool {
        self.index().files.contains_key(real)
    }

    pub fn awaits_its_file(&self, real: &Path) -> bool {
        self.index().find(real).is_some_and(|document| document.awaits_its_file())
    }

    /// Goes by the editor's own report, which in Neovim shows the ending of an empty buffer too.
    pub fn has_crlf(&self, real: &Path) -> bool {
        let name = self.index().find(real).map(|document| document.name.clone());
        name.and_then(|name| self.mirror.text(&name)).is_some_and(|text| has_crlf(&text))
    }

    /// The path as the editor spells it.
    pub fn named(&self, real: &Path) -> Option<PathBuf> {
        Some(self.index().find(real)?.name.path.clone())
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.index().files.keys().cloned().collect()
    }

    pub fn disk_state(&self, real: &Path) -> Option<DiskState> {
        Some(self.index().find(real)?.disk_state())
    }

    /// For buffers that the user is about to be asked to save.
    pub fn take_back_touches(&self, files: &[PathBuf]) {
        for real in files {
            self.index()
                .find(real)
                .map(|it| it.take_back_touch().or_log("cannot set a file's time"));
        }
    }

    /// Whether the file has changed beneath unsaved text, which is also how a half-written save
    /// looks. A save that is found complete is announced.
    pub fn may_be_saving(&self, real: &Path) -> bool {
        matches!(
            self.disk_state(real),
            Some(DiskState::Outdated { clean: false } | DiskState::Deleted { clean: false })
        )
    }

    pub fn is_outdated(&self, real: &Path) -> bool {
        matches!(self.disk_state(real), Some(DiskState::Outdated { .. }))
    }

    /// Whether the buffer is known to have started from the file as it is now.
    pub fn is_in_step(&self, real: &Path) -> bool {
        self.index().find(real).is_some_and(|document| {
            matches!(document.disk_state(), DiskState::Saved | DiskState::Unsaved)
                && !document.has_unknown_past()
        })
    }

    pub fn has_outdated_endings(&self, real: &Path) -> bool {
        self.index().find(real).is_some_and(Document::has_outdated_endings)
    }

    /// The buffers whose files have been rewritten with the same text since the last call.
    pub fn take_rewritten(&self) -> Vec<PathBuf> {
        let mut index = self.index();
        let files = index.files.iter_mut().filter_map(|(path, all)| {
            all.iter_mut().any(|it| std::mem::take(&mut it.was_rewritten)).then(|| path.clone())
        });
        files.collect()
    }

    pub fn paths_where(&self, test: impl Fn(DiskState) -> bool) -> Vec<PathBuf> {
        let mut paths = self.paths();
        paths.retain(|path| self.disk_state(path).is_some_and(&test));
        paths
    }

    /// The buffers that differed from their files when they were reported, as after a restart.
    pub fn with_unknown_past(&self) -> Vec<PathBuf> {
        let index = self.index();
        let files =
            index.files.iter().filter(|(_, all)| all.iter().any(Document::has_unknown_past));
        files.map(|(path, _)| path.clone()).collect()
    }

    /// Marks a buffer from `with_unknown_past` as older than its file. A `clean` buffer holds no
    /// unsaved work.
    pub fn note_outdated(&self, real: &Path, clean: bool) {
        let mut index = self.index();
        let documents = index.files.get_mut(real).into_iter().flatten();
        for document in documents.filter(|document| document.has_unknown_past()) {
            document.count_as_outdated(clean);
        }
    }

    /// The buffer holds one blank line, if plain Neovim's report was taken for an empty one.
    pub fn note_blank_line(&self, real: &Path) {
        if let Some(document) = self.index().find(real).filter(|it| it.text.len_bytes() == 0)
            && let Some(reported) = self.mirror.text(&document.name)
            && is_one_blank_line(reported.slice(..))
        {
            document.text = reported;
        }
    }

    /// While it saves `a.py`, Helix keeps `a.pyXXXXXX.bck` and Vim `a.py~` and `4913`.
    pub fn is_editors_temporary(&self, path: &Path) -> bool {
        const RANDOM_CHARACTERS: usize = 6;
        let Some(name) = path.to_str() else { return false };
        let of_helix = name
            .strip_suffix(".bck")
            .and_then(|stem| stem.get(..stem.len().checked_sub(RANDOM_CHARACTERS)?));
        let saved = of_helix.or(name.strip_suffix('~')).map(PathBuf::from);
        path.ends_with("4913") && !path.exists() || saved.is_some_and(|saved| self.is_open(&saved))
    }

    /// The renames that the caller has not had yet. `seen` counts those that it has.
    pub fn new_renames(&self, seen: &mut usize) -> Vec<Rename> {
        let all = &self.index().renames.all;
        all[std::mem::replace(seen, all.len())..].to_vec()
    }

    pub fn was_saved_since(&self, real: &Path, time: Instant) -> bool {
        self.index().last_saves.get(real).is_some_and(|saved| *saved >= time)
    }

    pub fn was_opened_for_agent(&self, real: &Path) -> bool {
        self.index().opened_for_agent.contains(real)
    }

    /// Files whose last edit went to an unreported buffer that has not been saved since.
    pub fn unreported_edits(&self) -> Vec<PathBuf> {
        let is_unsaved = |(path, buffer): &(&PathBuf, &Unreported)| {
            disk::stamp(path) == buffer.stamp && !matches_disk(path, &buffer.expected)
        };
        self.index().unreported.iter().filter(is_unsaved).map(|(path, _)| path.clone()).collect()
    }

    /// The user says that those buffers hold nothing worth waiting for.
    pub fn forget_unreported_edits(&self) {
        self.index().unreported.clear();
    }

    pub fn unreported(&self, real: &Path) -> Option<Unreported> {
        self.index().unreported.get(real).cloned()
    }

    pub fn forget_unreported(&self, real: &Path) -> bool {
        self.index().unreported.remove(real).is_some()
    }

    /// Does nothing if the editor does report the buffer.
    pub fn note_unreported(&self, real: &Path, expected: &str, version: i32) {
        let mut index = self.index();
        if !index.files.contains_key(real) {
            let stamp = disk::stamp(real);
            let buffer = Unreported { expected: expected.to_owned(), stamp, version };
            index.unreported.insert(real.to_owned(), buffer);
        }
    }

    /// An edit that makes `after` of the buffer is about to be sent.
    pub fn note_sending(&self, real: &Path, after: &str) {
        let mut index = self.index();
        index.blank_lines.expect(real, after);
        if let Some(document) = index.find(real) {
            document.was_emptied |= is_blank(after);
        }
    }

    pub fn note_opened_for_agent(&self, real: &Path) {
        self.index().opened_for_agent.insert(real.to_owned());
    }

    pub fn note_deleted(&self, real: &Path) {
        self.index().files.get_mut(real).into_iter().flatten().for_each(Document::count_as_deleted);
    }

    /// Records the texts that `real` goes through until the result is dropped.
    pub fn trail<'a>(&'a self, real: &'a Path) -> Trail<'a> {
        self.index().trails.insert(real.to_owned(), Vec::new());
        Trail { documents: self, real }
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        let mut index = self.index.lock();
        for (name, report) in self.mirror.take_reports() {
            index.apply(name, report);
        }
        index
    }
}

impl Index {
    /// Where several buffers show one file, cells count before text, and unsaved text before saved.
    fn find(&mut self, real: &Path) -> Option<&mut Document> {
        self.files.get_mut(real)?.iter_mut().max_by_key(|document| {
            (document.name.form, !document.is_untouched(), document.name.path == real)
        })
    }

    fn apply(&mut self, name: BufferName, report: Report) {
        match report {
            Report::Opened { text, version } => {
                self.remove(&name);
                let real = paths::real(&name.path);
                let text = self.blank_lines.true_text(&real, text);
                let open =
                    self.files.iter().filter_map(|(path, all)| Some((&**path, all.first()?)));
                let with_files = open.filter(|(_, document)| document.had_file());
                self.renames.note_opened(
                    &real,
                    &text,
                    with_files.map(|(path, it)| (path, &it.text)),
                );
                self.unreported.remove(&real);
                self.real_paths.insert(name.clone(), real.clone());
                let document = Document::open(name.clone(), real.clone(), text, version);
                self.files.entry(real).or_default().push(document);
                self.extend_trail(&name, true);
            }
            Report::Changed { text, version } => {
                let Some(real) = self.real_paths.get(&name) else { return };
                let text = self.blank_lines.after_change(real, text);
                if let Some(document) = self.by_name(&name) {
                    document.change(text, version);
                    self.extend_trail(&name, false);
                }
            }
            Report::Saved { at, text } => {
                let real = paths::real(&name.path);
                let text = text.map(|text| self.blank_lines.after_save(&real, text));
                self.last_saves.insert(real, at);
                if let Some(document) = self.by_name(&name) {
                    if let Some(text) = text.filter(|it| !shared_text::is_same(it, &document.text))
                    {
                        document.text = text;
                    }
                    document.save();
                }
            }
            Report::Closed => {
                let real = self.real_paths.get(&name).cloned();
                let text = self.by_name(&name).filter(|it| it.had_file()).map(|it| it.text.clone());
                if let Some((real, text)) = real.zip(text) {
                    self.renames.note_closed(&real, &text);
                }
                self.remove(&name);
            }
            Report::Renamed { to } => {
                self.renames.add(Rename { from: paths::real(&name.path), to: paths::real(&to) });
            }
        }
    }

    fn by_name(&mut self, name: &BufferName) -> Option<&mut Document> {
        let documents = self.files.get_mut(self.real_paths.get(name)?)?;
        documents.iter_mut().find(|document| document.name == *name)
    }

    fn remove(&mut self, name: &BufferName) {
        let Some(real) = self.real_paths.remove(name) else { return };
        let Some(documents) = self.files.get_mut(&real) else { return };
        documents.retain(|document| document.name != *name);
        if documents.is_empty() {
            self.files.remove(&real);
            self.opened_for_agent.remove(&real);
            self.blank_lines.forget(&real);
        }
    }

    fn extend_trail(&mut self, name: &BufferName, is_load: bool) {
        let Some(real) = self.real_paths.get(name) else { return };
        let (Some(trail), Some(documents)) = (self.trails.get_mut(real), self.files.get(real))
        else {
            return;
        };
        let is_hidden = documents.iter().any(|other| other.name.form > name.form);
        let reported = documents.iter().find(|document| document.name == *name && !is_hidden);
        trail
            .extend(reported.map(|document| ReportedText { text: document.text.clone(), is_load }));
    }
}

pub struct Trail<'a> {
    documents: &'a Documents,
    real: &'a Path,
}

impl Trail<'_> {
    pub fn steps(&self) -> Vec<ReportedText> {
        self.documents.index().trails.get(self.real).cloned().unwrap_or_default()
    }
}

impl Drop for Trail<'_> {
    fn drop(&mut self) {
        self.documents.index().trails.remove(self.real);
    }
}
