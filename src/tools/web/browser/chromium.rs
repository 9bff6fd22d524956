//! Finds and starts the user's browser.

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::process::{Child, ChildStdin, ChildStdout};

use crate::config::{BrowserSettings, dirs};
use crate::log::LogError;
use crate::os::{ProcessTree, Scratch, find_program};
use crate::process::Launch;
use crate::text::display::head_and_tail;

const NAMES: &[&str] =
    &["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"];

const IN_APPLICATIONS: [&str; 2] =
    ["Chromium.app/Contents/MacOS/Chromium", "Google Chrome.app/Contents/MacOS/Google Chrome"];

/// Chromium takes commands on descriptor 3 and answers on 4.
const CONNECT_PIPES: &str = r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#;

const FLAGS: &[&str] = &[
    "--remote-debugging-pipe",
    "--no-first-run",
    "--no-default-browser-check",
    "--hide-crash-restore-bubble",
    "--window-size=1280,900",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-component-extensions-with-background-pages",
    "--disable-breakpad",
    "--disable-features=Translate,MediaRouter,OptimizationHints,AutofillServerCommunication,HttpsUpgrades,BackForwardCache",
    // These leave no way around the relay: not for loopback, DNS or UDP.
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
];
const HEADLESS_FLAGS: &[&str] =
    &["--headless", "--disable-gpu", "--mute-audio", "--password-store=basic"];

/// The browser's process. Fields drop in order, so the processes end before their folder is
/// removed.
pub struct Chromium {
    _tree: ProcessTree,
    child: Child,
    scratch: Scratch,
    _profile_lock: Option<File>,
}

impl Chromium {
    pub fn start(
        settings: &BrowserSettings,
        relay_port: u16,
    ) -> Result<(Self, ChildStdin, ChildStdout)> {
        let program = find(settings)?;
        let scratch = Scratch::new()?;
        let (profile, profile_lock) = match settings.visible {
            true => persistent_profile().map(|(folder, lock)| (folder, Some(lock)))?,
            false => (scratch.path().join("profile"), None),
        };
        let mut argv: Vec<OsString> =
            vec!["/bin/sh".into(), "-c".into(), CONNECT_PIPES.into(), "sh".into()];
        argv.push(program.into());
        argv.extend(
            FLAGS
                .iter()
                .chain(HEADLESS_FLAGS.iter().filter(|_| !settings.visible))
                .map(OsString::from),
        );
        argv.push(format!("--user-data-dir={}", profile.display()).into());
        argv.push(format!("--proxy-server=socks5://127.0.0.1:{relay_port}").into());
        // SAFETY: `geteuid` takes nothing and cannot fail.
        if unsafe { libc::geteuid() } == 0 {
            // Chromium refuses to run as root with its sandbox.
            argv.push("--no-sandbox".into());
        }
        argv.push("about:blank".into());

        // Point Chromium at the scratch folder, so that its sockets and crash reports are removed
        // with it.
        let environment = ["TMPDIR", "CHROME_CONFIG_HOME"]
            .map(|name| (name.into(), scratch.path().display().to_string()));
        let log = File::create(scratch.path().join("log"))?;
        let (mut child, tree) =
            Launch { environment: environment.into(), ..Launch::new(argv, scratch.path()) }.spawn(
                |command| _ = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log),
            )?;
        let (commands, replies) =
            child.stdin.take().zip(child.stdout.take()).context("the browser has no pipes")?;
        Ok((Self { _tree: tree, child, scratch, _profile_lock: profile_lock }, commands, replies))
    }

    /// Where a download waits for the user's answer.
    pub fn held_downloads(&self) -> PathBuf {
        self.scratch.path().join("downloads")
    }

    pub fn log(&self) -> String {
        let log = std::fs::read(self.scratch.path().join("log")).unwrap_or_default();
        head_and_tail(String::from_utf8_lossy(&log).trim(), 1500).into_owned()
    }

    pub async fn exited(&mut self) {
        self.child.wait().await.or_log("cannot wait for the browser");
    }
}

fn find(settings: &BrowserSettings) -> Result<PathBuf> {
    let Some(name) = &settings.program else {
        return NAMES.iter().find_map(|name| find_program(name)).or_else(|| IN_APPLICATIONS.into_iter().find_map(crate::os::find_in_applications))
            .context("No Chromium or Chrome is on PATH. The user must install one, or set `browser.program`.");
    };
    let path = dirs::expand_home(name);
    let found =
        if path.is_absolute() { path.is_file().then_some(path) } else { find_program(name) };
    found.with_context(|| {
        format!(
            "`browser.program` is `{name}`, which is neither on PATH nor the full path of a file."
        )
    })
}

fn persistent_profile() -> Result<(PathBuf, File)> {
    let folder = dirs::state().join("browser-profile");
    dirs::create_private(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let lock = File::create(folder.join("bufmate.lock"))?;
    ensure!(
        lock.try_lock().is_ok(),
        "Another chat has the browser window. The user must close it first."
    );
    Ok((folder, lock))
}
