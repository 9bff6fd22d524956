//! VS Code and its relatives: the editor's own command line installs the extension.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Arguments, Health, Outcome, files, output_of};
use crate::cli::say;
use crate::os::find_program;
use crate::text;

const EXTENSION: &str = "bufmate.bufmate";
const PACKAGE: &str = "bufmate.vsix";
const HOW_TO_GET_ONE: &str = "found no bufmate.vsix. Build it with `npm ci && npm run package` in editors/vscode of \
                              bufmate's source, and pass it with --vsix FILE";

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The digest of the package that setup installed.
    package: Option<String>,
}

pub fn find() -> Option<PathBuf> {
    let in_applications = [
        "Visual Studio Code.app/Contents/Resources/app/bin/code",
        "VSCodium.app/Contents/Resources/app/bin/codium",
    ];
    let on_path = ["code", "codium", "code-server"].into_iter().find_map(find_program);
    on_path.or_else(|| in_applications.into_iter().find_map(crate::os::find_in_applications))
}

pub(super) async fn run(arguments: &Arguments) -> Result<Outcome> {
    let program = arguments.program(find).context(
        "none of code, codium and code-server is on PATH; name the editor with --program",
    )?;
    let is_installed = installed_version(&program).await?.is_some();
    let package = if arguments.undo { None } else { find_package(arguments)? };
    let mut record = Record::default();
    let command: Vec<&OsStr> = match &package {
        None if arguments.undo != is_installed => return Ok(Outcome::Unchanged),
        None if arguments.undo => vec!["--uninstall-extension".as_ref(), EXTENSION.as_ref()],
        None => anyhow::bail!(HOW_TO_GET_ONE),
        Some(package) => {
            let bytes = std::fs::read(package)
                .with_context(|| format!("cannot read {}", package.display()))?;
            ensure!(bytes.starts_with(b"PK"), "{} is not a .vsix package", package.display());
            record.package = Some(text::digest(&bytes));
            if is_installed
                && files::load_record::<Record>("vscode", &program)?.package == record.package
            {
                return Ok(Outcome::Unchanged);
            }
            vec!["--install-extension".as_ref(), package.as_ref(), "--force".as_ref()]
        }
    };
    say(format!("{} {}", program.display(), command.join(" ".as_ref()).display()));
    if arguments.print {
        return Ok(Outcome::Printed);
    }
    if !arguments.confirm("Run this command?")? {
        return Ok(Outcome::Declined);
    }
    let printed = output_of(&program, &command).await?;
    let took_effect = installed_version(&program).await?.is_some() != arguments.undo;
    ensure!(took_effect, "that made no difference to {EXTENSION}: {}", printed.trim());
    files::store_record("vscode", &program, record)?;
    Ok(Outcome::Done(
        "Reload the editor's window, and open bufmate in the activity bar.".to_owned(),
    ))
}

fn find_package(arguments: &Arguments) -> Result<Option<PathBuf>> {
    let here = crate::cli::current_folder()?;
    if let Some(given) = &arguments.vsix {
        return Ok(Some(here.join(given)));
    }
    // The archive has the package beside the program, and the wheel has it in the environment's
    // `share` folder.
    let program = std::env::current_exe().and_then(|path| path.canonicalize()).ok();
    let installed = [PACKAGE.to_owned(), format!("../share/bufmate/{PACKAGE}")]
        .map(|name| Some(program.as_ref()?.with_file_name(name)));
    Ok(installed
        .into_iter()
        .flatten()
        .chain([here.join(PACKAGE), here.join("editors/vscode").join(PACKAGE)])
        .find(|path| path.is_file()))
}

async fn installed_version(program: &Path) -> Result<Option<String>> {
    let listed = output_of(program, &["--list-extensions", "--show-versions"]).await?;
    Ok(listed
        .lines()
        .find_map(|line| Some(line.trim().strip_prefix(EXTENSION)?.strip_prefix('@')?.to_owned())))
}

pub async fn health(program: &Path) -> Result<Health> {
    Ok(match installed_version(program).await? {
        None => Health::NotSetUp,
        Some(version) if version == env!("CARGO_PKG_VERSION") => {
            Health::Ready(format!("extension {version} is installed"))
        }
        Some(version) => Health::Outdated(format!(
            "the extension is {version}, and bufmate is {}",
            env!("CARGO_PKG_VERSION")
        )),
    })
}
