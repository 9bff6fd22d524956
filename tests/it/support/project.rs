//! A new user with a new project.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Finished, Value};

pub struct Project {
    pub root: PathBuf,
    pub home: PathBuf,
    /// A folder beside the project.
    pub outside: PathBuf,
    pub env: Vec<(String, String)>,
    _folder: TempDir,
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let [root, home, outside] = ["project", "home", "outside"]
            .map(|name| folder.path().canonicalize().unwrap().join(name));
        [&root, &home, &outside].iter().for_each(|path| std::fs::create_dir(path).unwrap());
        let project = Self { root, home, outside, env: Vec::new(), _folder: folder };
        let project = if working_copy().is_some() { project.with_settings("") } else { project };
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    pub fn with_env(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Lets rustup find its toolchains, although the home folder is new.
    #[allow(dead_code, reason = "only the external tests run cargo")]
    pub fn with_rustup(self) -> Self {
        let usual = || std::env::home_dir().unwrap().join(".rustup").display().to_string();
        self.with_env("RUSTUP_HOME", std::env::var("RUSTUP_HOME").unwrap_or_else(|_| usual()))
    }

    pub fn with_settings(self, toml: &str) -> Self {
        let choice = working_copy()
            .map(|kind| format!("draft.working_copy = '{kind}'\n"))
            .unwrap_or_default();
        self.write(self.home.join(".config/bufmate/config.toml"), choice + toml);
        self
    }

    /// Makes it a git repository with everything committed.
    pub fn committed(self) -> Self {
        self.sh("git init -q && git config user.name t && git config user.email t@example.invalid && git add -A && git commit -qm start --allow-empty");
        self
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.root.join(name)).unwrap()
    }

    pub fn has(&self, name: impl AsRef<Path>) -> bool {
        self.root.join(name).exists()
    }

    pub fn state(&self) -> PathBuf {
        self.home.join(".local/state/bufmate")
    }

    pub fn sh(&self, line: &str) -> String {
        let done = self.program("sh", None).args(["-c", line]).output().unwrap();
        assert!(done.status.success(), "{line}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8_lossy(&done.stdout).into_owned()
    }

    /// Nothing of the real user's environment gets in, and discovery looks nowhere.
    pub fn program(&self, program: &str, model_url: Option<&str>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", &self.home)
            .env("BUFMATE_DISCOVERY", "");
        if let Some(url) = model_url {
            command
                .env("BUFMATE_MODEL", "compatible/scripted")
                .env("BUFMATE_BASE_URL", format!("{url}/v1"));
        }
        command.envs(self.env.iter().cloned()).current_dir(&self.root).stdin(Stdio::null());
        command
    }

    pub fn binary() -> String {
        std::env::var("BUFMATE_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_bufmate").to_owned())
    }

    /// A command that needs no model.
    pub fn bufmate(&self, arguments: &[&str]) -> Finished {
        self.program(&Self::binary(), None).args(arguments).output().unwrap().into()
    }

    pub fn json(&self, arguments: &[&str]) -> Vec<Value> {
        serde_json::from_str(&self.bufmate(&[arguments, &["--json"]].concat()).success().stdout)
            .unwrap()
    }

    pub fn last_transcript(&self) -> PathBuf {
        self.state()
            .join(format!("chats/{}.jsonl", self.json(&["chats"])[0]["chatId"].as_str().unwrap()))
    }
}

/// `BUFMATE_TEST_WORKING_COPY=copy` runs the tests of drafts on a copy, where an overlay would work too.
fn working_copy() -> Option<String> {
    std::env::var("BUFMATE_TEST_WORKING_COPY").ok()
}
