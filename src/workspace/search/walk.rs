//! Walks the folders of a scope on several threads, and keeps the first results by path.
//!
//! The `ignore` crate's parallel walker goes in no order, so a search that stopped early would
//! have holes. Here the threads take the first folder that is waiting, and skip whatever sorts
//! after the last result that is needed.

use std::cmp;
use std::collections::{BTreeMap, BinaryHeap};
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Condvar, Mutex, RwLock};

use super::ignore_rules::{IgnoreRules, Source};
use super::left_out::{LeftOut, Reason};
use super::{Found, Scope};

const MAX_THREADS: usize = 12;
/// A folder with more files is split into several jobs, so that the threads share it.
const FILES_AT_ONCE: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EntryKind {
    File,
    Folder,
    Link,
    Special,
}

pub(super) enum Visit<T> {
    /// A result, and how much it counts towards the limit.
    Found(T, usize),
    Nothing,
    LeftOut(Reason),
}

/// Decides whether an entry is wanted, from its path relative to the start.
pub(super) type Filter<'a> = &'a (dyn Fn(&Path, EntryKind) -> bool + Sync);

type WalkEntry = (PathBuf, EntryKind);

struct Job {
    /// The job's sort key. No path in the job sorts before it.
    path: PathBuf,
    work: Work,
}

enum Work {
    List(FolderContext),
    Visit(Vec<WalkEntry>),
}

/// What the walk needs to read a folder: its starting path, its depth and inherited ignore rules.
struct FolderContext {
    /// Which of the scope's starts it is below.
    start: usize,
    depth: usize,
    /// The ignore rules of the folders above it.
    rules: IgnoreRules,
}

/// An entry that is wanted, or a folder to descend into, before the ignore rules are applied.
struct Candidate {
    path: PathBuf,
    kind: EntryKind,
    is_wanted: bool,
}

#[derive(Default)]
struct Queue {
    waiting: BinaryHeap<Job>,
    running: usize,
}

struct Results<T> {
    by_path: BTreeMap<PathBuf, (T, usize)>,
    total: usize,
}

struct Walk<'a, T> {
    scope: &'a Scope,
    limit: usize,
    max_depth: usize,
    wanted: Filter<'a>,
    queue: Mutex<Queue>,
    queue_changed: Condvar,
    results: RwLock<Results<T>>,
    /// Whether the results have passed the limit. Until then, no thread needs to lock them to see
    /// what it can skip.
    is_full: AtomicBool,
    left_out: Mutex<LeftOut>,
    saw_file: AtomicBool,
}

impl Scope {
    /// Walks the scope. `visitor` is called once on each thread, to make that thread's visit
    /// function.
    pub(super) fn walk<T: Send + Sync, V: FnMut(&Path, EntryKind) -> Visit<T>>(
        &self,
        limit: usize,
        max_depth: usize,
        wanted: Filter,
        visitor: impl Fn() -> V + Sync,
    ) -> Found<T> {
        let walk = Walk {
            scope: self,
            limit,
            max_depth,
            wanted,
            queue: Mutex::default(),
            queue_changed: Condvar::new(),
            results: RwLock::new(Results { by_path: BTreeMap::new(), total: 0 }),
            is_full: AtomicBool::new(false),
            left_out: Mutex::default(),
            saw_file: AtomicBool::new(false),
        };
        walk.add_starts();
        let work = || walk.work(&mut visitor());
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| {
            (1..threads.min(MAX_THREADS)).for_each(|_| _ = scope.spawn(work));
            work();
        });
        let Results { by_path, total } = walk.results.into_inner();
        let mut items: Vec<T> = by_path.into_values().map(|(item, _)| item).collect();
        items.truncate(limit);
        let (left_out, had_no_files) = (walk.left_out.into_inner(), !walk.saw_file.into_inner());
        Found { items, cut: total > limit, left_out, had_no_files }
    }
}

impl<T> Walk<'_, T> {
    fn add_starts(&self) {
        for (start, path) in self.scope.starts.iter().enumerate() {
            let unsaved = self.scope.buffers.keys().filter(|file| file.starts_with(path));
            let mut files: Vec<_> = unsaved
                .filter(|file| !file.is_file())
                .map(|file| (file.clone(), EntryKind::File))
                .collect();
            let is_ignored =
                |file: &Path| !self.scope.includes_ignored && self.scope.ignored.contains(file);
            for (file, _) in files.extract_if(.., |(file, _)| is_ignored(file)) {
                self.leave_out(Reason::Ignored, &file);
            }
            match path.metadata().map(|file| kind_of(file.file_type())) {
                Ok(EntryKind::Folder) => {
                    let rules = match self.scope.includes_ignored {
                        true => IgnoreRules::default(),
                        false => IgnoreRules::above(path),
                    };
                    let work = Work::List(FolderContext { start, depth: 1, rules });
                    self.push(vec![Job { path: path.clone(), work }]);
                }
                Ok(kind) => files.push((path.clone(), kind)),
                Err(_) => {}
            }
            files.retain(|(file, kind)| (self.wanted)(self.relative(start, file), *kind));
            self.push(vec![Job { path: path.clone(), work: Work::Visit(files) }]);
        }
    }

    fn push(&self, jobs: Vec<Job>) {
        if !jobs.is_empty() {
            self.queue.lock().waiting.extend(jobs);
            self.queue_changed.notify_all();
        }
    }

    fn work(&self, visit: &mut impl FnMut(&Path, EntryKind) -> Visit<T>) {
        while let Some((Job { path, work }, _running)) = self.next_job() {
            if self.can_skip(&path) {
                continue;
            }
            let entries = match work {
                Work::List(place) => self.list(&path, place),
                Work::Visit(entries) => entries,
            };
            if !entries.is_empty() {
                self.saw_file.store(true, Ordering::Relaxed);
            }
            for (path, kind) in entries.iter().filter(|(path, _)| !self.can_skip(path)) {
                // A guarded file is not even searched, since a count of matches would reveal it.
                match self.scope.judge(path).map_or_else(|| visit(path, *kind), Visit::LeftOut) {
                    Visit::Found(item, weight) => self.keep(path, item, weight),
                    Visit::Nothing => {}
                    Visit::LeftOut(reason) => self.leave_out(reason, path),
                }
            }
        }
    }

    /// Waits for a job. Returns `None` once none is left, and none is running that could add one.
    fn next_job(&self) -> Option<(Job, RunningJobGuard<'_>)> {
        let mut queue = self.queue.lock();
        self.queue_changed
            .wait_while(&mut queue, |queue| queue.waiting.is_empty() && queue.running > 0);
        let job = queue.waiting.pop()?;
        queue.running += 1;
        Some((job, RunningJobGuard(&self.queue, &self.queue_changed)))
    }

    /// Queues the subfolders, and returns the entries that this thread is to visit.
    fn list(&self, folder: &Path, place: FolderContext) -> Vec<WalkEntry> {
        let (candidates, sources) = self.read_folder(folder, &place);
        let FolderContext { start, depth, mut rules } = place;
        // Ignore rules cost far more than matching a name, so they are loaded only if there are
        // candidates.
        if !self.scope.includes_ignored && !candidates.is_empty() {
            for source in sources {
                self.scope.note(|evidence| {
                    source.files(folder).into_iter().for_each(|file| evidence.note_stamp(file))
                });
                rules.add(folder, source);
            }
        }
        let mut jobs = Vec::new();
        let mut entries = Vec::new();
        for Candidate { path, kind, is_wanted } in candidates {
            if !self.scope.removed.is_empty() && self.scope.removed.contains(&path) {
                continue;
            }
            if rules.ignores(&path, kind == EntryKind::Folder) {
                self.leave_out(Reason::Ignored, &path);
                continue;
            }
            match kind {
                EntryKind::Folder if depth < self.max_depth => {
                    let place = FolderContext { start, depth: depth + 1, rules: rules.clone() };
                    jobs.push(Job { path: path.clone(), work: Work::List(place) });
                }
                EntryKind::Link if !is_wanted => self.leave_out(Reason::Link, &path),
                _ => {}
            }
            entries.extend(is_wanted.then_some((path, kind)));
        }
        entries.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        while entries.len() > FILES_AT_ONCE {
            let rest = entries.split_off((entries.len() - 1) / FILES_AT_ONCE * FILES_AT_ONCE);
            jobs.push(Job { path: rest[0].0.clone(), work: Work::Visit(rest) });
        }
        self.push(jobs);
        entries
    }

    /// The entries that matter, and which ignore files the folder has.
    fn read_folder(&self, folder: &Path, place: &FolderContext) -> (Vec<Candidate>, Vec<Source>) {
        let listed =
            std::fs::read_dir(folder).inspect_err(|_| self.leave_out(Reason::Unreadable, folder));
        self.scope.note(|evidence| evidence.folders.push(folder.to_owned()));
        let mut candidates = Vec::new();
        let mut sources = Vec::new();
        // Most entries are passed over, so all share one buffer for their path.
        let mut buffer = folder.join("").into_os_string().into_vec();
        let folder_length = buffer.len();
        for entry in listed.into_iter().flatten().flatten() {
            let name = entry.file_name();
            sources.extend(Source::of_entry(&name));
            if name == ".git" {
                continue;
            }
            buffer.truncate(folder_length);
            buffer.extend_from_slice(name.as_bytes());
            let path = Path::new(OsStr::from_bytes(&buffer));
            let kind = entry.file_type().map_or(EntryKind::Special, kind_of);
            let is_wanted = (self.wanted)(self.relative(place.start, path), kind);
            let is_folder = || {
                kind == EntryKind::Folder || kind == EntryKind::Link && self.leads_to_folder(path)
            };
            if is_wanted || place.depth < self.max_depth && is_folder() {
                candidates.push(Candidate { path: path.to_owned(), kind, is_wanted });
            }
        }
        (candidates, sources)
    }

    fn leads_to_folder(&self, link: &Path) -> bool {
        let is_folder = link.is_dir();
        self.scope.note(|evidence| evidence.links.push((link.to_owned(), is_folder)));
        is_folder
    }

    fn can_skip(&self, path: &Path) -> bool {
        let is_past_last = || {
            let results = self.results.read();
            results.by_path.last_key_value().is_some_and(|(last, _)| path > last.as_path())
        };
        self.is_full.load(Ordering::Relaxed) && is_past_last() || self.scope.cancel.is_cancelled()
    }

    fn keep(&self, path: &Path, item: T, weight: usize) {
        let Results { by_path, total } = &mut *self.results.write();
        by_path.insert(path.to_owned(), (item, weight));
        *total += weight;
        while let Some(last) =
            by_path.last_entry().filter(|last| *total - last.get().1 > self.limit)
        {
            *total -= last.remove().1;
        }
        if *total > self.limit {
            self.is_full.store(true, Ordering::Relaxed);
        }
    }

    fn leave_out(&self, reason: Reason, path: &Path) {
        let denial = self.scope.judge(path).filter(|reason| *reason == Reason::Denied);
        self.left_out.lock().add(denial.unwrap_or(reason), path);
    }

    /// The path relative to its start, or just the name if the start is itself a file.
    fn relative<'p>(&self, start: usize, path: &'p Path) -> &'p Path {
        // Comparing bytes is several times faster than `strip_prefix`, and this runs for every file.
        let folder = self.scope.starts[start].as_os_str().as_bytes();
        let length = folder.strip_suffix(b"/").unwrap_or(folder).len();
        let below = path.as_os_str().as_bytes().get(length + 1..).map(OsStr::from_bytes);
        below.or_else(|| path.file_name()).map_or(path, Path::new)
    }
}

/// The job with the first path is the greatest, since a heap gives its greatest item first.
impl Ord for Job {
    fn cmp(&self, other: &Self) -> cmp::Ordering {
        other.path.cmp(&self.path)
    }
}

impl PartialOrd for Job {
    fn partial_cmp(&self, other: &Self) -> Option<cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Job {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl Eq for Job {}

/// Counts a job as running until it is dropped, also by a panic, so that no thread waits for ever.
struct RunningJobGuard<'a>(&'a Mutex<Queue>, &'a Condvar);

impl Drop for RunningJobGuard<'_> {
    fn drop(&mut self) {
        let mut queue = self.0.lock();
        queue.running -= 1;
        if queue.running == 0 {
            self.1.notify_all();
        }
    }
}

fn kind_of(file_type: std::fs::FileType) -> EntryKind {
    match file_type {
        _ if file_type.is_file() => EntryKind::File,
        _ if file_type.is_dir() => EntryKind::Folder,
        _ if file_type.is_symlink() => EntryKind::Link,
        _ => EntryKind::Special,
    }
}
