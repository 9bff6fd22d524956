//! Ends a process with all its descendants, also those that left its group.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::process::{Child, Command};

use super::watchdog;

/// Inherited by every descendant, which identifies a daemon that has lost its parent and session.
const MARK_VARIABLE: &str = "BUFMATE_PROCESS";
/// fastrand is seeded from the clock, so two processes that start together could draw the same mark.
static OUR_MARK: LazyLock<String> =
    LazyLock::new(|| format!("{:016x}", RandomState::new().hash_one(std::process::id())));
static SPAWNED: AtomicU64 = AtomicU64::new(0);
static LEADERS: Mutex<Leaders> =
    Mutex::new(Leaders { running: BTreeSet::new(), left_behind: BTreeSet::new() });
/// A process may start another between being listed and being killed.
const MAX_SWEEPS: usize = 10;

/// The session leaders that this process started.
#[derive(Default)]
struct Leaders {
    running: BTreeSet<i32>,
    /// Those that exited and left their group behind.
    left_behind: BTreeSet<i32>,
}

impl Leaders {
    fn tell_watchdog(&self) {
        let running = self.running.iter().map(|leader| format!("--running={leader}"));
        let left = self.left_behind.iter().map(|leader| format!("--left-behind={leader}"));
        watchdog::update(&OUR_MARK, &running.chain(left).collect::<Vec<_>>().join(" "));
    }
}

/// Names this bufmate process among all that ever run.
pub fn process_mark() -> &'static str {
    &OUR_MARK
}

/// Kills the tree when dropped.
pub struct ProcessTree {
    leader: i32,
    mark: String,
}

impl ProcessTree {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let mark = format!("{}-{}-", *OUR_MARK, SPAWNED.fetch_add(1, Ordering::Relaxed));
        command.env(MARK_VARIABLE, &mark);
        // SAFETY: both calls are async-signal-safe and touch no memory.
        unsafe {
            command.pre_exec(|| {
                #[cfg(linux_kernel)]
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                if libc::setsid() == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
            });
        }
        let mut leaders = LEADERS.lock();
        // The watchdog must be there before the child is.
        leaders.tell_watchdog();
        let child = command.spawn()?;
        let leader = child.id().ok_or(io::ErrorKind::NotFound)? as i32;
        leaders.running.insert(leader);
        leaders.tell_watchdog();
        Ok((child, Self { leader, mark }))
    }

    /// Whether a process of its group is alive. A daemon has left that.
    pub fn has_group(&self) -> bool {
        let is_in_session = |pid: &i32| {
            // SAFETY: `getsid` takes a plain integer. It spares reading the `stat` of every process.
            let session = unsafe { libc::getsid(*pid) };
            session == self.leader && parent_and_session(*pid).is_some()
        };
        // A signal also reaches a process that has ended, until its new parent has waited for it.
        signal(-self.leader, 0)
            && (cfg!(not(linux_kernel)) || processes().any(|pid| is_in_session(&pid)))
    }

    /// The leader has exited. What it left in the background may run on until bufmate ends.
    pub fn release(self) {
        let mut leaders = LEADERS.lock();
        leaders.running.remove(&self.leader);
        leaders.left_behind.insert(self.leader);
        leaders.left_behind.retain(|leader| signal(-leader, 0));
        leaders.tell_watchdog();
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let was_running = LEADERS.lock().running.remove(&self.leader);
        if was_running {
            end(&[self.leader], &self.mark);
            LEADERS.lock().tell_watchdog();
        }
    }
}

/// Ends everything that this process ever started.
pub fn end_all() {
    if SPAWNED.load(Ordering::Relaxed) > 0 {
        let Leaders { running, left_behind } = std::mem::take(&mut *LEADERS.lock());
        reap(&OUR_MARK, &Vec::from_iter(running), &Vec::from_iter(left_behind));
        watchdog::dismiss(&OUR_MARK);
    }
}

/// Ends everything that the process with this mark started.
pub fn reap(mark: &str, running: &[i32], left_behind: &[i32]) {
    // If a process has an exited leader's id again, that group is somebody else's now.
    let still_ours = left_behind.iter().filter(|leader| !signal(**leader, 0));
    let leaders: Vec<i32> = still_ours.chain(running).copied().collect();
    end(&leaders, mark);
}

fn end(leaders: &[i32], mark: &str) {
    // Stopping first keeps the family tree still while it is read.
    for leader in leaders {
        signal(-leader, libc::SIGSTOP);
    }
    let mut found = members(leaders, mark);
    for leader in leaders {
        signal(-leader, libc::SIGKILL);
    }
    let mut killed = BTreeSet::new();
    for _ in 0..MAX_SWEEPS {
        found.retain(|member| killed.insert(*member));
        if found.is_empty() {
            break;
        }
        found.iter().for_each(|member| _ = signal(*member, libc::SIGKILL));
        found = members(leaders, mark);
    }
}

fn signal(target: i32, signal: i32) -> bool {
    // SAFETY: `kill` takes plain integers.
    unsafe { libc::kill(target, signal) == 0 }
}

/// Empty where there is no `/proc`; the process groups then have to do.
fn members(leaders: &[i32], mark: &str) -> BTreeSet<i32> {
    let marked = format!("{MARK_VARIABLE}={mark}");
    let mut members = BTreeSet::new();
    let mut others = Vec::new();
    for pid in processes() {
        let Some((parent, session)) = parent_and_session(pid) else { continue };
        let has_mark = || {
            let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            environment
                .split(|byte| *byte == 0)
                .any(|variable| variable.starts_with(marked.as_bytes()))
        };
        if leaders.contains(&session) || has_mark() {
            members.insert(pid);
        } else {
            others.push((pid, parent));
        }
    }
    while let Some(at) = others.iter().position(|(_, parent)| members.contains(parent)) {
        members.insert(others.swap_remove(at).0);
    }
    members
}

fn processes() -> impl Iterator<Item = i32> {
    let entries = cfg!(linux_kernel)
        .then(|| std::fs::read_dir("/proc"))
        .into_iter()
        .flatten()
        .flatten()
        .flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// `None` for a process that has ended.
fn parent_and_session(pid: i32) -> Option<(i32, i32)> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    Some((fields.next()?.parse().ok()?, fields.nth(1)?.parse().ok()?))
}
