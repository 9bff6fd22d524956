//! Gives confined commands package caches that they can write, and that nobody else reads.
//!
//! An overlay keeps each cache at its own path, with all that the user has in it. Where there can be
//! none, a variable leads the tool to a folder that only this project's confined commands use.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::mount::{Mount, Surroundings};
use super::overlay::{self, Overlay};
use super::spec::{Kind, Spec};
use crate::config::{self, dirs};
use crate::log::LogError;
use crate::os::chat_temp_dir::ChatTempDir;
use crate::os::{beneath, find_program, paths};

const KEPT_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);
const PNPM_STORE: &str = "pnpm_config_store_dir";

struct Cache {
    program: &'static str,
    /// Names another folder for it. Empty if the tool has none.
    variable: &'static str,
    usual: Place,
    /// The tool needs what the user has in it, such as its settings, so an empty one is no substitute.
    is_irreplaceable: bool,
}

enum Place {
    Home(&'static str),
    CacheHome(&'static str),
    DataHome(&'static str),
}

const fn cache(program: &'static str, variable: &'static str, usual: Place) -> Cache {
    Cache { program, variable, usual, is_irreplaceable: false }
}

const fn irreplaceable(program: &'static str, variable: &'static str, usual: Place) -> Cache {
    Cache { program, variable, usual, is_irreplaceable: true }
}

/// An overlay also covers all of `~/.cache`, and so the caches of many tools that are not named here.
const CACHES: &[Cache] = &[
    cache("uv", "UV_CACHE_DIR", Place::CacheHome("uv")),
    cache("pip", "PIP_CACHE_DIR", Place::CacheHome("pip")),
    cache("pdm", "PDM_CACHE_DIR", Place::CacheHome("pdm")),
    cache("npm", "npm_config_cache", Place::Home(".npm")),
    cache("pnpm", PNPM_STORE, Place::DataHome("pnpm/store")),
    cache("yarn", "YARN_GLOBAL_FOLDER", Place::Home(".yarn/berry")),
    cache("bun", "BUN_INSTALL_CACHE_DIR", Place::Home(".bun/install/cache")),
    cache("go", "GOCACHE", Place::CacheHome("go-build")),
    cache("ccache", "CCACHE_DIR", Place::CacheHome("ccache")),
    cache("composer", "COMPOSER_CACHE_DIR", Place::CacheHome("composer")),
    cache("zig", "ZIG_GLOBAL_CACHE_DIR", Place::CacheHome("zig")),
    irreplaceable("deno", "DENO_DIR", Place::CacheHome("deno")),
    irreplaceable("go", "GOMODCACHE", Place::Home("go/pkg/mod")),
    irreplaceable("go", "", Place::Home("go/pkg/sumdb")),
    irreplaceable("cargo", "CARGO_HOME", Place::Home(".cargo")),
    irreplaceable("gradle", "GRADLE_USER_HOME", Place::Home(".gradle")),
    irreplaceable("mvn", "", Place::Home(".m2")),
    irreplaceable("dotnet", "NUGET_PACKAGES", Place::Home(".nuget/packages")),
    irreplaceable("dart", "PUB_CACHE", Place::Home(".pub-cache")),
];

/// Owns the overlay over one chat's caches.
#[derive(Default)]
pub(super) struct Caches(Mutex<State>);

#[derive(Default)]
struct State {
    /// With whether it is mounted within the chat's loopback.
    overlay: Option<(Overlay, bool)>,
    setup: Option<CacheSetup>,
    is_stale: bool,
}

/// What a command needs to use the caches.
#[derive(Clone, Default)]
pub(super) struct CacheSetup {
    pub mount: Option<Arc<Mount>>,
    /// The folder of the caches that no overlay covers.
    pub substitutes: Option<PathBuf>,
    pub variables: Vec<(String, PathBuf)>,
    /// `cargo install` must fail, and not install a program that ends with the chat.
    pub read_only: Vec<PathBuf>,
}

impl Caches {
    /// A mount may miss what changes beneath it, so the next command gets a new one, unless a job
    /// still uses it.
    pub fn note_outside_change(&self) {
        self.0.lock().is_stale = true;
    }

    /// Blocks.
    pub fn setup(&self, spec: &Spec, within: &Surroundings, temp_dir: &ChatTempDir) -> CacheSetup {
        let state = &mut *self.0.lock();
        let is_in_use =
            |setup: &CacheSetup| setup.mount.as_ref().is_some_and(|it| Arc::strong_count(it) > 1);
        let has_moved = state.overlay.as_ref().is_some_and(|(_, was_private)| {
            *was_private == spec.network || spec.kind != Kind::Bwrap
        });
        if let Some(setup) =
            state.setup.take().filter(|it| !has_moved && (!state.is_stale || is_in_use(it)))
        {
            return state.setup.insert(setup).clone();
        }
        let npm_settings =
            config::read_text(&dirs::home().join(".npmrc")).ok().flatten().unwrap_or_default();
        let located: Vec<(&Cache, PathBuf)> =
            CACHES.iter().map(|it| (it, it.locate(&npm_settings))).collect();
        let folders = if spec.kind == Kind::Bwrap { coverable(&located, spec) } else { Vec::new() };
        state.overlay.take_if(|(overlay, _)| has_moved || !overlay.folders().eq(&folders));
        if state.overlay.is_none() && !folders.is_empty() {
            state.overlay = Overlay::over_caches(&folders)
                .or_log("cannot cover the caches")
                .map(|it| (it, !spec.network));
        }
        let mount = state
            .overlay
            .as_ref()
            .and_then(|(overlay, _)| overlay.mount(within).or_log("cannot mount the caches"));
        let mut setup = CacheSetup { mount: mount.map(Arc::new), ..CacheSetup::default() };
        setup.add_variables(&located, spec);
        setup.variables.extend(npm_settings_without_logins(&npm_settings, temp_dir));
        state.is_stale = false;
        state.setup.insert(setup).clone()
    }
}

impl CacheSetup {
    fn add_variables(&mut self, located: &[(&Cache, PathBuf)], spec: &Spec) {
        let covered = self.mount.iter().flat_map(|mount| &mount.folders);
        let writable: Vec<&PathBuf> = spec.writable.iter().chain(covered).collect();
        let substitutes = dirs::state()
            .join("caches")
            .join(&crate::text::digest(spec.roots[0].as_os_str().as_encoded_bytes())[..16]);
        for (cache, folder) in located.iter().filter(|(cache, _)| !cache.variable.is_empty()) {
            let is_writable = writable.iter().any(|above| folder.starts_with(above));
            let is_replaced = !(is_writable || cache.is_irreplaceable && folder.exists());
            let place = if is_replaced {
                substitutes.join(cache.variable.to_lowercase())
            } else {
                folder.clone()
            };
            let uses_pnpm = || {
                spec.roots.iter().any(|root| {
                    config::ancestry::folders(root)
                        .iter()
                        .any(|it| it.join("pnpm-lock.yaml").exists())
                })
            };
            match cache.variable {
                // pnpm moves its store into the project unless it is named. npm warns of the older name.
                PNPM_STORE if uses_pnpm() => self.variables.extend(
                    [PNPM_STORE, "npm_config_store_dir"]
                        .map(|name| (name.to_owned(), place.clone())),
                ),
                "CARGO_HOME" if !is_replaced => {
                    self.read_only.extend(self.mount.as_ref().map(|_| folder.join("bin")))
                }
                name if is_replaced => self.variables.push((name.to_owned(), place)),
                _ => {}
            }
        }
        // A hard link cannot lead from a cache into the project, and uv would warn of that at each install.
        self.variables.extend(
            std::env::var_os("UV_LINK_MODE")
                .is_none()
                .then(|| ("UV_LINK_MODE".to_owned(), "copy".into())),
        );
        self.substitutes = keep_substitutes(&substitutes).or_log("cannot make a folder for caches");
    }
}

impl Cache {
    fn locate(&self, npm_settings: &str) -> PathBuf {
        let variable = |name: &str| {
            std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
        };
        let in_npm_settings = || {
            let key = self.variable.split_once("npm_config_")?.1.replace('_', "-");
            let value = npm_settings
                .lines()
                .find_map(|line| line.strip_prefix(&key)?.trim().strip_prefix('='))?;
            Some(dirs::expand_home(value.trim())).filter(|path| path.is_absolute())
        };
        let usual = || match self.usual {
            Place::Home(below) => match below.strip_prefix("go/").zip(variable("GOPATH")) {
                Some((below, list)) => {
                    std::env::split_paths(&list).next().unwrap_or_default().join(below)
                }
                None => dirs::home().join(below),
            },
            Place::CacheHome(below) => dirs::cache_home().join(below),
            Place::DataHome(below) => dirs::data_home().join(below),
        };
        let chosen = variable(self.variable).or_else(|| variable(&self.variable.to_uppercase()));
        paths::real(&chosen.or_else(in_npm_settings).unwrap_or_else(usual))
    }
}

/// The outermost caches that an overlay can cover. An installed tool's is made if it is missing, since
/// a build that finds its dependencies at another path than the user's would start from nothing.
fn coverable(located: &[(&Cache, PathBuf)], spec: &Spec) -> Vec<PathBuf> {
    let own = located.iter().map(|(cache, folder)| (folder.clone(), cache.program));
    let mut all: Vec<_> = own.chain([(paths::real(&dirs::cache_home()), "sh")]).collect();
    all.sort();
    let mut folders: Vec<PathBuf> = Vec::new();
    for (folder, program) in all {
        let meets = |other: &PathBuf| other.starts_with(&folder) || folder.starts_with(other);
        let is_there = || {
            folder.is_dir()
                || find_program(program).is_some() && std::fs::create_dir_all(&folder).is_ok()
        };
        if !folders.iter().chain(&spec.writable).any(meets)
            && is_there()
            && overlay::ensure_coverable(&folder).is_ok()
        {
            folders.push(folder);
        }
    }
    folders
}

/// Marks a project's substitutes as used, and removes those of projects that have long been left.
fn keep_substitutes(folder: &Path) -> std::io::Result<PathBuf> {
    dirs::create_private(folder)?;
    std::fs::File::open(folder)?.set_modified(SystemTime::now())?;
    for other in folder.parent().unwrap_or(folder).read_dir()?.flatten() {
        if other.metadata()?.modified()?.elapsed().is_ok_and(|unused| unused > KEPT_UNUSED) {
            beneath::remove_all(&other.path())?;
        }
    }
    folder.canonicalize()
}

/// `~/.npmrc` is hidden for its logins, but also names the user's registry.
fn npm_settings_without_logins(
    settings: &str,
    temp_dir: &ChatTempDir,
) -> Option<(String, PathBuf)> {
    const VARIABLE: &str = "npm_config_userconfig";
    let is_chosen =
        [VARIABLE, &VARIABLE.to_uppercase()].iter().any(|name| std::env::var_os(name).is_some());
    if settings.is_empty() || is_chosen {
        return None;
    }
    let is_harmless = |line: &&str| {
        let Some((name, value)) = line.split_once('=') else { return false };
        let has_login = value.contains("://") && value.contains('@');
        !has_login
            && !["_auth", "_password", "key", "token", "proxy", "//"]
                .iter()
                .any(|it| name.to_lowercase().contains(it))
    };
    let (path, kept) =
        (temp_dir.folder().join("npmrc"), Vec::from_iter(settings.lines().filter(is_harmless)));
    temp_dir
        .create()
        .and_then(|()| Ok(dirs::write_private(&path, kept.join("\n").as_bytes())?))
        .or_log("cannot pass npm's settings on")?;
    Some((VARIABLE.to_owned(), path))
}
