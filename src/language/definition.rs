//! Which server to start for a kind of file. None is ever downloaded.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value};

use super::environment;
use super::helix::{self, HelixServer};
use crate::config::languages::{self, LANGUAGES};
use crate::config::{LanguageServer, Named, Settings, dirs};
use crate::os::find_program_on;
use crate::process::login_path;

const NO_SERVER: &str = "there is no language server";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq)]
pub(super) struct Definition {
    /// The program's file name.
    pub name: String,
    pub program: PathBuf,
    pub args: Vec<String>,
    pub extensions: Vec<String>,
    /// The LSP language id for files whose language bufmate does not know.
    pub language_id: String,
    pub options: Map<String, Value>,
    pub timeout: Duration,
    pub idle_timeout: Duration,
}

struct Candidate {
    command: String,
    args: Option<Vec<String>>,
    options: Map<String, Value>,
}

pub(super) fn extension(file: &Path) -> String {
    file.extension().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn is_header(file: &Path) -> bool {
    ["h", "hh", "hpp", "hxx"].contains(&extension(file).as_str())
}

pub(super) fn is_c_family(file: &Path) -> bool {
    is_header(file) || ["c", "cc", "cpp", "cxx"].contains(&extension(file).as_str())
}

/// The extensions of the files that share a server with `file`.
pub fn extensions_beside(file: &Path, settings: &Settings) -> Vec<String> {
    let own = extension(file);
    match table_for(&own, settings) {
        Some(table) => extensions_of(table),
        None => languages::of(&own).map_or(vec![own], |language| language.extensions()),
    }
}

pub fn is_source(file: &Path, settings: &Settings) -> bool {
    all_extensions(settings).contains(&extension(file))
}

/// The extensions of every language that is known or configured.
pub(super) fn all_extensions(settings: &Settings) -> Vec<String> {
    let known = LANGUAGES.iter().flat_map(|language| language.extensions());
    known.chain(settings.language_servers.iter().flat_map(extensions_of)).collect()
}

/// Each language that has a server here, with that server's name or what is wrong with it.
pub async fn installed(settings: &Settings, root: &Path) -> Vec<(String, Result<String, String>)> {
    let mut found = Vec::new();
    for table in settings.language_servers.iter().filter(|table| !table.value.disabled) {
        let server = find(&extensions_of(table)[0], settings, root).await;
        found.push((table.name.clone(), server.map(|server| server.name)));
    }
    for language in LANGUAGES.iter().filter(|it| table_for(it.files[0].0, settings).is_none()) {
        let server = find(language.files[0].0, settings, root).await;
        if !server.as_ref().is_err_and(|why| why.starts_with(NO_SERVER)) {
            found.push((language.name.to_owned(), server.map(|server| server.name)));
        }
    }
    found.extend(helix::language_of("").err().map(|why| (String::new(), Err(format!("{why:#}")))));
    found.dedup_by(|later, earlier| later.1.is_err() && later.1 == earlier.1);
    found
}

/// Finds the server for a file extension. The error says what to install.
pub(super) async fn find(
    extension: &str,
    settings: &Settings,
    root: &Path,
) -> Result<Definition, String> {
    let (table, language) = (table_for(extension, settings), languages::of(extension));
    let own = table.map(|table| table.value.clone()).unwrap_or_default();
    if let Some(table) = table.filter(|table| table.value.disabled) {
        return Err(format!("`language_servers.{}` is turned off", table.name));
    }
    let usual = language.map_or(&[][..], |language| language.servers);
    let helix = match own.command {
        Some(_) => Default::default(),
        None => helix::language_of(extension).map_err(|error| format!("{error:#}"))?,
    };
    let candidates = match &own.command {
        Some(command) => vec![Candidate::new(command)],
        None => candidates(helix.servers, usual),
    };
    // The login shell can be slow, and most files have no server to look for.
    let path = if candidates.is_empty() { OsString::new() } else { search_path().await };
    let folder = root.ancestors().nth(table.map_or(0, |table| table.levels_up)).unwrap_or(root);
    let locate = |command: &str| match dirs::expand_home(command) {
        named if !command.contains('/') => find_program_on(&path, &named.to_string_lossy()),
        // Only settings that the user has trusted may name a program in the project.
        named if named.is_relative() && own.command.is_none() => None,
        named => Some(folder.join(named)).filter(|program| program.is_file()),
    };
    let is_typescript = own.command.is_none() && language.is_some_and(|it| it.name == "typescript");
    let native =
        is_typescript.then(|| environment::native_typescript(root, &path)).flatten().map(|tsc| {
            let args = Some(vec!["--lsp".to_owned(), "--stdio".to_owned()]);
            (tsc, Candidate { args, ..Candidate::new("tsc") })
        });
    let found = native
        .or_else(|| candidates.into_iter().find_map(|one| Some((locate(&one.command)?, one))));
    let Some((program, candidate)) = found else {
        return Err(no_server_message(extension, table, usual));
    };

    let program = environment::past_rustup(program, root, &path).await?;
    let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let usual_args = || {
        let line = usual.iter().find(|line| runs_program(line, &name));
        line.into_iter().flat_map(|line| line.split(' ').skip(1)).map(str::to_owned).collect()
    };
    let mut args: Vec<String> = own.args.or(candidate.args).unwrap_or_else(usual_args);
    let mut options = candidate.options;
    options.extend(own.options);
    add_required_options(&name, &mut args, &mut options);
    if let Some(python) =
        name.contains("pyright").then(|| environment::inactive_python(root)).flatten()
        && let Value::Object(section) = options.entry("python").or_insert(Map::new().into())
    {
        section.entry("pythonPath").or_insert(python.to_string_lossy().into());
    }
    let extensions = match (table, language) {
        (Some(table), _) => extensions_of(table),
        (None, Some(language)) => language.extensions(),
        (None, None) => helix.extensions,
    };
    Ok(Definition {
        name,
        program,
        args,
        extensions,
        language_id: table.map(|table| table.name.clone()).or(helix.id).unwrap_or_default(),
        options,
        timeout: own.timeout.unwrap_or(DEFAULT_TIMEOUT),
        idle_timeout: own.idle_timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT),
    })
}

impl Candidate {
    fn new(command: &str) -> Self {
        Self { command: command.to_owned(), args: None, options: Map::new() }
    }
}

/// Orders the servers to try. Helix's lists also hold linters, which cannot navigate, so the order
/// is: Helix's servers that bufmate knows, bufmate's defaults, and then Helix's other servers.
fn candidates(of_helix: Vec<HelixServer>, usual: &[&str]) -> Vec<Candidate> {
    let (mut known, mut others) = (Vec::new(), Vec::new());
    for HelixServer { name, command, args, options } in of_helix {
        let built_in =
            || usual.iter().map(|line| program_of(line)).find(|it| it.starts_with(&name));
        let Some(command) = command.or_else(|| built_in().map(str::to_owned)) else { continue };
        let program = command.rsplit('/').next().unwrap_or_default();
        let is_known = usual.iter().any(|line| runs_program(line, program));
        let list = if is_known { &mut known } else { &mut others };
        list.push(Candidate { command, args, options });
    }
    let usual = usual.iter().map(|line| Candidate::new(program_of(line)));
    known.into_iter().chain(usual).chain(others).collect()
}

/// Adds the arguments and options that a server needs to see unsaved text and to download nothing,
/// even if the user chose the others.
fn add_required_options(name: &str, args: &mut Vec<String>, options: &mut Map<String, Value>) {
    // Otherwise clangd reads headers from the disk even while they are open.
    const DIRTY_HEADERS: &str = "--use-dirty-headers";
    if name.starts_with("clangd") && !args.iter().any(|arg| arg.starts_with(DIRTY_HEADERS)) {
        args.push(DIRTY_HEADERS.to_owned());
    }
    if name == "typescript-language-server" {
        options.entry("disableAutomaticTypingAcquisition").or_insert(true.into());
        // The separate syntax server would answer from a single file while the project loads.
        options.entry("tsserver").or_insert(serde_json::json!({"useSyntaxServer": "never"}));
    }
}

fn no_server_message(
    extension: &str,
    table: Option<&Named<LanguageServer>>,
    usual: &[&str],
) -> String {
    if let Some((table, command)) = table.and_then(|it| Some((it, it.value.command.as_ref()?))) {
        return format!("`{command}`, which {} names, is not installed", table.origin);
    }
    let programs: Vec<&str> = usual.iter().map(|line| program_of(line)).collect();
    let install = match programs[..] {
        [] => String::new(),
        _ => format!("install {}, or ", programs.join(" or ")),
    };
    let files = match extension {
        "" => "a file without an extension".to_owned(),
        _ => format!(".{extension} files"),
    };
    format!(
        "{NO_SERVER} for {files}. The user can {install}name one under \
         `[language_servers]` in bufmate's settings"
    )
}

fn program_of(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}

/// Whether the command `line` starts `program`, ignoring a version suffix such as in `clangd-19`.
fn runs_program(line: &str, program: &str) -> bool {
    program_of(line) == program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-')
}

async fn search_path() -> OsString {
    let login = login_path::variable().await.map(|(_, path)| path.into());
    login.or_else(|| std::env::var_os("PATH")).unwrap_or_default()
}

/// The last table wins, as later layers of the settings do.
fn table_for<'a>(extension: &str, settings: &'a Settings) -> Option<&'a Named<LanguageServer>> {
    let mut tables = settings.language_servers.iter();
    tables.rfind(|table| extensions_of(table).iter().any(|known| known == extension))
}

fn extensions_of(table: &Named<LanguageServer>) -> Vec<String> {
    match languages::named(&table.name) {
        Some(language) if table.value.extensions.is_empty() => language.extensions(),
        _ => table.value.extensions.clone(),
    }
}
