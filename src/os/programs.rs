//! Finds programs on `PATH`.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use tokio::process::Command;

pub fn find_program(name: &str) -> Option<PathBuf> {
    find_program_on(&std::env::var_os("PATH")?, name)
}

/// A program inside one of macOS's applications, which are not on `PATH`.
pub fn find_in_applications(below: &str) -> Option<PathBuf> {
    let folders =
        [PathBuf::from("/Applications"), crate::config::dirs::home().join("Applications")];
    folders.into_iter().map(|folder| folder.join(below)).find(|path| path.is_file())
}

/// `folders` are listed as in `PATH`.
pub fn find_program_on(folders: &OsStr, name: &str) -> Option<PathBuf> {
    use std::os::unix::fs::PermissionsExt;
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(folders)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(is_program)
}

pub fn plain_command(argv: &[OsString]) -> Command {
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]);
    command
}

/// bufmate itself, for a child to run.
pub fn own_program() -> std::io::Result<PathBuf> {
    // The link still leads to this program after an upgrade has replaced its file.
    if cfg!(linux_kernel) { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}
