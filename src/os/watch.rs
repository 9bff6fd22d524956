//! Learns from inotify which paths were touched. The kernel queues an event before the write
//! returns, so an empty queue proves that nothing was. No thread waits on it: it is read when
//! someone asks.

use std::collections::HashMap;
use std::ffi::CString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use inotify::{EventMask, Inotify, WatchMask};

use crate::log::LogError;

/// The editor takes its watches from the same allowance, so one `Watch` uses a third at most.
static MAX_FOLDERS: LazyLock<usize> = LazyLock::new(|| {
    let allowance = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches");
    allowance.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(8192_usize) / 3
});

/// ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS, F2FS and bcachefs. On a shared one, another machine's
/// writes go unreported.
const LOCAL_FILE_SYSTEMS: [u32; 8] = [
    0xEF53,
    0x5846_5342,
    0x9123_683E,
    0x0102_1994,
    0x794C_7630,
    0x2FC1_2FC1,
    0xF2F5_2010,
    0xCA45_1A4E,
];

pub struct Watch {
    inotify: Inotify,
    folders: HashMap<i32, PathBuf>,
}

/// One event in a watched folder.
pub struct WatchEvent {
    pub folder: PathBuf,
    /// The path that the event concerns: an entry of `folder`, or `folder` itself.
    pub path: PathBuf,
    /// Only a mode, an owner or a time has changed.
    pub is_metadata: bool,
}

impl Watch {
    /// `None` if writes below `top` could go unreported.
    pub fn new(top: &Path) -> Option<Self> {
        let inotify = is_local(top).then(Inotify::init)?.or_log("cannot watch for changes")?;
        Some(Self { inotify, folders: HashMap::new() })
    }

    /// Watches the entries of one folder. If this returns `false`, the caller must poll it.
    pub fn add(&mut self, folder: &Path) -> bool {
        self.add_if_new(folder).is_some()
    }

    /// Like `add`. It says whether this folder has had no watch under this name.
    pub fn add_if_new(&mut self, folder: &Path) -> Option<bool> {
        let writes = WatchMask::MODIFY | WatchMask::CLOSE_WRITE | WatchMask::ATTRIB;
        let names = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE | WatchMask::MOVE_SELF;
        let mask = writes | names | WatchMask::ONLYDIR | WatchMask::DONT_FOLLOW;
        let watched = self.inotify.watches().add(folder, mask).ok()?;
        let id = watched.get_watch_descriptor_id();
        if self.folders.len() >= *MAX_FOLDERS && !self.folders.contains_key(&id) {
            self.inotify.watches().remove(watched).or_log("cannot give a watch back");
            return None;
        }
        Some(self.folders.insert(id, folder.to_owned()).is_none_or(|earlier| earlier != folder))
    }

    /// The events since the last call. `None` if the kernel has dropped some.
    pub fn touched(&mut self) -> Option<Vec<WatchEvent>> {
        let (mut buffer, mut touched, mut has_overflowed) = ([0; 4096], Vec::new(), false);
        loop {
            let events = match self.inotify.read_events(&mut buffer) {
                Ok(events) => events,
                Err(error) => {
                    let is_complete = error.kind() == ErrorKind::WouldBlock && !has_overflowed;
                    return is_complete.then_some(touched);
                }
            };
            for event in events {
                has_overflowed |= event.mask.contains(EventMask::Q_OVERFLOW);
                let id = event.wd.get_watch_descriptor_id();
                let Some(folder) = self.folders.get(&id).cloned() else { continue };
                let path = event.name.map_or(folder.clone(), |name| folder.join(name));
                let is_metadata = event.mask.contains(EventMask::ATTRIB);
                touched.push(WatchEvent { folder, path, is_metadata });
                if event.mask.contains(EventMask::IGNORED) {
                    self.folders.remove(&id);
                }
            }
        }
    }
}

/// Whether every write there passes through this kernel.
pub fn is_local(folder: &Path) -> bool {
    let Ok(folder) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    // SAFETY: `statfs` is plain integers, and both pointers are valid for the call.
    unsafe {
        let mut found: libc::statfs = std::mem::zeroed();
        libc::statfs(folder.as_ptr(), &mut found) == 0
            && LOCAL_FILE_SYSTEMS.contains(&(found.f_type as u32))
    }
}
