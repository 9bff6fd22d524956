//! What a project's own environment changes about the server to start.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::os::find_program_on;
use crate::process::{Exit, Launch};

const ENVIRONMENT_NAMES: [&str; 3] = [".venv", "venv", "env"];
/// From this version on, TypeScript has no tsserver, and is a language server itself.
const FIRST_NATIVE_TYPESCRIPT: u32 = 7;
const RUSTUP_TIMEOUT: Duration = Duration::from_secs(5);

/// The interpreter of the project's virtual environment, unless the user has activated one.
pub fn inactive_python(root: &Path) -> Option<PathBuf> {
    let folders = crate::config::ancestry::folders(root).into_iter().rev();
    let mut environments =
        folders.flat_map(|folder| ENVIRONMENT_NAMES.map(|name| folder.join(name)));
    let own =
        environments.find(|it| it.join("pyvenv.cfg").is_file() && it.join("bin/python").exists());
    own.filter(|_| std::env::var_os("VIRTUAL_ENV").is_none()).map(|it| it.join("bin/python"))
}

/// The `tsc` of the project's TypeScript, or else of the one on `path`, if that is a language server.
pub(super) fn native_typescript(root: &Path, path: &OsStr) -> Option<PathBuf> {
    let own = root
        .ancestors()
        .map(|folder| folder.join("node_modules/typescript"))
        .find(|it| it.is_dir());
    let installed =
        || Some(find_program_on(path, "tsc")?.canonicalize().ok()?.parent()?.parent()?.to_owned());
    let package = own.or_else(installed)?;
    let manifest: serde_json::Value =
        serde_json::from_slice(&std::fs::read(package.join("package.json")).ok()?).ok()?;
    let major: u32 = manifest["version"].as_str()?.split('.').next()?.parse().ok()?;
    Some(package.join(manifest["bin"]["tsc"].as_str()?))
        .filter(|_| major >= FIRST_NATIVE_TYPESCRIPT)
}

/// rustup puts a stand-in on `path` for a component that may not be installed. Gives the program
/// that really works.
pub(super) async fn past_rustup(
    program: PathBuf,
    root: &Path,
    path: &OsStr,
) -> Result<PathBuf, String> {
    let (rustup, name) =
        (program.with_file_name("rustup"), program.file_name().unwrap_or_default());
    let identity = |file: &Path| file.metadata().ok().map(|it| (it.dev(), it.ino()));
    if identity(&program) != identity(&rustup) {
        return Ok(program);
    }
    let mut which = Launch::new([rustup.as_os_str(), "which".as_ref(), name], root);
    which.environment.push(("RUSTUP_AUTO_INSTALL".to_owned(), "0".to_owned()));
    if which.run(RUSTUP_TIMEOUT, drop).await.is_ok_and(|it| it.exit == Exit::Code(0)) {
        return Ok(program);
    }
    let mut others = std::env::split_paths(path).map(|folder| folder.join(name));
    others.find(|it| it.is_file() && identity(it) != identity(&rustup)).ok_or_else(|| {
        let name = name.display();
        format!(
            "{name} is only rustup's stand-in here. The user can run `rustup component add {name}`"
        )
    })
}
