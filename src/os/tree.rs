//! Ends a process with all its descendants, also those that left its group.

use std::collections::BTreeSet;
use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::process::{Child, Command};

/// Inherited by every descendant, which identifies a daemon that has lost its parent and session.
const MARK_VARIABLE: &str = "BUFMATE_PROCESS";
static OUR_MARK: LazyLock<String> = LazyLock::new(|| format!("{:016x}", fastrand::u64(..)));
static SPAWNED: AtomicU64 = AtomicU64::new(0);
/// Session leaders that are running, and those that exited and left their group behind.
static RUNNING: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());
static LEFT_BEHIND: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

/// Kills the tree when dropped.
pub struct Tree {
    leader: i32,
    mark: String,
}

impl Tree {
    pub(super) fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let mark = format!("{}-{}-", *OUR_MARK, SPAWNED.fetch_add(1, Ordering::Relaxed));
        command.env(MARK_VARIABLE, &mark);
        // SAFETY: both calls are async-signal-safe and touch no memory.
        unsafe {
            command.pre_exec(|| {
                #[cfg(target_os = "linux")]
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                if libc::setsid() == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
            });
        }
        let mut running = RUNNING.lock();
        let child = command.spawn()?;
        let leader = child.id().ok_or(io::ErrorKind::NotFound)? as i32;
        running.insert(leader);
        Ok((child, Self { leader, mark }))
    }

    /// The leader has exited. What it left in the background may run on until bufmate ends.
    pub(super) fn release(self) {
        RUNNING.lock().remove(&self.leader);
        let mut left = LEFT_BEHIND.lock();
        left.insert(self.leader);
        left.retain(|leader| signal(-leader, 0));
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if RUNNING.lock().remove(&self.leader) {
            end(&[self.leader], &self.mark);
        }
    }
}

/// Ends everything that this process ever started.
pub(super) fn end_all() {
    if SPAWNED.load(Ordering::Relaxed) == 0 {
        return;
    }
    // If a process has an exited leader's id again, that group is somebody else's now.
    let mut leaders: Vec<i32> =
        LEFT_BEHIND.lock().iter().copied().filter(|leader| !signal(*leader, 0)).collect();
    leaders.extend(std::mem::take(&mut *RUNNING.lock()));
    end(&leaders, &OUR_MARK);
}

fn end(leaders: &[i32], mark: &str) {
    // Stopping first keeps the family tree still while it is read.
    for leader in leaders {
        signal(-leader, libc::SIGSTOP);
    }
    let members = members(leaders, mark);
    for target in leaders.iter().map(|leader| -leader).chain(members) {
        signal(target, libc::SIGKILL);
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
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse::<i32>().ok()) else {
            continue;
        };
        let Some((parent, session)) = parent_and_session(pid) else { continue };
        let has_mark = || {
            let environment = std::fs::read(entry.path().join("environ")).unwrap_or_default();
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

fn parent_and_session(pid: i32) -> Option<(i32, i32)> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.nth(1)?.parse().ok()?, fields.nth(1)?.parse().ok()?))
}
